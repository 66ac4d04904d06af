"""From the raw columns to the trees' matrix, as `crf/_encoding/matrix.py` does it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from .._core.scale import TAIL
from .._data.cells import meaning
from .._data.levels import Levels
from .._data.table import Layout, Text
from .._data.times import CALENDAR
from .._encoding.matrix import Encoding
from ._dates import is_later
from ._graph import Graph, declare

ROWS = "rows"
MATRIX_INPUT = "X"
_N_PARTS = len(CALENDAR)


@dataclass
class Columns:
    inputs: list[ValueInfoProto]
    numbers: str  # double: the columns, with any number for text, and then each date's calendar
    codes: dict[int, str]  # int64 (rows,), for each text column that the model uses


def read_columns(graph: Graph, layout: Layout, encoding: Encoding) -> Columns:
    levels = {each.column: each.levels for each in encoding.categories}
    if layout.labels is None:
        return _read_matrix(graph, layout, levels)
    names, text, dates = (
        list(map(str, layout.labels)),
        set(layout.text_columns),
        layout.date_columns,
    )
    if "" in names or len(set(names)) < len(names):
        raise ValueError(
            "ONNX inputs need names that differ and are not empty. Rename the columns."
        )
    inputs = [
        declare(name, object if at in text else np.float64, [ROWS, 1 + _N_PARTS * (at in dates)])
        for at, name in enumerate(names)
    ]
    zeros = graph("Expand", np.float64(0), graph("Shape", graph.columns(names[0], [0])))
    parts = [zeros if at in text else graph.columns(name, [0]) for at, name in enumerate(names)]
    parts += [graph.columns(names[column], 1 + np.arange(_N_PARTS)) for column in dates]
    codes = {column: _text_codes(graph, names[column], each) for column, each in levels.items()}
    return Columns(inputs, graph("Concat", *parts, axis=1), codes)


def needs_strings(levels: dict[int, Levels]) -> bool:
    """Whether some category is no number, or is the same number as another, as "01" and "1" are."""
    for each in levels.values():
        if not all(isinstance(meaning(spelt), int | float | None) for spelt in each.spellings):
            return True
        if len(np.unique(input_numbers(each))) <= len(each):
            return True
    return False


def input_strings(levels: Levels) -> list[str]:
    """What stands for each level in an input of strings, and then for any other category."""
    missing, other = (_unused(word, levels) for word in ("(missing)", "(other)"))
    if "" not in levels.spellings:
        missing = ""
    return [missing if spelt is None else spelt for spelt in levels.spellings] + [other]


def _unused(word: str, levels: Levels) -> str:
    return _unused(f"({word})", levels) if word in levels.spellings else word


def input_numbers(levels: Levels) -> list[float]:
    """The same in an input of doubles."""
    numbers = []
    for spelt in levels.spellings:
        meant: Any = meaning(spelt)
        if isinstance(meant, float):  # its meaning has only the digits of a float32
            meant = spelt
        numbers.append(np.nan if meant is None else float(meant))
    return [*numbers, np.inf]


def _read_matrix(graph: Graph, layout: Layout, levels: dict[int, Levels]) -> Columns:
    """One input of doubles or, if the categories need them, of strings."""
    has_words, width = needs_strings(levels), layout.n_columns + _N_PARTS * len(layout.date_columns)
    inputs = [declare(MATRIX_INPUT, object if has_words else np.float64, [ROWS, width])]
    match = _text_codes if has_words else _number_codes
    codes = {
        column: match(graph, graph.columns(MATRIX_INPUT, [column]), each)
        for column, each in levels.items()
    }
    if not has_words:
        return Columns(inputs, MATRIX_INPUT, codes)
    is_gap = graph.cast(_look_up(graph, MATRIX_INPUT, [""], [1], 0), np.bool_)
    unread = graph("Or", is_gap, np.isin(np.arange(width), layout.text_columns))
    numerals = graph("Where", unread, np.array("NaN", object), MATRIX_INPUT)
    return Columns(inputs, graph.cast(numerals, np.float64), codes)


def _look_up(graph: Graph, cells: str, keys: list[str], values: list[int], other: int) -> str:
    table = {"keys_strings": keys, "values_int64s": values, "default_int64": other}
    return graph("LabelEncoder", cells, domain="ai.onnx.ml", **table)


def _codes_of(levels: Levels, cells: list[str | None]) -> list[int]:
    return levels.codes(Text(np.arange(len(cells)), cells)).tolist()


def _text_codes(graph: Graph, cells: str, levels: Levels) -> str:
    # A gap turns a column of whole numbers into floats, which are then written so.
    floats = [f"{spelt}.0" for spelt in levels.spellings if spelt and spelt.lstrip("-").isdigit()]
    keys = dict(zip(["", *floats], _codes_of(levels, [None, *floats]), strict=True))
    keys |= {key: code for code, key in enumerate(input_strings(levels))}
    codes = _look_up(graph, cells, list(keys), list(keys.values()), len(levels))
    return graph("Reshape", codes, [-1])


def _number_codes(graph: Graph, cells: str, levels: Levels) -> str:
    # The first match wins, and the last column matches every cell.
    matches = [graph("Equal", cells, np.array(input_numbers(levels)))]
    matches += [graph("IsNaN", cells), graph("Expand", True, graph("Shape", cells))]
    found = graph.cast(graph("Concat", *matches, axis=1), np.float32)
    codes = [*range(len(levels) + 1), *_codes_of(levels, [None]), len(levels)]
    return graph("Gather", codes, graph("ArgMax", found, axis=1, keepdims=0))


def encode(graph: Graph, columns: Columns, layout: Layout, encoding: Encoding) -> str:
    """The float32 matrix, with the same roundings as in `predict`: splits depend on them."""
    values = graph.columns(columns.numbers, encoding.order)
    for dates in encoding.calendars:  # a later row stands at the end of the span
        later = is_later(graph, graph.columns(columns.numbers, [dates.column]), dates.span)
        later = graph("And", later, encoding.order == dates.column)
        values = graph("Where", later, np.float64(dates.span.end), values)
    unit, centre, gain = encoding.scales.T
    scaled = graph("Mul", graph("Sub", graph("Mul", values, unit), centre), gain)
    size = graph.clip(graph("Abs", scaled), TAIL, 1e300)
    logs = graph("Add", graph("Log", graph("Div", size, TAIL)), 1.0)
    far = graph("Mul", graph("Mul", logs, TAIL), graph("Sign", scaled))
    tamed = graph("Where", graph("Greater", size, TAIL), far, scaled)
    parts = [graph.cast(graph("Where", graph("IsNaN", scaled), 0.0, tamed), np.float32)]
    if len(encoding.missing_slots):
        gaps = graph.cast(graph("IsNaN", graph.columns(values, encoding.missing_slots)), np.float32)
        parts.append(graph("Mul", gaps, encoding.missing_factors.astype(np.float32)))
    for each in encoding.categories:
        if len(each.factors):
            features = (each.values * each.factors).astype(np.float32)
            parts.append(graph("Gather", features, columns.codes[each.column]))
    for dates in (each for each in encoding.calendars if len(each.parts)):
        start = layout.n_columns + _N_PARTS * layout.date_columns.index(dates.column)
        values = graph.columns(columns.numbers, start + dates.parts)
        if dates.stops.any():
            later = is_later(graph, graph.columns(columns.numbers, [dates.column]), dates.span)
            at_the_end = dates.at_the_end(layout.clocks[dates.column])
            values = graph("Where", graph("And", later, dates.stops), at_the_end, values)
        scaled = graph("Mul", graph("Sub", values, dates.centres), dates.factors)
        parts.append(graph.cast(graph("Where", graph("IsNaN", scaled), 0.0, scaled), np.float32))
    return graph("Concat", *parts, axis=1)
