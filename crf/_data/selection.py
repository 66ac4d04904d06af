"""Find the columns that a parameter names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from numpy.typing import NDArray

from .._checks import is_flag
from .._warnings import warn
from .table import Labels, Table


def read_sides(pairs: Any, table: Table) -> list[NDArray[np.int32]]:
    """The positions of the columns on each side of a pair: one side of all columns, or two."""
    if pairs is None:
        return [np.arange(table.shape[1], dtype=np.int32)]
    n_given = table.shape[1] - len(table.parts)  # positions are among the user's own columns
    accepted = "pairs must be None or (left, right), two lists of column names or positions"
    if isinstance(pairs, list) and all(isinstance(group, tuple) for group in pairs):
        raise ValueError(
            f"{accepted}, but it is a list of tuples. To name single pairs, give them to "
            "interaction_scores or rank_pairs as pair_list."
        )
    if not isinstance(pairs, tuple | list) or len(pairs) != 2:
        raise ValueError(f"{accepted}; got {pairs!r}.")
    sides = []
    for group in pairs:
        if isinstance(group, slice):
            group = range(n_given)[group]
        if np.ndim(group) != 1 or not len(group):
            raise ValueError(f"{accepted}; got the group {group!r}.")
        sides.append(column_positions(group, table.labels, n_given, "pairs"))
        if len(np.unique(sides[-1])) < len(group):
            raise ValueError("pairs lists a column twice in one group.")
    return list(map(table.with_their_parts, sides))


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
            if by_name.get(key, positions[-1]) != positions[-1]:
                _warn_of_two_readings(parameter, key, "position")
        else:
            raise ValueError(f"{parameter} has {key!r}, which is no column name or position of X.")
    return np.array(positions, dtype=np.int32)


def by_label(values: Any) -> Any:
    """A pandas Series as a dict, by the text of its labels. Anything else stays as it is."""
    if is_pandas_series(values) and values.index.is_unique:
        return {str(key): each for key, each in values.items()}
    return values


def _for_each_column(values: Any, labels: Labels, n_columns: int, parameter: str) -> Any:
    """A dict or a Series as a list by position, with False for the columns that it leaves out."""
    values = by_label(values)
    if is_pandas_series(values):
        raise ValueError(f"{parameter} is a Series that repeats a label. Label it by the columns.")
    if not isinstance(values, Mapping):
        return values
    numbers = list(map(str, range(n_columns)))
    names = numbers if labels is None else list(map(str, labels))
    if set(values) == set(numbers) != set(names):  # a Series that only numbers the columns
        names = numbers
    places, out = {name: at for at, name in enumerate(names)}, [False] * n_columns
    for key, value in values.items():
        if key not in places:
            places[key] = int(column_positions([key], labels, n_columns, parameter)[0])
        out[places[key]] = value
    return out


def read_categorical(features: Any, labels: Labels, n_columns: int) -> set[int] | None:
    """The columns that `categorical_features` lists; None if it leaves that to the dtypes."""
    if features is None or (isinstance(features, str) and features == "from_dtype"):
        return None if features else set()
    if is_pandas_series(features) or isinstance(features, Mapping):
        cells = [each for _, each in features.items()]
        is_mask = all(map(is_flag, cells))  # other values would be the columns' names
        parameter = "categorical_features"
        features = _for_each_column(features, labels, n_columns, parameter) if is_mask else cells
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
    names, n_given, columns = table.names, table.shape[1] - len(table.parts), []
    for key in pair:
        is_label = key in names
        columns.append(
            names.index(key) if is_label else column_positions([key], None, n_given, parameter)[0]
        )
        if (
            is_label
            and isinstance(key, int | np.integer)
            and key != columns[-1]
            and 0 <= key < n_given
        ):
            _warn_of_two_readings(parameter, key, "label")
    return int(columns[0]), int(columns[1])


def _warn_of_two_readings(parameter: str, key: Any, taken: str) -> None:
    warn(
        f"{parameter} has {key}, which is one column's label and another's position. It is taken "
        f"as a {taken}. Give the columns text names to avoid the doubt."
    )


def read_signs(constraints: Any, labels: Labels, n_columns: int) -> list[int]:
    """`monotonic_cst` as -1, 0 or 1 for each column; empty if nothing is constrained."""
    if constraints is None:
        return []
    signs = _for_each_column(constraints, labels, n_columns, "monotonic_cst")
    if np.shape(signs) != (n_columns,) or not all(sign in (-1, 0, 1) for sign in signs):
        raise ValueError(
            f"monotonic_cst must give -1, 0 or 1 for each of the {n_columns} columns, or be a dict "
            f"of those by column name; got {constraints!r}."
        )
    return list(map(int, signs)) if any(signs) else []
