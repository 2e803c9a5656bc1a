"""Executors for tasks and jobs: a thread pool or a Dask cluster. Both give identical results."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController

from .jobs import Fit, Job, run_job
from .matrix import Matrix
from .progress import make_progress_bar
from .view import View

_MAX_SCATTER_COUNT = 4
"""Data that are lost this often probably exhaust the workers' memory."""
_POLL_SECONDS = 0.05

ProgressCallback = Callable[[float], None]
"""Receives increments of progress, in runs. It raises `CancelledError` once the work has been cancelled."""
Task = Callable[[Any, Any, ProgressCallback], Any]
"""A function of the workers' shared data, one item, and a progress callback."""


class Workers(Protocol):
    """An executor whose tasks all read the same shared data."""

    n_parallel: int
    """The number of tasks that can run concurrently."""

    def map_tasks(self, task: Task, items: Sequence[Any], runs_per_item: float) -> list[Any]:
        """Return the results of `task` on `items`, in order. Remote workers report `runs_per_item` as progress."""

    def run_jobs(self, groups: list[list[Job]]) -> Iterator[list[Fit]]:
        """Yield the fits of each of `groups`, whose jobs use the same matrix. The shared data must be a `View`."""


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def limit_blas_threads() -> Any:
    """Return a context manager that limits BLAS to one thread.

    Its threads would compete with the workers', and their number would affect the rounding.
    """
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


def _run_groups_locally(
    view: View,
    groups: list[list[Job]],
    matrix: Matrix | None,
    run_group: Callable[[list[Job], Matrix], list[list[Fit]]],
) -> Iterator[list[Fit]]:
    """Yield the fits of `run_group(jobs, matrix)` for each of `groups`, starting with `matrix` if it is open.

    Consecutive groups with the same `gene_subset` share one matrix.
    """
    for jobs, next_jobs in zip(groups, [*groups[1:], None], strict=True):
        matrix = matrix or view.open_matrix(jobs[0].options.dtype, jobs[0].gene_subset)
        fits = [fit for job_fits in run_group(jobs, matrix) for fit in job_fits]
        if next_jobs is None or next_jobs[0].gene_subset is not jobs[0].gene_subset:
            matrix = None  # Frees its memory before the consumer computes the consensus.
        yield fits


def _run_job_task(
    matrix: Matrix | None, n_threads: int, view: View, job: Job, report_progress: ProgressCallback
) -> list[Fit]:
    """Return the fits of `job`, with `n_threads` over the blocks of `matrix`, which is opened if it is None."""
    matrix = matrix or view.open_matrix(job.options.dtype, job.gene_subset)
    check_cancelled = partial(report_progress, 0)
    return run_job(job, view, matrix.bind_threads(n_threads, check_cancelled), report_progress)


class SerialWorkers:
    """`Workers` that run in the calling thread, for jobs that are nested in a task."""

    n_parallel = 1

    def __init__(self, shared_data: Any, report_progress: ProgressCallback) -> None:
        self._shared_data = shared_data
        self._report_progress = report_progress

    def map_tasks(self, task: Task, items: Sequence[Any], runs_per_item: float) -> list[Any]:
        return [task(self._shared_data, item, self._report_progress) for item in items]

    def _run_group(self, jobs: list[Job], matrix: Matrix) -> list[list[Fit]]:
        return self.map_tasks(partial(_run_job_task, matrix, 1), jobs, 0)

    def run_jobs(self, groups: list[list[Job]]) -> Iterator[list[Fit]]:
        return _run_groups_locally(self._shared_data, groups, None, self._run_group)


class ThreadWorkers:
    """`Workers` on a thread pool. `matrix` is the open matrix of `shared_data`, or None."""

    def __init__(
        self, shared_data: Any, n_threads: int, add_progress: Callable[[float], None], matrix: Matrix | None
    ) -> None:
        self._shared_data = shared_data
        self._n_threads = n_threads
        self._add_progress = add_progress
        self._matrix = matrix
        # Out of core, reading dominates the cost, so one job at a time uses all threads on its blocks.
        self.n_parallel = n_threads if _is_in_memory(shared_data) else 1

    def _run_group(self, jobs: list[Job], matrix: Matrix) -> list[list[Fit]]:
        threads_per_job = self._n_threads // min(self.n_parallel, len(jobs))
        return self.map_tasks(partial(_run_job_task, matrix, threads_per_job), jobs, 0)

    def run_jobs(self, groups: list[list[Job]]) -> Iterator[list[Fit]]:
        return _run_groups_locally(self._shared_data, groups, self._matrix, self._run_group)

    def map_tasks(self, task: Task, items: Sequence[Any], runs_per_item: float) -> list[Any]:
        """Return the results of `task` on `items`. An exception, or Ctrl-C, cancels the remaining tasks.

        The calling thread only polls and draws the progress bar. It therefore handles Ctrl-C at once, and no other
        thread writes to the console, which R forbids.
        """
        cancel_event = threading.Event()
        progress_by_item = [0.0] * len(items)
        displayed_progress = 0.0

        def report_progress(item_index: int, n_runs: float) -> None:
            progress_by_item[item_index] += n_runs
            if cancel_event.is_set():
                raise CancelledError

        pool = ThreadPoolExecutor(self.n_parallel, "onconmf-job")
        try:
            futures = [
                pool.submit(task, self._shared_data, item, partial(report_progress, index))
                for index, item in enumerate(items)
            ]
            for future in futures:
                is_done = False
                while not is_done:
                    is_done = bool(wait([future], _POLL_SECONDS).done)
                    total_progress = sum(progress_by_item)
                    self._add_progress(total_progress - displayed_progress)
                    displayed_progress = total_progress
                future.result()  # Raises the task's exception without waiting for the later tasks.
            pool.shutdown()
            return [future.result() for future in futures]
        finally:
            cancel_event.set()
            pool.shutdown(wait=False, cancel_futures=True)


def _run_remote_task(task: Task, shared_data: Any, item: Any) -> Any:
    return task(shared_data, item, lambda _: None)


class DaskWorkers:
    """`Workers` on the cluster of a `distributed.Client`, for shared data that are in memory."""

    def __init__(self, shared_data: Any, client: Any, add_progress: Callable[[float], None]) -> None:
        self._client = client
        self._add_progress = add_progress
        self.n_parallel = max(1, sum(client.nthreads().values()))
        self._shared_data = shared_data
        self._scatter_count = 0
        self._scatter_data()

    def _scatter_data(self) -> None:
        """Send the shared data to every worker, so that each can take over the tasks of one that dies."""
        [self._shared_future] = self._client.scatter([self._shared_data], broadcast=True, hash=False)
        self._scatter_count += 1

    def _submit_tasks(self, task: Task, items: Sequence[Any]) -> list[Any]:
        return [
            self._client.submit(_run_remote_task, task, self._shared_future, item, pure=False)
            for item in items
        ]

    def _iter_results(
        self, task: Task, items: Sequence[Any], count_runs: Callable[[Any], float]
    ) -> Iterator[Any]:
        """Yield the results of `task` on `items` in order, and add `count_runs(item)` to the progress for each."""
        pending = self._submit_tasks(task, items)
        try:
            while pending:
                item_index = len(items) - len(pending)
                try:
                    result = pending[0].result()
                except CancelledError:
                    # The last worker that held the scattered data died, and Dask cannot recompute them.
                    if self._scatter_count == _MAX_SCATTER_COUNT:
                        raise
                    self._scatter_data()
                    pending = self._submit_tasks(task, items[item_index:])
                    continue
                del pending[0]
                self._add_progress(count_runs(items[item_index]))
                yield result
        finally:
            self._client.cancel(pending)

    def map_tasks(self, task: Task, items: Sequence[Any], runs_per_item: float) -> list[Any]:
        return list(self._iter_results(task, items, lambda _: runs_per_item))

    def run_jobs(self, groups: list[list[Job]]) -> Iterator[list[Fit]]:
        jobs = [job for group in groups for job in group]
        task = partial(_run_job_task, None, 1)
        fits_by_job = self._iter_results(task, jobs, lambda job: len(job.run_indices))
        for group in groups:
            yield [fit for _ in group for fit in next(fits_by_job)]


def _is_in_memory(shared_data: Any) -> bool:
    return not isinstance(shared_data, View) or shared_data.source.in_memory


@contextmanager
def start_workers(
    shared_data: Any, n_threads: int, client: Any, n_runs: int, matrix: Matrix | None = None
) -> Iterator[Workers]:
    """Yield workers for `shared_data`, with a progress bar over `n_runs`.

    They run on the cluster of `client` if that is given and the data are in memory, and otherwise on `n_threads`
    threads. If `shared_data` is a view that is already open, `matrix` is its matrix.
    """
    with make_progress_bar(n_runs) as progress_bar:
        if client is not None and _is_in_memory(shared_data):
            yield DaskWorkers(shared_data, client, progress_bar.add_progress)
        else:
            yield ThreadWorkers(shared_data, n_threads, progress_bar.add_progress, matrix)
