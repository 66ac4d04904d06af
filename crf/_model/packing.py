"""Trees, leaves and other arrays in few bytes, for storage. Nothing is lost."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.traverse import link_children
from .leaves import ENTRY, Leaves
from .soundness import are_starts, is_array, require
from .trees import NODE, Trees

_TYPES: dict[str, tuple[Any, ...]] = {
    "i": (np.uint8, np.uint16, np.int32, np.int64),
    "f": (np.float32, np.float64),
}
_HALF = 16  # bits. A new tree's normals have none below these.

Columns = dict[str, NDArray[Any]]


def pack_trees(trees: Trees) -> Columns:
    """Nodes lie in preorder, so it is enough to know which children are nodes too."""
    nodes = trees.nodes
    columns = {name: _narrow(nodes[name]) for name in "ab"}
    columns |= {name: _halve(nodes[name]) for name in NODE.names or () if "_" in name}
    return columns | {"forks": (nodes["left"] >= 0) + np.uint8(2) * (nodes["right"] >= 0)}


def unpack_trees(quadrant: bool, columns: Columns, node_start: NDArray[np.int64]) -> Trees:
    forks: Any = columns.get("forks")
    require(is_array(forks, np.uint8, 1) and are_starts(node_start, len(forks), 0), "tree offsets")
    nodes = np.zeros(len(forks), NODE)
    for name in (NODE.names or ())[:-2]:
        read = _doubled if "_" in name else _widened
        nodes[name] = read(columns.get(name), len(nodes))
    require(link_children(forks, node_start, nodes), "children")
    return Trees(quadrant, nodes, node_start)


def pack_leaves(leaves: Leaves) -> Columns:
    return {
        "sizes": _narrow(np.diff(leaves.starts)),
        "outputs": _narrow(leaves.entries["output"]),
        "values": leaves.entries["value"].copy(),
    }


def unpack_leaves(columns: Columns, n_leaves: int) -> Leaves:
    values: Any = columns.get("values")
    require(is_array(values, np.float32, 1), "leaf values")
    entries = np.zeros(len(values), ENTRY)
    entries["output"], entries["value"] = _widened(columns.get("outputs"), len(values)), values
    sizes = _widened(columns.get("sizes"), n_leaves)
    return Leaves(entries, np.append(np.int64(0), np.cumsum(sizes, dtype=np.int64)))


def pack_array(values: NDArray[Any]) -> NDArray[Any]:
    """In the smallest type that holds every value exactly."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            singles = values.astype(np.float32, copy=False)
        return singles if np.array_equal(singles, values) else values
    low, high = values.min(initial=0), values.max(initial=0)
    dtype = next(t for t in _TYPES["i"] if np.iinfo(t).min <= low and high <= np.iinfo(t).max)
    return values.astype(dtype, copy=False)


def unpack_array(stored: Any, dtype: Any, ndim: int, name: str) -> NDArray[Any]:
    types = [each for each in _TYPES[np.dtype(dtype).kind] if np.can_cast(each, dtype)]
    require(any(is_array(stored, each, ndim) for each in types), name)
    return stored.astype(dtype, copy=False)


def _narrow(values: NDArray[np.integer]) -> NDArray[np.integer]:
    """One value stands for all, if they are equal."""
    return pack_array(values[:1].copy() if np.all(values == values[:1]) else values.copy())


def _widened(stored: Any, size: int) -> NDArray[np.integer]:
    stored = unpack_array(stored, np.int64, 1, "whole numbers")
    require(len(stored) in (1, size), "length")
    return np.broadcast_to(stored[:size], size)


def _halve(values: NDArray[np.float32]) -> NDArray[Any]:
    bits = values.copy().view(np.uint32)
    return bits.view(np.float32) if np.any(bits << _HALF) else (bits >> _HALF).astype(np.uint16)


def _doubled(stored: Any, size: int) -> NDArray[np.float32]:
    if is_array(stored, np.uint16, 1):
        stored = (stored.astype(np.uint32) << _HALF).view(np.float32)
    require(is_array(stored, np.float32, 1) and len(stored) == size, "split points")
    return stored
