"""Read the columns of the trees' matrix in the user's names and units."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .._core.scale import TAIL
from .._model.model import Model


@dataclass
class Axis:
    """One column of the matrix: its value is `(x - origin) / step`, but for the far tails."""

    name: str
    origin: float
    step: float

    def to_user(self, value: float) -> float:
        if abs(value) > TAIL:
            value = math.copysign(TAIL * math.exp(abs(value) / TAIL - 1), value)
        return self.origin + value * self.step


def matrix_axes(model: Model, classes: NDArray[Any]) -> list[Axis]:
    columns = model.encoding
    out = []
    for column, (unit, centre, gain) in zip(columns.order, columns.scales.tolist(), strict=True):
        # A constant column has unit 0, and every value of it goes left.
        origin, step = (centre / unit, 1 / gain / unit) if unit else (math.inf, 1)
        out.append(Axis(str(model.name(column)), origin, step))
    for slot, gain in zip(columns.gap_slots, columns.gap_gains, strict=True):
        out.append(Axis(f"[{out[slot].name} is missing]", 0, 1 / gain))
    for each in columns.categories:
        name = model.name(each.column)
        levels = each.levels.spellings[: each.n_indicators]
        names = [f"[{name} is {'missing' if level is None else level}]" for level in levels]
        names += [f"score{view + 1}({name})" for view in range(len(each.partners))]
        out += [Axis(text, 0, 1 / gain) for text, gain in zip(names, each.gains, strict=True)]
    return out
