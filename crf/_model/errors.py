"""How far a row's target may lie from its prediction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator
from scipy.special import expit, logit

from .._additive.model import AdditiveModel
from .._data.table import Table
from .._data.targets import TargetScale
from .._encoding.categories import Categories

Floats = NDArray[np.float64]
Rows = tuple[list[Categories], Table, NDArray[np.float32]]  # the matrix is from `with_predictions`


@dataclass
class ErrorModel:
    """A target is the prediction plus the row's size times an error, or else one common value.

    The size's logarithm and the common value's log-odds are sums of main effects: of the matrix's
    columns, then of the model's own score, and then of the logarithm of any exposure. The errors'
    distribution varies with the row's *position*, which is those log-odds or else the score.
    """

    log_sizes: AdditiveModel
    log_odds: AdditiveModel | None  # None if no value is common
    common: float  # in the target's units
    positions: Floats  # at least two, rising
    shares_below: Floats  # at each position: of the other values, those below the common one
    levels: Floats  # from 0 to 1
    shapes: Floats  # (positions, levels): the errors' quantiles
    mean_exposure: float  # 0 if the model takes none

    def sizes(self, rows: Rows) -> Floats:
        """Of shape (rows, 1)."""
        return np.exp(self.log_sizes.scores(*rows))

    def half_width(self) -> float:
        """Of the errors' usual 90% interval."""
        low, high = np.interp([0.05, 0.95], self.levels, self.shapes.mean(axis=0))
        return float(high - low) / 2

    def quantiles(
        self,
        levels: Floats,
        rows: Rows,
        means: Floats,
        doubts: Floats,
        growth: Floats,
        scale: TargetScale,
    ) -> Floats:
        """Of shape (rows, levels), for rising levels.

        `means` and `doubts` are (rows, 1), in standard units. A later row's doubt is the half-width
        of the 90% interval of one more error, which is logistic and independent of the usual one.
        Both errors are multiplied by its `growth`.
        """
        chances = np.zeros(means.shape)
        positions = rows[2][:, -2:-1]
        if self.log_odds:
            positions = np.maximum(self.log_odds.scores(*rows), self.positions[0])
            chances = np.minimum(expit(positions), 1 - 1e-9)
        # The common value takes the levels from `first` on, and the errors share the others.
        first = (1 - chances) * np.interp(positions, self.positions, self.shares_below)
        is_below, is_above = levels < first, levels > first + chances
        own_levels = (np.where(is_below, levels, levels - chances) / (1 - chances)).clip(0, 1)
        shape_at = RegularGridInterpolator((self.positions, self.levels), self.shapes)
        places, sizes = positions.clip(*self.positions[[0, -1]]), self.sizes(rows)
        errors = sizes * shape_at((places, own_levels))
        if doubts.any():
            medians = sizes * shape_at((places, 0.5))
            further = doubts * logit(own_levels.clip(1e-4, 1 - 1e-4)) / logit(0.95)
            wider = medians + np.sign(further) * np.hypot(errors - medians, further)
            errors = np.where(doubts > 0, wider, errors)
        out = scale.predictions(means + growth * errors)
        if self.log_odds:
            sides = np.minimum(out, self.common), np.maximum(out, self.common)
            out = np.select([is_below, is_above], sides, self.common)
        return np.maximum.accumulate(out, axis=1)  # against rounding


def with_predictions(
    matrix: NDArray[np.float32], scores: NDArray[np.floating], exposures: NDArray[np.floating]
) -> NDArray[np.float32]:
    """`exposures` are in multiples of their mean in training."""
    added = np.column_stack([scores, np.log(exposures + 1e-30)]).astype(np.float32)
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(added)], format="csr")
    return np.hstack([matrix, added])
