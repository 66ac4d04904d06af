"""The test of one table: screen all pairs, test the likely ones in full, and explain them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._core.cells import LEFT_OUT
from .._data.study import Study
from .._data.targets import Target
from .._parallel import Progress
from .cells import Residuals
from .design import Design, beyond_margins
from .explaining import find_explanations
from .full import FullTest
from .null import Null, fit_nulls
from .regression import Regression
from .scan import SIGNIFICANT, Findings, PairBatch, scan
from .scores import Scores
from .screen import Screen
from .variance import ScoreVariance, blend

MAX_CLASSES = 32
MOST_FULL_TESTS = 1000  # each costs about as much as a thousand pairs of the screen
# A wider table's shortlist has the pairs that the screen would find if this many were expected by
# chance. Up to some width it is topped up, which costs little and finds what quartiles blur.
_EXPECTED_BY_CHANCE = 20
_TOPPED_UP = (100_000, 300)  # pairs in all, and on the shortlist
_FEWEST_COMPLETE = 100  # rows; with fewer, a further cause's gaps are left in
_MOST_REFITTED = 100  # each costs a few passes over the rows
_CELL_PRIOR = 4.0  # the standard deviation of a cell's log-odds, which keeps a pure cell finite


class InteractionTest:
    def __init__(self, study: Study) -> None:
        study = _largest_classes(study)
        nulls = fit_nulls(study)
        # Runs are a guess. A pair must also pass without them, so that a wrong one finds nothing.
        self._tests = [(null, FullTest(null.fits)) for null in nulls]
        self.null, self.full = self._tests[-1]
        null = self.null
        self.columns, self.n_rows = null.columns, round(null.n_rows)
        self.informative_rows = round(null.informative_rows)

        # Where a cause is missing, two columns that stand in for it may seem to interact. So such
        # a pair must also pass on the rows that have the cause.
        has_causes, self._is_proxy = (
            np.ones(len(study.values), bool),
            np.zeros(study.table.shape[1], bool),
        )
        for cause, is_proxy in null.proxies.items():
            rows = has_causes & ~self.columns.missing[cause][null.places]
            if rows.sum() >= _FEWEST_COMPLETE and np.ptp(study.target.values[rows]):
                has_causes, self._is_proxy = rows, self._is_proxy | is_proxy
        if self._is_proxy.any():
            complete = Null(study.take(has_causes))
            self._complete = complete, FullTest(complete.fits)

    def test_pair(self, a: int, b: int) -> tuple[float, float]:
        """The score and the effect."""
        if self.null.study.table.only_tells_the_time(a, b):
            return 0.0, 0.0
        tests = [*self._tests, self._complete] if self._is_proxy[[a, b]].all() else self._tests
        results = [full.run(null.patterns(a, b), []) for null, full in tests]
        return min(each.score for each in results), results[0].effect

    def notes(self) -> dict[str, int]:
        return {"informative_rows": self.informative_rows, "run_length": self.null.run_length}

    def run(
        self,
        batches: list[PairBatch],
        top: int | None,
        n_jobs: int | None,
        progress: Progress,
        is_listed: bool,
        always: NDArray[np.int64] | None = None,
    ) -> Findings:
        """Test the `batches`, and keep the `top` best pairs and those that are `always` kept.

        With `is_listed`, all get the full test. Bonferroni's bound counts every screened pair, so
        it holds after the selection too.
        """
        null, scale = self.null, self.null.study.scale
        variances = [each.variance for each in self.full.score_tests]
        parts, units = zip(*map(_screen_residuals, variances), strict=True)
        screen = Screen(self.columns.bins, list(parts), self.columns, null.clustering)
        # A full test costs about a thousand pairs of the screen.
        n_pairs = sum(map(len, batches))
        screened = n_pairs / (n_pairs + 1000 * min(n_pairs, _TOPPED_UP[1]) + 1)
        n_kept = max(top, MOST_FULL_TESTS) if top and not is_listed else None
        found = scan(screen, batches, n_kept, n_jobs, progress.part(0, 0.9 * screened), always)
        kept = found.kept
        kept.effects *= units[0]

        def work(at: int, cancelled: NDArray[np.uint8]) -> tuple[float, float]:
            return self.test_pair(kept.a[at], kept.b[at])

        n_full = len(kept) if is_listed else self._shortlist(kept, found.n_tests)
        results = progress.part(0.9 * screened, 0.9).run(work, range(n_full), n_jobs)
        found.revise(np.reshape(results, (-1, 2)))
        found.keep(top, always)
        kept, bar = found.kept, np.log10(max(found.n_tests, 1) / SIGNIFICANT)
        clear = kept.take(np.flatnonzero(kept.scores[:MOST_FULL_TESTS] > bar))
        pairs = list(zip(clear.a.tolist(), clear.b.tolist(), strict=True))
        found.explained_by = find_explanations(null, self.full, pairs, bar)
        if scale is None:  # classes: one Newton step understates large log-odds
            for at in range(min(len(clear), _MOST_REFITTED)):
                kept.effects[at] *= self._refit_ratio(*pairs[at])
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

    def _refit_ratio(self, a: int, b: int) -> float:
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
    if not study.target.n_classes or study.is_ordinal:
        return study
    sizes = np.bincount(study.target.values, study.frequency)
    kept = np.argsort(sizes, kind="stable")[-MAX_CLASSES:]
    places = np.full(len(sizes), -1, np.int32)
    places[kept] = np.arange(len(kept))
    labels = places[study.target.values]
    study = replace(study, target=Target.of_classes(labels, len(kept)))
    return study if labels.min() >= 0 else study.take(labels >= 0)
