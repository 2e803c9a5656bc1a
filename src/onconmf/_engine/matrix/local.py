"""Matrices that this process reads: arrays in memory, and HDF5 or Zarr arrays on disk."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..._messages import Text
from ..kernels.arrays import Array
from .blocks import as_chunk
from .protocol import Block, Chunk, Matrix
from .reduction import apply_to_block, compute_sample_slices, reduce_block_outputs
from .slicing import view_rows

_BLOCK_ENTRIES = 2_000_000
"""A block of this size stays in the last-level cache between the two products of an iteration."""
_MIN_BLOCK_ROWS = 48
"""With this many rows, a block is larger than the loadings, which are read again for every block."""
_MAX_CACHE_BYTES = 256 * 2**20
"""The limit on the blocks of an on-disk matrix that stay in memory between passes."""


def _compute_chunk_bounds(n_rows: int, n_entries: int, indptr: Array | None) -> list[tuple[int, int]]:
    """Return the (start, stop) rows of chunks with about equal numbers of entries. `indptr` is None if dense.

    The number of chunks is a power of two, so that threads share them evenly.
    """
    n_chunks = 1
    while n_entries > n_chunks * _BLOCK_ENTRIES and n_rows >= 2 * n_chunks * _MIN_BLOCK_ROWS:
        n_chunks *= 2
    fractions = np.arange(1, n_chunks) / n_chunks
    split_rows = fractions * n_rows if indptr is None else np.searchsorted(indptr, fractions * n_entries)
    return list(pairwise(sorted({0, *map(int, split_rows), n_rows})))


def map_with_prefetch[T](
    pool: ThreadPoolExecutor, function: Callable[[Any], T], items: Iterable[Any], n_prefetched: int
) -> Iterator[T]:
    """Yield the results of `pool.map(function, items)`, computing at most `n_prefetched` ahead of the consumer."""
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_prefetched:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _read_backed_indptr(dataset: Any) -> Array:
    """Return the row pointers of one of anndata's on-disk sparse datasets. Raise a ValueError unless it is CSR."""
    if dataset.format != "csr":
        template = (
            "A sparse matrix on disk is read a few samples at a time, which its CSC layout does not "
            "allow. {#load}, or save it again with `adata.X = adata.X.tocsr()`."
        )
        raise ValueError(Text(template))
    return dataset.group["indptr"][:]


class LocalSource:
    """A `Source` whose chunks are read by `n_threads` threads of this process."""

    def __init__(self, array: Any, n_threads: int) -> None:
        self._n_threads = n_threads
        self.shape = (int(array.shape[0]), int(array.shape[1]))
        self.in_memory = isinstance(array, np.ndarray) or sparse.issparse(array)
        indptr = None
        if sparse.issparse(array):
            array = array.tocsr()
            indptr = array.indptr
        elif hasattr(array, "group"):
            indptr = _read_backed_indptr(array)
        self._array = array
        self._is_canonical = sparse.issparse(array) and array.has_canonical_format
        self._n_nonzero = None if indptr is None else int(indptr[-1])
        n_entries = self.shape[0] * self.shape[1] if self._n_nonzero is None else self._n_nonzero
        self.bounds = _compute_chunk_bounds(self.shape[0], n_entries, indptr)

    def _apply_to_chunk[T](self, function: Callable[[Chunk, int], T], chunk_index: int) -> T:
        start, stop = self.bounds[chunk_index]
        rows = view_rows(self._array, start, stop) if self._is_canonical else self._array[start:stop]
        return function(as_chunk(rows), start)

    def _map_chunk_subset[T](
        self, function: Callable[[Chunk, int], T], chunk_indices: Collection[int]
    ) -> Iterator[T]:
        apply_function = partial(self._apply_to_chunk, function)
        if self._n_threads == 1 or len(chunk_indices) <= 1:
            yield from map(apply_function, chunk_indices)
            return
        with ThreadPoolExecutor(self._n_threads, "onconmf-read") as pool:
            yield from map_with_prefetch(pool, apply_function, chunk_indices, self._n_threads)

    def map_chunks[T](self, function: Callable[[Chunk, int], T]) -> Iterator[T]:
        return self._map_chunk_subset(function, range(len(self.bounds)))

    def delay_chunks(self, function: Callable[[Chunk, int], Any]) -> None:
        return None

    def _build_block_cache(
        self, make_block: Callable[[Chunk, int], Block], chunk_indices: Collection[int]
    ) -> dict[int, Block]:
        """Return blocks by chunk index: all if the source is in memory, and else the first that fit the cache."""
        block_cache = {}
        free_bytes = np.inf if self.in_memory else _MAX_CACHE_BYTES
        for block, chunk_index in zip(
            self._map_chunk_subset(make_block, chunk_indices), chunk_indices, strict=True
        ):
            free_bytes -= block.nbytes
            if free_bytes < 0:
                break
            block_cache[chunk_index] = block
        return block_cache

    def open_matrix(
        self, make_block: Callable[[Chunk, int], Block], weights: Array, cache_blocks: bool = True
    ) -> Matrix:
        slices = compute_sample_slices(self.bounds, weights)
        block_cache = self._build_block_cache(make_block, slices) if cache_blocks else {}

        def get_block(chunk_index: int) -> Block:
            return block_cache.get(chunk_index) or self._apply_to_chunk(make_block, chunk_index)

        return LocalMatrix(weights[weights > 0], slices, get_block).bind_threads(
            self._n_threads, lambda: None
        )

    def estimate_resident_bytes(self, n_genes: int, itemsize: int) -> int:
        if self._n_nonzero is None:
            total_bytes = self.shape[0] * n_genes * itemsize
        else:
            # A row has about 4 entries of padding, and an entry has a 2-byte column index.
            total_bytes = (self._n_nonzero + 4 * self.shape[0]) * (itemsize + 2)
        return total_bytes if self.in_memory else min(total_bytes, _MAX_CACHE_BYTES)


@dataclass(frozen=True)
class LocalMatrix:
    """A `Matrix` whose blocks are processed by the threads of this process."""

    weights: Array
    slices: dict[int, slice]
    """The samples of each block, by chunk index."""
    get_block: Callable[[int], Block]
    n_threads: int = 1
    pool: ThreadPoolExecutor | None = None
    check_cancelled: Callable[[], None] = lambda: None

    def bind_threads(self, n_threads: int, check_cancelled: Callable[[], None]) -> Matrix:
        # The pool's threads exit when the returned matrix is garbage-collected.
        pool = ThreadPoolExecutor(n_threads, "onconmf-block") if n_threads > 1 else None
        return replace(self, n_threads=n_threads, pool=pool, check_cancelled=check_cancelled)

    def sum_over_blocks(self, block_function: Callable[..., Any], usage: Array, *arguments: Any) -> Any:
        if len(self.slices) == 1:
            # A single block has all samples, so `usage` needs no copy.
            [chunk_index] = self.slices
            self.check_cancelled()
            return block_function(self.get_block(chunk_index), usage, *arguments)

        def process_block(chunk_index: int) -> tuple[Array, Any]:
            self.check_cancelled()
            block_usage = usage[:, :, self.slices[chunk_index]]
            return apply_to_block(block_function, self.get_block(chunk_index), block_usage, arguments)

        slices = self.slices.values()
        if self.pool is None:
            return reduce_block_outputs(usage, slices, map(process_block, self.slices))
        outputs = map_with_prefetch(self.pool, process_block, self.slices, 2 * self.n_threads)
        return reduce_block_outputs(usage, slices, outputs)
