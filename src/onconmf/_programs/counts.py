"""Reading the unlogged values of all cells, and their moments for each gene."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._engine.kernels.summaries import sum_count_moments
from .._engine.matrix import Array, Chunk
from .._engine.matrix.row_subset import find_chunk_slice
from .._preprocessing.chunks import fill_missing
from .._preprocessing.data import PreprocessedData
from .._preprocessing.steps import ChunkReader


@dataclass(frozen=True)
class CountReader:
    """Reads a chunk's unlogged values, with each missing value replaced by its gene's mean."""

    read: ChunkReader
    fill_values: Array | None

    @classmethod
    def from_data(cls, data: PreprocessedData, gene_indices: Array | None = None) -> CountReader:
        """Return the reader of `gene_indices`, or of all genes."""
        fill_values = data.statistics.gene_mean if data.view.has_missing else None
        if gene_indices is None:
            return cls(data.read, fill_values)
        read = ChunkReader(gene_indices, data.read.steps)
        return cls(read, None if fill_values is None else fill_values[gene_indices])

    @classmethod
    def with_zero_fill(cls, data: PreprocessedData, gene_indices: Array | None = None) -> CountReader:
        """Return the reader of `from_data`, but with 0 for each missing value."""
        reader = cls.from_data(data, gene_indices)
        return reader if reader.fill_values is None else cls(reader.read, np.zeros_like(reader.fill_values))

    def __call__(self, chunk: Chunk) -> Chunk:
        return fill_missing(self.read(chunk), self.fill_values)


def _read_chunk_rows(read: CountReader, rows: Array, chunk: Chunk, start: int) -> sparse.csr_array:
    chunk_rows = rows[find_chunk_slice(rows, chunk, start)] - start
    is_whole_chunk = len(chunk_rows) == chunk.shape[0]
    return sparse.csr_array(read(chunk if is_whole_chunk else chunk[chunk_rows]), dtype=float)


def read_cell_counts(data: PreprocessedData, read: CountReader, rows: Array) -> sparse.csr_array:
    """Return `read` of the ascending row indices `rows` in canonical format, shape (len(rows), n_read_genes)."""
    chunks = data.view.source.map_chunks(partial(_read_chunk_rows, read, rows))
    counts = sparse.vstack(list(chunks), format="csr")
    counts.eliminate_zeros()
    counts.sort_indices()
    return counts


@dataclass(frozen=True)
class CountMoments:
    """Sums over all cells. A residual is a count minus its expectation, cell total × gene fraction."""

    cell_totals: Array
    """Shape (n_cells,)."""
    n_detected_genes: Array
    """The number of genes with a non-zero value, shape (n_cells,). All other fields have shape (n_genes,)."""
    gene_totals: Array
    n_detected: Array
    """The number of cells with a non-zero value."""
    weighted_residual_squares: Array
    """Σ residual² / cell total, to which cells of any depth contribute equally."""
    residual_squares: Array
    """Σ residual², which deep cells dominate."""

    @property
    def gene_fractions(self) -> Array:
        return np.asarray(self.gene_totals / self.gene_totals.sum())

    @property
    def gene_variances(self) -> Array:
        """The variance of each gene's fraction of a cell's counts, with cells weighted by their totals."""
        return np.asarray(self.weighted_residual_squares / self.cell_totals.sum())


def _sum_chunk_moments(read: CountReader, chunk: Chunk, start: int) -> tuple[Array, Array]:
    """Return the sums of `sum_count_moments`: the cells' (2, n_cells), and the genes' (5, n_genes)."""
    counts = sparse.csr_array(read(chunk))
    by_cell = np.zeros((2, counts.shape[0]))
    by_gene = np.zeros((counts.shape[1], 5))
    sum_count_moments(counts.indptr, counts.indices, counts.data, by_cell, by_gene)
    return by_cell, by_gene.T


def compute_count_moments(data: PreprocessedData) -> CountMoments:
    """Return the moments of all genes, from one pass over the matrix."""
    source = data.view.source
    cell_sums_by_chunk = []
    gene_sums = np.zeros((5, source.shape[1]))
    for cell_sums, chunk_sums in source.map_chunks(partial(_sum_chunk_moments, CountReader.from_data(data))):
        cell_sums_by_chunk.append(cell_sums)
        gene_sums += chunk_sums
    cell_totals, n_detected_genes = np.hstack(cell_sums_by_chunk)
    gene_totals, products, squares, weighted_squares, n_detected = gene_sums

    fractions = gene_totals / gene_totals.sum()
    weighted_residual_squares = weighted_squares - gene_totals * fractions
    residual_squares = squares - 2 * fractions * products + fractions**2 * (cell_totals @ cell_totals)
    exceeds_rounding_error = (weighted_residual_squares > 1e-9 * weighted_squares) & (residual_squares > 0)
    return CountMoments(
        cell_totals,
        n_detected_genes,
        gene_totals,
        n_detected,
        np.where(exceeds_rounding_error, weighted_residual_squares, 0),
        np.where(exceeds_rounding_error, residual_squares, 0),
    )
