"""What leaves hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import traverse
from .._core.scorer import forced_kernel
from .soundness import are_starts, require, within
from .trees import Rows, Trees, all_rows, join_records, join_starts

# The struct of crf/_core/common.pxd.
SHARE = np.dtype([("label", "i4"), ("share", "f4")])


@dataclass
class Leaves:
    """The leaves of some trees, end to end. A leaf lists only the classes that it holds."""

    shares: NDArray[np.void]
    share_start: NDArray[np.int64]  # per leaf, and the end

    @classmethod
    def join(cls, parts: Sequence[Leaves]) -> Leaves:
        starts = join_starts([part.share_start for part in parts])
        return cls(join_records([part.shares for part in parts]), starts)

    def take(self, leaves: slice) -> Leaves:
        starts = self.share_start[leaves.start : leaves.stop + 1]
        return Leaves(self.shares[starts[0] : starts[-1]], starts - starts[0])

    def add(
        self, trees: Trees, matrix: NDArray[np.float32], out: NDArray[np.float64], rows: Rows = None
    ) -> None:
        """Add to `out[row]` the values of the leaves that the row reaches."""
        traverse.add_votes(trees, self, matrix, all_rows(matrix, rows), out, forced_kernel())

    def labels(self) -> NDArray[np.int32]:
        """The heaviest class of every leaf; the first, if several tie."""
        leaf = np.repeat(np.arange(len(self.share_start) - 1), np.diff(self.share_start))
        heaviest_first = np.lexsort((-self.shares["share"], leaf))
        return self.shares["label"][heaviest_first[self.share_start[:-1]]]

    def check(self, n_leaves: int, n_classes: int) -> None:
        require(are_starts(self.share_start, len(self.shares), 1), "leaf offsets")
        require(len(self.share_start) == n_leaves + 1, "number of leaves")
        require(within(self.shares["label"], n_classes), "leaf classes")
        shares = self.shares["share"]
        require(np.all((shares >= 0) & (shares <= 1)), "leaf shares")
        totals = np.add.reduceat(shares, self.share_start[:-1], dtype=np.float64)
        require(np.all(np.abs(totals - 1) < 1e-4), "leaf shares")
