"""How much clusters inflate a variance, roughly, and at once for any column or pair.

A sum of residuals has a design effect of 1 + e. A sum of residuals times two columns has about
1 + e c_a c_b, where c is a column's correlation within clusters (Moulton, 1986). This guides the
screen and the number of splines. No finding rests on it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .design import Matrix


@dataclass
class Clustering:
    excess: float
    correlations: Matrix  # by column

    @classmethod
    def of(cls, groups: NDArray[np.intp], residuals: Matrix, bins: NDArray[np.uint8]) -> Clustering:
        """`residuals` is (scores, rows), and `bins` is (columns, rows)."""

        def excess(values: Matrix) -> float:
            return float(np.sum(np.bincount(groups, values) ** 2) / (values @ values + 1e-30) - 1)

        most = excess(np.ones(len(groups))) + 1e-9  # of a column that is constant in each cluster
        correlations = np.array([excess(each - each.mean()) / most for each in bins])
        return cls(max(0.0, *map(excess, residuals)), correlations.clip(0, 1))

    def design_effect(self, *columns: NDArray[np.integer]) -> Matrix:
        return 1 + self.excess * np.prod([self.correlations[each] for each in columns], axis=0)
