"""A Dask array as a source. Blocks stay on the workers that hold their chunks, and only factors are transferred."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from ..kernels.arrays import Array
from .blocks import as_chunk
from .protocol import Block, Chunk, Matrix
from .reduction import apply_to_block, compute_sample_slices, reduce_block_outputs


class _Opaque:
    """A wrapper that hides a value from Dask, which would otherwise traverse, hash and copy it for every task."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _make_shared_node(value: Any) -> Any:
    """Return a graph node that holds `value` as an `_Opaque`, so that all tasks share one copy."""
    return dask.delayed(_Opaque(value), pure=False, traverse=False)


def _run_chunk_task(function: _Opaque, rows: Any, start: int) -> Any:
    return function.value(as_chunk(rows), start)


def _run_block_task(call: _Opaque, block: Block, usage: _Opaque) -> tuple[Array, Any]:
    block_function, arguments = call.value
    return apply_to_block(block_function, block, usage.value, arguments)


class DaskSource:
    """A `Source` with the row chunks of a Dask array. Without `client`, Dask's default scheduler computes them."""

    in_memory = False

    def __init__(self, array: Any, client: Any = None) -> None:
        if np.isnan(array.shape).any():
            raise ValueError(
                "The Dask array has chunks of unknown size. Call `compute_chunk_sizes()` on it first."
            )
        array = array.rechunk({1: -1})
        self.shape = (int(array.shape[0]), int(array.shape[1]))
        self.bounds: list[tuple[int, int]] = []
        self._delayed_chunks = []
        self._client = client
        row_offsets = np.cumsum([0, *array.chunks[0]]).tolist()
        for (start, stop), delayed_chunk in zip(pairwise(row_offsets), array.to_delayed()[:, 0], strict=True):
            if start < stop:
                self.bounds.append((start, stop))
                self._delayed_chunks.append(delayed_chunk)

    def delay_chunks(self, function: Callable[[Chunk, int], Any]) -> list[Any]:
        """Return a delayed `function(chunk, start_row)` for each chunk."""
        shared_function = _make_shared_node(function)
        make_task = dask.delayed(_run_chunk_task, pure=False)
        return [
            make_task(shared_function, delayed_chunk, start)
            for delayed_chunk, (start, _) in zip(self._delayed_chunks, self.bounds, strict=True)
        ]

    def map_chunks[T](self, function: Callable[[Chunk, int], T]) -> Iterator[T]:
        return iter(dask.compute(*self.delay_chunks(function), scheduler=self._client))

    def open_matrix(
        self, make_block: Callable[[Chunk, int], Block], weights: Array, cache_blocks: bool = True
    ) -> Matrix:
        slices = compute_sample_slices(self.bounds, weights)
        tasks = self.delay_chunks(make_block)
        blocks = [tasks[chunk_index] for chunk_index in slices]
        # A cluster persists the blocks, and spills them to disk if necessary. Without one, each pass rebuilds them.
        client = self._client or getattr(dask.base.get_scheduler(), "__self__", None)
        if cache_blocks and hasattr(client, "persist"):
            blocks = client.persist(blocks)  # type: ignore[union-attr]
        return DaskMatrix(weights[weights > 0], list(slices.values()), blocks, self._client)

    def estimate_resident_bytes(self, n_genes: int, itemsize: int) -> int:
        return 0


@dataclass(frozen=True)
class DaskMatrix:
    """A `Matrix` whose blocks are delayed or persisted Dask objects."""

    weights: Array
    slices: list[slice]
    """The samples of each block."""
    blocks: list[Any]
    client: Any

    def bind_threads(self, n_threads: int, check_cancelled: Callable[[], None]) -> Matrix:
        """Return this matrix unchanged, since Dask's scheduler manages the threads."""
        return self

    def sum_over_blocks(self, block_function: Callable[..., Any], usage: Array, *arguments: Any) -> Any:
        shared_call = _make_shared_node((block_function, arguments))
        make_task = dask.delayed(_run_block_task, pure=False)
        tasks = [
            make_task(shared_call, block, _Opaque(usage[:, :, samples]))
            for block, samples in zip(self.blocks, self.slices, strict=True)
        ]
        return reduce_block_outputs(usage, self.slices, dask.compute(*tasks, scheduler=self.client))
