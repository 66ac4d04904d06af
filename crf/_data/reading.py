"""Read what users pass as `X`: arrays, sparse matrices and data frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from .._warnings import warn
from .cells import as_number, meaning, spelling
from .measurements import check_text
from .selection import read_categorical
from .sources import Source, frame_sources
from .table import Labels, Layout, Table, Text, check_dense_size
from .times import DURATION, NAMELESS, UnreadableError, describe, is_time_type, read_cell

MAX_ROWS = 2**31 - 32  # rows are int32, and the walk reads a few places past the last

_NUMBER_TYPES = (Real, Decimal, np.bool_)


class Opened:
    """A table whose shape and column labels are known, but whose cells are not yet read."""

    def __init__(self, X: Any) -> None:
        self.given = X
        self.labels: Labels = None
        self.has_names = False  # in scikit-learn's sense: all labels are strings
        self._frame: nw.DataFrame[Any] | None = None
        if type(X).__name__ == "RecordBatch":  # narwhals takes only Arrow's tables
            X = import_module("pyarrow").Table.from_batches([X])
        plain = type(X) is np.ndarray or sparse.issparse(X)
        frame = None if plain else nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Collect it first, as with X.collect() in polars.")
        if isinstance(frame, nw.DataFrame):
            self._frame, self.shape = frame, frame.shape
            if 0 in self.shape:
                raise ValueError(f"X needs a row and a column, but its shape is {self.shape}.")
            given: list[Any] = frame.columns
            self.labels = [int(c) if isinstance(c, int | np.integer) else str(c) for c in given]
            self.has_names = all(isinstance(label, str) for label in given)
        else:
            self._array = _as_array(X)
            self.shape = self._array.shape
        if self.shape[0] > MAX_ROWS:
            raise ValueError(
                f"X has {self.shape[0]:,} rows; the limit is {MAX_ROWS:,}. Use a sample."
            )

    def read_first(self, categorical_features: Any = "from_dtype") -> Table:
        """Read a training table, whose cells and dtypes decide the kind of each column."""
        listed = read_categorical(categorical_features, self.labels, self.shape[1])
        if not listed and (numbers := self._all_numbers()) is not None:
            return Table(numbers, self.labels)
        table = self._blank_table()
        for column, source in enumerate(self._sources()):
            is_listed = listed is not None and column in listed
            if source.is_numeric and not is_listed:
                table.numbers[:, column] = source.numbers()
                continue
            if not is_listed and (typed := _typed_times(source, table.name(column))):
                _store_first_times(table, column, *typed)
                continue
            text = source.text()
            kinds = set(map(type, text.values)) - {type(None)}
            if not is_listed and any(map(is_time_type, kinds)):
                _store_first_times(table, column, *_times(text, table.name(column)))
                continue
            declared = is_listed or (source.is_categorical and listed is None)
            if not kinds or (not declared and all(map(_is_number_type, kinds))):
                _store_numbers(table, column, text)
                continue
            if not is_listed:
                _check_kinds(kinds, table.name(column), source.is_categorical)
            if not is_listed and not text.is_ordered:
                check_text(text, table.name(column), source.is_categorical)
            table.text[column] = text
        return table

    def read_like(self, layout: Layout) -> Table:
        """Read a later table, whose columns are of the kinds that they had in training."""
        if (
            not (layout.text_columns or layout.clocks)
            and (numbers := self._all_numbers()) is not None
        ):
            return Table(numbers, layout.labels or self.labels)
        table = self._blank_table()
        table.labels, table.clocks = layout.labels or self.labels, layout.clocks
        text_columns, empty_columns = set(layout.text_columns), set(layout.empty_columns)
        for column, source in enumerate(self._sources()):
            if column in text_columns:
                table.text[column] = source.text()
            elif column in empty_columns:
                table.numbers[:, column] = np.nan
            elif column in layout.clocks:
                _store_later_times(table, column, source)
            elif source.is_numeric:
                table.numbers[:, column] = source.numbers()
            else:
                text = source.text()
                _check_kinds(set(map(type, text.values)) - {type(None)}, table.name(column), False)
                _store_numbers(table, column, text)
        return table

    def check_order(self, labels: Labels) -> None:
        """A column is its label as text, since a CSV file turns the label 0 into "0"."""
        if self.labels is None or labels is None:
            return
        given, known = list(map(str, self.labels)), list(map(str, labels))
        # The labels 0, 1, 2... only number the columns, unless the other table uses them too.
        numbered = list(range(len(known))) in (self.labels, labels)
        if numbered and set(given).isdisjoint(known):
            warn(
                "Only one of X and the training table has feature names, so columns are matched "
                "by position."
            )
        elif given != known:
            at = next(at for at, label in enumerate(given) if label != known[at])
            raise ValueError(
                "The feature names should match those that were passed during fit, in the same "
                f"order. X has column {self.labels[at]!r} where training had {labels[at]!r}."
            )

    def select(self, columns: list[int]) -> Any:
        """Some columns, in the user's own kind of table."""
        if self._frame is None:
            return self._array[:, columns]
        return self._frame[:, columns].to_native()

    def _all_numbers(self) -> Any:
        """The table as one array, with no copy where it can be, if every column is numeric."""
        if self._frame is None:
            return self._array if self._array.dtype.kind in "biuf" else None
        native: Any = self._frame.to_native()
        if is_pandas_dataframe(native):
            kinds = set(native.dtypes.tolist())
            plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds)
            return native.to_numpy() if plain else None
        plain = all(kind.is_float() or kind.is_integer() for kind in self._frame.schema.dtypes())
        array = self._frame.to_numpy() if plain else None
        return array if array is not None and array.dtype.kind in "iuf" else None

    def _blank_table(self) -> Table:
        if self._frame is None:
            check_dense_size(self._array)
        return Table(np.zeros(self.shape, order="F"), self.labels)

    def _sources(self) -> Iterable[Source]:
        if self._frame is not None:
            return frame_sources(self._frame)
        array = self._array
        return map(Source.of, (array.toarray() if sparse.issparse(array) else array).T)


def read_table(X: Any) -> Table:
    return Opened(X).read_first()


def check_index(X: Any, **by_row: Any) -> None:
    """Rows are paired by position. Warn if pandas' indexes say that they are in another order."""
    if not is_pandas_dataframe(X):
        return
    for name, other in by_row.items():
        if not (is_pandas_series(other) or is_pandas_dataframe(other)) or len(other) != len(X):
            continue
        if not X.index.equals(other.index) and set(X.index) == set(other.index):
            warn(
                f"X and {name} have the same index in different orders, but rows are paired by "
                f"position. To pair them by index, pass {name}.loc[X.index]."
            )


def _as_array(X: Any) -> Any:
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "mM":
        X = X.filled(X.dtype.type("NaT"))
    elif isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    if type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf":
        return X
    array = check_array(X, "csr", dtype=None, ensure_all_finite=False)
    if sparse.issparse(array):  # a cell may be stored in parts
        array = array.copy()
        array.sum_duplicates()
    if isinstance(X, list | tuple) and array.dtype.kind not in "biuf":
        # Cell by cell, or NumPy turns the numbers beside text into text, and times into numbers.
        return np.array(list(map(list, X)), dtype=object)
    return array


def _is_number_type(kind: type) -> bool:
    return issubclass(kind, _NUMBER_TYPES) and not is_time_type(kind)


def _check_kinds(kinds: set[type], name: str | int, is_categorical: bool) -> None:
    if any(map(is_time_type, kinds)):
        raise ValueError(f"Column {name!r} holds dates or times, but held numbers in training.")
    for kind in () if is_categorical else kinds:
        # An interval is a category, though Parquet and `astype` drop that dtype.
        if not issubclass(kind, (str, bytes, *_NUMBER_TYPES)) and kind.__name__ != "Interval":
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each cell of the X argument must "
                "be a string or a number. Convert or drop the column."
            )


def _store_numbers(table: Table, column: int, text: Text) -> None:
    try:
        table.numbers[:, column] = np.array(list(map(as_number, text.values)))[text.codes]
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"Column {table.name(column)!r} must hold numbers: {error}.") from None


@contextmanager
def _naming(name: str | int) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise ValueError(f"Column {name!r} {error}.") from None


def _typed_times(source: Source, name: str | int) -> tuple[NDArray[np.float64], str] | None:
    with _naming(name):
        return source.typed_times()


def _times(text: Text, name: str | int) -> tuple[NDArray[np.float64], str]:
    """The seconds and the clock of a column of Python's objects. With no cell, the clock is ""."""
    seconds, clocks = np.full(len(text.values), np.nan), set()
    for at, cell in enumerate(text.values):
        if is_time_type(type(cell)):
            with _naming(name):
                seconds[at], clock = read_cell(cell)
            clocks.add(clock)
        elif meaning(spelling(cell)) is not None:
            raise ValueError(
                f"Column {name!r} must hold dates or times, but it has {cell!r}. Parse it with "
                "pandas.to_datetime or pandas.to_timedelta. If a spreadsheet made dates of codes, "
                "list the column in categorical_features."
            )
    if len(kinds := sorted(set(map(describe, clocks)))) > 1:
        raise ValueError(f"Column {name!r} mixes {' and '.join(kinds)}. Give it one kind.")
    return seconds[text.codes], "+0000" if len(clocks) > 1 else "".join(clocks)


def _store_first_times(table: Table, column: int, seconds: NDArray[np.float64], clock: str) -> None:
    if clock == NAMELESS:
        raise ValueError(
            f"Column {table.name(column)!r} has a time zone with no standard name, so its calendar "
            "cannot be stored. Name the zone, as with pandas' dt.tz_convert('Europe/Oslo')."
        )
    table.numbers[:, column], table.clocks[column] = seconds, clock


def _store_later_times(table: Table, column: int, source: Source) -> None:
    """Dates of any zone count from one moment, so they are then read on training's clock."""
    name, expected = table.name(column), describe(table.clocks[column])
    table.numbers[:, column], clock = _typed_times(source, name) or _times(source.text(), name)
    if clock and describe(clock) != expected:
        cure = "" if DURATION in (clock, table.clocks[column]) else " See pandas' dt.tz_localize."
        raise ValueError(
            f"Column {name!r} holds {describe(clock)}, but held {expected} in training.{cure}"
        )
