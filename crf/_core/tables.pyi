import numpy as np
from numpy.typing import NDArray

def measure_tables(
    bins: NDArray[np.uint16],
    sizes: NDArray[np.int32],
    pairs: NDArray[np.int32],
    rows: NDArray[np.float32],
    out: NDArray[np.float64],
) -> None: ...
