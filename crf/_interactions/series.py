"""Notice rows in time order, whose neighbours are not independent.

A row adds r a b to the score of the pair (a, b), where r is its residual. Neighbours add alike if
the residuals and both columns change slowly. Runs of neighbours are then taken as clusters.

Sorting makes neighbours alike too, and is no series. So the residuals are compared only within the
cells of any factors that the table is sorted by. A sorted target is a series only if two columns
change slowly by themselves.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._data.study import Study
from .design import Matrix

_CLEAR = 4.0  # standard errors of the residuals' correlation; independent rows pass 1 in 30,000
_HARMLESS = 0.05  # a correlation of neighbours' r a b that adds only a tenth to the variance
_SLOW = 0.3  # a column's correlation that sorting by the target would hardly give
_MOST_MISSED = 0.1  # of the variance; less needs longer runs, and costs power
_FEWEST_PERIODS = 4  # of a panel
_FEWEST_RUNS = 20  # fewer would leave the test no power
_MOST_KEYS = 20  # columns that the table may be sorted by; each costs a sort
_WINDOWS = 8  # in a cell. More hide a trend that an interaction made, and also slow noise.
_FEWEST_IN_A_WINDOW = 10

Numbers = NDArray[np.intp]


def find_runs(
    study: Study, rows: Numbers, residuals: Matrix, scores: NDArray[np.float32], times: set[int]
) -> Numbers | None:
    """The run that each of the `rows` belongs to; None if they are no series.

    `rows` are those of the study in the order that they were given. `residuals` is (contrasts,
    rows), and `scores` is (columns, rows). The columns in `times` are never taken for factors.
    """
    n_rows, period = len(rows), 1
    if n_rows < 1.5 * len(study.values):  # or rows recur so often that they take turns by chance
        period = _period(residuals[:, rows])
    order = np.argsort(np.arange(n_rows) % period, kind="stable")
    rows = rows[order]
    residuals = residuals[:, rows]
    if len(scores) < 2 or not _clear_correlation(residuals, np.zeros(n_rows, np.intp)):
        return None
    of_columns = np.array([_correlation(each[rows]) for each in scores])
    slowest = np.argsort(-of_columns)[:_MOST_KEYS]
    correlation = _correlation(residuals) * np.prod(of_columns[slowest[:2]].clip(0))
    if correlation < _HARMLESS:
        return None

    table, y = study.table, study.observed[rows]
    keys = [at for at in slowest if at not in times]
    columns = [table.text[at].codes if at in table.text else table.column(at) for at in keys]
    cells = _sorted_cells([y, *(each[rows] for each in columns)])
    if not _clear_correlation(residuals, cells):
        return None
    steps = np.diff(y)[np.diff(cells) == 0]
    if np.all(steps >= 0) or np.all(steps <= 0):  # a running total has slow columns too
        slow = [_clear_correlation(scores[at, rows][None], cells) > _SLOW for at in slowest]
        if sum(slow) < 2:
            return None

    # If the series is autoregressive, runs miss this part of the variance, over their length. The
    # root of the rows is the usual length, and allows for a longer memory.
    missed = 2 * correlation / (1 - correlation**2 + 1e-9)
    length = round(max(min(missed / _MOST_MISSED, n_rows / _FEWEST_RUNS), np.sqrt(n_rows)))
    return np.argsort(order) // length


def _period(residuals: Matrix) -> int:
    """How many series take turns in the rows, as a panel's units do when it is sorted by time."""
    n_rows = residuals.shape[1]
    spectrum = np.sum(np.abs(np.fft.rfft(residuals, 2 * n_rows)) ** 2, axis=0)
    covariances = np.fft.irfft(spectrum)[1 : 2 + n_rows // _FEWEST_PERIODS]
    return 1 + int(np.argmax(covariances >= covariances.max() / 2))  # the first lag that stands out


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


def _clear_correlation(residuals: NDArray[np.floating], cells: Numbers) -> float:
    """Between neighbours, beyond that within their window of a cell; 0 unless it is clear."""
    sizes = np.bincount(cells)
    places = np.arange(len(cells)) - (np.cumsum(sizes) - sizes)[cells]
    lengths = np.maximum(sizes // _WINDOWS, _FEWEST_IN_A_WINDOW)[cells]
    windows = np.cumsum(places % lengths == 0) - 1
    counts = np.bincount(windows)[windows]
    centred = residuals - [np.bincount(windows, each)[windows] / counts for each in residuals]
    at = np.flatnonzero(np.diff(windows) == 0)
    one, following = centred[:, at], centred[:, at + 1]
    # Centring sets two rows against each other by 1 / (rows - 1), which the squares make up for.
    products = np.sum(one * following + (one**2 + following**2) / 2 / (counts[at] - 1), axis=0)
    is_clear = products.sum() > _CLEAR * np.linalg.norm(products) + 1e-9
    return float(products.sum() / np.sum(centred**2)) if is_clear else 0.0
