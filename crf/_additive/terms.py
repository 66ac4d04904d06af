"""The terms of the main effects: a curve for each numeric column, a value for each category."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import curves
from .._data.table import Table
from .._encoding.categories import Categories
from .._encoding.dense import dense_blocks, dense_columns
from .._encoding.matrix import Encoding
from .._parallel import for_row_blocks


@dataclass
class Terms:
    """The curves come first, and then the encoding's text columns in their order."""

    features: NDArray[np.int32]  # the encoded feature of each curve
    knots: NDArray[np.float32]
    starts: NDArray[np.int64]  # of each term's knots or categories among all, and the end

    def __len__(self) -> int:
        return len(self.starts) - 1

    def is_text(self, term: int) -> bool:
        return term >= len(self.features)

    def sources(self, encoding: Encoding) -> NDArray[np.int32]:
        """The user's column behind each term."""
        text = [each.column for each in encoding.categories]
        return np.array([*encoding.sources[self.features], *text], np.int32)

    def choices(self, encoding: Encoding) -> list[list[int]]:
        """For each term, the encoded features that stand for it, as often as they are drawn."""
        text = [[start + at for at in each.choices()] for each, start in encoding.text_features()]
        return [[column] for column in self.features.tolist()] + text

    def values(
        self, term: int, categories: list[Categories], table: Table, matrix: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Each row's value in a curve's column, or the number of its category."""
        if not self.is_text(term):
            return dense_columns(matrix, self.features[[term]]).ravel()
        each = categories[term - len(self.features)]
        return each.levels.codes(table.text[each.column]).astype(np.float32)

    def take(self, which: NDArray[np.intp]) -> Terms:
        """Some of the terms, in their order."""
        sizes, n_curves = np.diff(self.starts), len(self.features)
        kept = np.isin(np.arange(n_curves), which)
        knots = self.knots[np.repeat(kept, sizes[:n_curves])]
        return Terms(self.features[kept], knots, np.cumsum([0, *sizes[which]], dtype=np.int64))

    def text_codes(
        self, categories: list[Categories], table: Table
    ) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each text term's number, and its rows' categories."""
        for term, each in enumerate(categories, len(self.features)):
            last = self.starts[term + 1] - self.starts[term] - 1
            yield term, np.minimum(each.levels.codes(table.text[each.column]), last)

    def codes(
        self, encoding: Encoding, table: Table, matrix: NDArray[np.float32], n_jobs: int | None = 1
    ) -> NDArray[np.uint16]:
        """Of shape (terms, rows): a row's category, or its place among the knots."""
        out = np.empty((len(self), matrix.shape[0]), np.uint16)

        def code(rows: slice) -> None:
            for some, block, places in dense_blocks(matrix[rows], self.features):
                curves.code_rows(block, places, self.starts, self.knots, out[:, rows][:, some])

        for_row_blocks(code, matrix.shape[0], matrix.shape[0], n_jobs)
        for term, codes in self.text_codes(encoding.categories, table):
            out[term] = codes
        return out

    def standard_knots(self) -> NDArray[np.float64]:
        """The knots as a curve's straight line sees them, with mean 0 and variance 1 in each curve.

        The two extremes count as at most half the others' range away, so no outlier sets the line.
        """
        n_curves = len(self.features)
        firsts, lasts = self.starts[:n_curves], self.starts[1 : n_curves + 1] - 1
        knots, sizes = self.knots.astype(np.float64), lasts - firsts + 1
        low, high = knots[firsts + 1], knots[lasts - 1]
        reach = np.where(high > low, (high - low) / 2, np.inf)
        knots[firsts] = np.maximum(knots[firsts], low - reach)
        knots[lasts] = np.minimum(knots[lasts], high + reach)
        curve = np.repeat(np.arange(n_curves), sizes)
        centred = knots - (np.bincount(curve, knots) / sizes)[curve]
        return centred / np.sqrt(np.bincount(curve, centred**2) / sizes)[curve]
