"""Grow a few validation trees without each fold, and predict that fold under each shrinkage.

Shrinkage acts on a tree that is already grown, so one set of trees serves every candidate. The
trees come in two halves, whose difference shows how much more trees would help (`stacking.py`).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import N_FOLDS, FoldedFit
from .._data.targets import Target
from .._parallel import count_threads, map_in_threads, run_in_threads
from .growth import Planter, Sample, TreePlan
from .leaves import LeafShrinker, PlainTrees
from .rows import SEED, TrainingSet

_TREES_IN_A_HALF = 4  # more choose better, and cost time in proportion
_ENOUGH_ROWS = 600  # outside the largest class; further folds are not grown
_MOST_SCORES = 2**15  # rows times outputs; more cost time in the stacking
_FEWEST_SCORED_ROWS = 300  # however many the classes; fewer would choose by luck
_NODES_IN_A_TREE = 300  # about; small nodes are most of the cost, and hardly sway the choice
_LARGEST_LEAF = 8  # larger ones would hide what little shrinkage gains


@dataclass
class TreeMeans:
    """The means of each half of the trees, of shape (candidates, 2, values, held-out rows).

    The values are a score for each class or, with only one score, that and its baseline.
    """

    held_out: NDArray[np.float32]
    in_sample: NDArray[np.float32] | None  # under a log link: from trees that did see the row


def rows_to_hold_out(target: Target, folds: NDArray[np.int32]) -> list[NDArray[np.int32]]:
    """The rows to score in each fold that is needed. A large table needs only one fold."""
    usable, n_telling = np.ones(len(target), bool), len(target) / 2
    if target.n_classes:
        sizes = np.bincount(target.values)
        usable = sizes[target.values] > 1  # no tree could know a class of one held-out row
        n_telling = len(target) - sizes.max()
    most = max(_MOST_SCORES // target.n_outputs, _FEWEST_SCORED_ROWS)
    share = min(_ENOUGH_ROWS / max(n_telling, 1), most / max(usable.sum(), 1), 1)
    n_folds = math.ceil(N_FOLDS * share)
    if target.loss.has_log_link:  # each fold's trees also predict the next fold, which they saw
        n_folds = max(n_folds, 2)
    rows = np.flatnonzero(usable & (folds < n_folds)).astype(np.int32)
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(SEED).choice(rows, most, replace=False))
    by_fold = [rows[folds[rows] == fold] for fold in range(n_folds)]
    return [each for each in by_fold if len(each)]


def predict_held_out(
    data: TrainingSet,
    sample: Sample,
    plan: TreePlan,
    fit: FoldedFit | None,
    held_out: list[NDArray[np.int32]],
    shrinker: LeafShrinker,
) -> TreeMeans:
    """Grow the validation trees on threads, one half of one fold's to a task."""
    n_rows, with_in_sample = len(data.target), data.target.loss.has_log_link
    smallest = min(n_rows // _NODES_IN_A_TREE, _LARGEST_LEAF)
    plan = replace(plan, min_split=max(plan.min_split, smallest))
    tasks = [(half, at) for half in (0, 1) for at in range(len(held_out))]
    threads_a_task = max(count_threads(data.n_jobs) // len(tasks), 1)

    def grow_half(task: tuple[int, int], cancelled: NDArray[np.uint8]) -> NDArray[np.float32]:
        half, at = task
        rows, fold = held_out[at], int(data.folds[held_out[at][0]])
        if with_in_sample:
            rows = np.append(rows, held_out[(at + 1) % len(held_out)])
        # A constraint would not survive the baseline, and many classes would need one each.
        baselines = None
        if fit is not None and len(fit.scores) == 1 and not len(data.signs):
            baselines = fit.scores[0, :, fold].copy()
        seen = np.flatnonzero(data.folds != fold)
        n_draws = math.ceil(plan.bootstrap.n_draws * len(seen) / n_rows)
        bootstrap = replace(plan.bootstrap, n_draws=n_draws)
        copies = sample.copies[seen] if len(sample.copies) else sample.copies
        y, weights = sample.y[seen], sample.weights[seen]

        def grow(seeds: NDArray[np.int64]) -> PlainTrees:
            row_weights = np.zeros(n_rows, np.float32)
            row_weights[seen] = bootstrap.row_weights(y, weights, copies, int(seeds[0, 0]))
            planter = Planter(sample, baselines, plan, None, cancelled)
            return planter.grow(row_weights, seeds[:, 1].tolist())

        rng = np.random.default_rng([SEED, 2, fold, half])
        seeds = rng.integers(2**63, size=(_TREES_IN_A_HALF, 2))
        batches = np.split(seeds, len(seeds) if n_draws or threads_a_task > 1 else 1)
        trees = map_in_threads(grow, batches, n_rows, threads_a_task)
        return shrinker.mean_values(trees, sample.matrix, rows)

    means = dict(zip(tasks, run_in_threads(grow_half, tasks, data.n_jobs), strict=True))
    own = [means[half, at][..., : len(held_out[at])] for half, at in tasks]
    if not with_in_sample:
        return TreeMeans(_by_half(own), None)
    previous = [
        means[half, (at - 1) % len(held_out)][..., -len(held_out[at]) :] for half, at in tasks
    ]
    return TreeMeans(_by_half(own), _by_half(previous))


def _by_half(parts: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Join the folds' rows, which are on the last axis: the first half's, and then the second's."""
    middle = len(parts) // 2
    return np.stack([np.concatenate(each, 2) for each in (parts[:middle], parts[middle:])], axis=1)
