"""The variance of a score: a sum of a fitted model's residuals r, each times a known z.

Only clusters are independent, and without groups a row is its own. The variance is taken twice.

    observed   V = sum over clusters of (sum of z r)^2, the sandwich (Liang and Zeger, 1986)
    expected   V = sum of z^2 v, with the model's variances v and one correlation within clusters

A fitted residual is too small, since the model has followed part of its noise. So each cluster's
mean residual is divided by sqrt(1 - h), where h is the leverage of that mean. For single rows this
is the HC2 estimator (MacKinnon and White, 1985). Where the columns are constant within a cluster it
is CR2 (Bell and McCaffrey, 2002). What varies within clusters has one such factor for all.

The observed variance assumes least, but it fails when the few clusters of a cell happen to agree.
The expected one guards it there.
"""

from __future__ import annotations

import numpy as np

from .design import Design, Matrix
from .regression import Regression

_LEAST_LEFT = 0.1  # of 1 - h. A residual that the fit has all but erased would be only rounding.
_ROWS_PER_COEFFICIENT = 100  # with more, the mean leverage serves every row, and saves time


def blend(expected: Matrix, observed: Matrix) -> Matrix:
    """With this variance, a score statistic agrees with the deviance to the third order."""
    return (2 * expected + observed) / 3


class ScoreVariance:
    """`observed` and `expected` are each row's own part of the two variances."""

    def __init__(self, fit: Regression) -> None:
        self.fit, contrast = fit, fit.contrast
        self.expected = fit.hessians * contrast.weights
        if contrast.loss.has_log_link:
            # By the mean alone, one event where next to none is expected would be overwhelming.
            self.expected = fit.sizes * contrast.weights * blend(fit.variances, np.abs(contrast.y))
        self.observed = fit.sizes * contrast.weights * fit.squares * _row_gains(fit)
        self.dispersion = float(self.observed.sum() / self.expected.sum())
        self.clusters = None if contrast.groups is None else Design.of_codes(contrast.groups)
        if self.clusters:
            self.n_clusters = int(np.count_nonzero(self.clusters.sums(fit.sizes)))
            deviations = np.sqrt(self.expected * contrast.frequency)
            residuals = _unbiased_residuals(fit, self.clusters)
            self._by_row = [residuals, deviations]
            self._of_null = self.clusters.cross(fit.design, self._by_row)
            # Products of different rows of one cluster: as they are, and if they were all equal.
            products = np.sum(self.clusters.sums(residuals) ** 2) - self.observed.sum()
            if_equal = np.sum(self.clusters.sums(deviations) ** 2) - self.expected.sum()
            self.correlation = np.clip(products / (self.dispersion * if_equal + 1e-300), 0, 1)

    def cross(self, left: Design, right: Design) -> list[Matrix]:
        """Between two designs' scores: the information, and the observed and expected covariance.

        The expected one is for a dispersion of 1.
        """
        hessians = self.fit.hessians
        if self.clusters:
            information, apart = left.cross(right, [hessians, self.expected])
            sums = zip(self.by_cluster(left), self.by_cluster(right), strict=True)
            observed, together = (of_left.T @ of_right for of_left, of_right in sums)
            expected = (1 - self.correlation) * apart + self.correlation * together
            return [information, observed, expected]
        if self.fit.contrast.is_simple_sample and not self.fit.contrast.loss.has_log_link:
            information, observed = left.cross(right, [hessians, self.observed])
            return [information, observed, information]
        return left.cross(right, [hessians, self.observed, self.expected])

    def by_cluster(self, design: Design) -> list[Matrix]:
        """Of shape (clusters, columns): the sums of z r, and of z times the model's deviation."""
        assert self.clusters is not None
        if design is self.fit.design:
            return self._of_null
        return self.clusters.cross(design, self._by_row)


def _row_gains(fit: Regression) -> Matrix | float:
    """What each squared residual is multiplied by: 1 / (1 - h)."""
    if _power(fit) == 1 and fit.n_rows > _ROWS_PER_COEFFICIENT * (fit.n_rows - fit.df):
        return fit.n_rows / fit.df
    leverages = fit.design.lengths(fit.basis) * fit.contrast.weights * fit.variances
    return np.maximum(1 - leverages, _LEAST_LEFT) ** -_power(fit)


def _power(fit: Regression) -> int:
    """Of 1 - h. The largest of overdispersed counts are the noisiest, and the fit follows them most
    closely. So they get HC3, or CR3."""
    return 2 if fit.has_own_variance and not fit.contrast.loss.is_linear else 1


def _unbiased_residuals(fit: Regression, clusters: Design) -> Matrix:
    """Enlarge the clusters' means and the rest apart, as the two strata of a split plot."""
    sizes = clusters.sums(fit.hessians) + 1e-300
    directions = clusters.cross(fit.design, [fit.hessians])[0] @ fit.basis
    leverages = np.sum(directions**2, axis=1) / sizes
    means = clusters.sums(fit.residuals) / sizes
    within = fit.residuals - fit.hessians * clusters.times(means)
    df_within = max(fit.n_rows - np.sum(sizes > 1e-299), 1)
    leverage_within = (fit.n_rows - fit.df - leverages.sum()) / df_within
    means /= np.maximum(1 - leverages, _LEAST_LEFT) ** (_power(fit) / 2)
    within /= np.sqrt(max(1 - leverage_within, _LEAST_LEFT))
    return within + fit.hessians * clusters.times(means)
