"""Weigh the trees against the additive model, on rows that neither saw (Wolpert, 1992).

This is a regression of the target on four predictors, under the target's own likelihood:

    score = offset + a * trees + b * additive model + c * baseline + d * prior

The baseline is the trees' shrunk mean of the additive model. A negative c takes out what both
would count. The prior is 1 for a single score, and else the classes' log priors. The weights
a and b are never negative, and a ridge pulls all four towards their usual values.

A few validation trees are noisier than a forest, and would ask for too much shrinkage. So the
loss that is minimised is extrapolated to a large forest, from that of all trees and of each half:

    L = L_all * (L_all / L_half) ** 0.9

As a ratio it cannot run off below zero, as a difference would. Under a log link L is L_all,
because there one row can make L_half as large as one likes. So can a heavy row among rare events,
and the power falls as the heaviest row outweighs the whole loss.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.targets import Target

# A forest's excess loss falls as 1 / trees, so that from 8 to 100 is 0.92 of that from 4 to 8.
_EXTRAPOLATION = 0.9
_ENOUGH_LOSS = 100  # of a constant, in heaviest rows. More would also spare small tables the rule.
_RIDGE = 2.0  # less lets few held-out rows mislead, and more ignores them
_PENALTY_OF_A_WEIGHT = 4.0  # in log-likelihood; less gives more classes their own weight by luck
_CLOSE_ENOUGH = 0.05  # in log-likelihood; less costs more steps

# The places of the predictors and of their weights.
TREES, ADDITIVE, BASELINE, PRIOR = range(4)
USUAL_WEIGHTS = np.array([0.8, 0.3, 0.0, 0.0])


class StackingRegression:
    """`predictors` is (4, 3, scores, rows). Its second axis has all trees, and then each half."""

    def __init__(
        self,
        predictors: NDArray[np.float32],
        offsets: NDArray[np.float32],
        target: Target,
        row_weights: NDArray[np.float32],
    ) -> None:
        self.predictors, self.offsets = predictors, offsets
        self.target, self.row_weights = target, row_weights
        scores = np.repeat(offsets[:, None], len(target), axis=1)
        constant = np.sum(target.loss.losses(target.values, scores) * row_weights, dtype=float)
        trust = min(constant / row_weights.max() / _ENOUGH_LOSS, 1)
        self.power = 0 if target.loss.has_log_link else _EXTRAPOLATION * trust

    def fit(self, start: NDArray[np.float64] = USUAL_WEIGHTS) -> tuple[float, NDArray[np.float64]]:
        """The least loss, and the weights that give it, by the BFGS method.

        The predictors are nearly collinear. So the first step is Newton's, and then one or two
        more are mostly enough. SciPy's optimisers take longer to start than these steps do.
        """
        weights, scores = start, self.scores(start)
        loss, gradient = self._loss_and_gradient(weights, scores)
        hessian = self.target.loss.hessian(scores[:, 0], self.predictors[:, 0], self.row_weights)
        sizes, directions = np.linalg.eigh(hessian.astype(np.float64))
        hessian = directions * (np.maximum(sizes, 0) + _RIDGE) @ directions.T
        step = _newton_step(weights, gradient, hessian)
        while -gradient @ step > _CLOSE_ENOUGH:
            new = weights + step
            new_loss, new_gradient = self._loss_and_gradient(new, self.scores(new))
            if not new_loss < loss + gradient @ step / 10:  # Armijo's rule
                step = step / 2
                continue
            change, expected = new_gradient - gradient, hessian @ step
            if change @ step > expected @ step / 100:  # or the Hessian would lose its curvature
                hessian = hessian + np.outer(change, change) / (change @ step)
                hessian -= np.outer(expected, expected) / (expected @ step)
            weights, loss, gradient = new, new_loss, new_gradient
            step = _newton_step(weights, gradient, hessian)
        return float(loss), weights

    def scores(self, weights: NDArray[np.float64]) -> NDArray[np.float32]:
        """Of shape (scores, 3, rows): with all trees, and with each half."""
        scores = np.einsum("f,fskn->ksn", weights.astype(np.float32), self.predictors)
        return scores + self.offsets[:, None, None]

    def _loss_and_gradient(
        self, weights: NDArray[np.float64], scores: NDArray[np.float32]
    ) -> tuple[float, NDArray[np.float64]]:
        y = self.target.values
        losses = self.target.loss.losses(y, scores) * self.row_weights
        by_row = self.target.loss.derivatives(y[None], scores)[0] * self.row_weights
        totals = losses.sum(axis=1, dtype=np.float64) + 1e-3
        gradients = np.einsum("fskn,ksn->sf", self.predictors, by_row).astype(np.float64)

        whole, half = totals[0], totals[1:].mean()
        loss = whole * (whole / half) ** self.power
        of_whole, of_half = gradients[0] / whole, gradients[1:].mean(axis=0) / half
        gradient = loss * (of_whole + self.power * (of_whole - of_half))
        away = weights - USUAL_WEIGHTS
        return loss + _RIDGE * away @ away / 2, gradient + _RIDGE * away


def weights_by_class(
    weight: float,
    additive: NDArray[np.float32],
    scores: NDArray[np.float32],
    target: Target,
    row_weights: NDArray[np.float32],
) -> NDArray[np.float64]:
    """The additive model's weight in each of three or more classes. Arrays are (classes, rows).

    The large classes set the common `weight`. Where the trees serve those better, a small class
    that only its main effects can see would be lost. So each class, against all others, may move
    some quarters of the way to a weight of 1, if that clearly lowers its loss.
    """
    chances = target.loss.means(scores.astype(np.float64))
    log_odds = np.log(chances) - np.log(1 - chances + 1e-12)
    signs = np.where(target.loss.observed(target.values), -1, 1)
    extras = np.linspace(0, 1 - weight, 5)
    against = (signs * (log_odds + extra * additive) for extra in extras)
    losses = np.array([np.sum(np.logaddexp(0, each) * row_weights, axis=1) for each in against])
    losses[0] -= _PENALTY_OF_A_WEIGHT
    return weight + extras[losses.argmin(axis=0)]


def _newton_step(
    weights: NDArray[np.float64], gradient: NDArray[np.float64], hessian: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The step to the least of the quadratic, at which the weights a and b are not negative."""
    step: NDArray[Any] = np.linalg.solve(hessian, -gradient)
    if np.all((weights + step)[:BASELINE] >= 0):
        return step
    allowed: list[NDArray[Any]] = []
    for at_zero in [TREES], [ADDITIVE], [TREES, ADDITIVE]:
        system, right = hessian.copy(), -gradient
        system[at_zero], right[at_zero] = np.eye(len(weights))[at_zero], -weights[at_zero]
        step = np.linalg.solve(system, right)
        step[at_zero] = -weights[at_zero]  # exactly, as constraints need
        if np.all((weights + step)[:BASELINE] >= 0):
            allowed.append(step)
    return min(allowed, key=lambda step: gradient @ step + step @ hessian @ step / 2)
