"""Each numeric column's centre and scale, robust to outliers and to any magnitude."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.table import Table, as_floats

_SAMPLE_ROWS = 512  # a scale need only be rough, and sorting more costs time
_FEWEST_DEVIATIONS = 4  # with fewer in the sample, the whole column is read
_CHUNK_CELLS = 2**17  # small, since the allocator may keep these scratch arrays through the fit

# Some places among the columns, and those columns' values as rows.
Blocks = Iterator[tuple[NDArray[np.intp], NDArray[np.float64]]]


def column_scales(
    table: Table, columns: NDArray[np.int32], standardize: bool
) -> NDArray[np.float64]:
    """A row (unit, centre, gain) per column, which maps x to (x * unit - centre) * gain.

    The unit is a power of two that brings the column near 1 without rounding.
    """
    n_rows = table.shape[0]
    numbers = table.numbers
    rows = np.arange(n_rows)
    if n_rows > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False))
    summary = _summarise(numbers[rows], columns)
    thin = (summary[3] < _FEWEST_DEVIATIONS) & ~np.isin(columns, list(table.text))
    if n_rows > _SAMPLE_ROWS and thin.any():
        summary[:, thin] = _summarise(numbers, columns[thin])

    centre, typical, spread, count = summary
    varies = count > 0
    unit = np.ldexp(1.0, np.clip(-np.frexp(typical)[1], -1000, 1000))
    gain = np.ones(len(columns))
    if standardize:
        gain[varies] = 0.5 / (typical * unit * spread)[varies]
    elif varies.any():
        unit[:] = unit[varies].min()
    unit[~varies] = 0
    return np.column_stack([unit, centre * unit, gain])


def _summarise(numbers: NDArray[np.floating], columns: NDArray[np.int32]) -> NDArray[np.float64]:
    """Rows: the median; the median non-zero half deviation from it; the clipped root mean
    square of the half deviations, in multiples of that; and how many are not zero."""
    out = np.empty((4, len(columns)))
    blocks = _sparse_blocks if sparse.issparse(numbers) else _dense_blocks
    for places, block in blocks(numbers, columns):
        block[np.isinf(block)] = np.nan  # refused by name when the matrix is built
        each = np.arange(len(block))
        n_known = np.maximum(np.count_nonzero(block == block, axis=1), 1)
        block.sort(axis=1)
        centre = np.nan_to_num(block[each, (n_known - 1) // 2])
        deviations = np.abs(block / 2 - centre[:, None] / 2)  # halves cannot overflow
        deviations[np.isnan(deviations)] = 0
        deviations.sort(axis=1)
        count = np.count_nonzero(deviations, axis=1)
        typical = np.where(count > 0, deviations[each, -1 - count // 2], 1.0)
        with np.errstate(over="ignore"):
            clipped = np.minimum(deviations / typical[:, None], 10.0)
        n_known += numbers.shape[0] - block.shape[1]
        spread = np.sqrt(np.einsum("ij,ij->i", clipped, clipped) / n_known)
        out[:, places] = centre, typical, spread, count
    return out


def _dense_blocks(numbers: NDArray[np.floating], columns: NDArray[np.int32]) -> Blocks:
    step = max(1, _CHUNK_CELLS // len(numbers))
    for places in np.split(np.arange(len(columns)), range(step, len(columns), step)):
        yield places, as_floats(numbers[:, columns[places]]).T.astype(np.float64, order="C")


def _sparse_blocks(numbers: Any, columns: NDArray[np.int32]) -> Blocks:
    """A column keeps only as many of its zeros as leave its median at 0."""
    by_column = sparse.csr_array(numbers[:, columns].T)
    lengths = np.minimum(2 << np.frexp(np.diff(by_column.indptr))[1], numbers.shape[0])
    for length in np.unique(lengths).tolist():
        alike, step = np.flatnonzero(lengths == length), max(1, _CHUNK_CELLS // length)
        for places in np.split(alike, range(step, len(alike), step)):
            some, block = by_column[places], np.zeros((len(places), length))
            block[np.arange(length) < np.diff(some.indptr)[:, None]] = some.data
            yield places, block
