from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Sampler:
    @property
    def width(self) -> int: ...
    def __init__(
        self,
        space: Any,
        n_candidates: int,
        features: Sequence[list[int]] = ...,
        screened: Sequence[tuple[list[int], list[int]]] = ...,
        favoured: NDArray[np.int32] | None = ...,
    ) -> None: ...
    def candidates(self, seed: int) -> list[tuple[int, int, int]]: ...
