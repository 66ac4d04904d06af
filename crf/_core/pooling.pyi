from typing import Any

import numpy as np
from numpy.typing import NDArray

class Stretch:
    def __init__(self, space: Any, start: int, sums: NDArray[np.int64]) -> None: ...
    def add_to_slots(self, effects: NDArray[np.float64], out: NDArray[np.float64]) -> None: ...
    def estimate(
        self, effects: NDArray[np.float64], mean: float, variance: float, out: NDArray[np.float64]
    ) -> None: ...

def all_prior_draws(
    sizes: NDArray[np.float64],
    excesses: NDArray[np.float64],
    variance: float,
    out: NDArray[np.float64],
) -> None: ...
