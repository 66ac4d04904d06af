"""Spread work over workers. The only module that uses joblib."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs

BAR_STEPS = 20
_MOST_LOSSES = 3

Result = TypeVar("Result")


def count_workers(n_jobs: int | None) -> int:
    return effective_n_jobs(n_jobs)


def run_anywhere(
    work: Callable[..., Result], shared: tuple[Any, ...], tasks: Sequence[Any], n_jobs: int | None
) -> Generator[Result, None, None]:
    """Yield `work(*shared, task)` in order, from threads or the user's own joblib back end."""
    n_done = n_losses = 0
    while n_done < len(tasks):
        parallel = Parallel(n_jobs, prefer="threads", batch_size=1, return_as="generator")
        try:
            for result in parallel(delayed(work)(*shared, task) for task in tasks[n_done:]):
                n_done += 1
                yield result
        except CancelledError:
            # Dask gives up when a lost worker held the only copy of the data. Send it again.
            n_losses += 1
            if n_losses > _MOST_LOSSES:
                raise


def show_progress(done: int, total: int, unit: str) -> None:
    bar = "#" * (BAR_STEPS * done // total)
    end = "\n" if done == total else ""
    print(f"\r[{bar:{BAR_STEPS}}] {done}/{total} {unit}", end=end, file=sys.stderr, flush=True)


def for_row_blocks(
    work: Callable[[slice], None], n_rows: int, most: int, n_jobs: int | None
) -> None:
    """Call `work` on blocks of at most `most` rows, in threads if there are enough rows."""
    n_workers = 1 if n_rows < 2048 else effective_n_jobs(n_jobs)
    step = min(most, -(-n_rows // n_workers))
    blocks = [slice(start, start + step) for start in range(0, n_rows, step)]
    if n_workers == 1:
        for block in blocks:
            work(block)
    else:
        Parallel(n_workers, require="sharedmem")(map(delayed(work), blocks))
