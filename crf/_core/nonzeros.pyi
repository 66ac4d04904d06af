from typing import Any

class Nonzeros:
    def __init__(self, matrix: Any) -> None: ...
