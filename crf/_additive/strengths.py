"""Measure how strongly each term goes with the target by itself, before anything is fitted."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.targets import Target
from .._parallel import map_in_threads
from .backfit import N_FOLDS, design_effect
from .bins import BLOCK_CELLS

Sums = NDArray[np.float64]  # (folds, outputs, contrasts)


def marginal_strengths(
    matrix: NDArray[np.float32],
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
    by_row = values.astype(np.float32), cells, np.arange(n_rows + 1)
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

    def of_curves(some: NDArray[np.intp]) -> NDArray[np.float64]:
        line = matrix.take(some, axis=1)
        line.clip(-3, 3, out=line)  # in scales, so that no outlier hides a trend
        has_line = _standardise(line, weights) > 0
        parabola = line * line
        parabola -= line * _mean(parabola * line, weights)
        has_parabola = _standardise(parabola, weights) > 1e-3  # two values leave only rounding
        found = chi_squares(without_folds(summer @ parabola)) * has_parabola
        return found + chi_squares(without_folds(summer @ line)) * has_line

    def of_text(codes: NDArray[np.intp]) -> NDArray[np.float64]:
        shares = np.bincount(codes, weights) / weights.sum()
        by_cell = np.bincount(cells * len(shares) + codes, values, summer.shape[0] * len(shares))
        sums = without_folds(by_cell)
        excess = (sums - shares * sums.sum(axis=2, keepdims=True))[..., shares > 0]
        return chi_squares(excess / np.sqrt(shares[shares > 0])).sum(axis=1, keepdims=True) + df

    step = max(BLOCK_CELLS // n_rows, 1)
    blocks = [features[at : at + step] for at in range(0, len(features), step)]
    found = map_in_threads(of_curves, blocks, n_rows * step, n_jobs)
    found += map_in_threads(of_text, categories, n_rows, n_jobs)
    return np.hstack(found)


def _mean(columns: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Summed in float64. In float32 the rounding of many rows would pass for a flag's parabola."""
    totals = np.einsum("ij,i->j", columns, weights, dtype=np.float64)
    return (totals / weights.sum(dtype=np.float64)).astype(np.float32)


def _standardise(columns: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give each column a mean of 0 and a variance of 1. Returns their standard deviations."""
    columns -= _mean(columns, weights)
    deviations = np.sqrt(_mean(columns * columns, weights))
    columns /= deviations + np.float32(1e-15)
    return deviations
