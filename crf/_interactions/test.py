"""The test of one table: fit the main effects once, and then take any blocks of pairs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from .._core.cells import combine
from .._data.study import Study
from .._data.targets import Target
from .cells import Contrast, PairTest, class_contrasts
from .columns import Columns
from .grouped import GroupedTest, beyond_margins, cell_numbers, cell_sums
from .null import fit_null
from .trend import trend_statistics

MAX_CLASSES = 32
_CELL_PRIOR = 4.0  # the standard deviation of a cell's log-odds, which keeps a pure cell finite
_NEWTON_STEPS = 6

Positions = NDArray[np.int32]


@dataclass
class Scores:
    """Pairs of the user's columns, and what the test found."""

    a: Positions
    b: Positions
    scores: NDArray[np.float64]  # -log10 of the p-value
    effects: NDArray[np.float64]

    @classmethod
    def join(cls, parts: list[Scores]) -> Scores:
        none = [np.zeros(0, np.int32)] * 2 + [np.zeros(0)] * 2
        return cls(
            *map(np.concatenate, zip(none, *(vars(part).values() for part in parts), strict=True))
        )

    def __len__(self) -> int:
        return len(self.a)

    def take(self, which: NDArray[np.bool_ | np.intp]) -> Scores:
        return Scores(self.a[which], self.b[which], self.scores[which], self.effects[which])

    def strongest(self, top: int | None = None) -> Scores:
        return self.take(_falling_order(self.scores)[:top])


def _falling_order(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """A stable `argsort` of millions of scores, which are not negative, from the largest down.

    NumPy sorts plain integers ten times as fast, so each score's place replaces its last bits.
    The stable sort then has next to nothing left to do.
    """
    places = (1 << len(scores).bit_length()) - 1
    order = ~np.abs(scores).view(np.int64) & ~places
    order |= np.arange(len(scores))
    order.sort()
    order &= places
    return order[np.argsort(-scores[order], kind="stable")]


class InteractionTest:
    def __init__(self, study: Study) -> None:
        study = _largest_classes(study)
        target, weights = study.target, study.weights.astype(np.float64)
        self.columns = Columns.of(study.table)
        fitted = fit_null(self.columns, target, study.weights)
        self._unit = 1.0  # of an effect
        if study.scale:
            residuals = target.values - fitted[:, 0]
            deviation = np.sqrt(np.average(residuals**2, weights=weights)) + 1e-6
            residuals /= deviation
            ones = np.ones(len(residuals))
            self._parts = [Contrast(residuals, residuals**2, ones)]
            self._unit = deviation * study.scale.spread
            self.informative_rows = len(target)
        else:
            self._parts = class_contrasts(target.values, fitted)
            priors = target.priors(study.weights)
            doubt = np.average(1 - np.sum(fitted**2, axis=1), weights=weights) / (
                1 - priors @ priors
            )
            self.informative_rows = round(len(target) * min(doubt, 1))
        self.n_rows = len(target)
        self._weights = weights
        if np.ptp(weights):
            self._parts = [part.weighted(weights) for part in self._parts]
        self._whole = [part.whole_numbers() for part in self._parts]
        groups = study.groups
        self._grouped = (
            [] if groups is None else [GroupedTest(part, groups) for part in self._parts]
        )

    def prepare(self, left: Positions) -> PairTest:
        return PairTest(self.columns.bins.take(left), [] if self._grouped else self._whole)

    def block(
        self, prepared: PairTest, left: Positions, right: Positions, wanted: NDArray[np.bool_]
    ) -> Scores:
        """The `wanted` pairs of the left columns, which are `prepared`, and the right ones."""
        i, j = np.nonzero(wanted)
        if self._grouped:
            found = list(map(self._grouped_pair, left[i], right[j]))
            *rest, surplus = np.reshape(found, (-1, 6)).T
            sums = np.array(rest)
        else:
            sums = self._independent_block(prepared, left, right).reshape(5, -1)
            sums = sums if len(i) == wanted.size else sums.compress(wanted.ravel(), axis=1)
            # Each degree of freedom adds 1 by chance. The trend sees what bins blur.
            surplus = np.maximum(sums[0] - sums[1], sums[2] - sums[3])
        sums[3] *= sums[1] > sums[3]  # a table of 2 x 2 cells is its own trend
        scores = np.empty(len(i))
        combine(sums, scores)
        effects = self._unit * np.sqrt(np.maximum(surplus, 0) / (sums[4] + 1e-30))
        return Scores(left[i], right[j], scores, effects)

    def _independent_block(
        self, prepared: PairTest, left: Positions, right: Positions
    ) -> NDArray[np.float64]:
        columns = self.columns
        sums = prepared.against(columns.bins.take(right))
        coarse = columns.is_coarse[left, None] | columns.is_coarse[right]
        if coarse.any():
            a, b = columns.scores[left], columns.scores[right]
            trends = np.array([trend_statistics(a, b, part) for part in self._parts])
            sums[2, coarse] = trends.sum(axis=0)[coarse]
            sums[3, coarse] = np.count_nonzero(trends, axis=0)[coarse]
        return sums

    def _grouped_pair(self, a: int, b: int) -> NDArray[np.float64]:
        codes, scores = self.columns.bins.codes, self.columns.scores
        cells = cell_numbers(codes[a], codes[b])
        return np.sum([test.pair(cells, scores[a], scores[b]) for test in self._grouped], axis=0)

    def stretch(self, a: int, b: int) -> float:
        """How much larger a pair's log-odds are when fitted in full than after one step."""
        cells = cell_numbers(self.columns.bins.codes[a], self.columns.bins.codes[b])
        first = full = 1e-12
        for part in self._parts:
            if part.chances is None:
                return 1.0
            weights, chances = self._weights * (part.chances > 0), part.chances
            curvatures = cell_sums(cells, weights * chances * (1 - chances))
            patterns = beyond_margins(curvatures) * curvatures[:, None]
            observed, offsets = cell_sums(cells, part.residuals + weights * chances), logit(chances)
            shifts = np.zeros(len(observed) + 1)
            first += np.sum(
                ((cell_sums(cells, part.residuals) / (curvatures + _CELL_PRIOR**-2)) @ patterns)
                ** 2
            )
            for _ in range(_NEWTON_STEPS):
                chances = expit(offsets + shifts[cells])
                slopes = (
                    observed - cell_sums(cells, weights * chances) - shifts[:-1] / _CELL_PRIOR**2
                )
                bends = cell_sums(cells, weights * chances * (1 - chances)) + _CELL_PRIOR**-2
                shifts[:-1] += np.clip(slopes / bends, -2, 2)
            full += np.sum((shifts[:-1] @ patterns) ** 2)
        return float(np.sqrt(full / first))


def _largest_classes(study: Study) -> Study:
    """Small classes first, so that each contrast has a large remainder.

    Leaving out whole classes keeps an additive model additive; merging them would not.
    """
    if not study.target.n_classes:
        return study
    sizes = np.bincount(study.target.values)
    kept = np.argsort(sizes, kind="stable")[-MAX_CLASSES:]
    places = np.full(len(sizes), -1, np.int32)
    places[kept] = np.arange(len(kept))
    labels = places[study.target.values]
    if labels.min() >= 0:
        return replace(study, target=Target.of_classes(labels, len(kept)))
    rows = labels >= 0
    return replace(
        study,
        table=study.table.take(rows),
        target=Target.of_classes(labels[rows], len(kept)),
        weights=study.weights[rows],
        groups=None if study.groups is None else study.groups[rows],
    )
