import numpy as np
from numpy.typing import NDArray

SHARE_FLOOR: float

class Shrinker:
    @property
    def n_values(self) -> int: ...
    @property
    def n_shrinkages(self) -> int: ...
    def __init__(self, shrinkages: NDArray[np.float64], priors: NDArray[np.float64]) -> None: ...
    def load(
        self,
        nodes: NDArray[np.void],
        starts: NDArray[np.int64],
        entries: NDArray[np.void],
        weights: NDArray[np.float32],
    ) -> None: ...
    def add_values(self, leaves: NDArray[np.int32], out: NDArray[np.float32]) -> None: ...
    def leaves(self, gain: float) -> tuple[bytes, bytes]: ...
