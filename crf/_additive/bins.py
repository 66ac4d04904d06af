"""Bin each column once, finely. Every coarser binning merges neighbours among those bins.

A number gets knots at its quantiles, or one at each of its values if it has few. A row's *code* is
its place among the knots, in sixteenths of an interval. A text column's code is its category.
The additive model is fitted on the codes. The screen merges them into quartiles, and a pair table
into as many bins as its rows allow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import curves
from .._data.table import Table
from .._encoding.dense import dense_columns
from .._encoding.matrix import Encoding
from .._parallel import map_in_threads
from .terms import Terms

_KNOTS = (6, 32)  # the fewest and the most at quantiles
# Their number is this power of the rows. More follow a curve more closely, with more noise.
KNOTS_TO_PREDICT, KNOTS_TO_TEST = 0.31, 0.36
_TAIL = 0.002  # of the rows. They have an interval to themselves, so an outlier bends nothing else.
_MOST_CATEGORIES = 2**12  # rarer ones share the last code
BLOCK_CELLS = 2**21  # that one thread sorts at a time


@dataclass
class Binned:
    terms: Terms
    codes: NDArray[np.uint16]  # (terms, rows)
    n_values: NDArray[np.intp]  # per term: its different values or categories
    counts: list[NDArray[np.intp]]  # per term: the rows of each code
    matrix: NDArray[np.float32]  # that they were made from

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        table: Table,
        matrix: NDArray[np.float32],
        features: NDArray[np.intp],
        power: float = KNOTS_TO_PREDICT,
        n_jobs: int | None = 1,
    ) -> Binned:
        """A term for each of these `features` of the matrix that varies, and each text column."""
        # Knots are denser towards the ends, where quantiles lie far apart.
        even = np.linspace(0, 1, int(np.clip(matrix.shape[0] ** power, *_KNOTS)))
        levels = _TAIL + (1 - 2 * _TAIL) * (even + np.sin(even * np.pi / 2) ** 2) / 2
        levels = np.concatenate([[0], levels, [1]])
        indicators, times = encoding.missing_indicators(), encoding.time_slots()

        def place_knots(some: NDArray[np.intp]) -> list[tuple[NDArray[np.float32], int]]:
            block = np.ascontiguousarray(dense_columns(matrix, some).T)
            found = []
            for feature, values in zip(some.tolist(), block, strict=True):
                if feature in indicators:  # the median that stands for a missing value is no data
                    values = values[dense_columns(matrix, [indicators[feature]])[:, 0] == 0]
                # Later rows keep a date's last level, which its very last rows must not set alone.
                found.append(_knots(values, levels[:-1] if feature in times else levels))
            return found

        step = max(1, BLOCK_CELLS // matrix.shape[0])
        blocks = [features[start : start + step] for start in range(0, len(features), step)]
        by_block = map_in_threads(place_knots, blocks, matrix.shape[0] * step, n_jobs)
        found = [each for block in by_block for each in block]
        varies = np.array([n_values > 1 for _, n_values in found], bool)
        found = [each for each in found if each[1] > 1]
        sizes = [min(len(each.values), _MOST_CATEGORIES) for each in encoding.categories]
        terms = Terms(
            features[varies].astype(np.int32),
            np.concatenate([np.zeros(0, np.float32), *(knots for knots, _ in found)]),
            np.cumsum([0, *(len(knots) for knots, _ in found), *sizes], dtype=np.int64),
        )
        n_values = np.array([n_values for _, n_values in found] + sizes, np.intp)
        codes = terms.codes(encoding, table, matrix, n_jobs)
        counts = map_in_threads(np.bincount, list(codes), matrix.shape[0], n_jobs)
        return cls(terms, codes, n_values, counts, matrix)

    def only(self, wanted: NDArray[np.bool_]) -> tuple[Binned, NDArray[np.intp]]:
        """The wanted terms, and the numbers of those that are left.

        Every text column keeps its term, but one that is not wanted has a single category.
        """
        is_text = np.arange(len(wanted)) >= len(self.terms.features)
        kept = np.flatnonzero(wanted | is_text)
        if wanted.all():
            return self, kept
        terms, is_idle = self.terms.take(kept), ~wanted[kept]
        terms.starts[1:] = np.cumsum(np.where(is_idle, 1, np.diff(terms.starts)))
        codes, n_values = self.codes[kept], np.where(is_idle, 1, self.n_values[kept])
        codes[is_idle] = 0
        return Binned(terms, codes, n_values, list(map(np.bincount, codes)), self.matrix), kept

    def merged(self, term: int, n_bins: int) -> NDArray[np.uint16]:
        """Each code's bin, among at most `n_bins`, which for a number is at most 256.

        A number's bins are as even as ties allow. Categories are numbered from the commonest, and
        the rarer ones share the last bin.
        """
        counts = self.counts[term]
        if self.terms.is_text(term):
            return np.minimum(np.arange(len(counts)), n_bins - 1).astype(np.uint16)
        return curves.even_bins(counts, n_bins).astype(np.uint16)

    def in_bins(
        self, terms: Sequence[int], merges: list[NDArray[np.uint16]], rows: Any, n_jobs: int | None
    ) -> NDArray[np.uint16]:
        """Of shape (terms, rows): the rows' bins, given each term's `merged` codes."""

        def of_term(at: int) -> NDArray[np.uint16]:
            return merges[at].take(self.codes[terms[at], rows])

        return np.array(map_in_threads(of_term, range(len(terms)), self.matrix.shape[0], n_jobs))

    def edges(self, term: int, merged: NDArray[np.uint16]) -> NDArray[np.float32]:
        """The values that part those bins: midway between the rows on either side."""
        if self.terms.is_text(term):
            return np.arange(merged[-1], dtype=np.float32)
        ordered = np.sort(dense_columns(self.matrix, self.terms.features[[term]]), axis=None)
        n_below = np.cumsum(np.bincount(merged, self.counts[term]))[:-1].astype(np.intp)
        below, above = ordered[n_below - 1], ordered[n_below]
        middles = (below + above) / 2
        return np.where(middles < above, middles, below)  # the middle may round up


def _knots(
    values: NDArray[np.float32], levels: NDArray[np.float64]
) -> tuple[NDArray[np.float32], int]:
    """The knots, and the number of different values. All rows count, so no rare value is lost."""
    ordered = np.sort(values)
    is_new = np.append(True, ordered[1:] > ordered[:-1])[: len(ordered)]
    n_values = int(np.count_nonzero(is_new))
    if n_values <= len(levels):
        return ordered[is_new], n_values
    return np.unique(ordered[np.round(levels * (len(ordered) - 1)).astype(int)]), n_values
