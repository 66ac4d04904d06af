"""One column of an array or of a data frame, whichever library it comes from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray

from .cells import is_missing
from .table import Text
from .times import DURATION, LOCAL, clock_of, seconds_of_array

_FEWEST_TO_FACTORIZE = 100  # rows; pandas is faster on many, but slow to start


@dataclass
class Source:
    values: Any  # a 1-D array, a pandas series or a narwhals series
    is_numeric: bool
    is_categorical: bool

    @classmethod
    def of(cls, values: Any) -> Source:
        if isinstance(values, nw.Series) and _was_made_by_pandas(values.to_native()):
            values = _back_to_pandas(values.to_native().combine_chunks())
        if isinstance(values, nw.Series):
            dtype = values.dtype
            is_numeric = dtype.is_numeric() or dtype == nw.Boolean
            return cls(values, is_numeric, dtype in (nw.Categorical, nw.Enum))
        dtype = values.dtype
        is_categorical = dtype.kind in "OV" and str(dtype).startswith(("category", "dictionary"))
        return cls(values, dtype.kind in "biuf", is_categorical)

    def numbers(self) -> NDArray[Any]:
        if isinstance(self.values, nw.Series):
            # Arrow refuses to cast an integer that a float cannot hold exactly.
            is_whole = self.values.dtype.is_integer()
            return (self.values if is_whole else self.values.cast(nw.Float64)).to_numpy()
        if isinstance(self.values.dtype, np.dtype):
            return np.asarray(self.values)
        return self.values.to_numpy(np.float64, na_value=np.nan)

    def typed_times(self) -> tuple[NDArray[np.float64], str] | None:
        """The seconds and the clock, if the dtype is one of times that NumPy can hold."""
        series = self.values
        if not isinstance(series, nw.Series) and series.dtype.kind not in "mM":
            return None
        array = series
        if not isinstance(series, np.ndarray):
            series = nw.from_native(series, series_only=True)
            if series.dtype not in (nw.Datetime, nw.Date, nw.Duration):
                return None
            array = series.to_numpy()
        if array.dtype.kind not in "mM" or np.isnat(array).all():
            return None
        # Only pandas' own dtype has the zone itself; narwhals gives its text.
        zone = getattr(self.values.dtype, "tz", None) or getattr(series.dtype, "time_zone", None)
        clock = LOCAL if array.dtype.kind == "M" else DURATION
        return seconds_of_array(array), clock_of(zone) if zone else clock

    def text(self) -> Text:
        """The distinct cells, and each row's place among them."""
        text, order = self._cells(), self.declared_order()
        if order is None:
            return text
        ranks = {value: rank for rank, value in enumerate([*order, None])}
        codes = np.array([ranks[value] for value in text.values], np.intp)[text.codes]
        return Text(codes, list(ranks), in_order=True, is_ordered=True)

    def declared_order(self) -> list[Any] | None:
        """The categories of an ordered categorical, polars Enum or ordered Arrow dictionary."""
        if not self.is_categorical or isinstance(self.values, np.ndarray):
            return None
        is_wrapped = isinstance(self.values, nw.Series)
        native, dtype = self.values.to_native() if is_wrapped else self.values, self.values.dtype
        if isinstance(dtype, nw.Enum):
            return list(dtype.categories)
        if not is_wrapped and dtype == "category":
            return dtype.categories.tolist() if dtype.ordered else None
        if not is_wrapped:  # pandas, holding an Arrow array
            native = native.array.__arrow_array__()
        if getattr(getattr(native, "type", None), "ordered", False):
            return native.combine_chunks().dictionary.to_pylist()
        return None

    def _cells(self) -> Text:
        is_pandas = not isinstance(self.values, nw.Series | np.ndarray)
        in_order = is_pandas and self.values.dtype == "category"
        if in_order or (
            is_pandas and len(self.values) > _FEWEST_TO_FACTORIZE and self.values.dtype != object
        ):
            codes, distinct = self.values.factorize(sort=in_order, use_na_sentinel=False)
            cells = distinct.tolist()
        else:
            is_array = isinstance(self.values, np.ndarray)
            if is_array and self.values.dtype.kind in "mM":
                rows = list(self.values)  # tolist() would give integers
            else:
                rows = self.values.tolist() if is_array else self.values.to_list()
            try:
                cells = list(dict.fromkeys(rows))
            except TypeError:  # such as lists, which are refused by their type
                return Text(np.arange(len(rows)), rows)
            # The two moments of the autumn's repeated hour count as equal, but for their `fold`.
            if any(getattr(cell, "tzinfo", None) for cell in cells):
                return Text(np.arange(len(rows)), [None if is_missing(c) else c for c in rows])
            places = {cell: place for place, cell in enumerate(cells)}
            codes = np.fromiter(map(places.__getitem__, rows), np.intp, len(rows))
        cells = [None if type(cell) is not str and is_missing(cell) else cell for cell in cells]
        return Text(codes, cells, in_order)


def _was_made_by_pandas(column: Any) -> bool:
    """Whether it is an Arrow column whose type is, or holds, one of pandas' extension types."""
    return "extension<pandas." in str(getattr(column, "type", None))


def _back_to_pandas(array: Any) -> Any:
    """Only pandas can read the intervals or periods that it put into an Arrow table."""
    if not hasattr(array, "dictionary"):
        return array.to_pandas()
    pd, codes = import_module("pandas"), array.indices.fill_null(-1)
    categories = array.dictionary.to_pandas()
    return pd.Series(pd.Categorical.from_codes(codes, categories, array.type.ordered))


def frame_sources(frame: nw.DataFrame[Any]) -> Iterator[Source]:
    native: Any = frame.to_native()
    # pandas is asked directly: narwhals would inspect every column of objects for its dtype.
    if is_pandas_dataframe(native):
        return (Source.of(series) for _, series in native.items())
    return map(Source.of, frame.iter_columns())
