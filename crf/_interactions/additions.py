"""Test whether each column of a pair adds to what the other tells about the target.

For the pair (a, b), a generalised linear model of b alone is fitted, and a's trend and levels get
a score test beside it. The pair needs both columns if that test passes in both directions, which
is an intersection-union test (Berger, 1982).

The same rows chose the pairs that are asked about, so the error rate is shared among all pairs,
asked about or not. A part of it is spread evenly. The rest goes to the tests beside a column
that matters by itself, where findings are likeliest. That is fair, because b's own test is
independent of any test beside b.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._parallel import Progress, run_in_threads
from .design import Design
from .full import FullTest, Result
from .null import Null
from .ordinal import regress
from .patterns import Patterns
from .scan import SIGNIFICANT

_EVEN = 0.1  # more finds fainter pairs whose columns matter only by their difference


class AdditionTest:
    """The tests among `n_pairs` pairs of some `columns`. Arrays are by column."""

    def __init__(self, null: Null, columns: list[int], n_pairs: int, n_jobs: int | None) -> None:
        self._null, self._n_jobs = null, n_jobs
        self._contrasts = [fit.contrast.without_columns(null.study.exposure) for fit in null.fits]
        self._constant = Design.of_codes(np.zeros(len(null.study.frequency), np.intp))
        nothing = self._test_beside(self._constant)
        #: That of a model with no columns. What a column explains is given as a share of it.
        self.deviance = sum(fit.deviance for fit in nothing.fits)

        def alone(column: int, cancelled: NDArray[np.uint8]) -> Result:
            return nothing.run(Patterns.of_column(null.factors[column]), [])

        results = run_in_threads(alone, columns, n_jobs)
        scores, self.explained = np.zeros((2, null.study.table.shape[1]))
        scores[columns] = [each.score for each in results]
        self.explained[columns] = [each.surplus / self.deviance for each in results]
        self.matters = scores > np.log10(len(columns) / SIGNIFICANT)
        n_beside_a_cause = max(self.matters.sum() * min(len(columns) - 1, n_pairs), 1)
        self._shares = _EVEN / n_pairs + (1 - _EVEN) * self.matters / n_beside_a_cause

    def run(
        self, a: NDArray[np.integer], b: NDArray[np.integer], progress: Progress
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each pair's adjusted p-value, and the share of deviance that its lesser column adds."""
        given, tested = np.append(a, b), np.append(b, a)
        p_values, added = np.ones(len(given)), np.zeros(len(given))

        def beside(column: int, cancelled: NDArray[np.uint8]) -> None:
            factors = self._null.factors
            own = Patterns.of_column(factors[column])
            # With the patterns that the other column is tested for, so that a copy adds nothing.
            design = Design.join([own.design, *self._null.columns.curve(column)])
            test, own = self._test_beside(design), replace(own, design=design)
            for at in np.flatnonzero(given == column).tolist():
                other = factors[tested[at]]
                if factors[column].has_levels_of(other):
                    continue  # a copy on another scale could only mend the curve's own errors
                result = test.run(Patterns.of_column(other), [own])
                p_values[at] = 10.0**-result.score / self._shares[column]
                added[at] = result.surplus / self.deviance

        progress.run(beside, np.unique(given).tolist(), self._n_jobs)
        return p_values.reshape(2, -1).max(axis=0), added.reshape(2, -1).min(axis=0)

    def _test_beside(self, design: Design) -> FullTest:
        return FullTest([regress(contrast, design) for contrast in self._contrasts])
