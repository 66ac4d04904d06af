"""The full test of a pair: from the score statistics to one p-value and one effect.

A pair has up to three sets of patterns: a trend, coarse cells and fine cells (`patterns.py`). Each
gets a score test, and a share of the error rate by Sidak's inequality. The best of them counts.

A statistic is referred to the chi-square distribution for classes, and to the F distribution where
a dispersion must be estimated. The effect is the standard deviation of the interaction, with what
chance gives taken out: sqrt((statistic - its expectation) / the sum of the Hessians).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from .design import Design, Matrix
from .ordinal import regress
from .patterns import Patterns
from .regression import Regression
from .score_test import ScoreTest, Statistics
from .tails import chi_square_score, f_score, shared_score

_CLEAR_FINE_TABLE = 4.0  # its score; below that its many cells would only add noise to the effect
# A likelihood ratio differs from the score statistic only in small tables, and only matters at
# these scores. In thinner cells it raises false alarms.
_REFIT_SCORES = (1, 12)
_REFIT_WORK = 5e6  # rows times the square of their entries
_FILLED_CELLS = (1, 4)  # the least Hessian of a cell, and the median
_CELL_PRIOR = 10.0  # wide, so that it hardly moves the likelihood ratio
# The F test of a balanced design survives unequal variances, unless they are surely very unequal.
_SURELY_UNEQUAL = 1e-6
_LEAST_EVENNESS = 0.7
_PERHAPS_UNEQUAL = 0.05  # any other table gives it up on a mere suspicion


@dataclass
class Result:
    score: float
    effect: float  # on the scale of the fitted scores
    surplus: float  # the deviance that the patterns explain beyond chance
    coefficients: list[Matrix]  # for each contrast, those of the test that scored best


class FullTest:
    """Tests patterns beside some fitted models: one for each contrast."""

    def __init__(self, fits: list[Regression]) -> None:
        self.fits, self.score_tests = fits, list(map(ScoreTest, fits))

    def run(self, patterns: Patterns, given: list[Patterns]) -> Result:
        """Test the patterns, beyond any other pairs' that are `given`."""
        by_contrast = [score_test.examine(patterns, given) for score_test in self.score_tests]
        tests: list[tuple[float, list[Statistics]]] = []
        # The contrasts are independent, so their statistics and degrees of freedom add up.
        for (share, _), *found in zip(patterns.tests, *by_contrast, strict=True):
            if tests and _are_same(found, tests[-1][1]):
                tests[-1] = tests[-1][0] + share, found  # one test, with both shares
            elif _total_df(found):
                tests.append((share, found))
        if not tests:
            return Result(0.0, 0.0, 0.0, [])
        total = sum(share for share, _ in tests)
        scores = [
            shared_score(self._score(found, patterns, bool(given)), share / total)
            for share, found in tests
        ]
        counted = tests if scores[-1] > _CLEAR_FINE_TABLE else tests[:2]
        surplus = max(sum(each.surplus for each in found) for _, found in counted)
        size = sum(fit.hessians.sum() for fit in self.fits)
        best = tests[int(np.argmax(scores))][1]
        effect = float(np.sqrt(max(surplus, 0) / size))
        return Result(max(scores), effect, max(surplus, 0), [each.coefficients for each in best])

    def _score(self, found: list[Statistics], patterns: Patterns, is_conditional: bool) -> float:
        fit, df = self.fits[0], _total_df(found)
        if fit.contrast.groups is not None:
            score = self._between_clusters(found)
        elif fit.contrast.loss.has_dispersion:
            score = _with_dispersion(fit, found[0], patterns)
        else:  # the blend tracks the deviance, so one rare event in a quiet cell is no finding
            score = chi_square_score(sum(each.blended for each in found), df)
        if is_conditional or len(found) > 1 or not _wants_a_refit(fit, patterns, score):
            return score
        # The textbook test of a small table is the likelihood ratio, so fit its cells in full.
        priors = np.append(fit.ridge**-0.5, np.full(patterns.design.width, _CELL_PRIOR))
        whole = regress(fit.contrast, Design.join([fit.design, patterns.design]), priors)
        ratio = fit.unpenalised_deviance - whole.unpenalised_deviance
        if not fit.contrast.loss.has_dispersion:
            return chi_square_score(ratio, df)
        refitted = replace(found[0], squares=ratio, expected=ratio, residual_sum=whole.pearson)
        return _with_dispersion(whole, refitted, patterns)

    def _between_clusters(self, found: list[Statistics]) -> float:
        """Hotelling's test of the clusters' sums, or the chi-square test for several contrasts.

        The observed variance fails in a cell of few clusters, and the blend where slopes differ
        between clusters. So the smaller statistic counts.
        """
        statistic, df = sum(min(each.observed, each.blended) for each in found), _total_df(found)
        if len(found) > 1:
            return chi_square_score(statistic, df)
        n_clusters = self.score_tests[0].variance.n_clusters
        return f_score(statistic, df, n_clusters - statistic, n_clusters - df)

    def fitted(self, patterns: Patterns, result: Result) -> Matrix:
        """The interaction in each row and contrast, as a unit vector."""
        parts = [
            np.sqrt(fit.hessians)
            * (
                fit.design.times(each[: fit.design.width])
                + patterns.design.times(each[fit.design.width :])
            )
            for fit, each in zip(self.fits, result.coefficients, strict=True)
        ]
        return np.concatenate(parts) / np.linalg.norm(parts)


def _total_df(found: list[Statistics]) -> int:
    return sum(each.df for each in found)


def _are_same(one: list[Statistics], other: list[Statistics]) -> bool:
    """The finer test is the coarser one over again."""
    first, second = (sum(each.squares for each in side) for side in (one, other))
    return _total_df(one) == _total_df(other) and abs(first - second) <= 1e-4 * first


def _with_dispersion(fit: Regression, found: Statistics, patterns: Patterns) -> float:
    """The least of the F test, a count's own test, and the test under the rows' own variances."""
    contrast, df, residual_df = fit.contrast, found.df, found.residual_df
    scores = []
    if not contrast.loss.is_linear:
        scores.append(chi_square_score(found.expected, df))
    if contrast.loss.is_linear or residual_df >= 0.5:
        scores.append(f_score(found.expected, df, found.residual_sum, residual_df))
    if not contrast.is_simple_sample:
        is_textbook = False
    elif contrast.loss.is_linear:  # the analysis of variance of a table of factors
        is_textbook = patterns.is_table and have_one_variance(
            fit, patterns.cells, patterns.is_balanced
        )
    else:  # counts that vary as Poisson's do
        is_textbook = not fit.has_own_variance
    if is_textbook or residual_df < 0.5:
        return min(scores)
    residual_sum = residual_df + df - found.observed
    return min([*scores, f_score(found.observed, df, residual_sum, residual_df)])


def have_one_variance(fit: Regression, cells: NDArray[np.intp], is_balanced: bool) -> bool:
    """By Bartlett's test and, if balanced, by Box's measure of the harm that differences do."""
    sizes = np.bincount(cells, fit.contrast.frequency)
    sums = np.bincount(cells, fit.contrast.frequency * fit.errors)
    squares = np.bincount(cells, fit.contrast.frequency * fit.squares) - sums**2 / sizes
    df = sizes[sizes > 1] - 1
    if len(df) < 2:
        return True
    variances = np.maximum(squares[sizes > 1], 1e-300) / df
    statistic = float(df @ np.log(np.average(variances, weights=df) / variances))
    statistic /= 1 + float(np.sum(1 / df)) / (3 * len(df) - 3)
    evenness = variances.mean() ** 2 / np.mean(variances**2)
    p_value = chdtrc(len(df) - 1, statistic)
    if is_balanced:
        return bool(p_value > _SURELY_UNEQUAL or evenness > _LEAST_EVENNESS)
    return bool(p_value > _PERHAPS_UNEQUAL)


def _wants_a_refit(fit: Regression, patterns: Patterns, score: float) -> bool:
    """Whether the likelihood ratio would be more exact, and could change the verdict."""
    if fit.contrast.loss.is_linear or not (patterns.is_table and fit.contrast.is_simple_sample):
        return False
    hessians = np.bincount(patterns.cells, fit.hessians)
    return bool(
        _REFIT_SCORES[0] < score < _REFIT_SCORES[1]
        and fit.design.index.size * fit.design.index.shape[1] < _REFIT_WORK
        and np.all(np.quantile(hessians, [0, 0.5]) >= _FILLED_CELLS)
        and patterns.is_complete
    )
