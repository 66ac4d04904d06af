"""Each cell's departure from its row's and its column's effects, adjusted for all other columns.

The null model is fitted again with a coefficient for each cell. The departures are what is left of
those after a least-squares fit of row and column effects, weighted by the cells' rows. They are
linear in the residuals, which gives their variances.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from .design import Design, Matrix, whiten
from .full import have_one_variance
from .regression import PRIOR, Contrast, Regression

_CELL_PRIOR = 10.0  # wide, so that only a pure cell feels it
_UNKNOWABLE = 1e-4  # a departure that the design misses by more is confounded with a main effect


def departures(
    contrast: Contrast, main: Design, cells: NDArray[np.intp], places: tuple[NDArray[np.intp], ...]
) -> Matrix:
    """Of shape (3, cells): each departure, and the ends of its 95% interval; NaN if unknowable.

    `places` has each cell's row and column.
    """
    design, n_cells = Design.join([main, Design.of_codes(cells)]), len(places[0])
    fit = Regression(contrast, design, np.repeat([PRIOR, _CELL_PRIOR], [main.width, n_cells]))
    sizes = np.bincount(cells, fit.sizes)
    margins = np.hstack([np.equal.outer(each, np.unique(each)) for each in places]) * 1.0
    gram = margins.T * sizes @ margins
    margins = margins @ whiten(gram, gram.diagonal())
    beyond = np.eye(n_cells) - margins @ margins.T * sizes
    contrasts = np.hstack([np.zeros((n_cells, main.width)), beyond])

    # Each departure is a sum of the residuals, with these coefficients on the design.
    influence = contrasts @ fit.basis @ fit.basis.T
    variances, df = _variances(fit, cells, influence, np.sum(influence * contrasts, axis=1))
    reach = stdtrit(df, 0.975) * np.sqrt(np.maximum(variances, 0))
    gram = design.cross(design, [fit.hessians])[0] + np.diag(fit.ridge)
    is_known = np.abs(influence @ gram - contrasts).max(axis=1) < _UNKNOWABLE
    values = np.where(is_known & (beyond.diagonal() > 1e-9), contrasts @ fit.coefficients, np.nan)
    return np.array([values, values - reach, values + reach])


def _variances(
    fit: Regression, cells: NDArray[np.intp], influence: Matrix, by_the_model: Matrix
) -> tuple[Matrix, float]:
    """The departures' variances, and the degrees of freedom of their t intervals."""
    contrast, loss, design = fit.contrast, fit.contrast.loss, fit.design
    df = fit.df
    if df < 0.5:  # no rows are left to show the noise, which only a link's model knows by itself
        df = np.nan if loss.is_linear else np.inf
    dispersion = fit.pearson / df if loss.has_dispersion else 1.0
    floor = np.zeros(len(by_the_model))
    if not loss.is_linear:
        dispersion = max(dispersion, 1.0)
        if contrast.is_simple_sample or not loss.has_dispersion:
            floor = by_the_model  # a pure cell has no residuals to show how little is known of it
    if contrast.groups is not None:
        sums = Design.of_codes(contrast.groups).cross(design, [fit.residuals])[0] @ influence.T
        homes = np.unique(contrast.groups * len(influence) + cells) % len(influence)
        n_groups = np.bincount(homes)  # in each cell
        gain = n_groups / np.maximum(n_groups - 1, 1)
        return np.maximum(np.sum(sums**2, axis=0) * gain, floor), max(len(sums) - len(gain), 1)
    counts = np.bincount(cells, contrast.frequency)
    is_small = (
        counts.min() < 30 and loss.is_linear and have_one_variance(fit, cells, not np.ptp(counts))
    )
    if contrast.is_simple_sample and (is_small or not fit.has_own_variance):
        return by_the_model * dispersion, df if loss.has_dispersion else np.inf
    # A cell's own mean takes one of its rows; a lone row borrows the model's variance.
    gain = (counts / np.maximum(counts - 1, 1) * (1 - len(counts) / fit.n_rows))[cells]
    own = np.where(counts[cells] > 1, fit.observed * gain, fit.expected * dispersion)
    variances = np.sum(influence @ design.cross(design, [own])[0] * influence, axis=1)
    return np.maximum(variances, floor), df
