from collections.abc import Iterable
from typing import Any

from .scorer import Scorer

class Rules:
    def __init__(
        self,
        scorer: Scorer,
        quadrant: bool,
        min_leaf: int,
        columns: Iterable[int],
        exact_cuts: bool,
        signs: Iterable[int],
        steps: Any,
    ) -> None: ...
