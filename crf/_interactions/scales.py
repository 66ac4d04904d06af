"""Other scales for the target, on which an interaction may vanish.

Causes that multiply interact in the target's units, and add up in its logarithm. Likewise the
causes of a rating may add up on a hidden scale (`ordinal.py`). Each scale is fitted on the null
model's own design.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._data.targets import MANY_VALUES
from .._losses import Cumulative, Loss, Poisson
from .design import Matrix
from .null import Null
from .ordinal import in_order, regress
from .regression import Contrast, Regression

LOG_SCALE, ORDINAL_SCALE = "the log scale", "the ordinal scale"

# Amounts are given this mean, so that they vary more than counts would, whatever their units.
_LARGE_MEAN = 1e6
_MOST_NEGATIVE = 0.1  # of the total. Refunds and noise may be negative, as long as no mean is.


def better_scales(null: Null) -> Iterator[tuple[str, Regression]]:
    """The scales on which the main effects fit better than on the target's own, with those fits."""
    study, y = null.study, null.study.ordered_values()
    if y is None or study.task == "count" or study.is_ordinal:
        return
    own, values = null.fits[0], np.unique(y)
    contrast = Contrast(Loss(), y, np.zeros(len(y)), study.weights, study.frequency, study.groups)

    def beats_the_units(means: Matrix) -> bool:
        assert study.scale is not None
        return bool(own.sizes @ (study.scale.standard(means) - own.contrast.y) ** 2 < own.deviance)

    if study.scale and own.sizes @ np.maximum(-y, 0) < _MOST_NEGATIVE * own.sizes @ y:
        unit = np.average(y, weights=own.sizes) / _LARGE_MEAN
        start = np.full(len(y), np.log(_LARGE_MEAN))
        linked = replace(contrast, loss=Poisson(), y=y / unit, offsets=start)
        fit = Regression(linked, null.design, warns=False)  # it runs off where a mean is negative
        if beats_the_units(np.exp(fit.scores.clip(max=100)) * unit):
            yield LOG_SCALE, _on_the_logarithm(fit) or fit
    if 2 < len(values) <= MANY_VALUES:
        fit = regress(in_order(contrast, y), null.design)
        assert isinstance(fit.contrast.loss, Cumulative)
        if study.scale:
            is_better = beats_the_units(values @ fit.contrast.loss.chances(fit.scores))
        else:
            is_better = _aic(fit) + 2 * len(values) < sum(map(_aic, null.fits))
        if is_better:
            yield ORDINAL_SCALE, fit


def _on_the_logarithm(linked: Regression) -> Regression | None:
    """A linear model of log y, if the noise multiplies too, by the normal likelihood of y.

    The log link would then listen mostly to the largest targets, and miss a pair that is not gone.
    """
    contrast = linked.contrast
    if contrast.y.min() <= 0:
        return None
    fit = Regression(replace(contrast, loss=Loss(), y=np.log(contrast.y)), linked.design)
    ratio = np.average(2 * fit.contrast.y - linked.scores, weights=fit.sizes)  # of y**2 to the mean
    return fit if np.log(fit.pearson) + ratio < np.log(linked.pearson) else None


def _aic(fit: Regression) -> float:
    return fit.unpenalised_deviance + 2 * (fit.n_rows - fit.df)
