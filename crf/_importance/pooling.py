"""Estimate each pair's mean value from the few draws that it had.

A forest draws one pair seldom, but one column often. So the estimate for columns i and j starts
from a two-way model of all pairs, and adds the pair's own residual as far as its weight goes:

    theta = mean + effect_i + effect_j
    estimate = theta + sum(w (value - theta)) / (sum(w) + prior / (1 + u**2))

The surprise u grows with the squared residual over its standard error, so that a special pair
keeps its place. Both `pair_importances_` and `pooled_pair_importances_` come from here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.pooling import PairChunk


@dataclass
class TwoWayFit:
    """The mean of all values, each slot's effect, and the variance of a value about their sum."""

    weight: float  # of all values
    mean: float
    effects: NDArray[np.float64]
    variance: float

    @classmethod
    def of(cls, chunks: Callable[[], Iterable[PairChunk]], n_slots: int) -> TwoWayFit:
        """Fit by two passes over the sums of all pairs, which `chunks()` gives."""

        def sums_by_slot(effects: NDArray[np.float64]) -> NDArray[np.float64]:
            out = np.zeros((n_slots, 4))
            for chunk in chunks():
                chunk.add_to_slots(effects, out)
            return out.T

        weights, totals, squares, _ = sums_by_slot(np.zeros(n_slots))
        if not weights.any():
            return cls(0.0, 0.0, np.zeros(n_slots), 0.0)
        mean = totals.sum() / weights.sum()
        effects = (totals - mean * weights) / (weights + 1)  # a seldom-drawn column stays near 0
        variance = (squares.sum() - 2 * np.sum(weights * effects**2)) / weights.sum() - mean**2
        # Take out each column's luck in the partners that it was drawn with.
        effects -= sums_by_slot(effects)[3] / (weights + 1)
        return cls(weights.sum() / 2, mean, effects, max(variance, 0.0))  # two slots to a value

    def estimate(self, chunk: PairChunk, n_pairs: int, prior: float) -> NDArray[np.float64]:
        """The estimate for each pair of a chunk. The two-way model has the weight `prior`."""
        out = np.empty(n_pairs)
        chunk.estimate(self.effects, self.mean, self.variance, prior, out)
        return out
