"""The full test of a pair: from the evidence to a p-value and an effect."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from .design import Design, Matrix
from .evidence import Evidence, Witness
from .patterns import Patterns
from .regression import Regression
from .tails import chi_square_score, f_score, shared_score

_CLEAR_FINE_TABLE = 4.0  # its score; below that its many cells would only add noise to the effect
# A likelihood ratio differs from the score statistic only in small tables, and only matters at
# these scores. In thinner cells it raises false alarms.
_REFIT_SCORES = (1, 12)
_REFIT_WORK = 5e6  # rows times the square of their entries
_FILLED_CELLS = (1, 4)  # the least curvature of a cell, and the median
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
    coefficients: list[Matrix]  # for each question, those of the test that scored best


class FullTest:
    """Tests patterns beside some fitted models: one for each question."""

    def __init__(self, fits: list[Regression]) -> None:
        self.fits, self.witnesses = fits, list(map(Witness, fits))

    def run(self, patterns: Patterns, given: list[Patterns]) -> Result:
        by_question = [witness.examine(patterns, given) for witness in self.witnesses]
        tests: list[tuple[float, list[Evidence]]] = []
        for (share, _), *found in zip(patterns.tests, *by_question, strict=True):
            if tests and _are_same(found, tests[-1][1]):
                tests[-1] = tests[-1][0] + share, found
            elif _freedom(found):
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
        size = sum(fit.curvatures.sum() for fit in self.fits)
        best = tests[int(np.argmax(scores))][1]
        effect = float(np.sqrt(max(surplus, 0) / size))
        return Result(max(scores), effect, max(surplus, 0), [each.coefficients for each in best])

    def _score(self, found: list[Evidence], patterns: Patterns, is_conditional: bool) -> float:
        fit, freedom = self.fits[0], _freedom(found)
        if fit.question.loss.has_dispersion:
            score = _with_dispersion(fit, found[0], patterns)
        else:
            score = chi_square_score(sum(each.observed for each in found), freedom)
        if is_conditional or len(found) > 1 or not _wants_a_refit(fit, patterns, score):
            return score
        priors = np.append(fit.ridge**-0.5, np.full(patterns.design.width, _CELL_PRIOR))
        whole = Regression(fit.question, Design.join([fit.design, patterns.design]), priors)
        ratio = _unpenalised(fit) - _unpenalised(whole)
        if not fit.question.loss.has_dispersion:
            return chi_square_score(ratio, freedom)
        refitted = replace(found[0], squares=ratio, expected=ratio, rest=whole.pearson)
        return _with_dispersion(whole, refitted, patterns)

    def fitted(self, patterns: Patterns, result: Result) -> Matrix:
        """The interaction in each row and question, as a unit vector."""
        parts = [
            np.sqrt(fit.curvatures)
            * (
                fit.design.times(each[: fit.design.width])
                + patterns.design.times(each[fit.design.width :])
            )
            for fit, each in zip(self.fits, result.coefficients, strict=True)
        ]
        return np.concatenate(parts) / np.linalg.norm(parts)


def _freedom(found: list[Evidence]) -> int:
    return sum(each.freedom for each in found)


def _are_same(one: list[Evidence], other: list[Evidence]) -> bool:
    """The finer test is the coarser one over again."""
    first, second = (sum(each.squares for each in side) for side in (one, other))
    return _freedom(one) == _freedom(other) and abs(first - second) <= 1e-4 * first


def _unpenalised(fit: Regression) -> float:
    return float(fit.deviance - fit.ridge @ fit.coefficients**2)


def _with_dispersion(fit: Regression, found: Evidence, patterns: Patterns) -> float:
    """The least of the F test, a count's own test, and the test under the rows' own variances."""
    question, freedom, rest_freedom = fit.question, found.freedom, found.rest_freedom
    scores = []
    if question.groups is None:
        if not question.loss.is_linear:
            scores.append(chi_square_score(found.expected, freedom))
        if question.loss.is_linear or rest_freedom >= 0.5:
            scores.append(f_score(found.expected, freedom, found.rest, rest_freedom))
        is_textbook = question.is_plain and (
            patterns.is_table and have_one_variance(fit, patterns.cells, patterns.is_balanced)
            if question.loss.is_linear
            else not fit.has_own_variance
        )
        if is_textbook or rest_freedom < 0.5:
            return min(scores)
    rest = rest_freedom + freedom - found.observed
    return min([*scores, f_score(found.observed, freedom, rest, rest_freedom)])


def have_one_variance(fit: Regression, cells: NDArray[np.intp], is_balanced: bool) -> bool:
    """By Bartlett's test and, if balanced, by Box's measure of the harm that differences do."""
    sizes = np.bincount(cells, fit.question.frequency)
    sums = np.bincount(cells, fit.question.frequency * fit.errors)
    squares = np.bincount(cells, fit.question.frequency * fit.squares) - sums**2 / sizes
    freedom = sizes[sizes > 1] - 1
    if len(freedom) < 2:
        return True
    variances = np.maximum(squares[sizes > 1], 1e-300) / freedom
    statistic = float(freedom @ np.log(np.average(variances, weights=freedom) / variances))
    statistic /= 1 + float(np.sum(1 / freedom)) / (3 * len(freedom) - 3)
    evenness = variances.mean() ** 2 / np.mean(variances**2)
    p_value = chdtrc(len(freedom) - 1, statistic)
    if is_balanced:
        return bool(p_value > _SURELY_UNEQUAL or evenness > _LEAST_EVENNESS)
    return bool(p_value > _PERHAPS_UNEQUAL)


def _wants_a_refit(fit: Regression, patterns: Patterns, score: float) -> bool:
    if fit.question.loss.is_linear or not (patterns.is_table and fit.question.is_plain):
        return False
    curvatures = np.bincount(patterns.cells, fit.curvatures)
    return bool(
        _REFIT_SCORES[0] < score < _REFIT_SCORES[1]
        and fit.design.index.size * fit.design.index.shape[1] < _REFIT_WORK
        and np.all(np.quantile(curvatures, [0, 0.5]) >= _FILLED_CELLS)
        and patterns.is_complete
    )
