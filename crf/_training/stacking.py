"""Weigh the trees against the additive model, on rows that neither saw (Wolpert, 1992).

This is a regression of the target on four predictors, under the target's own likelihood:

    score = offset + a * trees + b * additive model + c * baseline + d * tilt

The baseline is the trees' shrunk mean of the additive model. A negative c takes out what both
would count. The tilt moves a single score, or sharpens the class priors of several. The weights
a and b are never negative, and a ridge pulls all four towards their usual values.

A few validation trees are noisier than a forest, and would ask for too much shrinkage. So the
loss that is minimised is extrapolated to a large forest, from that of all 8 trees and of each 4:

    L = L8 * (L8 / L4) ** 0.9

As a ratio it cannot run off below zero, as a difference would. Under a log link L is L8 itself,
because there one row can make L4 as large as one likes.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .._data.targets import Target

# A forest's excess loss falls as 1 / trees, so that from 8 to 100 is 0.92 of that from 4 to 8.
_EXTRAPOLATION = 0.9
_RIDGE = 2.0  # less lets few held-out rows mislead, and more ignores them
_CLOSE_ENOUGH = 0.05  # in log-likelihood; less costs more steps

# The places of the predictors and of their weights.
TREES, ADDITIVE, BASELINE, TILT = range(4)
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

    def fit(self) -> tuple[float, NDArray[np.float64]]:
        """The least loss, and the weights that give it."""
        # The predictors are nearly collinear. In coordinates that make the Hessian at the start
        # an identity, the optimiser's first step is Newton's, and it needs only one or two more.
        start = USUAL_WEIGHTS
        scores = self.scores(start)[:, 0]
        hessian = self.target.loss.hessian(scores, self.predictors[:, 0], self.row_weights)
        sizes, directions = np.linalg.eigh(hessian.astype(np.float64))
        axes = directions / np.sqrt(np.maximum(sizes, 0) + _RIDGE)

        def objective(steps: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            loss, gradient = self._loss_and_gradient(start + axes @ steps)
            return loss, gradient @ axes

        not_negative = {
            "type": "ineq",
            "fun": lambda steps: (start + axes @ steps)[:BASELINE],
            "jac": lambda steps: axes[:BASELINE],
        }
        found = minimize(
            objective,
            np.zeros(len(start)),
            jac=True,
            method="SLSQP",
            constraints=not_negative,
            tol=_CLOSE_ENOUGH,
        )
        weights = start + axes @ found.x
        weights[:BASELINE] = np.maximum(weights[:BASELINE], 0)  # exactly, as constraints need
        return float(found.fun), weights

    def scores(self, weights: NDArray[np.float64]) -> NDArray[np.float32]:
        """Of shape (scores, 3, rows): with all trees, and with each half."""
        scores = np.einsum("f,fskn->ksn", weights.astype(np.float32), self.predictors)
        return scores + self.offsets[:, None, None]

    def _loss_and_gradient(self, weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        y, scores = self.target.values, self.scores(weights)
        losses = self.target.loss.losses(y, scores) * self.row_weights
        by_row = self.target.loss.derivatives(y[None], scores)[0] * self.row_weights
        totals = losses.sum(axis=1, dtype=np.float64) + 1e-3
        gradients = np.einsum("fskn,ksn->sf", self.predictors, by_row).astype(np.float64)

        whole, half = totals[0], totals[1:].mean()
        power = 0 if self.target.loss.has_log_link else _EXTRAPOLATION
        loss = whole * (whole / half) ** power
        of_whole, of_half = gradients[0] / whole, gradients[1:].mean(axis=0) / half
        gradient = loss * (of_whole + power * (of_whole - of_half))
        away = weights - USUAL_WEIGHTS
        return loss + _RIDGE * away @ away / 2, gradient + _RIDGE * away
