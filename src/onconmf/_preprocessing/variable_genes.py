"""Selection of the most variable genes."""

import numpy as np

from .._engine.matrix import Array


def select_variable_genes(
    scores: Array,
    n_top_genes: int | None = None,
    *,
    candidates: Array | None = None,
    tie_breaker: Array | None = None,
) -> Array:
    """Return the indices of the `n_top_genes` genes with the highest scores, the most variable first.

    Parameters
    ----------
    scores
        A measure of variability, shape (n_genes,). With several (n_criteria, n_genes), the best rank counts.
    n_top_genes
        None ranks all candidates.
    candidates
        The indices of the genes to choose from; by default all. Their order breaks the remaining ties.
    tie_breaker
        A second score, shape (n_genes,), for genes with equal `scores`.
    """
    candidates = np.arange(scores.shape[-1]) if candidates is None else candidates
    secondary_keys = [] if tie_breaker is None else [-tie_breaker[candidates]]
    orders = [np.lexsort([*secondary_keys, -criterion[candidates]]) for criterion in np.atleast_2d(scores)]
    order = orders[0]
    if len(orders) > 1:
        order = np.argsort(np.argsort(orders, axis=1).min(axis=0), kind="stable")
    return np.asarray(candidates[order[:n_top_genes]])


def subtract_mean_trend(log_dispersions: Array, log_means: Array, n_bins: int = 20) -> Array:
    """Return each gene's log dispersion less the median of genes with a similar mean, as Seurat does.

    The trend interpolates the medians of up to `n_bins` equally large bins, each of about `n_bins` genes or more.
    """
    bins = np.array_split(np.argsort(log_means, kind="stable"), min(n_bins, 1 + len(log_means) // n_bins))
    bin_means = [np.median(log_means[genes]) for genes in bins]
    bin_dispersions = [np.median(log_dispersions[genes]) for genes in bins]
    return np.asarray(log_dispersions - np.interp(log_means, bin_means, bin_dispersions))
