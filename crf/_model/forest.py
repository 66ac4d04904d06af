"""Some trees, their leaves, and what was learnt while they grew."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._importance.tally import Tally
from .leaves import Leaves
from .trees import Trees


@dataclass
class Forest:
    trees: Trees
    leaves: Leaves
    weights: NDArray[np.float64]  # per tree: its inverse out-of-bag error
    bags: NDArray[np.int64]  # per tree: the fingerprint of the rows that it grew on
    gains: NDArray[np.int64]  # per matrix column: shares of each tree's decrease in impurity
    alone: NDArray[np.int64]  # per matrix column: its draws' shares, and its own evidence in them
    screened: NDArray[np.int64]  # per screened pair: its four `paper` sums, then its `pooled` ones
    tally: Tally

    @classmethod
    def join(cls, parts: Sequence[Forest], tally: Tally) -> Forest:
        """The parts in a row, under a tally that has absorbed theirs."""
        return cls(
            Trees.join([part.trees for part in parts]),
            Leaves.join([part.leaves for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.bags for part in parts]),
            np.sum([part.gains for part in parts], axis=0),
            np.sum([part.alone for part in parts], axis=0),
            np.sum([part.screened for part in parts], axis=0),
            tally,
        )

    def __len__(self) -> int:
        return len(self.trees)

    def tree(self, index: int) -> tuple[Trees, Leaves]:
        return self.trees.tree(index), self.leaves.take(self.trees.leaf_range(index))
