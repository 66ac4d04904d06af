"""Turn the settings into the plan of a tree, and the training set into what trees grow on."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral

import numpy as np
from scipy import sparse

from .._core.scorer import forced_kernel
from .._core.tally import SMALLEST_POOLED_SHARE
from .._data.reading import MAX_ROWS
from .._data.targets import stable_order
from .._data.weights import effective_rows
from .._encoding.dense import is_mostly_zeros
from .._encoding.pairs import PairSpace
from .._model.favoured import Cuts, Favoured
from .._model.screened import ScreenedPairs
from .._model.stacking import Stacking
from .favoured import FeatureLists
from .growth import Sample, TreePlan
from .rows import TrainingSet
from .settings import Settings

# The smallest node that is split grows as this power of the thousands of rows. A lower power gains
# a point of R squared on the smoothest large tables, and takes their models past 15 MB.
_SMALLEST_POWER = 0.7
_SMALLEST_FOR_A_NUMBER = 8  # rows; 2 takes twice as long, for 0.05 points on the real-table suite
# A thinned tree keeps this many rows in all, and in the smallest node that it splits. With fewer it
# grows faster, but misses rare categories and the fine detail of a clean table.
_FEWEST_IN_A_TREE, _FEWEST_IN_A_NODE = 2**17, 16
_QUICK_SHARE = 1 / 16  # of the rows; a larger one is faster, and costs accuracy on small tables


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
        patterns = screened.patterns(
            data.encoding, data.table, data.matrix, data.folds, data.n_jobs
        )
        screened_features = screened.features(data.encoding)
    order = stable_order(y)
    is_sparse = settings.smoothing != 0 and space.one_group and is_mostly_zeros(data.matrix)
    matrix = sparse.csr_array(data.matrix) if is_sparse else data.matrix
    groups = [data.copies] if data.has_users_groups else []
    sample = Sample(matrix, y, data.tree_weights, order, data.copies, patterns)
    return sample, TreePlan(
        space=space,
        features=data.encoding.features(),
        screened=screened_features,
        n_trees=settings.n_estimators,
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
        bag=data.bootstrap.fingerprint(data.matrix, y, data.tree_weights, *groups),
        seed=seed,
        kernel=forced_kernel(),
        is_sparse=is_sparse,
    )


def _count_rows(value: float, n_rows: int) -> int:
    return min(int(value), MAX_ROWS) if isinstance(value, Integral) else math.ceil(value * n_rows)


def for_shrunk_trees(
    plan: TreePlan,
    settings: Settings,
    data: TrainingSet,
    stacking: Stacking | None,
) -> TreePlan:
    """The plan of trees that will be shrunk: by `stacking`, or by one that is not yet known.

    They skip the nodes that would not help, and spend little on those that help little.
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
    thinning = _thinning(plan, data, smallest) if stacking else 1
    return replace(
        plan,
        split_floor=math.floor(smallest / thinning),
        thinning=thinning,
        quick_share=0 if plan.quadrant else _QUICK_SHARE,
    )


def with_favoured(plan: TreePlan, favoured: Favoured, lists: FeatureLists) -> TreePlan:
    """The plan of line trees that have heard from the main effects."""
    if plan.quadrant:
        return plan
    if not plan.exact_cuts:
        favoured = replace(favoured, steps=Cuts())
    if plan.max_depth < MAX_ROWS:  # the segments would use up the depth that the user allows
        favoured = replace(favoured, segments=Cuts())
    return replace(plan, favoured=favoured, quick_features=lists.of(favoured))


def _thinning(plan: TreePlan, data: TrainingSet, smallest: float) -> int:
    """Where even the smallest nodes have rows to spare, each tree takes one row in so many.

    The forest still averages all rows. The user's limits hold among each tree's own. Validation
    trees are too few to average that noise out, and would ask for too much shrinkage.
    """
    n_effective = effective_rows(data.weights)
    n_in_a_tree = min(n_effective, plan.bootstrap.n_draws or n_effective)
    in_a_node = max(_FEWEST_IN_A_NODE, plan.min_split, 2 * plan.min_leaf)
    return max(int(min(smallest / in_a_node, n_in_a_tree / _FEWEST_IN_A_TREE)), 1)
