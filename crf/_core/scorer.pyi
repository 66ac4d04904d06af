from typing import Any

import numpy as np
from numpy.typing import NDArray

from .sampler import Sampler

KERNEL_LANES: int
PATTERN_UNIT: float

def kernel_names() -> list[str]: ...
def forced_kernel() -> str | None: ...

class Scorer:
    def __init__(
        self,
        sampler: Sampler,
        nonzeros: Any,
        patterns: NDArray[np.int8],
        plan: Any,
        cancelled: NDArray[np.uint8],
    ) -> None: ...
