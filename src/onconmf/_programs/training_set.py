"""The training set: the counts of the overdispersed genes in a subsample of the cells, held in memory."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._engine.matrix import Array, Matrix
from .._engine.view import make_array_view
from .._preprocessing.data import PreprocessedData
from .._preprocessing.variable_genes import select_variable_genes, subtract_mean_trend
from .config import ProgramConfig
from .counts import CountMoments, CountReader, read_cell_counts

_MIN_DENSE_FRACTION = 0.25
"""Above this fraction of non-zero counts, dense products are faster, and take at most three times the memory."""


class InsufficientDataError(ValueError):
    """There are too few distinct cells or varying genes for any program."""


def _check_size(size: int, config: ProgramConfig) -> None:
    if size < config.min_cells:
        raise InsufficientDataError(
            f"Programs require at least {config.min_cells} distinct cells, and {config.min_cells} genes in use that "
            f"vary and are detected in at least {config.min_cells} cells."
        )


@dataclass(frozen=True)
class TrainingSet:
    cell_indices: Array
    """Rows of the dataset, sorted."""
    gene_indices: Array
    """Columns of the dataset, the most variable first."""
    counts: sparse.csr_array
    """Shape (n_cells, n_genes), divided by the preprocessor's unit."""
    cell_totals: Array
    """Totals over all genes of the dataset, in the same unit."""
    is_subsampled: bool = False
    """Whether the dataset exceeded the size limits."""

    def select_cells(self, rows: Array) -> TrainingSet:
        return replace(
            self,
            cell_indices=self.cell_indices[rows],
            counts=self.counts[rows],
            cell_totals=self.cell_totals[rows],
        )

    def select_genes(self, columns: Array | slice) -> TrainingSet:
        return replace(self, gene_indices=self.gene_indices[columns], counts=self.counts[:, columns])

    def count_detected_genes(self) -> Array:
        """Return the number of non-zero counts of each cell, shape (n_cells,)."""
        return np.diff(self.counts.indptr)

    def drop_undetected(self, config: ProgramConfig) -> TrainingSet:
        """Return the set without genes detected in fewer than `min_cells` cells, and then without empty cells."""
        is_detected = np.bincount(self.counts.indices, minlength=len(self.gene_indices)) >= config.min_cells
        filtered = self if is_detected.all() else self.select_genes(is_detected)
        has_counts = filtered.count_detected_genes() > 0
        if not has_counts.all():
            filtered = filtered.select_cells(has_counts)
        _check_size(min(filtered.counts.shape), config)
        return filtered

    def open_matrix(self, n_threads: int) -> Matrix:
        """Return the float32 matrix of the unweighted counts, in the layout whose products are faster."""
        is_dense = self.counts.nnz >= _MIN_DENSE_FRACTION * math.prod(self.counts.shape)
        values = self.counts.astype(np.float32).toarray() if is_dense else self.counts
        return make_array_view(values, "hals", n_threads=n_threads).open_matrix("float32")


def select_overdispersed_genes(
    moments: CountMoments, candidate_genes: Array | None, n_top_genes: int | None, config: ProgramConfig
) -> Array:
    """Return the indices of the `n_top_genes` genes with the highest dispersion for their mean, in that order.

    None ranks all genes. A gene's better rank under the two sums of squares counts, to include programs of shallow and
    of deep cells.
    """
    genes = np.flatnonzero((moments.n_detected >= config.min_cells) & (moments.weighted_residual_squares > 0))
    if candidate_genes is not None:
        genes = np.intersect1d(genes, candidate_genes)
    _check_size(len(genes), config)
    genes = genes[np.argsort(moments.gene_totals[genes], kind="stable")]
    totals = moments.gene_totals[genes]
    standard_errors = np.sqrt(1 + config.rare_gene_prior_cells / moments.n_detected[genes])
    scores = [
        subtract_mean_trend(np.log(squares[genes] / totals), np.log(totals)) / standard_errors
        for squares in (moments.weighted_residual_squares, moments.residual_squares)
    ]
    return np.asarray(genes[select_variable_genes(np.array(scores), n_top_genes)])


def _drop_duplicate_cells(
    training: TrainingSet, config: ProgramConfig, rng: np.random.Generator
) -> TrainingSet:
    """Return the set with one of each group of identical cells, whose shared noise would form a component."""
    random_projection = training.counts @ rng.random(len(training.gene_indices))
    is_kept = training.count_detected_genes() < config.min_duplicate_genes
    is_kept[np.unique(random_projection, return_index=True)[1]] = True
    return training if is_kept.all() else training.select_cells(is_kept)


def sample_training_set(
    data: PreprocessedData,
    moments: CountMoments,
    gene_indices: Array,
    config: ProgramConfig,
    rng: np.random.Generator,
) -> TrainingSet:
    """Return the counts of `gene_indices` in a uniform subsample of the cells that have full weight."""
    cell_indices = np.flatnonzero(data.view.weights == 1)
    n_entries = max(moments.n_detected[gene_indices].sum(), 1)
    max_cells = min(
        config.max_training_cells, int(config.max_training_entries * len(cell_indices) / n_entries)
    )
    is_subsampled = len(cell_indices) > max_cells
    cell_indices = np.sort(rng.permutation(cell_indices)[:max_cells])
    counts = read_cell_counts(data, CountReader.from_data(data, gene_indices), cell_indices)
    counts.data /= data.view.unit
    cell_totals = moments.cell_totals[cell_indices] / data.view.unit
    training = TrainingSet(cell_indices, gene_indices, counts, cell_totals, is_subsampled)
    return _drop_duplicate_cells(training, config, rng).drop_undetected(config)
