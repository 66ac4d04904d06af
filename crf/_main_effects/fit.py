"""Fit a sum of terms by backfitting, in four folds at once.

Each term has a normal prior whose variance is estimated along the way (MacKay's updates), so a
column of noise fades and a strong one is hardly shrunk. There is nothing to tune.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from .._core import curves
from .._data.targets import Target
from .terms import Terms

N_FOLDS = curves.N_FOLDS
SWEEPS = 8  # more let correlated columns settle, and cost time in proportion
_FIRST_VARIANCE = 0.1  # only a start; each sweep estimates it again
# Past these sizes the fit would cost about as much as the trees, or hold too many scores.
_MOST_COLUMNS = 4096
_MOST_FUNCTIONS = 1500  # columns times classes, with more than a few classes
_FEW_CLASSES = 3
_MOST_SCORES = 2**24
# Alike rows count as at least this part of themselves. Their groups say little of a column that
# differs between groups, but a lower limit would also fade the columns that differ within them.
_LEAST_WORTH = 1 / 8

Scores = NDArray[np.float32]  # (scores, rows, folds)


@dataclass
class FoldedFit:
    """Four fits, each of which left out one fold. Scores are beyond those that they began with."""

    values: NDArray[np.float64]  # (scores, knots and categories, folds)
    intercepts: NDArray[np.float64]  # per score: the mean of the four fits'
    scores: Scores
    folds: NDArray[np.int32]
    start: NDArray[np.float32]  # per score: that of the best constant

    def mean_values(self) -> NDArray[np.float64]:
        """Of shape (knots and categories, scores)."""
        return np.ascontiguousarray(self.values.mean(axis=2).T)

    def unseen(self) -> NDArray[np.float32]:
        """Of shape (rows, scores): each row's, from the fit that left it out."""
        return self.scores[:, np.arange(len(self.folds)), self.folds].T


def is_affordable(n_columns: int, target: Target) -> bool:
    n_scores = target.loss.n_scores
    return 0 < n_columns <= _MOST_COLUMNS and (
        n_scores <= _FEW_CLASSES
        or (n_columns * n_scores <= _MOST_FUNCTIONS and len(target) * n_scores <= _MOST_SCORES)
    )


def backfit(
    terms: Terms,
    codes: NDArray[np.uint16],
    target: Target,
    weights: NDArray[np.float32],
    folds: NDArray[np.int32],
    n_sweeps: int = SWEEPS,
) -> FoldedFit:
    loss, y = target.loss, target.values[:, None]
    seen = fold_weights(weights, folds)
    is_plain = target.units is None and not np.ptp(weights)
    start = loss.baseline(target.values, weights).astype(np.float32)[:, None, None]
    scores = np.zeros((loss.n_scores, len(target), N_FOLDS), np.float32) + start
    values = np.zeros((loss.n_scores, 2, terms.starts[-1], N_FOLDS))
    lines, intercepts = np.zeros((loss.n_scores, len(terms), N_FOLDS)), np.zeros(loss.n_scores)
    variances = np.full((len(terms), 2), _FIRST_VARIANCE)
    knots = terms.standard_knots()
    derivatives = np.empty((len(target), 2, N_FOLDS), np.float32)
    for _ in range(n_sweeps):
        evidence = np.zeros((len(terms), 4))
        for k, (gradients, curvatures) in enumerate(loss.derivatives_in_turn(y, scores)):
            trust = seen
            if loss.has_dispersion or not is_plain:
                trust = seen / dispersion(target, seen * gradients, seen * curvatures)
            if not loss.is_linear:  # the floor keeps a surprising row from throwing its term far
                curvatures = np.maximum(curvatures, np.abs(gradients) / 4) + 1e-6
            gradients, curvatures = trust * gradients, trust * curvatures
            step = -_totals(gradients) / (_totals(curvatures) + 1)
            scores[k] += step
            intercepts[k] += step.mean()
            derivatives[:, 0], derivatives[:, 1] = gradients + curvatures * step, curvatures
            arrays = values[k], lines[k], variances, evidence, derivatives, scores[k]
            curves.sweep(codes, terms.starts, knots, *arrays)
        variances = _prior_variances(evidence)
    scores -= start
    return FoldedFit(values[:, 0], intercepts, scores, folds, start[:, 0, 0])


def fold_weights(weights: NDArray[np.float32], folds: NDArray[np.int32]) -> NDArray[np.float32]:
    """Of shape (rows, folds): 0 in the fit that leaves the row out."""
    return weights[:, None] * (folds[:, None] != np.arange(N_FOLDS))


def dispersion(
    target: Target, gradients: NDArray[np.float32], curvatures: NDArray[np.float32]
) -> NDArray[np.float32]:
    """By how much the weighted gradients vary more than their curvatures say, in each fold.

    It is the noise of a number, and the cost of unequal weights and of rows that are alike.
    """
    squares = _totals(gradients**2)
    if target.units is not None:
        together = [np.sum(np.bincount(target.units, each) ** 2) for each in gradients.T]
        squares = np.clip(np.array(together, np.float32), squares, squares / _LEAST_WORTH)
    ratio = squares / (_totals(curvatures) + 1e-9)
    return np.asarray(ratio + 1e-4 if target.loss.has_dispersion else ratio.clip(1), np.float32)


def make_monotonic(
    fit: FoldedFit, terms: Terms, codes: NDArray[np.uint16], signs: NDArray[np.int8]
) -> None:
    """Replace each curve that has a sign by the nearest one that obeys it, in every fold."""
    for term in np.flatnonzero(signs).tolist():
        values = fit.values[0, terms.starts[term] : terms.starts[term + 1]]
        places = codes[term] / curves.N_STEPS
        rows = np.bincount(np.round(places).astype(int), minlength=len(values)) + 1.0
        for fold, curve in enumerate(values.T):
            nearest = isotonic_regression(curve, weights=rows, increasing=signs[term] > 0).x
            fit.scores[0, :, fold] += np.interp(places, np.arange(len(curve)), nearest - curve)
            # So coarse that interpolation between two knots cannot round past either.
            curve[:] = np.round(nearest * 2**20) / 2**20


def _prior_variances(evidence: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each leans on that of all terms by one degree of freedom."""
    squares, freedom = evidence[:, ::2], evidence[:, 1::2]
    common = (squares.sum(axis=0) + 1e-3) / (freedom.sum(axis=0) + 0.1)
    return (squares + common) / (freedom + 1)


def _totals(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.einsum("ij->j", values)  # many times faster than sum() down so narrow an array
