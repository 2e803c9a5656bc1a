"""Gene set enrichment in classes and programs: the background genes, the input of CAMERA, and the table of results."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._engine.matrix import Array, Chunk
from .._preprocessing.class_sums import ClassSums
from .camera import CameraResult, compute_z_score_correlations, run_camera
from .inter_gene_correlation import ClassifiedMatrix, estimate_inter_gene_correlations
from .moderated_t import compute_moderated_z_scores
from .multiple_testing import compute_q_values

_TOP_GENE_COUNT = 5
_MIN_RELATIVE_DEVIATION = 1e-6
"""A gene whose standard deviation is a smaller fraction of its mean is constant, up to rounding error."""
_MIN_PROGRAM_EXPRESSION = 1e-6
"""As a fraction of a program's counts: one count per million."""
_MAX_EXPRESSION_BINS = 20
_MIN_GENES_PER_BIN = 500
_MAX_ROBUST_DEVIATIONS = 4
"""Normally distributed z-scores are further from their median once in 16,000 genes, so they are left as they are."""
META_PROGRAM_TAIL = 0.05
"""In a meta-program, the genes of another program score near 0, and all err in the same direction. That would make them
significant as a set, so only this fraction of the genes at each end counts."""


@dataclass(frozen=True)
class MatchedSets:
    """Gene sets whose members were located among the background genes."""

    names: Array
    """Shape (n_sets,)."""
    memberships: Chunk
    """A 0/1 CSR matrix of shape (n_sets, n_background)."""
    gene_indices: Array
    """The index of each background gene among all measured genes."""
    gene_labels: Array
    """The display name of each background gene."""


def select_varying_genes(sums: ClassSums) -> Array:
    """Return the indices of the genes that are not constant, in descending order of their means."""
    means, deviations = sums.compute_overall_moments()
    gene_indices = np.flatnonzero(deviations > _MIN_RELATIVE_DEVIATION * np.abs(means))
    return gene_indices[np.argsort(-means[gene_indices], kind="stable")]


def select_expressed_genes(expression: Array) -> Array:
    """Return the indices of the genes that some program expresses, in descending order of their means.

    `expression` is each gene's fraction of each program's counts, shape (n_genes, n_programs).
    """
    gene_indices = np.flatnonzero(expression.max(axis=1) >= _MIN_PROGRAM_EXPRESSION)
    return gene_indices[np.argsort(-expression[gene_indices].mean(axis=1), kind="stable")]


def winsorize_z_scores(z_scores: Array) -> Array:
    """Return `z_scores`, shape (n_groups, n_genes), clipped to a few robust standard deviations around each median.

    CAMERA takes its input as normally distributed. With heavy tails, a few strong markers make a set significant.
    """
    from scipy.stats import median_abs_deviation

    medians = np.median(z_scores, axis=1, keepdims=True)
    deviations = median_abs_deviation(z_scores, axis=1, scale="normal")[:, None]
    half_widths = _MAX_ROBUST_DEVIATIONS * np.maximum(deviations, 1)
    return np.asarray(np.clip(z_scores, medians - half_widths, medians + half_widths))


def compute_binned_normal_scores(scores: Array, mean_expression: Array) -> Array:
    """Return the rank-based inverse normal transform of `scores`, shape (n_genes, n_programs), in expression bins.

    Highly expressed genes have scores further from 0, and curated sets favour those genes. Ranking within bins of
    `mean_expression` removes that bias, and keeps a few strong markers from making a set significant.
    """
    from scipy.stats import rankdata

    bin_count = np.clip(len(scores) // _MIN_GENES_PER_BIN, 1, _MAX_EXPRESSION_BINS)
    normal_scores = np.empty(scores.shape)
    for bin_genes in np.array_split(np.argsort(mean_expression, kind="stable"), bin_count):
        ranks = rankdata(scores[bin_genes], axis=0)
        normal_scores[bin_genes] = ndtri((ranks - 0.5) / len(bin_genes))
    return normal_scores


def _format_top_genes(gene_effects: Array, is_down: Array, sets: MatchedSets) -> Array:
    """Return the members with the largest effects in each set's direction, as text of shape (n_groups, n_sets)."""
    signs = np.where(is_down, -1, 1)
    texts = np.empty(is_down.shape, object)
    for set_index, (start, stop) in enumerate(pairwise(sets.memberships.indptr)):
        members = sets.memberships.indices[start:stop]
        signed_effects = gene_effects[:, members] * signs[:, [set_index]]
        rankings = np.argsort(-signed_effects, axis=1, kind="stable")[:, :_TOP_GENE_COUNT]
        for group_index, ranking in enumerate(rankings):
            top_members = members[ranking[signed_effects[group_index, ranking] > 0]]
            texts[group_index, set_index] = ", ".join(sets.gene_labels[top_members])
    return texts


def _build_table(camera: CameraResult, gene_effects: Array, sets: MatchedSets) -> pd.DataFrame:
    """Return a row for each group and set. `gene_effects`, shape (n_groups, n_background), ranks the top genes."""
    group_count, set_count = camera.t_statistics.shape
    is_down = camera.t_statistics < 0
    table = pd.DataFrame(
        {
            "cluster": np.repeat(np.arange(group_count), set_count),
            "gene_set": np.tile(sets.names, group_count),
            "n_genes": np.tile(np.diff(sets.memberships.indptr).astype(int), group_count),
            "direction": np.where(is_down.ravel(), "down", "up"),
            "score": camera.t_statistics.ravel(),
            "p_value": camera.p_values.ravel(),
            "q_value": compute_q_values(camera.p_values.ravel()),
            "top_genes": _format_top_genes(gene_effects, is_down, sets).ravel(),
        }
    )
    return table.sort_values(["cluster", "score"], ascending=[True, False], ignore_index=True)


def compute_class_enrichment(matrix: ClassifiedMatrix, sums: ClassSums, sets: MatchedSets) -> pd.DataFrame:
    """Return the table of `get.enrichment`, from CAMERA on the moderated t of each class against all other samples.

    `sums` are those of `matrix`, which has all measured genes and no empty class. `cluster` is the class index.
    """
    class_sizes = matrix.class_sizes
    genes = sets.gene_indices
    background_sums = ClassSums(sums.count[:, genes], sums.total[:, genes], sums.squares[:, genes])
    z_scores = compute_moderated_z_scores(background_sums, class_sizes)
    residual_correlations = estimate_inter_gene_correlations(matrix, sums, genes, sets.memberships)
    winsorized = winsorize_z_scores(z_scores)
    correlations = compute_z_score_correlations(residual_correlations, winsorized)
    residual_df = max(class_sizes.sum() - len(class_sizes), 1)
    return _build_table(run_camera(winsorized, sets.memberships, correlations, residual_df), z_scores, sets)


def compute_program_enrichment(
    scores: Array, expression: Array, sets: MatchedSets, tail_fraction: float = 0.5
) -> pd.DataFrame:
    """Return the table of `get.enrichment`, from pre-ranked CAMERA on the genes' `scores` in each program.

    `scores` and `expression` are of all measured genes, shape (n_genes, n_programs). Only the ranks in this
    `tail_fraction` at each end count, and the others are taken as the median.
    """
    background_scores = scores[sets.gene_indices]
    mean_expression = expression[sets.gene_indices].mean(axis=1)
    normal_scores = compute_binned_normal_scores(background_scores, mean_expression)
    normal_scores[np.abs(normal_scores) < -ndtri(tail_fraction)] = 0
    return _build_table(run_camera(normal_scores.T, sets.memberships), background_scores.T, sets)
