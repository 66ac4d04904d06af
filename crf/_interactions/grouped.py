"""The test when rows come in groups, such as one person's visits. Only groups are independent."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._core.cells import LEFT_OUT, N_BINS
from .cells import Residuals

_N_CELLS = N_BINS**2
_MARGINS = np.hstack(
    [np.repeat(np.eye(N_BINS), N_BINS, axis=0), np.tile(np.eye(N_BINS), (N_BINS, 1))]
)
_EMPTY = 1e-3


def beyond_margins(hessians: NDArray[np.float64]) -> NDArray[np.float64]:
    """Orthonormal patterns over the cells that row and column effects cannot make, as columns.

    A pattern is in units of one over the root of each cell's hessian; empty cells get 0.
    """
    used = hessians > _EMPTY
    vectors, sizes, _ = np.linalg.svd(_MARGINS[used] * np.sqrt(hessians[used, None]))
    rank = np.count_nonzero(sizes > 1e-7 * sizes.max(initial=0))
    patterns = np.zeros((_N_CELLS, used.sum() - rank))
    patterns[used] = vectors[:, rank:] / np.sqrt(hessians[used, None])
    return patterns


def cell_numbers(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Each row's cell, or one past the last if it is left out."""
    return np.where((a == LEFT_OUT) | (b == LEFT_OUT), _N_CELLS, a.astype(np.intp) * N_BINS + b)


def cell_sums(cells: NDArray[np.intp], values: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.bincount(cells, values, _N_CELLS + 1)[:_N_CELLS].astype(np.float64)


class GroupedTest:
    """One contrast's tests. A score's variance is the sum of its groups' squares.

    That sum is too small when few groups share a cell and happen to agree. So the statistic is
    also taken under one correlation for all rows of a group, and the smaller of the two counts.
    """

    def __init__(self, part: Residuals, groups: NDArray[np.intp]) -> None:
        self.groups, self.n_groups = groups, int(groups.max()) + 1
        self.residuals = part.residuals
        self.hessians = part.variances if part.hessians is None else part.hessians
        self.deviations = np.sqrt(part.variances if part.expected is None else part.expected)
        self.correlation = self._shared(self.residuals) / max(self._shared(self.deviations), 1e-30)
        self.correlation = float(np.clip(self.correlation, 0, 1))

    def _shared(self, values: NDArray[np.floating]) -> float:
        """The sum of products of different rows of one group."""
        return float(np.sum(np.bincount(self.groups, values) ** 2) - np.sum(values**2))

    def pair(
        self, cells: NDArray[np.intp], a: NDArray[np.float32], b: NDArray[np.float32]
    ) -> list[float]:
        """As `PairTest.against` gives them, and then the squares that noise does not explain."""
        hessians = cell_sums(cells, self.hessians)
        patterns = beyond_margins(hessians)
        if not patterns.size:
            return [0.0] * 6
        places = self.groups * (_N_CELLS + 1) + cells
        own, shared = (
            np.bincount(places, values, self.n_groups * (_N_CELLS + 1)).reshape(self.n_groups, -1)[
                :, :-1
            ]
            @ patterns
            for values in (self.residuals, self.deviations)
        )
        apart = patterns.T * cell_sums(cells, self.deviations**2) @ patterns
        statistic, surplus = self._statistic(own, shared, apart)

        basis = np.array([np.ones(len(a)), a, b])
        weighted = basis * self.hessians
        product = (
            a * b - np.linalg.lstsq(weighted @ basis.T, weighted @ (a * b), rcond=1e-9)[0] @ basis
        )
        size = np.sum(product**2 * self.hessians)
        trend = trend_surplus = 0.0
        if size > _EMPTY:
            product /= np.sqrt(size)
            own, shared = (
                np.bincount(self.groups, product * values)[:, None].astype(np.float64)
                for values in (self.residuals, self.deviations)
            )
            apart = np.sum((product * self.deviations) ** 2, keepdims=True)[None]
            trend, trend_surplus = self._statistic(own, shared, apart)
        df = patterns.shape[1]
        return [
            statistic,
            df,
            trend,
            size > _EMPTY,
            hessians.sum(),
            max(surplus, trend_surplus),
        ]

    def _statistic(
        self, own: NDArray[np.float64], shared: NDArray[np.float64], apart: NDArray[np.float64]
    ) -> tuple[float, float]:
        score, observed = own.sum(axis=0), own.T @ own
        expected = (1 - self.correlation) * apart + self.correlation * shared.T @ shared
        ridge = 1e-9 * np.eye(len(score))
        statistic = min(
            score @ np.linalg.solve(variance + ridge, score)
            for variance in (observed, (observed + 2 * expected) / 3)
        )
        return statistic, score @ score - np.trace(observed)
