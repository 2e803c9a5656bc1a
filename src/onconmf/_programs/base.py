"""What every estimator of gene programs learns, and the store writes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._classify.model import Model
from .._engine.matrix import Array
from .._stages import StageRecord
from .activity import compute_activity_thresholds, compute_graded_thresholds

NOT_FITTED: Any = None


def rank_genes(values: Array, gene_count: int | None) -> Array:
    """Return the rows of each column's highest `values` (n_genes, k), best first, shape (at most gene_count, k)."""
    return np.argsort(-values, axis=0, kind="stable")[:gene_count]


@dataclass(eq=False)
class ProgramEstimator:
    """The attributes that `fit` learns. Programs are in descending order of their total usage."""

    model_: Model = field(default=NOT_FITTED, init=False)
    """The preprocessor and the spectra of the fitted genes: all that a projection needs."""
    usage_: Array = field(default=NOT_FITTED, init=False)
    """Shape (n_obs, n_programs). A row sums to 1, or is zero if it has no value in the fitted genes."""
    background_usage_: Array | None = field(default=None, init=False)
    """If `model_` has a background, its usage, shape (n_obs,). It is `usage_` with this that sums to 1."""
    gene_scores_: Array = field(default=NOT_FITTED, init=False)
    """How strongly each gene marks each program, shape (n_genes, n_programs), for all genes."""
    gene_expression_: Array = field(default=NOT_FITTED, init=False)
    """Each gene's fraction of each program's expression, in the same shape."""
    stability_: Array = field(default=NOT_FITTED, init=False)
    """The fraction of runs in which each program recurs."""
    n_active_cells_: Array = field(default=NOT_FITTED, init=False)
    """The number of cells or samples in which each program is active."""
    is_stable_: Array = field(default=NOT_FITTED, init=False)
    """Whether each program is above the noise, recurs in enough runs, and is active in enough cells or samples."""
    background_indices_: tuple[int, ...] = field(default=(), init=False)
    """The column, if any, of the usage that is left where no program is active. It is not stable."""
    n_above_noise_: int = field(default=NOT_FITTED, init=False)
    """The signal rank."""
    stability_by_rank_: dict[int, Array] = field(default=NOT_FITTED, init=False)
    """The stability at each number of programs that was fitted."""
    marker_activities_: Array | None = field(default=None, init=False)
    """If the spectra of `model_` are the cohort's means of marker genes, how far each sample's activity is above the
    mean, shape (n_obs, n_programs). The markers were chosen in those samples."""
    stages_: tuple[StageRecord, ...] = field(default=NOT_FITTED, init=False)
    """The records of the preprocessor's stages, followed by those of `fit`."""

    @property
    def is_average(self) -> bool:
        """Whether the only program is the average cell, whose scores are all 0."""
        return self.model_.k == 1 and not self.model_.has_background

    def rank_genes(self, gene_count: int) -> Array:
        """Return the columns of each program's top genes, shape (at most gene_count, n_programs)."""
        return rank_genes(self.gene_expression_ if self.is_average else self.gene_scores_, gene_count)

    @property
    def activity_thresholds(self) -> Array:
        """The usage above which each program is active, shape (n_programs,)."""
        is_graded = self.marker_activities_ is not None and self.model_.k > 1
        return (
            compute_graded_thresholds(self.usage_) if is_graded else compute_activity_thresholds(self.usage_)
        )

    @property
    def is_active(self) -> Array:
        """Whether `usage_` exceeds its program's threshold, shape (n_obs, n_programs)."""
        return self.usage_ > self.activity_thresholds
