"""The truncated SVD of the weighted training counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._engine.matrix import Array
from .._engine.svd import SVD, MatrixOperator, Operator, truncated_svd
from .config import ProgramConfig
from .null_model import NullModel, fit_null_model, regress_on_levels
from .training_set import TrainingSet
from .within_batch import WithinBatchOperator


def compute_leverages(scores: Array) -> Array:
    """Return each cell's leverage in `scores` (n_components, n_cells) without component 0, shape (n_cells,)."""
    eigenvalues = np.square(scores, dtype=float).sum(axis=1)
    return np.asarray(1 / (eigenvalues[1:] + 1e-9 * eigenvalues[0]) @ np.square(scores[1:]))


@dataclass(frozen=True)
class Subspace:
    """`cell_weights[:, None] * counts * gene_weights` is approximately `scores.T @ components`."""

    components: Array
    """Orthonormal, shape (n_components, n_genes). Component 0 is the mean cell, and the others descend in variance."""
    scores: Array
    """Shape (n_components, n_cells)."""
    cell_weights: Array
    gene_weights: Array

    @property
    def eigenvalues(self) -> Array:
        """The squared singular values, shape (n_components,)."""
        return np.square(self.scores, dtype=float).sum(axis=1)

    def truncate_components(self, n_components: int) -> Subspace:
        return replace(self, components=self.components[:n_components], scores=self.scores[:n_components])


@dataclass(frozen=True)
class Decomposer:
    """Decomposes one training set under any weights."""

    training: TrainingSet
    null_model: NullModel
    operator: MatrixOperator
    batches: Array | None = None
    """Each training cell's batch. If given, the components are those of the variation within batches."""

    @classmethod
    def from_training_set(
        cls, training: TrainingSet, n_threads: int, batches: Array | None = None
    ) -> Decomposer:
        null_model = fit_null_model(training.counts)
        matrix = training.open_matrix(n_threads)
        return cls(training, null_model, MatrixOperator(matrix, training.counts.shape), batches)

    def fit_subspace(
        self,
        n_components: int,
        cell_weights: Array,
        gene_weights: Array,
        start: Array,
        config: ProgramConfig,
        rng: np.random.Generator,
        reweight_cells: Callable[[SVD], Array] | None = None,
    ) -> Subspace:
        """Return up to `n_components` components. `start` and `reweight_cells` are as in `truncated_svd`."""
        mean_cell = regress_on_levels(self.training.counts, self.null_model.cell_levels, cell_weights)
        operator: Operator = self.operator
        if self.batches is not None:
            operator = WithinBatchOperator.from_batches(
                operator, self.null_model, self.batches, cell_weights, mean_cell
            )
        svd = truncated_svd(
            operator,
            n_components,
            rng=rng,
            n_iter=config.n_svd_iterations,
            start=start,
            first_vector=mean_cell * gene_weights,
            # The centre of the spectrum of noise with variance 1.
            shift=sum(self.operator.shape) / 2,
            row_weights=cell_weights,
            column_weights=gene_weights,
            reweight_rows=reweight_cells,
        )
        assert svd.row_weights is not None
        return Subspace(svd.right, svd.scores.T, svd.row_weights, gene_weights)

    def restore_batch_means(self, subspace: Subspace) -> Subspace:
        """Return `subspace` with the scores of the counts themselves, which include each batch's composition."""
        if self.batches is None:
            return subspace
        products = self.operator.multiply(subspace.components * subspace.gene_weights)
        return replace(subspace, scores=products * subspace.cell_weights)
