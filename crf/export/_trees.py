"""Walk every row through every tree at once. ONNX's own tree operators cannot split on a line."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto

from .._model.forest import Forest
from .._model.trees import NODE, Trees
from ._graph import MOST_BYTES, Graph, declare

_BYTES_PER_NODE = 48


def mean_of_leaves(graph: Graph, matrix: str, forest: Forest, n_outputs: int) -> str:
    """Double, of shape (rows, outputs)."""
    trees, leaves = forest.trees, forest.leaves
    if trees.n_leaves * (4 * n_outputs + 2 * _BYTES_PER_NODE) > MOST_BYTES:
        raise ValueError(
            f"This forest's {trees.n_leaves:,} leaves would pass ONNX's limit of 2 GiB. Fit it "
            "with fewer trees, or a larger min_samples_leaf."
        )
    values = np.zeros((trees.n_leaves, n_outputs), np.float32)
    leaf = np.repeat(np.arange(trees.n_leaves), np.diff(leaves.starts))
    values[leaf, leaves.entries["output"]] = leaves.entries["value"]

    roots, children = _links(trees)
    n_rows, width = (graph("Gather", graph("Shape", matrix), axis) for axis in (0, 1))
    row_starts = graph("Mul", graph("Range", 0, n_rows, 1), width)
    row_starts = graph("Unsqueeze", row_starts, [1])
    starts = graph("Reshape", graph("Add", row_starts, np.zeros_like(roots)), [-1])
    at = graph("Reshape", graph("Add", graph("Mul", row_starts, 0), roots), [-1])
    step = _step(graph, graph("Reshape", matrix, [-1]), starts, trees, children)
    at = graph("Loop", len(trees.nodes), True, at, body=step)
    reached = graph("Gather", values, graph("Reshape", at, [-1, len(trees)]))
    return graph("ReduceMean", graph.cast(reached, np.float64), axes=[1], keepdims=0)


def _links(trees: Trees) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Roots and children in one numbering: the leaves, which lead to themselves, and the splits."""
    sizes, first_node = np.diff(trees.node_start), trees.n_leaves + trees.node_start[:-1]
    first_leaf = trees.node_start[:-1] + np.arange(len(trees))
    tree = np.repeat(np.arange(len(trees)), sizes)[:, None]
    links = np.column_stack([trees.nodes["left"], trees.nodes["right"]])
    links = np.where(links < 0, first_leaf[tree] + ~links, first_node[tree] + links)
    children = np.append(np.arange(trees.n_leaves).repeat(2), links)
    return np.where(sizes > 0, first_node, first_leaf), children


def _step(
    outer: Graph, cells: str, starts: str, trees: Trees, children: NDArray[np.int64]
) -> GraphProto:
    """The loop's body: one step down for each walker, until all stand on leaves."""
    graph = Graph(outer.names)
    count, going, at = (next(graph.names) for _ in range(3))
    nodes = np.append(np.zeros(trees.n_leaves, NODE), trees.nodes)

    def of_node(values: NDArray[Any]) -> str:
        return graph("GatherElements", outer.constant(values), at)

    def offset(side: str) -> str:
        cell = graph("GatherElements", cells, graph("Add", starts, of_node(nodes[side])))
        return graph("Sub", cell, of_node(nodes[f"point_{side}"]))

    if trees.quadrant:
        beyond = graph("Max", offset("a"), offset("b"))
    else:
        parts = [graph("Mul", offset(side), of_node(nodes[f"normal_{side}"])) for side in "ab"]
        beyond = graph("Add", *parts)
    goes_right = graph.cast(graph("Greater", beyond, np.float32(0)), np.int64)
    place = graph("Add", graph("Add", at, at), goes_right)
    after = graph("GatherElements", outer.constant(children), place)
    furthest = graph("ReduceMax", graph("Concat", after, [0], axis=0), keepdims=0)
    goes_on = graph("GreaterOrEqual", furthest, trees.n_leaves)
    return graph.finish(
        [declare(count, np.int64, []), declare(going, bool, []), declare(at, np.int64, [None])],
        [declare(goes_on, bool, []), declare(after, np.int64, [None])],
    )
