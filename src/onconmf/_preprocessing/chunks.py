"""Operations on the entries, rows and columns of chunks. A chunk is (n_samples, n_genes)."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._engine.matrix import Array, Chunk

MAD_TO_SD = 1.4826
"""The standard deviation of a normal distribution over its median absolute deviation."""


def to_dense(chunk: Chunk) -> Array:
    return np.asarray(chunk.toarray() if sparse.issparse(chunk) else chunk)


def get_entries(chunk: Chunk) -> Array:
    """Return the stored values without a copy: the data vector of a sparse chunk, or a dense chunk itself."""
    return np.asarray(chunk.data if sparse.issparse(chunk) else chunk)


def replace_entries(chunk: Chunk, entries: Array) -> Chunk:
    """Return a chunk with the layout of `chunk` and `entries` as its stored values."""
    if sparse.issparse(chunk):
        return type(chunk)((entries, chunk.indices, chunk.indptr), chunk.shape)
    return entries


def expand_column_values(chunk: Chunk, values: Array) -> Array:
    """Return one value per column in a shape that broadcasts against the entries, and in their dtype."""
    return (values[chunk.indices] if sparse.issparse(chunk) else values).astype(chunk.dtype)


def expand_row_values(chunk: Chunk, values: Array) -> Array:
    """Return one value per row in a shape that broadcasts against the entries."""
    return np.repeat(values, np.diff(chunk.indptr)) if sparse.issparse(chunk) else values[:, None]


def scale_columns(chunk: Chunk, factors: Array) -> Chunk:
    """Return `chunk` with each column multiplied by its entry of `factors`."""
    return replace_entries(chunk, get_entries(chunk) * expand_column_values(chunk, factors))


def fill_missing(chunk: Chunk, fill_values: Array | None) -> Chunk:
    """Return `chunk` with each NaN replaced by its column's entry of `fill_values`. None fills nothing."""
    if fill_values is None:
        return chunk
    entries = get_entries(chunk)
    return replace_entries(
        chunk, np.where(np.isnan(entries), expand_column_values(chunk, fill_values), entries)
    )


def compute_gene_means(values: Array, dtype: DTypeLike = np.float32) -> Array:
    """Return each column's mean of dense `values` without NaN, or 0 for a column without values."""
    observed_counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.maximum(observed_counts, 1), dtype)


def fill_with_gene_means(values: Array) -> Array:
    """Return dense `values` with each NaN replaced by its gene's mean, or by 0 if the gene has no value."""
    if not np.isnan(values).any():
        return values
    return np.asarray(fill_missing(values, compute_gene_means(values, values.dtype)))


def expand_rows(values: Array, rows: Array, row_count: int, fill_value: float) -> Array:
    """Return `row_count` rows, with `values` at `rows` (indices or a mask) and `fill_value` elsewhere."""
    expanded = np.full((row_count, *values.shape[1:]), fill_value, values.dtype)
    expanded[rows] = values
    return expanded


def compute_medians(values: Array, axis: int = 0) -> Array:
    """Return `np.median(values, axis)` of a dense array without NaN. A sort is several times as fast as that."""
    ordered = np.sort(values, axis=axis)
    count = values.shape[axis]
    return np.asarray((ordered.take((count - 1) // 2, axis) + ordered.take(count // 2, axis)) / 2)
