import numpy as np
from numpy.typing import NDArray

def add_cross(
    left_index: NDArray[np.int32],
    left_value: NDArray[np.float32],
    right_index: NDArray[np.int32],
    right_value: NDArray[np.float32],
    weights: NDArray[np.float64],
    upper: bool,
    out: NDArray[np.float64],
) -> None: ...
