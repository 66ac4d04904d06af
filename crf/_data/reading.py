"""Read what users pass as `X`: arrays, sparse matrices and data frames."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .table import Table

MAX_ROWS = 2**31 - 32

_NUMBER_TYPES = (Real, Decimal, np.bool_)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NUMERAL = re.compile(r"\s*[-+]?[$€£]?(\d[\d,]*+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")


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
    cells = [None if is_missing(cell) else cell for cell in cells]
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


def is_missing(cell: Any) -> bool:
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
