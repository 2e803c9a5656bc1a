"""Winsorisation, noise estimates and the number of components, against planted values."""

import numpy as np
import pytest

from onconmf._preprocessing.components import (
    compute_signal_scores,
    draw_null_frame,
    estimate_noise,
    prepare_points,
    winsorize,
)


def test_winsorization_clips_a_single_outlier_and_keeps_a_small_class():
    values = np.random.default_rng(0).normal(size=(40, 2)).astype(np.float32)
    values[0, 0] = 20
    values[:3, 1] = 20
    clipped = winsorize(values)
    assert clipped[0, 0] < 5
    assert clipped[:3, 1].min() > 15
    np.testing.assert_allclose(clipped.mean(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize(("gene_count", "is_centered"), [(10, False), (100, True)])
def test_samples_are_centered_only_with_enough_genes(gene_count, is_centered):
    points = prepare_points(np.random.default_rng(0).normal(size=(20, gene_count)).astype(np.float32))
    assert np.allclose(points.mean(axis=1), 0, atol=1e-5) == is_centered


def test_noise_estimates_follow_the_planted_noise_beside_a_strong_factor():
    rng = np.random.default_rng(0)
    sample_sds = rng.uniform(0.5, 2, 80)
    gene_sds = rng.uniform(0.5, 2, 500)
    signal = np.outer(rng.normal(size=80), rng.normal(0, 2, 500))
    points = signal + np.outer(sample_sds, gene_sds) * rng.normal(size=signal.shape)
    noise = estimate_noise(points.astype(np.float32), rng)
    assert np.corrcoef(noise.sample_noise, sample_sds)[0, 1] > 0.95
    assert np.corrcoef(noise.gene_noise, gene_sds)[0, 1] > 0.9


@pytest.mark.parametrize("shape", [(30, 1000), (300, 100), (700, 650)])
@pytest.mark.parametrize("factor_count", [0, 3])
def test_component_count_equals_the_planted_factor_count(shape, factor_count):
    rng = np.random.default_rng(factor_count)
    signal = rng.normal(size=(shape[0], factor_count)) @ rng.normal(0, 0.5, (factor_count, shape[1]))
    points = (signal + rng.normal(size=shape)).astype(np.float32)
    points.flags.writeable = False
    scores = compute_signal_scores(points, estimate_noise(points, rng).sample_noise, rng)
    assert scores.shape == (shape[0], factor_count)


def test_null_frame_is_orthonormal_and_centered():
    frame = draw_null_frame(20, 4, np.random.default_rng(0))
    np.testing.assert_allclose(frame.T @ frame, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(frame.sum(axis=0), 0, atol=1e-12)
