"""Dense and sparse blocks, packed in the layouts of their kernels."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels import dense as dense_kernels
from ..kernels import sparse as sparse_kernels
from ..kernels.arrays import Array
from ..kernels.factors import compute_gram
from ..kernels.simd import CACHE_LINE_BYTES
from .protocol import Block, Chunk

_FREQUENCY_SAMPLING_STRIDE = 7
"""Gene frequencies only affect cache locality, so they are estimated from a subsample of the stored entries."""


def as_chunk(rows: Any) -> Chunk:
    """Return `rows` as a C-contiguous array or a canonical CSR array, in float32 if they are, and else in float64.

    Masked entries become NaN.
    """
    dtype = np.float32 if rows.dtype == np.float32 else np.float64
    if not sparse.issparse(rows):
        return np.ascontiguousarray(np.ma.filled(rows.astype(dtype, copy=False), np.nan))
    is_chunk = isinstance(rows, sparse.csr_array) and rows.dtype == dtype
    chunk = rows if is_chunk else sparse.csr_array(rows, dtype=dtype)
    if not chunk.has_canonical_format:
        chunk = chunk.copy()
        chunk.sum_duplicates()
    return chunk


def stack_chunks(chunks: list[Chunk]) -> Chunk:
    """Return the rows of all `chunks` as one, which is sparse if they are."""
    if len(chunks) == 1:
        return chunks[0]
    return sparse.vstack(chunks, format="csr") if sparse.issparse(chunks[0]) else np.vstack(chunks)


def make_block(chunk: Chunk, genes: Array, scale: Array | float, dtype: str, has_missing: bool) -> Block:
    """Return the block of `chunk[:, genes]` times `scale`, which is a scalar or has one value for each row."""
    row_scales = np.full(chunk.shape[0], scale, float)
    block_class = SparseBlock if sparse.issparse(chunk) else DenseBlock
    return block_class(chunk, genes, row_scales, dtype, has_missing)


class _PackedBlock(ABC):
    """A block whose `packed_arrays` are the leading arguments of its kernels."""

    def __init__(self, packed_arrays: tuple[Array, ...], has_missing: bool) -> None:
        self.packed_arrays = packed_arrays
        self.has_missing = has_missing
        self.nbytes = sum(array.nbytes for array in packed_arrays)

    @abstractmethod
    def _compute_product(
        self, usage: Array, loadings: Array, is_kl: bool, is_by_gene: bool, out: Array
    ) -> None:
        """Write the entry weights times `usage` if `is_by_gene`, and else times `loadings`, into `out`."""

    def multiply_by_loadings(self, usage: Array, loadings: Array, *, is_kl: bool) -> Array:
        product = np.empty_like(usage)
        self._compute_product(usage, loadings, is_kl, is_by_gene=False, out=product)
        return product

    def multiply_by_usage(self, usage: Array, loadings: Array, *, is_kl: bool) -> Array:
        product = np.empty_like(loadings)
        self._compute_product(usage, loadings, is_kl, is_by_gene=True, out=product)
        return product


def _allocate_panels(n_samples: int, n_genes: int, dtype: str) -> Array:
    """Return zeros of shape (n_panels, n_padded_samples, panel_width), aligned to a cache line."""
    panel_width = dense_kernels.PANEL_BYTES // np.dtype(dtype).itemsize
    n_panels = math.ceil(n_genes / panel_width)
    n_padded_samples = math.ceil(n_samples / dense_kernels.WIDE_TILE_ROWS) * dense_kernels.WIDE_TILE_ROWS
    n_bytes = n_panels * n_padded_samples * dense_kernels.PANEL_BYTES
    buffer = np.zeros(n_bytes + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + n_bytes].view(dtype).reshape(n_panels, n_padded_samples, panel_width)


class DenseBlock(_PackedBlock):
    """A `Block` in the panel layout of `kernels.dense`."""

    def __init__(self, chunk: Array, genes: Array, row_scales: Array, dtype: str, has_missing: bool) -> None:
        packed = _allocate_panels(len(chunk), len(genes), dtype)
        # numba compiles separately for writable and read-only arrays. A read-only view covers both inputs.
        values = chunk.view()
        values.flags.writeable = False
        dense_kernels.pack_panels(values, genes, row_scales, packed)
        super().__init__((packed,), has_missing)

    def _compute_product(
        self, usage: Array, loadings: Array, is_kl: bool, is_by_gene: bool, out: Array
    ) -> None:
        kernel = dense_kernels.multiply_by_usage if is_by_gene else dense_kernels.multiply_by_loadings
        kernel(*self.packed_arrays, usage, loadings, is_kl, self.has_missing, out)

    def compute_loss(self, usage: Array, loadings: Array, gene_mask: Array, is_kl: bool) -> Array:
        losses = np.empty(len(usage))
        dense_kernels.compute_loss(*self.packed_arrays, usage, loadings, gene_mask, is_kl, losses)
        return losses


def _rank_genes_by_frequency(chunk: Any, genes: Array) -> Array:
    """Return the rank of each of `genes` by its number of entries in the CSR `chunk`. The most frequent has rank 0."""
    frequencies = np.bincount(chunk.indices[::_FREQUENCY_SAMPLING_STRIDE], minlength=chunk.shape[1])[genes]
    return np.argsort(np.argsort(-frequencies, kind="stable")).astype(np.uint32)


class SparseBlock(_PackedBlock):
    """A `Block` in the padded CSR layout of `kernels.sparse`."""

    def __init__(self, chunk: Any, genes: Array, row_scales: Array, dtype: str, has_missing: bool) -> None:
        column_of_gene = _rank_genes_by_frequency(chunk, genes)
        column_map = np.full(chunk.shape[1], -1, np.int32)
        column_map[genes] = column_of_gene
        row_starts = np.empty(chunk.shape[0] + 1, np.int64)
        sparse_kernels.compute_row_starts(chunk.indptr, chunk.indices, column_map, row_starts)
        padding_column = len(genes)
        index_dtype = np.uint16 if padding_column < 2**16 else np.uint32
        columns = np.full(row_starts[-1], padding_column, index_dtype)
        values = np.zeros(row_starts[-1], dtype)
        sparse_kernels.pack_rows(
            chunk.indptr, chunk.indices, chunk.data, column_map, row_scales, row_starts, columns, values
        )
        super().__init__((row_starts, columns, values, column_of_gene), has_missing)

    def _compute_product(
        self, usage: Array, loadings: Array, is_kl: bool, is_by_gene: bool, out: Array
    ) -> None:
        flags = (is_kl, self.has_missing, is_by_gene)
        sparse_kernels.multiply_by_factor(*self.packed_arrays, usage, loadings, flags, out)

    def compute_loss(self, usage: Array, loadings: Array, gene_mask: Array, is_kl: bool) -> Array:
        """Return the loss of an all-zero block, which the factors determine, plus the excess at the stored entries."""
        excess_losses = np.empty(len(usage))
        sparse_kernels.compute_excess_loss(
            *self.packed_arrays, usage, loadings, gene_mask, is_kl, excess_losses
        )
        if is_kl:
            losses_at_zero = (usage.sum(axis=2, dtype=float) * loadings.sum(axis=2, dtype=float)).sum(axis=1)
        else:
            losses_at_zero = (compute_gram(usage) * compute_gram(loadings)).sum(axis=(1, 2)) / 2
        return excess_losses + losses_at_zero
