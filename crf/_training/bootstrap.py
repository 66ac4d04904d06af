"""How much each row counts in each tree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.weights import balance

_LIGHTEST = 1e-12  # of the mean weight, so that float32 keeps every row


def relative(weights: NDArray[np.float64]) -> NDArray[np.float32]:
    """Positive weights with a mean of 1, so that `radius_prior` counts rows."""
    weights = weights / weights.max()
    return np.maximum(weights / weights.mean(), _LIGHTEST).astype(np.float32)


@dataclass(frozen=True)
class Bootstrap:
    """`n_draws=0` gives each tree every row; otherwise weights are the chances of a draw."""

    n_draws: int
    balanced: bool

    def row_weights(
        self, y: NDArray[np.int32], weights: NDArray[np.float32], seed: int
    ) -> NDArray[np.float32]:
        if not self.n_draws:
            return weights
        rng = np.random.default_rng(seed)
        if weights.min() == weights.max() and self.n_draws <= len(y):
            counts = np.bincount(rng.integers(len(y), size=self.n_draws), minlength=len(y))
        else:
            chances = weights.astype(np.float64)
            counts = rng.multinomial(self.n_draws, chances / chances.sum())
        return (balance(y, counts) if self.balanced else counts).astype(np.float32)
