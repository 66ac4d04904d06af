"""How a smoothed model weighs its trees and its main effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass
class Smoothing:
    """A row's scores are `bias`, plus the mean of its leaves, plus the weighted main effects.

    The leaves already hold `tree_weight` times their shrunk log-odds or mean, and
    `baseline_weight` times their shrunk mean of the main effects.
    """

    amount: float
    priors: NDArray[np.float64]  # each class's share of the weight; empty for a number
    tree_weight: float
    effect_weight: float
    baseline_weight: float
    bias: NDArray[np.float64]

    def finish(self, means: NDArray[np.float64], effects: NDArray[np.floating] | None) -> None:
        """Turn the means of rows' leaves into their scores, in place."""
        means += self.bias
        if effects is not None:
            means[:, -effects.shape[1] :] += self.effect_weight * effects
