"""Find the columns whose effect differs strongly between a text column's levels.

Rates cannot show such levels apart, and with many levels no few indicators can.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtri

_LEVEL = 1e-3  # family-wise, for each text column
_STRONG = 2.0  # chi-square per degree of freedom; with many rows a faint effect is significant too
_MOST_PARTNERS = 3  # each adds a view, which takes draws from the others


def find_partners(
    codes: NDArray[np.intp],
    signals: list[NDArray[np.float64]],
    weights: NDArray[np.float32],
    sides: NDArray[np.float32],
) -> list[tuple[int, int]]:
    """The strongest (signal, column of `sides`) whose slope is not the same in every level."""
    n_rows = len(codes)

    def by_level(values: NDArray[np.floating]) -> NDArray[np.float64]:
        rows = sparse.csc_array((values.astype(np.float32), codes, np.arange(n_rows + 1)))
        return (rows @ sides).astype(np.float64)

    size = np.maximum(np.bincount(codes, weights), 1e-12)
    above = by_level(weights)
    share = above / size[:, None]
    spread = above * (1 - share)  # of the sides about their level's mean
    found = []
    for place, signal in enumerate(signals):
        residuals = weights * (signal - (np.bincount(codes, weights * signal) / size)[codes])
        sums = by_level(residuals)
        sums -= spread * sums.sum(axis=0) / np.maximum(spread.sum(axis=0), 1e-12)
        # Each level's own variance, plus one typical row so that a pure level is not exact.
        squares = np.bincount(codes, residuals**2)[:, None]
        variances = by_level(residuals**2) * (1 - 2 * share) + squares * share**2
        variances += np.var(signal) / 4 + 1e-30
        informed = spread > 0.4
        df = np.maximum(informed.sum(axis=0) - 1, 1)
        statistic = np.sum(informed * sums**2 / variances, axis=0)
        bar = np.maximum(chdtri(df, _LEVEL / (len(signals) * len(df))), _STRONG * df)
        found += [(statistic[c] / bar[c], place, int(c)) for c in np.flatnonzero(statistic > bar)]
    return [(place, column) for _, place, column in sorted(found, reverse=True)[:_MOST_PARTNERS]]
