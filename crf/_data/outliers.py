"""Clip a lone target that dwarfs all the others. Several large targets are always data."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._warnings import warn

_FEWEST_ROWS = 30  # fewer show nothing of the tail
# Times as far from the median as the next. The largest of a Pareto sample with a finite mean gets
# there in under 1 table of 100. A lower bar would clip more real values, and catch smaller errors.
_FAR = 100


def find_outlier(values: NDArray[np.float64], weights: NDArray[np.float64]) -> int | None:
    """The row, if any, that lies farther from the median than all other rows together."""
    kept = weights > 0
    if kept.sum() < _FEWEST_ROWS:
        return None
    distances = np.abs(values - np.quantile(values[kept], 0.5, method="lower"))
    # A rate over a short exposure is large by nature, and does little harm.
    relative = weights / weights.max()
    distances *= np.minimum(relative / relative[kept].mean(), 1)
    row = int(distances.argmax())
    others = np.delete(distances, row)
    if others.any() and distances[row] > max(others.sum(), _FAR * others.max()):
        return row
    return None


def clip_outlier(
    values: NDArray[np.float64], weights: NDArray[np.float64], name: str | None = None
) -> NDArray[np.float64]:
    """Move the outlier into the range of the other values, and say so if they have a `name`."""
    row = find_outlier(values, weights)
    if row is None:
        return values
    others = np.delete(values, row)[np.delete(weights, row) > 0]
    clipped = values.copy()
    clipped[row] = np.clip(values[row], others.min(), others.max())
    if name is None:
        return clipped
    warn(
        f"{name} has 1 value that outweighs all the others together: {values[row]:g} in row {row}. "
        f"It is taken for an error, and clipped to {clipped[row]:g}. To keep it, set "
        "clip_targets=False."
    )
    return clipped
