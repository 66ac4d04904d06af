"""From settings and a table to a model."""

from __future__ import annotations

import math
import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._core.scorer import forced_kernel
from .._data.reading import MAX_ROWS
from .._data.selection import read_groups
from .._data.table import Table
from .._data.weights import apply_class_weight, read_sample_weight
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace, shuffle_groups
from .._model.model import Model
from .blocks import grow_forest
from .bootstrap import Bootstrap, relative
from .growth import TreePlan, tree_seeds
from .offers import interacting_slots
from .settings import Settings


def train_model(
    settings: Settings,
    table: Table,
    classes: NDArray[Any],
    y: NDArray[np.int32],
    sample_weight: Any,
    earlier: Model | None,
) -> tuple[Model, NDArray[np.float64] | None]:
    """The model, and its out-of-bag votes if `settings` asks for them."""
    weights = read_sample_weight(sample_weight, len(y))
    drawn = _uses_bootstrap(settings, weights)
    per_tree = drawn and settings.class_weight == "balanced_subsample"
    weights = apply_class_weight(None if per_tree else settings.class_weight, classes, y, weights)
    kept = weights > 0
    train, y, weights = (
        (table, y, weights) if kept.all() else (table.take(kept), y[kept], weights[kept])
    )
    bootstrap = Bootstrap(_n_draws(settings.max_samples, weights) if drawn else 0, per_tree)

    if earlier is None:
        seed = int(check_random_state(settings.random_state).randint(2**63, dtype=np.int64))
    else:
        seed = earlier.seed
    groups = read_groups(settings.pairs, table)
    space, order = shuffle_groups(groups, seed)
    n_candidates = space.n_candidates(settings.max_pairs)
    if earlier is None:
        encoding = Encoding.learn(train, order, y, settings.standardize)
    else:
        _check_warm_start(settings, earlier, space, order)
        encoding = earlier.encoding
    matrix = encoding.matrix(train, y, seed)
    plan = TreePlan(
        space=space,
        views=encoding.views(),
        offers=interacting_slots(settings, train, y, groups, order, seed),
        n_candidates=n_candidates,
        quadrant=settings.split == "quadrant",
        radius_prior=float(settings.radius_prior),
        max_node_samples=min(settings.max_node_samples or 0, MAX_ROWS),
        max_depth=min(settings.max_depth or MAX_ROWS, MAX_ROWS),
        min_split=_n_rows(settings.min_samples_split, len(y)),
        min_leaf=_n_rows(settings.min_samples_leaf, len(y)),
        bootstrap=bootstrap,
        seed=seed,
        kernel=forced_kernel(),
    )

    row_weights = relative(weights)
    forest = grow_forest((matrix, y, row_weights), plan, settings, earlier and earlier.forest)
    heading = len(classes), bool(settings.standardize), seed, table.labels, sorted(table.text)
    model = Model(*heading, space, encoding, forest)
    if not settings.oob_score:
        return model, None
    votes, seen = np.zeros((len(kept), len(classes))), np.zeros((len(y), len(classes)))
    for number in range(len(forest)):
        unseen = bootstrap.row_weights(y, row_weights, tree_seeds(seed, number)[0]) == 0
        tree, leaves = forest.tree(number)
        leaves.add(tree, matrix, seen, np.flatnonzero(unseen).astype(np.int32))
    votes[kept] = seen
    if not kept.all():
        votes[~kept] = model.probabilities(table.take(~kept), settings.n_jobs)
    return model, votes


def _uses_bootstrap(settings: Settings, weights: NDArray[np.float64]) -> bool:
    needed = bool(settings.oob_score) or settings.max_samples is not None
    if needed and not settings.bootstrap:
        name = "oob_score" if settings.oob_score else "max_samples"
        raise ValueError(f"{name} needs a bootstrap: set bootstrap to True or 'auto'.")
    if settings.bootstrap != "auto":
        return bool(settings.bootstrap)
    # A full tree that sees every row fits them all, and so would ignore their weights.
    return needed or settings.class_weight is not None or bool(np.ptp(weights[weights > 0]))


def _n_draws(max_samples: float | None, weights: NDArray[np.float64]) -> int:
    if max_samples is None:
        return len(weights)
    count = max_samples if isinstance(max_samples, Integral) else max_samples * weights.sum()
    if count > 2**40:
        raise ValueError(f"max_samples asks for {count:.3g} draws a tree; the limit is 2**40.")
    if count < min(10, len(weights) / 100) and not isinstance(max_samples, Integral):
        warnings.warn(
            f"max_samples={max_samples} of a total weight of {weights.sum():.3g} is very few "
            "rows a tree. Give max_samples as a count.",
            UserWarning,
            stacklevel=4,
        )
    return max(1, int(count))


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
    }
    for name, same in unchanged.items():
        if not same:
            raise ValueError(f"With warm_start, {name} must stay as it was in the first fit.")
    n_trees = len(earlier.forest.trees)
    if settings.n_estimators < n_trees:
        raise ValueError(f"With warm_start, n_estimators must be at least the {n_trees} fitted.")
    if settings.n_estimators == n_trees:
        warnings.warn(
            "With warm_start, no trees are added until n_estimators grows.",
            UserWarning,
            stacklevel=4,
        )
