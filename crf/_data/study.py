"""A table and its outcome, read together for pair analysis."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._warnings import warn
from .cells import meaning
from .equal_rows import row_hashes
from .outliers import clip_outlier
from .table import Table, check_dense_size
from .targets import Outcome, Target, TargetScale, read_groups
from .weights import read_sample_weight

_TASKS = ("auto", "classification", "regression", "count")
_MOST_SORTING_COLUMNS = 64  # rows that agree in so many are as good as interchangeable
_FEW_LABELS = 3  # so few numerals, counted from 0 or 1, are surely classes
_MOST_LABELS = 100  # more are surely a quantity

Numbers = NDArray[np.float64]


@dataclass
class Study:
    """Rows that count for nothing are left out."""

    table: Table
    target: Target  # a count's is its rate
    observed: Numbers  # the outcome as it was given, or the numbers of its classes
    values: Numbers  # the same, with any outlier clipped
    weights: Numbers  # from sampling, with a mean of 1
    frequency: Numbers
    exposure: Numbers
    groups: NDArray[np.intp] | None  # numbered from 0
    classes: NDArray[Any] | None
    class_values: Numbers | None  # their places on a scale, if they have an order
    scale: TargetScale | None
    name: str  # of the outcome
    task: str
    is_ordinal: bool  # three or more classes of an ordered categorical

    @classmethod
    def read(
        cls,
        table: Table,
        y: Any,
        task: str,
        sample_weight: Any,
        groups: Any,
        exposure: Any = None,
        frequency: Any = None,
        clip_targets: bool = True,
    ) -> Study:
        check_dense_size(table.numbers)
        n_rows = table.shape[0]
        outcome, is_duration = _read_outcome(y, n_rows)
        task = _choose_task(outcome, task, exposure is not None, is_duration)
        weights = read_sample_weight(sample_weight, n_rows)
        times = read_sample_weight(frequency, n_rows, "frequency")
        spans = read_sample_weight(exposure, n_rows, "exposure")
        if np.any(times % 1):
            raise ValueError(
                "frequency must be whole numbers. Give other weights as sample_weight."
            )
        if task == "count":
            stray = (outcome.counts(weights, "task='count'") > 0) & (spans == 0)
            if stray.any():
                raise ValueError(f"exposure is 0 in row {stray.argmax()}, which has events.")
        members = read_groups(groups, n_rows)
        if not (kept := (weights > 0) & (times > 0) & (spans > 0)).all():
            table, outcome.values = table.take(kept), outcome.values[kept]
            weights, times, spans = weights[kept], times[kept], spans[kept]
            members = None if members is None else members[kept]
        weights = weights / weights.max()
        weights /= np.average(weights, weights=times)

        classes = class_values = scale = None
        if task == "classification":
            classes, codes = outcome.classes_in_order()
            target, observed = Target.of_classes(codes, len(classes)), codes.astype(np.float64)
            values, class_values = observed, outcome.places_in_order(classes)
        else:
            values = observed = outcome.numbers()
            sizes = weights * times * spans
            if clip_targets:
                twice = np.append(np.arange(len(times)), np.flatnonzero(times > 1))  # is not lone
                rates = clip_outlier((observed / spans)[twice], sizes[twice], outcome.name)
                values = rates[: len(times)] * spans
            scale = TargetScale.of(
                values / spans, sizes, "poisson" if task == "count" else "squared_error"
            )
            target = scale.target(values / spans)
        if np.ptp(target.values) == 0:
            kind = "class" if scale is None else "value"
            raise ValueError(f"y has only one {kind}, so there is nothing to test.")
        is_ordinal = outcome.is_ordered and target.n_classes > 2
        by_row = observed, values, weights, times, spans
        described = classes, class_values, scale, outcome.label, task
        return cls(table, target, *by_row, members, *described, is_ordinal)

    def in_own_order(self) -> tuple[Study, NDArray[np.intp]]:
        """The study with equal rows once, and the place in it of each of these rows.

        So a result is the same in any order of the rows, and whether they repeat or are counted.
        """
        groups = np.zeros(len(self.values)) if self.groups is None else self.groups
        others = Table(np.column_stack([self.observed, self.weights, self.exposure, groups]))
        hashes = 3 * row_hashes(self.table) + row_hashes(others)
        _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
        frequency = np.bincount(places, self.frequency).astype(np.float64)
        once = replace(self.take(firsts), frequency=frequency)
        order = _own_order(once.table, [once.observed, once.weights, once.frequency, once.exposure])
        return once.take(order), np.argsort(order)[places]

    def ordered_values(self) -> Numbers | None:
        """Each row's target as a number; None for classes that have no order."""
        if self.scale:
            return self.values
        return None if self.class_values is None else self.class_values[self.observed.astype(int)]

    def take(self, rows: Any) -> Study:
        names = "observed", "values", "weights", "frequency", "exposure"
        groups = self.groups
        return replace(
            self,
            table=self.table.take(rows),
            target=self.target.take(rows),
            groups=None if groups is None else np.unique(groups[rows], return_inverse=True)[1],
            **{name: getattr(self, name)[rows] for name in names},
        )


def _read_outcome(y: Any, n_rows: int) -> tuple[Outcome, bool]:
    """And whether it was durations, which become seconds."""
    outcome, second = Outcome(y, n_rows), np.timedelta64(1, "s")
    outcome.refuse_missing("value")
    if is_duration := isinstance(outcome.values[0], timedelta | np.timedelta64):
        outcome.values = np.array([np.timedelta64(cell) / second for cell in outcome.values])
    return outcome, is_duration


def _choose_task(outcome: Outcome, task: str, has_exposure: bool, is_duration: bool) -> str:
    if not isinstance(task, str) or task not in _TASKS:
        raise ValueError(f"task must be one of {_TASKS}; got {task!r}.")
    if has_exposure and task not in ("auto", "count"):
        raise ValueError(f"exposure needs task='count'; got {task!r}.")
    if has_exposure or task != "auto":
        return "count" if has_exposure else task
    if is_duration:
        return "regression"
    _refuse_what_is_no_class(outcome)
    is_number = outcome.is_number()
    if not outcome.is_categorical and outcome.values.dtype.kind in "iuf":
        _say_what_was_taken(outcome.name, np.unique(outcome.values), is_number)
    return "regression" if is_number else "classification"


def _refuse_what_is_no_class(outcome: Outcome) -> None:
    first = outcome.values[0]
    if outcome.is_categorical:
        return
    if isinstance(first, date | np.datetime64):
        raise ValueError(f"{outcome.name} holds dates. Subtract a start, to make them durations.")
    if isinstance(first, str):
        read = [meaning(str(each)) for each in set(outcome.values.tolist())]
        numerals = [each for each in read if isinstance(each, int | float)]
        if len(numerals) > max(_FEW_LABELS, 0.8 * len(read)):
            raise ValueError(
                f"{outcome.name} holds numbers as text, such as {str(first)!r}. Convert it with "
                "pandas.to_numeric or, if they are labels, set task='classification'."
            )


def _say_what_was_taken(name: str, distinct: NDArray[Any], is_number: bool) -> None:
    """Whole numbers may be labels or a quantity."""
    are_numbered = distinct[0] in (0, 1) and np.all(np.diff(distinct) == 1)
    if is_number:
        is_doubtful = are_numbered and len(distinct) <= _MOST_LABELS
    else:
        is_doubtful = len(distinct) > (_FEW_LABELS if are_numbered else 2)
    if is_doubtful:
        warn(
            f"{name} has {len(distinct)} different whole numbers, and is taken as "
            f"{'a number' if is_number else 'classes'}. To choose, set task to 'classification', "
            "'regression' or 'count'."
        )


def _own_order(table: Table, keys: list[Numbers]) -> NDArray[np.intp]:
    """An order that owes nothing to the given one, to units or to the names of levels."""
    ranks = np.zeros(table.shape[0], np.intp)
    columns = sorted(range(table.shape[1]), key=table.text.__contains__)[:_MOST_SORTING_COLUMNS]
    sources: list[Any] = [*filter(np.ptp, keys), *columns]
    for key in sources:
        if isinstance(key, int) and key in table.text:  # a level is known by the rows that it has
            codes = table.text[key].codes
            key = np.bincount(codes, (ranks + 1.0) ** 2 % 1_000_003)[codes]
        cells = table.column(key) if isinstance(key, int) else key
        ranks = ranks * len(ranks) + np.unique(cells, return_inverse=True)[1]
        distinct, ranks = np.unique(ranks, return_inverse=True)
        if len(distinct) == len(ranks):
            break
    return np.argsort(ranks, kind="stable")
