"""Genes that a group of cells did not measure, and holds as zeros or missing values.

Such a gene would separate the group from the other cells, and split each program that it marks, so it is not fitted.
The groups are the batches. Without batches, they are inferred from blocks of zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._engine.matrix import Array, Chunk
from .._engine.partition import fit_k_means
from .._messages import Text
from .._preprocessing.chunks import get_entries, replace_entries, to_dense
from .._preprocessing.data import PreprocessedData
from .config import ProgramConfig, ZeroFillConfig
from .counts import CountMoments, CountReader, read_cell_counts
from .signal_rank import estimate_signal_rank
from .training_set import TrainingSet
from .zero_blocks import ZeroBlock, find_zero_blocks, has_excess_zeros, select_placeholder_blocks


@dataclass(frozen=True)
class UnmeasuredGenes:
    gene_indices: Array
    """The columns of the dataset that some group did not measure."""
    cell_groups: Array
    """Each cell's group, shape (n_cells,)."""
    is_measured: Array
    """Shape (n_groups, len(gene_indices))."""


def _make_indicators(labels: Array) -> sparse.csr_array:
    """Return the indicator matrix of `labels`, shape (n_cells, n_labels). A negative label gives an empty row."""
    rows = np.flatnonzero(labels >= 0)
    shape = len(labels), labels.max() + 1
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, labels[rows])), shape)


def _count_chunk_detections(
    read: CountReader, indicators: sparse.csr_array, chunk: Chunk, start: int
) -> Array:
    chunk = read(chunk)
    is_detected = replace_entries(chunk, (get_entries(chunk) > 0).astype(np.float32))
    return to_dense(indicators[start : start + chunk.shape[0]].T @ is_detected)


def _find_chunk_members(
    read: CountReader, blocks: list[ZeroBlock], exposures: Array, chunk: Chunk, start: int
) -> Array:
    counts = read(chunk)
    return np.column_stack(
        [block.find_members(counts, exposures[start : start + chunk.shape[0]]) for block in blocks]
    )


def find_excess_zeros(observed: Array, config: ZeroFillConfig) -> tuple[Array, Array]:
    """Return a mask of the candidate placeholders, and the expected detections, in the shape of `observed`.

    That is the number of cells of each group that detect each gene, shape (n_groups, n_genes).
    """
    totals = observed.sum(axis=0)
    exposures = observed.sum(axis=1, dtype=float).astype(np.float32)
    expected = np.outer(exposures, totals / np.maximum(exposures @ (observed > 0), 1))
    is_zero_filled = has_excess_zeros(observed, expected, totals, config)
    # The Poisson probability of a zero, with the Bonferroni correction for the groups.
    min_expected = np.log(len(observed) / config.max_zero_p_value)
    return is_zero_filled[:, None] & (observed == 0) & (expected >= min_expected), expected


@dataclass(frozen=True)
class UnmeasuredGeneSearch:
    """The search in one dataset. A cell's exposure is its number of detected genes."""

    data: PreprocessedData
    moments: CountMoments
    select_training_set: Callable[[Array], TrainingSet]
    """Returns the training set without the given columns of the dataset."""
    n_threads: int
    config: ProgramConfig
    rng: np.random.Generator

    def _count_detections(self, labels: Array) -> Array:
        """Return the number of cells of each label that detect each gene, shape (n_labels, n_genes)."""
        read = CountReader.with_zero_fill(self.data)
        count_chunk = partial(_count_chunk_detections, read, _make_indicators(labels))
        return np.asarray(sum(self.data.view.source.map_chunks(count_chunk)))

    def _cluster_cells(self, training: TrainingSet) -> Array:
        """Return each cell's k-means cluster, or -1 for a cell outside `training`, shape (n_cells,)."""
        max_rank = self.config.max_mixture_components
        signal = estimate_signal_rank(training, max_rank, self.n_threads, self.config, self.rng)
        scores = signal.subspace.scores[: signal.rank].T
        points = scores / np.linalg.norm(scores, axis=1, keepdims=True)
        clusters = np.full(len(self.moments.cell_totals), -1)
        n_clusters = min(self.config.zero_fill.clusters_per_component * signal.rank, max_rank, len(points))
        clusters[training.cell_indices] = fit_k_means(points, n_clusters, self.rng)[0]
        return clusters

    def _infer_groups(self, training: TrainingSet) -> tuple[Array, Array] | None:
        """Return each cell's group and cluster, or None if the training genes have no block of placeholders."""
        config = self.config.zero_fill
        exposures = self.moments.n_detected_genes
        rows = np.sort(self.rng.permutation(len(training.cell_indices))[: config.max_cells])
        cells = training.cell_indices[rows]
        read = CountReader.with_zero_fill(self.data, training.gene_indices)
        counts = (
            read_cell_counts(self.data, read, cells) if self.data.view.has_missing else training.counts[rows]
        )
        blocks = find_zero_blocks(counts, exposures[cells], config, self.rng)
        if not blocks:
            return None
        is_member = np.array([block.find_members(counts, exposures[cells]) for block in blocks])
        block_sums = is_member @ read_cell_counts(self.data, CountReader.with_zero_fill(self.data), cells)
        is_shared = block_sums.all(axis=0)
        if np.count_nonzero(is_shared) < config.min_genes:
            return None
        clusters = self._cluster_cells(self.select_training_set(np.flatnonzero(~is_shared)))
        blocks = select_placeholder_blocks(blocks, is_member, counts, clusters[cells], config)
        if not blocks:
            return None
        find_members = partial(_find_chunk_members, read, blocks, exposures)
        memberships = np.vstack(list(self.data.view.source.map_chunks(find_members)))
        return np.unique(memberships, axis=0, return_inverse=True)[1], clusters

    def _predict_from_composition(
        self, groups: Array, clusters: Array, genes: Array, is_zero: Array
    ) -> Array:
        """Return the detections of `genes` that each group's clusters have in the groups in which they are not zero.

        `is_zero` and the result have shape (n_groups, len(genes)).
        """
        exposures = self.moments.n_detected_genes
        group_indicators = _make_indicators(groups)
        joint_exposures = to_dense(group_indicators.T @ (_make_indicators(clusters) * exposures[:, None]))
        detections = self._count_detections(clusters)[:, genes]
        measured_exposures = joint_exposures.T @ ~is_zero
        # A prior of one average cell gives the overall rate to a cluster that no measuring group has.
        prior_exposure = exposures.mean()
        overall_rates = detections.sum(axis=0) / np.maximum(measured_exposures.sum(axis=0), 1)
        rates = (detections + prior_exposure * overall_rates) / (measured_exposures + prior_exposure)
        compositions = joint_exposures / np.maximum(joint_exposures.sum(axis=1, keepdims=True), 1)
        return np.asarray((exposures @ group_indicators)[:, None] * compositions @ rates)

    def _check_shared_genes(self, genes: Array) -> None:
        fraction = 1 - self.moments.n_detected[genes].sum() / self.moments.n_detected.sum()
        if fraction < self.config.zero_fill.min_shared_fraction:
            template = (
                "{n:,} genes are zero throughout some group of cells, as if studies with different genes had been "
                "joined. The genes that all groups have hold only {fraction:.0%} of the non-zero values. Fit only "
                "studies that share their genes, or subset the matrix to the genes that all of them measured."
            )
            raise ValueError(Text(template, n=len(genes), fraction=fraction))

    def find_genes(self, training: TrainingSet) -> UnmeasuredGenes | None:
        """Return the unmeasured genes, or None if there are none. `training` is selected among all candidate genes."""
        removal = self.data.batch_removal
        clusters = None
        if removal is not None and len(removal.design.labels) > 1:
            groups = removal.design.batches
        elif inferred := self._infer_groups(training):
            groups, clusters = inferred
        else:
            return None
        is_zero, expected = find_excess_zeros(self._count_detections(groups), self.config.zero_fill)
        genes = np.flatnonzero(is_zero.any(axis=0))
        if not genes.size:
            return None

        # The markers of a cell type that a group lacks are zero there too, but as its composition predicts.
        if clusters is None:
            clusters = self._cluster_cells(training)
        predicted = self._predict_from_composition(groups, clusters, genes, is_zero[:, genes])
        min_predicted = self.config.zero_fill.max_depletion_ratio * expected[:, genes]
        is_unmeasured = is_zero[:, genes] & (predicted >= min_predicted)
        is_affected = is_unmeasured.any(axis=0)
        if not is_affected.any():
            return None
        self._check_shared_genes(genes[is_affected])
        return UnmeasuredGenes(genes[is_affected], groups, ~is_unmeasured[:, is_affected])
