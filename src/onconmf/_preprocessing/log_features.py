"""The log-transformed variable genes at equal depth, from which the consensus runs draw.

Nothing here depends on the unit of the values. Zeros stay zeros, so a sparse matrix stays sparse until a block of it
is made dense.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.matrix import Array, Chunk, Source, stack_chunks
from .._messages import Note
from .._stages import StageRecord
from .batches.regression import ResidualEffects
from .chunks import fill_missing, get_entries, replace_entries, scale_columns, to_dense
from .log_transform import LogTransform

type Index = Array | slice | None


def _select_block(chunk: Chunk, rows: Index, genes: Index) -> Chunk:
    """Return a copy of the selected entries, which is sparse if `chunk` is."""
    rows = slice(None) if rows is None else rows
    genes = slice(None) if genes is None else genes
    if sparse.issparse(chunk):
        return chunk[rows][:, genes]
    if isinstance(genes, slice):
        return np.array(chunk[rows, genes], copy=True if isinstance(rows, slice) else None)
    return np.asarray(chunk[rows].take(genes, axis=1))


def _convert_to_low_pseudocount(logs: Chunk, divisor: float) -> Chunk:
    """Return log(1 + divisor × x) from log(1 + x)."""
    entries = np.expm1(get_entries(logs))
    entries *= divisor
    return replace_entries(logs, np.log1p(entries, out=entries))


@dataclass(frozen=True)
class VarianceCap:
    """Shrinks each gene towards its mean: `factors * x + offsets`. The offsets are added only to dense blocks."""

    factors: Array
    offsets: Array


@dataclass(frozen=True)
class FeatureReader:
    """Reads some features of a chunk, with missing values imputed."""

    read: Callable[[Chunk], Chunk]
    fill_values: Array | None

    def __call__(self, chunk: Chunk) -> Chunk:
        return fill_missing(self.read(chunk), self.fill_values)


@dataclass(frozen=True)
class FeatureBlock:
    """The variable genes of some samples. `rows` and `genes` below index the block; None selects all."""

    sample_indices: Array
    """The samples' rows in the dataset."""
    logs: Chunk
    """Float32, shape (n_samples, n_genes), without the cap's offsets and with the residual batch effects."""
    linear: Chunk | None
    """Unlogged values at equal depth, of the genes that vary most on that scale."""
    offsets: Array
    low_pseudocount_divisor: float | None
    """None where the values are not logarithms, and so have one form only."""
    residual_effects: tuple[ResidualEffects, ResidualEffects] | None
    """The effects in the logarithms with the pseudocount, and in those with the low pseudocount."""
    has_level_shift: bool = False
    """Whether the samples' mean levels separate classes, so that samples must be neither centred nor scaled."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.logs.shape[0], self.logs.shape[1]

    @cached_property
    def zero_fraction(self) -> float:
        return float(1 - np.count_nonzero(get_entries(self.logs)) / max(self.shape[0] * self.shape[1], 1))

    def to_dense(self, rows: Index = None, low_pseudocount: bool = False, genes: Index = None) -> Array:
        """Return a new float32 array (n_rows, n_genes), variance-capped and without residual batch effects."""
        block = _select_block(self.logs, rows, genes)
        if low_pseudocount and self.low_pseudocount_divisor is not None:
            block = _convert_to_low_pseudocount(block, self.low_pseudocount_divisor)
        block = to_dense(block)
        gene_indices = np.arange(self.shape[1])[slice(None) if genes is None else genes]
        offsets = self.offsets[gene_indices]
        if offsets.any():
            block += offsets
        if self.residual_effects is None:
            return block
        effects = self.residual_effects[1] if low_pseudocount else self.residual_effects[0]
        sample_indices = self.sample_indices if rows is None else self.sample_indices[rows]
        return np.asarray(effects.subtract_from_block(block, sample_indices, gene_indices), np.float32)

    def to_dense_linear(self, rows: Index = None, genes: Index = None) -> Array:
        """Return a new float32 array (n_rows, n_genes) of `linear`."""
        return to_dense(_select_block(self.linear, rows, genes))


@dataclass(frozen=True)
class LogFeatures:
    """Reads the variable genes of any samples of `source`. It holds no values itself."""

    source: Source
    samples: Array
    """A mask of the dataset's rows that are in use."""
    size_factors: Array
    log_transform: LogTransform
    low_pseudocount_divisor: float | None
    gene_indices: Array
    """The dataset column of each log-transformed gene, the most variable first."""
    read_genes: FeatureReader
    variance_cap: VarianceCap
    linear_gene_indices: Array
    """The dataset column of each unlogged gene. Empty for centred values and proportions."""
    read_linear_genes: FeatureReader | None
    notes: tuple[Note, ...]
    stages: tuple[StageRecord, ...]
    residual_effects: tuple[ResidualEffects, ResidualEffects] | None = None
    has_level_shift: bool = False
    """See `FeatureBlock`."""
    censored_fill_values: Array | None = None
    """Each feature's minimum, which stands for its missing values. None unless low values are the missing ones."""

    @property
    def pseudocount(self) -> float:
        return self.log_transform.pseudocount

    def __getstate__(self) -> dict[str, Any]:
        """Leave out `source`: a Dask task that transforms one chunk must not carry the matrix and its client."""
        return vars(self) | {"source": None}

    def keep_sample_levels(self) -> LogFeatures:
        """Return a copy with `has_level_shift`, and without unlogged genes.

        A KL run classifies by proportions of usage, which a shift of all genes leaves equal.
        """
        return replace(
            self, has_level_shift=True, linear_gene_indices=np.empty(0, int), read_linear_genes=None
        )

    def _transform_rows(self, chunk: Chunk, size_factors: Array) -> Chunk:
        logs = self.log_transform.transform(self.read_genes(chunk), size_factors)
        return scale_columns(logs, self.variance_cap.factors)

    def transform_chunk(self, chunk: Chunk, start: int) -> Chunk:
        """Return `FeatureBlock.logs` for all rows of a chunk."""
        return self._transform_rows(chunk, self.size_factors[start : start + chunk.shape[0]])

    def _transform_chunk_with_low_pseudocount(self, divisor: float, chunk: Chunk, start: int) -> Chunk:
        return _convert_to_low_pseudocount(self.transform_chunk(chunk, start), divisor)

    def _read_masked_rows(self, mask: Array, with_linear: bool, chunk: Chunk, start: int) -> FeatureBlock:
        rows = np.flatnonzero(mask[start : start + chunk.shape[0]])
        if len(rows) < chunk.shape[0]:
            chunk = chunk[rows]
        size_factors = self.size_factors[start + rows]
        linear = None
        if with_linear and self.read_linear_genes is not None:
            linear = self.log_transform.rescale_values(self.read_linear_genes(chunk), size_factors)
        return FeatureBlock(
            start + rows,
            self._transform_rows(chunk, size_factors),
            linear,
            self.variance_cap.offsets,
            self.low_pseudocount_divisor,
            self.residual_effects,
            self.has_level_shift,
        )

    def read_chunk(self, chunk: Chunk, start: int, with_linear: bool = False) -> FeatureBlock:
        """Return the block of a chunk's rows that are in use, which may be none."""
        return self._read_masked_rows(self.samples, with_linear, chunk, start)

    def _visit_chunk[T](
        self, function: Callable[[FeatureBlock], T], with_linear: bool, chunk: Chunk, start: int
    ) -> T:
        return function(self.read_chunk(chunk, start, with_linear))

    def map_blocks[T](self, function: Callable[[FeatureBlock], T], with_linear: bool = False) -> Iterator[T]:
        """Yield `function(block)` for each chunk of the source, in order."""
        return self.source.map_chunks(partial(self._visit_chunk, function, with_linear))

    def read_samples(self, sample_indices: Array | None = None, with_linear: bool = False) -> FeatureBlock:
        """Return the block of the dataset's sorted rows `sample_indices`, by default all that are in use."""
        mask = self.samples
        if sample_indices is not None:
            mask = np.zeros(len(self.samples), bool)
            mask[sample_indices] = True
        blocks = list(self.source.map_chunks(partial(self._read_masked_rows, mask, with_linear)))
        return replace(
            blocks[0],
            sample_indices=np.flatnonzero(mask),
            logs=stack_chunks([block.logs for block in blocks]),
            linear=None if blocks[0].linear is None else stack_chunks([block.linear for block in blocks]),
        )

    def add_residual_effects(
        self, fit_effects: Callable[[Callable[[Chunk, int], Chunk]], ResidualEffects]
    ) -> LogFeatures:
        """Return a copy whose dense blocks are without the batch effects that `fit_effects` finds in the logs.

        A multiplicative correction cannot raise a zero, so low genes keep part of a batch's effect.
        """
        effects = fit_effects(self.transform_chunk)
        if self.low_pseudocount_divisor is None:
            return replace(self, residual_effects=(effects, effects))
        read_low = partial(self._transform_chunk_with_low_pseudocount, self.low_pseudocount_divisor)
        return replace(self, residual_effects=(effects, fit_effects(read_low)))
