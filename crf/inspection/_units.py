"""Read the columns of the trees' matrix in the user's names and units."""

from __future__ import annotations

import math
from calendar import day_abbr, month_abbr
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._core.scale import TAIL
from .._data.times import CALENDAR, DURATION, LOCAL, as_cell, part_name, wall_clock
from .._model.model import Model


@dataclass
class Axis:
    """One column of the matrix: its value is `(x - origin) / step`, but for the far tails."""

    name: str  # of x
    origin: float
    step: float
    column: str = ""  # the user's, if it is text or if x says whether it is missing
    levels: list[str] | None = None  # of that column; the last stands for all others
    values: NDArray[np.float64] | None = None  # x at each level
    write: Callable[[float], str] | None = None  # for a time, or a part of a date's calendar
    is_time: bool = False
    part: str = ""  # the name of such a part in a pair, as in "when (hour)"

    def to_user(self, value: float) -> float:
        if abs(value) > TAIL:
            value = math.copysign(TAIL * math.exp(abs(value) / TAIL - 1), value)
        return self.origin + value * self.step


def matrix_axes(model: Model) -> list[Axis]:
    encoding = model.encoding
    out = []
    for column, (unit, centre, gain) in zip(encoding.order, encoding.scales.tolist(), strict=True):
        # A constant column has unit 0, and every value of it goes left.
        origin, step = (centre / unit, 1 / gain / unit) if unit else (math.inf, 1)
        out.append(Axis(str(model.name(column)), origin, step))
        if clock := model.layout.clocks.get(column):
            out[-1].write, out[-1].is_time = partial(write_time, clock, step), True
    for slot, gain in zip(encoding.missing_slots, encoding.missing_factors, strict=True):
        name = out[slot].name
        out.append(
            Axis(f"[{name} is missing]", 0, 1 / gain, name, ["missing", ""], np.array([1.0, 0]))
        )
    for each in encoding.categories:
        name = str(model.name(each.column))
        levels = ["missing" if level is None else level for level in each.levels.spellings]
        names = [f"[{name} is {level}]" for level in levels[: each.n_indicators]]
        if each.levels.ranks:
            names.append(f"rank({name})")
        names += [f"score{view + 1}({name})" for view in range(len(each.factors) - each.n_fixed)]
        for text, gain, values in zip(names, each.factors, each.values.T, strict=True):
            out.append(Axis(text, 0, 1 / gain, name, [*levels, ""], values))
    for dates in encoding.calendars:
        for part, centre, gain in zip(dates.parts, dates.centres, dates.factors, strict=True):
            name = f"{CALENDAR[part]}({model.name(dates.column)})"
            out.append(Axis(name, centre, 1 / gain, write=partial(write_part, part)))
            out[-1].part = part_name(model.name(dates.column), part)
    return out


def write_time(clock: str, spread: float, seconds: float) -> str:
    """By the clocks of a date's zone, and to the second unless the column's `spread` is small."""
    seconds = round(seconds, 0 if spread > 100 else 6)
    if clock == DURATION:
        return ("-" if seconds < 0 else "") + str(timedelta(seconds=abs(seconds)))
    local = as_cell(wall_clock(np.array([seconds], float), clock)[0], LOCAL)
    return str(local).removesuffix(" 00:00:00")


def write_part(part: int, value: float) -> str:
    if CALENDAR[part] == "hour":
        return "{:02}:{:02}".format(*divmod(round(60 * value), 60))
    if CALENDAR[part] == "weekday":
        return day_abbr[round(value)]
    if CALENDAR[part] == "month":
        return month_abbr[round(value)]
    return f"day {round(value)} of {'month' if CALENDAR[part] == 'day' else 'year'}"


def write_span(write: Callable[[float], str], low: float, high: float) -> str:
    """Either end may be endless."""
    if math.isinf(low) or math.isinf(high):
        ends = {"up to": high, "from": low}.items()
        return next((f"{word} {write(end)}" for word, end in ends if math.isfinite(end)), "any")
    return " to ".join(dict.fromkeys([write(low), write(high)]))
