"""Find the equal rows that should be held out together.

A join or oversampling repeats rows. A held-out row whose copy stayed in training would flatter any
model that memorises, so copies share a fold. That is all: they are never merged, and each keeps
its weight.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .table import Table, as_floats

_CHUNK_CELLS = 2**18
_FIRST_COLUMNS = 8  # mostly enough to show that no row repeats
# A larger set of equal rows may be a kind of row, of which every fold should learn. A higher limit
# keeps more copies together, and hides more such kinds from the folds.
_FEW_ROWS = 8
_PEERS = 5  # sets of like size, one for each fold, make a large set ordinary
# In a table of a few factors, independent rows are equal by chance, and so will new rows be. That
# is taken to hold where a row would have this many twins. A higher value sees copies in coarser
# tables, and holds more of a plain table's cells out whole.
_CHANCE_TWINS = 0.5
_SAMPLE_ROWS = 2000  # that the chance is judged on

Numbers = NDArray[np.intp]


def find_copies(table: Table, y: NDArray[Any]) -> Numbers | None:
    """A number for each row, from 0, that only its copies share; None if no row has any."""
    hashes = row_hashes(table, _FIRST_COLUMNS)
    in_order = np.sort(hashes)
    repeated = in_order[1:][in_order[1:] == in_order[:-1]]
    if not len(repeated):
        return None
    in_doubt = np.flatnonzero(np.isin(hashes, repeated))  # only these need their other columns read
    hashes[in_doubt] += 2 * row_hashes(table.take(in_doubt))
    _, firsts, sets, sizes = np.unique(hashes, True, True, True)
    if len(sizes) == len(y) or _twins_by_chance(table, np.sort(firsts)) > _CHANCE_TWINS:
        return None
    # A block of blank rows stands out by its size. The rows of a join, or oversampled ones, do not.
    is_a_kind = sizes > 2 * np.sort(np.append(sizes, np.zeros(_PEERS)))[-_PEERS]
    if any(2 * np.count_nonzero(np.bincount(t.codes)) >= len(sizes) for t in table.text.values()):
        # A column names the sets, such as towns. Those with several targets are no copies.
        is_a_kind |= np.bincount(sets, y != y[firsts[sets]]) > 0
    is_a_kind &= sizes > _FEW_ROWS
    leaders = np.where(is_a_kind[sets], np.arange(len(y)), firsts[sets])
    is_leader = leaders == np.arange(len(y))
    return None if is_leader.all() else (np.cumsum(is_leader) - 1)[leaders]


def _twins_by_chance(table: Table, distinct: Numbers) -> float:
    """How many of the distinct rows would equal a given one, if the columns were independent."""
    rows = distinct[:: -(-len(distinct) // _SAMPLE_ROWS)]
    twins, step, some = float(len(distinct)), _CHUNK_CELLS // len(rows), table.take(rows)
    for start in range(0, table.shape[1], step):
        for cells in _cells(some, slice(None), range(table.shape[1])[start : start + step]).T:
            twins *= np.sum((np.unique(cells, return_counts=True)[1] / len(rows)) ** 2)
            if twins <= _CHANCE_TWINS:  # further columns can only lower it
                return twins
    return twins


def _cells(table: Table, rows: slice, columns: range) -> NDArray[np.float64]:
    """Some columns as numbers that are equal, bit for bit, where the cells are."""
    cells = _alike(as_floats(table.numbers[rows, columns.start : columns.stop]))
    for column, text in table.text.items():
        if column in columns:
            cells[:, column - columns.start] = text.codes[rows]
    return cells


def _alike(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """A copy with one kind of zero, and one kind of NaN."""
    cells = np.add(numbers, 0.0, dtype=np.float64)
    cells[np.isnan(cells)] = np.inf
    return cells


def row_hashes(table: Table, most_columns: int | None = None) -> NDArray[np.uint64]:
    """A number for each row that only the rows equal to it share, in so many first columns."""
    n_columns = min(most_columns or table.shape[1], table.shape[1])
    keys = np.random.default_rng(0).integers(2**63, size=n_columns, dtype=np.uint64) * 2 + 1
    if sparse.issparse(table.numbers):  # a zero adds nothing to the sum
        cells, sums = sparse.coo_array(table.numbers[:, :n_columns]), np.zeros(table.shape[0], "u8")
        np.add.at(sums, cells.row, _scramble(_alike(cells.data), keys[cells.col]))
        return sums
    step = max(1, _CHUNK_CELLS // n_columns)
    chunks = (slice(start, start + step) for start in range(0, table.shape[0], step))
    cells = (_cells(table, rows, range(n_columns)) for rows in chunks)
    return np.concatenate([_scramble(each, keys).sum(axis=1) for each in cells])


def _scramble(cells: NDArray[np.float64], keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    bits = cells.view(np.uint64)
    for _ in range(2):  # a small whole number has only high bits, which must reach the low
        bits ^= bits >> 32
        bits *= keys
    return bits
