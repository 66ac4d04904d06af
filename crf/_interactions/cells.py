"""Bin columns, and hand their residuals to the compiled test of each pair's table of cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.cells import CHUNK_ROWS, CHUNK_SUM, N_BINS, CellTest
from .._core.scorer import forced_kernel

_EMPTY = 1e-3  # a cell with less variance than this holds no information


@dataclass
class Contrast:
    """What each row says on one question, such as one class against the later ones."""

    residuals: NDArray[np.floating]
    variances: NDArray[np.floating]
    curvatures: NDArray[np.floating] | None = None  # where they are not the variances
    expected: NDArray[np.floating] | None = None  # the variances by the model, for groups

    def whole_numbers(self) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """The values as large as the compiled test can sum exactly, and their units."""
        parts = [self.residuals, self.variances, self.curvatures]
        values = np.array([part for part in parts if part is not None], np.float64)
        sums = np.add.reduceat(np.abs(values), np.arange(0, values.shape[1], CHUNK_ROWS), axis=1)
        units = np.maximum(sums.max(axis=1), 1e-100) / (CHUNK_SUM - CHUNK_ROWS)
        values /= units[:, None]
        values[0], values[1:] = np.round(values[0]), np.ceil(values[1:])
        return np.ascontiguousarray(values.T, np.float32), units


def class_contrasts(y: NDArray[Any], chances: NDArray[np.floating]) -> list[Contrast]:
    """Each class against the later ones. Such contrasts are uncorrelated, so their tests add.

    `chances` is (rows, classes). A row whose `y` is negative takes no part.
    """
    out = []
    later = np.cumsum(chances[:, ::-1] + 1e-12, axis=1)[:, ::-1]
    for label in range(chances.shape[1] - 1):
        chance = (chances[:, label] + 1e-12) / later[:, label] * (y >= label)
        residuals = (y == label) - chance
        # This blend of expected and observed variance tracks the deviance. With the first
        # alone, one rare event in a quiet cell would be overwhelming evidence.
        out.append(Contrast(residuals, (2 * chance * (1 - chance) + residuals**2) / 3))
    return out


@dataclass
class Bins:
    """Columns cut into at most four bins each, numbered from the commonest."""

    codes: NDArray[np.uint8]  # (columns, rows)
    scores: NDArray[np.float64]  # (columns, 4): each bin's value, for the trend

    def take(self, columns: Any) -> Bins:
        return Bins(self.codes[columns], self.scores[columns])


class PairTest:
    """The test of some left columns against any right ones."""

    def __init__(
        self, left: Bins, parts: list[tuple[NDArray[np.float32], NDArray[np.float64]]]
    ) -> None:
        self._n_left = len(left.codes)
        self._tests = [
            CellTest(left.codes, left.scores, *part, _EMPTY, forced_kernel()) for part in parts
        ]

    def against(self, right: Bins) -> NDArray[np.float64]:
        """Of shape (5, left, right), as `CellTest.add` describes it."""
        out = np.zeros((5, self._n_left, len(right.codes)))
        for test in self._tests:
            test.add(right.codes, right.scores, out)
        return out


def even_bins(counts: NDArray[np.intp], n_bins: Any = N_BINS) -> NDArray[np.uint8]:
    """The bin of each of some ordered values, from their counts, which are (columns, values).

    Bins are as even as ties allow. Each cut shares out what the earlier cuts have left.
    """
    ends = np.cumsum(counts, axis=1)
    total, done = ends[:, -1:], np.zeros_like(ends[:, :1])
    bins = np.zeros(counts.shape, np.uint8)
    n_bins = np.reshape(n_bins, (-1, 1))
    few = np.count_nonzero(counts, axis=1)[:, None] <= n_bins
    for cut in range(N_BINS - 1):
        aim = np.where(
            few & (cut + 1 < n_bins), done, done + (total - done) / np.maximum(n_bins - cut, 1)
        )
        misses = np.where(ends > done, np.abs(ends - aim), np.inf)
        done = np.take_along_axis(ends, misses.argmin(axis=1)[:, None], axis=1)
        done = np.where(np.isinf(misses).all(axis=1, keepdims=True), total, done)
        bins += (ends > done).astype(np.uint8)
    return bins


def commonest_first(bins: NDArray[np.uint8], counts: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Renumber the bins of each column's values by falling size."""
    sizes = np.stack([np.sum(counts * (bins == each), axis=1) for each in range(N_BINS)], axis=1)
    ranks = np.argsort(np.argsort(-sizes, axis=1, kind="stable"), axis=1).astype(np.uint8)
    return np.take_along_axis(ranks, bins.astype(np.intp), axis=1)
