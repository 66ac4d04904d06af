"""Read what users pass as `y`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_series
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from .._losses import NUMBER_LOSSES, Loss, class_loss
from .._warnings import warn
from .sources import Source

MAX_CLASSES = 10_000
MANY_VALUES = 20  # whole numbers with more values than this are likely a quantity
_LARGEST = 1e300  # so that differences cannot overflow
_LEAST_SPREAD = float(np.finfo(float).smallest_subnormal)  # so that none rounds to 0


@dataclass(frozen=True)
class Target:
    """Each row's class number or, if `n_classes` is 0, its number in standard units."""

    values: NDArray[Any]
    loss: Loss
    groups: NDArray[np.intp] | None = None  # rows of one unit are not independent

    @classmethod
    def of_classes(cls, codes: NDArray[np.int32], n_classes: int) -> Target:
        return cls(codes, class_loss(n_classes))

    @property
    def n_classes(self) -> int:
        return self.loss.n_classes

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_outputs(self) -> int:
        return self.n_classes or 1

    def take(self, rows: Any) -> Target:
        return Target(
            self.values[rows], self.loss, None if self.groups is None else self.groups[rows]
        )

    def priors(self, weights: NDArray[np.floating]) -> NDArray[np.float64]:
        """Each class's share of the weight; empty for a number."""
        if not self.n_classes:
            return np.zeros(0)
        totals = np.bincount(self.values, weights, self.n_classes)
        return totals / totals.sum()

    def along(self, direction: NDArray[np.float64]) -> NDArray[np.float64]:
        """A number for each row, given one for each output."""
        return direction[self.values] if self.n_classes else direction * self.values

    def folds(self, n_folds: int, rng: np.random.Generator) -> NDArray[np.int32]:
        """Deal the rows in the order of their targets, so that all folds look alike.

        A unit's rows stay together. Unlike `StratifiedKFold`, this takes numbers too, and classes
        of a single row.
        """
        values, members = self.values, None
        if self.groups is not None:
            members = np.unique(self.groups, return_inverse=True)[1]
            values = np.bincount(members, values) / np.bincount(members)
        shuffled = rng.permutation(len(values))
        folds = np.empty(len(values), np.int32)
        in_order = shuffled[stable_order(values[shuffled])]
        folds[in_order] = np.arange(len(values)) % n_folds
        return folds if members is None else folds[members]


def stable_order(values: NDArray[Any]) -> NDArray[np.int32]:
    """A stable `argsort` of the values as float32.

    NumPy sorts plain integers ten times as fast. So each row becomes one, with bits that rise with
    its value in the upper half, and its number in the lower.
    """
    bits = (values.astype(np.float32) + 0).view(np.int32).astype(np.int64)  # + 0 turns -0 into 0
    rising = np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    return np.sort(rising << 32 | np.arange(len(values))).astype(np.int32)


@dataclass(frozen=True)
class TargetScale:
    """A number's standard units: `(y - centre) / spread - shift` has mean 0 and variance 1.

    The centre is one of the values, so that a large constant cancels exactly. Under a log link
    the units only bring the mean to 1. Predictions are clipped to `low` and `high`.
    """

    centre: float
    spread: float
    shift: float
    low: Any  # a float, or one for each of some rows
    high: Any
    criterion: str

    @property
    def loss(self) -> Loss:
        return NUMBER_LOSSES[self.criterion]

    @classmethod
    def of(
        cls,
        values: NDArray[np.float64],
        weights: NDArray[np.float64],
        criterion: str = "squared_error",
    ) -> TargetScale:
        values, weights = values[weights > 0], weights[weights > 0] / weights.max()
        rest = float(values.min()), float(values.max()), criterion
        if not NUMBER_LOSSES[criterion].is_linear:
            return cls(
                0.0, max(float(values @ (weights / weights.sum())), _LEAST_SPREAD), 0.0, *rest
            )
        centre = float(np.quantile(values, 0.5, method="lower"))
        reach = float(np.abs(values - centre).max())
        if not reach:
            return cls(centre, 1.0, 0.0, *rest)
        scaled = (values - centre) / reach  # so that squares neither overflow nor vanish
        mean = np.average(scaled, weights=weights)
        deviation = max(np.sqrt(np.average((scaled - mean) ** 2, weights=weights)), 1e-9)
        return cls(
            centre, max(float(deviation * reach), _LEAST_SPREAD), float(mean / deviation), *rest
        )

    def widened(self, other: TargetScale) -> TargetScale:
        return replace(self, low=min(self.low, other.low), high=max(self.high, other.high))

    def standard(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.clip((values - self.centre) / self.spread - self.shift, -1e12, 1e12)

    def target(self, values: NDArray[np.float64]) -> Target:
        return Target(self.standard(values).astype(np.float32), self.loss)

    def restore(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Back to the target's units, in place."""
        scores += self.shift
        scores *= self.spread
        scores += self.centre
        return scores

    def predictions(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        """Like `restore`, and within the range."""
        return np.clip(self.restore(means), self.low, self.high, out=means)


class Outcome:
    """The cells of `y`, before it is known whether they are classes or numbers."""

    def __init__(self, y: Any, n_rows: int | None) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        refuse_records(y)
        label = y.name if hasattr(type(y), "name") else None
        self.label = str(label or "y")
        self.name = f"y (column {label!r})" if label else "y"
        source = _source(y)
        self.is_categorical, self._order = source.is_categorical, source.declared_order()
        self.values = _cells(source)
        text = source.text() if source.is_categorical else None
        self._categories = text.values if text and text.in_order else None
        if n_rows is not None and len(self.values) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows but {self.name} has {len(self.values)}; they must agree."
            )

    def refuse_missing(self, what: str) -> None:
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
        self.refuse_missing("label")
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

    @property
    def is_ordered(self) -> bool:
        return self._order is not None

    def classes_in_order(self) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """Like `classes`, but those of a categorical dtype keep its order."""
        classes, codes = self.classes()
        if not self._categories:
            return classes, codes
        order = np.argsort([self._categories.index(each) for each in classes.tolist()])
        return classes[order], np.argsort(order).astype(np.int32)[codes]

    def places_in_order(self, classes: NDArray[Any]) -> NDArray[np.float64] | None:
        """The classes as numbers, if they are numbers or ordered categories."""
        if self._order is not None:
            return np.array([self._order.index(each) for each in classes.tolist()], float)
        return classes.astype(float) if classes.dtype.kind in "iuf" else None

    def numbers(self) -> NDArray[np.float64]:
        self.refuse_missing("value")
        cells = self.values if self.values.dtype.kind == "O" else self.values[:1]
        for cell in cells:
            if not isinstance(cell, Real | Decimal | np.bool_) or isinstance(cell, np.timedelta64):
                kind = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
                raise ValueError(
                    f"{self.name} must hold numbers, but it holds {kind}, such as {cell!r}. "
                    "Convert it to numbers, or use CompositeRandomForestClassifier for classes."
                )
        values = self.values.astype(np.float64)
        if not np.abs(values).max() < _LARGEST:
            raise ValueError(f"{self.name} holds infinity, or a value past {_LARGEST}. Drop it.")
        return values

    def counts(self, weights: NDArray[np.float64], asked: str) -> NDArray[np.float64]:
        """Numbers that a log link can take. `asked` is the setting that wants one."""
        values = self.numbers()
        if values.min() < 0:
            raise ValueError(
                f"{self.name} has the negative value {values.min():g} in row {values.argmin()}, "
                f"but {asked} needs counts, costs or rates of at least 0."
            )
        if not values[weights > 0].any():
            raise ValueError(f"{self.name} is 0 in every row, but {asked} needs a positive total.")
        return values

    def is_number(self, task: str = "auto") -> bool:
        """Under "auto", fractions and whole numbers with many values are a number."""
        if task not in ("auto", "classification", "regression"):
            raise ValueError(
                f"task must be 'auto', 'classification' or 'regression'; got {task!r}."
            )
        if task != "auto":
            return task == "regression"
        self.refuse_missing("label")
        if self.is_categorical or not isinstance(self.values[0], Real | Decimal):
            return False
        if self.values.dtype.kind == "O" and any(isinstance(cell, str) for cell in self.values):
            return False
        values = np.unique(self.numbers())
        return len(values) > MANY_VALUES or bool(np.any(values % 1))

    def warn_if_a_quantity(self, classes: NDArray[Any], codes: NDArray[np.int32]) -> None:
        if self.is_categorical or classes.dtype.kind not in "iuf" or len(classes) <= MANY_VALUES:
            return
        numbered = classes[0] in (0, 1) and classes[-1] <= 1.1 * len(classes)
        sizes = np.bincount(codes)
        if not numbered and sizes.min() <= max(1, sizes.mean() / 4):
            warn(
                f"{self.name} has {len(classes):,} whole numbers from {classes[0]} to "
                f"{classes[-1]}, and each becomes a class. If it is a quantity, use a regressor: "
                "CompositeRandomForestRegressor. If not, give it a categorical dtype."
            )


def read_groups(groups: Any, n_rows: int) -> NDArray[np.intp] | None:
    """Each row's group, numbered from 0."""
    if groups is None:
        return None
    if np.ndim(groups) != 1 or len(groups) != n_rows:
        raise ValueError(f"groups must have one value for each of the {n_rows} rows.")
    if _fields(groups):  # a site and a period, say, may name a group together
        groups = _objects(np.asarray(groups).tolist())
    cells = Outcome(groups, n_rows)
    cells.name = "groups"
    cells.refuse_missing("group")
    numbers: dict[Any, int] = {}
    members = [numbers.setdefault(cell, len(numbers)) for cell in cells.values.tolist()]
    if len(numbers) < 2:
        raise ValueError("groups has only one value, so no two rows are independent.")
    return np.array(members, np.intp)


def refuse_records(y: Any) -> None:
    """Survival packages give `y` as records of an event and a time. Each would become a class."""
    if fields := _fields(y):
        raise ValueError(
            f"y is a structured array with the fields {fields}; pass one of them. Censored times "
            "are not supported, but rates of events are: give interaction_scores the events as y "
            "and the times as exposure, or fit CompositeRandomForestRegressor(criterion='poisson') "
            "to events / times, with the times as sample_weight."
        )


def _fields(values: Any) -> tuple[str, ...] | None:
    """The names of the fields, if the values are NumPy's records: in an array, or in a list."""
    sample = values[0] if isinstance(values, list | tuple) and values else values
    return getattr(getattr(sample, "dtype", None), "names", None)


def _source(y: Any) -> Source:
    if type(y).__name__ in ("Categorical", "CategoricalIndex"):  # an array would lose their order
        y = import_module("pandas").Series(y)
    if is_pandas_series(y):
        return Source.of(y)
    wrapped = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame) and wrapped.shape[1] == 1:
        column_or_1d(np.empty(wrapped.shape), warn=True)  # as for any column vector
        return _source(wrapped[:, 0].to_native())
    if isinstance(wrapped, nw.Series):
        return Source.of(wrapped)
    if hasattr(y, "to_pylist") and not isinstance(wrapped, nw.DataFrame):
        y = y.to_pylist()
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    array = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if array.ndim == 2 and array.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but it has {array.shape[1]} columns. Several targets are "
            "not supported: fit one model for each, as sklearn.multioutput does."
        )
    if array.ndim != 1:
        array = column_or_1d(array, warn=True)
    return Source(array, array.dtype.kind in "biuf", False)


def _cells(source: Source) -> NDArray[Any]:
    """An array of NumPy's own dtype if the cells fit one, or else of objects."""
    dtype = source.values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind not in "OmM":
        return np.asarray(source.values)
    text = source.text()
    if all(isinstance(value, Real | np.bool_) for value in text.values):
        plain = np.array(text.values)
        if plain.tolist() == text.values:  # whole numbers past 2**63 would be rounded
            return plain[text.codes]
    return _objects(text.values)[text.codes]


def _objects(values: list[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))
