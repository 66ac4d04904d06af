"""Make a regressor's predictions add up to its targets, over the training rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._model.model import Model
from .._parallel import for_row_blocks
from .problem import Problem

_STEPS = 20
_CLOSE_ENOUGH = 1e-4  # of the target's standard deviation, or of its mean under a log link
# Under a log link, trees that remember their rows overshoot the training total, and the correction
# would take as much from every new row. A smaller limit trades some deviance for truer totals.
_MOST_OVERSHOOT = 0.05
_AMOUNTS_AFTER_AN_OVERSHOOT = (30, 300, 3000, 30_000)


def amount_to_retry(model: Model) -> float | None:
    """More smoothing, if the model's totals cannot be right on both its own rows and new ones."""
    smoothing = model.smoothing
    if model.loss.is_linear or smoothing is None or smoothing.correction > -_MOST_OVERSHOOT:
        return None
    return next((each for each in _AMOUNTS_AFTER_AN_OVERSHOOT if each > smoothing.amount), None)


def match_total(model: Model, problem: Problem, n_jobs: int | None) -> None:
    """Set the correction to the bias.

    Held-out rows are too few to pin down a heavy tail's mean, and clipping moves it too.
    """
    scale, smoothing = model.target_scale, model.smoothing
    if scale is None or smoothing is None or (smoothing.is_plain and scale.loss.is_linear):
        return
    model.smoothing = smoothing = replace(smoothing, correction=0.0)
    scores, weights = (
        np.empty(len(problem.target)),
        problem.weights / problem.weights.sum(dtype=float),
    )

    def work(rows: slice) -> None:
        scores[rows] = model.scores(problem.table.take(rows))[:, 0]

    for_row_blocks(work, len(scores), model.block_rows(), n_jobs)
    low, high = scale.standard(np.array([scale.low, scale.high]))
    wanted, shift = np.sum(weights * problem.target.values), 0.0
    for _ in range(_STEPS):
        means = np.clip(scale.loss.means(scores + shift), low, high)
        step = float(scale.loss.link(wanted) - scale.loss.link(np.sum(weights * means)))
        if abs(step) < _CLOSE_ENOUGH:
            break
        shift += step
    smoothing.correction = shift
