"""Turn a grown tree's plain leaves into the values that a model adds up."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.means import bound_leaves, shrink_means
from .._core.shrink import SHARE_FLOOR, Shrinker
from .._model.leaves import ENTRY, Leaves
from .._model.smoothing import Smoothing
from .._model.trees import Trees


@dataclass
class PlainTree:
    """One tree as it was grown, with class shares or means in its leaves."""

    shape: Trees
    leaves: Leaves
    leaf_weights: NDArray[np.float32]
    leaf_baselines: NDArray[np.float32]
    gains: NDArray[np.float64]


class Shrinkage:
    """Shrinks trees by each of some amounts, and keeps them to the constraints' `signs`."""

    def __init__(
        self,
        amounts: NDArray[np.float64],
        priors: NDArray[np.float64],
        floor: float,
        signs: NDArray[np.int8],
    ) -> None:
        self.amounts, self.signs, self.output = amounts, signs, int(len(priors) == 2)
        self.of_classes = Shrinker(amounts, priors) if len(priors) > 2 else None
        floors = (
            SHARE_FLOOR * np.maximum(priors, 1e-12) if len(priors) == 2 else [floor] * bool(floor)
        )
        self.floors = np.array(floors, np.float32)

    def mean_values(
        self, trees: Iterable[PlainTree], matrix: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Of shape (amounts, values, rows): a score and its baseline, or a score for each class."""
        shrinker, n_trees = self.of_classes, 0
        shape = (
            (len(matrix), len(self.amounts), shrinker.n_values)
            if shrinker
            else (len(self.amounts), 2, len(matrix))
        )
        out = np.zeros(shape, np.float32)
        for tree in trees:
            leaves, n_trees = tree.shape.find_leaves(matrix)[0], n_trees + 1
            if shrinker:
                _load(shrinker, tree).add_values(leaves, out)
            else:
                out += self._one_score(tree).take(leaves, axis=2)
        return (out.transpose(1, 2, 0) if shrinker else out) / np.float32(n_trees)

    def leaves(self, tree: PlainTree, smoothing: Smoothing) -> Leaves:
        if self.of_classes:
            return Leaves.from_bytes(*_load(self.of_classes, tree).leaves(smoothing.tree_weight))
        scores, baselines = self._one_score(tree)[0]
        entries = np.empty(len(scores), ENTRY)
        entries["output"] = self.output
        entries["value"] = smoothing.tree_weight * scores + smoothing.baseline_weight * baselines
        return Leaves(entries, np.arange(len(entries) + 1, dtype=np.int64))

    def _one_score(self, tree: PlainTree) -> NDArray[np.float32]:
        return _shrunk(tree, self.output, self.amounts, self.floors, self.signs)


def bounded_plain_leaves(tree: PlainTree, of_classes: bool, signs: NDArray[np.int8]) -> Leaves:
    """Plain leaves that obey the signs: means, or the shares of two classes."""
    values = _shrunk(tree, int(of_classes), np.zeros(1), np.zeros(0, np.float32), signs)[0, :1]
    if of_classes:  # rounded, so that the two shares add up exactly
        values = np.round(values.clip(0, 1) * 2**20) / 2**20
        values = np.vstack([1 - values, values])
    entries = np.empty(values.T.shape, ENTRY)
    entries["output"], entries["value"] = np.arange(len(values)), values.T
    return Leaves(entries.ravel(), np.arange(0, values.size + 1, len(values), dtype=np.int64))


def _shrunk(
    tree: PlainTree,
    output: int,
    amounts: NDArray[np.float64],
    floors: NDArray[np.float32],
    signs: NDArray[np.int8],
) -> NDArray[np.float32]:
    nodes, weights = tree.shape.nodes, tree.leaf_weights
    out = np.empty((len(amounts), 2, len(weights)), np.float32)
    plain = tree.leaves.starts, tree.leaves.entries, output, weights, tree.leaf_baselines
    shrink_means(nodes, *plain, amounts, floors, out)
    for scores in out[:, 0] if len(signs) else ():
        bound_leaves(nodes, weights, signs, scores)
    return out


def _load(shrinker: Shrinker, tree: PlainTree) -> Shrinker:
    shrinker.load(tree.shape.nodes, tree.leaves.starts, tree.leaves.entries, tree.leaf_weights)
    return shrinker
