"""The proportional odds model of ordered classes (McCullagh, 1980).

The causes add up on a hidden scale, which the classes cut into steps. Given the cuts it is a
regression with one score. The cuts then take Fisher's scoring steps on the profile likelihood.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import logit

from .._losses import Cumulative
from .design import Design, Matrix
from .regression import CLOSE_ENOUGH, PRIOR, STEPS, Contrast, Regression


def in_order(contrast: Contrast, values: Matrix) -> Contrast:
    """The same rows with these ordered values as their outcome, and cuts that fit their shares."""
    places = np.unique(values, return_inverse=True)[1]
    totals = np.cumsum(np.bincount(places, contrast.weights * contrast.frequency))
    loss = Cumulative(cuts=tuple(logit(totals[:-1] / totals[-1])))
    return replace(contrast, loss=loss, y=places.astype(float), offsets=np.zeros(len(places)))


def regress(contrast: Contrast, design: Design, priors: Matrix | float = PRIOR) -> Regression:
    """A regression under any loss. If that has cuts, they are fitted too."""
    fit = Regression(contrast, design, priors)
    for _ in range(STEPS):
        if not isinstance(loss := fit.contrast.loss, Cumulative):
            break
        slopes, information, _ = _about_the_cuts(fit)
        step = np.append(0, np.linalg.lstsq(information, slopes)[0])
        if step[1:] @ slopes < CLOSE_ENOUGH**2:
            break
        step /= max(np.max(-2 * np.diff(step) / np.diff(loss.cuts)), 1)  # no gap loses over half
        contrast = replace(contrast, loss=replace(loss, cuts=tuple(loss.cuts + step)))
        fit = Regression(contrast, design, priors, fit.coefficients)
    return fit


def gains_by_the_cuts(fit: Regression, influence: Matrix) -> Matrix | float:
    """How many times larger some estimates' variances are, since the cuts were estimated too."""
    if not isinstance(fit.contrast.loss, Cumulative):
        return 1.0
    _, information, shared = _about_the_cuts(fit)
    in_the_basis = np.linalg.lstsq(fit.basis, influence.T)[0].T
    along = in_the_basis @ shared
    added = np.sum(along @ np.linalg.pinv(information) * along, axis=1)
    return 1 + added / (np.sum(in_the_basis**2, axis=1) + 1e-300)


def _about_the_cuts(fit: Regression) -> tuple[Matrix, Matrix, Matrix]:
    """The cuts' score and information beyond the coefficients', and what they share with those.

    The last is (columns of the fit's basis, cuts). The intercept stands for the first cut.
    """
    loss, y = fit.contrast.loss, fit.contrast.y
    assert isinstance(loss, Cumulative)
    chances = loss.chances(fit.scores) + 1e-100
    up_to = np.cumsum(chances, axis=0)[:-1]
    densities, k = up_to * (1 - up_to), np.arange(len(up_to))[:, None]
    slopes = (densities * ((y == k) / chances[:-1] - (y == k + 1) / chances[1:])) @ fit.sizes
    own = (densities**2 * (1 / chances[:-1] + 1 / chances[1:])) @ fit.sizes
    beside = -(densities[:-1] * densities[1:] / chances[1:-1]) @ fit.sizes
    information = np.diag(own) + np.diag(beside, 1) + np.diag(beside, -1)
    by_row = -densities * (chances[:-1] + chances[1:]) * fit.sizes
    shared = fit.basis.T @ np.column_stack([fit.design.sums(each) for each in by_row[1:]])
    return slopes[1:] - fit.slack @ shared, information[1:, 1:] - shared.T @ shared, shared
