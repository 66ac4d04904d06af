"""What must stay the same when trees are added to a fitted forest."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.selection import read_categorical, read_signs
from .._data.table import Table
from .._model.model import Model
from .._warnings import warn
from .settings import Settings


def lasting_settings(settings: Settings, table: Table) -> dict[str, Any]:
    """Those that a model does not show by itself, in a form that can be stored and compared."""
    columns = table.labels, table.shape[1]
    listed = read_categorical(settings.categorical_features, *columns)
    return {
        "categorical_features": None if listed is None else sorted(listed),
        "monotonic_cst": read_signs(settings.monotonic_cst, *columns),
        "main_effects": bool(settings.main_effects),
        "pair_tables": bool(settings.pair_tables),
    }


def check_warm_start(
    settings: Settings,
    asked: dict[str, Any],
    earlier: Model,
    sides: list[NDArray[np.int32]],
) -> None:
    if earlier.forest.tally.is_dropped:
        raise ValueError("warm_start cannot add trees to a copy from without_importances().")
    unchanged = {name: earlier.asked.get(name, value) == value for name, value in asked.items()}
    effects, scale = earlier.additive, earlier.target_scale
    # A part that the model never had may be switched off.
    unchanged["main_effects"] |= not (settings.main_effects or effects)
    unchanged["pair_tables"] |= not (settings.pair_tables or (effects and effects.tables))
    unchanged |= {
        "pairs": _has_sides(earlier, sides),
        "split": (settings.split == "quadrant") == earlier.forest.trees.quadrant,
        "standardize": settings.standardize == earlier.standardize,
        "smoothing": settings.smoothing
        in ("auto", earlier.stacking.shrinkage if earlier.stacking else 0),
        "criterion": scale is None or scale.criterion == settings.criterion,
    }
    for name, same in unchanged.items():
        if not same:
            raise ValueError(f"With warm_start, {name} must stay as it was in the first fit.")
    n_trees = len(earlier.forest)
    if settings.n_estimators < n_trees:
        raise ValueError(f"With warm_start, n_estimators must be at least the {n_trees} fitted.")
    if settings.n_estimators == n_trees:
        warn("With warm_start, no trees are added until n_estimators grows.")


def _has_sides(model: Model, sides: list[NDArray[np.int32]]) -> bool:
    space = model.space
    if space.one_group:
        return len(sides) == 1
    sizes = [space.n_left, space.n_right]
    if list(map(len, sides)) != sizes:
        return False
    places = np.split(space.places, np.cumsum(sizes[:-1]).astype(int))
    order = np.concatenate([side[at] for side, at in zip(sides, places, strict=True)])
    return np.array_equal(order, model.encoding.order)
