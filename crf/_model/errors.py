"""How far a row's target may lie from its prediction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._additive.model import AdditiveModel
from .._data.table import Table
from .._encoding.categories import Categories

LEVELS = np.linspace(0, 1, 201)


@dataclass
class ErrorModel:
    """An error is the row's size times a draw from one distribution.

    The size's logarithm is a sum of main effects: of the matrix's columns, and of the model's own
    score, which follows them as one more column.
    """

    log_sizes: AdditiveModel
    shape: NDArray[np.float64]  # the distribution's quantiles at LEVELS

    def quantiles(
        self,
        levels: NDArray[np.float64],
        categories: list[Categories],
        table: Table,
        matrix: NDArray[np.float32],
        scores: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """Of shape (rows, levels), in the target's standard units."""
        logs = self.log_sizes.scores(categories, table, with_scores(matrix, scores))
        return np.exp(logs) * np.interp(levels, LEVELS, self.shape)


def with_scores(matrix: NDArray[np.float32], scores: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.hstack([matrix, scores], dtype=np.float32)
