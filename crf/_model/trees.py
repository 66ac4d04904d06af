"""The shape of trees, as flat arrays. What their leaves hold is in `leaves.py`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core import traverse
from .._core.scorer import forced_kernel
from .soundness import require, within

# The struct of crf/_core/kernel/walk.h. `packing.py` has the stored form.
NODE = np.dtype(
    [
        ("a", "i4"),
        ("b", "i4"),
        ("point_a", "f4"),
        ("point_b", "f4"),
        ("normal_a", "f4"),
        ("normal_b", "f4"),
        ("left", "i4"),
        ("right", "i4"),
    ]
)
_GEOMETRY = ("point_a", "point_b", "normal_a", "normal_b")

Rows = NDArray[np.int32] | None


@dataclass
class Trees:
    """Trees laid end to end. A tree of n nodes (splits) has n + 1 leaves.

    A child is the number of a later node of the same tree, or `~leaf`.
    """

    quadrant: bool
    nodes: NDArray[np.void]
    node_start: NDArray[np.int64]  # per tree, and the end

    @classmethod
    def one(cls, quadrant: bool, nodes: NDArray[np.void]) -> Trees:
        return cls(quadrant, nodes, np.array([0, len(nodes)], np.int64))

    @classmethod
    def join(cls, parts: Sequence[Trees]) -> Trees:
        nodes = join_records([part.nodes for part in parts])
        return cls(parts[0].quadrant, nodes, join_starts([part.node_start for part in parts]))

    def __len__(self) -> int:
        return len(self.node_start) - 1

    @property
    def n_leaves(self) -> int:
        return len(self.nodes) + len(self)

    def tree(self, index: int) -> Trees:
        return Trees.one(self.quadrant, self.nodes[slice(*self.node_start[index : index + 2])])

    def leaf_range(self, index: int) -> slice:
        """Where one tree's leaves lie among those of all."""
        start, stop = self.node_start[index : index + 2]
        return slice(start + index, stop + index + 1)

    def find_leaves(self, matrix: NDArray[np.float32], rows: Rows = None) -> NDArray[np.int32]:
        """Leaf numbers, of shape (trees, rows)."""
        out = np.empty((len(self), matrix.shape[0]), np.int32)
        traverse.find_leaves(self, matrix, all_rows(matrix, rows), out, forced_kernel())
        return out if rows is None else out[:, rows]

    def check(self, n_columns: int) -> None:
        """Raise unless every walk stays inside the matrix. Unpacking has checked the children."""
        require(all(within(self.nodes[name], n_columns) for name in "ab"), "split columns")
        require(all(np.isfinite(self.nodes[name]).all() for name in _GEOMETRY), "split points")


def all_rows(matrix: NDArray[np.float32], rows: Rows) -> NDArray[np.int32]:
    return np.arange(matrix.shape[0], dtype=np.int32) if rows is None else rows


def join_records(parts: list[NDArray[np.void]]) -> NDArray[np.void]:
    # As plain integers, which NumPy copies many times faster than records.
    return np.concatenate([part.view(np.int32) for part in parts]).view(parts[0].dtype)


def join_starts(parts: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    offsets = np.cumsum([0] + [part[-1] for part in parts], dtype=np.int64)
    shifted = [part[:-1] + offset for part, offset in zip(parts, offsets, strict=False)]
    return np.concatenate([*shifted, offsets[-1:]])
