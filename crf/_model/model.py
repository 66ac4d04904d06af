"""A fitted model: all that is needed to predict and to explain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table, column_name
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.estimates import Importances
from .._parallel import for_row_blocks
from .forest import Forest

_BLOCK_CELLS = 2**20  # a block of rows stays in the cache while every tree reads it


@dataclass
class Model:
    n_outputs: int  # the number of classes
    standardize: bool
    seed: int
    labels: list[str | int] | None
    text_columns: list[int]
    space: PairSpace
    encoding: Encoding
    forest: Forest

    @cached_property
    def importances(self) -> Importances:
        return Importances(self.space, self.forest.tally, self.forest.weights)

    def name(self, column: int) -> str | int:
        return column_name(self.labels, column)

    def probabilities(self, table: Table, n_jobs: int | None) -> NDArray[np.float64]:
        votes = np.zeros((table.shape[0], self.n_outputs))

        def work(rows: slice) -> None:
            matrix = self.encoding.matrix(table.take(rows))
            self.forest.leaves.add(self.forest.trees, matrix, votes[rows])
            votes[rows] /= votes[rows].sum(axis=1, keepdims=True)

        for_row_blocks(work, len(votes), self._block_rows(), n_jobs)
        return votes

    def find_leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.intp]:
        out = np.empty((table.shape[0], len(self.forest)), np.intp)

        def work(rows: slice) -> None:
            out[rows] = self.forest.trees.find_leaves(self.encoding.matrix(table.take(rows))).T

        for_row_blocks(work, len(out), self._block_rows(), n_jobs)
        return out

    def column_importances(self, n_columns: int) -> NDArray[np.float64]:
        owners = self.encoding.owners
        gains = np.bincount(owners, self.forest.gains[: len(owners)], n_columns)
        return gains / (gains.sum() or 1)

    def _block_rows(self) -> int:
        n_columns = len(self.encoding.order)
        # Wide tables get more cells, so that like rows still meet in a block.
        return max(1, _BLOCK_CELLS // n_columns, min(2048, 4 * _BLOCK_CELLS // n_columns))
