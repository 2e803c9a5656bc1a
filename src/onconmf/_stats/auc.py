"""The area under the ROC curve (AUC) of every gene, for each class against all others, in bounded memory.

A rank needs all samples of a gene, but chunks hold a few samples. So the matrix is read once for each block of genes.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._engine.kernels.rank_sums import pack_sort_keys, sum_class_ranks
from .._engine.matrix import Array, Chunk, Source, stack_chunks
from .._engine.matrix.row_subset import find_chunk_slice
from .._preprocessing.batches.design import draw_stratified_sample


@dataclass(frozen=True)
class AucConfig:
    """Limits of time and memory. They can change the precision of an AUC, but not its expected value."""

    max_block_entries: int = 16_000_000
    """The stored entries that are ranked together. They take 16 to 24 bytes each."""
    max_entries: int = 15_000_000
    """The samples of a larger matrix are subsampled, so that one block usually holds all genes."""
    min_samples_per_class: int = 1_000
    """The subsample has at least this many samples for each class, which keeps the standard error under 0.015."""


DEFAULT_AUC_CONFIG = AucConfig()


@dataclass(frozen=True)
class ClassAucs:
    """Each class against all others, without missing values. All arrays have shape (n_genes, n_classes)."""

    auc: Array
    """The probability that a member exceeds another sample, with a tie as half. NaN if either has no value."""
    standard_error: Array
    """The standard error of `auc` for a gene without ties that is unrelated to the class."""
    complete_standard_error: Array
    """The same if no value were missing."""
    positive_fraction: Array
    """The fraction of the members' values that are above zero."""
    complement_positive_fraction: Array
    sample_count: int
    """The number of samples that were ranked."""


def _select_samples(classes: Array, entries_per_sample: float, config: AucConfig) -> Array:
    """Return the ascending indices of the samples with a class: all, or a seeded stratified subsample."""
    rows = np.flatnonzero(classes >= 0)
    min_sample_count = config.min_samples_per_class * len(np.unique(classes[rows]))
    sample_count = max(int(config.max_entries / entries_per_sample), min_sample_count)
    if len(rows) <= sample_count:
        return rows
    return rows[draw_stratified_sample(classes[rows], sample_count, np.random.default_rng(0))]


def _read_chunk_block(rows: Array, genes: slice, chunk: Chunk, start: int) -> Chunk:
    """Return a copy of the columns `genes` of those `rows` that lie in `chunk`, whose first row is `start`."""
    chunk_rows = rows[find_chunk_slice(rows, chunk, start)] - start
    return chunk[chunk_rows][:, genes] if sparse.issparse(chunk) else chunk[chunk_rows, genes]


def _read_sorted_keys(source: Source, rows: Array, genes: slice, row_classes: Array) -> tuple[Array, Array]:
    """Return the offsets of the `genes`, shape (n_genes + 1,), and their sorted keys for `sum_class_ranks`."""
    block = stack_chunks(list(source.map_chunks(partial(_read_chunk_block, rows, genes))))
    if sparse.issparse(block):
        block = block.tocsc()
        indptr = block.indptr.astype(np.int64)
        keys = np.asarray(block.data, float).view(np.int64)
        pack_sort_keys(keys, row_classes[block.indices])
        for start, stop in pairwise(indptr.tolist()):
            keys[start:stop].sort()
        return indptr, keys
    block = np.ascontiguousarray(block.T, float).view(np.int64)
    pack_sort_keys(block.ravel(), np.tile(row_classes, len(block)))
    block.sort(axis=1)
    return np.arange(len(block) + 1, dtype=np.int64) * len(rows), block.ravel()


def _sum_over_complement(values: Array) -> Array:
    """Return for each class the sum of `values` over the other classes, which are on the last axis."""
    return np.asarray(values @ (1 - np.eye(values.shape[-1])))


def _compute_null_standard_error(counts: Array) -> Array:
    """Return the standard error of the AUC under the null hypothesis, from `counts` with classes on the last axis."""
    complement_counts = _sum_over_complement(counts)
    return np.asarray(np.sqrt((counts + complement_counts + 1) / (12 * counts * complement_counts)))


def compute_class_aucs(
    source: Source,
    classes: Array,
    class_count: int,
    density: float = 1.0,
    config: AucConfig = DEFAULT_AUC_CONFIG,
) -> ClassAucs:
    """Return the AUC of each column of `source` for each class. Samples of class -1 are left out.

    `density` is the approximate fraction of the entries that are stored. In a subsample, each sample is weighted by its
    class's inverse sampling rate, so that the other classes keep their proportions.
    """
    gene_count = source.shape[1]
    entries_per_sample = max(density * gene_count, 1)
    rows = _select_samples(classes, entries_per_sample, config)
    row_classes = classes[rows].astype(np.uint16)
    class_sizes = np.bincount(row_classes, minlength=class_count).astype(float)
    weights = np.bincount(classes[classes >= 0], minlength=class_count) / np.maximum(class_sizes, 1)

    block_count = min(int(np.ceil(len(rows) * entries_per_sample / config.max_block_entries)), gene_count)
    sums = np.empty((3, gene_count, class_count))
    for first_gene in range(block_count):
        # Interleaved blocks hold equally many entries even if the genes are sorted by expression.
        genes = slice(first_gene, None, block_count)
        block_sums = np.zeros(sums[:, genes].shape)
        sum_class_ranks(
            *_read_sorted_keys(source, rows, genes, row_classes), class_sizes, weights, block_sums
        )
        sums[:, genes] = block_sums

    rank_sums, missing_counts, positive_counts = sums
    counts = class_sizes - missing_counts
    complement_weights = _sum_over_complement(counts * weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        auc = (rank_sums / counts - counts * weights / 2) / complement_weights
        return ClassAucs(
            auc=np.where(complement_weights > 0, auc.clip(0, 1), np.nan),
            standard_error=_compute_null_standard_error(counts),
            complete_standard_error=np.broadcast_to(_compute_null_standard_error(class_sizes), counts.shape),
            positive_fraction=positive_counts / counts,
            complement_positive_fraction=_sum_over_complement(positive_counts * weights) / complement_weights,
            sample_count=len(rows),
        )
