"""Spread work over workers. The only module that uses joblib, or starts threads."""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from threading import Event, Thread
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from numpy.typing import NDArray

BAR_STEPS = 20
_MOST_LOSSES = 3
_FEWEST_ROWS = 10_000  # in a short task; on fewer, threads spend more on the GIL than they save
BLOCK_ROWS = 2**14  # whose temporary arrays stay in the cache

Result = TypeVar("Result")


def count_workers(n_jobs: int | None) -> int:
    """The workers that `n_jobs` stands for, under the joblib back end that is in use."""
    backend, default = get_active_backend(prefer="threads")
    n_jobs = n_jobs or default or 1
    count = backend.effective_n_jobs(n_jobs)
    # Dask and joblib tell a worker process its share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    is_local = getattr(backend, "uses_threads", False)
    if n_jobs < 0 and is_local and share.isdigit() and multiprocessing.parent_process():
        return max(1, min(count, int(share)))
    return count


def count_threads(n_jobs: int | None) -> int:
    """The workers for a job that stays on this machine."""
    count = count_workers(n_jobs)
    return count if count == 1 or (n_jobs and n_jobs > 0) else min(count, cpu_count())


def run_anywhere(
    work: Callable[..., Result], shared: tuple[Any, ...], tasks: Sequence[Any], n_jobs: int | None
) -> Generator[Result, None, None]:
    """Yield `work(*shared, task)` in order, from threads or the user's own joblib back end."""
    streams = get_active_backend(prefer="threads")[0].supports_return_generator
    options = {
        "prefer": "threads",
        "batch_size": 1,
        "return_as": "generator" if streams else "list",
    }
    n_done = n_losses = 0
    while n_done < len(tasks):
        parallel = Parallel(count_workers(n_jobs), **options)
        try:
            for result in parallel(delayed(work)(*shared, task) for task in tasks[n_done:]):
                n_done += 1
                yield result
        except CancelledError:
            # Dask gives up when a lost worker held the only copy of the data. Send it again.
            n_losses += 1
            if n_losses > _MOST_LOSSES:
                raise


def run_in_threads(
    work: Callable[[Any, NDArray[np.uint8]], Result], tasks: Sequence[Any], n_jobs: int | None
) -> list[Result]:
    """`work(task, cancelled)` for each task. Ctrl-C or an error sets the flag."""
    cancelled = np.zeros(1, np.uint8)
    n_threads = min(count_threads(n_jobs), len(tasks)) if len(tasks) > 1 else 1
    if n_threads <= 1:
        return [work(task, cancelled) for task in tasks]
    # Plain threads. joblib looks for results only every 10 ms, which is longer than many of these
    # jobs take, and an executor refuses work once the program's main thread has returned.
    waiting, results, errors = enumerate(tasks), {}, []

    def serve(has_ended: Event) -> None:
        try:
            for at, task in waiting:
                if not cancelled[0]:
                    results[at] = work(task, cancelled)
        except BaseException as error:
            errors.append(error)
            cancelled[0] = 1
        finally:
            has_ended.set()

    ends = []  # events, since a `join` that Ctrl-C has broken takes its thread for ended
    try:
        for _ in range(n_threads):
            Thread(target=serve, args=[has_ended := Event()], daemon=True).start()
            ends.append(has_ended)
        for has_ended in ends:
            has_ended.wait()
    finally:
        cancelled[0] = 1
        for has_ended in ends:  # a thread that is in compiled code when Python exits would abort it
            has_ended.wait()
    if errors:
        raise errors[0]
    return [results[at] for at in range(len(tasks))]


def map_in_threads(
    work: Callable[[Any], Result], tasks: Sequence[Any], n_rows: int, n_jobs: int | None
) -> list[Result]:
    """`work(task)` for each short task. Threads are used only if a task reads many rows."""
    if n_rows < _FEWEST_ROWS:
        return list(map(work, tasks))
    return run_in_threads(lambda task, _: work(task), tasks, n_jobs)


def map_row_blocks(
    work: Callable[[slice], Result], n_rows: int, n_jobs: int | None
) -> list[Result]:
    """`work` for short passes over the rows. The blocks are the same on any number of threads."""
    blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS)]
    return map_in_threads(work, blocks, n_rows, n_jobs)


def show_progress(done: int, total: int, unit: str) -> None:
    bar = "#" * (BAR_STEPS * done // total)
    end = "\n" if done == total else ""
    print(f"\r[{bar:{BAR_STEPS}}] {done}/{total} {unit}", end=end, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Progress:
    """A part of one bar, which several stages share. It is silent unless `is_shown`."""

    is_shown: bool
    start: float = 0.0
    end: float = 1.0

    def part(self, start: float, end: float) -> Progress:
        length = self.end - self.start
        return Progress(self.is_shown, self.start + start * length, self.start + end * length)

    def show(self, share: float) -> None:
        if self.is_shown:
            show_progress(round(100 * self.part(0, share).end), 100, "of the work")

    def run(
        self, work: Callable[[Any, NDArray[np.uint8]], Result], tasks: Any, n_jobs: int | None
    ) -> list[Result]:
        """`run_in_threads`, while the bar moves."""
        step = max(len(tasks) // BAR_STEPS if self.is_shown else len(tasks), count_threads(n_jobs))
        results = []
        for start in range(0, len(tasks), step):
            results += run_in_threads(work, tasks[start : start + step], n_jobs)
            self.show(len(results) / len(tasks))
        return results


def for_row_blocks(
    work: Callable[[slice], None], n_rows: int, most: int, n_jobs: int | None
) -> None:
    """Call `work` on blocks of at most `most` rows, in threads if there are enough rows."""
    n_workers = 1 if n_rows < 2048 else count_threads(n_jobs)
    step = min(most, -(-n_rows // n_workers))
    blocks = [slice(start, start + step) for start in range(0, n_rows, step)]
    run_in_threads(lambda block, _: work(block), blocks, n_workers)
