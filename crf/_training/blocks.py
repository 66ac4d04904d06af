"""The last stage: share the trees out among workers, in blocks, and put the blocks together."""

from __future__ import annotations

from contextlib import closing
from copy import deepcopy
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._additive.model import AdditiveModel
from .._importance.tally import Tally
from .._model.forest import Forest
from .._parallel import BAR_STEPS, count_workers, for_row_blocks, run_anywhere, show_progress
from .growth import Sample, TreePlan, grow_block
from .rows import TrainingSet
from .settings import Settings

# Blocks for each worker. With more, none waits long for a slower one, but each has a fixed cost.
_ROUNDS = 6
_BLOCK_ROWS = 2**13  # stay in the cache while each term reads them


def grow_forest(
    settings: Settings,
    data: TrainingSet,
    sample: Sample,
    plan: TreePlan,
    additive: AdditiveModel | None,
    earlier: Forest | None,
) -> Forest:
    """Grow trees until there are enough, with `earlier`'s."""
    parts = [] if earlier is None else [earlier]
    numbers = range(sum(map(len, parts)), settings.n_estimators)
    if earlier is not None and not numbers:
        return earlier
    baselines = None
    if additive and plan.stacking and plan.stacking.baseline_weight:
        baselines = additive_scores(additive, data)
    n_workers = count_workers(settings.n_jobs)
    n_rounds = -(-BAR_STEPS // n_workers) if settings.verbose else 1
    if n_workers > 1 and plan.space.n_pairs < len(data.target):  # a block's own tally costs little
        n_rounds = max(n_rounds, _ROUNDS)
    n_blocks = min(len(numbers), n_workers * n_rounds)
    cuts = [len(numbers) * block // n_blocks for block in range(n_blocks + 1)]
    blocks = [numbers[start:stop] for start, stop in pairwise(cuts)]
    tally = Tally(plan.space.n_pairs)
    if earlier is not None:
        tally.absorb(deepcopy(earlier.tally))  # it must outlive a failure

    cancelled = np.zeros(1, np.uint8)
    with closing(
        run_anywhere(grow_block, (*sample, baselines, cancelled, plan), blocks, settings.n_jobs)
    ) as grown:
        try:
            for part in grown:
                tally.absorb(part.tally)
                part.tally = tally  # frees the block's own
                parts.append(part)
                if settings.verbose:
                    show_progress(sum(map(len, parts)), settings.n_estimators, "trees")
        finally:
            cancelled[0] = 1  # after Ctrl-C or an error, other threads are still growing
    return Forest.join(parts, tally)


def additive_scores(additive: AdditiveModel, data: TrainingSet) -> NDArray[np.float32]:
    out = np.empty(len(data.target), np.float32)

    def fill(rows: slice) -> None:
        some = data.table.take(rows), data.matrix[rows]
        out[rows] = additive.scores(data.encoding.categories, *some)[:, 0]

    for_row_blocks(fill, len(out), _BLOCK_ROWS, data.n_jobs)
    return out
