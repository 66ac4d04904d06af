"""Turn a table into the float32 matrix that the trees see.

The matrix has a column per slot (a user's column, in shuffled order; a missing number is its
median), then an indicator per slot that had missing numbers, then the views of the text slots.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.scale import scale_rows
from .._core.scorer import KERNEL_LANES
from .._data.table import Table, as_floats
from .categories import Categories
from .scales import column_scales

MAX_SPARSE_CELLS = 2**31
_CHUNK_CELLS = 2**20
_PADDING = KERNEL_LANES - 1  # the kernel reads that many columns past a pair's own
_FEWEST_PADDED_SLOTS = 64  # with fewer, pairs are too few to be drawn in runs (sampler.pyx)


@dataclass
class Encoding:
    """How each slot is encoded."""

    order: NDArray[np.int32]  # the user's column in each slot
    scales: NDArray[np.float64]
    gap_slots: NDArray[np.int32]
    gap_shares: NDArray[np.float64]
    categories: list[Categories]

    @classmethod
    def learn(
        cls, table: Table, order: NDArray[np.int32], y: NDArray[np.int32], standardize: bool
    ) -> Encoding:
        if sparse.issparse(table.numbers) and table.shape[0] * len(order) > MAX_SPARSE_CELLS:
            raise ValueError(
                f"A sparse X is made dense to fit, and {table.shape[0]:,} x {len(order):,} is past "
                f"the limit of {MAX_SPARSE_CELLS:,} cells. Select or combine columns first."
            )
        shares = _missing_shares(table.numbers)[order]
        gap_slots = np.flatnonzero((shares > 0) & (shares < 1)).astype(np.int32)
        categories = [
            Categories.learn(column, table.text[column], y)
            for column in sorted(set(table.text).intersection(order.tolist()))
        ]
        scales = column_scales(table, order, standardize)
        return cls(order, scales, gap_slots, shares[gap_slots], categories)

    @property
    def owners(self) -> NDArray[np.int32]:
        """The user's column behind each column of the matrix."""
        text = [np.full(len(each.gains), each.column, np.int32) for each in self.categories]
        return np.concatenate([self.order, self.order[self.gap_slots], *text])

    @property
    def gap_gains(self) -> NDArray[np.float64]:
        return 1 / np.sqrt(self.gap_shares * (1 - self.gap_shares))

    def views(self) -> list[list[int]]:
        """For each slot, the matrix columns among which a draw picks; empty if it has no choice."""
        if not len(self.gap_slots) and not self.categories:
            return []
        views = [[slot] for slot in range(len(self.order))]
        at = len(self.order)
        for slot, share in zip(self.gap_slots, self.gap_shares, strict=True):
            views[slot] = [slot] * int(np.clip(1 / share, 3, 7)) + [at]
            at += 1
        for each in self.categories:
            for slot in np.flatnonzero(self.order == each.column):
                views[slot] = [at + view for view in each.choices()] or views[slot]
            at += len(each.gains)
        return views

    def matrix(
        self, table: Table, y: NDArray[np.int32] | None = None, seed: int = 0
    ) -> NDArray[np.float32]:
        """Encode `table`; given `y`, as training rows."""
        n_slots = len(self.order)
        width = n_slots + len(self.gap_slots) + sum(len(each.gains) for each in self.categories)
        padding = _PADDING if y is not None and n_slots >= _FEWEST_PADDED_SLOTS else 0
        out = np.empty((table.shape[0], width + padding), np.float32)
        out[:, width:] = 0
        at = n_slots + len(self.gap_slots)
        step = max(1, _CHUNK_CELLS // table.shape[1])
        for start in range(0, len(out), step):
            values = as_floats(table.numbers[start : start + step])
            rows = out[start : start + step]
            infinite = scale_rows(values, self.order, self.scales, rows)
            if infinite >= 0:
                raise table.infinite(infinite)
            if len(self.gap_slots):
                rows[:, n_slots:at] = (
                    np.isnan(values[:, self.order[self.gap_slots]]) * self.gap_gains
                )
        for each in self.categories:
            cells = table.text[each.column]
            views = each.encode(cells) if y is None else each.encode_training(cells, y, seed)
            out[:, at : at + views.shape[1]] = views
            at += views.shape[1]
        return out


def _missing_shares(numbers: Any) -> NDArray[np.float64]:
    n_rows, n_columns = numbers.shape
    if sparse.issparse(numbers):
        return np.bincount(numbers.indices[np.isnan(numbers.data)], minlength=n_columns) / n_rows
    counts = np.zeros(n_columns)
    step = max(1, _CHUNK_CELLS // n_columns)
    for start in range(0, n_rows if numbers.dtype.kind == "f" else 0, step):
        missing = np.isnan(numbers[start : start + step])
        if missing.any():
            counts += missing.sum(axis=0)
    return counts / n_rows
