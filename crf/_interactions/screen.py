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
from .clustering import Clustering
from .columns import Columns
from .scores import Positions, Scores
from .variance import blend


class Screen:
    """Without `columns`, which has the rows' own scores, it reads only the bins."""

    def __init__(
        self,
        bins: Bins,
        parts: list[Residuals],
        columns: Columns | None = None,
        clustering: Clustering | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        self._n_jobs = n_jobs
        self.bins, self.parts, self.columns, self.n_rows = bins, parts, columns, bins.codes.shape[1]
        self._clustering, self._whole = clustering, [part.whole_numbers() for part in parts]

    def prepare(self, left: Positions) -> PairTest:
        return PairTest(self.bins.take(left), self._whole, self._n_jobs)

    def block(
        self, prepared: PairTest, left: Positions, right: Positions, wanted: NDArray[np.bool_]
    ) -> Scores:
        """The `wanted` pairs of the left columns, which are `prepared`, and the right ones."""
        i, j = np.nonzero(wanted)
        sums = self._statistics(prepared, left, right).reshape(5, -1)
        sums = sums if len(i) == wanted.size else sums.compress(wanted.ravel(), axis=1)
        if self._clustering:
            sums[::2] /= self._clustering.design_effect(left[i], right[j])
        # Each degree of freedom adds 1 by chance. The trend sees what bins blur.
        surplus = np.maximum(sums[0] - sums[1], sums[2] - sums[3])
        sums[3] *= sums[1] > sums[3]  # a table of 2 x 2 cells is its own trend
        scores = np.empty(len(i))
        combine(sums, scores)
        effects = np.sqrt(np.maximum(surplus, 0) / (sums[4] + 1e-30))
        return Scores(left[i], right[j], scores, effects)

    def _statistics(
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


def trend_statistics(
    left: NDArray[np.float32], right: NDArray[np.float32], part: Residuals
) -> NDArray[np.float64]:
    """Of shape (left, right): (sum of z r)**2 / (sum of z**2 v), for each centred product z.

    It reads the rows' own values, and so sees a faint product that their quartiles blur.
    """
    hessians = np.float32(part.variances if part.hessians is None else part.hessians)
    shares, own = hessians / (hessians.sum() + np.float32(1e-30)), np.float32(part.variances)
    a, b = (side - (side @ shares)[:, None] for side in (left, right))
    means, squares = (a * shares) @ b.T, b.T**2
    scores = (a * np.float32(part.residuals)) @ b.T - means * part.residuals.sum()
    expected = own.sum() * ((a**2 * shares) @ squares - means**2)
    observed = (a**2 * own) @ squares - own.sum() * means**2
    variances = np.maximum(observed, blend(expected, observed))  # guarded as the cells' are
    return scores**2 / np.where(variances > 1e-3 + 1e-4 * own.sum() * means**2, variances, np.inf)
