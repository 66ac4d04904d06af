"""The score test of one block of pairs, from their 4 x 4 tables of residuals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, gammaln

from .features import N_BINS

_CHUNK_ROWS = 4096
_EMPTY = 1e-3  # a cell with less variance than this holds no information


@dataclass
class Contrast:
    """One class against the later ones. Such contrasts are uncorrelated, so their tests add."""

    rows: NDArray[np.intp]
    residuals: NDArray[np.float32]
    variances: NDArray[np.float32]


def contrasts(y: NDArray[np.intp], probabilities: NDArray[np.float64]) -> list[Contrast]:
    out = []
    for label in range(y.max()):
        rows = np.flatnonzero(y >= label)
        later = probabilities[rows, label:] + 1e-12
        chance = later[:, 0] / later.sum(axis=1)
        residuals = (y[rows] == label) - chance
        # This blend of expected and observed variance tracks the deviance. With the first
        # alone, one rare event in a quiet cell would be overwhelming evidence.
        variances = (2 * chance * (1 - chance) + residuals**2) / 3
        out.append(Contrast(rows, residuals.astype(np.float32), variances.astype(np.float32)))
    return out


def block_scores(
    left: NDArray[np.int8], right: NDArray[np.int8], parts: list[Contrast]
) -> NDArray[np.float64]:
    """-log10 of the p-value of each pair of a left and a right column, given as rows of bins."""
    statistic, df = np.zeros((2, len(left), len(right)))
    for part in parts:
        sums = np.zeros((2, N_BINS * len(left), N_BINS * len(right)))
        for start in range(0, len(part.rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            a, b = (_one_hot(side[:, part.rows[chunk]]) for side in (left, right))
            sums[0] += (a * part.residuals[chunk]) @ b.T
            sums[1] += (a * part.variances[chunk]) @ b.T
        tables = sums.reshape(2, N_BINS, len(left), N_BINS, len(right)).swapaxes(2, 3)
        added, added_df = _beyond_margins(*np.ascontiguousarray(tables))
        statistic += added
        df += added_df
    return _surprise(np.maximum(statistic, 0), df)


def _one_hot(bins: NDArray[np.int8]) -> NDArray[np.float32]:
    hits = bins == np.arange(N_BINS, dtype=np.int8)[:, None, None]
    return hits.reshape(-1, bins.shape[1]).astype(np.float32)


def _beyond_margins(
    residuals: NDArray[np.float64], variances: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The tables' chi-square less the part that row and column effects explain, and its df.

    Taking that part out exactly is what keeps correlated or lopsided columns honest.
    """
    used = variances > _EMPTY
    residuals, variances = residuals * used, variances * used
    row_totals, row_variances = residuals.sum(axis=1), variances.sum(axis=1)
    per_row = 1 / np.maximum(row_variances, _EMPTY)
    statistic = (residuals**2 / np.maximum(variances, _EMPTY)).sum(axis=(0, 1))
    statistic -= (row_totals**2 * per_row).sum(axis=0)
    df = used.sum(axis=(0, 1)) - used.any(axis=1).sum(axis=0)

    # The column effects' normal equations after the rows', solved by elimination.
    shares = variances * per_row[:, None]
    totals = residuals.sum(axis=0) - np.einsum("ab...,a...->b...", shares, row_totals)
    system = -np.einsum("ab...,ac...->bc...", shares, variances)
    system[range(N_BINS), range(N_BINS)] += variances.sum(axis=0)
    for k in range(N_BINS - 1):
        solvable = system[k, k] > _EMPTY / 100
        inverse = solvable / np.maximum(system[k, k], _EMPTY / 100)
        statistic -= totals[k] ** 2 * inverse
        df -= solvable
        factors = system[k + 1 :, k] * inverse
        totals[k + 1 :] -= factors * totals[k]
        system[k + 1 :, k + 1 :] -= factors[:, None] * system[k, k + 1 :]
    return statistic, df


def _surprise(statistic: NDArray[np.float64], df: NDArray[np.float64]) -> NDArray[np.float64]:
    p = np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), 1.0)
    out = np.abs(np.log(np.maximum(p, 1e-300)))
    # Past the smallest float, the tail's leading term keeps strong pairs in order.
    far = p < 1e-300
    x, k = statistic[far] / 2, df[far] / 2
    out[far] = x - (k - 1) * np.log(x) + gammaln(k) + np.log1p(-(k - 1) / x)
    return out / np.log(10)
