import numpy as np
from numpy.typing import NDArray

class StepFinder:
    def __init__(self, rows: NDArray[np.float32], folds: NDArray[np.int32]) -> None: ...
    def search(
        self,
        codes: NDArray[np.uint16],
        starts: NDArray[np.int64],
        n_curves: int,
        values: NDArray[np.float64],
        terms: NDArray[np.int64],
        strengths: NDArray[np.float64],
    ) -> bytes: ...
