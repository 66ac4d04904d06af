import numpy as np
from numpy.typing import NDArray

TAIL: float

def scale_rows(
    values: NDArray[np.floating],
    columns: NDArray[np.int32],
    scales: NDArray[np.float64],
    out: NDArray[np.float32],
) -> int: ...
