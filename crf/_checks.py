"""Check parameters, saying what each accepts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

Rule = tuple[Callable[[Any], Any], str]


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def is_count(value: Any, least: float = 1, most: float = math.inf) -> bool:
    return isinstance(value, Integral) and not is_flag(value) and least <= int(value) <= most


def is_number(value: Any, least: float = -math.inf, most: float = math.inf) -> bool:
    if not isinstance(value, Real) or is_flag(value):
        return False
    return math.isfinite(value) and least <= float(value) <= most


def is_fraction(value: Any) -> bool:
    return is_number(value, 0, 1) and value > 0 and not isinstance(value, Integral)


def is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def check(rules: Mapping[str, Rule], values: Mapping[str, Any]) -> None:
    for name, (accepts, description) in rules.items():
        if name in values and not accepts(values[name]):
            raise ValueError(f"{name} must be {description}; got {values[name]!r}.")


FLAG: Rule = (is_flag, "True or False")
OPTIONAL_COUNT: Rule = (lambda v: v is None or is_count(v), "None or an integer of at least 1")


def check_version(version: Any, newest: int, what: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"The stored {what} is corrupt: it has no format version.")
    if version > newest:
        raise ValueError(
            f"This {what} was stored in format {version} by a newer release; this one reads up "
            f"to format {newest}. Upgrade composite-random-forest."
        )
