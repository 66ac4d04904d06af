from typing import Any

import numpy as np
from numpy.typing import NDArray

def node_depths(nodes: NDArray[np.void], node_start: NDArray[np.int64]) -> tuple[int, int]: ...

class Explainer:
    def __init__(
        self,
        trees: Any,
        leaves: Any,
        players: NDArray[np.int32],
        n_players: int,
        outputs: range,
        background: NDArray[np.float32],
        kernel: str | None,
    ) -> None: ...
    def add(
        self,
        rows: NDArray[np.float32],
        out: NDArray[np.float64],
        with_pairs: bool,
        cancelled: NDArray[np.uint8],
    ) -> list[tuple[bytes, bytes]]: ...
