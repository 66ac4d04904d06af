import numpy as np
from numpy.typing import NDArray

def shrink_means(
    nodes: NDArray[np.void],
    node_start: NDArray[np.int64],
    starts: NDArray[np.int64],
    entries: NDArray[np.void],
    output: int,
    weights: NDArray[np.float32],
    baselines: NDArray[np.float32],
    shrinkages: NDArray[np.float64],
    floors: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None: ...
def bound_leaves(
    nodes: NDArray[np.void],
    weights: NDArray[np.float32],
    signs: NDArray[np.int8],
    values: NDArray[np.float32],
) -> None: ...
