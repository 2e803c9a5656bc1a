"""Size factors: the divisors that bring samples to equal sequencing depth or overall intensity."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._engine.matrix import Array, Chunk, Source
from .chunks import (
    compute_medians,
    fill_missing,
    fill_with_gene_means,
    get_entries,
    replace_entries,
    to_dense,
)
from .config import DEFAULT_CONFIG, SizeFactorConfig
from .statistics import MatrixStatistics

_N_NEWTON_STEPS = 3
_MAX_NEWTON_STEP = 2
_TINY = 1e-30


def compute_totals(chunk: Chunk) -> Array:
    """Return each row's sum in float64, shape (n_samples,)."""
    return np.asarray(chunk.sum(axis=1, dtype=float))


def compute_weighted_medians(values: Array, weights: Array) -> Array:
    """Return each row's weighted median. NaN entries must have weight 0."""
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    cumulative = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1, dtype=float)
    half = cumulative[:, -1:] / 2
    rows = np.arange(len(values))
    lower_medians = values[rows, (cumulative >= half).argmax(axis=1)]
    upper_medians = values[rows, (cumulative > half).argmax(axis=1)]
    return np.asarray((lower_medians + upper_medians) / 2)


def _divide_weighted_sums(weights: Array, numerators: Array, denominators: Array) -> Array:
    return np.asarray((np.vecdot(weights, numerators) + _TINY) / (np.vecdot(weights, denominators) + _TINY))


@dataclass(frozen=True)
class SizeFactorEstimator:
    """Compares each sample with a reference profile, so that no sample's size factor depends on another.

    Values are unlogged, (n_samples, n_genes), dense or sparse. NaN marks a missing value, which is left out.
    """

    method: str
    """"median_of_ratios" (Anders and Huber 2010), "total", or "mean_log_ratio"."""
    reference_genes: Array
    """The columns that are compared with `reference_profile`."""
    reference_profile: Array
    gene_weights: Array | None = None
    """The weight of each reference gene. None gives equal weights."""
    reference_total: float | None = None
    """The total over all columns of a sample with size factor 1. None compares totals in the reference genes."""
    pseudocount: float = 0.0
    """Added to values and reference by "mean_log_ratio"."""

    @classmethod
    def from_values(cls, values: Array, config: SizeFactorConfig = DEFAULT_CONFIG.size_factors) -> Self:
        """Fit the reference profile to dense, non-negative `values`, in which each row has a positive total.

        The reference genes are the highest of those that nearly all samples have. Without enough, totals are used.
        """
        values = fill_with_gene_means(values)
        totals = values.sum(axis=1, keepdims=True)
        reference_total = float(np.median(totals))
        is_detected = np.mean(values > 0, axis=0) >= config.min_detection_rate
        if is_detected.mean() <= config.min_detected_fraction:
            return cls.from_total(reference_total)
        levels = np.where(is_detected, compute_medians(values * (np.median(totals) / totals)), 0)
        n_genes = max(int(config.top_gene_fraction * len(levels)), config.min_reference_genes)
        genes = np.argsort(-levels, kind="stable")[: min(n_genes, np.count_nonzero(is_detected))]
        genes = np.sort(genes[:: 1 + len(genes) // config.max_reference_genes])
        return cls("median_of_ratios", genes, levels[genes].astype(float), None, reference_total)

    @classmethod
    def from_total(cls, reference_total: float = 1.0) -> Self:
        """Return the estimator whose size factors are the row totals over `reference_total`."""
        return cls("total", np.empty(0, int), np.empty(0), None, reference_total)

    @classmethod
    def from_reference(
        cls,
        reference_profile: Array,
        gene_weights: Array | None = None,
        pseudocount: float | None = None,
    ) -> Self:
        """Return the estimator for a stored profile, with one entry per column. A gene of weight 0 is not used.

        The method is "mean_log_ratio" with a `pseudocount`, and "median_of_ratios" without.
        """
        method = "mean_log_ratio" if pseudocount else "median_of_ratios"
        genes = np.arange(len(reference_profile)) if gene_weights is None else np.flatnonzero(gene_weights)
        weights = None if gene_weights is None else gene_weights[genes]
        return cls(method, genes, reference_profile[genes], weights, None, pseudocount or 0.0)

    def expand_columns(self, columns: Array, n_columns: int) -> Self:
        """Return the estimator for `n_columns` columns, of which the fitted ones were the subsample `columns`."""
        total = self.reference_total and self.reference_total * n_columns / len(columns)
        return replace(self, reference_genes=columns[self.reference_genes], reference_total=total)

    def estimate_factors(self, values: Chunk) -> Array:
        """Return the size factors, shape (n_samples,). A sample without a positive value gets 1."""
        if self.method == "mean_log_ratio":
            return self._match_mean_logs(values)
        size_factors = np.zeros(values.shape[0])
        if self.method == "median_of_ratios" and self.reference_genes.size:
            size_factors = self._compute_median_ratios(values)
        if not (size_factors > 0).all():
            size_factors = np.where(size_factors > 0, size_factors, self._compute_total_ratios(values))
        return np.where(size_factors > 0, size_factors, 1)

    def estimate_offsets(self, values: Array) -> Array:
        """Return each sample's weighted mean difference from the profile, for logged or centred values."""
        values, weights = self._read_reference_genes(values)
        sums = np.vecdot(weights, values - self.reference_profile)
        return np.asarray(sums / np.maximum(weights.sum(axis=1), _TINY))

    def _read_reference_genes(self, values: Chunk) -> tuple[Array, Array]:
        """Return the reference genes' values with 0 for NaN, and their weights with 0 for NaN."""
        values = to_dense(values[:, self.reference_genes])
        is_missing = np.isnan(values)
        weights = np.float32(1) if self.gene_weights is None else self.gene_weights
        return np.where(is_missing, 0, values), np.where(is_missing, 0, weights)

    def _compute_median_ratios(self, values: Chunk) -> Array:
        """Return each sample's (weighted) median of ratios to the reference profile."""
        profile = np.where(self.reference_profile > 0, self.reference_profile, np.nan)
        ratios = to_dense(values[:, self.reference_genes]) / profile
        is_missing = np.isnan(ratios)
        if self.gene_weights is None and not is_missing.any():
            return compute_medians(ratios, axis=1)
        gene_weights = 1 if self.gene_weights is None else self.gene_weights
        weights = np.where(is_missing, 0, gene_weights)
        return compute_weighted_medians(ratios, weights)

    def _compute_total_ratios(self, values: Chunk) -> Array:
        """Return each sample's total over the reference's, adjusted for missing values."""
        if self.reference_total is None:
            values, weights = self._read_reference_genes(values)
            expected = np.maximum(np.vecdot(weights, self.reference_profile), _TINY)
            return np.asarray(np.vecdot(weights, values.clip(0)) / expected)
        totals = compute_totals(values)
        if np.isnan(totals).any():
            entries = get_entries(values)
            observed_fraction = (
                1 - compute_totals(replace_entries(values, np.isnan(entries))) / values.shape[1]
            )
            totals = compute_totals(replace_entries(values, np.nan_to_num(entries)))
            totals /= np.maximum(observed_fraction, _TINY)
        return totals / self.reference_total

    def _match_mean_logs(self, values: Chunk) -> Array:
        """Solve by Newton's method for the depth at which a sample's weighted mean logarithm is the profile's."""
        values, weights = self._read_reference_genes(values)
        values = (values.clip(0) / self.pseudocount).astype(np.float32)
        profile = (self.reference_profile / self.pseudocount).astype(np.float32)
        initial_multipliers = _divide_weighted_sums(weights, profile / (1 + profile), values / (1 + profile))
        multipliers = np.where(values.any(axis=1), initial_multipliers, 1)
        for _ in range(_N_NEWTON_STEPS):
            scaled = values * multipliers[:, None]
            step = _divide_weighted_sums(weights, np.log1p(profile) - np.log1p(scaled), scaled / (1 + scaled))
            multipliers *= np.exp(step.clip(-_MAX_NEWTON_STEP, _MAX_NEWTON_STEP))
        return np.where(values.any(axis=1), 1 / multipliers, 1)


def get_nonempty_subsample(statistics: MatrixStatistics, fill_values: Array | None) -> Array:
    """Return the subsample's rows that have a positive value, with NaN filled and negative values set to 0."""
    values = statistics.row_subsample.clip(0)
    values = values[np.nansum(values, axis=1) > 0]
    if fill_values is None:
        return np.nan_to_num(values)
    return np.asarray(fill_missing(values, fill_values[statistics.subsample_genes].clip(0)))


def _estimate_chunk(
    estimator: SizeFactorEstimator,
    read: Callable[[Chunk], Chunk],
    fill_values: Array | None,
    chunk: Chunk,
    start: int,
) -> Array:
    return estimator.estimate_factors(fill_missing(read(chunk), fill_values))


def estimate_size_factors(
    source: Source, statistics: MatrixStatistics, read: Callable[[Chunk], Chunk]
) -> Array:
    """Return the size factors, shape (n_samples,), of the values that `read` returns and `statistics` describes."""
    fill_values = statistics.gene_mean if statistics.sample_missing.any() else None
    subsample = get_nonempty_subsample(statistics, fill_values)
    if not len(subsample):
        return np.ones(source.shape[0])
    estimator = SizeFactorEstimator.from_values(subsample)
    estimator = estimator.expand_columns(statistics.subsample_genes, len(statistics.gene_sum))
    return np.concatenate(list(source.map_chunks(partial(_estimate_chunk, estimator, read, fill_values))))


def limit_extreme_levels(levels: Array, max_fold: float, is_signed: bool) -> Array:
    """Return divisors that bring each sample whose mean magnitude is beyond `max_fold` of the median to the median.

    A sample's influence on the loadings grows with its magnitude, so a bright one would take a component. In signed
    data a low magnitude means a typical sample, which is not scaled up.
    """
    folds = levels / np.median(levels[levels > 0])
    is_extreme = folds > max_fold
    if not is_signed:
        is_extreme |= (folds > 0) & (folds < 1 / max_fold)
    return np.where(is_extreme, folds, 1)
