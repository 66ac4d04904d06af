import numpy as np
from numpy.typing import NDArray

N_FOLDS: int
N_STEPS: int

def sweep(
    codes: NDArray[np.uint16],
    starts: NDArray[np.int64],
    knots: NDArray[np.float64],
    values: NDArray[np.float64],
    lines: NDArray[np.float64],
    variances: NDArray[np.float64],
    moments: NDArray[np.float64],
    scores: NDArray[np.float32],
    gradients: NDArray[np.float32],
    hessians: NDArray[np.float32],
    weights: NDArray[np.float32],
    dispersion: float,
    is_linear: bool,
    order: NDArray[np.int64],
    shares: NDArray[np.float64],
) -> float: ...
def count_below(edges: NDArray[np.float32], values: NDArray[np.float32]) -> NDArray[np.int32]: ...
def code_rows(
    matrix: NDArray[np.float32],
    columns: NDArray[np.int32],
    starts: NDArray[np.int64],
    knots: NDArray[np.float32],
    out: NDArray[np.uint16],
) -> None: ...
def even_bins(counts: NDArray[np.intp], n_bins: int) -> NDArray[np.uint8]: ...
def add_curves(
    matrix: NDArray[np.float32],
    columns: NDArray[np.int32],
    starts: NDArray[np.int64],
    knots: NDArray[np.float32],
    values: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...
