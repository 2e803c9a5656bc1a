"""The consensus of the components that recur among the runs."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._engine.matrix import Array
from .config import ProgramConfig


@dataclass(frozen=True)
class Consensus:
    loadings: Array
    """Of the weighted genes, shape (n_programs, n_genes)."""
    stability: Array
    """The fraction of runs in which each program recurs, shape (n_programs,)."""


def _normalize_rows(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def _match_components(directions: Array, centroids: Array, min_cosine: float) -> tuple[Array, Array, Array]:
    """Assign each run's components to the centroids one to one, by the Hungarian method.

    Return three arrays of shape (n_runs, n_programs): the assigned component, its cosine, and whether it contributes
    to the consensus. If no run reaches `min_cosine` for a program, the closest one contributes.
    """
    all_cosines = centroids @ directions.mT
    assignment = np.array(
        [linear_sum_assignment(run_cosines, maximize=True)[1] for run_cosines in all_cosines]
    )
    cosines = np.take_along_axis(all_cosines, assignment[:, :, None], axis=2)[:, :, 0]
    return assignment, cosines, cosines >= np.minimum(min_cosine, cosines.max(axis=0))


def compute_consensus(loadings: Array, components: Array, config: ProgramConfig) -> Consensus:
    """Return each program's median over the runs in which it recurs.

    `loadings` has shape (n_runs, n_programs, n_genes). They are compared in the span of `components` without component
    0, since the mean cell is common to all programs and would make any two similar.
    """
    loadings = _normalize_rows(loadings)
    if loadings.shape[1] == 1:
        return Consensus(np.median(loadings, axis=0), np.ones(1))
    directions = _normalize_rows(loadings @ components[1:].T)
    medoid = max(
        directions[: config.n_screening_runs], key=lambda run: (directions @ run.T).max(axis=1).sum()
    )

    assignment, _, is_member = _match_components(directions, medoid, config.min_cosine)
    matched_directions = np.take_along_axis(directions, assignment[:, :, None], axis=1)
    centroids = _normalize_rows(np.sum(matched_directions, axis=0, where=is_member[:, :, None]))

    assignment, cosines, is_member = _match_components(directions, centroids, config.min_cosine)
    medians = [
        np.median(loadings[run_mask, assignment[run_mask, program]], axis=0)
        for program, run_mask in enumerate(is_member.T)
    ]
    return Consensus(np.array(medians), (cosines >= config.min_cosine).mean(axis=0))
