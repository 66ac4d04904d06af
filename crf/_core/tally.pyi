import numpy as np
from numpy.typing import NDArray

PAPER_UNIT: float
POOLED_UNIT: float
SMALLEST_POOLED_SHARE: float

class Sums:
    def __init__(self, start: int, paper: NDArray[np.int64], pooled: NDArray[np.int64]) -> None: ...
    def replay(
        self,
        draws: NDArray[np.void],
        places: NDArray[np.int64],
        values: NDArray[np.float32],
        weight: float,
    ) -> None: ...

def add_evidence(
    draws: NDArray[np.void],
    places: NDArray[np.int64],
    values: NDArray[np.float32],
    start: int,
    pooled: NDArray[np.int64],
) -> None: ...

class Recorder:
    @property
    def n_bytes(self) -> int: ...
    @property
    def node_means(self) -> int: ...
    def __init__(
        self,
        screened: Sums,
        max_bytes: int,
        alone: NDArray[np.int64],
        skips_used_up: bool,
    ) -> None: ...
    def send_to(self, sums: Sums) -> None: ...
    def close_tree(self, weight: float) -> None: ...
    def take_log(self) -> tuple[bytes, bytes]: ...
