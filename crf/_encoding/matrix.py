"""Turn a table into the float32 matrix that the trees see.

The matrix's columns are the *encoded features*. First comes one for each slot, which is a user's
column in a shuffled order, with its median for a missing number. Then comes an indicator for each
slot that had missing numbers, then the features of the text columns, and then the calendars of
the dates.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.scale import scale_rows
from .._core.scorer import KERNEL_LANES
from .._data.levels import Levels
from .._data.table import Table, as_floats, is_vast
from .._data.targets import Target
from .._parallel import for_row_blocks, map_in_threads
from .calendars import Calendar
from .categories import Categories, TargetEncoder
from .dense import Matrix, is_mostly_zeros
from .scales import column_scales

_CHUNK_CELLS = 2**20
_PADDING = KERNEL_LANES - 1  # the kernel reads that many columns past a pair's own
_FEWEST_PADDED_SLOTS = 64  # with fewer, pairs are too few to be drawn in runs (sampler.pyx)
# How much oftener a number is drawn than its being missing. More slights gaps that tell.
_DRAWS_PER_INDICATOR = 5


@dataclass
class Encoding:
    """How each slot is encoded."""

    order: NDArray[np.int32]  # the user's column in each slot
    scales: NDArray[np.float64]
    missing_slots: NDArray[np.int32]
    missing_shares: NDArray[np.float64]
    categories: list[Categories]
    calendars: list[Calendar]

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
        n_jobs: int | None = 1,
    ) -> Encoding:
        shares = table.missing_shares()[order]
        missing_slots = np.flatnonzero((shares > 0) & (shares < 1)).astype(np.int32)

        def learn_text(column: int) -> Categories:
            text, only_order = table.text[column], bool(signs and signs[column])
            return Categories.learn(column, levels[column], text, target, weights, only_order)

        columns = list(dict.fromkeys(order.tolist()))  # each once, in the order of the slots
        text_columns = [column for column in columns if column in table.text]
        categories = map_in_threads(learn_text, text_columns, len(target), n_jobs)
        scales = column_scales(table, order, standardize)
        dated = set(table.date_columns)
        dates = [at for at in columns if at in dated]
        calendars = [Calendar.learn(table, at, bool(signs and signs[at])) for at in dates]
        return cls(order, scales, missing_slots, shares[missing_slots], categories, calendars)

    @classmethod
    def without_target(cls, table: Table) -> Encoding:
        """The user's columns in their order, standardised. Text has levels but no features."""
        order, shares = np.arange(table.shape[1], dtype=np.int32), table.missing_shares()
        missing_slots = np.flatnonzero((shares > 0) & (shares < 1)).astype(np.int32)
        categories = [Categories.bare(column, text) for column, text in sorted(table.text.items())]
        scales = column_scales(table, order, True)
        return cls(order, scales, missing_slots, shares[missing_slots], categories, [])

    @cached_property
    def sources(self) -> NDArray[np.int32]:
        """The user's column behind each column of the matrix."""
        parts: list[Categories | Calendar] = [*self.categories, *self.calendars]
        others = [np.full(len(each.factors), each.column, np.int32) for each in parts]
        return np.concatenate([self.order, self.order[self.missing_slots], *others])

    @property
    def missing_factors(self) -> NDArray[np.float64]:
        return 1 / np.sqrt(self.missing_shares * (1 - self.missing_shares))

    def text_features(self) -> Iterator[tuple[Categories, int]]:
        """Each text column, and where its features start in the matrix."""
        start = len(self.order) + len(self.missing_slots)
        for each in self.categories:
            yield each, start
            start += len(each.factors)

    def calendar_features(self) -> Iterator[tuple[Calendar, range]]:
        """Each date's calendar, and its features in the matrix."""
        start = len(self.sources) - sum(len(each.parts) for each in self.calendars)
        for each in self.calendars:
            yield each, range(start, start + len(each.parts))
            start += len(each.parts)

    def time_slots(self) -> set[int]:
        """The slots that hold a date's time itself."""
        columns = [each.column for each in self.calendars]
        return set(np.flatnonzero(np.isin(self.order, columns)).tolist())

    def missing_indicators(self) -> dict[int, int]:
        """For each slot that had missing numbers, the feature that says which."""
        return {slot: len(self.order) + at for at, slot in enumerate(self.missing_slots.tolist())}

    def rank_features(self) -> list[int]:
        """The matrix columns that hold the ranks of ordered categories."""
        return [
            start + each.n_indicators for each, start in self.text_features() if each.levels.ranks
        ]

    def cycle_features(self) -> list[int]:
        """The matrix columns that hold the parts of all dates' calendars."""
        return [feature for _, features in self.calendar_features() for feature in features]

    def curve_features(self) -> NDArray[np.intp]:
        """The matrix columns that a main effect can be a curve of."""
        numbers = range(len(self.order) + len(self.missing_slots))
        return np.array([*numbers, *self.rank_features(), *self.cycle_features()], np.intp)

    def matrix_signs(self, signs: list[int]) -> NDArray[np.int8]:
        """The constraint on each column of the matrix, from those on the user's."""
        out = np.zeros(len(self.sources) if signs else 0, np.int8)
        if signs:
            ordered = [*range(len(self.order)), *self.rank_features()]
            out[ordered] = np.array(signs)[self.sources[ordered]]
        return out

    def features(self) -> list[list[int]]:
        """For each slot, the matrix columns among which a draw picks; empty if it has no choice."""
        if len(self.sources) == len(self.order) and not self.categories:
            return []
        features = [[slot] for slot in range(len(self.order))]
        for calendar, parts in self.calendar_features():
            for slot in np.flatnonzero(self.order == calendar.column).tolist():
                features[slot] += parts
        for slot, indicator in self.missing_indicators().items():
            features[slot] = features[slot] * _DRAWS_PER_INDICATOR + [indicator]
        for each, start in self.text_features():
            for slot in np.flatnonzero(self.order == each.column).tolist():
                features[slot] = [start + feature for feature in each.choices()] or features[slot]
        return features

    def reaching(self, table: Table) -> Encoding:
        """With spans that reach the dates of `table`, so that new trees can learn those."""
        return replace(self, calendars=[each.reaching(table) for each in self.calendars])

    def match(self, table: Table) -> Table:
        """`table` with its text in training's codes. This is where misspelt text is reported."""
        text = {
            each.column: each.levels.match(table.text[each.column], table.name(each.column))
            for each in self.categories
        }
        return replace(table, text=table.text | text) if text else table

    def matrix(self, table: Table, padding: int = 0, n_jobs: int | None = 1) -> NDArray[np.float32]:
        if sparse.issparse(table.numbers):
            return self.sparse_matrix(table, padding).toarray()
        out = np.zeros((table.shape[0], len(self.sources) + padding), np.float32)
        step = max(1, _CHUNK_CELLS // max(table.shape[1], out.shape[1]))
        for_row_blocks(lambda rows: self._fill(table.take(rows), out[rows]), len(out), step, n_jobs)
        return out

    def _fill(self, table: Table, out: NDArray[np.float32]) -> None:
        """Encode some rows, which are few enough to stay in the cache."""
        n_slots, values = len(self.order), table.numbers
        for calendar in self.calendars:  # a later row stands at the end of the span
            if (is_later := calendar.span.is_later(values[:, calendar.column])).any():
                values = values.copy()
                values[is_later, calendar.column] = calendar.span.end
        if (infinite := scale_rows(as_floats(values), self.order, self.scales, out)) >= 0:
            raise table.infinite(infinite)
        if len(self.missing_slots):
            missing = np.isnan(as_floats(values[:, self.order[self.missing_slots]]))
            out[:, n_slots : n_slots + len(self.missing_slots)] = missing * self.missing_factors
        for each, start in self.text_features():
            out[:, start : start + len(each.factors)] = each.encode(table.text[each.column])
        for calendar, parts in self.calendar_features():
            out[:, parts.start : parts.stop] = calendar.encode(table)

    def sparse_matrix(self, table: Table, padding: int = 0) -> Any:
        """The same as CSR, for a sparse table. Those have only numbers."""
        n_rows, n_slots, numbers = table.shape[0], len(self.order), table.numbers[:, self.order]
        of_zero = np.empty((1, n_slots), np.float32)
        scale_rows(np.zeros((1, n_slots)), np.arange(n_slots, dtype="i4"), self.scales, of_zero)
        # Where the median is not 0, a zero needs a cell too. Such a column is half full already.
        cells, full = sparse.coo_array(numbers), np.flatnonzero(of_zero[0])
        is_rare = of_zero[0, cells.col] == 0
        rows = np.append(cells.row[is_rare], np.arange(n_rows).repeat(len(full)))
        slots = np.append(cells.col[is_rare], np.tile(full, n_rows))
        values = as_floats(np.append(cells.data[is_rare], numbers[:, full].toarray())[None])

        scaled, each = np.empty(values.shape, np.float32), np.arange(len(slots), dtype="i4")
        if (infinite := scale_rows(values, each, self.scales[slots], scaled)) >= 0:
            raise table.infinite(int(self.order[slots[infinite]]))
        gaps = np.flatnonzero(np.isnan(values[0]) & np.isin(slots, self.missing_slots))
        indicators = np.searchsorted(self.missing_slots, slots[gaps])
        data = np.append(scaled, self.missing_factors[indicators].astype(np.float32))
        places = np.append(rows, rows[gaps]), np.append(slots, n_slots + indicators)
        out = sparse.csr_array((data, places), (n_rows, len(self.sources) + padding))
        out.eliminate_zeros()
        return out

    def training_matrix(
        self,
        table: Table,
        target: Target,
        weights: NDArray[np.float32],
        folds: NDArray[np.int32],
        n_jobs: int | None = 1,
        nominates: bool = False,
    ) -> Matrix:
        """Like `matrix`, but a row's target encodings come from other folds, so nothing leaks.

        A sparse table stays sparse if it is vast, or if its cells will nominate the candidates.
        Otherwise a dense copy is quicker.
        """
        text = {each.column: each.levels.coded(table.text[each.column]) for each in self.categories}
        padding = _PADDING if len(self.order) >= _FEWEST_PADDED_SLOTS else 0
        if sparse.issparse(table.numbers):
            cells = self.sparse_matrix(table, padding)
            return (
                cells
                if is_vast(cells) or (nominates and is_mostly_zeros(cells))
                else cells.toarray()
            )
        out = self.matrix(replace(table, text=table.text | text), padding, n_jobs)

        def cross_fit(task: tuple[Categories, int]) -> None:
            each, start = task
            for at, direction in enumerate(each.directions):
                encoder = TargetEncoder(text[each.column].codes, target.along(direction), weights)
                feature = each.n_fixed + at
                values = encoder.values(len(each.values), each.priors[at], folds)
                out[:, start + feature] = values * each.factors[feature]

        if len(target) > 1:
            map_in_threads(cross_fit, list(self.text_features()), len(out), n_jobs)
        return out
