"""A source that has only some rows of another, selected lazily as its chunks are read."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import Any, cast

import numpy as np

from ..kernels.arrays import Array
from .protocol import Block, Chunk, Matrix, Source


def find_chunk_slice(rows: Array, chunk: Chunk, start: int) -> slice:
    """Return the slice of the ascending row indices `rows` that lie in `chunk`, whose first row is `start`."""
    first, stop = np.searchsorted(rows, [start, start + chunk.shape[0]])
    return slice(int(first), int(stop))


def _apply_to_selected_rows[T](
    rows: Array, function: Callable[[Chunk, int], T], chunk: Chunk, start: int
) -> T | None:
    """Return `function` of the `rows` in `chunk` and their start in the subset, or None if `chunk` has none."""
    in_chunk = find_chunk_slice(rows, chunk, start)
    chunk_rows = rows[in_chunk] - start
    return function(chunk[chunk_rows], in_chunk.start) if chunk_rows.size else None


class RowSubsetSource:
    """A `Source` of the ascending row indices `rows` of `source`. Chunks without any of them are skipped."""

    def __init__(self, source: Source, rows: Array) -> None:
        self._source = source
        self._rows = rows
        subset_bounds = np.searchsorted(rows, source.bounds).tolist()
        self._has_rows = [stop > start for start, stop in subset_bounds]
        self.bounds = [(start, stop) for start, stop in subset_bounds if stop > start]
        self.shape = (len(rows), source.shape[1])
        self.in_memory = source.in_memory

    def map_chunks[T](self, function: Callable[[Chunk, int], T]) -> Iterator[T]:
        results = self._source.map_chunks(partial(_apply_to_selected_rows, self._rows, function))
        return cast("Iterator[T]", compress(results, self._has_rows))

    def delay_chunks(self, function: Callable[[Chunk, int], Any]) -> list[Any] | None:
        results = self._source.delay_chunks(partial(_apply_to_selected_rows, self._rows, function))
        return None if results is None else list(compress(results, self._has_rows))

    def open_matrix(
        self, make_block: Callable[[Chunk, int], Block], weights: Array, cache_blocks: bool = True
    ) -> Matrix:
        source_weights = np.zeros(self._source.shape[0], weights.dtype)
        source_weights[self._rows] = weights
        # The block of a chunk whose weights are all zero is never built, so the result is never None.
        make_subset_block: Any = partial(_apply_to_selected_rows, self._rows, make_block)
        return self._source.open_matrix(make_subset_block, source_weights, cache_blocks)

    def estimate_resident_bytes(self, n_genes: int, itemsize: int) -> int:
        return self._source.estimate_resident_bytes(n_genes, itemsize)
