"""Groups of the patients' programs that share their markers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from ..._engine.matrix import Array
from .config import MetaProgramConfig
from .markers import OverlapTest, make_marker_matrix


@dataclass(frozen=True)
class _Cluster:
    """Programs that are taken to be the same, and the sums over their pairs from different patients."""

    members: Array
    similarity_sum: float = 0.0
    pair_count: int = 0


def _has_similar_coherence(similarity: float, clusters: list[_Cluster], config: MetaProgramConfig) -> bool:
    """Return whether the mean `similarity` between two `clusters` is high for the mean similarities within them.

    This is Spearman's correction for attenuation, so noisy copies of one program are merged, and clean programs that
    only overlap are not. A single program is taken to be as noisy as the other cluster's.
    """
    coherences = [cluster.similarity_sum / cluster.pair_count for cluster in clusters if cluster.pair_count]
    return not coherences or similarity >= config.min_shared_fraction * np.sqrt(
        coherences[0] * coherences[-1]
    )


def group_programs(
    markers: sparse.csr_array, patients: Array, test: OverlapTest, config: MetaProgramConfig
) -> list[Array]:
    """Return the rows of `markers` in each group that has at least two `patients`, with the most patients first.

    The similarity of two programs is their overlap beyond chance, over the geometric mean of their sizes. In the order
    of its average-linkage tree, two clusters are merged if their mean overlap is significant and they are as similar as
    their own members. Otherwise the smaller is complete, and the larger represents the branch.
    """
    if len(patients) < 2:
        return []
    observed, expected = test.count_overlaps(markers, markers)
    norms = np.sqrt(markers.sum(axis=1))
    similarities = (observed - expected) / norms / norms[:, None]
    tree = linkage(squareform(1 - similarities, checks=False), "average")

    clusters = [_Cluster(np.array([row])) for row in range(len(patients))]
    complete_clusters = []
    for children in tree[:, :2].astype(int):
        smaller, larger = sorted(
            (clusters[child] for child in children), key=lambda entry: len(entry.members)
        )
        first, second = np.nonzero(patients[smaller.members, None] != patients[larger.members])
        pairs = smaller.members[first], larger.members[second]
        pair_count = len(first)
        similarity_sum = float(similarities[pairs].sum())
        if (
            pair_count
            and test.is_significant(observed[pairs].mean(), expected[pairs].mean())
            and _has_similar_coherence(similarity_sum / pair_count, [smaller, larger], config)
        ):
            larger = _Cluster(
                np.concatenate([larger.members, smaller.members]),
                larger.similarity_sum + smaller.similarity_sum + similarity_sum,
                larger.pair_count + smaller.pair_count + pair_count,
            )
        else:
            complete_clusters.append(smaller)
        clusters.append(larger)
    groups = [
        np.sort(cluster.members) for cluster in [*complete_clusters, clusters[-1]] if cluster.pair_count
    ]
    return sorted(groups, key=lambda rows: (-len(np.unique(patients[rows])), rows[0]))


def select_group_genes(marker_lists: list[Array], patients: Array, config: MetaProgramConfig) -> Array:
    """Return the genes in the `marker_lists` of most `patients`, by their frequency and then by their ranks."""
    genes, gene_indices = np.unique(np.concatenate(marker_lists), return_inverse=True)
    entry_patients = np.repeat(patients, list(map(len, marker_lists)))
    patient_counts = np.bincount(np.unique([gene_indices, entry_patients], axis=1)[0])
    ranks = np.concatenate([np.arange(len(markers)) for markers in marker_lists])
    order = np.lexsort([np.bincount(gene_indices, ranks), -patient_counts])
    min_count = max(2, config.min_shared_fraction * len(np.unique(patients)))
    return np.asarray(genes[order[patient_counts[order] >= min_count]])


def find_distinct_groups(
    gene_lists: list[Array], n_genes: int, test: OverlapTest, config: MetaProgramConfig
) -> list[int]:
    """Return the indices of the `gene_lists` whose top genes are not a copy or a mixture of earlier such lists."""
    all_genes = make_marker_matrix(gene_lists, n_genes)
    top_genes = make_marker_matrix([genes[: config.n_markers] for genes in gene_lists], n_genes)
    overlaps, expected = test.count_overlaps(top_genes, all_genes)
    is_related = test.is_significant(overlaps, expected)
    distinct: list[int] = []
    for index, genes in enumerate(gene_lists):
        genes = genes[: config.n_markers]
        related = [other for other in distinct if is_related[index, other]]
        is_copy = overlaps[index, related].max(initial=0) >= config.min_shared_fraction * len(genes)
        is_mixture = np.isin(genes, all_genes[related].indices).sum() >= config.max_repeated_fraction * len(
            genes
        )
        if len(genes) >= config.min_markers and not (is_copy or is_mixture):
            distinct.append(index)
    return distinct


def assign_programs(
    markers: sparse.csr_array,
    meta_markers: sparse.csr_array,
    assignments: Array,
    is_allowed: Array,
    test: OverlapTest,
    config: MetaProgramConfig,
) -> Array:
    """Return `assignments` (n_programs,), with each -1 replaced by the meta-program that the program resembles, if any.

    `is_allowed` has shape (n_programs, n_meta_programs). The overlap must be significant, and comparable to that of the
    meta-program's members.
    """
    observed, expected = test.count_overlaps(markers, meta_markers)
    member_overlaps = [np.median(observed[assignments == index, index]) for index in range(observed.shape[1])]
    is_similar = is_allowed & test.is_significant(observed, expected)
    is_similar &= observed >= config.min_shared_fraction * np.array(member_overlaps)
    best_indices = np.column_stack([np.zeros(len(observed)), observed * is_similar]).argmax(axis=1) - 1
    return np.where(assignments >= 0, assignments, best_indices)
