"""Whether the genes of a candidate program vary together in one patient's cells.

Testing a given list of genes has far more power than discovering it. So this finds a program also in a patient whose
own fit lacked it, or merged it with another.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import bdtrc, ndtr

from ..._engine.matrix import Array, Chunk
from ..._engine.workers import ProgressCallback
from ..._preprocessing.chunks import (
    MAD_TO_SD,
    compute_medians,
    expand_row_values,
    get_entries,
    replace_entries,
)
from ..._preprocessing.size_factors import compute_totals
from .config import MetaProgramConfig


@dataclass(frozen=True)
class Presence:
    """The candidates that one patient has, and their relation to each gene there."""

    passes_test: Array
    is_present: Array
    """Whether a candidate passes the test or was found in the patient's own fit. Both have shape (n_candidates,), and
    the other fields (n_present, n_genes)."""
    correlations: Array
    """With the adjusted activity of the program's other genes, less the median of similarly expressed genes."""
    effects: Array
    """The change of the gene's fraction of the counts for one standard deviation of the activity."""


@dataclass(frozen=True)
class PresenceTest:
    """Tests the candidates, whose genes are the rows of the indicator matrix `markers`."""

    markers: sparse.csr_array
    n_patients: int
    min_detected_cells: int
    config: MetaProgramConfig

    def _make_contrasts(self, strata: list[Array]) -> Array:
        """Return each gene's weight in each activity, shape (n_genes, n_candidates). They sum to 0 in each stratum.

        That cancels the effects of depth, and of the other programs' fraction of the counts.
        """
        indicators = self.markers.T.toarray()
        contrasts = np.zeros_like(indicators)
        for genes in strata:
            contrasts[genes] = indicators[genes] - indicators[genes].mean(axis=0)
        return contrasts

    def _compute_adjustment(self, activities: Array) -> Array:
        """Return the matrix that turns each column of the centred `activities` into its residual on the others.

        A gene then follows only its own program, even where two programs are active in the same cells.
        """
        n_cells, n_candidates = activities.shape
        gram = activities.T.astype(float) @ activities
        ridge = (self.config.min_ridge + n_candidates / n_cells) * gram.diagonal() + 1e-12
        precision = np.linalg.inv(gram + np.diag(ridge))
        return np.asarray(precision / precision.diagonal(), np.float32)

    def _has_enough_followers(self, is_follower: Array) -> Array:
        """Return whether most markers of each candidate, and more than by chance, are in `is_follower`."""
        config = self.config
        n_markers = np.diff(self.markers.indptr)
        n_followers = (self.markers * is_follower.T).sum(axis=1).astype(int)
        p_values = bdtrc(n_followers - 1, n_markers, ndtr(-config.gene_zscore))
        is_significant = p_values < config.max_error_rate / (self.n_patients * len(n_markers))
        return np.asarray(is_significant & (n_followers >= config.min_shared_fraction * n_markers))

    def _stratify_genes(self, roots: Chunk) -> tuple[list[Array], Array]:
        """Return the genes that vary in `roots`, in strata of their means, and the inverse norms of the centred genes.

        The second has shape (n_genes, 1), and is 0 for the other genes.
        """
        ones = np.ones(roots.shape[0], np.float32)
        sums = ones @ roots
        raw_squares = ones @ replace_entries(roots, np.square(get_entries(roots)))
        squares = raw_squares - sums**2 / len(ones)
        n_detected = ones @ replace_entries(roots, np.sign(get_entries(roots)))
        exceeds_rounding_error = squares > 1e-4 * raw_squares
        genes = np.flatnonzero((n_detected >= self.min_detected_cells) & exceeds_rounding_error)
        inverse_norms = np.zeros((len(squares), 1), np.float32)
        inverse_norms[genes, 0] = 1 / np.sqrt(squares[genes])
        # Most genes of a stratum must not be markers.
        n_strata = min(self.config.n_control_strata, 1 + len(genes) // (4 * self.config.n_markers))
        strata = np.array_split(genes[np.argsort(sums[genes], kind="stable")], n_strata)
        return strata if genes.size else [], inverse_norms

    def _center_correlations(self, correlations: Array, strata: list[Array]) -> tuple[Array, Array]:
        """Return `correlations` (n_genes, n_candidates) less their stratum's median, and the mask of the high ones."""
        centred = np.zeros_like(correlations)
        is_follower = np.zeros(correlations.shape, bool)
        for genes in strata:
            # This is a subtraction on Fisher's scale, so the result stays within ±1.
            medians = compute_medians(correlations[genes])
            centred[genes] = (correlations[genes] - medians) / (1 - correlations[genes] * medians + 1e-6)
            noise = MAD_TO_SD * compute_medians(np.abs(centred[genes]))
            is_follower[genes] = centred[genes] > self.config.gene_zscore * noise
        return centred, is_follower

    def __call__(self, is_member: Array, counts: Chunk, report_progress: ProgressCallback) -> Presence:
        """Return the result for `counts` (n_cells, n_genes). `is_member` marks the candidates of its own fit."""
        totals = compute_totals(counts)
        inverse_totals = (1 / np.where(totals > 0, totals, 1)).astype(np.float32)
        fractions = replace_entries(counts, get_entries(counts) * expand_row_values(counts, inverse_totals))
        # The square root stabilises the variance of counts, and keeps the zeros.
        roots = replace_entries(counts, np.sqrt(get_entries(fractions)))
        strata, inverse_norms = self._stratify_genes(roots)

        contrasts = self._make_contrasts(strata)
        activities = roots @ (contrasts * inverse_norms)
        activities -= activities.mean(axis=0)
        deviations = activities.std(axis=0)
        adjustment = self._compute_adjustment(activities)
        contrasts = contrasts @ adjustment
        activities = activities @ adjustment

        # Each gene's own term is taken out of the activity with which it is correlated.
        activity_squares = np.square(activities).sum(axis=0)
        products = (roots.T @ activities) * inverse_norms
        rest_squares = activity_squares - 2 * contrasts * products + contrasts**2
        correlations = (products - contrasts) / np.sqrt(np.maximum(rest_squares, 1e-6))
        correlations, is_follower = self._center_correlations(correlations, strata)

        passes_test = self._has_enough_followers(is_follower)
        is_present = is_member | passes_test
        effects = fractions.T @ (activities * deviations / (activity_squares + 1e-30))[:, is_present]
        return Presence(passes_test, is_present, correlations.T[is_present], effects.T)
