"""One column's effect at each level of another, with a sign and an interval."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from .._data.study import Study
from .._data.table import Table
from .._data.times import CALENDAR, DAY, describe, is_time_type, read_cell
from .._interactions.contrasts import Side, against_the_first, estimate
from .._interactions.null import Null, fit_nulls
from ._common import frame
from ._effect import read_one_pair
from ._levels import categories, writer

if TYPE_CHECKING:
    import pandas as pd

_MOST_CELLS = 1000  # time grows as their cube


def pair_contrasts(
    X: Any,
    y: ArrayLike,
    pair: tuple[Any, Any],
    *,
    at: Any = None,
    task: str = "auto",
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    clip_targets: bool = True,
) -> pd.DataFrame:
    """Give the effect of `a` at each level of `b`, allowing for all other columns.

    The effect of a number is the slope of a straight line, and that of a date or duration is for
    each day. A category is compared with its first level. A number `b` keeps its own curve, and
    changes the effect along a straight line. Rows that lack a number of the pair are left out.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The whole table.
    y : array-like of shape (n_samples,)
        Classes, ordered classes, numbers or counts.
    pair : tuple
        The columns ``(a, b)``, by name or position. A part of a date is named as "when (hour)".
    at : list, default=None
        The levels or values of `b`. None takes all categories, the two values of a flag, or the
        quartiles of any other number.
    task, sample_weight, groups, exposure, frequency, clip_targets
        As for `interaction_scores`.

    Returns
    -------
    pandas.DataFrame
        `level_b`, `contrast` ("slope", or as in "male - female"), and its `estimate` with the 95%
        interval from `low` to `high`. Then its `difference` from the first level of `b`, from
        `difference_low` to `difference_high`, with that difference's `p_value`. What the rows
        cannot estimate is NaN. ``attrs["scale"]`` is "units", "log", "log-odds" (of the second
        class) or "cumulative log-odds" (of a higher class). With more than two classes in no
        order, each `class` has its rows, whose log-odds are against the first.
        ``attrs["classes"]`` has the classes in their order.
    """
    by_row = sample_weight, groups, exposure, frequency
    study, (a, b) = read_one_pair(X, y, pair, task, *by_row, clip_targets, needs_both=True)
    found = []
    for null in fit_nulls(study):
        first, second = _effects_of(null, a), _levels_of(null, b, at)
        if first.basis.width * second.basis.width > _MOST_CELLS:
            raise ValueError(f"{pair!r} has over {_MOST_CELLS:,} cells. Merge some of its levels.")
        main, contrasts = null.without(a, b)
        found.append([estimate(each, main, first, second) for each in contrasts])
    # Runs of a series are a guess, which may only widen an interval.
    values, errors, df = np.moveaxis(np.array(found), (2, 3), (0, 2))
    reach = np.fmax.reduce(stdtrit(df, 0.975) * errors)
    p_values = np.fmax.reduce(2 * stdtr(df, -np.abs(values / (errors + 1e-300))))
    scale, unit = contrasts[0].loss.scale.removesuffix("-prediction"), 1.0
    if study.scale and study.scale.loss.is_linear:
        scale, unit = "units", study.scale.spread

    classes = study.classes[1:] if study.classes is not None and len(contrasts) > 1 else [None]
    names = ["class", "level_b", "contrast"]
    rows = zip(*product(classes, second.labels, first.labels), strict=True)
    columns: dict[str, Any] = dict(zip(names, map(list, rows), strict=True))
    for kind, (name, prefix) in enumerate([("estimate", ""), ("difference", "difference_")]):
        middle, half = unit * values[0, kind].ravel(), unit * reach[kind].ravel()
        columns |= {name: middle, f"{prefix}low": middle - half, f"{prefix}high": middle + half}
    result = frame(columns | {"p_value": p_values[1].ravel()})
    result = result.drop(columns="class") if len(classes) == 1 else result
    pair_names = [study.table.name(a), study.table.name(b)]
    result.attrs = {"names": pair_names, "scale": scale, "task": study.task, "target": study.name}
    result.attrs["classes"] = [] if study.classes is None else study.classes.tolist()
    result.attrs["run_length"] = null.run_length
    return result


def _as_levels(study: Study, column: int) -> Side | None:
    """A category, a weekday or a month; None for a number."""
    table = study.table
    if column in table.text:
        codes, labels = categories(table.text[column], study.frequency, _MOST_CELLS + 1)
        codes, labels = np.where(codes < 0, len(labels), codes), [*labels, "(missing)"]
        used, codes = np.unique(codes, return_inverse=True)
        return Side.of_levels(codes, [labels[at] for at in used])
    if column in table.parts and CALENDAR[table.parts[column][1]] in ("weekday", "month"):
        used, codes = np.unique(table.column(column), return_inverse=True)
        return Side.of_levels(codes, list(map(writer(table, column) or float, used)))
    return None


def _effects_of(null: Null, column: int) -> Side:
    table = null.study.table
    if side := _as_levels(null.study, column):
        if len(side.labels) < 2:
            raise ValueError(f"Column {table.name(column)!r} has one level, and so no effect.")
        return against_the_first(side, [f"{each} - {side.labels[0]}" for each in side.labels[1:]])
    values, step = table.column(column), DAY if column in table.clocks else 1.0
    line = Side.of_line(values - values.mean(), np.array([0, step]), [])
    return against_the_first(line, ["slope"])


def _levels_of(null: Null, column: int, at: Any) -> Side:
    study, table = null.study, null.study.table
    if at is not None and (np.ndim(at) != 1 or not len(at)):
        raise ValueError(f"at must be a list of levels or values; got {at!r}.")
    if side := _as_levels(study, column):
        at = side.labels if at is None else list(at)
        if unknown := [each for each in at if each not in side.labels]:
            raise ValueError(f"at has {unknown[0]!r}, which is no level of {table.name(column)!r}.")
        return replace(side, asked=side.asked[list(map(side.labels.index, at))], labels=at)
    values = table.column(column)
    if at is not None:
        at = np.array([_as_number(each, table, column) for each in at])
    elif len(at := np.unique(values)) > 2:  # NumPy's usual quartiles, of rows that may be counted
        order = np.argsort(values)
        places = (study.frequency.sum() - 1) * np.array([0.25, 0.5, 0.75])
        ends = np.searchsorted(
            np.cumsum(study.frequency[order]), [places // 1, -(-places // 1)], "right"
        )
        below, above = values[order][ends]
        quartiles = np.unique(below + (above - below) * (places % 1))
        at = quartiles if len(quartiles) > 1 else at[[0, -1]]
    return Side.of_line(values, at, list(map(writer(table, column) or float, at)))


def _as_number(cell: Any, table: Table, column: int) -> float:
    if column not in table.clocks and isinstance(cell, Real | np.bool_):
        return float(cell)
    kind = describe(table.clocks[column]) if column in table.clocks else "numbers"
    if is_time_type(type(cell)) and describe(read_cell(cell)[1]) == kind:
        return read_cell(cell)[0]
    raise ValueError(f"at has {cell!r}, but column {table.name(column)!r} holds {kind}.")
