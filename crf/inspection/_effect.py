"""What one interaction is: the target in each cell of a pair, beside what main effects expect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

from .._data.cells import spelling
from .._data.reading import read_table
from .._data.selection import read_pair
from .._data.study import Study
from .._data.table import Table
from .._extras import needs_extra
from .._interactions.cells import even_bins
from .._interactions.columns import Columns
from .._interactions.null import fit_null
from ._common import frame

if TYPE_CHECKING:
    import pandas as pd

_MOST_VALUES = 8  # a numeric column with more is cut into quartiles
_MOST_CATEGORIES = 20
_MOST_CLASSES = 100


def pair_effect(
    X: Any,
    y: ArrayLike,
    pair: tuple[Any, Any],
    *,
    task: str = "auto",
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> pd.DataFrame:
    """Give the target's rate or mean in each cell of a pair, and what no interaction would give.

    A numeric column with more than eight values is cut into quartiles. A text column keeps its
    20 commonest categories, and the rest are "(other)". Missing cells are the level "(missing)".

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The whole table, since all its columns shape what is expected.
    y : array-like of shape (n_samples,)
        Classes or numbers.
    pair : tuple
        Two column names or positions.
    task, sample_weight, groups
        As for `interaction_scores`.

    Returns
    -------
    pandas.DataFrame
        A row for each cell that has data: `level_a` and `level_b` (a value, or a
        `pandas.Interval` from the least value to the greatest), `rows`, `observed` (the rate of
        the second class, or the mean), `low` and `high` (its 95% interval), and `expected` (from
        main effects alone). With more than two classes there is a row for each `class` too.
    """
    table = read_table(X)
    columns = read_pair(pair, table)
    if columns[0] == columns[1]:
        raise ValueError(f"pair must be two different columns; got {pair!r}.")
    study = Study.read(table, y, task, sample_weight, groups)
    target = study.target
    if target.n_classes > _MOST_CLASSES:
        raise ValueError(f"y has {target.n_classes:,} classes; the limit is {_MOST_CLASSES}.")
    fitted = fit_null(Columns.of(study.table), target, study.weights)
    (a, levels_a), (b, levels_b) = (_levels(study.table, column) for column in columns)
    numbers, cells = np.unique(a * len(levels_b) + b, return_inverse=True)

    outputs = [1] if target.n_classes == 2 else list(range(target.n_outputs))
    values = np.array([_summarise(study, cells, k, fitted[:, k]) for k in outputs])
    if study.scale:
        study.scale.restore(values)
    each = np.repeat(np.arange(len(numbers)), len(outputs))
    result: dict[str, Any] = {
        "level_a": levels_a[numbers[each] // len(levels_b)],
        "level_b": levels_b[numbers[each] % len(levels_b)],
    }
    if study.classes is not None and len(outputs) > 1:
        result["class"] = np.tile(study.classes, len(numbers))
    result["rows"] = np.bincount(cells)[each]
    for name, column in zip(
        ("observed", "low", "high", "expected"), values.transpose(1, 2, 0), strict=True
    ):
        result[name] = column.ravel()
    effect = frame(result)
    effect.attrs = {
        "names": [table.name(column) for column in columns],
        "levels": [levels_a.tolist(), levels_b.tolist()],
        "measure": _measure(study),
    }
    return effect


def _measure(study: Study) -> str:
    if study.classes is None:
        return f"Mean of {study.name}"
    which = f" = {study.classes[1]}" if len(study.classes) == 2 else ""
    return f"Rate of {study.name}{which}"


def _levels(table: Table, column: int) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Each row's level, and the levels in their order."""
    codes, levels = (
        _categories(table, column) if column in table.text else _ranges(table.column(column))
    )
    return np.where(codes < 0, len(levels), codes), np.fromiter([*levels, "(missing)"], object)


def _categories(table: Table, column: int) -> tuple[NDArray[np.intp], list[Any]]:
    text = table.text[column]
    sizes = np.bincount(text.codes, minlength=len(text.values))
    known = [at for at, value in enumerate(text.values) if value is not None and sizes[at]]
    kept = sorted(sorted(known, key=lambda at: -sizes[at])[:_MOST_CATEGORIES])
    if not text.in_order:
        one_type = len({type(text.values[at]) for at in kept}) == 1
        keys: list[Any] = text.values if one_type else list(map(spelling, text.values))
        kept.sort(key=keys.__getitem__)
    places = np.full(len(sizes), -1)
    places[known], places[kept] = len(kept), np.arange(len(kept))
    return places[text.codes], [*(text.values[at] for at in kept), "(other)"]


def _ranges(values: NDArray[np.float64]) -> tuple[NDArray[np.intp], list[Any]]:
    with needs_extra("inspection"):
        import pandas as pd
    known = ~np.isnan(values)
    distinct, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    codes = np.full(len(values), -1)
    if np.all(distinct % 1 == 0) and np.all(np.abs(distinct) < 2**53):
        distinct = distinct.astype(np.int64)
    if len(distinct) <= _MOST_VALUES:
        codes[known] = places
        return codes, distinct.tolist()
    bins = even_bins(counts[None])[0]
    codes[known] = bins[places]
    spans = (distinct[bins == each][[0, -1]].tolist() for each in range(bins.max() + 1))
    return codes, [pd.Interval(*span, closed="both") for span in spans]


def _summarise(
    study: Study, cells: NDArray[np.intp], output: int, fitted: NDArray[np.float64]
) -> list[NDArray[np.float64]]:
    """Each cell's observed mean, the ends of its interval, and its expected mean."""
    target, weights = study.target, study.weights.astype(np.float64)
    values = (target.values == output if target.n_classes else target.values).astype(np.float64)
    sizes = np.bincount(cells, weights)
    observed = np.bincount(cells, weights * values) / sizes
    expected = np.bincount(cells, weights * fitted) / sizes

    # The independent units of a cell are its rows, or the groups that have rows in it.
    groups = np.arange(len(cells)) if study.groups is None else study.groups
    units, members = np.unique(groups * len(sizes) + cells, return_inverse=True)
    homes = units % len(sizes)
    squares = np.bincount(homes, np.bincount(members, weights * (values - observed[cells])) ** 2)
    n_units = sizes**2 / np.bincount(homes, np.bincount(members, weights) ** 2)
    freedom = np.where(np.bincount(homes) > 1, np.maximum(n_units - 1, 1), np.nan)
    variances = squares / sizes**2 * (freedom + 1) / freedom
    if not target.n_classes:
        reach = stdtrit(freedom, 0.975) * np.sqrt(variances)
        return [observed, observed - reach, observed + reach, expected]

    # Wilson's interval, for as many plain rows as would give this variance.
    spread, z = observed * (1 - observed), np.array(ndtri(0.975))
    n_rows = np.bincount(cells).astype(np.float64)
    if study.groups is not None or np.ptp(weights):
        z = stdtrit(np.fmax(freedom, 1), 0.975)
        n_rows = np.minimum(
            np.where(variances > 1e-15, spread / np.fmax(variances, 1e-15), n_units), n_rows
        )
    centre = (observed + z**2 / (2 * n_rows)) / (1 + z**2 / n_rows)
    reach = z * np.sqrt(spread / n_rows + z**2 / (4 * n_rows**2)) / (1 + z**2 / n_rows)
    return [
        observed,
        np.clip(centre - reach, 0, observed),
        np.clip(centre + reach, observed, 1),
        expected,
    ]
