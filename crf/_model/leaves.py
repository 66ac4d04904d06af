"""What leaves hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import traverse
from .._core.scorer import forced_kernel
from .._data.targets import stable_order
from .soundness import are_starts, require, within
from .trees import Rows, Trees, all_rows, join_records, join_starts

# The struct of crf/_core/common.pxd.
ENTRY = np.dtype([("output", "i4"), ("value", "f4")])
_FEWEST_TO_SORT = 256  # rows; on fewer, sorting costs more than it saves


@dataclass
class Leaves:
    """The leaves of some trees, end to end. A leaf lists only the outputs that it adds to.

    Its values are class shares, log-odds or a number; the model knows which.
    """

    entries: NDArray[np.void]
    starts: NDArray[np.int64]  # per leaf, and the end

    @classmethod
    def from_bytes(cls, stops: bytes, entries: bytes) -> Leaves:
        return cls(np.frombuffer(entries, ENTRY), np.frombuffer(bytes(8) + stops, np.int64))

    @classmethod
    def join(cls, parts: Sequence[Leaves]) -> Leaves:
        starts = join_starts([part.starts for part in parts])
        return cls(join_records([part.entries for part in parts]), starts)

    def take(self, leaves: slice) -> Leaves:
        starts = self.starts[leaves.start : leaves.stop + 1]
        return Leaves(self.entries[starts[0] : starts[-1]], starts - starts[0])

    def add(
        self, trees: Trees, matrix: NDArray[np.float32], out: NDArray[np.float64], rows: Rows = None
    ) -> None:
        """Add to `out[row]` the values of the leaves that the row reaches."""
        if rows is not None or len(matrix) < _FEWEST_TO_SORT:
            traverse.add_votes(trees, self, matrix, all_rows(matrix, rows), out, forced_kernel())
            return
        # Rows that meet in the first tree take like paths in the others, and so travel together.
        order, sums = stable_order(trees.tree(0).find_leaves(matrix)[0]), np.zeros_like(out)
        self.add(trees, matrix.take(order, axis=0), sums, all_rows(matrix, None))
        out[order] += sums

    def labels(self) -> NDArray[np.int32]:
        """The heaviest class of every leaf; the first, if several tie."""
        leaf = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        heaviest_first = np.lexsort((-self.entries["value"], leaf))
        return self.entries["output"][heaviest_first[self.starts[:-1]]]

    def check(self, n_leaves: int, n_outputs: int, are_shares: bool) -> None:
        require(are_starts(self.starts, len(self.entries), 1), "leaf offsets")
        require(len(self.starts) == n_leaves + 1, "number of leaves")
        require(within(self.entries["output"], n_outputs), "leaf classes")
        values = self.entries["value"]
        require(np.isfinite(values).all(), "leaf values")
        if are_shares:
            totals = np.add.reduceat(values, self.starts[:-1], dtype=np.float64)
            require(values.min() >= 0 and np.all(np.abs(totals - 1) < 1e-4), "leaf shares")
