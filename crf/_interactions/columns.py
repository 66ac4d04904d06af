"""What the test needs of each column: codes for its main effect, four bins, and a score."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._additive.bins import KNOTS_TO_TEST, Binned
from .._additive.terms import Terms
from .._core.cells import LEFT_OUT, N_BINS
from .._core.curves import N_STEPS, even_bins
from .._data.table import Table
from .._encoding.matrix import Encoding
from .cells import Bins
from .design import Design

_SHARE_FOR_A_MISSING_BIN = 0.1  # a smaller bin would add more noise than signal
_SCORE_LIMIT = 4.0  # in scales from the median, so that no outlier owns a trend


@dataclass
class Columns:
    """Arrays are by the user's column, and then by row."""

    terms: Terms
    codes: NDArray[np.uint16]  # by term
    sources: NDArray[np.int32]  # each term's column
    bins: Bins
    scores: NDArray[np.float32]  # standardised, for the trend; 0 where missing, and for text
    is_coarse: NDArray[np.bool_]  # its bins merge numbers, so a trend needs its rows' own scores
    is_text: NDArray[np.bool_]
    missing: dict[int, NDArray[np.bool_]]  # for each column that has any
    causes: set[int] = field(default_factory=set)  # whose missing cells take no part in their pairs

    @classmethod
    def of(cls, table: Table) -> Columns:
        encoding, n_columns = Encoding.without_target(table), table.shape[1]
        matrix = encoding.matrix(table)
        binned = Binned.of(encoding, table, matrix, encoding.curve_features(), KNOTS_TO_TEST)
        terms, sources = binned.terms, binned.terms.sources(encoding)
        missing = {slot: matrix[:, at] > 0 for slot, at in encoding.missing_indicators().items()}
        scores = matrix[:, :n_columns].T.copy()  # 0 for text

        bins, bin_scores = np.zeros(scores.shape, np.uint8), np.zeros((n_columns, N_BINS))
        is_text, is_coarse = np.zeros((2, n_columns), bool)
        for term, each in enumerate(encoding.categories, len(terms.features)):
            is_text[each.column] = True
            bins[each.column] = binned.merged(term, N_BINS).take(binned.codes[term])
            if None in each.levels.spellings:
                missing[each.column] = binned.codes[term] == each.levels.spellings.index(None)
        # A number's own curve, or the indicator of its missing values if it has no other.
        numbers, firsts = np.unique(sources[: len(terms.features)], return_index=True)
        for column, term in zip(numbers.tolist(), firsts.tolist(), strict=True):
            known = ~missing[column] if column in missing else np.ones(len(scores[0]), bool)
            bins[column], n_bins = _bin_a_number(binned.codes[term], known)
            is_coarse[column] = binned.n_values[term] > n_bins
            scores[column] = _standardised(scores[column], known, is_coarse[column])
            sizes = np.bincount(bins[column], minlength=N_BINS)[:N_BINS]
            sums = np.bincount(bins[column], scores[column], N_BINS)[:N_BINS]
            bin_scores[column] = sums / np.maximum(sizes, 1)
        by_bin = Bins.of(bins, bin_scores)
        return cls(terms, binned.codes, sources, by_bin, scores, is_coarse, is_text, missing)

    def curve(self, column: int) -> list[Design]:
        """The linear splines of a number, which reach its extremes; none for text."""
        terms = np.flatnonzero(self.sources[: len(self.terms.features)] == column)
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
        return (
            self.missing[column] if column in self.causes else self.bins.codes[column] == LEFT_OUT
        )

    def leave_out_missing(self, column: int) -> None:
        self.causes.add(column)
        codes = self.bins.codes[column]
        if not self.is_text[column] or np.all(
            self.missing[column][codes == codes[self.missing[column]][0]]
        ):
            codes[self.missing[column]] = LEFT_OUT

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


def _bin_a_number(
    codes: NDArray[np.uint16], known: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8], int]:
    """Each row's bin, and how many bins the known values may have.

    Missing values get the last bin if they are many, and are otherwise left out.
    """
    n_bins, of_missing = N_BINS, LEFT_OUT
    if 1 - known.mean() >= _SHARE_FOR_A_MISSING_BIN:
        n_bins = of_missing = N_BINS - 1
    merged = even_bins(np.bincount(codes[known], minlength=codes.max() + 1), n_bins)
    return np.where(known, merged.take(codes), of_missing), n_bins


def _standardised(
    values: NDArray[np.float32], known: NDArray[np.bool_], clips: bool
) -> NDArray[np.float64]:
    """With mean 0 and variance 1, and 0 where missing."""
    if clips:
        values = np.clip(values, -_SCORE_LIMIT, _SCORE_LIMIT)
    centred = np.where(known, values - values[known].mean(dtype=np.float64), 0)
    return centred / (np.sqrt(np.mean(centred**2)) + 1e-30)
