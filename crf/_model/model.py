"""A fitted model: all that is needed to predict and to explain."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._additive.model import AdditiveModel
from .._core.tally import POOLED_UNIT
from .._data.table import Layout, Table
from .._data.targets import TargetScale
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.estimates import Importances
from .._importance.tally import Tally
from .._losses import Loss, class_loss
from .._parallel import for_row_blocks
from .errors import ErrorModel, with_predictions
from .favoured import Favoured
from .forest import Forest
from .screened import ScreenedPairs
from .stacking import Stacking
from .trends import Trend, add_trends, later_doubts, with_later_bounds

_BLOCK_CELLS = 2**20  # a block of rows stays in the cache while every tree reads it


@dataclass
class Model:
    n_outputs: int  # the number of classes, or 1 for a number
    standardize: bool
    seed: int
    layout: Layout
    space: PairSpace
    encoding: Encoding
    forest: Forest
    stacking: Stacking | None  # None for plain leaves
    additive: AdditiveModel | None
    screened: ScreenedPairs | None
    favoured: Favoured
    target_scale: TargetScale | None  # None for classes
    errors: list[ErrorModel]  # any first is for all rows, and any second is given their exposures
    trends: list[Trend]
    asked: dict[str, Any]  # the settings that a warm start must repeat, where they are known

    @cached_property
    def loss(self) -> Loss:
        return self.target_scale.loss if self.target_scale else class_loss(self.n_outputs)

    @cached_property
    def importances(self) -> Importances:
        most = 2 if self.n_outputs > 2 else 1  # two classes differ in one direction only
        forest = self.forest
        screened: dict[int, NDArray[np.int64]] = {}
        if self.screened:
            # Of a date's parts, the first that was found with a partner is the strongest.
            a, b = self.screened.columns(self.encoding).T
            for ids in self.pair_ids(a, b), self.pair_ids(b, a):
                for pair, sums in zip(ids[a != b].tolist(), forest.screened[a != b], strict=True):
                    screened.setdefault(pair, sums)
        return Importances(
            self.space, forest.tally, screened, forest.weights, most, self.pair_shape
        )

    @property
    def pair_shape(self) -> tuple[int, int]:
        """That of the user's matrices of pairs, which have empty columns too."""
        if self.space.one_group:
            return self.layout.n_columns, self.layout.n_columns
        return self.space.n_left, self.space.n_right

    def without_importances(self) -> Model:
        """Without the record of the draws, and without what only further trees would need."""
        tally = Tally(self.space.n_pairs, is_dropped=True)
        forest = replace(self.forest, tally=tally, alone=np.zeros_like(self.forest.alone))
        return replace(self, forest=forest, favoured=Favoured())

    def sides(self) -> list[NDArray[np.int32]]:
        """The user's columns on each side of a pair: one list of all, or two lists."""
        if self.space.one_group:
            return [np.sort(self.encoding.order)]
        return [np.sort(side) for side in np.split(self.encoding.order, [self.space.n_left])]

    def pair_columns(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The user's two columns in each of these pairs."""
        a, b = (self.encoding.order[slots] for slots in self.space.slots(ids))
        return (np.minimum(a, b), np.maximum(a, b)) if self.space.one_group else (a, b)

    def pair_ids(self, a: NDArray[np.integer], b: NDArray[np.integer]) -> NDArray[np.int64]:
        """The id of each pair of a left and a right column of the user's; -1 if there is none."""
        space, order = self.space, self.encoding.order
        left, right = np.full((2, self.layout.n_columns), -1)
        left[order[: space.n_left]] = np.arange(space.n_left)
        right[order[space.right_start :]] = np.arange(space.right_start, len(order))
        return np.where((left[a] < 0) | (right[b] < 0), -1, space.ids(left[a], right[b]))

    @property
    def scale(self) -> str:
        """What the leaves and the main effects add up to."""
        if self.stacking:
            return self.loss.scale
        return "prediction" if self.target_scale else "probability"

    def name(self, column: int) -> str | int:
        return self.layout.name(column)

    def outputs(self, table: Table, n_jobs: int | None) -> NDArray[np.float64]:
        """Each row's probabilities, or its number."""
        out = np.empty((table.shape[0], self.n_outputs))
        return self.fill(out, lambda some: self.link(self.scores(some), some), table, n_jobs)

    def best_classes(self, table: Table, n_jobs: int | None) -> NDArray[np.intp]:
        """Each row's most probable class. Only a block's probabilities are held at a time."""
        out = np.empty(table.shape[0], np.intp)
        return self.fill(out, lambda some: self.link(self.scores(some)).argmax(1), table, n_jobs)

    def quantiles(
        self,
        table: Table,
        levels: NDArray[np.float64],
        exposures: NDArray[np.float64] | None,
        n_jobs: int | None,
    ) -> NDArray[np.float64]:
        """Of shape (rows, levels)."""
        out, order = np.empty((table.shape[0], len(levels))), np.argsort(levels)
        errors, relative = self.errors[0], np.ones(len(out))
        if exposures is not None:
            errors = self.errors[1]
            relative = exposures / errors.mean_exposure

        def work(rows: slice) -> None:
            some = table.take(rows)
            matrix, scale = self.encoding.matrix(some), self.scale_of(some)
            scores, categories = self.scores(some, matrix), self.encoding.categories
            given = categories, some, with_predictions(matrix, scores, relative[rows])
            doubts = later_doubts(self.trends, self.encoding.calendars, some)
            if doubts.any():  # in the sizes of the first model, which knows of no exposures
                doubts *= self.errors[0].sizes(given)
            growth = np.ones(scores.shape)
            if self.loss.has_log_link:  # errors grow with the mean, past the last that they saw
                for each in self.trends:
                    growth *= np.exp(each.onward(some).clip(0))
            means = scale.standard(self.link(scores, some))
            out[rows, order] = errors.quantiles(levels[order], given, means, doubts, growth, scale)

        for_row_blocks(work, len(out), self.block_rows(), n_jobs)
        return out

    def find_leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.intp]:
        out, trees = np.empty((table.shape[0], len(self.forest)), np.intp), self.forest.trees
        return self.fill(out, lambda t: trees.find_leaves(self.encoding.matrix(t)).T, table, n_jobs)

    def fill(
        self, out: NDArray[Any], of_block: Callable[[Table], Any], table: Table, n_jobs: int | None
    ) -> NDArray[Any]:
        """Set each block of rows of `out` to a function of those rows of the table."""

        def work(rows: slice) -> None:
            out[rows] = of_block(table.take(rows))

        for_row_blocks(work, len(out), self.block_rows(), n_jobs)
        return out

    def scores(
        self, table: Table, matrix: NDArray[np.float32] | None = None
    ) -> NDArray[np.float64]:
        """The sum of all parts of the model, before the link."""
        out = np.zeros((table.shape[0], self.n_outputs))
        matrix = self.encoding.matrix(table) if matrix is None else matrix
        self.forest.leaves.add(self.forest.trees, matrix, out)
        out /= len(self.forest)
        if self.stacking:
            effects = self.additive
            scores = effects.scores(self.encoding.categories, table, matrix) if effects else None
            self.stacking.finish(out, scores)
        add_trends(self.trends, table, out)
        return out

    def link(self, scores: NDArray[np.float64], table: Table | None = None) -> NDArray[np.float64]:
        """Turn scores into probabilities, or into the target's units. They may be overwritten.

        Without their `table`, no rows count as later ones.
        """
        if self.stacking:
            scores = self.loss.outputs(scores)
        elif not self.target_scale:
            scores /= scores.sum(axis=1, keepdims=True)
        return self.scale_of(table, scores).predictions(scores) if self.target_scale else scores

    def scale_of(
        self, table: Table | None, means: NDArray[np.float64] | None = None
    ) -> TargetScale:
        """A regressor's, with the bounds of these rows."""
        assert self.target_scale is not None
        if table is None:
            return self.target_scale
        return with_later_bounds(self.target_scale, self.trends, table, means)

    def column_importances(self) -> NDArray[np.float64]:
        sources = self.encoding.sources
        gains = np.bincount(sources, self.forest.gains[: len(sources)], self.layout.n_columns)
        shares = gains / (gains.sum() or 1) * (1 - sum(each.share for each in self.trends))
        for each in self.trends:  # the trees never saw its line
            shares[each.column] += each.share
        return shares

    def slot_importances(self) -> NDArray[np.float64]:
        """Each slot's column by itself, on the scale of the pooled importances."""
        sources, evidence = self.encoding.sources, self.importances.evidence
        size, total = (
            np.bincount(sources, sums, self.layout.n_columns)[self.encoding.order] * POOLED_UNIT
            for sums in self.forest.alone[: len(sources)].T
        )
        # With no draws, as in format 1, it is the column's part of its pairs' importances.
        part = evidence.mean / 2 + evidence.effects
        return self.importances.node_mean / 2 + (total + part) / (size + 1)

    def block_rows(self) -> int:
        n_columns = max(len(self.encoding.sources), self.n_outputs)
        # Wide tables get more cells, so that like rows still meet in a block.
        return max(1, _BLOCK_CELLS // n_columns, min(2048, 4 * _BLOCK_CELLS // n_columns))
