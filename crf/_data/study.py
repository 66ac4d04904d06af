"""A table and its outcome, read together for pair analysis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Table
from .targets import Outcome, Target, TargetScale, pull_in_wild
from .weights import read_sample_weight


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
        members = None if groups is None else _read_groups(groups, table.shape[0])
        if not (kept := weights > 0).all():
            table, weights, outcome.values = table.take(kept), weights[kept], outcome.values[kept]
            members = None if members is None else np.unique(members[kept], return_inverse=True)[1]
        weights = weights / weights.max()
        classes = scale = None
        if is_number:
            values = pull_in_wild(outcome.numbers())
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


def _read_groups(groups: Any, n_rows: int) -> NDArray[np.intp]:
    if np.ndim(groups) != 1 or len(groups) != n_rows:
        raise ValueError(f"groups must have one value for each of the {n_rows} rows.")
    cells = Outcome(groups, n_rows)
    cells.name = "groups"
    cells.refuse_gaps("group")
    numbers: dict[Any, int] = {}
    members = [numbers.setdefault(cell, len(numbers)) for cell in cells.values.tolist()]
    if len(numbers) < 2:
        raise ValueError("groups has only one value, so no two rows are independent.")
    return np.array(members, np.intp)
