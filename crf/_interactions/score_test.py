"""Rao's score test of some patterns, beside a fitted null model (Rao, 1948).

Let X be the null model's design, r its residuals and W the diagonal of its Hessians. Let Z have a
column for each pattern, such as the indicator of a cell. First the null model is projected off:

    Z* = Z - X (X'WX)^-1 X'WZ

The score is then U = Z*'r, and the statistic U' V^-1 U has about a chi-square distribution, with a
degree of freedom for each independent pattern. V is the variance of U, from `variance.py`.

Z* is never built, since it has a row for each row of the table: only cross products of the sparse X
and Z are. A penalty on the null model keeps X'r from being 0, and what is left is `fit.slack`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from .design import Design, Matrix, whiten
from .patterns import Patterns
from .regression import Regression
from .variance import ScoreVariance, blend


@dataclass
class Statistics:
    """What one contrast's rows say of one set of patterns."""

    df: int
    squares: float  # the score statistic, if the model's variances hold and the dispersion is 1
    surplus: float  # the part of `squares` that noise does not explain
    observed: float  # the statistic under the observed variance
    expected: float  # under the model's
    blended: float  # under a third of the first and two thirds of the second
    residual_sum: float  # Pearson's statistic, less these patterns and the margins
    residual_df: float
    coefficients: Matrix  # of the main effects' design and then the pair's, after one step


class ScoreTest:
    """Holds the sums over one fitted contrast that the test of any pair needs."""

    def __init__(self, fit: Regression) -> None:
        self.fit, self.variance = fit, ScoreVariance(fit)
        # X'VX for each kind of variance, in the coordinates in which X'WX is an identity.
        grams = self.variance.cross(fit.design, fit.design)[1:]
        self.grams = [fit.basis.T @ gram @ fit.basis for gram in grams]

    def examine(self, patterns: Patterns, given: list[Patterns]) -> list[Statistics]:
        """One result for each of `patterns.tests`, beyond its margins and the `given` patterns."""
        fit, design = self.fit, Design.join([each.design for each in (patterns, *given)])
        # Z'WZ and Z'VZ; and then Z'WX and Z'VX, in the null model's coordinates.
        gram, *squares = self.variance.cross(design, design)
        shared, *mixed = (each @ fit.basis for each in self.variance.cross(design, fit.design))
        information = gram - shared @ shared.T  # Z*'WZ*
        score = design.sums(fit.residuals) - shared @ fit.slack  # Z*'r
        variances = []
        for own, across, main in zip(squares, mixed, self.grams, strict=True):
            half = (across - shared @ main / 2) @ shared.T
            variances.append(own - half - half.T)  # Z*'VZ*, multiplied out
        observed, expected = variances
        dispersion = self.variance.dispersion if fit.contrast.loss.has_dispersion else 1
        variances.append(blend(dispersion * expected, observed))

        def orthonormal(columns: Matrix, beyond: Matrix) -> Matrix:
            """A basis of these patterns without those `beyond`, whose information is 1 each."""
            sizes = np.sum(gram @ columns * columns, axis=0)
            columns = columns - beyond @ (beyond.T @ information @ columns)
            return columns @ whiten(columns.T @ information @ columns, sizes)

        n_given = design.width - patterns.design.width
        margins = orthonormal(block_diag(patterns.margins, np.eye(n_given)), gram[:, :0])
        residual_sum = fit.pearson - np.sum((score @ margins) ** 2)
        found = []
        for _, columns in patterns.tests:
            basis = orthonormal(
                np.vstack([columns, np.zeros((n_given, columns.shape[1]))]), margins
            )
            # In this basis the score's parts are standard normal, if the model's variances hold.
            parts, spreads = score @ basis, [basis.T @ each @ basis for each in variances]
            total, step = float(parts @ parts), basis @ parts
            found.append(
                Statistics(
                    df=len(parts),
                    squares=total,
                    surplus=total - np.trace(spreads[0 if fit.has_own_variance else 2]),
                    observed=_statistic(parts, spreads[0]),
                    expected=_statistic(parts, spreads[1]),
                    blended=_statistic(parts, spreads[2]),
                    residual_sum=residual_sum - total,
                    residual_df=fit.df - margins.shape[1] - len(parts),
                    coefficients=np.append(-fit.basis @ (step @ shared), step),
                )
            )
        return found


def _statistic(parts: Matrix, variance: Matrix) -> float:
    """U' V^-1 U."""
    if not len(parts):
        return 0.0
    return float(np.sum((parts @ whiten(variance, variance.diagonal())) ** 2))
