"""`NearestCentroidClassifier` on planted classes."""

import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from onconmf._classify import NearestCentroidClassifier
from onconmf._classify.config import ClassifierConfig

GENE_COUNT = 300


def simulate_logs(sample_count, seed, effect=1.0, program_deviation=0.0):
    """Return log values and classes. Each of three classes has 20 markers, which a program may move together."""
    rng = np.random.default_rng(seed)
    classes = np.arange(sample_count) % 3
    activities = effect * np.eye(3)[classes] + rng.normal(0, program_deviation, (sample_count, 3))
    markers = np.arange(3)[:, None] == np.arange(GENE_COUNT) // 20
    levels = np.random.default_rng(0).normal(5, 1, GENE_COUNT)
    return levels + activities @ markers + rng.normal(0, 0.5, (sample_count, GENE_COUNT)), classes


@pytest.fixture(scope="module")
def classifier():
    logs, classes = simulate_logs(90, seed=1)
    return NearestCentroidClassifier().fit(np.exp(logs), classes)


def test_centroids_and_weights_match_anova():
    logs, classes = simulate_logs(300, seed=1)
    centroids = (
        NearestCentroidClassifier().fit(logs, classes, is_linear=False, equalize_depth=False).centroids_
    )
    np.testing.assert_allclose(
        centroids.means, [logs[classes == j].mean(axis=0) for j in range(3)], rtol=1e-5
    )
    f_statistics = f_classif(logs, classes)[0]
    np.testing.assert_allclose(centroids.gene_weights, 2 * f_statistics / (2 * f_statistics + 297), rtol=0.02)


def test_fit_and_predict_leave_their_input_unchanged():
    logs, classes = simulate_logs(30, seed=1)
    values = np.exp(logs).astype(np.float32)
    original = values.copy()
    NearestCentroidClassifier().fit(values, classes).predict(values)
    np.testing.assert_array_equal(values, original)


def test_new_members_are_at_relative_distance_one(classifier):
    logs, classes = simulate_logs(300, seed=2)
    predictions = classifier.predict(np.exp(logs))
    np.testing.assert_array_equal(predictions.nearest, classes)
    assert predictions.is_member.all()
    assert np.median(predictions.relative_distance) == pytest.approx(1, abs=0.05)


def test_samples_of_another_population_are_rejected(classifier):
    logs, _ = simulate_logs(30, seed=2)
    assert not classifier.predict(np.exp(logs[:, ::-1])).is_member.any()


def test_predictions_do_not_depend_on_depth(classifier):
    values = np.exp(simulate_logs(30, seed=2)[0])
    depths = np.geomspace(0.01, 100, 30)[:, None]
    np.testing.assert_allclose(
        classifier.predict(values * depths).relative_distance,
        classifier.predict(values).relative_distance,
        rtol=1e-3,
    )


def test_missing_values_equal_absent_genes(classifier):
    values = np.exp(simulate_logs(30, seed=2)[0])
    is_present = np.arange(GENE_COUNT) % 2 == 0
    masked = classifier.predict(np.where(is_present, values, np.nan))
    subset = classifier.select_genes(is_present).predict(values[:, is_present])
    np.testing.assert_array_equal(masked.nearest, subset.nearest)
    np.testing.assert_allclose(masked.relative_distance, subset.relative_distance, rtol=1e-3)


def test_confidence_is_calibrated_with_correlated_markers():
    logs, classes = simulate_logs(240, seed=1, program_deviation=0.5)
    classifier = NearestCentroidClassifier().fit(logs, classes, is_linear=False)
    logs, classes = simulate_logs(1500, seed=2, program_deviation=0.5)
    predictions = classifier.predict(logs)
    accuracy = np.mean(predictions.nearest == classes)
    assert accuracy < 0.9
    assert predictions.confidence.mean() == pytest.approx(accuracy, abs=0.05)


def test_gene_selection_keeps_the_markers():
    logs, classes = simulate_logs(90, seed=1)
    config = ClassifierConfig(max_markers=60, max_depth_genes=30)
    genes = NearestCentroidClassifier(config).fit(np.exp(logs), classes).genes_
    assert set(range(60)) <= set(genes)
    assert len(genes) <= 90
