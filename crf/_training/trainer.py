"""From settings and a table to a model."""

from __future__ import annotations

import math
import warnings
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._core.scorer import forced_kernel
from .._data.reading import MAX_ROWS
from .._data.selection import read_groups
from .._data.table import Layout, Table
from .._data.targets import Target, TargetScale
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace, shuffle_groups
from .._model.model import Model
from .blocks import grow_forest
from .bootstrap import Bootstrap, relative
from .growth import Sample, TreePlan
from .out_of_bag import out_of_bag_outputs
from .settings import Settings
from .tuning import tune


def train_model(
    settings: Settings,
    table: Table,
    target: Target,
    weights: NDArray[np.float64],
    earlier: Model | None,
    target_scale: TargetScale | None = None,
) -> tuple[Model, NDArray[np.float64] | None]:
    """The model and, if `settings` asks, its out-of-bag outputs: NaN where there is none."""
    kept = weights > 0
    train = table
    if not kept.all():
        train, target, weights = table.take(kept), target.take(kept), weights[kept]
    bootstrap = Bootstrap.choose(settings, weights)
    row_weights = relative(weights)

    if earlier is None:
        seed = int(check_random_state(settings.random_state).randint(2**63, dtype=np.int64))
    else:
        seed = earlier.seed
    groups = read_groups(settings.pairs, table)
    space, order = shuffle_groups(groups, seed)
    n_candidates = space.n_candidates(settings.max_pairs)
    if earlier is None:
        layout = Layout.of(table)
        encoding = Encoding.learn(train, order, target, row_weights, settings.standardize)
    else:
        _check_warm_start(settings, earlier, space, order)
        layout, encoding = earlier.layout, earlier.encoding
    matrix = encoding.training_matrix(train, target, row_weights, seed)
    by_target = np.argsort(target.values, kind="stable").astype(np.int32)
    sample = Sample(matrix, target.values, row_weights, by_target)
    plan = TreePlan(
        space=space,
        views=encoding.views(),
        offers=[],
        n_candidates=n_candidates,
        quadrant=settings.split == "quadrant",
        radius_prior=float(settings.radius_prior),
        max_node_samples=min(settings.max_node_samples or 0, MAX_ROWS),
        max_depth=min(settings.max_depth or MAX_ROWS, MAX_ROWS),
        min_split=_n_rows(settings.min_samples_split, len(target)),
        min_leaf=_n_rows(settings.min_samples_leaf, len(target)),
        bootstrap=bootstrap,
        bag=bootstrap.fingerprint(matrix, target.values, row_weights),
        seed=seed,
        kernel=forced_kernel(),
    )
    tuning = tune(settings, train, target, sample, encoding, groups, plan, earlier)
    forest = grow_forest(
        sample, tuning.baselines, tuning.plan, settings, earlier.forest if earlier else None
    )
    model = Model(
        n_outputs=target.n_outputs,
        standardize=bool(settings.standardize),
        seed=seed,
        layout=layout,
        space=space,
        encoding=encoding,
        forest=forest,
        smoothing=tuning.plan.smoothing,
        main_effects=tuning.main_effects,
        target_scale=target_scale,
    )
    if not settings.oob_score:
        return model, None

    outputs = np.full((len(kept), target.n_outputs), np.nan)
    outputs[kept] = out_of_bag_outputs(model, sample, tuning)
    if not kept.all() and np.all(forest.bags == plan.bag):
        outputs[~kept] = model.outputs(table.take(~kept), settings.n_jobs)
    return model, outputs


def _n_rows(value: float, n_rows: int) -> int:
    return min(int(value), MAX_ROWS) if isinstance(value, Integral) else math.ceil(value * n_rows)


def _check_warm_start(
    settings: Settings, earlier: Model, space: PairSpace, order: NDArray[np.int32]
) -> None:
    unchanged = {
        "pairs": space.n_left == earlier.space.n_left
        and np.array_equal(order, earlier.encoding.order),
        "split": (settings.split == "quadrant") == earlier.forest.trees.quadrant,
        "standardize": settings.standardize == earlier.standardize,
        "smoothing": settings.smoothing
        in ("auto", earlier.smoothing.amount if earlier.smoothing else 0),
        "main_effects": settings.main_effects or earlier.main_effects is None,
    }
    for name, same in unchanged.items():
        if not same:
            raise ValueError(f"With warm_start, {name} must stay as it was in the first fit.")
    n_trees = len(earlier.forest)
    if settings.n_estimators < n_trees:
        raise ValueError(f"With warm_start, n_estimators must be at least the {n_trees} fitted.")
    if settings.n_estimators == n_trees:
        warnings.warn(
            "With warm_start, no trees are added until n_estimators grows.",
            UserWarning,
            stacklevel=4,
        )
