"""Each column as the full test sees it: levels for a pair's cells, and a main effect's design."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BSpline

from .._core.cells import N_BINS
from .._core.curves import even_bins
from .._data.cells import spelling
from .._data.study import Study
from .columns import Columns
from .design import Design

_MOST_LEVELS = 300  # of text; rarer ones share the last
_MOST_VALUES = 40  # a number with no more has a level for each, if the rows allow
_FEW_VALUES = 8  # or if it has no more than these
_BINS = {0: 2, 72: 3, 128: 4, 640: 8, 40_000: 16}  # of any other number, from these rows on
# The main effects' design. More follows them more closely, and costs time in every pair.
_MOST_COLUMNS = 64
_MOST_COEFFICIENTS = 1200
_MOST_SPLINES = 240
_SPLINES_IN_A_COLUMN = 24
_ROWS_PER_SPLINE = 15  # fewer follow a curve more closely, and take power from the tests


@dataclass
class Factor:
    codes: NDArray[np.intp]  # each row's level
    coarse: NDArray[np.intp]  # each level's quartile, or itself if the levels have no order
    scores: NDArray[np.float32] | None  # for a trend; None without an order or a third level
    is_binned: bool
    is_discrete: bool  # its main effect is a value for each level
    n_units: float = np.inf  # independent observations of a number

    @classmethod
    def of(cls, study: Study, columns: Columns, column: int) -> Factor:
        if column in study.table.text:
            return cls._of_text(study, column)
        distinct, codes = np.unique(study.table.column(column), return_inverse=True)
        counts = np.bincount(codes, study.frequency)[: np.sum(distinct == distinct)]
        if not len(counts):
            return cls(codes, np.zeros(1, np.intp), None, False, True)
        units = np.bincount(codes, study.frequency)
        if study.groups is not None:  # a value that a whole group shares was observed only once
            units = np.bincount(np.unique(study.groups * len(distinct) + codes) % len(distinct))
        n_rows, units = units.sum(), units[: len(counts)]
        is_even = len(counts) <= _MOST_VALUES and units.min() == units.max() > 1
        is_discrete = is_even or len(counts) <= max(min(_FEW_VALUES, n_rows / 3), 2)
        is_binned = not is_discrete and len(counts) > min(_MOST_VALUES, np.sqrt(n_rows) / 2)
        bins = np.arange(len(counts))
        if is_binned:
            n_bins = max(n for fewest, n in _BINS.items() if n_rows >= fewest)
            bins = even_bins(counts.astype(np.intp), n_bins).astype(np.intp)
        coarse = even_bins(np.bincount(bins, counts).astype(np.intp), N_BINS).astype(np.intp)
        codes = np.append(bins, bins[-1] + 1)[codes]  # missing values come last
        coarse = np.append(coarse, coarse[-1] + 1)[: codes.max() + 1]
        scores = columns.scores[column] if len(counts) > 2 else None
        return cls(codes, coarse, scores, is_binned, is_discrete, float(n_rows))

    @classmethod
    def _of_text(cls, study: Study, column: int) -> Factor:
        """Commonest first. Levels of one row share the last, or a name would explain every row."""
        text, numbers = study.table.text[column], dict[str | None, int]()
        spelt = np.array([numbers.setdefault(spelling(each), len(numbers)) for each in text.values])
        _, first, codes = np.unique(spelt[text.codes], return_index=True, return_inverse=True)
        counts = np.bincount(codes, study.frequency)
        ranks = np.argsort(np.lexsort((first, -counts)))
        codes = np.minimum(ranks, min(int(np.sum(counts > 1)), _MOST_LEVELS))[codes]
        return cls(codes, np.arange(codes.max() + 1), None, False, True)

    def __len__(self) -> int:
        return len(self.coarse)

    def has_levels_of(self, other: Factor) -> bool:
        """Whether the two part the rows in the same way."""
        cells = np.bincount(self.codes * len(other) + other.codes)
        return np.count_nonzero(cells) == len(self) == len(other)

    def in_quartiles(self) -> Factor:
        """With ordered levels merged into their quartiles."""
        if self.scores is None:
            return self
        levels = np.arange(self.coarse.max() + 1)
        return replace(self, codes=self.coarse[self.codes], coarse=levels, is_binned=True)

    def at_most(self, n_levels: int) -> Factor:
        """With the rarer of its unordered levels merged."""
        if len(self) <= n_levels or self.scores is not None:
            return self
        codes = np.minimum(self.codes, n_levels - 1)
        return replace(self, codes=codes, coarse=self.coarse[:n_levels])


class Factors(dict[int, Factor]):
    """Made on first use, since few of a wide table's columns reach the full test."""

    def __init__(self, study: Study, columns: Columns) -> None:
        self.study, self.columns = study, columns

    def __missing__(self, column: int) -> Factor:
        return self.setdefault(column, Factor.of(self.study, self.columns, column))


def main_design(
    factors: Factors, strengths: NDArray[np.float64], informative_rows: NDArray[np.float64]
) -> tuple[Design, set[int], set[int]]:
    """The design of the strongest columns' main effects, the columns that it has in full, and all.

    `informative_rows` has the rows' worth of information on each column. One whose strength is
    negative is left out.
    """
    frequency, gaps = factors.study.frequency, factors.columns.missing
    chosen = np.argsort(-strengths, kind="stable")[:_MOST_COLUMNS]
    chosen = chosen[
        strengths[chosen] >= (0 if len(strengths) <= _MOST_COLUMNS else 1e-300)
    ].tolist()
    n_curves = sum(not factors[column].is_discrete for column in chosen)

    room, whole, used = min(0.75 * frequency.sum(), _MOST_COEFFICIENTS), set(), set()
    parts = [Design.of_codes(np.zeros(len(frequency), np.intp))]
    for column in chosen:
        factor = factors[column]
        allowed = min(informative_rows[column], factor.n_units) / _ROWS_PER_SPLINE
        n_splines = int(min(min(allowed, _MOST_SPLINES) / max(n_curves, 1), _SPLINES_IN_A_COLUMN))
        if factor.is_discrete or factor.scores is None:
            own = [Design.of_codes(factor.codes)]
        else:
            own = [_curve(factor.scores, frequency, n_splines)]
            own += [Design.of_codes(gaps[column].astype(np.intp))] if column in gaps else []
        cost = sum(max(each.width - 1, 1) for each in own)
        if len(factor) > 1 and cost <= room:
            parts, room = parts + own, room - cost
            used.add(column)
            whole |= {column} if factor.is_discrete or n_splines > 1 else set()
    return Design.join(parts), whole, used


def _curve(scores: NDArray[np.float32], frequency: NDArray[np.float64], n_splines: int) -> Design:
    """Quadratic splines, which hold the square: a product of correlated columns is mostly that."""
    if n_splines < 2:
        return Design.of_codes(np.zeros(len(scores), np.intp), scores)
    x, steps = scores.astype(np.float64), np.linspace(0, 1, n_splines)
    knots = np.unique(np.quantile(x, steps, weights=frequency, method="inverted_cdf"))
    if len(knots) < 2:
        return _curve(scores, frequency, 1)
    basis = BSpline.design_matrix(x, np.pad(knots, 2, "edge"), 2, extrapolate=True)
    index, value = basis.indices.astype(np.int32), basis.data.astype(np.float32)
    return Design(index.reshape(-1, 3), value.reshape(-1, 3), basis.shape[1])
