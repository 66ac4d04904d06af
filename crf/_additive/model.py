"""Fitted main effects and pair tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._core import curves
from .._data.table import Table
from .._encoding.categories import Categories
from .._encoding.dense import dense_blocks
from .._encoding.matrix import Encoding
from .terms import Terms


@dataclass
class PairTable:
    """A value for each cell of two binned terms. A term with itself has no second edges.

    A row's bin is the number of edges below its value.
    """

    terms: tuple[int, int]
    edges: tuple[NDArray[np.float32], NDArray[np.float32]]
    values: NDArray[np.float32]  # (bins, bins, fitted outputs)

    def bins(
        self, terms: Terms, categories: list[Categories], table: Table, matrix: NDArray[np.float32]
    ) -> tuple[NDArray[np.int32], ...]:
        return tuple(
            curves.count_below(edges, terms.values(term, categories, table, matrix))
            for term, edges in zip(self.terms, self.edges, strict=True)
        )


@dataclass
class AdditiveModel:
    """A sum of one function per column, and any pair tables.

    With two classes, only the second's score is fitted.
    """

    terms: Terms
    values: NDArray[np.float64]  # (knots and categories, fitted outputs)
    intercepts: NDArray[np.float64]  # per fitted output
    tables: list[PairTable] = field(default_factory=list)

    def scores(
        self, categories: list[Categories], table: Table, matrix: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        terms = self.terms
        out = np.empty((matrix.shape[0], len(self.intercepts)))
        out[:] = self.intercepts
        for rows, block, places in dense_blocks(matrix, terms.features):
            curves.add_curves(block, places, terms.starts, terms.knots, self.values, out[rows])
        for term, codes in terms.text_codes(categories, table):
            out += self.values[terms.starts[term] + codes]
        for each in self.tables:
            out += each.values[each.bins(terms, categories, table, matrix)]
        return out

    def scale(self, factors: NDArray[np.float64]) -> None:
        """Multiply each fitted output by its own factor."""
        self.values, self.intercepts = self.values * factors, self.intercepts * factors
        for each in self.tables:
            each.values = (each.values * factors).astype(np.float32)

    def by_term(
        self, encoding: Encoding, table: Table, matrix: NDArray[np.float32]
    ) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Each term's column in the user's table, and its part of the rows' scores."""
        terms = self.terms
        for term, column in enumerate(terms.features):
            out = np.zeros((matrix.shape[0], len(self.intercepts)))
            curves.add_curves(
                matrix,
                terms.features[term : term + 1],
                terms.starts[term:],
                terms.knots,
                self.values,
                out,
            )
            yield int(encoding.sources[column]), out
        text = terms.text_codes(encoding.categories, table)
        for each, (term, codes) in zip(encoding.categories, text, strict=True):
            yield each.column, self.values[terms.starts[term] + codes]
