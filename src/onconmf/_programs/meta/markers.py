"""The marker genes of a program, and their overlaps with those of other programs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import gammainc

from ..._engine.matrix import Array
from ..._preprocessing.chunks import MAD_TO_SD
from ..._preprocessing.size_factors import compute_weighted_medians
from .config import MetaProgramConfig


def standardize_scores(scores: Array, gene_levels: Array) -> Array:
    """Return `scores` (n_genes,) over their robust standard deviation, or 0 where `gene_levels` are 0.

    The genes are weighted by their levels, since those that are seldom detected have scores near 0.
    """
    [median_deviation] = compute_weighted_medians(np.abs(scores)[None], gene_levels[None])
    return np.where(gene_levels > 0, scores / (MAD_TO_SD * median_deviation + 1e-12), 0)


def select_markers(zscores: Array, gene_levels: Array) -> Array:
    """Return the indices of the `zscores` above the universal threshold of Donoho and Johnstone (1994)."""
    return np.flatnonzero(zscores > np.sqrt(2 * np.log(1 + np.count_nonzero(gene_levels))))


def make_marker_matrix(marker_lists: Sequence[Array], n_genes: int) -> sparse.csr_array:
    """Return the float32 indicator matrix of `marker_lists`, shape (n_lists, n_genes)."""
    indptr = np.cumsum([0, *map(len, marker_lists)])
    indices = np.concatenate([np.empty(0, int), *marker_lists])
    return sparse.csr_array(
        (np.ones(len(indices), np.float32), indices, indptr), (len(marker_lists), n_genes)
    )


@dataclass(frozen=True)
class OverlapTest:
    """Tests whether two lists of markers share more genes than random lists of equally expressed genes do."""

    strata: Array
    """The indicators of each gene's stratum over the square root of the stratum's size, shape (n_genes, n_strata)."""
    max_p_value: float

    @classmethod
    def from_levels(cls, gene_levels: Array, n_programs: int, config: MetaProgramConfig) -> OverlapTest:
        """Return the test of all pairs of `n_programs`. Genes whose `gene_levels` are 0 are never markers."""
        genes = np.argsort(-gene_levels, kind="stable")[: np.count_nonzero(gene_levels)]
        stratum_indices = np.log2(1 + np.arange(len(genes)) / config.top_stratum_size).astype(int)
        sizes = np.bincount(stratum_indices)
        strata = np.zeros((len(gene_levels), len(sizes)), np.float32)
        strata[genes, stratum_indices] = 1 / np.sqrt(sizes[stratum_indices])
        return cls(strata, config.max_error_rate / max(n_programs * (n_programs - 1) / 2, 1))

    def count_overlaps(
        self, markers: sparse.csr_array, other_markers: sparse.csr_array
    ) -> tuple[Array, Array]:
        """Return the observed and the expected overlap of each row of `markers` with each of `other_markers`."""
        expected = (markers @ self.strata) @ (other_markers @ self.strata).T
        return (markers @ other_markers.T).toarray(), expected

    def is_significant(self, observed: Array | float, expected: Array | float) -> Array:
        """Return whether `observed` overlaps are in the Poisson tail, which is heavier than the hypergeometric one."""
        return np.asarray((observed > expected) & (gammainc(observed, expected) < self.max_p_value))
