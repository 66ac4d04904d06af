from typing import Any

import numpy as np
from numpy.typing import NDArray

class PairChunk:
    def __init__(self, space: Any, start: int, sums: NDArray[np.int64], unit: float) -> None: ...
    def add_to_slots(self, effects: NDArray[np.float64], out: NDArray[np.float64]) -> None: ...
    def estimate(
        self,
        effects: NDArray[np.float64],
        mean: float,
        variance: float,
        prior: float,
        out: NDArray[np.float64],
    ) -> None: ...
