"""The test of one table: screen all pairs, test the likely ones in full, and explain them."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from .._core.cells import LEFT_OUT
from .._data.study import Study
from .._data.targets import Target
from .._parallel import run_in_threads
from .cells import Residuals
from .design import Design, beyond_margins
from .explaining import Pair, find_explanations
from .full import FullTest
from .null import fit_nulls
from .regression import Regression
from .scan import SIGNIFICANT, Findings, Strip, scan
from .scores import Scores
from .screen import DatedScreen, Screen
from .tails import shared_score
from .variance import ScoreVariance, blend

MAX_CLASSES = 32
MOST_FULL_TESTS = 1000  # each costs about as much as a thousand pairs of the screen
# A wider table's shortlist has the pairs that the screen would find if this many were expected by
# chance. Up to some width it is topped up, which costs little and finds what quartiles blur.
_EXPECTED_BY_CHANCE = 20
_TOPPED_UP = (100_000, 300)  # pairs in all, and on the shortlist
_MOST_STRETCHED = 100  # each costs a few passes over the rows
_CELL_PRIOR = 4.0  # the standard deviation of a cell's log-odds, which keeps a pure cell finite


class InteractionTest:
    def __init__(self, study: Study) -> None:
        nulls = fit_nulls(_largest_classes(study))
        # Runs are a guess. A pair must also pass without them, so that a wrong one finds nothing.
        self._tests = [(null, FullTest(null.fits)) for null in nulls]
        self.null, self.full = self._tests[-1]
        null = self.null
        self.columns, self.n_rows = null.columns, round(null.n_rows)
        self.informative_rows = round(null.informative_rows)

    def test_pair(self, a: int, b: int) -> tuple[float, float]:
        """The score and the effect. A date is tested in each of its forms, which share the rate."""
        found = [self._test_forms(*each) for each in product(*map(self.null.forms, (a, b)))]
        score, effect = max(found)
        return shared_score(score, 1 / len(found)), effect

    def _test_forms(self, a: int, b: int) -> tuple[float, float]:
        results = [full.run(null.patterns(a, b), []) for null, full in self._tests]
        return min(each.score for each in results), results[0].effect

    def best_forms(self, a: int, b: int) -> tuple[int, int]:
        """The columns of the null model's table in which a pair interacts most."""
        forms = list(product(self.null.forms(a), self.null.forms(b)))
        return max(forms, key=lambda each: self._test_forms(*each)) if len(forms) > 1 else (a, b)

    def _explain(self, forms: list[Pair], bar: float) -> list[Pair | str | None]:
        """For each significant pair, the user's columns or the scale that account for it.

        Two parts of one date, such as its hour and its weekday, may account for a pair too.
        """
        null = self.null
        within = [
            p for at in null.study.table.date_columns for p in combinations(null.forms(at), 2)
        ]
        scores = {pair: self._test_forms(*pair)[0] for pair in within} if forms else {}
        within = sorted(
            (p for p in scores if scores[p] > bar), key=scores.__getitem__, reverse=True
        )
        found = find_explanations(null, self.full, within + forms, bar)[len(within) :]
        return [
            (null.source(each[0]), null.source(each[1])) if isinstance(each, tuple) else each
            for each in found
        ]

    def notes(self) -> dict[str, int]:
        return {"informative_rows": self.informative_rows, "run_length": self.null.run_length}

    def run(
        self,
        strips: list[Strip],
        top: int | None,
        n_jobs: int | None,
        verbose: bool,
        is_listed: bool,
        always: NDArray[np.int64] | None = None,
    ) -> Findings:
        """Test the pairs of the `strips`, and keep the `top` best and those that are `always` kept.

        With `is_listed`, all get the full test. Bonferroni's bound counts every screened pair, so
        it holds after the selection too.
        """
        null, scale = self.null, self.null.study.scale
        variances = [each.variance for each in self.full.score_tests]
        parts, units = zip(*map(_screen_residuals, variances), strict=True)
        arguments = self.columns.bins, list(parts), self.columns, null.clustering
        screen = DatedScreen(null.forms, *arguments) if null.parts else Screen(*arguments)
        n_kept = max(top, MOST_FULL_TESTS) if top and not is_listed else None
        found = scan(screen, strips, n_kept, n_jobs, verbose, always)
        kept = found.kept
        kept.effects *= units[0]

        def work(at: int, cancelled: NDArray[np.uint8]) -> tuple[float, float]:
            return self.test_pair(kept.a[at], kept.b[at])

        n_full = len(kept) if is_listed else self._shortlist(kept, found.n_tests)
        found.revise(np.reshape(run_in_threads(work, range(n_full), n_jobs), (-1, 2)))
        found.keep(top, always)
        kept, bar = found.kept, np.log10(max(found.n_tests, 1) / SIGNIFICANT)
        clear = kept.take(np.flatnonzero(kept.scores[:MOST_FULL_TESTS] > bar))
        forms = list(map(self.best_forms, clear.a.tolist(), clear.b.tolist()))
        found.explained_by = self._explain(forms, bar)
        if scale is None:  # classes: one Newton step understates large log-odds
            for at in range(min(len(clear), _MOST_STRETCHED)):
                kept.effects[at] *= self._stretch(*forms[at])
        elif scale.loss.is_linear:
            kept.effects *= scale.spread
        return found

    def _shortlist(self, kept: Scores, n_tests: int) -> int:
        """How many of the screen's best pairs get the full test."""
        if n_tests * len(self.null.fits) <= MOST_FULL_TESTS:
            return len(kept)
        likely = np.sum(kept.scores > np.log10(n_tests / _EXPECTED_BY_CHANCE))
        if not self.null.clustering:  # with clusters, the screen is too rough to make a finding
            likely = min(likely, MOST_FULL_TESTS)
        if n_tests <= _TOPPED_UP[0]:
            likely = max(likely, _TOPPED_UP[1])
        return min(int(likely), len(kept))

    def _stretch(self, a: int, b: int) -> float:
        """How much larger a pair's log-odds are when fitted in full than after one step."""
        codes = self.columns.bins.codes
        numbers = codes[a].astype(np.intp) * (LEFT_OUT + 1) + codes[b]
        numbers, cells = np.unique(numbers, return_inverse=True)
        design, squares = Design.of_codes(cells), np.full(2, 1e-12)
        for fit in self.null.fits:
            sizes = design.sums(fit.hessians)
            first = design.sums(fit.residuals) / (sizes + _CELL_PRIOR**-2)
            full = Regression(replace(fit.contrast, offsets=fit.scores), design, _CELL_PRIOR)
            beyond = beyond_margins(np.divmod(numbers, LEFT_OUT + 1), sizes)
            squares += sizes @ (beyond @ np.column_stack([first, full.coefficients])) ** 2
        return float(np.sqrt(squares[1] / squares[0]))


def _screen_residuals(variance: ScoreVariance) -> tuple[Residuals, float]:
    """What the screen needs of a fit, and the unit that its effects are then in."""
    fit = variance.fit
    if not fit.contrast.loss.has_dispersion:
        hessians = None if fit.contrast.is_simple_sample else fit.hessians
        return Residuals(fit.residuals, blend(variance.expected, variance.observed), hessians), 1.0
    unit = np.sqrt(variance.dispersion) + 1e-100
    return Residuals(fit.residuals / unit, variance.observed / unit**2, fit.hessians), unit


def _largest_classes(study: Study) -> Study:
    """Small classes first, so that each contrast has a large remainder.

    Leaving out whole classes keeps an additive model additive; merging them would not.
    """
    if not study.target.n_classes:
        return study
    sizes = np.bincount(study.target.values, study.frequency)
    kept = np.argsort(sizes, kind="stable")[-MAX_CLASSES:]
    places = np.full(len(sizes), -1, np.int32)
    places[kept] = np.arange(len(kept))
    labels = places[study.target.values]
    study = replace(study, target=Target.of_classes(labels, len(kept)))
    return study if labels.min() >= 0 else study.take(labels >= 0)
