"""The stored form of a model: dicts of arrays and plain values.

Nothing stored names one of our classes or their fields, so those are free to change. To change
what is stored, edit `MODEL` and add a step to `migrations.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._additive.model import AdditiveModel, PairTable
from .._additive.terms import Terms
from .._core.alignment import aligned
from .._data.levels import Levels
from .._data.table import Layout
from .._data.targets import TargetScale
from .._encoding.calendars import Calendar, Span
from .._encoding.categories import Categories
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.tally import Tally
from .audit import check_model
from .errors import ErrorModel
from .favoured import Cuts, Favoured
from .forest import Forest
from .model import Model
from .packing import pack_array, pack_leaves, pack_trees, unpack_array, unpack_leaves, unpack_trees
from .screened import ScreenedPairs
from .soundness import require
from .stacking import Stacking
from .trends import Trend

INTS, LONGS, SUMS = (np.int32, 1), (np.int64, 1), (np.int64, 2)
SINGLES, DOUBLES, MATRIX = (np.float32, 1), (np.float64, 1), (np.float64, 2)
# Bounds, an old model's span, and the mean of weights whose sum overflows.
_MAY_BE_ENDLESS = ("low", "high", "start", "end", "longest_cycle", "mean_exposure")


def _field_values(instance: Any) -> Iterable[Any]:
    return (getattr(instance, field.name) for field in fields(instance))


@dataclass
class Part:
    """How one kind of object is stored. `entries` has a key for each argument of `make`, in order.

    An entry is a type, an array's dtype and number of axes, another part, or a list of one part for
    any number of those. A part under a key may be None. Under a key that starts with "*", it has no
    dict of its own, and its entries lie among these.
    """

    make: Callable[..., Any]
    entries: dict[str, Any]
    take_apart: Callable[[Any], Iterable[Any]] = _field_values

    def write(self, instance: Any) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        for (key, kind), value in zip(self.entries.items(), self.take_apart(instance), strict=True):
            if key.startswith("*"):
                stored |= kind.write(value)
            elif isinstance(kind, list):
                stored[key] = list(map(kind[0].write, value))
            elif isinstance(kind, Part) and value is not None:
                stored[key] = kind.write(value)
            else:
                stored[key] = pack_array(value) if type(kind) is tuple else value
        return stored

    def read(self, stored: Any) -> Any:
        return self.make(*(_read(stored, key, kind) for key, kind in self.entries.items()))


def _read(stored: Any, key: str, kind: Any) -> Any:
    """One entry, if it is of its kind and finite."""
    if key.startswith("*"):
        return kind.read(stored)
    require(isinstance(stored, dict) and key in stored, "entries")
    value = stored[key]
    if isinstance(kind, Part):
        return None if value is None else kind.read(value)
    if isinstance(kind, list):
        require(isinstance(value, list), key)
        return list(map(kind[0].read, value))
    if type(kind) is tuple:
        value = unpack_array(value, kind[0], kind[1], key)
    else:
        require(isinstance(value, kind), key)
    if kind is float or (type(kind) is tuple and value.dtype.kind == "f"):
        require(np.all(np.isfinite(value) | (key in _MAY_BE_ENDLESS and value == value)), key)
    return value


def _two(name: str, kind: Any) -> Part:
    return Part(lambda *both: both, {f"{name}_a": kind, f"{name}_b": kind}, tuple)


def _cuts(name: str) -> Part:
    return Part(Cuts, {f"{name}_features": INTS, f"{name}_values": SINGLES})


def _packed(forest: Forest) -> list[Any]:
    trees, leaves, *rest = _field_values(forest)
    return [trees.quadrant, pack_trees(trees), trees.node_start, pack_leaves(leaves), *rest]


def _unpacked(quadrant: bool, nodes: Any, node_start: Any, leaves: Any, *rest: Any) -> Forest:
    trees = unpack_trees(quadrant, nodes, node_start)
    return Forest(trees, unpack_leaves(leaves, trees.n_leaves), *rest)


LAYOUT = Part(
    Layout,
    {
        "n_columns": int,
        "column_labels": list | None,
        "text_columns": list,
        "empty_columns": list,
        "clocks": dict,
    },
)
SPACE = Part(PairSpace, {"n_left": int, "n_right": int, "one_group": bool, "slot_places": INTS})
CATEGORIES = Part(
    Categories,
    {
        "column": int,
        "*levels": Part(Levels, {"levels": list, "rare_share": float, "ranks": list}),
        "n_indicators": int,
        "directions": MATRIX,
        "priors": DOUBLES,
        "values": MATRIX,
        "gains": DOUBLES,
    },
)
SPAN = Part(Span, {"start": float, "end": float, "strays": DOUBLES})
CALENDAR = Part(
    Calendar,
    {
        "column": int,
        "*span": SPAN,
        "parts": INTS,
        "centres": DOUBLES,
        "factors": DOUBLES,
        "longest_cycle": float,
    },
)
ENCODING = Part(
    Encoding,
    {
        "slot_columns": INTS,
        "slot_scales": MATRIX,
        "gap_slots": INTS,
        "gap_shares": DOUBLES,
        "categories": [CATEGORIES],
        "calendars": [CALENDAR],
    },
)
TALLY = Part(
    Tally,
    {
        "n_pairs": int,
        "paper_sums": SUMS,
        "pooled_sums": SUMS,
        "logs": list,  # of (draws, values, tree weight)
        "logged_bytes": int,
        "levels": int,
        "without_importances": bool,
    },
)
FOREST = Part(
    _unpacked,
    {
        "quadrant": bool,
        "nodes": dict,
        "node_start": LONGS,
        "leaves": dict,
        "tree_weights": DOUBLES,
        "tree_bags": LONGS,
        "gains": LONGS,
        "alone": SUMS,
        "screened_sums": SUMS,
        "*tally": TALLY,
    },
    _packed,
)
STACKING = Part(
    Stacking,
    {
        "amount": float,
        "priors": DOUBLES,
        "tree_weight": float,
        "effect_weight": float,
        "baseline_weight": float,
        "bias": DOUBLES,
        "smallest_split": int,
        "floor": float,
        "correction": float,
        "class_factors": DOUBLES,
    },
)
TERMS = Part(Terms, {"columns": INTS, "knots": SINGLES, "starts": LONGS})
TABLE = Part(
    PairTable,
    {"*terms": _two("term", int), "*edges": _two("edges", SINGLES), "values": (np.float32, 3)},
)
ADDITIVE = Part(
    AdditiveModel, {"*terms": TERMS, "values": MATRIX, "intercepts": DOUBLES, "tables": [TABLE]}
)
TARGET_SCALE = Part(
    TargetScale,
    dict.fromkeys(["centre", "spread", "shift", "low", "high"], float) | {"criterion": str},
)
ERRORS = Part(
    ErrorModel,
    {
        "log_sizes": ADDITIVE,
        "log_odds": ADDITIVE,
        "common": float,
        "positions": DOUBLES,
        "shares_below": DOUBLES,
        "levels": DOUBLES,
        "shapes": MATRIX,
        "mean_exposure": float,
    },
)
TREND = Part(
    Trend,
    {"column": int, "*span": SPAN}
    | {"rise": DOUBLES, "slope": DOUBLES, "reach": float, "doubt": DOUBLES}
    | dict.fromkeys(["low", "high", "cushion", "share"], float),
)
MODEL = Part(
    Model,
    {
        "n_outputs": int,
        "standardize": bool,
        "seed": int,
        "*layout": LAYOUT,
        "*space": SPACE,
        "*encoding": ENCODING,
        "*forest": FOREST,
        "smoothing": STACKING,
        "main_effects": ADDITIVE,
        "screened": Part(ScreenedPairs, {"*terms": TERMS, "tables": [TABLE]}),
        "*favoured": Part(
            Favoured, {"chances": DOUBLES, "*steps": _cuts("step"), "*segments": _cuts("segment")}
        ),
        "target_scale": TARGET_SCALE,
        "errors": [ERRORS],
        "trends": [TREND],
        "asked": dict,
    },
)


def read_model(stored: Any, n_columns: int, n_outputs: int) -> Model:
    """Rebuild a model, and check every index that compiled code will trust."""
    model: Model = MODEL.read(aligned(stored))
    require((model.layout.n_columns, model.n_outputs) == (n_columns, n_outputs), "sizes")
    check_model(model)
    return model
