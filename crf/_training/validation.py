"""Grow a few validation trees without each fold, and predict that fold under each shrinkage.

Shrinkage acts on a tree that is already grown, so one set of trees serves every candidate. The
trees come in two halves, whose difference shows how much more trees would help (`stacking.py`).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import N_FOLDS, FoldedFit
from .._parallel import count_threads, map_in_threads, run_in_threads
from .additive import MainEffects
from .growth import Planter, Sample, TreePlan
from .leaves import LeafShrinker, PlainTrees
from .rows import SEED, TrainingSet
from .sampling import sample_rows

# More choose better, and cost time in proportion. The first number is for few held-out rows, which
# average out little of the trees' noise.
_TREES_IN_A_HALF = (6, 4)
# Outside the largest class. Fewer would choose by luck, and more take further folds of trees.
_ENOUGH_ROWS = 600
_MOST_SCORES = 2**15  # rows times outputs; more cost time in the stacking
_NODES_IN_A_TREE = 300  # about; small nodes are most of the cost, and hardly sway the choice
_LARGEST_LEAF = 8  # larger ones would hide what little shrinkage gains


@dataclass
class TreeMeans:
    """The means of each half of the trees, of shape (candidates, 2, values, held-out rows).

    The values are a score for each class or, with only one score, that and its baseline.
    """

    held_out: NDArray[np.float32]
    in_sample: NDArray[np.float32] | None  # under a log link: from trees that did see the row


@dataclass
class HeldOut:
    """The rows on which the validation trees are scored, fold after fold."""

    rows: NDArray[np.int32]
    factors: NDArray[np.float32]  # that weigh their sample back
    weights: NDArray[np.float32]  # their own, times those
    additive: NDArray[np.float32] | None  # their out-of-fold scores, as (scores, rows)


def rows_to_hold_out(data: TrainingSet, effects: MainEffects | None) -> HeldOut:
    """The rows of as few folds as hold enough, or a sample of those. Most tables need one fold."""
    target = data.target
    usable = np.ones(len(target), bool)
    if target.n_classes:
        sizes = np.bincount(target.values)
        usable = sizes[target.values] > 1  # no tree could know a class of one held-out row
        n_telling = float(len(target) - sizes.max())
    else:  # its halves are the classes, unless most rows have one value
        n_telling = min(len(target) / 2, np.sum(target.values != np.median(target.values)))
    if data.has_users_groups and target.groups is not None:  # a group may say no more than one row
        n_telling *= np.count_nonzero(np.bincount(target.groups)) / len(target)
    most = max(_MOST_SCORES // target.n_outputs, _ENOUGH_ROWS)
    n_folds = math.ceil(N_FOLDS * min(_ENOUGH_ROWS / max(n_telling, 1), 1))
    if target.loss.has_log_link:  # each fold's trees also predict the next fold, which they saw
        n_folds = max(n_folds, 2)

    # Only the rows that the main effects were fitted on have out-of-fold scores.
    pool, numbers = (effects.data, effects.rows) if effects else (data, np.arange(len(target)))
    by_fold = [np.flatnonzero(usable[numbers] & (pool.folds == fold)) for fold in range(n_folds)]
    rows = np.concatenate(by_fold)
    additive = scores = None
    if effects:
        additive, scores = effects.fit.effects(rows), effects.fit.out_of_fold(rows)
    some, factors = sample_rows(pool.target.take(rows), pool.weights[rows], scores, most)
    return HeldOut(
        numbers[rows[some]].astype(np.int32),
        factors,
        pool.weights[rows[some]] * factors,
        None if additive is None else additive[:, some],
    )


def predict_held_out(
    data: TrainingSet,
    sample: Sample,
    plan_without: Callable[[int], TreePlan],
    fit: FoldedFit | None,
    rows: NDArray[np.int32],
    shrinker: LeafShrinker,
) -> TreeMeans:
    """Grow the validation trees on threads, one half of one fold's to a task."""
    with_in_sample = data.target.loss.has_log_link
    folds = np.unique(data.folds[rows]).tolist()
    held_out = [rows[data.folds[rows] == fold] for fold in folds]
    plans = list(map(plan_without, folds))
    n_trees = _TREES_IN_A_HALF[0 if len(rows) < N_FOLDS * _ENOUGH_ROWS else 1]
    tasks = [(half, at) for half in (0, 1) for at in range(len(held_out))]
    threads_a_task = max(count_threads(data.n_jobs) // len(tasks), 1)

    def grow_half(task: tuple[int, int], cancelled: NDArray[np.uint8]) -> NDArray[np.float32]:
        half, at = task
        rows, fold, plan = held_out[at], folds[at], plans[at]
        if with_in_sample:
            rows = np.append(rows, held_out[(at + 1) % len(held_out)])
        # A constraint would not survive the baseline, and many classes would need one each.
        baselines = None
        if fit is not None and len(fit.scores) == 1 and not len(data.signs):
            baselines = fit.scores[0, :, fold].copy()
        seen, first = np.flatnonzero(data.folds != fold), (2 * fold + half) * n_trees
        numbers = range(first, first + n_trees)
        trees = grow_on_rows(sample, seen, baselines, plan, numbers, threads_a_task, cancelled)
        return shrinker.mean_values(trees, sample.matrix, rows)

    means = dict(zip(tasks, run_in_threads(grow_half, tasks, data.n_jobs), strict=True))
    own = [means[half, at][..., : len(held_out[at])] for half, at in tasks]
    if not with_in_sample:
        return TreeMeans(_by_half(own), None)
    previous = [
        means[half, (at - 1) % len(held_out)][..., -len(held_out[at]) :] for half, at in tasks
    ]
    return TreeMeans(_by_half(own), _by_half(previous))


def grow_on_rows(
    sample: Sample,
    seen: NDArray[np.integer],
    baselines: NDArray[np.float32] | None,
    plan: TreePlan,
    numbers: range,
    n_threads: int,
    cancelled: NDArray[np.uint8],
) -> list[PlainTrees]:
    """Trees that only judge. They see some of the rows, skip small nodes and ignore the seed."""
    n_rows = len(sample.y)
    floor = max(plan.split_floor, min(n_rows // _NODES_IN_A_TREE, _LARGEST_LEAF))
    plan = replace(plan, split_floor=floor, seed=SEED)
    n_draws = math.ceil(plan.bootstrap.n_draws * len(seen) / n_rows)
    bootstrap = replace(plan.bootstrap, n_draws=n_draws)
    copies = sample.copies[seen] if len(sample.copies) else sample.copies
    y, weights = sample.y[seen], sample.weights[seen]

    def grow(some: range) -> PlainTrees:
        row_weights = np.zeros(n_rows, np.float32)
        row_weights[seen] = bootstrap.row_weights(y, weights, copies, some.start)
        return Planter(sample, baselines, plan, None, cancelled).grow(row_weights, some)

    size = 1 if n_draws or n_threads > 1 else len(numbers)
    batches = [numbers[at : at + size] for at in range(0, len(numbers), size)]
    return map_in_threads(grow, batches, n_rows, n_threads)


def _by_half(parts: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Join the folds' rows, which are on the last axis: the first half's, and then the second's."""
    middle = len(parts) // 2
    return np.stack([np.concatenate(each, 2) for each in (parts[:middle], parts[middle:])], axis=1)
