"""Find the rows that are not independent: copies of each other, or members of one group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .table import Table, as_floats

_CHUNK_CELLS = 2**18
_FIRST_COLUMNS = 8  # mostly enough to show that no row repeats
_FEWEST_DISTINCT = 20  # fewer are the cells of a design, whatever their counts
# Equal rows are copies only if a row would have fewer twins than this by chance. A higher value
# catches copies in coarser tables, and takes more independent rows for copies.
_CHANCE_TWINS = 0.1
_AGREEING = 0.8  # of the repeated rows must have one target, or they are separate measurements
_SAMPLE = (2000, 64)  # rows and columns that the chance is judged on

Numbers = NDArray[np.intp]


@dataclass
class Repeats:
    """`units` numbers the sets of rows that must share a fold; None if all are independent.

    `merged` numbers the sets of copies that count as one row, in the order of their first rows.
    """

    units: Numbers | None
    merged: Numbers | None = None

    @classmethod
    def find(cls, table: Table, y: NDArray[Any], groups: Numbers | None) -> Repeats:
        twins = _equal_rows(table)
        if twins is None:
            return cls(groups)
        copies = _numbered(twins * len(y) + np.unique(y, return_inverse=True)[1])
        if _could_be_chance(table, first_rows(twins)):
            return cls(groups, _whole_repeats(copies))
        repeated = np.bincount(twins) > 1
        agree = np.mean(np.bincount(twins[first_rows(copies)])[repeated] == 1) >= _AGREEING
        units = twins if groups is None else _joined(twins, groups)
        return cls(units, copies if agree else _whole_repeats(copies))


def first_rows(numbers: Numbers) -> Numbers:
    return np.unique(numbers, return_index=True)[1]


def _numbered(keys: NDArray[np.integer]) -> Numbers:
    """From 0, in the order of first appearance."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def _equal_rows(table: Table) -> Numbers | None:
    for n_columns in sorted({min(_FIRST_COLUMNS, table.shape[1]), table.shape[1]}):
        hashes = _hashes(table, n_columns)
        if np.diff(np.sort(hashes)).all():
            return None
    return _numbered(hashes)


def _cells(table: Table, rows: Any, n_columns: int) -> NDArray[np.float64]:
    """The first columns as numbers that are equal, bit for bit, where the cells are."""
    cells = np.add(as_floats(table.numbers[rows, :n_columns]), 0.0, dtype=np.float64)
    cells[np.isnan(cells)] = np.inf
    for column, text in table.text.items():
        if column < n_columns:
            cells[:, column] = text.codes[rows]
    return cells


def _hashes(table: Table, n_columns: int) -> NDArray[np.uint64]:
    keys = np.random.default_rng(0).integers(2**63, size=n_columns, dtype=np.uint64) * 2 + 1
    step, parts = max(1, _CHUNK_CELLS // n_columns), []
    for start in range(0, table.shape[0], step):
        bits = _cells(table, slice(start, start + step), n_columns).view(np.uint64)
        for _ in range(2):  # a small whole number has only high bits, which must reach the low
            bits ^= bits >> 32
            bits *= keys
        parts.append(bits.sum(axis=1))
    return np.concatenate(parts)


def _could_be_chance(table: Table, distinct: Numbers) -> bool:
    """Whether the columns have so few values that independent rows would often be equal."""
    if len(distinct) < _FEWEST_DISTINCT:
        return True
    rows = distinct[:: -(-len(distinct) // _SAMPLE[0])]
    cells = _cells(table, rows, min(_SAMPLE[1], table.shape[1]))
    agreements = [
        np.sum((np.unique(each, return_counts=True)[1] / len(rows)) ** 2) for each in cells.T
    ]
    return bool(len(distinct) * np.prod(agreements) > _CHANCE_TWINS)


def _whole_repeats(copies: Numbers) -> Numbers | None:
    """If every count is a multiple of one number, the whole table was repeated that often."""
    counts = np.bincount(copies)
    times = np.gcd.reduce(counts)
    if times == 1 or len(counts) < _FEWEST_DISTINCT:
        return None
    return _numbered(np.argsort(np.argsort(copies, kind="stable")) // times)


def _joined(twins: Numbers, groups: Numbers) -> Numbers:
    """Groups that have a row in common become one, unless that leaves too few to cross-fit."""
    n = len(twins)
    links = sparse.coo_array((np.ones(n), (twins, n + groups)), shape=(2 * n + groups.max(),) * 2)
    joined = _numbered(connected_components(links, directed=False)[1][twins])
    return joined if np.bincount(joined).max() <= n / 2 else groups
