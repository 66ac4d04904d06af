"""From the tally to importances: the paper's (Eq. 13), and the pooled estimate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.tally import PAPER_UNIT, POOLED_UNIT
from .._encoding.pairs import PairSpace
from .tally import Tally

MAX_MATRIX_CELLS = 2**28
# The columns' effects count as this many draws at a root. That prior fades for a pair whose
# residual is more than a few standard errors, since a rare special pair is what users seek.
_PRIOR_DRAWS = 12.0
_STANDS_OUT = 4.0


@dataclass
class Effects:
    """The mean evidence, what each slot adds to it, and the variance of one draw about that."""

    level: float  # of the nodes; evidence is kept relative to it
    mean: float
    slots: NDArray[np.float64]
    variance: float


@dataclass
class Chunk:
    """The estimates for a stretch of pairs; `left` and `right` are their slots."""

    source: Importances
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    paper_sums: NDArray[np.int64]
    pooled_sums: NDArray[np.int64]

    def take(self, which: Any) -> Chunk:
        arrays = self.left, self.right, self.paper_sums, self.pooled_sums
        return Chunk(self.source, *(array[which] for array in arrays))

    def draws(self) -> NDArray[np.int64]:
        return self.paper_sums[:, 0]

    def paper(self) -> NDArray[np.float64]:
        """Eq. 13: each tree's weight, less its weight times the shortfall of Eq. 12."""
        weights = self.source.weights
        return np.maximum(weights.sum() - self.paper_sums[:, 1] * PAPER_UNIT, 0) / weights.max()

    def paper_error(self) -> NDArray[np.float64]:
        weights = self.source.weights
        mean, square = self.paper_sums[:, 1:].T * (PAPER_UNIT / weights.sum())
        return np.sqrt(np.maximum(square - mean**2, 0) * np.sum(weights**2)) / weights.max()

    def pooled(self) -> NDArray[np.float64]:
        """The two columns' effects, and the pair's residual as far as its evidence goes."""
        additive, excess, weight = self._shrinkage()
        return self.source.effects.level + additive + excess / weight

    def pooled_error(self) -> NDArray[np.float64]:
        size, total, squares = self.pooled_sums.T * POOLED_UNIT
        own = np.maximum(squares - total**2 / np.maximum(size, POOLED_UNIT), 0)
        weight = self._shrinkage()[2]
        return np.sqrt(own + (weight - size) * self.source.effects.variance) / weight

    def _shrinkage(self) -> tuple[NDArray[np.float64], ...]:
        effects = self.source.effects
        additive = effects.mean + effects.slots[self.left] + effects.slots[self.right]
        size, total = self.pooled_sums[:, :2].T * POOLED_UNIT
        excess = total - size * additive
        surprise = excess**2 / np.maximum(_STANDS_OUT**2 * size * effects.variance, 1e-30)
        return additive, excess, size + _PRIOR_DRAWS / (1 + surprise**2)


class Importances:
    """Estimates on demand, a chunk of pairs at a time. Dense matrices are kept once built."""

    def __init__(self, space: PairSpace, tally: Tally, weights: NDArray[np.float64]) -> None:
        self.space = space
        self.tally = tally
        self.weights = weights
        self._matrices: dict[str, NDArray[Any]] = {}

    def chunks(self) -> Iterator[Chunk]:
        for start, paper, pooled in self.tally.chunks():
            yield Chunk(self, *self.space.slots(start + np.arange(len(paper))), paper, pooled)

    @cached_property
    def effects(self) -> Effects:
        n_slots = len(self.space.places)
        size, total, partners = np.zeros((3, n_slots))
        squares = 0.0
        for own, _, sums in self._evidence():
            size += np.bincount(own, sums[0], n_slots)
            total += np.bincount(own, sums[1], n_slots)
            squares += sums[2].sum()
        if not size.any():
            return Effects(0.0, 0.0, np.zeros(n_slots), 0.0)
        mean = total.sum() / size.sum()
        slots = (total - mean * size) / (size + 1)  # a seldom-drawn column stays near the mean
        variance = (squares - 2 * size @ slots**2) / size.sum() - mean**2
        # Take out each column's luck in the partners that it was drawn with.
        for own, other, sums in self._evidence():
            partners += np.bincount(own, sums[0] * slots[other], n_slots)
        level = 2 * self.tally.levels * POOLED_UNIT / size.sum()
        return Effects(level, mean, slots - partners / (size + 1), max(variance, 0.0))

    def _evidence(self) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
        """Slots, their partners and the pooled sums of the pairs with evidence, from both sides."""
        for start, _, pooled in self.tally.chunks():
            drawn = np.flatnonzero(pooled[:, 0])
            left, right = self.space.slots(start + drawn)
            sums = pooled[drawn].T * POOLED_UNIT
            yield left, right, sums
            yield right, left, sums

    def matrix(self, estimate: str) -> NDArray[Any]:
        """The `Chunk` method of this name for every pair, in the user's order of columns."""
        if estimate in self._matrices:
            return self._matrices[estimate]
        space = self.space
        if space.n_left * space.n_right > MAX_MATRIX_CELLS:
            raise ValueError(
                f"A {space.n_left:,} x {space.n_right:,} matrix of pairs is past the limit of "
                f"{MAX_MATRIX_CELLS:,} cells. Use crf.inspection.rank_pairs, which builds none."
            )
        out = np.zeros((space.n_left, space.n_right), np.int64 if estimate == "draws" else float)
        for chunk in self.chunks():
            rows, columns = space.places[chunk.left], space.places[chunk.right]
            out[rows, columns] = values = getattr(chunk, estimate)()
            if space.one_group:
                out[columns, rows] = values
        if space.one_group:
            np.fill_diagonal(out, 0)
        self._matrices[estimate] = out
        return out
