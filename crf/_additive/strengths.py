"""Measure how strongly each term goes with the target by itself, before anything is fitted."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.table import as_floats
from .._data.targets import Target
from .._encoding.dense import Matrix
from .._parallel import BLOCK_ROWS, map_in_threads, map_row_blocks
from .backfit import N_FOLDS, design_effect

_BLOCK_CELLS = 2**18  # of a sparse matrix, stored ones. Their powers then stay in the cache.

Sums = NDArray[np.float64]  # (folds, outputs, contrasts)


def marginal_strengths(
    matrix: Matrix,
    features: NDArray[np.intp],
    categories: list[NDArray[np.intp]],
    target: Target,
    weights: NDArray[np.float32],
    folds: NDArray[np.int32],
    n_jobs: int | None,
) -> NDArray[np.float64]:
    """Chi-squares without each fold, and then with all rows, as (folds + 1, columns).

    First come those of a line and a parabola in each of the matrix's `features`, and then those of
    each text column's `categories`. Each is less its degrees of freedom, so noise has about 0.
    """
    n_rows, n_outputs = len(target), target.n_outputs
    if target.n_classes:  # a row counts for its own class alone
        outputs, values = target.values, weights
    else:
        outputs = np.zeros(n_rows, np.int32)
        values = weights * (target.values - np.average(target.values, weights=weights))
    # Its product with a column sums that over the rows of each fold and output.
    cells = folds * n_outputs + outputs
    by_row = values.astype(np.float64), cells, np.arange(n_rows + 1)
    summer = sparse.csc_array(by_row, shape=(N_FOLDS * n_outputs, n_rows))
    squares = np.bincount(cells, values**2, N_FOLDS * n_outputs).reshape(N_FOLDS, -1, 1)

    def without_folds(sums: NDArray[np.number]) -> Sums:
        by_fold = sums.reshape(N_FOLDS, n_outputs, -1).astype(np.float64)
        whole = by_fold.sum(axis=0, keepdims=True)
        return np.vstack([whole - by_fold, whole])

    # For classes, the numbers of those stand in to show how alike the rows of a group are.
    inflation = design_effect(target.groups, target.values - target.values.mean())
    variances, df = inflation * without_folds(squares) + 1e-30, max(n_outputs - 1, 1)

    def chi_squares(sums: Sums) -> NDArray[np.float64]:
        """For contrasts whose mean is 0 and whose variance is 1."""
        return np.sum(sums**2 / variances, axis=1) - df

    shares = weights / weights.sum(dtype=np.float64)

    of_one = summer.sum(axis=1)[:, None]
    is_tall = n_rows > BLOCK_ROWS  # then threads share rows, and not columns

    def sums_of_powers(some: NDArray[np.intp], rows: slice) -> NDArray[np.float64]:
        """The features' first four moments, and the cells' sums of them and of their squares.

        The zeros of a sparse matrix add nothing to those.
        """
        x, own = _tamed(matrix[rows][:, some]), summer[:, rows]
        squared = x * x
        moments = [shares[rows] @ each for each in (x, squared, squared * x, squared * squared)]
        return np.vstack([*moments, as_floats(own @ x), as_floats(own @ squared)])

    def of_curves(some: NDArray[np.intp]) -> NDArray[np.float64]:
        totals = np.sum(
            map_row_blocks(partial(sums_of_powers, some), n_rows, n_jobs if is_tall else 1), 0
        )
        (m1, m2, m3, m4), (of_x, of_squared) = totals[:4], np.split(totals[4:], 2)
        # The line is x less its mean. The parabola is x**2 less its regression on that line.
        variance, covariance = m2 - m1**2, m3 - m1 * m2
        slope = covariance / (variance + 1e-30)
        left = m4 - m2**2 - slope * covariance
        line = of_x - m1 * of_one
        parabola = of_squared - m2 * of_one - slope * line
        # A constant leaves only rounding for a line, and two values for a parabola.
        has_line, has_parabola = variance > 1e-12 * m2, left > 1e-9 * m4
        found = chi_squares(without_folds(line / np.sqrt(np.where(has_line, variance, 1))))
        curved = chi_squares(without_folds(parabola / np.sqrt(np.where(has_parabola, left, 1))))
        return found * has_line + curved * has_parabola

    def of_text(codes: NDArray[np.intp]) -> NDArray[np.float64]:
        levels = np.bincount(codes, weights) / weights.sum()
        by_cell = np.bincount(cells * len(levels) + codes, values, summer.shape[0] * len(levels))
        sums = without_folds(by_cell)
        excess = (sums - levels * sums.sum(axis=2, keepdims=True))[..., levels > 0]
        return chi_squares(excess / np.sqrt(levels[levels > 0])).sum(axis=1, keepdims=True) + df

    cells_in_a_column = min(matrix.size // max(matrix.shape[1], 1), BLOCK_ROWS) + 16 * n_outputs
    step = max(_BLOCK_CELLS // cells_in_a_column, 1)
    blocks = [features[at : at + step] for at in range(0, len(features), step)]
    found = map_in_threads(of_curves, blocks, n_rows * step, 1 if is_tall else n_jobs)
    return np.hstack(found + map_in_threads(of_text, categories, n_rows, n_jobs))


def _tamed(columns: Matrix) -> Matrix:
    """In float64, and within 3 scales of the median, so that no outlier hides a trend."""
    columns = columns.astype(np.float64)
    values = columns.data if sparse.issparse(columns) else columns
    values.clip(-3, 3, out=values)
    return columns
