"""The stored form of a model: one flat dict of arrays and plain values.

Nothing stored names one of our classes or their fields, so those are free to change. To change
what is stored, edit `SCHEMA` and add a step to `migrations.py`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._additive.model import AdditiveModel, PairTable
from .._additive.terms import Terms
from .._core.alignment import aligned
from .._data.levels import Levels
from .._data.table import Layout
from .._data.targets import TargetScale
from .._encoding.categories import Categories
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.tally import Tally
from .audit import check_model
from .errors import ErrorModel
from .forest import Forest
from .model import Model
from .packing import pack_leaves, pack_trees, unpack_leaves, unpack_trees
from .screened import ScreenedPairs
from .soundness import is_array, require
from .stacking import Stacking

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
    "nodes": dict,
    "node_start": (np.int64, 1),
    "leaves": dict,
    "tree_weights": (np.float64, 1),
    "tree_bags": (np.int64, 1),
    "gains": (np.int64, 1),
    "alone": (np.int64, 2),
    "screened_sums": (np.int64, 2),
    "paper_sums": (np.int64, 2),
    "pooled_sums": (np.int64, 2),
    "logs": list,  # of (draws, values, tree weight)
    "logged_bytes": int,
    "levels": int,
    "without_importances": bool,
    "smoothing": dict | None,  # SMOOTHING
    "main_effects": dict | None,  # MAIN_EFFECTS
    "screened": dict | None,  # SCREENED
    "target_scale": dict | None,  # TARGET_SCALE
    "errors": dict | None,  # ERRORS
    "asked": dict,
}
TARGET_SCALE: dict[str, Any] = {
    **dict.fromkeys(("centre", "spread", "shift", "low", "high"), float),
    "criterion": str,
}
ERRORS: dict[str, Any] = {"log_sizes": dict, "shape": (np.float64, 1)}
PAIR_TABLE: dict[str, Any] = {
    "term_a": int,
    "term_b": int,
    "edges_a": (np.float32, 1),
    "edges_b": (np.float32, 1),
    "values": (np.float32, 3),
}
SMOOTHING: dict[str, Any] = {
    "amount": float,
    "priors": (np.float64, 1),
    "tree_weight": float,
    "effect_weight": float,
    "baseline_weight": float,
    "bias": (np.float64, 1),
    "smallest_split": int,
    "floor": float,
    "correction": float,
}
TERMS: dict[str, Any] = {
    "columns": (np.int32, 1),
    "knots": (np.float32, 1),
    "starts": (np.int64, 1),
}
SCREENED: dict[str, Any] = {**TERMS, "tables": list}  # of PAIR_TABLE
MAIN_EFFECTS: dict[str, Any] = {
    **TERMS,
    "values": (np.float64, 2),
    "intercepts": (np.float64, 1),
    "tables": list,  # of PAIR_TABLE
}
CATEGORIES: dict[str, Any] = {
    "column": int,
    "levels": list,
    "rare_share": float,
    "ranks": list,
    "n_indicators": int,
    "directions": (np.float64, 2),
    "priors": (np.float64, 1),
    "values": (np.float64, 2),
    "gains": (np.float64, 1),
}


def write_model(model: Model) -> dict[str, Any]:
    stacking = model.stacking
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
        "gap_slots": encoding.missing_slots,
        "gap_shares": encoding.missing_shares,
        "categories": [_write_categories(each) for each in encoding.categories],
        "quadrant": forest.trees.quadrant,
        "nodes": pack_trees(forest.trees),
        "node_start": forest.trees.node_start,
        "leaves": pack_leaves(forest.leaves),
        "tree_weights": forest.weights,
        "tree_bags": forest.bags,
        "gains": forest.gains,
        "alone": forest.alone,
        "screened_sums": forest.screened,
        "paper_sums": forest.tally.paper,
        "pooled_sums": forest.tally.pooled,
        "logs": forest.tally.logs,
        "logged_bytes": forest.tally.logged_bytes,
        "levels": forest.tally.node_means,
        "without_importances": forest.tally.is_dropped,
        "smoothing": stacking and dict(zip(SMOOTHING, vars(stacking).values(), strict=True)),
        "main_effects": model.additive and _write_main_effects(model.additive),
        "screened": model.screened and _write_terms_and_tables(model.screened),
        "target_scale": scale and {key: getattr(scale, key) for key in TARGET_SCALE},
        "errors": model.errors and _write_errors(model.errors),
        "asked": model.asked,
    }


def _write_errors(each: ErrorModel) -> dict[str, Any]:
    return {"log_sizes": _write_main_effects(each.log_sizes), "shape": each.shape}


def _read_errors(stored: Any) -> ErrorModel:
    log_sizes, shape = _conforming(stored, ERRORS).values()
    return ErrorModel(_read_main_effects(log_sizes), shape)


def _write_terms_and_tables(part: AdditiveModel | ScreenedPairs) -> dict[str, Any]:
    tables = [
        dict(zip(PAIR_TABLE, (*each.terms, *each.edges, each.values), strict=True))
        for each in part.tables
    ]
    return dict(zip(TERMS, vars(part.terms).values(), strict=True)) | {"tables": tables}


def _write_main_effects(each: AdditiveModel) -> dict[str, Any]:
    return _write_terms_and_tables(each) | {"values": each.values, "intercepts": each.intercepts}


def _read_screened(stored: Any) -> ScreenedPairs:
    *terms, tables = _conforming(stored, SCREENED).values()
    return ScreenedPairs(Terms(*terms), list(map(_read_pair_table, tables)))


def _read_main_effects(stored: Any) -> AdditiveModel:
    *terms, values, intercepts, tables = _conforming(stored, MAIN_EFFECTS).values()
    return AdditiveModel(Terms(*terms), values, intercepts, list(map(_read_pair_table, tables)))


def _read_pair_table(stored: Any) -> PairTable:
    a, b, edges_a, edges_b, values = _conforming(stored, PAIR_TABLE).values()
    return PairTable((a, b), (edges_a, edges_b), values)


def _write_categories(each: Categories) -> dict[str, Any]:
    return {
        "column": each.column,
        "levels": each.levels.spellings,
        "rare_share": each.levels.rare_share,
        "ranks": each.levels.ranks,
        "n_indicators": each.n_indicators,
        "directions": each.directions,
        "priors": each.priors,
        "values": each.values,
        "gains": each.factors,
    }


def _read_categories(stored: Any) -> Categories:
    column, spellings, rare_share, ranks, *views = _conforming(stored, CATEGORIES).values()
    return Categories(column, Levels(spellings, rare_share, ranks), *views)


def read_model(stored: Any, n_columns: int, n_outputs: int) -> Model:
    """Rebuild a model, and check every index that compiled code will trust."""
    stored = _conforming(aligned(stored), SCHEMA)

    def get(*keys: str) -> list[Any]:
        return [stored[key] for key in keys]

    space = PairSpace(*get("n_left", "n_right", "one_group", "slot_places"))
    categories = list(map(_read_categories, stored["categories"]))
    order, scales, gaps, shares = get("slot_columns", "slot_scales", "gap_slots", "gap_shares")
    encoding = Encoding(order, scales, gaps, shares, categories)
    trees = unpack_trees(*get("quadrant", "nodes", "node_start"))
    leaves = unpack_leaves(stored["leaves"], trees.n_leaves)
    tally = Tally(
        space.n_pairs,
        *get("paper_sums", "pooled_sums", "logs", "logged_bytes", "levels", "without_importances"),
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
        Forest(trees, leaves, weights, bags, gains, alone, stored["screened_sums"], tally),
        None if smoothing is None else Stacking(*_conforming(smoothing, SMOOTHING).values()),
        None if effects is None else _read_main_effects(effects),
        None if stored["screened"] is None else _read_screened(stored["screened"]),
        None if scale is None else TargetScale(*_conforming(scale, TARGET_SCALE).values()),
        None if stored["errors"] is None else _read_errors(stored["errors"]),
        stored["asked"],
    )
    require(model.n_outputs == n_outputs, "number of classes")
    check_model(model)
    return model


def _conforming(stored: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """`stored`, in the order of `schema`, if it has those entries, of those types and finite."""
    require(isinstance(stored, dict) and stored.keys() == schema.keys(), "entries")
    for key, kind in schema.items():
        value = stored[key]
        require(is_array(value, *kind) if type(kind) is tuple else isinstance(value, kind), key)
        if kind is float or (type(kind) is tuple and value.dtype.kind == "f"):
            # Only an old model's range is endless.
            require(np.all(np.isfinite(value) | (key in ("low", "high") and value == value)), key)
    return {key: stored[key] for key in schema}
