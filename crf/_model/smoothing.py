"""What a smoothed model has beside its trees: main effects, and the calibration of the sum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import curves
from .._data.table import Table
from .._encoding.categories import Categories
from .._encoding.terms import Terms


@dataclass
class MainEffects:
    """A sum of one function per column. With two classes, only the second's score is fitted."""

    terms: Terms
    values: NDArray[np.float64]  # (knots and categories, fitted outputs)
    intercepts: NDArray[np.float64]  # per fitted output

    def scores(
        self, categories: list[Categories], table: Table, matrix: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        terms = self.terms
        out = np.empty((len(matrix), len(self.intercepts)))
        out[:] = self.intercepts
        curves.add_curves(matrix, terms.columns, terms.starts, terms.knots, self.values, out)
        for term, codes in terms.text_codes(categories, table):
            out += self.values[terms.starts[term] + codes]
        return out


@dataclass
class Smoothing:
    """A row's scores are `bias`, plus the mean of its leaves, plus the weighted main effects.

    The leaves already hold `tree_weight` times their shrunk log-odds or mean, and
    `baseline_weight` times their shrunk mean of the main effects.
    """

    amount: float
    priors: NDArray[np.float64]  # each class's share of the weight; empty for a number
    tree_weight: float
    effect_weight: float
    baseline_weight: float
    bias: NDArray[np.float64]

    def finish(self, means: NDArray[np.float64], effects: NDArray[np.floating] | None) -> None:
        """Turn the means of rows' leaves into their scores, in place."""
        means += self.bias
        if effects is not None:
            means[:, -effects.shape[1] :] += self.effect_weight * effects
