"""What the main effects tell the trees: which features are useful, and where to cut them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass
class Cuts:
    """Splits of one encoded feature each. A row goes left at or below the value."""

    features: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    values: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))


@dataclass
class Favoured:
    """None of this counts in Eq. 12, which needs even draws. It is kept for a warm start."""

    # For each encoded feature, the chance that it matters; empty if nothing is known of that.
    chances: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    steps: Cuts = field(default_factory=Cuts)  # compete with the lines of a node
    segments: Cuts = field(default_factory=Cuts)  # are split off first, unless the table is sparse
