"""A table and its outcome, read together for pair analysis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Table
from .targets import Outcome, Target, TargetScale, read_groups
from .weights import read_sample_weight
from .wild import clip_wild


@dataclass
class Study:
    """Rows of weight 0 are already left out."""

    table: Table
    target: Target
    weights: NDArray[np.float32]  # with a mean of 1
    groups: NDArray[np.intp] | None  # numbered from 0
    classes: NDArray[Any] | None
    scale: TargetScale | None
    name: str  # of the outcome

    @classmethod
    def read(cls, table: Table, y: Any, task: str, sample_weight: Any, groups: Any) -> Study:
        outcome = Outcome(y, table.shape[0])
        is_number = outcome.is_number(task)
        weights = read_sample_weight(sample_weight, table.shape[0])
        members = read_groups(groups, table.shape[0])
        if not (kept := weights > 0).all():
            table, weights, outcome.values = table.take(kept), weights[kept], outcome.values[kept]
            members = None if members is None else np.unique(members[kept], return_inverse=True)[1]
        weights = weights / weights.max()
        classes = scale = None
        if is_number:
            values = clip_wild(outcome.numbers(), weights, table, outcome.name)
            scale = TargetScale.of(values, weights)
            target = scale.target(values)
        else:
            classes, codes = outcome.classes()
            target = Target.of_classes(codes, len(classes))
        if np.ptp(target.values) == 0:
            kind = "value" if is_number else "class"
            raise ValueError(f"y has only one {kind}, so there is nothing to test.")
        relative = (weights / weights.mean()).astype(np.float32)
        return cls(table, target, relative, members, classes, scale, outcome.label)
