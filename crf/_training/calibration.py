"""Weigh the trees against the main effects, on rows that neither saw."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.targets import Target

# Few pilot trees are noisier than a forest, and would ask for too much smoothing. The loss of 8 is
# carried on, by this many times its fall from the loss of 4, to about that of 100.
_EXTRAPOLATION = 0.9
_RIDGE = 2.0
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

    def _evaluate(
        self, at: NDArray[np.float64]
    ) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
        scores = np.einsum("f,fskn->skn", at.astype(np.float32), self.features)
        scores += self.offsets[:, None]
        losses, errors, curvature = (
            self._classes(scores) if self.target.n_classes else self._numbers(scores)
        )
        totals: Any = np.sum(losses * self.weights, axis=1, dtype=np.float64) + 1e-3
        slopes = np.einsum("fskn,skn->sf", self.features, errors * self.weights).astype(np.float64)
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

    def _numbers(self, scores: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
        errors, features = scores - self.target.values, self.features[:, 0, 0]
        curvature = np.einsum("fn,gn->fg", features * self.weights, features)
        return errors[:, 0] ** 2 / 2, errors, curvature

    def _classes(self, scores: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
        labels, rows = self.target.values, np.arange(len(self.target))
        if self.target.n_classes == 2:  # one score, the second class's log-odds
            signs = (1 - 2 * labels).astype(np.float32)
            against = signs * scores[:, 0]
            odds = np.exp(np.clip(against, -30, 30))
            wrong, features = odds / (1 + odds), self.features[:, 0, 0]
            curvature = np.einsum(
                "fn,gn->fg", features * (self.weights * wrong[0] * (1 - wrong[0])), features
            )
            return np.log1p(odds) + np.maximum(against - 30, 0), (signs * wrong)[:, None], curvature
        scores -= scores.max(axis=1, keepdims=True)
        chances = np.exp(np.maximum(scores, -40))
        totals = chances.sum(axis=1)
        chances /= totals[:, None]
        features = self.features[:, 0]
        features = features - np.einsum("fkn,kn->fn", features, chances[0])[:, None]
        curvature = np.einsum("fkn,gkn->fg", features * (chances[0] * self.weights), features)
        chances[:, labels, rows] -= 1
        return np.log(totals) - scores[:, labels, rows], chances, curvature
