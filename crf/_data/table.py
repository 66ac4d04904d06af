"""A table that has been read: numbers and text, by position."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from . import times

# Some jobs make a sparse table dense. That may take this many cells, or 20 for each stored value.
_DENSE_CELLS = 2**27
_CELLS_PER_STORED_VALUE = 20
_CHUNK_CELLS = 2**20
_FIRST_ROWS = 256  # show of most columns that they are not empty

Labels = list[str | int] | None


@dataclass
class Text:
    """A column of categories. Each row's code is the place of its cell in `values`."""

    codes: NDArray[np.intp]
    values: list[Any]  # as the user typed them; None is missing
    in_order: bool = False  # `values` are in an order that the user gave
    is_ordered: bool = False  # and that order has a meaning, as with small, medium and large

    def take(self, rows: Any) -> Text:
        return Text(self.codes[rows], self.values, self.in_order, self.is_ordered)


@dataclass
class Table:
    """A table by position. `numbers` has zeros for a column of text, and seconds for times."""

    numbers: Any  # 2-D, of any real dtype, or CSR with each cell stored once; NaN is missing
    labels: Labels = None
    text: dict[int, Text] = field(default_factory=dict)
    clocks: dict[int, str] = field(default_factory=dict)  # of the columns of times
    # After `with_date_parts`: each further column's date, and its place in the calendar.
    parts: dict[int, tuple[int, int]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    def name(self, column: int) -> str | int:
        return column_name(self.labels, column)

    @property
    def names(self) -> list[str | int]:
        return list(map(self.name, range(self.shape[1])))

    def take(self, rows: Any) -> Table:
        text = {column: each.take(rows) for column, each in self.text.items()}
        return replace(self, numbers=self.numbers[rows], text=text)

    def select(self, columns: NDArray[np.integer]) -> Table:
        """Some columns, under their own names."""
        if np.array_equal(columns, np.arange(self.shape[1])):
            return self
        places = dict(enumerate(columns.tolist()))
        return Table(
            self.numbers[:, columns],
            list(map(self.name, places.values())),
            {new: self.text[old] for new, old in places.items() if old in self.text},
            {new: self.clocks[old] for new, old in places.items() if old in self.clocks},
        )

    def filled_columns(self) -> NDArray[np.int32]:
        """All columns but the empty ones, which are numbers that are 0 in every row."""
        numbers = self.numbers
        if sparse.issparse(numbers):
            return np.unique(numbers.indices[numbers.data != 0]).astype(np.int32)
        is_filled = numbers[:_FIRST_ROWS].any(axis=0)
        is_filled[[*self.text, *self.clocks]] = True
        in_doubt = np.flatnonzero(~is_filled)
        step = max(1, _CHUNK_CELLS // max(len(in_doubt), 1))
        for start in range(_FIRST_ROWS, len(numbers), step):
            is_filled[in_doubt] |= numbers[start : start + step, in_doubt].any(axis=0)
        return np.flatnonzero(is_filled).astype(np.int32)

    def varies(self) -> NDArray[np.bool_]:
        """Whether each column has two different cells, of which one may be missing."""
        low, high = (as_floats(each).ravel() for each in (self.numbers.min(0), self.numbers.max(0)))
        missing = self.missing_shares()
        found = (low < high) | ((missing > 0) & (missing < 1))
        for column, text in self.text.items():
            found[column] = np.ptp(text.codes) > 0
        return found

    def column(self, column: int) -> NDArray[np.float64]:
        """A copy of one numeric column."""
        values = as_floats(self.numbers[:, column : column + 1]).ravel().astype(np.float64)
        if np.isinf(values).any():
            raise self.infinite(column)
        return values

    @property
    def date_columns(self) -> list[int]:
        return _date_columns(self.clocks)

    def calendar(self, column: int) -> NDArray[np.float64]:
        return times.calendar(self.numbers[:, column], self.clocks[column])

    def with_date_parts(self) -> Table:
        """With a column for each part of a date that varies, under a name such as "when (hour)"."""
        parts, cells = [], [self.numbers]
        for column in self.date_columns:
            varying = times.varying_parts(values := self.calendar(column))
            parts += [(column, part) for part in varying.tolist()]
            cells.append(values[:, varying])
        if not parts:
            return self
        names = self.names + [times.part_name(self.name(at), part) for at, part in parts]
        by_column = dict(enumerate(parts, self.shape[1]))
        return replace(self, numbers=np.hstack(cells), labels=names, parts=by_column)

    @property
    def sources(self) -> NDArray[np.intp]:
        """The user's column behind each one."""
        return np.array(
            [*range(self.shape[1] - len(self.parts)), *(at for at, _ in self.parts.values())]
        )

    def cycle(self, column: int) -> float:
        """That of a date's part, in seconds; endless if it does not repeat, as for the time."""
        if column not in self.parts:
            return np.inf
        date, part = self.parts[column]
        span = np.nanmax(self.numbers[:, date]) - np.nanmin(self.numbers[:, date])
        return times.CYCLES[part] if span >= times.FEWEST_CYCLES * times.CYCLES[part] else np.inf

    def only_tells_the_time(self, a: int, b: int) -> bool:
        """Whether two columns of one date, such as the month and the day, just name its stretches.

        Their cells would show any wandering of the target. The hour or the weekday, within a
        season or the whole span, comes round often enough to average that out.
        """
        if a == b or self.parts.get(a, [a])[0] != self.parts.get(b, [b])[0]:
            return False
        shorter, longer = sorted([self.cycle(a), self.cycle(b)])
        return shorter > 7 * times.DAY or longer == 31 * times.DAY

    def with_their_parts(self, columns: Any) -> NDArray[np.int32]:
        parts = [
            at for at, (date, _) in self.parts.items() if date in columns and at not in columns
        ]
        return np.array([*columns, *parts], np.int32)

    def missing_shares(self) -> NDArray[np.float64]:
        """Each numeric column's share of missing cells."""
        numbers, (n_rows, n_columns) = self.numbers, self.shape
        if sparse.issparse(numbers):
            missing = numbers.indices[np.isnan(numbers.data)]
            return np.bincount(missing, minlength=n_columns) / n_rows
        counts = np.zeros(n_columns)
        if numbers.dtype.kind != "f":
            return counts
        step = max(1, _CHUNK_CELLS // n_columns)
        for start in range(0, n_rows, step):
            missing = np.isnan(numbers[start : start + step])
            if missing.any():
                counts += missing.sum(axis=0)
        return counts / n_rows

    def infinite(self, column: int) -> ValueError:
        return ValueError(
            f"Column {self.name(column)!r} holds infinity. Replace it with a finite number, "
            "or with NaN to mark it as missing."
        )


@dataclass
class Layout:
    """The columns of a training table, which every later table must match."""

    n_columns: int
    labels: Labels
    text_columns: list[int]
    empty_columns: list[int]  # wholly missing, so of no kind; later values are ignored
    clocks: dict[int, str]

    @classmethod
    def of(cls, table: Table) -> Layout:
        empty = np.flatnonzero(table.missing_shares() == 1).tolist()
        return cls(table.shape[1], table.labels, sorted(table.text), empty, table.clocks)

    @property
    def date_columns(self) -> list[int]:
        return _date_columns(self.clocks)

    def name(self, column: int) -> str | int:
        return column_name(self.labels, column)


def _date_columns(clocks: dict[int, str]) -> list[int]:
    return sorted(column for column, clock in clocks.items() if clock != times.DURATION)


def column_name(labels: Labels, column: int) -> str | int:
    return f"x{column}" if labels is None else labels[column]


def as_floats(block: Any) -> NDArray[np.floating]:
    """Part of `Table.numbers` as a dense, aligned float32 or float64 array."""
    if sparse.issparse(block):
        block = block.toarray()
    return np.require(block, np.float32 if block.dtype == np.float32 else np.float64, "A")


def is_vast(numbers: Any) -> bool:
    """Whether it is a sparse matrix that a dense copy would dwarf."""
    if not sparse.issparse(numbers):
        return False
    return math.prod(numbers.shape) > max(_DENSE_CELLS, _CELLS_PER_STORED_VALUE * numbers.nnz)


def check_dense_size(numbers: Any) -> None:
    if is_vast(numbers):
        raise ValueError(
            "This job makes a sparse X dense, and {:,} x {:,} is past the limit of {:,} cells. "
            "Select or combine columns first.".format(*numbers.shape, _DENSE_CELLS)
        )
