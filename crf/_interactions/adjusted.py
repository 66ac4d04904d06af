"""Each cell's departure from its row's and its column's effects, adjusted for all other columns.

The null model is fitted again with a coefficient for each cell. The departures are what is left of
those after a least-squares fit of row and column effects, weighted by the cells' rows. They are
linear in the residuals, which gives their variances.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from .design import Design, Matrix, beyond_margins
from .full import have_one_variance
from .ordinal import gains_by_the_cuts
from .regression import PRIOR, Contrast, Regression
from .variance import ScoreVariance, blend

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
    beyond = beyond_margins(places, Design.of_codes(cells).sums(fit.sizes))
    contrasts = np.hstack([np.zeros((n_cells, main.width)), beyond])

    # Each departure is a sum of the residuals, with these coefficients on the design.
    influence = contrasts @ fit.basis @ fit.basis.T
    variances, df = variances_of(fit, cells, influence)
    reach = stdtrit(df, 0.975) * np.sqrt(np.maximum(variances, 0))
    gram = design.cross(design, [fit.hessians])[0] + np.diag(fit.ridge)
    is_known = np.abs(influence @ gram - contrasts).max(axis=1) < _UNKNOWABLE
    values = np.where(is_known & (beyond.diagonal() > 1e-9), contrasts @ fit.coefficients, np.nan)
    return np.array([values, values - reach, values + reach])


def variances_of(
    fit: Regression, cells: NDArray[np.intp], influence: Matrix
) -> tuple[Matrix, Matrix | float]:
    """The variances of some sums of residuals, and the degrees of freedom of their t intervals."""
    contrast, loss, variance = fit.contrast, fit.contrast.loss, ScoreVariance(fit)
    by_the_model, observed, expected = (
        np.sum(influence @ each * influence, axis=1)
        for each in variance.cross(fit.design, fit.design)
    )
    gains = gains_by_the_cuts(fit, influence)
    by_the_model, observed, expected = gains * by_the_model, gains * observed, gains * expected
    df = fit.df
    if df < 0.5:  # no rows are left to show the noise, which only a link's model knows by itself
        df = np.nan if loss.is_linear else np.inf
    dispersion = fit.pearson / df if loss.has_dispersion else 1.0
    if not loss.is_linear:
        dispersion = max(dispersion, 1.0)
        # A pure cell has no residuals to show how little is known of it.
        if contrast.is_simple_sample or not loss.has_dispersion:
            observed = np.maximum(observed, by_the_model)

    if variance.clusters:  # Satterthwaite's, from what each cluster is expected to add
        together = (variance.by_cluster(fit.design)[1] @ influence.T) ** 2
        by_row = (variance.expected * fit.design.times(each) ** 2 for each in influence)
        apart = np.column_stack(list(map(variance.clusters.sums, by_row)))
        parts = (1 - variance.correlation) * apart + variance.correlation * together
        n_clusters = parts.sum(axis=0) ** 2 / (np.sum(parts**2, axis=0) + 1e-300)
        blended = blend(dispersion * expected, observed)
        return np.maximum(observed, blended), np.maximum(n_clusters - 1, 1)
    counts = np.bincount(cells, contrast.frequency)
    is_small = (
        counts.min() < 30 and loss.is_linear and have_one_variance(fit, cells, not np.ptp(counts))
    )
    if contrast.is_simple_sample and (is_small or not fit.has_own_variance):
        return by_the_model * dispersion, df if loss.has_dispersion else np.inf
    if counts.min() == 1:  # a lone row has no residual, and borrows the model's variance
        return np.maximum(observed, expected * dispersion), df
    return observed, df
