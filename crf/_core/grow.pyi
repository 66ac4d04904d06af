from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rules import Rules
from .tally import Recorder

class Grower:
    def __init__(
        self,
        matrix: NDArray[np.float32],
        rules: Rules,
        recorder: Recorder | None,
        strata: NDArray[np.int64],
        plan: Any,
    ) -> None: ...
    def grow(
        self,
        order: NDArray[np.int32],
        y: NDArray[np.int32] | NDArray[np.float32],
        weights: NDArray[np.float32],
        baselines: NDArray[np.float32] | None,
        seeds: NDArray[np.uint64],
        first_number: int,
    ) -> tuple[bytes, ...]: ...
