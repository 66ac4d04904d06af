import numpy as np
from numpy.typing import NDArray

class Nonzeros:
    def __init__(self, matrix: NDArray[np.float32], cells: NDArray[np.int64]) -> None: ...
