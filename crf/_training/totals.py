"""Make a regressor's predictions add up to its targets, over the training rows.

The held-out rows that set the intercept are too few to pin down a heavy tail's mean, and clipping
to the targets' range moves it too.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from .._model.model import Model
from .leaves import move_mean
from .rows import TrainingSet

_CLOSE_ENOUGH = 1e-5  # of the target's standard deviation, or of its mean under a log link
# Leaves are left unshrunk for the sake of small or exact targets, which any shift would spoil. More
# spares them oftener, and lets the total stray.
_CLOSE_IF_UNSHRUNK = 1e-3
_LONGEST_SHIFT = 60.0  # on the link's scale: enough to take every prediction to a bound


def match_total(model: Model, data: TrainingSet) -> None:
    """Set the correction to the intercept or, with plain leaves, move the leaves themselves."""
    scale = model.target_scale
    assert scale is not None
    if model.stacking:
        model.stacking = replace(model.stacking, correction=0.0)
    scores = model.fill(np.empty((len(data.target), 1)), model.scores, data.table, data.n_jobs)[
        :, 0
    ]
    low, high = scale.standard(np.array([scale.low, scale.high]))
    weights = data.weights / data.weights.sum(dtype=float)
    wanted = float(np.sum(weights * data.target.values))

    def excess(shift: float) -> float:
        means = scale.loss.means(scores + shift) if model.stacking else scores
        return float(np.sum(weights * np.clip(means, low, high))) - wanted

    is_unshrunk = model.stacking and model.stacking.smallest_split and scale.loss.is_linear
    if abs(excess(0)) < (_CLOSE_IF_UNSHRUNK if is_unshrunk else _CLOSE_ENOUGH):
        return
    if model.stacking is None:
        values = model.forest.leaves.entries["value"]
        values[:] = move_mean(values, wanted + excess(0), wanted, low, high)
        return
    if excess(-_LONGEST_SHIFT) <= 0 <= excess(_LONGEST_SHIFT):
        shift = brentq(excess, -_LONGEST_SHIFT, _LONGEST_SHIFT, xtol=_CLOSE_ENOUGH / 10)
        model.stacking.correction = shift
