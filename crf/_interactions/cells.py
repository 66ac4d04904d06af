"""Bin columns, and hand their residuals to the compiled test of each pair's table of cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.cells import CHUNK_ROWS, CHUNK_SUM, LEFT_OUT, N_BINS, CellTest
from .._core.scorer import forced_kernel
from .._parallel import map_in_threads

_EMPTY = 1e-3  # a cell with less variance than this holds no information

WholeNumbers = tuple[NDArray[np.float32], NDArray[np.float64]]


@dataclass
class Residuals:
    """What each row says on one contrast, such as one class against the later ones."""

    residuals: NDArray[np.floating]
    variances: NDArray[np.floating]
    hessians: NDArray[np.floating] | None = None  # where they are not the variances

    def whole_numbers(self) -> WholeNumbers:
        """The values as large as the compiled test can sum exactly, and their units."""
        parts = [self.residuals, self.variances, self.hessians]
        values = np.array([part for part in parts if part is not None], np.float64)
        sums = np.add.reduceat(np.abs(values), np.arange(0, values.shape[1], CHUNK_ROWS), axis=1)
        units = np.maximum(sums.max(axis=1), 1e-100) / (CHUNK_SUM - CHUNK_ROWS)
        values /= units[:, None]
        values[0], values[1:] = np.round(values[0]), np.ceil(values[1:])
        return np.ascontiguousarray(values.T, np.float32), units


def class_residuals(y: NDArray[Any], chances: NDArray[np.floating]) -> list[Residuals]:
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
        out.append(Residuals(residuals, (2 * chance * (1 - chance) + residuals**2) / 3))
    return out


@dataclass
class Bins:
    """Columns cut into at most four bins each, numbered from the commonest."""

    codes: NDArray[np.uint8]  # (columns, rows)
    scores: NDArray[np.float64]  # (columns, 4): each bin's value, for the trend

    @classmethod
    def of(cls, codes: NDArray[np.uint8], scores: NDArray[np.float64]) -> Bins:
        """Renumber the bins, since the compiled test is fastest if bin 0 has the most rows."""
        out = cls(np.empty_like(codes), np.empty_like(scores))
        for column, own in enumerate(codes):
            order = np.argsort(-np.bincount(own, minlength=N_BINS)[:N_BINS], kind="stable")
            out.codes[column] = np.append(np.argsort(order), LEFT_OUT).astype(np.uint8).take(own)
            out.scores[column] = scores[column, order]
        return out

    def take(self, columns: Any) -> Bins:
        return Bins(self.codes[columns], self.scores[columns])


class PairTest:
    """The test of some left columns against any right ones. Threads share the contrasts."""

    def __init__(self, left: Bins, parts: list[WholeNumbers], n_jobs: int | None) -> None:
        def prepare(part: WholeNumbers) -> CellTest:
            return CellTest(left.codes, left.scores, *part, _EMPTY, forced_kernel())

        self._shape, self._n_jobs = left.codes.shape, n_jobs
        self._tests = map_in_threads(prepare, parts, self._shape[1], n_jobs)

    def against(self, right: Bins) -> NDArray[np.float64]:
        """Of shape (5, left, right), as `CellTest.add` describes it."""

        def run(test: CellTest) -> NDArray[np.float64]:
            out = np.zeros((5, self._shape[0], len(right.codes)))
            test.add(right.codes, right.scores, out)
            return out

        return reduce(np.add, map_in_threads(run, self._tests, self._shape[1], self._n_jobs))
