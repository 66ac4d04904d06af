"""Fitted main effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import curves
from .._data.table import Table
from .._encoding.categories import Categories
from .terms import Terms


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
