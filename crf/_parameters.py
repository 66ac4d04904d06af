"""Check parameters, saying what each accepts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_TREES = 2**18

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


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(is_number(weight, 0) for weight in value.values())
    return value is None or is_word(value, "balanced", "balanced_subsample")


FLAG: Rule = (is_flag, "True or False")
OPTIONAL_COUNT: Rule = (lambda v: v is None or is_count(v), "None or an integer of at least 1")

FOREST: dict[str, Rule] = {
    "n_estimators": (lambda v: is_count(v, 1, MAX_TREES), f"an integer from 1 to {MAX_TREES:,}"),
    "max_pairs": (
        lambda v: v is None or is_word(v, "sqrt", "log2") or is_count(v) or is_fraction(v),
        "'sqrt', 'log2', an integer of at least 1, a fraction in (0, 1] or None",
    ),
    "split": (lambda v: is_word(v, "line", "quadrant"), "'line' or 'quadrant'"),
    "standardize": FLAG,
    "radius_prior": (lambda v: is_number(v, 0, 1e12), "a number from 0 to 1e12"),
    "max_node_samples": OPTIONAL_COUNT,
    "interactions": (lambda v: is_flag(v) or is_word(v, "auto"), "'auto', True or False"),
    "max_depth": OPTIONAL_COUNT,
    "min_samples_split": (
        lambda v: is_count(v, 2) or is_fraction(v),
        "an integer of at least 2 or a fraction in (0, 1]",
    ),
    "min_samples_leaf": (
        lambda v: is_count(v) or (is_fraction(v) and v < 1),
        "an integer of at least 1 or a fraction in (0, 1)",
    ),
    "bootstrap": (lambda v: is_flag(v) or is_word(v, "auto"), "'auto', True or False"),
    "max_samples": (
        lambda v: v is None or (is_number(v, 0) and v > 0),
        "None, an integer of at least 1 or a positive fraction",
    ),
    "oob_score": (lambda v: is_flag(v) or callable(v), "True, False or a scoring function"),
    "class_weight": (
        _is_class_weight,
        "None, 'balanced', 'balanced_subsample' or a dict of weights of at least 0",
    ),
    "warm_start": FLAG,
    "n_jobs": (lambda v: v is None or (is_count(v, -math.inf) and v), "None or a non-zero integer"),
    "random_state": (
        lambda v: v is None or is_count(v, 0, 2**32 - 1) or isinstance(v, np.random.RandomState),
        "None, an integer from 0 to 2**32 - 1 or a numpy.random.RandomState",
    ),
    "verbose": (lambda v: is_flag(v) or is_count(v, 0), "True, False or an integer of at least 0"),
}
