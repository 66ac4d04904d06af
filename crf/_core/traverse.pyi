from typing import Any

import numpy as np
from numpy.typing import NDArray

def find_leaves(
    trees: Any,
    matrix: Any,
    rows: NDArray[np.int32],
    out: NDArray[np.int32],
    kernel: str | None,
) -> None: ...
def add_votes(
    trees: Any,
    values: Any,
    matrix: Any,
    rows: NDArray[np.int32],
    out: NDArray[np.float64],
    kernel: str | None,
) -> None: ...
def link_children(
    forks: NDArray[np.uint8], node_start: NDArray[np.int64], nodes: NDArray[np.void]
) -> bool: ...
