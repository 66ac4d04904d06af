from collections.abc import Sequence
from typing import Any

class Sampler:
    @property
    def width(self) -> int: ...
    def __init__(
        self,
        space: Any,
        n_candidates: int,
        features: Sequence[list[int]] = ...,
        screened: Sequence[tuple[list[int], list[int]]] = ...,
        dated: Sequence[int] = ...,
    ) -> None: ...
    def candidates(self, seed: int, in_a_patch: bool = ...) -> list[tuple[int, int, int]]: ...
