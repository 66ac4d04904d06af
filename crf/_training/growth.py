"""Grow a block of trees: the unit of work that a thread or a remote worker gets."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.alignment import aligned
from .._core.grow import Grower
from .._core.nonzeros import Nonzeros
from .._core.rules import Rules
from .._core.sampler import Sampler
from .._core.scorer import Scorer
from .._core.tally import Recorder
from .._encoding.dense import Matrix
from .._encoding.pairs import PairSpace
from .._importance.tally import BYTES_PER_PAIR, HEAVIEST_TREE, MAX_BYTES, Tally
from .._model.favoured import Favoured
from .._model.forest import Forest
from .._model.leaves import Leaves
from .._model.stacking import Stacking
from .._model.trees import NODE, Trees
from .bootstrap import Bootstrap
from .leaves import LeafShrinker, PlainTrees, bounded_plain_leaves

_GAIN_ONE = 2.0**40
_BATCH_ROWS = 2**20  # times trees, in one compiled call. More take memory, and fewer hold the GIL.


class Sample(NamedTuple):
    """The rows that trees grow on."""

    matrix: Matrix
    y: NDArray[Any]  # int32 classes, or float32 numbers
    weights: NDArray[np.float32]
    order: NDArray[np.int32]  # of the rows, by `y`
    copies: NDArray[np.int32]  # a number that only a row's copies share; empty if there are none
    patterns: NDArray[np.int8]  # (screened pairs, rows)


@dataclass(frozen=True)
class TreePlan:
    """All that shapes a tree, but the data and its number."""

    space: PairSpace
    features: list[list[int]]  # for each slot, those among which a draw picks
    screened: list[tuple[list[int], list[int]]]  # the same for each screened pair's two sides
    n_trees: int
    n_candidates: int
    quadrant: bool
    exact_cuts: bool
    signs: NDArray[np.int8]  # of the constraint on each column of the matrix; empty with none
    radius_prior: float
    max_node_samples: int | None
    max_depth: int
    min_split: int
    min_leaf: int
    bootstrap: Bootstrap
    bag: int  # the fingerprint of the rows and the bootstrap
    seed: int
    kernel: str | None
    is_sparse: bool = False
    stacking: Stacking | None = None
    split_floor: int = 0  # in rows; no smaller node is worth its split
    quick_share: float = 0.0  # of the rows; a smaller node is split by a quick line
    quick_features: NDArray[np.int32] | None = None  # for each side, those that such lines draw
    favoured: Favoured = field(default_factory=Favoured)
    thinning: int = 1  # a tree grows on one row in so many

    @property
    def nominates(self) -> bool:
        """Whether the stored cells give the later nodes' candidates, in place of quick lines."""
        return self.is_sparse and self.quick_share > 0


def tree_seeds(seed: int, number: int) -> list[int]:
    """The seeds of one tree that has a bootstrap: for its rows, and for its nodes."""
    return np.random.SeedSequence([seed, number]).generate_state(2, np.uint64).tolist()


def _strata(y: NDArray[Any], thinning: int) -> NDArray[np.int64]:
    """For each class, where its rows stop in their order, and of how many a tree takes one.

    A class with under half of an even share is thinned less, so that a rare one keeps all its rows.
    """
    sizes = np.bincount(y) if y.dtype.kind == "i" else np.array([len(y)])
    in_even_shares = sizes * np.count_nonzero(sizes) / len(y)
    steps = np.ceil(2 * in_even_shares * thinning).clip(1, thinning)
    return np.column_stack([np.cumsum(sizes), steps]).astype(np.int64)


class Planter:
    """Grows batches of trees. `baselines` has each row's additive score, if leaves need it."""

    def __init__(
        self,
        sample: Sample,
        baselines: NDArray[np.float32] | None,
        plan: TreePlan,
        recorder: Recorder | None,
        cancelled: NDArray[np.uint8],
    ) -> None:
        self.sample, self.baselines, self.plan = sample, baselines, plan
        sampler = Sampler(
            plan.space, plan.n_candidates, plan.features, plan.screened, plan.quick_features
        )
        nonzeros = Nonzeros(sample.matrix) if sparse.issparse(sample.matrix) else None
        scorer = Scorer(sampler, nonzeros, sample.patterns, plan, cancelled)
        columns = sorted({each for slot in plan.features for each in slot})
        rules = Rules(
            scorer,
            plan.quadrant,
            plan.min_leaf,
            columns or range(len(plan.space.places)),
            plan.exact_cuts,
            plan.signs.tolist(),
            plan.favoured.steps,
        )
        strata = _strata(sample.y, plan.thinning)
        self._stand_for = None  # relative to a row that is thinned in full
        if np.any(strata[:, 1] < plan.thinning):
            self._stand_for = (strata[:, 1] / plan.thinning).astype(np.float32)[sample.y]
        self._grower = Grower(sample.matrix, rules, recorder, strata, plan)

    def grow(self, row_weights: NDArray[np.float32], numbers: range) -> PlainTrees:
        """The trees with these numbers, all with the same weights."""
        if self.plan.bootstrap.n_draws:
            seeds = np.array([tree_seeds(self.plan.seed, number)[1] for number in numbers], "u8")
        else:  # in one call, since seeding small trees one by one is a twentieth of their cost
            seeds = np.random.PCG64(self.plan.seed).advance(numbers.start).random_raw(len(numbers))
        if self._stand_for is not None:
            row_weights = row_weights * self._stand_for
        nodes, node_start, stops, weights, baselines, entries, gains = self._grower.grow(
            self.sample.order, self.sample.y, row_weights, self.baselines, seeds, numbers.start
        )
        starts = np.frombuffer(node_start, np.int64)
        return PlainTrees(
            Trees(self.plan.quadrant, np.frombuffer(nodes, NODE), starts),
            Leaves.from_bytes(stops, entries),
            np.frombuffer(weights, np.float32) * self.plan.thinning,
            np.frombuffer(baselines, np.float32),
            np.frombuffer(gains).reshape(len(seeds), -1),
        )


def grow_block(
    matrix: Matrix,
    y: NDArray[Any],
    weights: NDArray[np.float32],
    order: NDArray[np.int32],
    copies: NDArray[np.int32],
    patterns: NDArray[np.int8],
    baselines: NDArray[np.float32] | None,
    cancelled: NDArray[np.uint8],
    plan: TreePlan,
    numbers: range,
) -> Forest:
    """Grow the trees with these numbers. Arrays are bare arguments, which Dask sends once."""
    sample = Sample(*aligned((matrix, y, weights, order, copies, patterns)))
    tally = Tally(plan.space.n_pairs)
    alone = np.zeros((matrix.shape[1], 2), np.int64)
    screened = Tally(len(plan.screened))
    most_bytes = 2**62 if tally.can_sum else MAX_BYTES
    recorder = Recorder(screened.open_sums(), most_bytes, alone, not plan.quadrant)
    planter = Planter(sample, aligned(baselines), plan, recorder, cancelled)
    signs = np.array(plan.signs)
    if stacking := plan.stacking:
        shrinker = LeafShrinker(stacking, np.array([stacking.shrinkage]), np.zeros(0), signs)

    trees, leaves = [], []
    tree_weights: list[float] = []
    gains = np.zeros(matrix.shape[1], np.int64)
    has_sums = False
    while (start := len(tree_weights)) < len(numbers):
        # The trees so far show whether the forest's log would outgrow a sum for each pair. Each has
        # at least a root. That decides only speed and memory: the sums come out the same.
        log_bytes = plan.n_trees * max(recorder.n_bytes / max(start, 1), 16 * plan.n_candidates)
        if not has_sums and tally.can_sum and log_bytes >= BYTES_PER_PAIR * tally.n_pairs:
            recorder.send_to(tally.open_sums())
            has_sums = True
        # A bootstrap gives each tree its own rows and weight, and a log is kept tree by tree.
        size = max(_BATCH_ROWS // len(y), 1) if has_sums and not plan.bootstrap.n_draws else 1
        some = numbers[start : start + size]
        seed = tree_seeds(plan.seed, some.start)[0]
        rows = plan.bootstrap.row_weights(sample.y, sample.weights, sample.copies, seed)
        logged = recorder.n_bytes
        batch = planter.grow(rows, some)
        trees.append(batch.shape)
        if stacking:
            leaves.append(shrinker.leaves(batch))
        elif len(signs):
            of_classes = y.dtype.kind == "i"
            leaves += [bounded_plain_leaves(tree, of_classes, signs) for tree in batch.one_by_one()]
        else:
            leaves.append(batch.leaves)
        weight = _tree_weight(batch, sample, rows) if plan.bootstrap.n_draws else 1.0
        tree_weights += [weight] * len(some)
        recorder.close_tree(weight)
        if not has_sums:
            tally.add_log(*recorder.take_log(), weight, recorder.n_bytes - logged)
        totals = np.maximum(batch.gains.sum(axis=1, keepdims=True), 1e-200)
        gains += (batch.gains * (_GAIN_ONE / totals)).astype(np.int64).sum(axis=0)
    tally.node_means = recorder.node_means
    bags = np.full(len(numbers), plan.bag, np.int64)
    return Forest(
        Trees.join(trees),
        Leaves.join(leaves),
        np.array(tree_weights),
        bags,
        gains,
        alone,
        np.hstack([screened.paper, screened.pooled]),
        tally,
    )


def _tree_weight(tree: PlainTrees, sample: Sample, row_weights: NDArray[np.float32]) -> float:
    """Eq. 13's weight before scaling: the inverse out-of-bag error, floored at half a row."""
    rows = np.flatnonzero(row_weights == 0).astype(np.int32)
    if not len(rows):
        return 1.0
    leaves, y = tree.shape.find_leaves(sample.matrix, rows)[0], sample.y[rows]
    if y.dtype.kind == "i":
        errors = float(np.count_nonzero(tree.leaves.labels()[leaves] != y))
    else:
        # In standard units a random guess has a squared error of 2, which counts as always wrong.
        squares = np.sum((tree.leaves.entries["value"][leaves] - y) ** 2, dtype=np.float64)
        errors = min(float(squares) / 2, len(rows))
    return min(len(rows) / max(errors, 0.5), HEAVIEST_TREE)
