"""The columns that a pair adds to the design, and the patterns in them that are tested.

A *pattern* is one way in which the pair could depart from the main effects. There are three sets:
the trend, which is the product of two numbers or a number's slope in each level of a factor; the
cells of the quartiles; and finer cells. The *margins* are the effects of rows and of columns among
those cells, which are no interaction and are projected off.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .design import Design, Matrix
from .factors import Factor

_MOST_CELLS = 600  # the test's cost grows as their cube
# The tests' shares of the error rate. Most interactions are smooth, and a fine table that is
# needed at all is mostly far past any bar.
_TREND, _COARSE, _FINE = 0.6, 0.36, 0.04
_OWN_TREND = 0.85  # the same for one column's own effect, which is monotonic more often still


@dataclass
class Patterns:
    """Matrices have a row for each column of the design, and a column for each pattern."""

    design: Design  # the cells first
    cells: NDArray[np.intp]
    margins: Matrix  # patterns that are no interaction
    tests: list[tuple[float, Matrix]]  # each one's share and patterns, from smooth to fine
    is_balanced: bool
    is_table: bool  # it has a cell for each two values, and no other test
    is_complete: bool  # the main effects' design has both columns, and no row is left out

    @classmethod
    def of(
        cls,
        a: Factor,
        b: Factor,
        frequency: Matrix,
        left_out: NDArray[np.bool_],
        is_complete: bool,
    ) -> Patterns:
        both_numbers = a.scores is not None and b.scores is not None
        if len(a) * len(b) > (2 * _MOST_CELLS if both_numbers else _MOST_CELLS):
            a, b = a.in_quartiles(), b.in_quartiles()
        fair = max(int(np.sqrt(_MOST_CELLS)), _MOST_CELLS // min(len(a), len(b)))
        a, b = a.at_most(fair), b.at_most(fair)
        numbers = np.where(left_out, len(a) * len(b), a.codes * len(b) + b.codes)
        counts = np.bincount(numbers, frequency)
        used, cells = np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[numbers]
        # Rows that are left out have a cell, which is also a row and a column by itself.
        i, j = np.divmod(used, len(b))
        j[i == len(a)] = len(b)
        is_whole = not (a.is_binned or b.is_binned)
        is_balanced = is_whole and len(used) == len(a) * len(b) and not np.ptp(counts)
        is_table = is_balanced or (a.scores is None and b.scores is None)

        parts = [Design.of_codes(cells)]
        if not is_table:
            parts.append(_trend(a, b, ~left_out))
        n_tested = sum(part.width for part in parts)
        # A number that the null model lacks gets a slope in each quartile, among the margins.
        for each in a, b:
            if not is_complete and each.is_binned and each.scores is not None:
                parts.append(Design.of_codes(each.coarse[each.codes], each.scores * ~left_out))
        design = Design.join(parts)
        alone = np.eye(design.width)
        fine = alone[:, : len(used)]
        margins = [fine @ _indicators(i), fine @ _indicators(j), alone[:, n_tested:]]
        tests = [(_FINE, fine)]
        if not is_table:
            trend = alone[:, len(used) : n_tested]
            if a.scores is None or b.scores is None:  # the slope that all levels share
                margins.append(trend.sum(axis=1, keepdims=True))
            rows, columns = np.append(a.coarse, len(a))[i], np.append(b.coarse, len(b))[j]
            coarse = fine @ _indicators(rows * (len(b) + 1) + columns)
            tests = [(_TREND, trend), (_COARSE, coarse), *tests]
        return cls(design, cells, np.hstack(margins), tests, is_balanced, is_table, is_complete)

    @classmethod
    def of_column(cls, factor: Factor) -> Patterns:
        """One column's own effect: its levels or, for a number, a trend and then its quartiles."""
        codes = factor.codes if factor.is_discrete else factor.in_quartiles().codes
        design = Design.of_codes(codes)
        if factor.scores is not None:
            design = Design.join([design, Design.of_codes(np.zeros_like(codes), factor.scores)])
        columns = np.eye(design.width)
        tests = [(1 - _OWN_TREND, columns)]
        if factor.scores is not None:
            tests.insert(0, (_OWN_TREND, columns[:, -1:]))
        constant = columns[:, : codes.max() + 1].sum(axis=1, keepdims=True)
        return cls(design, codes, constant, tests, False, False, False)


def _trend(a: Factor, b: Factor, kept: NDArray[np.bool_]) -> Design:
    """The product of two numbers, or a number's slope in each level of the other column."""
    codes, values = np.zeros(len(kept), np.intp), kept.astype(np.float32)
    for each in a, b:
        if each.scores is None:
            codes = each.codes
        else:
            values *= each.scores
    return Design.of_codes(codes, values)


def _indicators(codes: NDArray[np.intp]) -> Matrix:
    return np.equal.outer(codes, np.unique(codes)).astype(np.float64)
