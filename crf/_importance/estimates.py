"""From the tally to importances: the paper's (Eq. 13), and the pooled estimate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.pooling import Stretch, all_prior_draws
from .._core.tally import PAPER_UNIT, POOLED_UNIT
from .._encoding.pairs import PairSpace
from .tally import Tally, TallyReader

MAX_MATRIX_CELLS = 2**28


@dataclass
class Effects:
    """The mean evidence, what each slot adds to it, and the variance of one draw about that."""

    node_mean: float  # of the nodes; evidence is kept relative to it
    mean: float
    slots: NDArray[np.float64]
    doubts: NDArray[np.float64]  # the variance of each slot's effect
    variance: float


@dataclass
class Chunk:
    """The estimates for some pairs; `left` and `right` are their slots."""

    source: Importances
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    paper_sums: NDArray[np.int64]
    pooled_sums: NDArray[np.int64]

    @classmethod
    def join(cls, chunks: list[Chunk]) -> Chunk:
        return cls(
            chunks[0].source, *map(np.concatenate, zip(*map(cls._arrays, chunks), strict=True))
        )

    def _arrays(self) -> tuple[NDArray[np.int64], ...]:
        return self.left, self.right, self.paper_sums, self.pooled_sums

    def take(self, which: Any) -> Chunk:
        return Chunk(self.source, *(array[which] for array in self._arrays()))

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
        return np.minimum(
            self.source.effects.node_mean + additive + excess / weight, self.source.most
        )

    def pooled_error(self) -> NDArray[np.float64]:
        effects = self.source.effects
        size, total, squares = self.pooled_sums.T * POOLED_UNIT
        # A few draws can agree by luck, so they scatter no less than draws do in general.
        own = np.maximum(
            squares - total**2 / np.maximum(size, POOLED_UNIT), size * effects.variance
        )
        _, excess, weight = self._shrinkage()
        prior = weight - size
        columns = effects.doubts[self.left] + effects.doubts[self.right]
        doubt = prior * effects.variance + prior**2 * columns + excess**2 * prior / weight
        return np.sqrt(own + doubt) / weight

    def _shrinkage(self) -> tuple[NDArray[np.float64], ...]:
        effects = self.source.effects
        additive = effects.mean + effects.slots[self.left] + effects.slots[self.right]
        size, total = self.pooled_sums[:, :2].T * POOLED_UNIT
        excess, prior = total - size * additive, np.empty(len(size))
        all_prior_draws(size, excess, effects.variance, prior)
        return additive, excess, size + prior


class Importances:
    """Estimates on demand, a chunk of pairs at a time. Dense matrices are kept once built.

    `most` is the highest that a pair's evidence can be.
    """

    def __init__(
        self, space: PairSpace, tally: Tally, weights: NDArray[np.float64], most: float
    ) -> None:
        self.space = space
        self.tally = tally
        self.weights = weights
        self.most = most
        self._matrices: dict[str, NDArray[Any]] = {}

    def chunks(self) -> Iterator[Chunk]:
        reader = TallyReader(self.tally)
        for start in reader.starts:
            paper, pooled = reader.both(start)
            yield Chunk(self, *self.space.slots(start + np.arange(len(paper))), paper, pooled)

    def of(self, ids: NDArray[np.int64]) -> Chunk:
        """The pairs with these ids, of which there is at least one, in the order of the ids."""
        reader, ids = TallyReader(self.tally), np.sort(ids)
        stretches, firsts = np.unique(ids // reader.starts.step, return_index=True)
        chunks = []
        for stretch, some in zip(stretches.tolist(), np.split(ids, firsts[1:]), strict=True):
            start = reader.starts[stretch]
            sums = (each[some - start] for each in reader.both(start))
            chunks.append(Chunk(self, *self.space.slots(some), *sums))
        return Chunk.join(chunks)

    def strongest(self, top: int) -> NDArray[np.int64]:
        """The ids of the pairs with the highest pooled importance."""
        effects, reader = self.effects, TallyReader(self.tally)
        ids, values = np.zeros(0, np.int64), np.zeros(0)
        least = -np.inf
        for start in reader.starts:
            sums = reader.pooled(start)
            found = np.empty(len(sums))
            Stretch(self.space, start, sums).estimate(
                effects.slots, effects.mean, effects.variance, found
            )
            better = np.flatnonzero(found > least)
            ids, values = np.append(ids, start + better), np.append(values, found[better])
            if len(ids) > 2 * top:
                kept = np.argsort(-values, kind="stable")[:top]
                ids, values, least = ids[kept], values[kept], values[kept[-1]]
        return ids[np.argsort(-values, kind="stable")[:top]]

    @cached_property
    def effects(self) -> Effects:
        n_slots, reader = len(self.space.places), TallyReader(self.tally)

        def by_slot(slots: NDArray[np.float64]) -> NDArray[np.float64]:
            out = np.zeros((n_slots, 4))
            for start in reader.starts:
                Stretch(self.space, start, reader.pooled(start)).add_to_slots(slots, out)
            return out.T

        size, total, squares, _ = by_slot(np.zeros(n_slots))
        if not size.any():
            return Effects(0.0, 0.0, np.zeros(n_slots), size, 0.0)
        mean = total.sum() / size.sum()
        slots = (total - mean * size) / (size + 1)  # a seldom-drawn column stays near the mean
        variance = (squares.sum() - 2 * np.sum(size * slots**2)) / size.sum() - mean**2
        # Take out each column's luck in the partners that it was drawn with.
        slots -= by_slot(slots)[3] / (size + 1)
        node_mean = 2 * self.tally.node_means * POOLED_UNIT / size.sum()
        # A strong column scatters most, since it is weak in the nodes below its own splits.
        scatter = np.maximum(squares - total**2 / (size + 1), 0) + max(variance, 0)
        return Effects(node_mean, mean, slots, scatter / (size + 1) ** 2, max(variance, 0.0))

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
