"""How a model weighs its shrunk trees and its additive part."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass
class Stacking:
    """A row's scores are `bias`, plus the mean of its leaves, plus the weighted additive model.

    The leaves already hold `tree_weight` times their shrunk log-odds or mean, and
    `baseline_weight` times their shrunk mean of the additive model.
    """

    shrinkage: float  # in rows
    priors: NDArray[np.float64]  # each class's share of the weight; empty for a number
    tree_weight: float
    additive_weight: float
    baseline_weight: float
    bias: NDArray[np.float64]
    smallest_split: int = 0  # in rows; smaller nodes did not help the held-out rows
    floor: float = 0.0  # is added to a shrunk mean before a log link
    correction: float = 0.0  # of the bias, which makes the training rows' predictions add up
    # The additive model already holds these factors, one for each class; empty if there are none.
    class_factors: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))

    def finish(self, means: NDArray[np.float64], effects: NDArray[np.floating] | None) -> None:
        """Turn the means of rows' leaves into their scores, in place."""
        means += self.bias + self.correction
        if effects is not None:
            means[:, -effects.shape[1] :] += self.additive_weight * effects
