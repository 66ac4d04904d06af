"""The likelihood of each kind of target. Every part of the library takes it from here.

A *score* is a value on the link's scale. Arrays of scores have the outputs on their first axis,
and `y` broadcasts against the rest. Every link of a forest is canonical, so the gradient is the
mean less the observation, and the Hessian is the variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Floats = NDArray[Any]

_MOST_SCORE = 30.0  # so that float32 can hold the exponential, and its square


def _exp(scores: Floats) -> Floats:
    return np.exp(np.clip(scores, -_MOST_SCORE, _MOST_SCORE))


@dataclass(frozen=True)
class Loss:
    """Squared error, and the base of the others."""

    n_classes: int = 0

    name: ClassVar[str] = "squared_error"
    scale: ClassVar[str] = "prediction"  # what the scores are
    has_dispersion: ClassVar[bool] = True  # the variance is known only up to a factor
    is_linear: ClassVar[bool] = True
    has_log_link: ClassVar[bool] = False

    @property
    def n_scores(self) -> int:
        return 1

    def observed(self, y: Floats) -> Floats:
        """The target in the form of the means."""
        return y[None]

    def means(self, scores: Floats) -> Floats:
        return scores

    def link(self, means: Floats) -> Floats:
        return means

    def variances(self, means: Floats) -> Floats:
        return np.ones_like(means)

    def losses(self, y: Floats, scores: Floats) -> Floats:
        """Each row's negative log-likelihood, less that of a perfect fit."""
        return (scores[0] - y) ** 2 / 2

    def baseline(self, y: Floats, weights: Floats) -> NDArray[np.float64]:
        """The scores of the best constant."""
        return self.link(np.average(self.observed(y), axis=1, weights=weights.astype(np.float64)))

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The loss's gradient and Hessian in each score."""
        means = self.means(scores)
        return means - self.observed(y), self.variances(means)

    def odds(self, scores: Floats) -> Floats:
        """With several scores, each one's chance is its share of their total odds."""
        return _exp(scores)

    def hessian(self, scores: Floats, features: Floats, weights: Floats) -> Floats:
        """The second derivatives in the coefficients of `features`: (features, scores, rows)."""
        rows = features[:, 0]
        return (rows * (weights * self.variances(self.means(scores))[0])) @ rows.T

    def outputs(self, scores: Floats) -> Floats:
        """A model's predictions from its scores. Here rows come first, and then every class."""
        return self.means(scores)


@dataclass(frozen=True)
class Poisson(Loss):
    name = "poisson"
    scale = "log-prediction"
    has_log_link = True
    is_linear = False

    def means(self, scores: Floats) -> Floats:
        return _exp(scores)

    def link(self, means: Floats) -> Floats:
        return np.log(np.maximum(means, 1e-30))

    def variances(self, means: Floats) -> Floats:
        return means

    def losses(self, y: Floats, scores: Floats) -> Floats:
        return self.means(scores[0]) - y + y * (self.link(y) - scores[0])


@dataclass(frozen=True)
class Multinomial(Loss):
    """A score for each class."""

    name = "log_loss"
    scale = "log-odds"
    has_dispersion = False
    is_linear = False

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def observed(self, y: Floats) -> Floats:
        return np.equal.outer(np.arange(self.n_classes)[-self.n_scores :], y)

    def means(self, scores: Floats) -> Floats:
        odds = np.exp(np.maximum(scores - scores.max(axis=0), -2 * _MOST_SCORE))
        odds /= odds.sum(axis=0)
        return odds

    def link(self, means: Floats) -> Floats:
        return np.log(means + 1e-30)

    def variances(self, means: Floats) -> Floats:
        return means * (1 - means)

    def losses(self, y: Floats, scores: Floats) -> Floats:
        own = np.broadcast_to(y, scores.shape[1:])[None]
        return -np.log(np.take_along_axis(self.means(scores), own, axis=0)[0])

    def baseline(self, y: Floats, weights: Floats) -> NDArray[np.float64]:
        totals = np.bincount(y, weights, self.n_classes)
        return self.link(totals[-self.n_scores :] / totals.sum())

    def hessian(self, scores: Floats, features: Floats, weights: Floats) -> Floats:
        means = self.means(scores)
        centred = features - np.einsum("fkn,kn->fn", features, means)[:, None]
        return np.einsum("fkn,gkn->fg", centred * (means * weights), centred)

    def outputs(self, scores: Floats) -> Floats:
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


@dataclass(frozen=True)
class Binomial(Multinomial):
    """Two classes need one score: the second's log-odds."""

    hessian = Loss.hessian

    @property
    def n_scores(self) -> int:
        return 1

    def means(self, scores: Floats) -> Floats:
        return 1 / (1 + _exp(-scores))

    def link(self, means: Floats) -> Floats:
        return np.log(means + 1e-30) - np.log(1 - means + 1e-30)

    def losses(self, y: Floats, scores: Floats) -> Floats:
        against = (1 - 2 * y).astype(scores.dtype) * scores[0]
        return np.log(1 + np.exp(-np.minimum(np.abs(against), _MOST_SCORE))) + against.clip(0)

    def outputs(self, scores: Floats) -> Floats:
        # Each step of this form is monotonic in floating point, which constraints rely on.
        against = np.clip(scores[:, ::-1] - scores, -700, 700)
        return 1 / (1 + np.exp(against))


@dataclass(frozen=True)
class Cumulative(Loss):
    """Ordered classes, for the interaction test: the chance that y is at most its k-th value is
    expit(cuts[k] - score)."""

    cuts: tuple[float, ...] = ()

    scale = "cumulative log-odds"
    has_dispersion = False
    is_linear = False

    def chances(self, scores: Floats) -> Floats:
        """Of shape (values, rows)."""
        return np.diff(expit(np.array([-np.inf, *self.cuts, np.inf])[:, None] - scores), axis=0)

    def _up_to(self, y: Floats, scores: Floats) -> Floats:
        return expit(np.array([-np.inf, *self.cuts, np.inf])[y.astype(int) + 1] - scores)

    def losses(self, y: Floats, scores: Floats) -> Floats:
        return -np.log(self._up_to(y, scores[0]) - self._up_to(y - 1, scores[0]) + 1e-300)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The link is not canonical, so the Hessian is the gradient's expected square."""
        variances = (1 - np.sum(self.chances(scores) ** 3, axis=0, keepdims=True)) / 3
        return 1 - self._up_to(y, scores) - self._up_to(y - 1, scores), variances + 1e-12


NUMBER_LOSSES = {each.name: each for each in (Loss(), Poisson())}


def class_loss(n_classes: int) -> Loss:
    return Binomial(2) if n_classes == 2 else Multinomial(n_classes)
