"""Running a task on each group of a source's rows, such as each patient's cells, in one pass over the source."""

import pickle
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import pairwise
from typing import IO, Any

import numpy as np
from scipy import sparse

from .matrix import Array, Chunk, Source, stack_chunks
from .matrix.local import map_with_prefetch
from .matrix.slicing import view_rows
from .progress import make_progress_bar
from .workers import ProgressCallback, limit_blas_threads

type GroupTask = Callable[[Chunk, ProgressCallback], Any]
"""A function of one group's rows. It should call the callback often, which raises once the work has been cancelled."""

_MAX_BUFFER_BYTES = 256 * 2**20
"""The limit on the rows of an on-disk matrix that wait in memory for the rest of their group."""


def _split_chunk(
    read: Callable[[Chunk], Chunk], group_indices: Array, chunk: Chunk, start: int
) -> dict[int, Chunk]:
    """Return `read` of the rows of `chunk` in each group. `group_indices` has each source row's group, or -1."""
    chunk_groups = group_indices[start : start + chunk.shape[0]]
    rows = np.argsort(chunk_groups, kind="stable")[np.count_nonzero(chunk_groups < 0) :]
    if not rows.size:
        return {}
    values = read(chunk[rows])
    groups, starts = np.unique(chunk_groups[rows], return_index=True)
    bounds = pairwise([*starts.tolist(), len(rows)])
    return {group: _copy_rows(values, *bound) for group, bound in zip(groups.tolist(), bounds, strict=True)}


def _copy_rows(values: Chunk, start: int, stop: int) -> Chunk:
    """Return a copy of these rows. A view would keep all of `values` in memory."""
    if stop - start == values.shape[0]:
        return values
    return (view_rows(values, start, stop) if sparse.issparse(values) else values[start:stop]).copy()


def _count_bytes(chunk: Chunk) -> int:
    return int(chunk.data.nbytes + chunk.indices.nbytes if sparse.issparse(chunk) else chunk.nbytes)


class _PieceBuffer:
    """Holds pieces of groups: up to `free_bytes` in memory, and the rest in a temporary file that has no name."""

    def __init__(self, free_bytes: float, exit_stack: ExitStack) -> None:
        self._free_bytes = free_bytes
        self._exit_stack = exit_stack
        self._file: IO[bytes] | None = None
        self._pieces: defaultdict[int, list[Chunk | int]] = defaultdict(list)
        """For each group, its pieces or their offsets in the file."""

    def add_piece(self, group: int, piece: Chunk) -> None:
        if _count_bytes(piece) <= self._free_bytes:
            self._free_bytes -= _count_bytes(piece)
            self._pieces[group].append(piece)
            return
        self._file = self._file or self._exit_stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._pieces[group].append(self._file.seek(0, 2))
        pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)

    def pop_group(self, group: int) -> Chunk:
        pieces = []
        for entry in self._pieces.pop(group):
            if isinstance(entry, int) and self._file is not None:
                self._file.seek(entry)
                pieces.append(pickle.load(self._file))
            else:
                self._free_bytes += _count_bytes(entry)
                pieces.append(entry)
        return stack_chunks(pieces)


def _iter_groups(
    source: Source, split: Callable[[Chunk, int], dict[int, Chunk]], last_rows: Array
) -> Generator[tuple[int, Chunk]]:
    """Yield each group's index and rows as soon as they have been read, which is in the order of their `last_rows`."""
    with ExitStack() as exit_stack:
        buffer = _PieceBuffer(np.inf if source.in_memory else _MAX_BUFFER_BYTES, exit_stack)
        for (_, stop), pieces in zip(source.bounds, source.map_chunks(split), strict=True):
            groups = sorted(pieces, key=last_rows.__getitem__)
            for group in groups:
                buffer.add_piece(group, pieces.pop(group))
            yield from ((group, buffer.pop_group(group)) for group in groups if last_rows[group] < stop)


def _run_remote_task(task: GroupTask, pieces: list[Chunk]) -> Any:
    with limit_blas_threads():
        return task(stack_chunks(pieces), lambda _: None)


def _compute_on_dask(
    source: Source,
    delayed_pieces: list[Any],
    group_indices: Array,
    tasks: dict[int, GroupTask],
    n_threads: int,
    client: Any,
) -> Iterator[tuple[int, Any]]:
    """Yield the results of `tasks`, from one graph in which the rows stay on the workers."""
    import dask

    pieces_by_group = defaultdict(list)
    for (start, stop), pieces in zip(source.bounds, delayed_pieces, strict=True):
        for group in np.unique(group_indices[start:stop]).tolist():
            if group >= 0:
                pieces_by_group[group].append(pieces[group])
    delayed_results = [
        dask.delayed(partial(_run_remote_task, task), pure=False)(pieces_by_group[group])
        for group, task in tasks.items()
    ]
    return zip(tasks, dask.compute(*delayed_results, scheduler=client, num_workers=n_threads), strict=True)


def map_row_groups(
    source: Source,
    read: Callable[[Chunk], Chunk],
    groups: Sequence[Array],
    tasks: Sequence[GroupTask],
    n_threads: int,
    client: Any = None,
) -> Iterator[tuple[int, Any]]:
    """Yield each group's index, and the result of its task on `read` of its rows.

    `groups` are disjoint, non-empty arrays of ascending row indices. The order of the results depends only on them.
    The tasks run on `n_threads` threads, or on the cluster of `client`. Few groups are in memory at a time.
    """
    group_indices = np.full(source.shape[0], -1, np.int32)
    for index, rows in enumerate(groups):
        group_indices[rows] = index
    last_rows = np.array([rows[-1] for rows in groups])
    split = partial(_split_chunk, read, group_indices)
    if (delayed_pieces := source.delay_chunks(split)) is not None:
        ordered_tasks = {group: tasks[group] for group in np.argsort(last_rows).tolist()}
        yield from _compute_on_dask(source, delayed_pieces, group_indices, ordered_tasks, n_threads, client)
        return

    cancel_event = threading.Event()

    def check_cancelled(_: float) -> None:
        if cancel_event.is_set():
            raise CancelledError

    def run_task(item: tuple[int, Chunk]) -> tuple[int, Any]:
        group, rows = item
        if client is None:
            return group, tasks[group](rows, check_cancelled)
        [remote_rows] = client.scatter([rows], hash=False)
        return group, client.submit(_run_remote_task, tasks[group], [remote_rows], pure=False).result()

    n_parallel = n_threads if client is None else max(1, sum(client.nthreads().values()))
    pool = ThreadPoolExecutor(n_parallel, "onconmf-group")
    try:
        with (
            make_progress_bar(len(groups)) as progress_bar,
            closing(_iter_groups(source, split, last_rows)) as items,
        ):
            # Groups differ in size, so several wait for each thread.
            for result in map_with_prefetch(pool, run_task, items, 3 * n_parallel):
                progress_bar.update(1)
                yield result
    finally:
        cancel_event.set()
        pool.shutdown(wait=False, cancel_futures=True)
