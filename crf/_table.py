"""Read what users pass as `X` and `y`: arrays, sparse matrices and data frames."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

MAX_ROWS = 2**31 - 32
MAX_CLASSES = 10_000

_NUMBER_TYPES = (Real, Decimal, np.bool_)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NUMERAL = re.compile(r"\s*[-+]?[$€£]?(\d[\d,]*+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")


@dataclass
class Table:
    """A table by position. Where a column is text, `numbers` holds zeros."""

    numbers: Any  # a 2-D array of any real dtype, or a CSR matrix; NaN is missing
    labels: list[str | int] | None = None
    text: dict[int, NDArray[np.object_]] = field(default_factory=dict)  # None is missing

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    def name(self, column: int) -> str | int:
        return column_name(self.labels, column)

    def take(self, rows: Any) -> Table:
        text = {column: values[rows] for column, values in self.text.items()}
        return Table(self.numbers[rows], self.labels, text)

    def infinite(self, column: int) -> ValueError:
        return ValueError(
            f"Column {self.name(column)!r} holds infinity. Replace it with a finite number, "
            "or with NaN to mark it as missing."
        )


def column_name(labels: list[str | int] | None, column: int) -> str | int:
    return f"x{column}" if labels is None else labels[column]


def as_floats(block: Any) -> NDArray[np.floating]:
    """Part of `Table.numbers` as a dense, aligned float32 or float64 array."""
    if sparse.issparse(block):
        block = block.toarray()
    return np.require(block, np.float32 if block.dtype == np.float32 else np.float64, "A")


def read_table(X: Any, text_columns: Collection[int] | None = None) -> Table:
    """Read `X`. `text_columns` says which columns were text in training, if that is past."""
    if sparse.issparse(X) or not isinstance(
        frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame
    ):
        table = _read_array(X, text_columns)
    else:
        table = _read_frame(frame, text_columns)
    if table.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {table.shape[0]:,} rows; the limit is {MAX_ROWS:,}. Use a sample.")
    return table


def _read_array(X: Any, text_columns: Collection[int] | None) -> Table:
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"
    array = X if plain else check_array(X, "csr", dtype=None, ensure_all_finite=False)
    if array.dtype.kind in "biuf" and not text_columns:
        return Table(array)
    if array.dtype.kind in "mM":
        raise _time_error("x0")
    if isinstance(X, list | tuple):
        array = np.array(X, dtype=object)  # or NumPy turns the numbers beside text into text
    table = Table(np.zeros(array.shape, order="F"))
    for column, values in enumerate(array.toarray().T if sparse.issparse(array) else array.T):
        _read_cells(table, column, values.tolist(), _was_text(column, text_columns))
    return table


def _read_frame(frame: nw.DataFrame[Any], text_columns: Collection[int] | None) -> Table:
    if 0 in frame.shape:
        raise ValueError(f"X needs at least one row and one column; its shape is {frame.shape}.")
    dtypes = frame.schema.dtypes()
    given: list[Any] = frame.columns
    labels: list[str | int] = [int(c) if isinstance(c, int | np.integer) else str(c) for c in given]
    if not text_columns and all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):
        array = frame.to_numpy()
        if array.dtype.kind in "iuf":
            return Table(array, labels)
    table = Table(np.zeros(frame.shape, order="F"), labels)
    for column, (series, dtype) in enumerate(zip(frame.iter_columns(), dtypes, strict=True)):
        is_text = _was_text(column, text_columns)
        if dtype.is_temporal():
            raise _time_error(table.name(column))
        if (dtype.is_numeric() or dtype == nw.Boolean) and not is_text:
            table.numbers[:, column] = series.cast(nw.Float64).to_numpy()
        else:
            if is_text is None and dtype in (nw.Categorical, nw.Enum):
                is_text = True
            _read_cells(table, column, series.to_list(), is_text)
    return table


def _was_text(column: int, text_columns: Collection[int] | None) -> bool | None:
    return None if text_columns is None else column in text_columns


def _read_cells(table: Table, column: int, cells: list[Any], is_text: bool | None) -> None:
    """Store Python objects as text or as numbers; `is_text=None` lets the cells decide."""
    name = table.name(column)
    cells = [None if _is_missing(cell) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, _TIME_TYPES) for kind in kinds):
        raise _time_error(name)
    for kind in () if is_text else kinds:
        if not issubclass(kind, (str, bytes, *_NUMBER_TYPES)):
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each cell of the X argument must "
                "be a string or a number. Convert or drop the column."
            )
    if is_text or (is_text is None and not all(issubclass(k, _NUMBER_TYPES) for k in kinds)):
        table.text[column] = np.array([_level(cell) for cell in cells], dtype=object)
        if is_text is None:
            _refuse_numerals(name, set(table.text[column]) - {None}, len(cells))
        return
    try:
        table.numbers[:, column] = np.array(cells, dtype=np.float64)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Column {name!r} must hold numbers: {error}.") from None


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | Decimal):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _level(cell: Any) -> str | None:
    if cell is None:
        return None
    # A missing cell turns a column of whole numbers into floats; 3.0 is still category 3.
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def _refuse_numerals(name: Any, levels: set[str], n_rows: int) -> None:
    """Refuse measurements that were read as text, since categories would lose their order."""
    numerals = {level for level in levels if _NUMERAL.fullmatch(level)}
    if len(numerals) <= 10 or len(numerals) < 0.8 * len(levels):
        return
    are_codes = all(map(str.isdigit, levels)) and (
        len(levels) == n_rows
        or min(map(len, levels)) >= 5
        or any(len(level) > 1 and level[0] == "0" for level in levels)
    )
    if not are_codes:
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {min(levels - numerals or levels)!r}. "
            "Convert it to numbers (pandas.to_numeric with errors='coerce'), or give it a "
            "categorical dtype if its values are codes."
        )


def _time_error(name: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates or times (datetime). Turn it into numbers, such as days "
        "since a start or the month, or drop it."
    )


def read_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The sorted classes of `y`, and each row's place among them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    name = f"y (column {y.name!r})" if getattr(y, "name", None) else "y"
    series = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(series, nw.DataFrame) and series.shape[1] == 1:
        y = series.to_numpy()
    elif isinstance(series, nw.Series):
        y = series.to_list()
    if isinstance(y, list | tuple):
        y = np.array(y, dtype=object)
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(labels)}; they must agree.")
    if labels.dtype.kind in "Of":
        bad = ~np.isfinite(labels) if labels.dtype.kind == "f" else list(map(_is_missing, labels))
        if np.any(bad):
            raise ValueError(
                f"{name} has a missing label (NaN or None) or infinity in row {np.argmax(bad)}. "
                "Drop the rows that have no label."
            )
    if labels.dtype.kind == "O":
        is_text = {isinstance(label, str) for label in labels}
        if len(is_text) > 1:
            raise ValueError(f"{name} mixes text and numbers. Give all labels one type.")
        if is_text == {False}:
            labels = np.array(labels.tolist())
    classes, codes = np.unique(labels, return_inverse=True)
    # Each class thrice, or scikit-learn warns that nearly all labels differ.
    kind = type_of_target(classes[np.arange(3 * len(classes)) // 3], input_name="y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. {name} must hold classes, not measurements.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. If it is a "
            "regression target, bin it or use a regressor."
        )
    return classes, codes.astype(np.int32)
