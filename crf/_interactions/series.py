"""Notice rows in time order, whose neighbours are not independent.

A row adds r a b to the score of the pair (a, b), where r is its residual. Neighbours add alike if
the residuals and both columns change slowly. Runs of neighbours are then taken as clusters.

Sorting makes neighbours alike too, and is no series. So the residuals are compared only within the
cells of any factors that the table is sorted by, and not at all if it is sorted by its target.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._data.study import Study
from .design import Matrix

_CLEAR = 4.0  # standard errors of the residuals' correlation; independent rows pass 1 in 30,000
_HARMLESS = 0.05  # a correlation of neighbours' r a b that adds only a tenth to the variance
_FEWEST_RUNS = 20  # fewer would leave the test no power
_MOST_KEYS = 20  # columns that the table may be sorted by; each costs a sort
_STRETCHES = 8  # in a cell. More hide a trend that an interaction made, and also slow noise.
_FEWEST_IN_A_STRETCH = 10

Numbers = NDArray[np.intp]


def run_length(
    study: Study, rows: Numbers, residuals: Matrix, scores: NDArray[np.float32], times: set[int]
) -> int:
    """How many neighbours make a cluster: 1 if the rows are no series.

    `rows` are those of the study in the order that they were given. `residuals` is (contrasts,
    rows), and `scores` is (columns, rows). The columns in `times` are never taken for factors.
    """
    residuals, n_rows = residuals[:, rows], len(rows)
    if len(scores) < 2 or not _are_correlated(residuals, np.zeros(n_rows, np.intp)):
        return 1
    of_columns = np.array([_correlation(each[rows]) for each in scores])
    correlation = _correlation(residuals) * np.prod(np.sort(of_columns.clip(0))[-2:])
    if correlation < _HARMLESS:
        return 1
    table, y = study.table, study.observed[rows]
    slowest = [at for at in np.argsort(-np.abs(of_columns))[:_MOST_KEYS] if at not in times]
    keys = [table.text[at].codes if at in table.text else table.column(at) for at in slowest]
    cells = _sorted_cells([y, *(key[rows] for key in keys)])
    steps = np.diff(y)[np.diff(cells) == 0]
    if np.all(steps >= 0) or np.all(steps <= 0) or not _are_correlated(residuals, cells):
        return 1
    # Runs of this length miss a tenth of the variance, if the series is autoregressive. The root of
    # the rows is the usual choice, and allows for a longer memory.
    needed = 20 * correlation / (1 - correlation**2 + 1e-9)
    return round(max(min(needed, n_rows / _FEWEST_RUNS), np.sqrt(n_rows)))


def _correlation(values: NDArray[np.floating]) -> float:
    """Between neighbours, along the last axis."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return float(np.sum(centred[..., 1:] * centred[..., :-1]) / (np.sum(centred**2) + 1e-30))


def _sorted_cells(columns: list[NDArray[np.number]]) -> Numbers:
    """Number the cells of the factors that the rows are sorted by, from the outermost key in."""
    cells = np.zeros(len(columns[0]), np.intp)
    levels = [np.unique(each, return_inverse=True)[1] for each in columns]
    for codes in sorted(levels, key=lambda each: np.count_nonzero(np.diff(each))):
        finer = np.cumsum(np.append(0, (np.diff(codes) != 0) | (np.diff(cells) != 0)))
        is_key = finer[-1] + 1 == len(np.unique(cells * len(cells) + codes))  # no level comes back
        if is_key and finer[-1] < len(cells) / 2:  # a time, with a level for each row, is no factor
            cells = finer
    return cells


def _are_correlated(residuals: Matrix, cells: Numbers) -> bool:
    """Whether neighbours are clearly more alike than other rows of the same stretch of a cell."""
    sizes = np.bincount(cells)
    places = np.arange(len(cells)) - (np.cumsum(sizes) - sizes)[cells]
    lengths = np.maximum(sizes // _STRETCHES, _FEWEST_IN_A_STRETCH)[cells]
    stretches = np.cumsum(places % lengths == 0) - 1
    counts = np.bincount(stretches)[stretches]
    centred = residuals - [np.bincount(stretches, each)[stretches] / counts for each in residuals]
    at = np.flatnonzero(np.diff(stretches) == 0)
    one, following = centred[:, at], centred[:, at + 1]
    # Centring sets two rows against each other by 1 / (rows - 1), which the squares make up for.
    products = np.sum(one * following + (one**2 + following**2) / 2 / (counts[at] - 1), axis=0)
    return bool(products.sum() > _CLEAR * np.linalg.norm(products))
