"""Find the columns that a parameter names."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Labels, Table


def read_groups(pairs: Any, table: Table) -> list[NDArray[np.int32]]:
    """The positions of the columns in each group: one group of all columns, or two."""
    if pairs is None:
        return [np.arange(table.shape[1], dtype=np.int32)]
    accepted = "pairs must be None or (left, right), two lists of column names or positions"
    if not isinstance(pairs, tuple | list) or len(pairs) != 2:
        raise ValueError(f"{accepted}; got {pairs!r}.")
    groups = []
    for group in pairs:
        if isinstance(group, slice):
            group = range(table.shape[1])[group]
        if np.ndim(group) != 1 or not len(group):
            raise ValueError(f"{accepted}; got the group {group!r}.")
        groups.append(column_positions(group, table.labels, table.shape[1], "pairs"))
        if len(np.unique(groups[-1])) < len(group):
            raise ValueError("pairs lists a column twice in one group.")
    return groups


def column_positions(keys: Any, labels: Any, n_columns: int, parameter: str) -> NDArray[np.int32]:
    """Look up columns: text by name, and integers by position."""
    by_name = {} if labels is None else {label: at for at, label in enumerate(labels)}
    positions = []
    for key in keys:
        if isinstance(key, str) and key in by_name:
            positions.append(by_name[key])
        elif isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -n_columns <= key < n_columns:
                raise ValueError(f"{parameter} has position {key}, but X has {n_columns} columns.")
            positions.append(int(key) % n_columns)
        else:
            raise ValueError(f"{parameter} has {key!r}, which is no column name or position of X.")
    return np.array(positions, dtype=np.int32)


def read_categorical(features: Any, labels: Labels, n_columns: int) -> set[int] | None:
    """The columns that `categorical_features` lists; None if it leaves that to the dtypes."""
    if features is None or (isinstance(features, str) and features == "from_dtype"):
        return None if features else set()
    if np.ndim(features) != 1:
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of column names, of "
            f"positions or of booleans; got {features!r}."
        )
    if np.asarray(features).dtype != bool:
        return set(column_positions(features, labels, n_columns, "categorical_features").tolist())
    if len(features) != n_columns:
        raise ValueError(
            f"categorical_features has {len(features)} booleans, but X has {n_columns} columns."
        )
    return set(np.flatnonzero(features).tolist())


def read_pair(pair: Any, table: Table, parameter: str = "pair") -> tuple[int, int]:
    """Two columns as rankings name them. An integer is a label if X has it, or else a position."""
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"{parameter} must be two column names or positions; got {pair!r}.")
    names = table.labels or [table.name(column) for column in range(table.shape[1])]
    keys = [names.index(key) if key in names else key for key in pair]
    a, b = column_positions(keys, None, len(names), parameter).tolist()
    return a, b
