"""A fitted forest: all that is needed to predict and to explain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ._bootstrap import Bootstrap
from ._columns import Columns
from ._ensemble import for_row_blocks
from ._growth import Grown, tree_seeds
from ._importance import Importances
from ._pairs import PairSpace
from ._table import Table, column_name

_BLOCK_CELLS = 2**20  # a block of rows stays in the cache while every tree reads it


@dataclass
class Forest:
    n_classes: int
    standardize: bool
    seed: int
    labels: list[str | int] | None
    text_columns: list[int]
    space: PairSpace
    columns: Columns
    grown: Grown

    @cached_property
    def importances(self) -> Importances:
        return Importances(self.space, self.grown.tally, self.grown.weights)

    def name(self, column: int) -> str | int:
        return column_name(self.labels, column)

    def probabilities(self, table: Table, n_jobs: int | None) -> NDArray[np.float64]:
        votes = np.zeros((table.shape[0], self.n_classes))

        def work(rows: slice) -> None:
            self.grown.trees.add_votes(self.columns.matrix(table.take(rows)), votes[rows])
            votes[rows] /= votes[rows].sum(axis=1, keepdims=True)

        for_row_blocks(work, len(votes), self._block_rows(), n_jobs)
        return votes

    def leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.intp]:
        out = np.empty((table.shape[0], len(self.grown.trees)), np.intp)

        def work(rows: slice) -> None:
            out[rows] = self.grown.trees.leaves(self.columns.matrix(table.take(rows))).T

        for_row_blocks(work, len(out), self._block_rows(), n_jobs)
        return out

    def out_of_bag_votes(
        self,
        matrix: NDArray[np.float32],
        y: NDArray[np.int32],
        weights: NDArray[np.float32],
        bootstrap: Bootstrap,
    ) -> NDArray[np.float64]:
        """Each training row's summed votes from the trees that did not see it."""
        votes = np.zeros((len(y), self.n_classes))
        for number in range(len(self.grown.trees)):
            unseen = bootstrap.row_weights(y, weights, tree_seeds(self.seed, number)[0]) == 0
            rows = np.flatnonzero(unseen).astype(np.int32)
            self.grown.trees.tree(number).add_votes(matrix, votes, rows)
        return votes

    def column_importances(self, n_columns: int) -> NDArray[np.float64]:
        owners = self.columns.owners
        gains = np.bincount(owners, self.grown.gains[: len(owners)], n_columns)
        return gains / (gains.sum() or 1)

    def _block_rows(self) -> int:
        n_columns = len(self.columns.order)
        # Wide tables get more cells, so that like rows still meet in a block.
        return max(1, _BLOCK_CELLS // n_columns, min(2048, 4 * _BLOCK_CELLS // n_columns))
