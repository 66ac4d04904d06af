"""Trees as flat arrays, and the checks that make them safe for compiled code to walk."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import traverse

# The structs of crf/_core/kernel/walk.h and common.pxd. Fixed widths, since they are stored.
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
SHARE = np.dtype([("label", "i4"), ("share", "f4")])

Rows = NDArray[np.int32] | None


@dataclass
class Trees:
    """Trees laid end to end. A tree of n nodes (splits) has n + 1 leaves.

    A child is the number of a later node of the same tree, or `~leaf`. A leaf lists only
    the classes that it holds.
    """

    quadrant: bool
    nodes: NDArray[np.void]
    node_start: NDArray[np.int64]  # per tree, and the end
    shares: NDArray[np.void]
    share_start: NDArray[np.int64]  # per leaf, and the end

    @classmethod
    def from_bytes(cls, quadrant: bool, nodes: bytes, leaf_stops: bytes, shares: bytes) -> Trees:
        return cls(
            quadrant,
            np.frombuffer(nodes, NODE),
            np.array([0, len(nodes) // NODE.itemsize], np.int64),
            np.frombuffer(shares, SHARE),
            np.insert(np.frombuffer(leaf_stops, np.int64), 0, 0),
        )

    @classmethod
    def join(cls, parts: Sequence[Trees]) -> Trees:
        return cls(
            parts[0].quadrant,
            # As plain integers, which NumPy copies many times faster than records.
            np.concatenate([part.nodes.view(np.int32) for part in parts]).view(NODE),
            _join_starts([part.node_start for part in parts]),
            np.concatenate([part.shares.view(np.int32) for part in parts]).view(SHARE),
            _join_starts([part.share_start for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.node_start) - 1

    def tree(self, index: int) -> Trees:
        start, stop = self.node_start[index : index + 2]
        leaves = self.share_start[start + index : stop + index + 2]
        return Trees(
            self.quadrant,
            self.nodes[start:stop],
            np.array([0, stop - start], np.int64),
            self.shares[leaves[0] : leaves[-1]],
            leaves - leaves[0],
        )

    def leaves(self, matrix: NDArray[np.float32], rows: Rows = None) -> NDArray[np.int32]:
        """Leaf numbers, of shape (trees, rows)."""
        out = np.empty((len(self), len(matrix)), np.int32)
        traverse.find_leaves(self, matrix, _all_rows(matrix, rows), out, forced_kernel())
        return out if rows is None else out[:, rows]

    def add_votes(
        self, matrix: NDArray[np.float32], out: NDArray[np.float64], rows: Rows = None
    ) -> None:
        traverse.add_votes(self, matrix, _all_rows(matrix, rows), out, forced_kernel())

    def leaf_labels(self) -> NDArray[np.int32]:
        """The heaviest class of every leaf; the first, if several tie."""
        leaf = np.repeat(np.arange(len(self.share_start) - 1), np.diff(self.share_start))
        heaviest_first = np.lexsort((-self.shares["share"], leaf))
        return self.shares["label"][heaviest_first[self.share_start[:-1]]]

    def check(self, n_columns: int, n_classes: int) -> None:
        """Raise unless every walk stays inside the arrays and ends."""
        require(is_array(self.nodes, NODE, 1) and is_array(self.shares, SHARE, 1), "node arrays")
        require(_are_starts(self.node_start, len(self.nodes), 0), "tree offsets")
        require(_are_starts(self.share_start, len(self.shares), 1), "leaf offsets")
        require(len(self.share_start) == len(self.nodes) + len(self) + 1, "number of leaves")
        require(within(self.shares["label"], n_classes), "leaf classes")
        shares = self.shares["share"]
        require(np.all((shares >= 0) & (shares <= 1)), "leaf shares")
        totals = np.add.reduceat(shares, self.share_start[:-1], dtype=np.float64)
        require(np.all(np.abs(totals - 1) < 1e-4), "leaf shares")
        require(all(within(self.nodes[name], n_columns) for name in "ab"), "split columns")
        require(all(np.isfinite(self.nodes[name]).all() for name in _GEOMETRY), "split points")
        for start, stop in zip(self.node_start[:-1], self.node_start[1:], strict=True):
            nodes = self.nodes[start:stop]
            children = np.stack([nodes["left"], nodes["right"]])
            require(np.all((children < 0) | (children > np.arange(len(nodes)))), "order of nodes")
            # Every leaf, and every node but the root, is a child exactly once.
            expected = np.r_[~len(nodes) : 0, 1 : len(nodes)][: children.size]
            require(np.array_equal(np.sort(children, axis=None), expected), "children")


_GEOMETRY = ("point_a", "point_b", "normal_a", "normal_b")


def forced_kernel() -> str | None:
    return os.environ.get("CRF_KERNEL")


def _all_rows(matrix: NDArray[np.float32], rows: Rows) -> NDArray[np.int32]:
    return np.arange(len(matrix), dtype=np.int32) if rows is None else rows


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"The stored forest is corrupt: bad {what}.")


def is_array(value: Any, dtype: Any, ndim: int) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == ndim
        and value.flags.c_contiguous
    )


def within(indices: NDArray[np.integer], size: int) -> bool:
    return bool(np.all((indices >= 0) & (indices < size)))


def _are_starts(starts: Any, end: int, least_step: int) -> bool:
    return (
        is_array(starts, np.int64, 1)
        and len(starts) > 1
        and (starts[0], starts[-1]) == (0, end)
        and within(starts, end + 1)
        and bool(np.all(np.diff(starts) >= least_step))
    )


def _join_starts(parts: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    offsets = np.cumsum([0] + [part[-1] for part in parts], dtype=np.int64)
    shifted = [part[:-1] + offset for part, offset in zip(parts, offsets, strict=False)]
    return np.concatenate([*shifted, offsets[-1:]])
