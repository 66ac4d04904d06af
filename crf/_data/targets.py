"""Read what users pass as `y`."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_series
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from .sources import Source

MAX_CLASSES = 10_000
MANY_VALUES = 20  # whole numbers with more values than this are likely a quantity


@dataclass(frozen=True)
class Target:
    """Each row's class number or, if `n_classes` is 0, its number in standard units."""

    values: NDArray[Any]
    n_classes: int

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_outputs(self) -> int:
        return self.n_classes or 1

    def take(self, rows: Any) -> Target:
        return Target(self.values[rows], self.n_classes)

    def along(self, direction: NDArray[np.float64]) -> NDArray[np.float64]:
        """A number for each row, given one for each output."""
        return direction[self.values] if self.n_classes else direction * self.values

    def folds(self, n_folds: int, rng: np.random.Generator) -> NDArray[np.int32]:
        """Deal the rows in the order of their targets, so that all folds look alike.

        Unlike `StratifiedKFold`, this takes numbers too, and classes of a single row.
        """
        shuffled = rng.permutation(len(self))
        folds = np.empty(len(self), np.int32)
        in_order = shuffled[np.argsort(self.values[shuffled], kind="stable")]
        folds[in_order] = np.arange(len(self)) % n_folds
        return folds


class Outcome:
    """The cells of `y`, before it is known whether they are classes or numbers."""

    def __init__(self, y: Any, n_rows: int | None) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        label = getattr(y, "name", None)
        self.name = f"y (column {label!r})" if label else "y"
        source = _source(y)
        self.is_categorical = source.is_categorical
        self.values = _cells(source)
        if n_rows is not None and len(self.values) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows but {self.name} has {len(self.values)}; they must agree."
            )

    def refuse_gaps(self, what: str) -> None:
        values = self.values
        if values.dtype.kind in "Of":
            bad = ~np.isfinite(values) if values.dtype.kind == "f" else np.equal(values, None)  # type: ignore[call-overload]
            if bad.any():
                raise ValueError(
                    f"{self.name} has a missing {what} (NaN or None) or infinity in row "
                    f"{bad.argmax()}. Drop the rows that have no {what}."
                )

    def classes(self) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """The sorted classes, and each row's place among them."""
        self.refuse_gaps("label")
        kind = self.values.dtype.kind
        if kind == "c" or (kind == "f" and not self.is_categorical and np.any(self.values % 1)):
            raise ValueError(
                f"Unknown label type: continuous. {self.name} must hold classes, not measurements. "
                "For a number, use CompositeRandomForestRegressor."
            )
        try:
            if kind == "O":  # sorting each label once is many times faster
                text = Source.of(self.values).text()
                classes, places = np.unique(_objects(text.values), return_inverse=True)
                codes = places[text.codes]
            else:
                classes, codes = np.unique(self.values, return_inverse=True)
        except TypeError:
            raise ValueError(
                f"{self.name} mixes text and numbers, or other types. Give all labels one type."
            ) from None
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"{self.name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. If it is "
                "a regression target, use CompositeRandomForestRegressor."
            )
        return classes, codes.astype(np.int32)

    def warn_if_a_quantity(self, classes: NDArray[Any], codes: NDArray[np.int32]) -> None:
        if self.is_categorical or classes.dtype.kind not in "iuf" or len(classes) <= MANY_VALUES:
            return
        numbered = classes[0] in (0, 1) and classes[-1] <= 1.1 * len(classes)
        sizes = np.bincount(codes)
        if not numbered and sizes.min() <= max(1, sizes.mean() / 4):
            warnings.warn(
                f"{self.name} has {len(classes):,} whole numbers from {classes[0]} to "
                f"{classes[-1]}, and each becomes a class. If it is a quantity, use a regressor: "
                "CompositeRandomForestRegressor. If not, give it a categorical dtype.",
                UserWarning,
                stacklevel=3,
            )


def read_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    return Outcome(y, n_rows).classes()


def _source(y: Any) -> Source:
    if is_pandas_series(y):
        return Source.of(y)
    wrapped = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return Source.of(wrapped)
    if hasattr(y, "to_pylist") and not isinstance(wrapped, nw.DataFrame):
        y = y.to_pylist()
    is_categorical = str(getattr(y, "dtype", "")) == "category"
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    array = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if array.ndim == 2 and array.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but it has {array.shape[1]} columns. Several targets are "
            "not supported: fit one model for each, as sklearn.multioutput does."
        )
    array = column_or_1d(array, warn=True)
    return Source(array, array.dtype.kind in "biuf", is_categorical)


def _cells(source: Source) -> NDArray[Any]:
    """An array of NumPy's own dtype if the cells fit one, or else of objects."""
    dtype = source.values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind not in "OmM":
        return np.asarray(source.values)
    text = source.text()
    if all(isinstance(value, Real | np.bool_) for value in text.values):
        return np.array(text.values)[text.codes]
    return _objects(text.values)[text.codes]


def _objects(values: list[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))
