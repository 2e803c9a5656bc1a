"""The rank-one model of cells without programs, and weights that equalise the variance of its residuals.

A weight multiplies a row or column of the counts, so its square multiplies the squared residuals.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._engine.matrix import Array
from .._preprocessing.chunks import expand_column_values, expand_row_values, replace_entries
from .._preprocessing.size_factors import compute_totals
from .config import ProgramConfig


def _compute_unit_variance_weights(sparse_sums: Array, expected_sums: Array, n_terms: int) -> Array:
    residual_squares = np.maximum(sparse_sums + expected_sums, 1e-6 * expected_sums)
    return np.asarray(np.sqrt(n_terms / residual_squares))


@dataclass(frozen=True)
class NullModel:
    """The expected counts are the outer product of `cell_levels` and `gene_levels`."""

    counts: sparse.csr_array
    cell_levels: Array
    gene_levels: Array
    sparse_squares: sparse.csr_array
    """(count - expected)² - expected², which is zero wherever the count is. The other term has rank one."""

    @classmethod
    def from_levels(cls, counts: sparse.csr_array, cell_levels: Array, gene_levels: Array) -> NullModel:
        expected = expand_row_values(counts, cell_levels) * expand_column_values(counts, gene_levels)
        sparse_squares = replace_entries(counts, counts.data * (counts.data - 2 * expected))
        return cls(counts, cell_levels, gene_levels, sparse_squares)

    def compute_gene_weights(self, cell_weights: Array) -> Array:
        """Return the weights that give each gene's residuals variance 1, shape (n_genes,)."""
        expected_sums = self.gene_levels**2 * np.sum((cell_weights * self.cell_levels) ** 2)
        return _compute_unit_variance_weights(
            cell_weights**2 @ self.sparse_squares, expected_sums, len(cell_weights)
        )

    def compute_cell_weights(self, gene_weights: Array) -> Array:
        """Return the weights that give each cell's residuals variance 1, shape (n_cells,)."""
        expected_sums = self.cell_levels**2 * np.sum((gene_weights * self.gene_levels) ** 2)
        return _compute_unit_variance_weights(
            self.sparse_squares @ gene_weights**2, expected_sums, len(gene_weights)
        )

    def compute_poisson_gene_weights(self) -> Array:
        """Return the gene weights for cells whose variance is proportional to their level, shape (n_genes,)."""
        return self.compute_gene_weights(1 / np.sqrt(self.cell_levels))


def regress_on_levels(counts: sparse.sparray, row_levels: Array, row_weights: Array) -> Array:
    """Return each column's weighted least-squares slope on `row_levels`, shape (n_columns,)."""
    multipliers = row_weights**2 * row_levels
    return np.asarray(multipliers @ counts / (multipliers @ row_levels))


def fit_null_model(counts: sparse.csr_array) -> NullModel:
    """Return the model after one step of weighted alternating least squares from the marginal totals.

    The totals alone are dominated by a few deep cells and highly expressed genes.
    """
    cell_totals = compute_totals(counts)
    gene_fractions = counts.sum(axis=0) / cell_totals.sum()
    marginal_model = NullModel.from_levels(counts, cell_totals, gene_fractions)
    gene_weights = marginal_model.compute_poisson_gene_weights()
    cell_weights = marginal_model.compute_cell_weights(gene_weights)
    del marginal_model  # It is as large as the counts.
    cell_levels = regress_on_levels(counts.T, gene_fractions, gene_weights)
    return NullModel.from_levels(counts, cell_levels, regress_on_levels(counts, cell_levels, cell_weights))


def compute_biwhitening_weights(null_model: NullModel, config: ProgramConfig) -> tuple[Array, Array]:
    """Return cell and gene weights that give every row and column residual variance 1 (Sinkhorn and Knopp 1967)."""
    initial_weights = null_model.compute_poisson_gene_weights()
    gene_weights = initial_weights
    for _ in range(config.n_sinkhorn_iterations):
        cell_weights = null_model.compute_cell_weights(gene_weights)
        gene_weights = null_model.compute_gene_weights(cell_weights)
        typical_growth = np.quantile(gene_weights / initial_weights, config.weight_growth_quantile)
        gene_weights = np.minimum(gene_weights, config.max_weight_growth * typical_growth * initial_weights)
    return cell_weights, gene_weights
