from collections.abc import Iterable
from typing import Any

class Sampler:
    @property
    def width(self) -> int: ...
    def __init__(
        self,
        space: Any,
        n_candidates: int,
        views: Iterable[int] = ...,
        view_start: Iterable[int] = ...,
        offers: Iterable[int] = ...,
    ) -> None: ...
    def candidates(self, seed: int) -> list[tuple[int, int, int]]: ...
