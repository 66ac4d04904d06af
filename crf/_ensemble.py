"""Spread work over workers. The only module that uses joblib."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from contextlib import closing
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray

from ._growth import Grown, Plan, grow_block
from ._tally import Tally
from ._tree import Trees

_BAR_STEPS = 20
_MOST_LOSSES = 3


def grow_forest(
    matrix: NDArray[np.float32],
    y: NDArray[np.int32],
    weights: NDArray[np.float32],
    plan: Plan,
    n_trees: int,
    earlier: Grown | None,
    n_jobs: int | None,
    verbose: bool,
) -> Grown:
    """Grow trees until there are `n_trees`, with those of `earlier`."""
    parts = [] if earlier is None else [earlier]
    numbers = range(sum(len(part.trees) for part in parts), n_trees)
    n_workers = effective_n_jobs(n_jobs)
    n_blocks = min(len(numbers), n_workers * (-(-_BAR_STEPS // n_workers) if verbose else 1))
    cuts = [len(numbers) * block // n_blocks for block in range(n_blocks + 1)]
    tally = Tally(plan.space.n_pairs)
    if earlier is not None:
        tally.absorb(deepcopy(earlier.tally))  # it must outlive a failure

    blocks = [numbers[start:stop] for start, stop in pairwise(cuts)]
    with closing(_grow_blocks((matrix, y, weights), plan, blocks, n_jobs)) as grown:
        for part in grown:
            tally.absorb(part.tally)
            part.tally = tally  # frees the block's own
            parts.append(part)
            if verbose:
                _show_progress(sum(len(part.trees) for part in parts), n_trees)
    return Grown(
        Trees.join([part.trees for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.sum([part.gains for part in parts], axis=0),
        tally,
    )


def _grow_blocks(
    arrays: tuple[NDArray[Any], ...], plan: Plan, blocks: list[range], n_jobs: int | None
) -> Generator[Grown, None, None]:
    cancelled = np.zeros(1, np.uint8)
    n_done = n_losses = 0
    try:
        while n_done < len(blocks):
            parallel = Parallel(n_jobs, prefer="threads", batch_size=1, return_as="generator")
            tasks = (
                delayed(grow_block)(*arrays, cancelled, plan, each) for each in blocks[n_done:]
            )
            try:
                for part in parallel(tasks):
                    n_done += 1
                    yield part
            except CancelledError:
                # Dask gives up when a lost worker held the only copy of the data. Send it again.
                n_losses += 1
                if n_losses > _MOST_LOSSES:
                    raise
    finally:
        cancelled[0] = 1  # after Ctrl-C or an error, other threads are still growing


def _show_progress(done: int, total: int) -> None:
    bar = "#" * (_BAR_STEPS * done // total)
    end = "\n" if done == total else ""
    print(f"\r[{bar:{_BAR_STEPS}}] {done}/{total} trees", end=end, file=sys.stderr, flush=True)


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
