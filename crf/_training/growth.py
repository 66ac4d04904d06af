"""Grow a block of trees: the unit of work that a thread or a remote worker gets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.alignment import aligned
from .._core.grow import Grower
from .._core.rules import Rules
from .._core.sampler import Sampler
from .._core.scorer import Scorer
from .._core.tally import Recorder
from .._encoding.pairs import PairSpace
from .._importance.tally import BYTES_PER_PAIR, HEAVIEST_TREE, MAX_BYTES, Tally
from .._model.forest import Forest
from .._model.leaves import SHARE, Leaves
from .._model.trees import NODE, Trees
from .bootstrap import Bootstrap

_GAIN_ONE = 2.0**40


class Sample(NamedTuple):
    """The rows that trees grow on."""

    matrix: NDArray[np.float32]
    y: NDArray[Any]
    weights: NDArray[np.float32]


@dataclass(frozen=True)
class TreePlan:
    """All that shapes a tree, but the data and its number."""

    space: PairSpace
    views: list[list[int]]
    offers: list[tuple[list[int], list[int]]]  # extra candidates: the views of their two sides
    n_candidates: int
    quadrant: bool
    radius_prior: float
    max_node_samples: int | None
    max_depth: int
    min_split: int
    min_leaf: int
    bootstrap: Bootstrap
    bag: int  # the fingerprint of the rows and the bootstrap
    seed: int
    kernel: str | None


def tree_seeds(seed: int, number: int) -> list[int]:
    """One tree's seeds: for its rows, and for its nodes."""
    return np.random.SeedSequence([seed, number]).generate_state(2, np.uint64).tolist()


def grow_block(
    matrix: NDArray[np.float32],
    y: NDArray[np.int32],
    weights: NDArray[np.float32],
    cancelled: NDArray[np.uint8],
    plan: TreePlan,
    numbers: range,
) -> Forest:
    """Grow the trees with these numbers. Arrays are bare arguments, which Dask sends once."""
    matrix, y, weights = aligned((matrix, y, weights))
    tally = Tally(plan.space.n_pairs)
    # A guess at the logs' size. It decides only speed and memory: the sums come out the same.
    log_bytes = len(numbers) * plan.n_candidates * len(y)
    use_sums = tally.can_sum and log_bytes >= BYTES_PER_PAIR * tally.n_pairs
    sums = tally.open_sums() if use_sums else None
    recorder = Recorder(sums, 2**62 if tally.can_sum else MAX_BYTES)
    grower = _grower(matrix, cancelled, plan, recorder)

    by_class = np.argsort(y, kind="stable").astype(np.int32)
    trees, leaves, tree_weights = [], [], []
    gains = np.zeros(matrix.shape[1], np.int64)
    for number in numbers:
        row_seed, node_seed = tree_seeds(plan.seed, number)
        row_weights = plan.bootstrap.row_weights(y, weights, row_seed)
        logged = recorder.n_bytes
        nodes, leaf_stops, shares, gain_bytes = grower.grow(by_class, y, row_weights, node_seed)
        trees.append(Trees.one(plan.quadrant, np.frombuffer(nodes, NODE)))
        starts = np.insert(np.frombuffer(leaf_stops, np.int64), 0, 0)
        leaves.append(Leaves(np.frombuffer(shares, SHARE), starts))
        tree_weights.append(_tree_weight(trees[-1], leaves[-1], matrix, y, row_weights))
        tally.levels += recorder.take_levels()
        if sums is None:
            tally.add_log(*recorder.take_log(), tree_weights[-1], recorder.n_bytes - logged)
        else:
            sums.close_tree(tree_weights[-1])
        gain = np.frombuffer(gain_bytes)
        gains += (gain / (gain.sum() or 1) * _GAIN_ONE).astype(np.int64)
    bags = np.full(len(numbers), plan.bag, np.int64)
    return Forest(
        Trees.join(trees), Leaves.join(leaves), np.array(tree_weights), bags, gains, tally
    )


def _grower(
    matrix: NDArray[np.float32], cancelled: NDArray[np.uint8], plan: TreePlan, recorder: Recorder
) -> Grower:
    sampler = Sampler(plan.space, plan.n_candidates, plan.views, plan.offers)
    scorer = Scorer(sampler, plan.kernel, plan.radius_prior, plan.max_node_samples, cancelled)
    columns = sorted({view for slot in plan.views for view in slot}) or range(
        len(plan.space.places)
    )
    rules = Rules(scorer, plan.quadrant, plan.min_leaf, columns)
    return Grower(matrix, rules, recorder, plan.max_depth, plan.min_split)


def _tree_weight(
    tree: Trees,
    leaves: Leaves,
    matrix: NDArray[np.float32],
    y: NDArray[np.int32],
    row_weights: NDArray[np.float32],
) -> float:
    """Eq. 13's weight before scaling: the inverse out-of-bag error, floored at half a row."""
    rows = np.flatnonzero(row_weights == 0).astype(np.int32)
    if not len(rows):
        return 1.0
    errors = np.count_nonzero(leaves.labels()[tree.find_leaves(matrix, rows)[0]] != y[rows])
    return min(len(rows) / max(float(errors), 0.5), HEAVIEST_TREE)
