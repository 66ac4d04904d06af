"""The rows of one fit, in each form that its steps need."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table
from .._data.targets import Target
from .._encoding.matrix import Encoding
from .growth import Sample


@dataclass(frozen=True)
class Problem:
    table: Table
    target: Target
    encoding: Encoding
    sample: Sample
    sides: list[NDArray[np.int32]]  # the columns on each side of a pair
    weights: NDArray[np.float32]  # the sample's, balanced if each tree's bootstrap is
    folds: NDArray[np.int32]
    seed: int  # for all that is learnt before the trees
