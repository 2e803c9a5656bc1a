"""The stored model of the programs, and the usage of cells under it."""

import numpy as np

from .._classify.model import Model
from .._engine.matrix import Array, Source
from .._preprocessing.data import PreprocessedData
from .._preprocessing.steps import ChunkReader
from .runs import SOLVER


def build_model(data: PreprocessedData, gene_indices: Array, gene_weights: Array, spectra: Array) -> Model:
    """Return the model with these `spectra` (n_programs, n_genes), whose usage is fitted under `gene_weights`."""
    preprocessor = data.preprocessor.select_genes(gene_indices)
    # The weighted genes keep the preprocessor's unit as their mean.
    gene_weights = gene_weights * (preprocessor.unit_ / np.mean(gene_weights * preprocessor.gene_levels_))
    n_programs = len(spectra)
    mean_total = float(data.statistics.gene_level.sum())
    removal = data.batch_removal
    return Model(
        preprocessor.apply_gene_weights(gene_weights),
        gene_names=np.asarray(data.dataset.gene_names, object)[gene_indices],
        parts=spectra[:, None].astype(np.float32),
        offset=None,
        mixing=None,
        solver=SOLVER,
        solver_options={},
        mean_usage=np.full(n_programs, mean_total / n_programs),
        class_usage=np.full(n_programs, mean_total),
        correction=None if removal is None else removal.correction.select_genes(gene_indices),
    )


def normalize_rows(values: Array) -> Array:
    """Return the non-negative `values` with each row divided by its sum. A row of zeros stays."""
    totals = values.sum(axis=1, keepdims=True)
    return np.asarray(values / np.where(totals > 0, totals, 1))


def compute_coefficients(
    model: Model, source: Source, read: ChunkReader, row_mask: Array, has_missing: bool
) -> Array:
    """Return the non-negative least-squares coefficients, shape (n_obs, n_programs). `read` gives the weighted genes.

    A row is zero if it is outside `row_mask`, or has no count in the model's genes.
    """
    coefficients = np.zeros((len(row_mask), model.k), np.float32)
    if row_mask.any():
        coefficients[row_mask] = model.compute_usage(source, read, row_mask, has_missing).T
    return coefficients


def compute_usage_fractions(
    model: Model, source: Source, read: ChunkReader, row_mask: Array, has_missing: bool
) -> Array:
    """Return the result of `compute_coefficients`, with each non-zero row scaled to sum to 1."""
    return normalize_rows(compute_coefficients(model, source, read, row_mask, has_missing))


def split_background(model: Model, usage: Array) -> tuple[Array, Array | None]:
    """Return the columns of `usage` (n_obs, model.k) that are programs, and the background's or None."""
    return (usage[:, :-1].copy(), usage[:, -1].copy()) if model.has_background else (usage, None)


def find_rows_with_usage(usage: Array, background_usage: Array | None) -> Array:
    """Return the mask of the rows that were fitted, from the result of `split_background`."""
    has_program = usage.any(axis=1)
    return np.asarray(has_program if background_usage is None else has_program | (background_usage > 0))


def _compute_usage_variances(spectra: Array) -> Array:
    return np.linalg.inv(spectra @ spectra.T + 1e-12 * np.eye(len(spectra))).diagonal()


def compute_retained_precision(model: Model, gene_mask: Array) -> Array:
    """Return each program's usage variance with all genes over that with `gene_mask`, shape (n_programs,)."""
    spectra = (model.parts[:, 0] * model.preprocessor.gene_weights_).astype(float)
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-300
    return np.asarray(_compute_usage_variances(spectra) / _compute_usage_variances(spectra[:, gene_mask]))
