"""Turn the settings into the plan of a tree, and the training set into what trees grow on."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral

import numpy as np

from .._core.scorer import forced_kernel
from .._core.tally import SMALLEST_POOLED_SHARE
from .._data.reading import MAX_ROWS
from .._encoding.pairs import PairSpace
from .._model.screened import ScreenedPairs
from .._model.stacking import Stacking
from .growth import Sample, TreePlan
from .rows import TrainingSet
from .settings import Settings

# The smallest node that is split grows as this power of the thousands of rows. A lower power gains
# a point of R squared on the smoothest large tables, and takes their models past 15 MB.
_SMALLEST_POWER = 0.7
_SMALLEST_FOR_A_NUMBER = 8  # rows; 2 takes twice as long, for 0.05 points on the real-table suite


def plan_trees(
    settings: Settings,
    data: TrainingSet,
    space: PairSpace,
    screened: ScreenedPairs | None,
    seed: int,
) -> tuple[Sample, TreePlan]:
    """What the trees grow on, and the plan of a plain tree."""
    y, n_rows = data.target.values, len(data.target)
    patterns, screened_features = np.zeros((0, n_rows), np.int8), []
    if screened:
        patterns = screened.patterns(data.encoding, data.table, data.matrix, data.folds)
        screened_features = screened.features(data.encoding)
    order = np.argsort(y, kind="stable").astype(np.int32)
    sample = Sample(data.matrix, y, data.tree_weights, order, data.copies, patterns)
    return sample, TreePlan(
        space=space,
        features=data.encoding.features(),
        screened=screened_features,
        dated=data.encoding.dated_slots() if space.one_group else [],
        n_candidates=space.n_candidates(settings.max_pairs),
        quadrant=settings.split == "quadrant",
        exact_cuts=bool(settings.exact_cuts),
        signs=data.signs,
        radius_prior=float(settings.radius_prior),
        max_node_samples=min(settings.max_node_samples or 0, MAX_ROWS),
        max_depth=min(settings.max_depth or MAX_ROWS, MAX_ROWS),
        min_split=_count_rows(settings.min_samples_split, n_rows),
        min_leaf=_count_rows(settings.min_samples_leaf, n_rows),
        bootstrap=data.bootstrap,
        bag=data.bootstrap.fingerprint(data.matrix, y, data.tree_weights),
        seed=seed,
        kernel=forced_kernel(),
    )


def _count_rows(value: float, n_rows: int) -> int:
    return min(int(value), MAX_ROWS) if isinstance(value, Integral) else math.ceil(value * n_rows)


def for_shrunk_trees(
    plan: TreePlan, settings: Settings, data: TrainingSet, stacking: Stacking | None
) -> TreePlan:
    """The plan of trees that will be shrunk: by `stacking`, or by one that is not yet known.

    They skip the nodes that would not help.
    """
    plan, n_rows = replace(plan, stacking=stacking), len(data.target)
    if not settings.skip_small_nodes:
        return plan
    smallest = (n_rows / 1000) ** _SMALLEST_POWER
    if data.target.n_classes:
        smallest /= 2  # a class's nodes soon become pure, and stop by themselves
    else:
        smallest = max(smallest, min(_SMALLEST_FOR_A_NUMBER, n_rows / 200))
    if stacking:
        # A node smaller than the shrinkage keeps under half of its step, and its children less
        # still. But the nodes that the pooled importances come from are always grown.
        erased = min(stacking.shrinkage, SMALLEST_POOLED_SHARE * n_rows)
        smallest = max(smallest, erased, stacking.smallest_split)
    return replace(plan, min_split=max(plan.min_split, math.floor(smallest)))
