"""Ranking of genes by their correlation with other genes, for data in which dispersion does not measure signal.

Molecule counts have Poisson noise, so a gene's excess dispersion is signal. In full-length reads and TPM, the noise
depends on the gene's length too, and after a strong batch correction on its fold changes. Correlations depend on
neither a gene's unit nor its noise model.
"""

from dataclasses import replace

import numpy as np

from .._engine.kernels.summaries import add_excess_squares
from .._engine.matrix import Array
from .._preprocessing.batches.design import Design
from .._preprocessing.data import PreprocessedData
from .._preprocessing.variable_genes import select_variable_genes, subtract_mean_trend
from .config import CoexpressionConfig, ProgramConfig
from .counts import CountMoments
from .training_set import TrainingSet, sample_training_set

_ONE_SIGMA_QUANTILE = 0.16
_BLOCK_GENES = 256


def _compute_singleton_fraction(values: Array) -> float:
    """Return the fraction of the positive `values` (n_cells, n_genes) that equal their row's minimum."""
    is_positive = values > 0
    minima = np.where(is_positive, values, np.inf).min(axis=1, keepdims=True)
    return int(np.count_nonzero(values == minima)) / max(int(np.count_nonzero(is_positive)), 1)


def has_gene_specific_noise(
    data: PreprocessedData, moments: CountMoments, config: CoexpressionConfig
) -> bool:
    """Return whether the values are not molecule counts, and genes of equal mean differ in their dispersion.

    The spread is that of the lower tail of the less detected half of the genes, to which programs contribute least.
    """
    genes = np.flatnonzero(
        (moments.n_detected >= config.min_detected_cells) & (moments.weighted_residual_squares > 0)
    )
    if len(genes) < config.min_genes:
        return False
    genes = genes[np.argsort(moments.n_detected[genes], kind="stable")[: len(genes) // 2]]
    fractions = moments.gene_fractions[genes]
    dispersions = moments.weighted_residual_squares[genes] / fractions / np.count_nonzero(moments.cell_totals)
    if data.preprocessor.scale_.name == "counts":
        has_molecules = float(np.median(dispersions)) < config.max_molecule_dispersion
    else:
        has_molecules = (
            _compute_singleton_fraction(data.statistics.row_subsample) > config.min_singleton_fraction
        )
    if has_molecules:
        return False
    residuals = subtract_mean_trend(np.log(dispersions), np.log(fractions))
    return bool(np.median(residuals) - np.quantile(residuals, _ONE_SIGMA_QUANTILE) > config.min_noise_spread)


def _normalize_columns(values: Array) -> Array:
    return np.asarray(values / np.maximum(np.linalg.norm(values, axis=0), 1e-20))


def _sum_excess_squares(vectors: Array, threshold: float) -> Array:
    """Return the sum of each row's squared excesses over `threshold` in `vectors @ vectors.T`, without the diagonal.

    Only the upper triangle is computed, in blocks that stay in the cache.
    """
    sums = np.zeros(len(vectors), np.float32)
    for start in range(0, len(vectors), _BLOCK_GENES):
        rows = slice(start, start + _BLOCK_GENES)
        block = vectors[rows] @ vectors[start:].T
        block[:, :_BLOCK_GENES][np.tril_indices(len(block))] = 0
        add_excess_squares(block, threshold, sums[rows], sums[start:])
    return sums


def score_coexpression(training: TrainingSet, design: Design | None, config: CoexpressionConfig) -> Array:
    """Return each training gene's sum of squared soft-thresholded correlation z-scores, shape (n_genes,).

    This is covariance thresholding (Deshpande and Montanari 2016). The correlations are of the square roots of the
    genes' fractions, within the batches of `design`, and partial with respect to each cell's mean, which follows depth.
    """
    values = training.counts.astype(np.float32).toarray()
    values = np.sqrt(values / training.cell_totals[:, None].astype(np.float32))
    values = values - values.mean(axis=0) if design is None else design.center_within_batches(values)
    values = _normalize_columns(values)
    depth_axis = _normalize_columns(values.mean(axis=1, keepdims=True))
    values = _normalize_columns(values - depth_axis @ (depth_axis.T @ values))

    return _sum_excess_squares(np.ascontiguousarray(values.T) * len(values) ** 0.25, config.min_zscore)


def select_coexpressed_genes(
    data: PreprocessedData,
    moments: CountMoments,
    ranked_genes: Array,
    n_top_genes: int,
    config: ProgramConfig,
    rng: np.random.Generator,
) -> Array:
    """Return the indices of the best `n_top_genes` of `ranked_genes`, which are in descending order of dispersion.

    With `keeps_dispersed_genes`, a gene's better rank in dispersion and in co-expression counts.
    """
    limits = config.coexpression
    detected_genes = ranked_genes[np.argsort(-moments.n_detected[ranked_genes], kind="stable")]
    subsample = sample_training_set(
        data,
        moments,
        detected_genes[: limits.max_genes],
        replace(config, max_training_cells=limits.max_cells),
        rng,
    )
    removal = data.batch_removal
    design = None if removal is None else removal.design[subsample.cell_indices]
    scores = np.zeros((2, len(moments.n_detected)))
    scores[0, subsample.gene_indices] = score_coexpression(subsample, design, limits)
    scores[1, ranked_genes] = -np.arange(len(ranked_genes))
    return select_variable_genes(
        scores if limits.keeps_dispersed_genes else scores[0], n_top_genes, candidates=ranked_genes
    )
