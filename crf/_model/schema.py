"""The stored form of a model: one flat dict of arrays and plain values.

Nothing stored names one of our classes or their fields, so those are free to change. To change
what is stored, edit `SCHEMA` and add a step to `migrations.py`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.alignment import aligned
from .._data.levels import Levels
from .._data.table import Layout
from .._data.targets import TargetScale
from .._encoding.categories import Categories
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.tally import Tally
from .._main_effects.effects import MainEffects
from .._main_effects.terms import Terms
from .audit import check_model
from .forest import Forest
from .leaves import ENTRY, Leaves
from .model import Model
from .smoothing import Smoothing
from .soundness import is_array, require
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
    "leaf_entries": (ENTRY, 1),
    "leaf_starts": (np.int64, 1),
    "tree_weights": (np.float64, 1),
    "tree_bags": (np.int64, 1),
    "gains": (np.int64, 1),
    "alone": (np.int64, 2),
    "paper_sums": (np.int64, 2),
    "pooled_sums": (np.int64, 2),
    "logs": list,  # of (draws, values, tree weight)
    "logged_bytes": int,
    "levels": int,
    "smoothing": dict | None,  # SMOOTHING
    "main_effects": dict | None,  # MAIN_EFFECTS
    "target_scale": list | None,  # centre, spread and shift
}
SMOOTHING: dict[str, Any] = {
    "amount": float,
    "priors": (np.float64, 1),
    "tree_weight": float,
    "effect_weight": float,
    "baseline_weight": float,
    "bias": (np.float64, 1),
}
MAIN_EFFECTS: dict[str, Any] = {
    "columns": (np.int32, 1),
    "knots": (np.float32, 1),
    "starts": (np.int64, 1),
    "values": (np.float64, 2),
    "intercepts": (np.float64, 1),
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
    space, encoding, forest, scale = model.space, model.encoding, model.forest, model.target_scale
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
        "leaf_entries": forest.leaves.entries,
        "leaf_starts": forest.leaves.starts,
        "tree_weights": forest.weights,
        "tree_bags": forest.bags,
        "gains": forest.gains,
        "alone": forest.alone,
        "paper_sums": forest.tally.paper,
        "pooled_sums": forest.tally.pooled,
        "logs": forest.tally.logs,
        "logged_bytes": forest.tally.logged_bytes,
        "levels": forest.tally.levels,
        "smoothing": model.smoothing and _write_smoothing(model.smoothing),
        "main_effects": model.main_effects and _write_main_effects(model.main_effects),
        "target_scale": scale and [scale.centre, scale.spread, scale.shift],
    }


def _write_smoothing(each: Smoothing) -> dict[str, Any]:
    weights = each.tree_weight, each.effect_weight, each.baseline_weight
    return dict(zip(SMOOTHING, (each.amount, each.priors, *weights, each.bias), strict=True))


def _write_main_effects(each: MainEffects) -> dict[str, Any]:
    terms = each.terms.columns, each.terms.knots, each.terms.starts
    return dict(zip(MAIN_EFFECTS, (*terms, each.values, each.intercepts), strict=True))


def _read_main_effects(stored: Any) -> MainEffects:
    *terms, values, intercepts = _conforming(stored, MAIN_EFFECTS).values()
    return MainEffects(Terms(*terms), values, intercepts)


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
    order, scales, gaps, shares = get("slot_columns", "slot_scales", "gap_slots", "gap_shares")
    encoding = Encoding(order, scales, gaps, shares, categories)
    trees = Trees(*get("quadrant", "nodes", "node_start"))
    leaves = Leaves(*get("leaf_entries", "leaf_starts"))
    tally = Tally(
        space.n_pairs, *get("paper_sums", "pooled_sums", "logs", "logged_bytes", "levels")
    )
    weights, bags, gains, alone = get("tree_weights", "tree_bags", "gains", "alone")
    smoothing, effects, scale = get("smoothing", "main_effects", "target_scale")
    model = Model(
        stored["n_outputs"],
        stored["standardize"],
        stored["seed"],
        Layout(n_columns, *get("column_labels", "text_columns", "empty_columns")),
        space,
        encoding,
        Forest(trees, leaves, weights, bags, gains, alone, tally),
        None if smoothing is None else Smoothing(*_conforming(smoothing, SMOOTHING).values()),
        None if effects is None else _read_main_effects(effects),
        None if scale is None else TargetScale(*scale),
    )
    require(model.n_outputs == n_outputs, "number of classes")
    check_model(model)
    return model


def _conforming(stored: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """`stored`, in the order of `schema`, if it has the entries and types that are listed there."""
    require(isinstance(stored, dict) and stored.keys() == schema.keys(), "entries")
    for key, kind in schema.items():
        value = stored[key]
        require(is_array(value, *kind) if type(kind) is tuple else isinstance(value, kind), key)
    return {key: stored[key] for key in schema}
