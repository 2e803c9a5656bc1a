"""A source whose chunks are transformed lazily, as they are read."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..kernels.arrays import Array
from .protocol import Block, Chunk, Matrix, Source

ChunkTransform = Callable[[Chunk, int], Chunk]
"""A function of a chunk and its start row. It must preserve the number of rows, and must not modify the chunk."""


def _apply_to_transformed[T](
    transform: ChunkTransform,
    chunk_cache: dict[int, Chunk] | None,
    function: Callable[[Chunk, int], T],
    chunk: Chunk,
    start: int,
) -> T:
    """Return `function(transform(chunk, start), start)`, memoising the transformed chunk in `chunk_cache` if given."""
    if chunk_cache is None:
        return function(transform(chunk, start), start)
    if start not in chunk_cache:
        chunk_cache[start] = transform(chunk, start)
    return function(chunk_cache[start], start)


class TransformedSource:
    """A `Source` that applies `transform` to each chunk of `source`.

    `n_columns` is the number of transformed columns, if that differs. With `cache_chunks`, a source in memory
    is transformed only once, at the cost of a copy.
    """

    def __init__(
        self,
        source: Source,
        transform: ChunkTransform,
        n_columns: int | None = None,
        cache_chunks: bool = False,
    ) -> None:
        chunk_cache: dict[int, Chunk] | None = {} if cache_chunks and source.in_memory else None
        self._source = source
        self._apply_to_transformed = partial(_apply_to_transformed, transform, chunk_cache)
        self.shape = (source.shape[0], source.shape[1] if n_columns is None else n_columns)
        self.bounds = source.bounds
        self.in_memory = source.in_memory

    def map_chunks[T](self, function: Callable[[Chunk, int], T]) -> Iterator[T]:
        return self._source.map_chunks(partial(self._apply_to_transformed, function))

    def delay_chunks(self, function: Callable[[Chunk, int], Any]) -> list[Any] | None:
        return self._source.delay_chunks(partial(self._apply_to_transformed, function))

    def open_matrix(
        self, make_block: Callable[[Chunk, int], Block], weights: Array, cache_blocks: bool = True
    ) -> Matrix:
        return self._source.open_matrix(
            partial(self._apply_to_transformed, make_block), weights, cache_blocks
        )

    def estimate_resident_bytes(self, n_genes: int, itemsize: int) -> int:
        return self._source.estimate_resident_bytes(n_genes, itemsize)
