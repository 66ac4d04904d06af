"""The stored form of a model: one flat dict of arrays and plain values.

Nothing stored names one of our classes or their fields, so those are free to change. To change
what is stored, edit `SCHEMA` and add a step to `migrations.py`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.alignment import aligned
from .._core.scorer import KERNEL_LANES
from .._data.levels import Levels
from .._data.table import Layout
from .._encoding.categories import Categories
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.tally import DRAWS, HEAVIEST_TREE, Tally
from .forest import Forest
from .leaves import SHARE, Leaves
from .model import Model
from .soundness import is_array, require, within
from .trees import NODE, Trees

# Each entry's type, or an array's dtype and number of axes.
SCHEMA: dict[str, Any] = {
    "n_outputs": int,
    "standardize": bool,
    "seed": int,
    "column_labels": list | None,
    "text_columns": list,
    "empty_columns": list,
    "n_left": int,
    "n_right": int,
    "one_group": bool,
    "slot_places": (np.int32, 1),
    "slot_columns": (np.int32, 1),
    "slot_scales": (np.float64, 2),
    "gap_slots": (np.int32, 1),
    "gap_shares": (np.float64, 1),
    "categories": list,  # of CATEGORIES
    "quadrant": bool,
    "nodes": (NODE, 1),
    "node_start": (np.int64, 1),
    "shares": (SHARE, 1),
    "share_start": (np.int64, 1),
    "tree_weights": (np.float64, 1),
    "tree_bags": (np.int64, 1),
    "gains": (np.int64, 1),
    "paper_sums": (np.int64, 2),
    "pooled_sums": (np.int64, 2),
    "logs": list,  # of (draws, values, tree weight)
    "logged_bytes": int,
    "levels": int,
}
CATEGORIES: dict[str, Any] = {
    "column": int,
    "levels": list,
    "rare_share": float,
    "n_indicators": int,
    "directions": (np.float64, 2),
    "partners": (np.int32, 1),
    "priors": (np.float64, 1),
    "values": (np.float64, 2),
    "gains": (np.float64, 1),
}


def write_model(model: Model) -> dict[str, Any]:
    space, encoding, forest = model.space, model.encoding, model.forest
    return {
        "n_outputs": model.n_outputs,
        "standardize": model.standardize,
        "seed": model.seed,
        "column_labels": model.layout.labels,
        "text_columns": model.layout.text_columns,
        "empty_columns": model.layout.empty_columns,
        "n_left": space.n_left,
        "n_right": space.n_right,
        "one_group": space.one_group,
        "slot_places": space.places,
        "slot_columns": encoding.order,
        "slot_scales": encoding.scales,
        "gap_slots": encoding.gap_slots,
        "gap_shares": encoding.gap_shares,
        "categories": [_write_categories(each) for each in encoding.categories],
        "quadrant": forest.trees.quadrant,
        "nodes": forest.trees.nodes,
        "node_start": forest.trees.node_start,
        "shares": forest.leaves.shares,
        "share_start": forest.leaves.share_start,
        "tree_weights": forest.weights,
        "tree_bags": forest.bags,
        "gains": forest.gains,
        "paper_sums": forest.tally.paper,
        "pooled_sums": forest.tally.pooled,
        "logs": forest.tally.logs,
        "logged_bytes": forest.tally.logged_bytes,
        "levels": forest.tally.levels,
    }


def _write_categories(each: Categories) -> dict[str, Any]:
    return {
        "column": each.column,
        "levels": each.levels.spellings,
        "rare_share": each.levels.rare_share,
        "n_indicators": each.n_indicators,
        "directions": each.directions,
        "partners": each.partners,
        "priors": each.priors,
        "values": each.values,
        "gains": each.gains,
    }


def _read_categories(stored: Any) -> Categories:
    column, spellings, rare_share, *views = _conforming(stored, CATEGORIES).values()
    return Categories(column, Levels(spellings, rare_share), *views)


def read_model(stored: Any, n_columns: int, n_outputs: int) -> Model:
    """Rebuild a model, and check every index that compiled code will trust."""
    stored = _conforming(aligned(stored), SCHEMA)

    def get(*keys: str) -> list[Any]:
        return [stored[key] for key in keys]

    space = PairSpace(*get("n_left", "n_right", "one_group", "slot_places"))
    categories = list(map(_read_categories, stored["categories"]))
    encoding = Encoding(*get("slot_columns", "slot_scales", "gap_slots", "gap_shares"), categories)
    trees = Trees(*get("quadrant", "nodes", "node_start"))
    leaves = Leaves(*get("shares", "share_start"))
    tally = Tally(
        space.n_pairs, *get("paper_sums", "pooled_sums", "logs", "logged_bytes", "levels")
    )
    forest = Forest(trees, leaves, *get("tree_weights", "tree_bags", "gains"), tally)

    require(stored["n_outputs"] == n_outputs, "number of classes")
    _check_encoding(encoding, space, n_columns)
    trees.check(len(encoding.owners))
    leaves.check(trees.n_leaves, n_outputs)
    require(forest.weights.shape == forest.bags.shape == (len(trees),), "tree weights")
    _check_tally(tally)
    layout = Layout(n_columns, *get("column_labels", "text_columns", "empty_columns"))
    return Model(n_outputs, stored["standardize"], stored["seed"], layout, space, encoding, forest)


def _conforming(stored: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """`stored`, in the order of `schema`, if it has the entries and types that are listed there."""
    require(isinstance(stored, dict) and stored.keys() == schema.keys(), "entries")
    for key, kind in schema.items():
        value = stored[key]
        require(is_array(value, *kind) if type(kind) is tuple else isinstance(value, kind), key)
    return {key: stored[key] for key in schema}


def _check_encoding(encoding: Encoding, space: PairSpace, n_columns: int) -> None:
    n_slots = space.right_start + space.n_right
    require(within(encoding.order, n_columns), "columns")
    require(len(encoding.order) == len(space.places) == n_slots, "number of columns")
    require(encoding.scales.shape == (n_slots, 3) and np.isfinite(encoding.scales).all(), "scales")
    require(within(encoding.gap_slots, n_slots), "columns with missing values")
    for each in encoding.categories:
        require(each.values.shape == (len(each.levels) + 1, len(each.gains)), "categories")


def _check_tally(tally: Tally) -> None:
    n_pairs = tally.n_pairs
    require(tally.paper.shape == tally.pooled.shape in ((0, 3), (n_pairs, 3)), "sums")
    for draws, values, weight in tally.logs:
        require(is_array(draws, DRAWS, 1) and is_array(values, np.float32, 1), "log")
        require(
            within(draws["first"], n_pairs) and within(draws["length"], KERNEL_LANES + 1), "log"
        )
        require(len(values) == np.sum(draws["length"] * (1 + (draws["share"] != 0))), "log")
        # Larger numbers would overflow the fixed-point sums.
        require(np.all((draws["share"] >= 0) & (draws["share"] <= 1)), "log")
        require(np.all(np.abs(values) < 1000) and 1 <= weight <= HEAVIEST_TREE, "log")
