"""Turn grown trees' plain leaves into the values that a model adds up.

Hierarchical shrinkage (Agarwal et al., 2022) damps each step on the way from the root to a leaf.
Where the nodes on that path have N_l rows and the means m_l, the leaf's value is

    m_0 + sum over l of (m_l - m_(l-1)) / (1 + shrinkage / N_(l-1))

It then goes through the link: to log-odds against the whole table, or to a logarithm.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._core.means import bound_leaves, shrink_means
from .._core.shrink import SHARE_FLOOR, Shrinker
from .._model.leaves import ENTRY, Leaves
from .._model.stacking import Stacking
from .._model.trees import Trees

# Of the rows that walk all trees together. With more, each tree must fetch them again.
_CACHED_CELLS = 2**18


@dataclass
class PlainTrees:
    """Some trees as they were grown, with class shares or means in their leaves."""

    shape: Trees
    leaves: Leaves
    leaf_weights: NDArray[np.float32]
    leaf_baselines: NDArray[np.float32]  # each leaf's mean of the additive model
    gains: NDArray[np.float64]  # (trees, encoded features): the fall in impurity

    def one_by_one(self) -> Iterator[PlainTrees]:
        for at in range(len(self.shape)):
            own = self.shape.leaf_range(at)
            by_leaf = self.leaves.take(own), self.leaf_weights[own], self.leaf_baselines[own]
            yield PlainTrees(self.shape.tree(at), *by_leaf, self.gains[at : at + 1])

    def shrunk(
        self, output: int, shrinkages: NDArray[np.float64], floors: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Of shape (shrinkages, 2, leaves): one output's scores, and the baselines."""
        out = np.empty((len(shrinkages), 2, len(self.leaf_weights)), np.float32)
        shrink_means(
            self.shape.nodes,
            self.shape.node_start,
            self.leaves.starts,
            self.leaves.entries,
            output,
            self.leaf_weights,
            self.leaf_baselines,
            shrinkages,
            floors,
            out,
        )
        return out


class LeafShrinker:
    """Shrinks trees by each of some `shrinkages`, and keeps them to the constraints' `signs`.

    After those come unshrunk trees that split no node under each of some sizes, the `splits`.
    """

    def __init__(
        self,
        stacking: Stacking,
        shrinkages: NDArray[np.float64],
        splits: NDArray[np.float64],
        signs: NDArray[np.int8],
    ) -> None:
        self.stacking, self.signs = stacking, signs
        self.shrinkages = np.append(shrinkages, -splits)  # as `shrink_means` takes them
        self.output, self.floors = 0, np.zeros(0, np.float32)
        if len(stacking.priors) == 2:  # the one score is the second class's log-odds
            self.output = 1
            self.floors = (SHARE_FLOOR * np.maximum(stacking.priors, 1e-12)).astype(np.float32)
        elif stacking.floor:
            self.floors = np.array([stacking.floor], np.float32)

    def mean_values(
        self, batches: Iterable[PlainTrees], matrix: NDArray[np.float32], rows: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Of shape (shrinkages, values, rows): each class's score, or a score and its baseline."""
        n_classes, n_trees = len(self.stacking.priors), 0
        if n_classes > 2:
            by_row = np.zeros((len(rows), len(self.shrinkages), n_classes), np.float32)
            out = by_row.transpose(1, 2, 0)
        else:
            out = np.zeros((len(self.shrinkages), 2, len(rows)), np.float32)
        n_cells = len(rows) * matrix.size // matrix.shape[0]  # of a sparse matrix, the stored ones
        blocks = np.array_split(rows, min(1 + n_cells // _CACHED_CELLS, len(rows)))
        for trees in batches:
            reached = np.hstack([trees.shape.find_leaves(matrix[block]) for block in blocks])
            n_trees += len(trees.shape)
            if n_classes > 2:
                for shrinker, leaves in zip(self._of_classes(trees), reached, strict=True):
                    shrinker.add_values(leaves, by_row)
            else:
                values = self._of_one_score(trees)
                for at, leaves in enumerate(reached):
                    out += values.take(trees.shape.leaf_range(at).start + leaves, axis=2)
        return out / np.float32(n_trees)

    def leaves(self, trees: PlainTrees) -> Leaves:
        """The leaves to store: at the first shrinkage, and times their stacking weights."""
        stacking = self.stacking
        if len(stacking.priors) > 2:
            for shrinker in self._of_classes(trees):
                shrinker.keep_leaves(stacking.tree_weight)
            return Leaves.from_bytes(*shrinker.leaves())
        scores, baselines = self._of_one_score(trees)[0]
        entries = np.empty(len(scores), ENTRY)
        entries["output"] = self.output
        entries["value"] = stacking.tree_weight * scores + stacking.baseline_weight * baselines
        return Leaves(entries, np.arange(len(entries) + 1, dtype=np.int64))

    def _of_one_score(self, trees: PlainTrees) -> NDArray[np.float32]:
        out = trees.shrunk(self.output, self.shrinkages, self.floors)
        for at, tree in enumerate(trees.one_by_one() if len(self.signs) else ()):
            for scores in out[:, 0, trees.shape.leaf_range(at)]:
                bound_leaves(tree.shape.nodes, tree.leaf_weights, self.signs, scores)
        return out

    def _of_classes(self, trees: PlainTrees) -> Iterator[Shrinker]:
        """One shrinker, loaded with each tree in turn."""
        shrinker, leaves = Shrinker(self.shrinkages, self.stacking.priors), trees.leaves
        for at, (start, stop) in enumerate(pairwise(trees.shape.node_start.tolist())):
            starts, weights = leaves.starts[start + at :], trees.leaf_weights[start + at :]
            shrinker.load(trees.shape.nodes[start:stop], starts, leaves.entries, weights)
            yield shrinker


def bounded_plain_leaves(tree: PlainTrees, of_classes: bool, signs: NDArray[np.int8]) -> Leaves:
    """One tree's plain leaves, made to obey the signs: means, or the shares of two classes."""
    plain = tree.shrunk(int(of_classes), np.zeros(1), np.zeros(0, np.float32))[0, 0]
    values = plain.copy()
    bound_leaves(tree.shape.nodes, tree.leaf_weights, signs, values)
    # Bounds cut more from one side than from the other, and would bias the tree's total.
    found, wanted = (np.average(each, weights=tree.leaf_weights) for each in (values, plain))
    values = move_mean(values, float(found), float(wanted), plain.min(), plain.max())[None]
    if of_classes:  # rounded, so that the two shares add up exactly
        values = np.round(values.clip(0, 1) * 2**20) / 2**20
        values = np.vstack([1 - values, values])
    entries = np.empty(values.T.shape, ENTRY)
    entries["output"], entries["value"] = np.arange(len(values)), values.T
    return Leaves(entries.ravel(), np.arange(0, values.size + 1, len(values), dtype=np.int64))


def move_mean(
    values: NDArray[np.float32], mean: float, wanted: float, low: float, high: float
) -> NDArray[np.float32]:
    """Draw the values towards one end of their range, until their mean is the wanted one.

    Unlike a shift, that keeps them in the range. It keeps their order too.
    """
    end = float(low if wanted < mean else high)
    if mean == end:
        return values
    kept = np.clip((wanted - end) / (mean - end), 0, 1)
    return (end + kept * (values.astype(np.float64) - end)).astype(np.float32)
