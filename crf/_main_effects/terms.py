"""The terms of the main effects: a curve for each numeric column, a value for each category."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import curves
from .._data.table import Table
from .._encoding.categories import Categories
from .._encoding.matrix import Encoding

_SAMPLE_ROWS = 4096  # that the knots come from; more cost time to sort
_KNOTS = (6, 32)  # the fewest and the most
_KNOTS_POWER = (0.31, 0.36)  # of the number of rows: to predict, and to test
_TAIL = 0.002  # the share of rows beyond each end knot, so that no outlier tilts a curve
_MOST_CATEGORIES = 2**12  # rarer ones share the last value


@dataclass
class Terms:
    """The curves come first, and then the encoding's text columns in their order."""

    columns: NDArray[np.int32]  # of the matrix, for each curve
    knots: NDArray[np.float32]
    starts: NDArray[np.int64]  # of each term's knots or categories among all, and the end

    @classmethod
    def learn(
        cls,
        encoding: Encoding,
        matrix: NDArray[np.float32],
        to_the_ends: bool = False,
        columns: NDArray[np.intp] | None = None,
    ) -> Terms:
        """`to_the_ends` adds knots at the extremes, for a fit that must leave no row behind."""
        rows = np.arange(len(matrix))
        columns = encoding.curve_columns() if columns is None else columns
        if len(rows) > _SAMPLE_ROWS:
            rows = np.random.default_rng(0).choice(len(rows), _SAMPLE_ROWS, replace=False)
        ordered = matrix[rows].T[columns]
        ordered = np.ascontiguousarray(ordered)
        ordered.sort(axis=1)
        power = _KNOTS_POWER[to_the_ends]
        # Knots crowd towards the ends, where quantiles lie far apart.
        steps = np.linspace(0, 1, int(np.clip(len(matrix) ** power, *_KNOTS)))
        steps = _TAIL + (1 - 2 * _TAIL) * (steps + np.sin(steps * np.pi / 2) ** 2) / 2
        knots = ordered[:, np.round(steps * (len(rows) - 1)).astype(int)]
        if to_the_ends:
            knots = np.column_stack(
                [matrix.min(axis=0)[columns], knots, matrix.max(axis=0)[columns]]
            )
        varies = knots[:, 0] < knots[:, -1]
        knots = knots[varies]
        is_new = np.diff(knots, axis=1, prepend=-np.inf) > 0
        sizes = [min(len(each.values), _MOST_CATEGORIES) for each in encoding.categories]
        starts = np.cumsum([0, *is_new.sum(axis=1), *sizes], dtype=np.int64)
        return cls(columns[varies].astype(np.int32), knots[is_new], starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def owners(self, encoding: Encoding) -> NDArray[np.int32]:
        """The user's column behind each term."""
        text = [each.column for each in encoding.categories]
        return np.array([*encoding.owners[self.columns], *text], np.int32)

    def features(self, encoding: Encoding) -> list[list[int]]:
        """For each term, the matrix columns that stand for it, as often as they are drawn."""
        text = [[start + at for at in each.choices()] for each, start in encoding.text_views()]
        return [[column] for column in self.columns.tolist()] + text

    def edges(self, term: int, bins: NDArray[np.integer]) -> NDArray[np.float32]:
        """The values that part a term's bins. `bins` has the bin of each code, and never falls."""
        last_codes = np.flatnonzero(np.diff(bins))
        if term >= len(self.columns):
            return last_codes.astype(np.float32)
        knots = self.knots[self.starts[term] : self.starts[term + 1]]
        places = (last_codes + 0.5) / curves.N_STEPS
        return np.interp(places, np.arange(len(knots)), knots).astype(np.float32)

    def values(
        self, term: int, categories: list[Categories], table: Table, matrix: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Each row's value in a curve's column, or the number of its category."""
        if term < len(self.columns):
            return matrix[:, self.columns[term]]
        each = categories[term - len(self.columns)]
        return each.levels.codes(table.text[each.column]).astype(np.float32)

    def take(self, which: NDArray[np.intp]) -> Terms:
        """Some of the terms, in their order."""
        sizes, n_curves = np.diff(self.starts), len(self.columns)
        kept = np.isin(np.arange(n_curves), which)
        knots = self.knots[np.repeat(kept, sizes[:n_curves])]
        return Terms(self.columns[kept], knots, np.cumsum([0, *sizes[which]], dtype=np.int64))

    def text_codes(
        self, categories: list[Categories], table: Table
    ) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each text term's number, and its rows' categories."""
        for term, each in enumerate(categories, len(self.columns)):
            last = self.starts[term + 1] - self.starts[term] - 1
            yield term, np.minimum(each.levels.codes(table.text[each.column]), last)

    def codes(
        self, encoding: Encoding, table: Table, matrix: NDArray[np.float32]
    ) -> NDArray[np.uint16]:
        """Of shape (terms, rows): a row's category, or its place among the knots."""
        out = np.empty((len(self), len(matrix)), np.uint16)
        curves.code_rows(matrix, self.columns, self.starts, self.knots, out)
        for term, codes in self.text_codes(encoding.categories, table):
            out[term] = codes
        return out

    def standard_knots(self) -> NDArray[np.float64]:
        """The knots, with mean 0 and variance 1 in each curve."""
        sizes = np.diff(self.starts[: len(self.columns) + 1])
        curve = np.repeat(np.arange(len(sizes)), sizes)
        centred = self.knots - (np.bincount(curve, self.knots) / sizes)[curve]
        return centred / np.sqrt(np.bincount(curve, centred**2) / sizes)[curve]
