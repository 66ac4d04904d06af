"""The first two stages of a fit: deal the rows into folds, and encode the columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import N_FOLDS
from .._additive.bins import BLOCK_CELLS
from .._data.equal_rows import find_copies
from .._data.levels import Levels
from .._data.table import Table, as_floats, is_vast
from .._data.targets import Target
from .._data.weights import balance
from .._encoding.dense import Matrix
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace, shuffle_sides
from .bootstrap import Bootstrap, relative
from .settings import Settings

# Of all that is learnt before the trees. It owes nothing to `random_state`, so two seeds choose
# the same shrinkage and grow trees of one size, on which Eq. 12 depends.
SEED = 0


@dataclass
class Rows:
    """The rows of positive weight."""

    table: Table
    target: Target
    weights: NDArray[np.float32]  # with a mean of 1; balanced, if each tree's bootstrap will be
    tree_weights: NDArray[np.float32]  # the same, before any such balancing
    copies: NDArray[np.int32]  # shared by the rows that a bootstrap draws together; may be empty
    folds: NDArray[np.int32]
    bootstrap: Bootstrap
    has_users_groups: bool
    filled: NDArray[np.int32]  # the columns that are not empty; all, if every one is


@dataclass
class TrainingSet(Rows):
    """The rows with their encoded features."""

    encoding: Encoding
    matrix: Matrix
    signs: NDArray[np.int8]  # of the constraint on each feature; empty if there is none
    n_jobs: int | None

    def sign_of(self, column: int) -> int:
        """The constraint on one of the user's numbers or dates."""
        return int(self.signs[np.argmax(self.encoding.order == column)]) if len(self.signs) else 0

    def take(self, rows: NDArray[np.int32], factors: NDArray[np.float32]) -> TrainingSet:
        """A sample for the stages before the trees, with its weights times these factors."""
        return replace(
            self,
            table=self.table.take(rows),
            target=self.target.take(rows),
            weights=self.weights[rows] * factors,
            tree_weights=self.tree_weights[rows] * factors,
            copies=self.copies[rows] if len(self.copies) else self.copies,
            folds=self.folds[rows],
            matrix=self.matrix[rows],
        )


def deal_rows(
    settings: Settings, table: Table, target: Target, weights: NDArray[np.float64]
) -> Rows:
    """The user's groups stay together in a fold. Without any, the copies of a row do."""
    if not (kept := weights > 0).all():
        table, target, weights = table.take(kept), target.take(kept), weights[kept]
    filled = table.filled_columns()
    filled = filled if len(filled) else np.arange(table.shape[1], dtype=np.int32)
    bootstrap, tree_weights = Bootstrap.choose(settings, weights), relative(weights)
    copies, has_users_groups = np.zeros(0, np.int32), target.groups is not None
    uses_folds = settings.smoothing != 0 or settings.interactions or table.text
    if target.groups is not None and settings.oob_score:  # a group is out of bag as a whole
        copies = target.groups.astype(np.int32)
    elif uses_folds and target.groups is None:
        target = replace(target, groups=find_copies(table.select(filled), target.values))
        # Plain trees keep Breiman's bootstrap of single rows, as the paper has it.
        if target.groups is not None and settings.smoothing != 0:
            copies = target.groups.astype(np.int32)
    balanced = tree_weights
    if bootstrap.balanced:
        balanced = balance(target.values, tree_weights).astype(np.float32)
    folds = target.folds(N_FOLDS, np.random.default_rng([SEED, 1]))
    by_row = balanced, tree_weights, copies, folds
    return Rows(table, target, *by_row, bootstrap, has_users_groups, filled)


def order_columns(
    settings: Settings, rows: Rows, sides: list[NDArray[np.int32]]
) -> tuple[PairSpace, NDArray[np.int32]]:
    """The pairs, and the user's column in each slot.

    Empty columns get no slot, unless the user has asked for their pairs. Plain trees draw them, as
    in the paper, but not on a vast table.
    """
    keys = None
    if settings.smoothing != 0:
        keys = np.zeros(rows.table.shape[1], np.uint64)
        keys[rows.filled] = column_keys(rows.table.select(rows.filled))
    if len(sides) == 2 or (keys is None and not is_vast(rows.table.numbers)):
        return shuffle_sides(sides, SEED, keys)
    space, order = shuffle_sides([rows.filled], SEED, keys)
    return replace(space, places=order), order


def column_keys(table: Table) -> NDArray[np.uint64]:
    """A random number for each column that owes nothing to its place, name or units.

    It depends only on where the column rises from one row to the next, or a text column changes.
    So a table gives the same model in any order of its columns, but for two that always rise
    together. Rows are read, more and more at a time, until no two columns have one key.
    """
    keys, rng = np.zeros(table.shape[1], np.uint64), np.random.default_rng(SEED)
    tied, start, n_rows = np.arange(table.shape[1]), 0, 64
    while len(tied) and start < table.shape[0] - 1:
        some = table.take(slice(start, start + n_rows + 1))
        numbers = as_floats(some.numbers[:, tied])
        rises = numbers[1:] > numbers[:-1]
        for at in np.flatnonzero(np.isin(tied, list(some.text))):
            rises[:, at] = np.diff(some.text[tied[at]].codes) != 0
        keys[tied] += np.einsum("i,ij->j", rng.integers(2**64, size=len(rises), dtype="u8"), rises)
        _, sets, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        tied, start = np.flatnonzero(sizes[sets] > 1), start + n_rows
        n_rows = max(min(2 * n_rows, BLOCK_CELLS // table.shape[1]), n_rows)
    return keys


def encode_first(
    settings: Settings, rows: Rows, order: NDArray[np.int32], signs: list[int]
) -> TrainingSet:
    """Learn the encoding of the columns in this `order`, and apply it."""
    levels = {column: Levels.learn(text) for column, text in rows.table.text.items()}
    text = {column: levels[column].coded(each) for column, each in rows.table.text.items()}
    rows = replace(rows, table=replace(rows.table, text=text))
    learnt_from = rows.table, levels, order, rows.target, rows.tree_weights
    encoding = Encoding.learn(*learnt_from, settings.standardize, signs, settings.n_jobs)
    return encode(settings, rows, encoding, signs)


def encode(settings: Settings, rows: Rows, encoding: Encoding, signs: list[int]) -> TrainingSet:
    """`signs` are the constraints on the user's columns."""
    if rows.target.n_classes == 1:  # its probability is 1, whatever the columns
        signs = []
    by_row = rows.table, rows.target, rows.tree_weights, rows.folds
    nominates = settings.smoothing != 0 and settings.pairs is None
    return TrainingSet(
        **vars(rows),
        encoding=encoding,
        matrix=encoding.training_matrix(*by_row, settings.n_jobs, nominates),
        signs=encoding.matrix_signs(signs),
        n_jobs=settings.n_jobs,
    )
