"""The test of one table: screen all pairs, test the likely ones in full, and explain them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._data.study import Study
from .._data.targets import Target
from .._parallel import run_in_threads
from .cells import Residuals
from .explaining import find_explanations
from .full import FullTest
from .grouped import beyond_margins, cell_numbers, cell_sums
from .null import Null
from .regression import Regression
from .scan import SIGNIFICANT, Findings, Strip, scan
from .scores import Scores
from .screen import Screen

MAX_CLASSES = 32
MOST_FULL_TESTS = 1000  # each costs about as much as a thousand pairs of the screen
# A wider table's shortlist has the pairs that the screen would find if this many were expected by
# chance. Up to some width it is topped up, which costs little and finds what quartiles blur.
_EXPECTED_BY_CHANCE = 20
_TOPPED_UP = (100_000, 300)  # pairs in all, and on the shortlist
_MOST_STRETCHED = 100  # each costs a few passes over the rows
_CELL_PRIOR = 4.0  # the standard deviation of a cell's log-odds, which keeps a pure cell finite
_NEWTON_STEPS = 6


class InteractionTest:
    def __init__(self, study: Study) -> None:
        self.null = null = Null(_largest_classes(study))
        self.columns, self.n_rows = null.columns, round(null.n_rows)
        self.informative_rows = round(null.informative_rows)
        self.full = FullTest(null.fits)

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
        parts, units = zip(*map(_screen_residuals, null.fits), strict=True)
        screen = Screen(self.columns.bins, list(parts), self.columns, null.study.groups)
        n_kept = max(top, MOST_FULL_TESTS) if top and not is_listed else None
        found = scan(screen, strips, n_kept, n_jobs, verbose, always)
        kept = found.kept
        kept.effects *= units[0]

        def work(at: int, cancelled: NDArray[np.uint8]) -> tuple[float, float]:
            result = self.full.run(null.patterns(kept.a[at], kept.b[at]), [])
            return result.score, result.effect

        n_full = len(kept) if is_listed else self._shortlist(kept, found.n_tests)
        found.revise(np.reshape(run_in_threads(work, range(n_full), n_jobs), (-1, 2)))
        found.keep(top, always)
        kept, bar = found.kept, np.log10(max(found.n_tests, 1) / SIGNIFICANT)
        clear = kept.take(np.flatnonzero(kept.scores[:MOST_FULL_TESTS] > bar))
        found.explained_by = find_explanations(null, self.full, clear, bar)
        if scale is None:  # classes: one Newton step understates large log-odds
            for at in range(min(len(clear), _MOST_STRETCHED)):
                kept.effects[at] *= self._stretch(kept.a[at], kept.b[at])
        elif scale.loss.is_linear:
            kept.effects *= scale.spread
        return found

    def _shortlist(self, kept: Scores, n_tests: int) -> int:
        """How many of the screen's best pairs get the full test."""
        if n_tests * len(self.null.fits) <= MOST_FULL_TESTS:
            return len(kept)
        likely = np.sum(kept.scores[:MOST_FULL_TESTS] > np.log10(n_tests / _EXPECTED_BY_CHANCE))
        if n_tests <= _TOPPED_UP[0]:
            likely = max(likely, _TOPPED_UP[1])
        return min(int(likely), len(kept))

    def _stretch(self, a: int, b: int) -> float:
        """How much larger a pair's log-odds are when fitted in full than after one step."""
        cells = cell_numbers(self.columns.bins.codes[a], self.columns.bins.codes[b])
        first = full = 1e-12
        for fit in self.null.fits:
            hessians = cell_sums(cells, fit.hessians)
            patterns = beyond_margins(hessians) * hessians[:, None]
            shifts = np.zeros(len(hessians) + 1)
            for step in range(_NEWTON_STEPS):
                chances = expit(fit.scores + shifts[cells])
                slopes = cell_sums(cells, fit.sizes * (fit.contrast.y - chances))
                hessians = cell_sums(cells, fit.sizes * chances * (1 - chances))
                change = (slopes - shifts[:-1] / _CELL_PRIOR**2) / (hessians + _CELL_PRIOR**-2)
                if step == 0:
                    first += np.sum((change @ patterns) ** 2)
                shifts[:-1] += np.clip(change, -2, 2)
            full += np.sum((shifts[:-1] @ patterns) ** 2)
        return float(np.sqrt(full / first))


def _screen_residuals(fit: Regression) -> tuple[Residuals, float]:
    """What the screen needs of a fit, and the unit that its effects are then in."""
    contrast = fit.contrast
    if not contrast.loss.has_dispersion:
        blend = (2 * fit.expected + fit.observed) / 3
        hessians = None if contrast.is_simple_sample else fit.hessians
        return Residuals(fit.residuals, blend, hessians, fit.expected), 1.0
    unit = float(np.sqrt(fit.observed.sum() / fit.expected.sum())) + 1e-100
    parts = fit.residuals / unit, fit.observed / unit**2, fit.hessians, fit.expected
    return Residuals(*parts), unit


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
