"""Turn a table into the float32 matrix that the trees see.

The matrix has a column per slot (a user's column, in shuffled order; a missing number is its
median), then an indicator per slot that had missing numbers, then the views of the text slots.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._core.scale import scale_rows
from .._core.scorer import KERNEL_LANES
from .._data.levels import Levels
from .._data.table import Table, as_floats
from .._data.targets import Target
from .categories import Categories, Rows
from .scales import column_scales

_CHUNK_CELLS = 2**20
_PADDING = KERNEL_LANES - 1  # the kernel reads that many columns past a pair's own
_FEWEST_PADDED_SLOTS = 64  # with fewer, pairs are too few to be drawn in runs (sampler.pyx)
_DRAWS_PER_GAP = (3, 7)  # a number is drawn this many times as often as its being missing
_FOLDS = 5  # more make a row's rates less noisy, and leak more of its target


@dataclass
class Encoding:
    """How each slot is encoded."""

    order: NDArray[np.int32]  # the user's column in each slot
    scales: NDArray[np.float64]
    gap_slots: NDArray[np.int32]
    gap_shares: NDArray[np.float64]
    categories: list[Categories]

    @classmethod
    def learn(
        cls,
        table: Table,
        levels: dict[int, Levels],
        order: NDArray[np.int32],
        target: Target,
        weights: NDArray[np.float32],
        standardize: bool,
        signs: list[int],
    ) -> Encoding:
        shares = table.missing_shares()[order]
        gap_slots = np.flatnonzero((shares > 0) & (shares < 1)).astype(np.int32)
        categories = [
            Categories.learn(
                column,
                levels[column],
                table.text[column],
                target,
                weights,
                bool(signs and signs[column]),
            )
            for column in sorted(set(table.text).intersection(order.tolist()))
        ]
        scales = column_scales(table, order, standardize)
        return cls(order, scales, gap_slots, shares[gap_slots], categories)

    @classmethod
    def without_target(cls, table: Table) -> Encoding:
        """The user's columns in their order, standardised. Text has levels but no views."""
        order, shares = np.arange(table.shape[1], dtype=np.int32), table.missing_shares()
        gap_slots = np.flatnonzero((shares > 0) & (shares < 1)).astype(np.int32)
        categories = [Categories.bare(column, text) for column, text in sorted(table.text.items())]
        return cls(
            order, column_scales(table, order, True), gap_slots, shares[gap_slots], categories
        )

    @cached_property
    def owners(self) -> NDArray[np.int32]:
        """The user's column behind each column of the matrix."""
        text = [np.full(len(each.factors), each.column, np.int32) for each in self.categories]
        return np.concatenate([self.order, self.order[self.gap_slots], *text])

    @property
    def gap_factors(self) -> NDArray[np.float64]:
        return 1 / np.sqrt(self.gap_shares * (1 - self.gap_shares))

    def text_views(self) -> Iterator[tuple[Categories, int]]:
        """Each text column, and where its views start in the matrix."""
        start = len(self.order) + len(self.gap_slots)
        for each in self.categories:
            yield each, start
            start += len(each.factors)

    def order_views(self) -> list[int]:
        """The matrix columns that hold the ranks of ordered categories."""
        return [start + each.n_indicators for each, start in self.text_views() if each.levels.ranks]

    def curve_columns(self) -> NDArray[np.intp]:
        """The matrix columns that a main effect can be a curve of."""
        return np.array(
            [*range(len(self.order) + len(self.gap_slots)), *self.order_views()], np.intp
        )

    def matrix_signs(self, signs: list[int]) -> NDArray[np.int8]:
        """The constraint on each column of the matrix, from those on the user's."""
        out = np.zeros(len(self.owners) if signs else 0, np.int8)
        if signs:
            ordered = [*range(len(self.order)), *self.order_views()]
            out[ordered] = np.array(signs)[self.owners[ordered]]
        return out

    def views(self) -> list[list[int]]:
        """For each slot, the matrix columns among which a draw picks; empty if it has no choice."""
        if not len(self.gap_slots) and not self.categories:
            return []
        views = [[slot] for slot in range(len(self.order))]
        for gap, (slot, share) in enumerate(zip(self.gap_slots, self.gap_shares, strict=True)):
            views[slot] = [slot] * int(np.clip(1 / share, *_DRAWS_PER_GAP)) + [len(views) + gap]
        for each, start in self.text_views():
            for slot in np.flatnonzero(self.order == each.column):
                views[slot] = [start + view for view in each.choices()] or views[slot]
        return views

    def match(self, table: Table) -> Table:
        """`table` with its text in training's codes. This is where misspelt text is reported."""
        text = {
            each.column: each.levels.match(table.text[each.column], table.name(each.column))
            for each in self.categories
        }
        return Table(table.numbers, table.labels, table.text | text) if text else table

    def matrix(self, table: Table, padding: int = 0) -> NDArray[np.float32]:
        n_slots, width = len(self.order), len(self.owners)
        out = np.empty((table.shape[0], width + padding), np.float32)
        out[:, width:] = 0
        step = max(1, _CHUNK_CELLS // table.shape[1])
        for start in range(0, len(out), step):
            values = as_floats(table.numbers[start : start + step])
            rows = out[start : start + step]
            infinite = scale_rows(values, self.order, self.scales, rows)
            if infinite >= 0:
                raise table.infinite(infinite)
            if len(self.gap_slots):
                missing = np.isnan(values[:, self.order[self.gap_slots]])
                rows[:, n_slots : n_slots + len(self.gap_slots)] = missing * self.gap_factors
        for each, start in self.text_views():
            out[:, start : start + len(each.factors)] = each.encode(table.text[each.column])
        return out

    def training_matrix(
        self, table: Table, target: Target, weights: NDArray[np.float32], seed: int
    ) -> NDArray[np.float32]:
        """Like `matrix`, but a row's learnt views come from other folds: its target cannot leak."""
        out = self.matrix(table, _PADDING * (len(self.order) >= _FEWEST_PADDED_SLOTS))
        learnt = [(each, start) for each, start in self.text_views() if len(each.priors)]
        if not learnt or len(target) < 2:
            return out
        folds = target.folds(_FOLDS, np.random.default_rng(seed))
        for each, start in learnt:
            codes = each.levels.codes(table.text[each.column])
            for at, direction in enumerate(each.directions):
                rows = Rows(codes, target.along(direction), weights)
                view = each.n_fixed + at
                values = rows.view(len(each.values), each.priors[at], folds)
                out[:, start + view] = values * each.factors[view]
        return out
