"""What the test needs of each column: codes for its main effect, four bins, and a score."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._core.cells import LEFT_OUT, N_BINS
from .._core.curves import N_STEPS
from .._data.table import Table
from .._encoding.matrix import Encoding
from .._main_effects.terms import Terms
from .cells import Bins, commonest_first, even_bins
from .design import Design

_SHARE_FOR_A_MISSING_BIN = 0.1  # a smaller bin would add more noise than signal
_SCORE_LIMIT = 4.0  # in scales from the median, so that no outlier owns a trend
_BLOCK_CELLS = 2**21


@dataclass
class Columns:
    """Arrays are by the user's column, and then by row."""

    terms: Terms
    codes: NDArray[np.uint16]  # by term
    owners: NDArray[np.int32]  # each term's column
    bins: Bins
    scores: NDArray[np.float32]  # standardised, for the trend; 0 where missing, and for text
    is_coarse: NDArray[np.bool_]  # its bins merge numbers, so a trend needs its rows' own scores
    is_text: NDArray[np.bool_]
    gaps: dict[int, NDArray[np.bool_]]
    causes: set[int] = field(default_factory=set)  # whose gaps take no part in their pairs

    @classmethod
    def of(cls, table: Table) -> Columns:
        n_rows, n_columns = table.shape
        encoding = Encoding.without_target(table)
        matrix = encoding.matrix(table)
        terms = Terms.learn(encoding, matrix, to_the_ends=True)
        codes = terms.codes(encoding, table, matrix)
        text = [each.column for each in encoding.categories]
        owners = terms.owners(encoding)
        gaps = {int(c): matrix[:, n_columns + at] > 0 for at, c in enumerate(encoding.gap_slots)}
        values = matrix[:, :n_columns].T.copy()
        del matrix

        for term, each in enumerate(encoding.categories, len(terms.columns)):
            values[each.column] = np.minimum(codes[term], N_BINS - 1)
            if None in each.levels.spellings:
                gaps[each.column] = codes[term] == each.levels.spellings.index(None)
        is_text = np.isin(np.arange(n_columns), text)
        for column, missing in gaps.items():
            values[column, missing & ~is_text[column]] = np.nan
        bins = Bins(np.empty(values.shape, np.uint8), np.zeros((n_columns, N_BINS)))
        is_coarse = np.zeros(n_columns, bool)
        step = max(1, _BLOCK_CELLS // n_rows)
        for start in range(0, n_columns, step):
            some = slice(start, start + step)
            bins.codes[some], bins.scores[some], is_coarse[some] = _describe(values[some])
        values[is_text], bins.scores[is_text] = 0, 0
        return cls(terms, codes, owners, bins, values, is_coarse, is_text, gaps)

    def curve(self, column: int) -> list[Design]:
        """The linear splines of a number, which reach its extremes; none for text."""
        terms = np.flatnonzero(self.owners[: len(self.terms.columns)] == column)
        parts = []
        for term in terms.tolist():
            n_knots = int(np.diff(self.terms.starts)[term])
            places = self.codes[term] / N_STEPS
            below = np.minimum(places.astype(np.int32), n_knots - 2)
            above = (places - below).astype(np.float32)
            index = np.column_stack([below, below + 1])
            parts.append(Design(index, np.column_stack([1 - above, above]), n_knots))
        return parts

    def left_out(self, column: int) -> NDArray[np.bool_]:
        return self.gaps[column] if column in self.causes else self.bins.codes[column] == LEFT_OUT

    def leave_out_gaps(self, column: int) -> None:
        self.causes.add(column)
        codes = self.bins.codes[column]
        if not self.is_text[column] or np.all(
            self.gaps[column][codes == codes[self.gaps[column]][0]]
        ):
            codes[self.gaps[column]] = LEFT_OUT

    def score_text(self, column: int, effects: NDArray[np.float64]) -> None:
        """Order a text column's bins by their main effect, so that it can have a trend too."""
        codes = self.bins.codes[column]
        sizes = np.bincount(codes, minlength=LEFT_OUT + 1)
        means = np.bincount(codes, effects, LEFT_OUT + 1) / np.maximum(sizes, 1)
        if np.count_nonzero(sizes[:N_BINS]) == 2:
            means = (np.arange(len(sizes)) == sizes[:N_BINS].argmax()).astype(float)
        means -= np.average(means[:N_BINS], weights=sizes[:N_BINS] + 1e-9)
        means[LEFT_OUT] = 0
        means /= np.sqrt(np.average(means**2, weights=sizes)) + 1e-30
        self.bins.scores[column], self.scores[column] = means[:N_BINS], means[codes]

    def copies(self, among: NDArray[np.int32]) -> dict[int, int]:
        """Each column that repeats an earlier one, whatever its units or spelling, and that one."""
        firsts: dict[int, list[int]] = {}
        found = {}
        for column in among[self.bins.codes.max(axis=1)[among] > 0].tolist():
            alike = firsts.setdefault(hash(self.bins.codes[column].tobytes()), [])
            same = [other for other in alike if self._are_same(column, other)]
            if same:
                found[column] = same[0]
            else:
                alike.append(column)
        return found

    def _are_same(self, a: int, b: int) -> bool:
        return np.array_equal(self.bins.codes[a], self.bins.codes[b]) and np.allclose(
            np.abs(self.scores[a]), np.abs(self.scores[b]), atol=1e-3
        )


def _describe(
    values: NDArray[np.float32],
) -> tuple[NDArray[np.uint8], NDArray[np.float64], NDArray[np.bool_]]:
    """Some columns' bins, the bins' scores, and which are coarse. `values` become their scores."""
    n_columns, n_rows = values.shape
    ordered, missing = np.sort(values, axis=1), np.isnan(values)
    n_known = n_rows - missing.sum(axis=1)
    own_bin = n_rows - n_known >= _SHARE_FOR_A_MISSING_BIN * n_rows

    # A run of equal values ends where the next differs. Runs are padded with empty ones.
    is_last = np.append(ordered[:, 1:] != ordered[:, :-1], np.ones((n_columns, 1), bool), axis=1)
    column, row = np.nonzero(is_last & ~np.isnan(ordered))
    n_runs = np.bincount(column, minlength=n_columns)
    run = np.arange(len(row)) - (np.cumsum(n_runs) - n_runs)[column]
    ends = np.repeat(n_known[:, None], max(n_runs.max(), 1), axis=1)
    ends[column, run] = row + 1
    counts = np.diff(ends, axis=1, prepend=0)
    run_bins = even_bins(counts, N_BINS - own_bin)

    bins = np.zeros(values.shape, np.uint8)
    for cut in range(N_BINS - 1):
        n_below = np.sum(counts * (run_bins <= cut), axis=1)
        bins += values > ordered[np.arange(n_columns), n_below - 1, None]
    bins[missing] = np.broadcast_to(np.where(own_bin, N_BINS - 1, LEFT_OUT)[:, None], bins.shape)[
        missing
    ]

    few = n_runs <= N_BINS - own_bin
    values[~few] = np.clip(values[~few], -_SCORE_LIMIT, _SCORE_LIMIT)
    values[missing] = 0
    values -= (values.sum(axis=1, dtype=np.float64) / np.maximum(n_known, 1))[:, None]
    values[missing] = 0
    values /= np.sqrt(np.einsum("ij,ij->i", values, values) / n_rows)[:, None] + 1e-30

    members = [bins == each for each in range(N_BINS)]
    sizes = np.stack([np.count_nonzero(each, axis=1) for each in members], axis=1)
    means = np.stack([np.einsum("ij,ij->i", values, each) for each in members], axis=1)
    ranks = commonest_first(np.broadcast_to(np.arange(N_BINS, dtype=np.uint8), sizes.shape), sizes)
    scores = np.zeros(sizes.shape)
    np.put_along_axis(scores, ranks.astype(np.intp), means / np.maximum(sizes, 1), axis=1)
    bins[bins != LEFT_OUT] = 0
    for each, rank in zip(members, ranks.T, strict=True):
        bins += each * rank[:, None]
    return bins, scores, ~few
