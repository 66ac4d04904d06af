"""The levels of a column, in their order and as a reader would name them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.cells import spelling
from .._data.table import Table, Text
from ._units import write_part, write_time


def writer(table: Table, column: int) -> Callable[[float], str] | None:
    """What turns a time, or a part of a date, into text; None for any other column."""
    if column in table.parts:
        return partial(write_part, table.parts[column][1])
    if column in table.clocks:
        return partial(write_time, table.clocks[column], float(np.nanstd(table.column(column))))
    return None


def categories(
    text: Text, frequency: NDArray[np.float64], most: int
) -> tuple[NDArray[np.intp], list[Any]]:
    """Each row's place among the `most` commonest and "(other)"; -1 where it is missing."""
    sizes = np.bincount(text.codes, frequency, len(text.values))
    first = dict(zip(*np.unique(text.codes, return_index=True), strict=True))
    known = [at for at, value in enumerate(text.values) if value is not None and sizes[at]]
    kept = sorted(sorted(known, key=lambda at: (-sizes[at], first[at]))[:most])
    if not text.in_order:
        one_type = len({type(text.values[at]) for at in kept}) == 1
        keys: list[Any] = text.values if one_type else list(map(spelling, text.values))
        kept.sort(key=keys.__getitem__)
    places = np.full(len(sizes), -1)
    places[known], places[kept] = len(kept), np.arange(len(kept))
    return places[text.codes], [*(text.values[at] for at in kept), "(other)"]
