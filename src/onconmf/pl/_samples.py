"""Selection, ordering and binning of the samples that a plot shows."""

from typing import Any

import numpy as np
from scipy import sparse

from .._checks import as_seed, check_count
from .._engine.matrix import Array
from .._store import Result

DEFAULT_MAX_SAMPLES = 5_000

_MAX_IMAGE_COLUMNS = 400


def find_classified_samples(result: Result) -> Array:
    """Return the indices of the samples that have a class. Raises ValueError if there are none."""
    sample_indices = np.flatnonzero(result.classes >= 0)
    if not sample_indices.size:
        raise ValueError(f"No {result.member} has a {result.group}, so there is nothing to draw.")
    return sample_indices


def select_shown_samples(result: Result, max_samples: int, rng: Any) -> Array:
    """Return the sorted indices of the samples that have a class, or of a random subset of `max_samples`."""
    max_samples = check_count("max_samples", max_samples, 2, 10**9)
    sample_indices = find_classified_samples(result)
    if len(sample_indices) <= max_samples:
        return sample_indices
    generator = np.random.default_rng(as_seed(rng))
    return np.sort(generator.choice(sample_indices, max_samples, replace=False))


def format_sample_count(result: Result, shown_count: int) -> str:
    """Return the axis label of a heatmap of `shown_count` samples, which also counts those that it omits."""
    classified_count = np.count_nonzero(result.classes >= 0)
    if shown_count == classified_count:
        label = f"{shown_count:,} {result.member}s"
    else:
        label = f"{shown_count:,} of {classified_count:,} {result.member}s, drawn at random"
    unclassified_count = np.count_nonzero(~result.is_alias) - classified_count
    if unclassified_count:
        label += f" ({unclassified_count:,} without a {result.group} not shown)"
    return label


def compute_usage_fractions(result: Result, sample_indices: Array) -> Array:
    """Return the usage of `sample_indices` divided by its row sums, shape (n_samples, k). Zero rows stay zero."""
    usage = result.usage[sample_indices]
    totals = usage.sum(axis=1, keepdims=True, dtype=float)
    return usage / np.where(totals > 0, totals, 1)


def order_samples_by_class(
    result: Result, max_samples: int, rng: Any, confidence: Array | None = None
) -> Array:
    """Return the indices from `select_shown_samples`, sorted by class.

    Within a class, they are sorted by decreasing `confidence`, shape (n_obs,), and then by the decreasing fraction
    of their usage that belongs to that class.
    """
    sample_indices = select_shown_samples(result, max_samples, rng)
    classes = result.classes[sample_indices]
    negative_confidence = np.zeros(len(sample_indices)) if confidence is None else -confidence[sample_indices]
    purity = compute_usage_fractions(result, sample_indices)[np.arange(len(sample_indices)), classes]
    return sample_indices[np.lexsort((-purity, negative_confidence, classes))]


def build_binning_matrix(sample_count: int) -> Any:
    """Return a sparse matrix that averages adjacent samples into image columns, shape (n_columns, sample_count).

    It is the identity for up to `_MAX_IMAGE_COLUMNS` samples. More columns could not be resolved in a figure.
    """
    sample_indices = np.arange(sample_count)
    column_indices = sample_indices * min(sample_count, _MAX_IMAGE_COLUMNS) // sample_count
    weights = 1 / np.bincount(column_indices)[column_indices]
    return sparse.csr_array((weights, (column_indices, sample_indices)))
