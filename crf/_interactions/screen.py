"""The quick test of many pairs, on the residuals of an additive model.

Each column is cut into at most four bins. With R and V the sums of the residuals and of their
variances in a cell, a pair's statistic is the sum of R**2 / V over its cells, less what effects of
rows and columns explain. That is about chi-square, with 9 degrees of freedom for a full table. The
product of the two columns gets a test with one, and the better of the two counts, by Sidak's rule.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._core.cells import combine
from .cells import Bins, PairTest, Residuals
from .columns import Columns
from .grouped import GroupedTest, cell_numbers
from .scores import Positions, Scores
from .trend import trend_statistics


class Screen:
    """Without `columns`, which has the rows' own scores, it reads only the bins."""

    def __init__(
        self,
        bins: Bins,
        parts: list[Residuals],
        columns: Columns | None = None,
        groups: NDArray[np.intp] | None = None,
    ) -> None:
        self.bins, self.parts, self.columns, self.n_rows = bins, parts, columns, bins.codes.shape[1]
        self._grouped = [] if groups is None else [GroupedTest(part, groups) for part in parts]
        self._whole = [] if self._grouped else [part.whole_numbers() for part in parts]

    def prepare(self, left: Positions) -> PairTest:
        return PairTest(self.bins.take(left), self._whole)

    def block(
        self, prepared: PairTest, left: Positions, right: Positions, wanted: NDArray[np.bool_]
    ) -> Scores:
        """The `wanted` pairs of the left columns, which are `prepared`, and the right ones."""
        i, j = np.nonzero(wanted)
        if self._grouped:
            found = list(map(self._grouped_pair, left[i], right[j]))
            *rest, surplus = np.reshape(found, (-1, 6)).T
            sums = np.array(rest)
        else:
            sums = self._independent_block(prepared, left, right).reshape(5, -1)
            sums = sums if len(i) == wanted.size else sums.compress(wanted.ravel(), axis=1)
            # Each degree of freedom adds 1 by chance. The trend sees what bins blur.
            surplus = np.maximum(sums[0] - sums[1], sums[2] - sums[3])
        sums[3] *= sums[1] > sums[3]  # a table of 2 x 2 cells is its own trend
        scores = np.empty(len(i))
        combine(sums, scores)
        effects = np.sqrt(np.maximum(surplus, 0) / (sums[4] + 1e-30))
        return Scores(left[i], right[j], scores, effects)

    def _independent_block(
        self, prepared: PairTest, left: Positions, right: Positions
    ) -> NDArray[np.float64]:
        columns, sums = self.columns, prepared.against(self.bins.take(right))
        if columns is None:
            return sums
        coarse = columns.is_coarse[left, None] | columns.is_coarse[right]
        if coarse.any():
            a, b = columns.scores[left], columns.scores[right]
            trends = np.array([trend_statistics(a, b, part) for part in self.parts])
            sums[2, coarse] = trends.sum(axis=0)[coarse]
            sums[3, coarse] = np.count_nonzero(trends, axis=0)[coarse]
        return sums

    def _grouped_pair(self, a: int, b: int) -> NDArray[np.float64]:
        assert self.columns is not None
        codes, scores = self.bins.codes, self.columns.scores
        cells = cell_numbers(codes[a], codes[b])
        return np.sum([test.pair(cells, scores[a], scores[b]) for test in self._grouped], axis=0)
