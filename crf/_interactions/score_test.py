"""Rao's score test of some patterns, beside a fitted null model (Rao, 1948).

Let X be the null model's design, r its residuals and W the diagonal of its Hessians. Let Z have a
column for each pattern, such as the indicator of a cell. First the null model is projected off:

    Z* = Z - X (X'WX)^-1 X'WZ

The score is then U = Z*'r, and the statistic U' V^-1 U has about a chi-square distribution, with a
degree of freedom for each independent pattern. V is the variance of U, and is taken in two ways:

    by the model      V = Z*' W Z*
    by the rows       V = Z*' diag(r^2) Z*, the sandwich estimator (White, 1980)

For classes and counts, r^2 gives way to (2 W + r^2) / 3. With groups, the sandwich sums each
group's rows before it squares them, and is checked against one correlation in all groups.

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


@dataclass
class Statistics:
    """What one contrast's rows say of one set of patterns."""

    df: int
    squares: float  # the score statistic, if the model's variances hold and the dispersion is 1
    surplus: float  # the part of `squares` that noise does not explain
    expected: float  # the statistic under the model's variances, allowing for sampling weights
    observed: float  # and under the rows' own
    residual_sum: float  # Pearson's statistic, less these patterns and the margins
    residual_df: float
    coefficients: Matrix  # of the main effects' design and then the pair's, after one step


class ScoreTest:
    """Holds the sums over one fitted contrast that the test of any pair needs."""

    def __init__(self, fit: Regression) -> None:
        self.fit, contrast = fit, fit.contrast
        own = fit.observed
        if not contrast.loss.has_dispersion:
            # This blend tracks the deviance. With the model's variance alone, one rare event in
            # a quiet cell would be overwhelming evidence.
            own = (2 * fit.expected + own) / 3
        self.variances = [own] if contrast.is_simple_sample else [own, fit.expected]
        # X'VX for each kind of variance, in the coordinates in which X'WX is an identity.
        grams = fit.design.cross(fit.design, self.variances)
        self.grams = [fit.basis.T @ gram @ fit.basis for gram in grams]
        self.groups = None if contrast.groups is None else Design.of_codes(contrast.groups)
        if self.groups:
            self.by_group = [fit.residuals, np.sqrt(fit.expected * contrast.frequency)]
            self.group_sums = [
                sums @ fit.basis for sums in self.groups.cross(fit.design, self.by_group)
            ]
            # Products of different rows of one group: as they are, and if they were all equal.
            found, most = (
                np.sum(self.groups.sums(each) ** 2) - each @ each for each in self.by_group
            )
            self.dispersion = fit.observed.sum() / fit.expected.sum()
            self.correlation = np.clip(found / max(most * self.dispersion, 1e-300), 0, 1)

    def examine(self, patterns: Patterns, given: list[Patterns]) -> list[Statistics]:
        """One result for each of `patterns.tests`, beyond its margins and the `given` patterns."""
        fit, design = self.fit, Design.join([each.design for each in (patterns, *given)])
        weights = [fit.hessians, *self.variances]
        # Z'WZ and Z'VZ; and then Z'WX and Z'VX, in the null model's coordinates.
        gram, *squares = design.cross(design, weights)
        shared, *mixed = (each @ fit.basis for each in design.cross(fit.design, weights))
        information = gram - shared @ shared.T  # Z*'WZ*
        score = design.sums(fit.residuals) - shared @ fit.slack  # Z*'r
        variances = []
        for own, across, main in zip(squares, mixed, self.grams, strict=True):
            half = (across - shared @ main / 2) @ shared.T
            variances.append(own - half - half.T)  # Z*'VZ*, multiplied out
        if self.groups:
            variances[0], alike = self._between_groups(self.groups, design, shared, variances[1])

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
            expected = total if fit.contrast.is_simple_sample else _statistic(parts, spreads[1])
            found.append(
                Statistics(
                    df=len(parts),
                    squares=total,
                    surplus=total - np.trace(spreads[0]),
                    expected=expected,
                    observed=_statistic(parts, spreads[0]),
                    residual_sum=residual_sum - total,
                    residual_df=fit.df - margins.shape[1] - len(parts),
                    coefficients=np.append(-fit.basis @ (step @ shared), step),
                )
            )
            if self.groups:  # few groups that share a cell may happen to agree
                guarded = _statistic(parts, (spreads[0] + 2 * basis.T @ alike @ basis) / 3)
                found[-1].observed = min(found[-1].observed, guarded)
        return found

    def _between_groups(
        self, groups: Design, design: Design, shared: Matrix, apart: Matrix
    ) -> tuple[Matrix, Matrix]:
        """The score's variance: from the groups' sums, and with one correlation in all groups."""
        sums = zip(groups.cross(design, self.by_group), self.group_sums, strict=True)
        own, equal = (pair - main @ shared.T for pair, main in sums)
        alike = (1 - self.correlation) * apart + self.correlation * equal.T @ equal
        return own.T @ own, self.dispersion * alike


def _statistic(parts: Matrix, variance: Matrix) -> float:
    """U' V^-1 U."""
    if not len(parts):
        return 0.0
    return float(np.sum((parts @ whiten(variance, variance.diagonal())) ** 2))
