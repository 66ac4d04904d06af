"""From the tally of draws to the importance of each pair.

Eq. 13 of the paper sums a pair's ratio to the winner (Eq. 12) over the trees, with weights beta.
A tree that never drew the pair counts 1. With the shortfall s = 1 - Eq. 12, that is

    literal = sum(beta) - sum(beta of the trees that drew the pair) * mean(s)

Every pair is equally likely to be drawn, so which trees drew it is luck. The default importance
puts the mean over all pairs in the place of that sum, and a pooled estimate in that of mean(s).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.pooling import PairChunk
from .._core.tally import PAPER_UNIT, POOLED_UNIT
from .._encoding.pairs import PairSpace
from .pooling import TwoWayFit
from .tally import Tally, TallyReader

MAX_MATRIX_CELLS = 2**28
# The weight of the two columns' effects beside a pair's own draws. More makes two seeds agree
# better, and needs more trees to show how a pair differs from the sum of its columns.
# For Eq. 12 it is in trees, times the root of the number of pairs: among more pairs, one tree
# draws each less often, and so says less of it.
_PRIOR_TREES = 15
_PRIOR_ROOTS = 12  # for the pooled importance, in draws at a root


class Importances:
    """Gives each measure a chunk of consecutive pairs at a time, so no array need hold all.

    The measures are the methods "expected", "literal", "pooled" and "draws".

    `screened` has, by id, the sums of the pairs that nodes tried beside their draws. Such a pair
    is judged by those, which saw its pattern. They take no part in its columns' effects, since the
    pattern is the pair's alone. `most` is the highest that a pair's evidence can be, and `shape` is
    that of the user's matrix.
    """

    def __init__(
        self,
        space: PairSpace,
        tally: Tally,
        screened: dict[int, NDArray[np.int64]],
        tree_weights: NDArray[np.float64],
        most: float,
        shape: tuple[int, int],
    ) -> None:
        self.space, self.tally, self.screened = space, tally, screened
        self.tree_weights, self.most, self.shape = tree_weights, most, shape
        self._tree_unit = PAPER_UNIT / tree_weights.mean()  # in which an average tree weighs 1
        self._matrices: dict[str, NDArray[Any]] = {}

    def expected(self, reader: TallyReader, start: int) -> NDArray[np.float64]:
        """Eq. 13, with the luck of the draw averaged out."""
        sums = self._with_screened(reader.paper(start), start, slice(0, 4))
        chunk = PairChunk(self.space, start, sums, self._tree_unit)
        prior = _PRIOR_TREES * np.sqrt(self.space.n_pairs)
        shortfalls = self._shortfalls.estimate(chunk, len(sums), prior).clip(0, 1)
        return self._of_shortfalls(shortfalls)

    def _of_shortfalls(self, shortfalls: Any) -> Any:
        chance_of_a_draw = self._shortfalls.weight / (self.space.n_pairs * len(self.tree_weights))
        full_marks = self.tree_weights.sum() / self.tree_weights.max()
        return full_marks * (1 - min(chance_of_a_draw, 1) * shortfalls)

    def literal(self, reader: TallyReader, start: int) -> NDArray[np.float64]:
        """Eq. 13 to the letter."""
        sums = self._with_screened(reader.paper(start), start, slice(0, 4))
        weights = self.tree_weights
        return np.maximum(weights.sum() - sums[:, 1] * PAPER_UNIT, 0) / weights.max()

    def draws(self, reader: TallyReader, start: int) -> NDArray[np.int64]:
        return reader.paper(start)[:, 3]

    def pooled(self, reader: TallyReader, start: int) -> NDArray[np.float64]:
        """The share of the pair's variance that the classes explain, over the larger nodes."""
        sums = self._with_screened(reader.pooled(start), start, slice(4, 7))
        chunk = PairChunk(self.space, start, sums, POOLED_UNIT)
        beyond_nodes = self.evidence.estimate(chunk, len(sums), _PRIOR_ROOTS)
        return np.minimum(self.node_mean + beyond_nodes, self.most)

    @cached_property
    def evidence(self) -> TwoWayFit:
        """The two-way model of the draws' evidence, which is relative to `node_mean`."""
        return self._fit("pooled", POOLED_UNIT)

    @cached_property
    def node_mean(self) -> float:
        return self.tally.node_means * POOLED_UNIT / (self.evidence.weight or 1)

    @cached_property
    def _shortfalls(self) -> TwoWayFit:
        return self._fit("paper", self._tree_unit)

    def _fit(self, sums: str, unit: float) -> TwoWayFit:
        reader = TallyReader(self.tally)

        def chunks() -> Iterator[PairChunk]:
            for start in reader.starts:
                yield PairChunk(self.space, start, getattr(reader, sums)(start), unit)

        return TwoWayFit.of(chunks, len(self.space.places))

    def _with_screened(self, sums: NDArray[np.int64], start: int, part: slice) -> NDArray[np.int64]:
        for pair, own in self.screened.items():
            if start <= pair < start + len(sums):
                sums[pair - start] = own[part]
        return sums

    def chunks(self, measure: str) -> Iterator[tuple[NDArray[np.int64], NDArray[Any]]]:
        """The ids and the values of all pairs, some at a time."""
        reader = TallyReader(self.tally)
        for start in reader.starts:
            values = getattr(self, measure)(reader, start)
            yield np.arange(start, start + len(values)), values

    def of(self, measure: str, ids: NDArray[np.int64]) -> NDArray[np.float64]:
        """The values of the pairs with these ids."""
        reader, out = TallyReader(self.tally), np.empty(len(ids))
        order = np.argsort(ids)
        numbers, firsts = np.unique(ids[order] // reader.starts.step, return_index=True)
        for number, some in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False):
            start = reader.starts[number]
            out[some] = getattr(self, measure)(reader, start)[ids[some] - start]
        return out

    def strongest(self, top: int, beyond: NDArray[np.float64] | None = None) -> NDArray[np.int64]:
        """The ids of the highest pooled importances, less the larger of their slots' `beyond`."""
        best_ids, best, least = np.zeros(0, np.int64), np.zeros(0), -np.inf
        for ids, values in self.chunks("pooled"):
            if beyond is not None:
                left, right = self.space.slots(ids)
                values -= np.maximum(beyond[left], beyond[right])
            better = values > least
            best_ids, best = np.append(best_ids, ids[better]), np.append(best, values[better])
            if len(best) > 2 * top:
                kept = np.argsort(-best, kind="stable")[:top]
                best_ids, best, least = best_ids[kept], best[kept], best[kept[-1]]
        return best_ids[np.argsort(-best, kind="stable")[:top]]

    def matrix(self, measure: str) -> NDArray[Any]:
        """Every pair's value, in the user's order of columns. It is kept once built."""
        if measure in self._matrices:
            return self._matrices[measure]
        space, (n_rows, n_columns) = self.space, self.shape
        if n_rows * n_columns > MAX_MATRIX_CELLS:
            raise ValueError(
                f"A {n_rows:,} x {n_columns:,} matrix of pairs is past the limit of "
                f"{MAX_MATRIX_CELLS:,} cells. Use crf.inspection.rank_pairs, which builds none."
            )
        out = np.zeros(self.shape, np.int64 if measure == "draws" else float)
        if n_rows > space.n_left and measure in ("expected", "literal"):
            out[:] = self._of_shortfalls(1.0)  # an empty column would have lost every node
        for ids, values in self.chunks(measure):
            rows, columns = (space.places[side] for side in space.slots(ids))
            out[rows, columns] = values
            if space.one_group:
                out[columns, rows] = values
        if space.one_group:
            np.fill_diagonal(out, 0)
        self._matrices[measure] = out
        return out
