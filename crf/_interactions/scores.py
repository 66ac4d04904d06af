"""Pairs and their scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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
