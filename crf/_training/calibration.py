"""Weigh the trees against the main effects, on rows that neither saw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.targets import Target

# Few pilot trees are noisier than a forest, and would ask for too much smoothing. The loss of 8 is
# carried on, by this many times its fall from the loss of 4, to about that of 100.
_EXTRAPOLATION = 0.9
_RIDGE = 2.0  # towards the usual weights; less lets few held-out rows mislead
_STEPS = 12
_CLOSE_ENOUGH = 0.05  # in log-likelihood

# The places of the features and their weights.
TREES, EFFECTS, BASELINES, TILT = range(4)
USUAL_WEIGHTS = np.array([0.8, 0.3, 0.0, 0.0])


@dataclass
class Calibration:
    """A regression of the target on four features, each with a value for every output and row.

    `features` is (4, 3, outputs, rows). Its second axis has all pilot trees, and then each half.
    """

    features: NDArray[np.float32]
    offsets: NDArray[np.float32]  # per output
    target: Target
    weights: NDArray[np.float32]

    def fit(self, start: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """The least loss and its weights, by Newton's method. The first two are not negative."""
        weights = start
        loss, slope, curvature = self._evaluate(weights)
        for _ in range(_STEPS):
            free = np.ones(len(weights), bool)
            free[:BASELINES] = (weights > 0)[:BASELINES] | (slope < 0)[:BASELINES]
            step = np.zeros(len(weights))
            step[free] = np.linalg.solve(curvature[np.ix_(free, free)], -slope[free])
            if -slope @ step < 2 * _CLOSE_ENOUGH:
                break
            for _ in range(_STEPS):
                tried = weights + step
                tried[:BASELINES] = np.maximum(tried[:BASELINES], 0)
                if (found := self._evaluate(tried))[0] < loss:
                    break
                step /= 3
            else:
                break
            weights, (loss, slope, curvature) = tried, found
        return loss, weights

    def scores(self, at: NDArray[np.float64]) -> NDArray[np.float32]:
        """Of shape (outputs, 3, rows)."""
        scores = np.einsum("f,fskn->ksn", at.astype(np.float32), self.features)
        return scores + self.offsets[:, None, None]

    def _evaluate(
        self, at: NDArray[np.float64]
    ) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
        y, loss_function = self.target.values, self.target.loss
        scores = self.scores(at)
        gradients = loss_function.derivatives(y[None], scores)[0] * self.weights
        curvature = loss_function.curvature(scores[:, 0], self.features[:, 0], self.weights)
        totals = (loss_function.losses(y, scores) * self.weights).sum(1, np.float64) + 1e-3
        slopes = np.einsum("fskn,ksn->sf", self.features, gradients).astype(np.float64)
        # Extrapolated as a ratio, which cannot run off below zero as a difference would.
        whole, half = totals[0], totals[1:].mean()
        loss = whole * (whole / half) ** _EXTRAPOLATION
        slope = (1 + _EXTRAPOLATION) * slopes[0] / whole - _EXTRAPOLATION * slopes[1:].mean(
            axis=0
        ) / half
        away = at - USUAL_WEIGHTS
        return (
            loss + _RIDGE * away @ away / 2,
            loss * slope + _RIDGE * away,
            curvature * loss / whole + _RIDGE * np.eye(len(at)),
        )
