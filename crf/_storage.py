"""The stored form of a forest: plain dicts, lists and arrays, under a format version.

Nothing here names one of our classes, so they can change while old files still open.
"""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ._alignment import aligned
from ._categories import Categories
from ._columns import Columns
from ._forest import Forest
from ._growth import HEAVIEST_TREE, Grown
from ._pairs import PairSpace
from ._tally import DRAWS, Tally
from ._tree import Trees, is_array, require, within

FORMAT_VERSION = 1


def check_version(version: Any, newest: int, what: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"The stored {what} is corrupt: it has no format version.")
    if version > newest:
        raise ValueError(
            f"This {what} was stored in format {version} by a newer release; this one reads up "
            f"to format {newest}. Upgrade composite-random-forest."
        )


def to_plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return list(map(to_plain, value))
    return value


def forest_from_plain(state: Any, n_columns: int, n_classes: int) -> Forest:
    """Rebuild a forest, and check every index that compiled code will trust."""
    state = aligned(state)
    try:
        columns, grown = state["columns"], state["grown"]
        categories = [Categories(**each) for each in columns["categories"]]
        parts = {
            "space": PairSpace(**state["space"]),
            "columns": Columns(**columns | {"categories": categories}),
            "grown": Grown(
                **grown | {"trees": Trees(**grown["trees"]), "tally": Tally(**grown["tally"])}
            ),
        }
        forest = Forest(**state | parts)
        require(forest.n_classes == n_classes, "number of classes")
        _check_columns(forest.columns, forest.space, n_columns)
        forest.grown.trees.check(len(forest.columns.owners), n_classes)
        require(forest.grown.weights.shape == (len(forest.grown.trees),), "tree weights")
        _check_tally(forest.grown.tally, forest.space.n_pairs)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"The stored forest is corrupt: {error!r}.") from error
    return forest


def _check_columns(columns: Columns, space: PairSpace, n_columns: int) -> None:
    n_slots = space.right_start + space.n_right
    require(is_array(columns.order, np.int32, 1) and within(columns.order, n_columns), "columns")
    require(len(columns.order) == len(space.places) == n_slots, "number of columns")
    require(is_array(columns.scales, np.float64, 2), "scales")
    require(columns.scales.shape == (n_slots, 3) and np.isfinite(columns.scales).all(), "scales")
    require(within(columns.gap_slots, n_slots), "columns with missing values")
    for each in columns.categories:
        require(each.values.shape == (len(each.levels) + 1, len(each.gains)), "categories")


def _check_tally(tally: Tally, n_pairs: int) -> None:
    require(tally.n_pairs == n_pairs, "number of pairs")
    require(is_array(tally.paper, np.int64, 2) and is_array(tally.pooled, np.int64, 2), "sums")
    require(tally.paper.shape == tally.pooled.shape in ((0, 3), (n_pairs, 3)), "sums")
    for draws, values, weight in tally.logs:
        require(is_array(draws, DRAWS, 1) and is_array(values, np.float32, 1), "log")
        require(within(draws["first"], n_pairs) and within(draws["length"], 9), "log")
        require(len(values) == np.sum(draws["length"] * (1 + (draws["share"] != 0))), "log")
        # Larger numbers would overflow the fixed-point sums.
        require(np.all((draws["share"] >= 0) & (draws["share"] <= 1)), "log")
        require(np.all(np.abs(values) < 1000) and 1 <= weight <= HEAVIEST_TREE, "log")
