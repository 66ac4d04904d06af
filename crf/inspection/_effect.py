"""What one interaction is: the target in each cell of a pair, beside what main effects expect."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv, ndtri, stdtrit

from .._core.cells import N_BINS
from .._core.curves import even_bins
from .._data.reading import check_index, read_table
from .._data.selection import read_pair
from .._data.study import Study
from .._data.weights import read_sample_weight
from .._extras import needs_extra
from .._interactions.adjusted import departures
from .._interactions.full import FullTest
from .._interactions.null import Null, fit_nulls
from .._interactions.regression import Regression
from .._interactions.scan import SIGNIFICANT
from ._common import frame
from ._levels import categories, writer
from ._units import write_span

if TYPE_CHECKING:
    import pandas as pd

_MOST_VALUES = 8  # a numeric column with more is cut into quartiles
_MOST_CATEGORIES = 20
_MOST_CLASSES = 100
_VALUES = [
    "observed",
    "low",
    "high",
    "expected",
    "interaction",
    "interaction_low",
    "interaction_high",
]
_LOWS, _HIGHS = [1, 5], [2, 6]


def pair_effect(
    X: Any,
    y: ArrayLike,
    pair: tuple[Any, Any],
    *,
    task: str = "auto",
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    clip_targets: bool = True,
) -> pd.DataFrame:
    """Give the target's rate or mean in each cell of a pair, and the cell's adjusted interaction.

    A numeric column with more than eight values is cut into quartiles. A text column keeps its
    20 commonest categories, and the rest are "(other)". Missing cells are the level "(missing)".
    A date is cut by its time or, if one of them interacts more, by a part of its calendar, such
    as the weekday; to choose, name the part as in "when (weekday)".
    The levels of dates and durations are text.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The whole table, since all its columns shape what is expected.
    y : array-like of shape (n_samples,)
        Classes, numbers or counts.
    pair : tuple
        Two column names or positions.
    task, sample_weight, groups, exposure, frequency, clip_targets
        As for `interaction_scores`.

    Returns
    -------
    pandas.DataFrame
        A row for each cell that has data: `level_a` and `level_b` (a value, or a
        `pandas.Interval` from the least value to the greatest), `rows`, `observed` (the rate of
        the second class, the mean, or the count for each unit of exposure), `low` and `high` (its
        95% interval), `expected` (from main effects alone), and `interaction` with its 95%
        interval from `interaction_low` to `interaction_high`. That is the cell's departure from
        its row's and its column's effects, adjusted for all other columns: in log-odds, in a
        count's logarithm or in the units of `y`. Weighted by rows, it adds up to 0 in each row and
        column, and it is NaN where the data cannot tell. With more than two classes there is a
        row for each `class` too, whose log-odds are against all others.
    """
    by_row = sample_weight, groups, exposure, frequency
    study, columns = read_one_pair(X, y, pair, task, *by_row, clip_targets)
    n_classes, nulls = study.target.n_classes, fit_nulls(study)
    study = nulls[0].study
    columns = _most_telling_parts(nulls[-1], *columns)
    (a, levels_a), (b, levels_b) = (_levels(nulls[0], column) for column in columns)
    numbers, cells = np.unique(a * len(levels_b) + b, return_inverse=True)

    places = np.divmod(numbers, len(levels_b))
    outputs = [1] if n_classes == 2 else list(range(n_classes or 1))
    values = np.array([_describe(nulls[0], cells, places, output) for output in outputs])
    for in_runs in nulls[1:]:  # they are a guess, which may only widen an interval
        own_cells = np.empty(len(in_runs.study.values), np.intp)
        own_cells[in_runs.places] = cells[nulls[0].places]
        wider = np.array([_describe(in_runs, own_cells, places, output) for output in outputs])
        values[:, _LOWS] = np.fmin(values[:, _LOWS], wider[:, _LOWS])
        values[:, _HIGHS] = np.fmax(values[:, _HIGHS], wider[:, _HIGHS])
    each = np.repeat(np.arange(len(numbers)), len(outputs))
    result: dict[str, Any] = {
        "level_a": levels_a[numbers[each] // len(levels_b)],
        "level_b": levels_b[numbers[each] % len(levels_b)],
    }
    if study.classes is not None and len(outputs) > 1:
        result["class"] = np.tile(study.classes, len(numbers))
    result["rows"] = np.bincount(cells, study.frequency).astype(np.int64)[each]
    for name, column in zip(_VALUES, values.transpose(1, 2, 0), strict=True):
        result[name] = column.ravel()
    effect = frame(result)
    effect.attrs = {
        "names": [study.table.name(column) for column in columns],
        "levels": [levels_a.tolist(), levels_b.tolist()],
        "measure": _measure(study),
        "task": study.task,
        "run_length": nulls[-1].run_length,
    }
    return effect


def read_one_pair(
    X: Any,
    y: Any,
    pair: Any,
    task: str,
    sample_weight: Any,
    groups: Any,
    exposure: Any,
    frequency: Any,
    clip_targets: bool,
    needs_both: bool = False,
) -> tuple[Study, tuple[int, int]]:
    """With `needs_both`, rows that lack a number of the pair are left out."""
    table = read_table(X).with_date_parts()
    columns = read_pair(pair, table)
    if columns[0] == columns[1]:
        raise ValueError(f"pair must be two different columns; got {pair!r}.")
    check_index(
        X, y=y, sample_weight=sample_weight, groups=groups, exposure=exposure, frequency=frequency
    )
    if needs_both:
        frequency = read_sample_weight(frequency, table.shape[0], "frequency")
        frequency = frequency * ~np.isnan(table.column(columns[0]) + table.column(columns[1]))
        if not frequency.any():
            raise ValueError(f"No row has both of {pair!r}.")
    study = Study.read(table, y, task, sample_weight, groups, exposure, frequency, clip_targets)
    if study.target.n_classes > _MOST_CLASSES:
        raise ValueError(f"y has {study.target.n_classes:,} classes; the limit is {_MOST_CLASSES}.")
    return study, columns


def _measure(study: Study) -> str:
    if study.classes is None:
        return f"{'Rate' if np.any(study.exposure != 1) else 'Mean'} of {study.name}"
    which = f" = {study.classes[1]}" if len(study.classes) == 2 else ""
    return f"Rate of {study.name}{which}"


def _most_telling_parts(null: Null, a: int, b: int) -> tuple[int, int]:
    """A date is shown by its time, unless a part of its calendar interacts clearly, and more."""
    table = null.study.table
    pairs = list(product(*(table.with_their_parts([at]).tolist() for at in (a, b))))
    if len(pairs) == 1:
        return a, b
    test = FullTest(null.fits)
    scores = [test.run(null.patterns(*each), []).score * (each[0] != each[1]) for each in pairs]
    return pairs[np.argmax(scores) if max(scores) > np.log10(len(pairs) / SIGNIFICANT) else 0]


def _levels(null: Null, column: int) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Each row's level, and the levels in their order."""
    study = null.study
    if column in study.table.text:
        codes, levels = categories(study.table.text[column], study.frequency, _MOST_CATEGORIES)
    else:
        codes, levels = _ranges(study.table.column(column), study.frequency)
    if write := writer(study.table, column):
        levels = [
            write_span(write, each.left, each.right) if hasattr(each, "left") else write(each)
            for each in levels
        ]
    return np.where(codes < 0, len(levels), codes), np.fromiter([*levels, "(missing)"], object)


def _ranges(
    values: NDArray[np.float64], frequency: NDArray[np.float64]
) -> tuple[NDArray[np.intp], list[Any]]:
    with needs_extra("inspection"):
        import pandas as pd
    known = ~np.isnan(values)
    distinct, places = np.unique(values[known], return_inverse=True)
    counts = np.bincount(places, frequency[known]).astype(np.intp)
    codes = np.full(len(values), -1)
    if np.all(distinct % 1 == 0) and np.all(np.abs(distinct) < 2**53):
        distinct = distinct.astype(np.int64)
    if len(distinct) <= _MOST_VALUES:
        codes[known] = places
        return codes, distinct.tolist()
    bins = even_bins(counts, N_BINS)
    codes[known] = bins[places]
    spans = (distinct[bins == each][[0, -1]].tolist() for each in range(bins.max() + 1))
    return codes, [pd.Interval(*span, closed="both") for span in spans]


def _describe(
    null: Null, cells: NDArray[np.intp], places: tuple[NDArray[np.intp], ...], output: int
) -> list[NDArray[np.float64]]:
    """The cells' `_VALUES`, for one class or for the number."""
    study, scale, n_classes = null.study, null.study.scale, null.study.target.n_classes
    if scale is None:
        contrast = null.class_contrast(output, np.arange(n_classes) != output)
        values = contrast.y
    else:
        contrast, values = null.number_contrast(), study.observed
    if n_classes > 2:  # separate fits would not add up to 1
        fitted = null.chances[output]
    else:
        fitted = contrast.loss.means(Regression(contrast, null.design).scores)
    adjusted = departures(contrast, null.design, cells, places)
    if scale and scale.loss.is_linear:
        fitted, adjusted = scale.restore(fitted.copy()), adjusted * scale.spread
    sizes = study.weights * study.frequency
    expected = np.bincount(cells, sizes * fitted) / np.bincount(cells, sizes * study.exposure)
    return [*_observe(study, cells, values), expected, *adjusted]


def _observe(
    study: Study, cells: NDArray[np.intp], values: NDArray[np.float64]
) -> list[NDArray[np.float64]]:
    """Each cell's observed mean, and the ends of its interval."""
    weights, unit = study.weights * study.frequency, np.abs(values).max()
    sizes = np.bincount(cells, weights * study.exposure)
    observed = np.bincount(cells, weights * values) / sizes
    errors = weights * (values - observed[cells] * study.exposure) / unit

    # The independent units of a cell are its rows' copies, or the groups that have rows in it.
    groups = np.arange(len(cells)) if study.groups is None else study.groups
    units, members = np.unique(groups * len(sizes) + cells, return_inverse=True)
    homes, copies = units % len(sizes), np.ones(len(units))
    if study.groups is None:
        copies = study.frequency
    squares = np.bincount(homes, np.bincount(members, errors) ** 2 / copies)
    spreads = np.bincount(homes, np.bincount(members, weights) ** 2 / copies)
    n_units = np.bincount(cells, weights) ** 2 / spreads
    df = np.where(np.bincount(homes, copies) > 1, np.maximum(n_units - 1, 1), np.nan)
    variances = squares / sizes**2 * (df + 1) / df
    if study.task == "count":  # the exact Poisson interval, for counts in units of their dispersion
        step = np.fmax(variances * unit**2 / np.maximum(observed, 1e-300), 1 / sizes)
        low = np.nan_to_num(gammaincinv(observed / step, 0.025))
        return [observed, step * low, step * gammaincinv(observed / step + 1, 0.975)]
    if study.task == "regression":
        reach = stdtrit(df, 0.975) * np.sqrt(variances) * unit
        return [observed, observed - reach, observed + reach]

    # Wilson's interval, for as many plain rows as would give this variance.
    spread, z = observed * (1 - observed), np.array(ndtri(0.975))
    n_rows = np.bincount(cells, study.frequency)
    if study.groups is not None or np.ptp(study.weights):
        z = stdtrit(np.fmax(df, 1), 0.975)
        n_rows = np.minimum(
            np.where(variances > 1e-15, spread / np.fmax(variances, 1e-15), n_units), n_rows
        )
    centre = (observed + z**2 / (2 * n_rows)) / (1 + z**2 / n_rows)
    reach = z * np.sqrt(spread / n_rows + z**2 / (4 * n_rows**2)) / (1 + z**2 / n_rows)
    return [
        observed,
        np.clip(centre - reach, 0, observed),
        np.clip(centre + reach, observed, 1),
    ]
