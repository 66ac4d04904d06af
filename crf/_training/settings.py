"""An estimator's parameters, checked and frozen."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import (
    FLAG,
    OPTIONAL_COUNT,
    Rule,
    check,
    is_count,
    is_flag,
    is_fraction,
    is_number,
    is_word,
)
from .._data.table import Table
from .._data.targets import Target
from .._losses import NUMBER_LOSSES

MAX_TREES = 2**18  # what the tally's fixed-point sums have room for


@dataclass(frozen=True)
class Settings:
    """The estimators' docstrings explain each. `pipeline.py` turns "auto" into a value."""

    n_estimators: int
    pairs: tuple[Any, Any] | None
    max_pairs: str | float | None
    split: str
    standardize: bool
    radius_prior: float
    literal_importances: bool
    max_node_samples: int | None
    interactions: str | bool
    smoothing: str | float
    main_effects: bool
    pair_tables: bool
    exact_cuts: bool
    skip_small_nodes: bool
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    bootstrap: str | bool
    max_samples: float | None
    oob_score: bool | Callable[..., float]
    warm_start: bool
    n_jobs: int | None
    random_state: int | np.random.RandomState | None
    verbose: int
    categorical_features: Any
    monotonic_cst: Any
    class_weight: str | Mapping[Any, float] | None = None
    criterion: str = "squared_error"
    clip_targets: bool = True

    def __post_init__(self) -> None:
        check(RULES, vars(self))

    @property
    def paper_measure(self) -> str:
        """The measure of `Importances` that `pair_importances_` shows."""
        return "literal" if self.literal_importances else "expected"

    @property
    def balances_trees(self) -> bool:
        """Whether classes are balanced in each tree's bootstrap, rather than once."""
        return self.class_weight == "balanced_subsample" and bool(self.bootstrap)


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(is_number(weight, 0) for weight in value.values())
    return value is None or is_word(value, "balanced", "balanced_subsample")


RULES: dict[str, Rule] = {
    "n_estimators": (lambda v: is_count(v, 1, MAX_TREES), f"an integer from 1 to {MAX_TREES:,}"),
    "max_pairs": (
        lambda v: v is None or is_word(v, "sqrt", "log2") or is_count(v) or is_fraction(v),
        "'sqrt', 'log2', an integer of at least 1, a fraction in (0, 1] or None",
    ),
    "split": (lambda v: is_word(v, "line", "quadrant"), "'line' or 'quadrant'"),
    "standardize": FLAG,
    "literal_importances": FLAG,
    "radius_prior": (lambda v: is_number(v, 0, 1e12), "a number from 0 to 1e12"),
    "max_node_samples": OPTIONAL_COUNT,
    "interactions": (lambda v: is_flag(v) or is_word(v, "auto"), "'auto', True or False"),
    "smoothing": (
        lambda v: is_word(v, "auto") or is_number(v, 0, 1e12),
        "'auto' or a number from 0 to 1e12",
    ),
    "main_effects": FLAG,
    "pair_tables": FLAG,
    "exact_cuts": FLAG,
    "clip_targets": FLAG,
    "criterion": (lambda v: is_word(v, *NUMBER_LOSSES), " or ".join(map(repr, NUMBER_LOSSES))),
    "skip_small_nodes": FLAG,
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


def check_constraints(signs: list[int], settings: Settings, table: Table, target: Target) -> None:
    if signs and target.n_classes > 2:
        raise ValueError(
            f"monotonic_cst needs a number or two classes, but y has {target.n_classes} classes."
        )
    if signs and settings.split == "quadrant":
        raise ValueError(
            "monotonic_cst needs split='line': a quadrant split cannot keep two columns' "
            "constraints at once."
        )
    for column, text in table.text.items():
        if signs and signs[column] and not text.is_ordered:
            raise ValueError(
                f"monotonic_cst constrains column {table.name(column)!r}, whose categories have "
                "no order. Make it an ordered categorical, or a number."
            )
