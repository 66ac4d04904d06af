"""Read the columns of the trees' matrix in the user's names and units."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.scale import TAIL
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
    return out
