"""Make a regressor's predictions add up to its targets, over the training rows.

The held-out rows that set the intercept are too few to pin down a heavy tail's mean, and clipping
to the targets' range moves it too.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from .._data.table import Table
from .._losses import Floats
from .._model.model import Model
from .blocks import additive_scores
from .leaves import move_mean
from .rows import TrainingSet
from .sampling import draw_rows

_CLOSE_ENOUGH = 1e-5  # of the target's standard deviation, or of its mean under a log link
# Leaves are left unshrunk for the sake of small or exact targets, which any shift would spoil. More
# spares them oftener, and lets the total stray.
_CLOSE_IF_UNSHRUNK = 1e-3
# A large table's total is estimated, with at most this standard error in the same units. A smaller
# first sample would be quicker, and oftener miss a heavy tail.
_MOST_ERROR, _FIRST_SAMPLE = 5e-4, 2**16
_LONGEST_SHIFT = 60.0  # on the link's scale: enough to take every prediction to a bound


def match_total(model: Model, data: TrainingSet) -> None:
    """Set the correction to the intercept or, with plain leaves, move the leaves themselves."""
    scale = model.target_scale
    assert scale is not None
    if model.stacking:
        model.stacking = replace(model.stacking, correction=0.0)
    low, high = scale.standard(np.array([scale.low, scale.high]))
    weights = data.weights / data.weights.sum(dtype=float)
    wanted = float(np.sum(weights * data.target.values))
    scores, weights = _estimated(model, data, weights) or (
        _scores(model, data.table, data),
        weights,
    )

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


def _scores(model: Model, table: Table, data: TrainingSet) -> Floats:
    return model.fill(np.empty((table.shape[0], 1)), model.scores, table, data.n_jobs)[:, 0]


def _estimated(model: Model, data: TrainingSet, weights: Floats) -> tuple[Floats, Floats] | None:
    """Scores and weights that give a large table's total closely; None if a sample cannot.

    It is the difference estimator, with the additive model as the control: all rows by that, plus
    a sample of the rows by the whole model, less that sample by the control.
    """
    if not (model.stacking and model.additive) or len(weights) < 2 * _FIRST_SAMPLE:
        return None
    control, n_rows = additive_scores(model.additive, data) + model.stacking.bias, _FIRST_SAMPLE
    while 2 * n_rows <= len(weights):
        rows, factors = draw_rows(weights, n_rows)
        exact, sampled = _scores(model, data.table.take(rows), data), weights[rows] * factors
        sampled /= sampled.sum()
        differences = model.loss.means(exact) - model.loss.means(control[rows])
        error = np.linalg.norm(sampled * (differences - sampled @ differences))
        if error <= _MOST_ERROR:
            scores = np.concatenate([control, exact, control[rows]])
            return scores, np.concatenate([weights, sampled, -sampled])
        n_rows = int(1.2 * n_rows * (error / _MOST_ERROR) ** 2)  # a fifth to spare
    return None
