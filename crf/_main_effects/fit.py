"""Fit main effects by backfitting, in four folds at once.

Each term has a normal prior whose variance is estimated along the way (MacKay's updates), so a
column of noise fades and a strong one is hardly shrunk. There is nothing to tune.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import curves
from .._data.targets import Target
from .effects import MainEffects
from .terms import Terms

N_FOLDS = curves.N_FOLDS
_SWEEPS = 8
_FIRST_VARIANCE = 0.1
# Past these sizes the fit would cost about as much as the trees, or hold too many scores.
_MOST_TERMS = 4096
_MOST_FUNCTIONS = 1500  # terms times classes, with more than a few classes
_FEW_CLASSES = 3
_MOST_SCORES = 2**24


@dataclass
class FoldedEffects:
    """The mean of four fits, each of which left out one fold, and each fit's own scores."""

    model: MainEffects
    scores: NDArray[np.float32]  # (fitted outputs, rows, folds), beyond the priors
    folds: NDArray[np.int32]

    def unseen(self) -> NDArray[np.float32]:
        """Of shape (rows, fitted outputs): each row's scores from the fit that left it out."""
        return self.scores[:, np.arange(len(self.folds)), self.folds].T


def is_affordable(n_terms: int, target: Target) -> bool:
    n_classes = target.n_classes
    return 0 < n_terms <= _MOST_TERMS and (
        n_classes <= _FEW_CLASSES
        or (n_terms * n_classes <= _MOST_FUNCTIONS and len(target) * n_classes <= _MOST_SCORES)
    )


def fit_main_effects(
    terms: Terms,
    codes: NDArray[np.uint16],
    target: Target,
    weights: NDArray[np.float32],
    folds: NDArray[np.int32],
    n_sweeps: int = _SWEEPS,
) -> FoldedEffects:
    n_fitted = target.n_classes if target.n_classes > 2 else 1
    seen = weights[:, None] * (folds[:, None] != np.arange(N_FOLDS))
    scores = np.zeros((n_fitted, len(target), N_FOLDS), np.float32)
    values = np.zeros((n_fitted, 2, terms.starts[-1], N_FOLDS))
    lines, intercepts = np.zeros((n_fitted, len(terms), N_FOLDS)), np.zeros(n_fitted)
    variances = np.full((len(terms), 2), _FIRST_VARIANCE)
    knots = terms.standard_knots()
    likelihood = _Classes(target, weights, scores) if target.n_classes else _Numbers(target, scores)
    pulls = np.empty((len(target), 2, N_FOLDS), np.float32)
    for _ in range(n_sweeps):
        evidence = np.zeros((len(terms), 4))
        for k in range(n_fitted):
            slopes, curvatures = likelihood.pulls(k, seen)
            step = _totals(slopes) / (_totals(curvatures) + 1)
            scores[k] += step
            intercepts[k] += step.mean()
            pulls[:, 0], pulls[:, 1] = slopes - curvatures * step, curvatures
            arrays = values[k], lines[k], variances, evidence, pulls, scores[k]
            curves.sweep(codes, terms.starts, knots, *arrays)
        # Each variance leans on that of all terms by one degree of freedom.
        squares, freedom = evidence[:, ::2], evidence[:, 1::2]
        common = (squares.sum(axis=0) + 1e-3) / (freedom.sum(axis=0) + 0.1)
        variances = (squares + common) / (freedom + 1)
    model = MainEffects(terms, np.ascontiguousarray(values[:, 0].mean(axis=2).T), intercepts)
    return FoldedEffects(model, scores, folds)


Pulls = tuple[NDArray[np.float32], NDArray[np.float32]]


class _Numbers:
    def __init__(self, target: Target, scores: NDArray[np.float32]) -> None:
        self.values, self.scores = target.values[:, None], scores

    def pulls(self, output: int, seen: NDArray[np.float32]) -> Pulls:
        """The slope and the curvature of each row's log-likelihood, in each fold."""
        residuals = self.values - self.scores[output]
        precision = seen / (_totals(seen * residuals**2) / (_totals(seen) + 1e-9) + 1e-4)
        return precision * residuals, precision.astype(np.float32)


class _Classes:
    def __init__(
        self, target: Target, weights: NDArray[np.float32], scores: NDArray[np.float32]
    ) -> None:
        self.labels, self.scores = target.values[:, None], scores
        self.priors = (target.priors(weights) + 1e-12).astype(np.float32)
        self.first = target.n_classes - len(scores)  # the class of the first fitted output
        self.total = np.zeros(scores.shape[1:])
        self.odds = np.zeros(scores.shape[1:], np.float32)

    def _odds(self, output: int) -> NDArray[np.float32]:
        return self.priors[self.first + output] * np.exp(np.clip(self.scores[output], -15, 15))

    def pulls(self, output: int, seen: NDArray[np.float32]) -> Pulls:
        """As for numbers. Outputs come in turn, so only the last one's odds have changed."""
        if self.first:
            odds = self._odds(0)
            chances = odds / (odds + self.priors[0])
        else:
            if output:
                self.total += self._odds(output - 1).astype(np.float64) - self.odds
            else:
                self.total = np.zeros(self.total.shape)
                for each in range(len(self.scores)):
                    self.total += self._odds(each)
            self.odds = self._odds(output)
            chances = (self.odds / np.maximum(self.total, self.odds)).astype(np.float32)
        residuals = (self.labels == self.first + output) - chances
        # The floor keeps a surprising row from throwing its term far.
        curvatures = np.maximum(chances * (1 - chances), np.abs(residuals) / 4) + 1e-6
        return seen * residuals, seen * curvatures


def _totals(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.einsum("ij->j", values)  # many times faster than sum() down so narrow an array
