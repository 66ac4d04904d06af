"""From the raw columns to the trees' matrix, as `crf/_encoding/matrix.py` does it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from onnx import ValueInfoProto

from .._core.scale import TAIL
from .._data.cells import meaning
from .._data.levels import Levels
from .._data.table import Layout, Text
from .._encoding.matrix import Encoding
from ._graph import Graph, declare

ROWS = "rows"
MATRIX_INPUT = "X"


@dataclass
class Columns:
    inputs: list[ValueInfoProto]
    numbers: str  # double (rows, columns); where a column is text, any number
    codes: dict[int, str]  # int64 (rows,), for each text column that the model uses


def read_columns(graph: Graph, layout: Layout, encoding: Encoding) -> Columns:
    levels = {each.column: each.levels for each in encoding.categories}
    if layout.labels is None:
        return _read_matrix(graph, layout, levels)
    names, text = list(map(str, layout.labels)), set(layout.text_columns)
    if "" in names or len(set(names)) < len(names):
        raise ValueError(
            "ONNX inputs need names that differ and are not empty. Rename the columns."
        )
    inputs = [
        declare(name, object if column in text else np.float64, [ROWS, 1])
        for column, name in enumerate(names)
    ]
    zeros = graph("Expand", np.float64(0), graph("Shape", names[0]))
    parts = [zeros if column in text else name for column, name in enumerate(names)]
    codes = {column: _text_codes(graph, names[column], each) for column, each in levels.items()}
    return Columns(inputs, graph("Concat", *parts, axis=1), codes)


def _read_matrix(graph: Graph, layout: Layout, levels: dict[int, Levels]) -> Columns:
    """One input of doubles or, if some category is not a number, of strings."""
    has_words = any(
        not isinstance(meaning(spelt), int | float | None)
        for each in levels.values()
        for spelt in each.spellings
    )
    inputs = [declare(MATRIX_INPUT, object if has_words else np.float64, [ROWS, layout.n_columns])]
    match = _text_codes if has_words else _number_codes
    codes = {
        column: match(graph, graph.columns(MATRIX_INPUT, [column]), each)
        for column, each in levels.items()
    }
    if not has_words:
        return Columns(inputs, MATRIX_INPUT, codes)
    is_gap = graph.cast(_look_up(graph, MATRIX_INPUT, [""], [1], 0), np.bool_)
    unread = graph("Or", is_gap, np.isin(np.arange(layout.n_columns), layout.text_columns))
    numerals = graph("Where", unread, np.array("NaN", object), MATRIX_INPUT)
    return Columns(inputs, graph.cast(numerals, np.float64), codes)


def _look_up(graph: Graph, cells: str, keys: list[str], values: list[int], other: int) -> str:
    table = {"keys_strings": keys, "values_int64s": values, "default_int64": other}
    return graph("LabelEncoder", cells, domain="ai.onnx.ml", **table)


def _codes_of(levels: Levels, cells: list[str | None]) -> list[int]:
    return levels.codes(Text(np.arange(len(cells)), cells)).tolist()


def _text_codes(graph: Graph, cells: str, levels: Levels) -> str:
    keys = [spelt for spelt in levels.spellings if spelt]
    # A gap turns a column of whole numbers into floats, which are then written so.
    keys = list(dict.fromkeys(keys + [f"{key}.0" for key in keys if key.lstrip("-").isdigit()]))
    codes = _look_up(graph, cells, ["", *keys], _codes_of(levels, [None, *keys]), len(levels))
    return graph("Reshape", codes, [-1])


def _number_codes(graph: Graph, cells: str, levels: Levels) -> str:
    known = [spelt for spelt in levels.spellings if meaning(spelt) is not None]
    values = [float(spelt or "") if "." in str(spelt) else meaning(spelt) for spelt in known]
    # The first match wins, and the last column matches every cell.
    matches = [graph("Equal", cells, np.array(values, np.float64))] if known else []
    matches += [graph("IsNaN", cells), graph("Expand", True, graph("Shape", cells))]
    found = graph.cast(graph("Concat", *matches, axis=1), np.float32)
    codes = [*_codes_of(levels, [*known, None]), len(levels)]
    return graph("Gather", codes, graph("ArgMax", found, axis=1, keepdims=0))


def encode(graph: Graph, columns: Columns, encoding: Encoding) -> str:
    """The float32 matrix, with the same roundings as in `predict`: splits depend on them."""
    values = graph.columns(columns.numbers, encoding.order)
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
    return graph("Concat", *parts, axis=1)
