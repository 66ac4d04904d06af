"""Two descriptions of a column: four bins for the test, and a fine basis for its main effect."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.levels import Levels
from .._data.table import Table, as_floats

N_BINS = 4
_MOST_LEVELS = 32
_SHARE_FOR_A_MISSING_BIN = 0.1


class Features:
    """The columns of a table, one at a time."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.n_rows, self.n_columns = table.shape
        numbers = table.numbers
        self._numbers = sparse.csc_array(numbers) if sparse.issparse(numbers) else numbers
        self._codes = {
            column: Levels.learn(text).codes(text) for column, text in table.text.items()
        }
        # Enough that what a smooth effect leaves behind is lost in the noise.
        self._n_knots = int(np.clip(self.n_rows**0.36, 3, 40))

    def values(self, column: int) -> NDArray[np.float64]:
        values = as_floats(self._numbers[:, column : column + 1]).ravel().astype(np.float64)
        if np.isinf(values).any():
            raise self.table.infinite(column)
        return values

    def bins(self, column: int) -> NDArray[np.int8]:
        """Quartiles, or the commonest levels and the rest. A row with bin -1 is left out."""
        if column in self._codes:
            return np.minimum(self._codes[column], N_BINS - 1).astype(np.int8)
        values = self.values(column)
        missing = np.isnan(values)
        own_bin = missing.mean() >= _SHARE_FOR_A_MISSING_BIN
        bins = np.searchsorted(_cuts(np.sort(values[~missing]), N_BINS - own_bin), values)
        bins[missing] = N_BINS - 1 if own_bin else -1
        return bins.astype(np.int8)

    def basis(self, column: int, bins: NDArray[np.int8]) -> NDArray[np.float64]:
        """Uncorrelated terms of unit variance that span the column's main effects.

        The first is a numeric column's straight line; the rest bend it at quantiles, and let it
        jump between bins and for missing values.
        """
        if column in self._codes:
            codes = self._codes[column]
            terms = codes == np.arange(min(codes.max(), _MOST_LEVELS))[:, None]
            return _orthonormal(terms.astype(np.float64))
        values = self.values(column) / 2  # so that differences cannot overflow
        missing = np.isnan(values)
        known = np.sort(values[~missing])
        if not len(known):
            return np.empty((0, self.n_rows))
        values[missing] = known[len(known) // 2]
        # Knots crowd towards the ends, where quantiles lie far apart.
        steps = np.linspace(0, 1, self._n_knots + 1)
        steps = (steps + np.sin(steps * np.pi / 2) ** 2) / 2
        knots = np.unique(known[np.round(steps * (len(known) - 1)).astype(int)])
        starts, stops = knots[:-1, None], knots[1:, None]
        ramps = (np.clip(values, starts, stops) - starts) / (stops - starts)
        line = (values - knots[0]) / ((knots[-1] - knots[0]) or 1)
        jumps = bins == np.arange(N_BINS - 1)[:, None]
        return _orthonormal(np.vstack([line, ramps[1:], jumps, missing]))


def _cuts(ordered: NDArray[np.float64], n_bins: int) -> list[float]:
    """Upper edges of bins that are as even as ties allow."""
    ends = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(ends) < n_bins:
        return list(ordered[ends - 1])
    cuts, done = [], 0
    for remaining in range(n_bins, 1, -1):
        if len(ends := ends[ends > done]):
            done = ends[np.abs(ends - (done + (len(ordered) - done) / remaining)).argmin()]
            cuts.append(ordered[done - 1])
    return cuts


def _orthonormal(terms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Whiten the rows of `terms` in order, dropping those that earlier ones explain."""
    terms = terms - terms.mean(axis=1, keepdims=True)
    covariance = terms @ terms.T / terms.shape[1]
    factor = np.linalg.cholesky(covariance + 1e-11 * np.eye(len(terms)))
    return np.linalg.inv(factor)[np.diag(factor) ** 2 > 1e-8] @ terms
