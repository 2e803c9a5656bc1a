"""The cells and patients in which each program is active."""

import numpy as np

from .._engine.matrix import Array
from .config import ProgramConfig

_DEFAULT_CONFIG = ProgramConfig()


def compute_activity_thresholds(usage: Array) -> Array:
    """Return half of each program's typical `usage` (n_cells, n_programs), shape (n_programs,).

    A program's typical usage is the mean weighted by the squared usage, so cells without the program do not lower it.
    """
    squares = np.square(usage)
    typical_usage = (squares * usage).sum(axis=0) / (squares.sum(axis=0) + 1e-30)
    return np.asarray(typical_usage / 2)


def compute_graded_thresholds(usage: Array, min_samples: int = _DEFAULT_CONFIG.min_cells) -> Array:
    """Return `compute_activity_thresholds` for a `usage` (n_samples, n_programs) that has a baseline and a long tail.

    The baseline is the mean of the `min_samples` lowest values. The usage is winsorised at the mean of as many values,
    from the `min_samples`-th highest down, so that one or two extreme samples cannot set the threshold.
    """
    ordered = np.sort(usage[usage.any(axis=1)], axis=0)
    baselines = ordered[:min_samples].mean(axis=0)
    caps = ordered[::-1][min_samples - 1 :][:min_samples].mean(axis=0)
    return np.asarray(baselines + compute_activity_thresholds(ordered.clip(baselines, caps) - baselines))


def summarize_patient_activity(
    is_active: Array, patient_indices: Array, n_patients: int, config: ProgramConfig = _DEFAULT_CONFIG
) -> tuple[Array, Array]:
    """Return the fraction of active cells, and whether a program is active, both of shape (n_patients, n_programs)."""
    active_counts = np.zeros((n_patients, is_active.shape[1]), int)
    for program, cell_mask in enumerate(is_active.T):
        active_counts[:, program] = np.bincount(patient_indices[cell_mask], minlength=n_patients)
    cell_counts = np.bincount(patient_indices, minlength=n_patients)
    fractions = active_counts / np.maximum(cell_counts, 1)[:, None]
    supported_fractions = np.where(active_counts >= config.min_cells, fractions, 0)
    thresholds = config.min_relative_prevalence * supported_fractions.max(axis=0, initial=0)
    return fractions, supported_fractions > thresholds
