"""Fit an additive model by backfitting (Hastie and Tibshirani, 1990), in four folds at once.

    score(x) = intercept + f_1(x_1) + ... + f_p(x_p)

A number's f is a straight line plus a random walk along its knots, and a text column's has a value
for each category. A sweep takes a Newton step in each f in turn, given the others. Each part has a
normal prior whose variance is estimated after every sweep (MacKay, 1992), so a column of noise
fades and a strong one is hardly shrunk. There is nothing to tune.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from .._core import curves
from .._data.targets import Target
from .._losses import Floats, Loss
from .terms import Terms

N_FOLDS = curves.N_FOLDS
SWEEPS = 8  # more let correlated columns settle, and cost time in proportion
_FIRST_VARIANCE = 0.1  # only a start; each sweep estimates it again
# Past these sizes the fit would cost about as much as the trees, or hold too many scores.
_MOST_COLUMNS = 4096
_MOST_FUNCTIONS = 1500  # columns times classes, with more than a few classes
_FEW_CLASSES = 3
_MOST_SCORES = 2**24
# Groups say little of a column that differs only between them. But a higher limit would also fade
# the columns that differ within them.
_MOST_DESIGN_EFFECT = 8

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

    def out_of_fold(self) -> NDArray[np.float32]:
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
    own_dispersion: Callable[[Target, Floats, Floats], Floats] | None = None,
) -> FoldedFit:
    """`codes` is (terms, rows). A row whose fold is -1 takes part in all four fits."""
    loss, y, n_rows = target.loss, target.values[:, None], len(target)
    by_fold = weights[:, None] * (folds[:, None] != np.arange(N_FOLDS))  # 0 where it is left out
    is_dispersed = loss.has_dispersion or target.groups is not None or np.ptp(weights) > 0
    measure = own_dispersion or dispersion
    start = loss.baseline(target.values, weights).astype(np.float32)[:, None, None]
    scores = np.zeros((loss.n_scores, n_rows, N_FOLDS), np.float32) + start
    # For each score: the terms' values, and then the same without their straight lines.
    values = np.zeros((loss.n_scores, 2, terms.starts[-1], N_FOLDS))
    slopes, intercepts = np.zeros((loss.n_scores, len(terms), N_FOLDS)), np.zeros(loss.n_scores)
    variances = np.full((len(terms), 2), _FIRST_VARIANCE)  # of the line's prior, and the rest's
    knots, derivatives = terms.standard_knots(), np.empty((n_rows, 2, N_FOLDS), np.float32)
    for _ in range(n_sweeps):
        moments = np.zeros((len(terms), 4))
        for k, (gradients, hessians) in enumerate(loss.derivatives_in_turn(y, scores)):
            row_weights = by_fold
            if is_dispersed or own_dispersion:
                row_weights = by_fold / measure(target, by_fold * gradients, by_fold * hessians)
            gradients, hessians = step_derivatives(loss, gradients, hessians, row_weights)
            step = -_totals(gradients) / (_totals(hessians) + 1)  # the intercept's comes first
            scores[k] += step
            intercepts[k] += step.mean()
            derivatives[:, 0], derivatives[:, 1] = gradients + hessians * step, hessians
            arrays = values[k], slopes[k], variances, moments, derivatives, scores[k]
            curves.sweep(codes, terms.starts, knots, *arrays)
        variances = _prior_variances(moments)
    scores -= start
    return FoldedFit(values[:, 0], intercepts, scores, folds, start[:, 0, 0])


def step_derivatives(
    loss: Loss, gradients: Floats, hessians: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The weighted derivatives for a Newton step.

    Under a link the Hessian gets a floor, which keeps a surprising row from throwing its term far.
    """
    if not loss.is_linear:
        hessians = np.maximum(hessians, np.abs(gradients) / 4) + 1e-6
    return weights * gradients, weights * hessians


def dispersion(target: Target, gradients: Floats, hessians: Floats) -> NDArray[np.float32]:
    """By how much the weighted gradients vary more than their Hessians say, in each fold.

    It is the noise of a number, and the cost of unequal weights and of rows that are alike.
    """
    ratio = _totals(gradients**2) / (_totals(hessians) + 1e-9)
    if target.groups is not None:
        ratio = ratio * [design_effect(target.groups, each) for each in gradients.T]
    if target.loss.has_dispersion:
        return np.asarray(ratio + 1e-4, np.float32)
    return np.asarray(ratio.clip(1), np.float32)


def design_effect(groups: NDArray[np.intp] | None, residuals: Floats) -> float:
    """By what factor the groups inflate the variance of a sum of residuals (Kish, 1965)."""
    if groups is None:
        return 1.0
    between = np.sum(np.bincount(groups, residuals) ** 2) / (np.sum(residuals**2) + 1e-30)
    return float(np.clip(between, 1, _MOST_DESIGN_EFFECT))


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


def _prior_variances(moments: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each part's sum of squares over its degrees of freedom, drawn towards that of all by one."""
    squares, df = moments[:, ::2], moments[:, 1::2]
    common = (squares.sum(axis=0) + 1e-3) / (df.sum(axis=0) + 0.1)
    return (squares + common) / (df + 1)


def _totals(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.einsum("ij->j", values)  # many times faster than sum() down so narrow an array
