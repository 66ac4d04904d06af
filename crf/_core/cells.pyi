import numpy as np
from numpy.typing import NDArray

N_BINS: int
LEFT_OUT: int
CHUNK_ROWS: int
CHUNK_SUM: int

class CellTest:
    def __init__(
        self,
        bins: NDArray[np.uint8],
        scores: NDArray[np.float64],
        values: NDArray[np.float32],
        units: NDArray[np.float64],
        empty: float,
        kernel: str | None,
    ) -> None: ...
    def add(
        self, bins: NDArray[np.uint8], scores: NDArray[np.float64], out: NDArray[np.float64]
    ) -> None: ...

def combine(sums: NDArray[np.float64], out: NDArray[np.float64]) -> None: ...
