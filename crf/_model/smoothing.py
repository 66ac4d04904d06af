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
    smallest_split: int = 0  # in rows; smaller nodes did not help the held-out rows
    floor: float = 0.0  # is added to a shrunk mean before a log link
    correction: float = 0.0  # of the bias, which makes the training rows' predictions add up

    @property
    def is_plain(self) -> bool:
        """Whether held-out rows chose the leaves' own means."""
        return (self.tree_weight, self.effect_weight) == (1, 0) and not self.bias.any()

    def finish(self, means: NDArray[np.float64], effects: NDArray[np.floating] | None) -> None:
        """Turn the means of rows' leaves into their scores, in place."""
        means += self.bias + self.correction
        if effects is not None:
            means[:, -effects.shape[1] :] += self.effect_weight * effects
