"""Other scales for the target, on which an interaction may vanish.

Causes that multiply interact in the target's units, and add up in its logarithm. Likewise the
causes of a rating may add up on a hidden scale that the rating cuts into steps, which is the
proportional odds model (McCullagh, 1980). Each scale is fitted on the null model's own design.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from .._data.targets import MANY_VALUES
from .._losses import Binomial, Floats, Loss, Poisson
from .design import Design, Matrix
from .null import Null
from .regression import Contrast, Regression

LOG_SCALE, ORDINAL_SCALE = "the log scale", "the ordinal scale"

# Amounts are given this mean, so that they vary more than counts would, whatever their units.
_LARGE_MEAN = 1e6
_MOST_NEGATIVE = 0.1  # of the total. Refunds and noise may be negative, as long as no mean is.
_ROUNDS = 3  # of fitting the cuts and the effects in turn; more change little, and cost a fit each


@dataclass(frozen=True)
class Cumulative(Loss):
    """The chance that y is at most its k-th value is expit(cuts[k] - score)."""

    cuts: tuple[float, ...] = ()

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


def better_scales(null: Null) -> Iterator[tuple[str, Regression]]:
    """The scales on which the main effects fit better than on the target's own, with those fits."""
    study, y = null.study, null.study.ordered_values()
    if y is None or study.task == "count":
        return
    own, values = null.fits[0], np.unique(y)
    contrast = Contrast(Loss(), y, np.zeros(len(y)), study.weights, study.frequency, study.groups)

    def beats_the_units(means: Matrix) -> bool:
        assert study.scale is not None
        return bool(own.sizes @ (study.scale.standard(means) - own.contrast.y) ** 2 < own.deviance)

    if study.scale and own.sizes @ np.maximum(-y, 0) < _MOST_NEGATIVE * own.sizes @ y:
        unit = np.average(y, weights=own.sizes) / _LARGE_MEAN
        start = np.full(len(y), np.log(_LARGE_MEAN))
        fit = Regression(replace(contrast, loss=Poisson(), y=y / unit, offsets=start), null.design)
        if beats_the_units(np.exp(fit.scores) * unit):
            yield LOG_SCALE, fit
    if 2 < len(values) <= MANY_VALUES:
        places: Floats = np.searchsorted(values, y)
        fit, loss = _fit_cumulative(replace(contrast, y=places), null.design)
        if study.scale:
            is_better = beats_the_units(values @ loss.chances(fit.scores))
        else:
            is_better = _aic(fit) + 2 * len(values) < sum(map(_aic, null.fits))
        if is_better:
            yield ORDINAL_SCALE, fit


def _aic(fit: Regression) -> float:
    return fit.unpenalised_deviance + 2 * (fit.n_rows - fit.df)


def _fit_cumulative(contrast: Contrast, design: Design) -> tuple[Regression, Cumulative]:
    """`contrast.y` numbers the values from 0."""
    totals = np.cumsum(np.bincount(contrast.y, contrast.weights * contrast.frequency))
    cuts, scores = logit(totals[:-1] / totals[-1]), contrast.offsets
    for _ in range(_ROUNDS):
        if scores.any():
            cuts, scores = _fit_cuts(contrast, cuts, scores)
        loss = Cumulative(cuts=tuple(np.sort(cuts)))
        fit = Regression(replace(contrast, loss=loss, offsets=scores), design)
        scores = fit.scores
    return fit, loss


def _fit_cuts(contrast: Contrast, cuts: Matrix, scores: Matrix) -> tuple[Matrix, Matrix]:
    """Better cuts, and the scores to their scale: one logistic regression of "y > k" for all k."""
    k, rows = np.indices((len(cuts), len(scores))).reshape(2, -1)
    above, offsets = (contrast.y[rows] > k).astype(float), scores[rows] - cuts[k]
    sizes = contrast.weights[rows], contrast.frequency[rows]
    design = Design.join([Design.of_codes(k), Design.of_codes(0 * k, scores[rows])])
    steps = Regression(Contrast(Binomial(2), above, offsets, *sizes, None), design).coefficients
    return cuts - steps[:-1], scores * (1 + steps[-1])
