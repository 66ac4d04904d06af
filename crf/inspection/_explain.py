"""Exact Shapley values of a fitted forest's predictions."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._base import BaseCompositeForest
from .._checks import FLAG, check
from .._core.shapley import CROWD_ROWS, Explainer, node_depths
from .._data.table import Table, as_floats
from .._model.model import Model
from .._parallel import BAR_STEPS, count_threads, run_in_threads, show_progress
from .._training.settings import RULES
from ._explanation import Explanation, RowPairs
from ._view import View

MAX_VALUES = 2**28
MAX_BACKGROUND_ROWS = 10_000
MAX_DEPTH = 500  # the walk is recursive
_USUAL_BACKGROUND_ROWS = 100
_FEW_ROWS = 10


def explain(
    forest: BaseCompositeForest,
    X: Any,
    background: Any = None,
    *,
    pairs: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Explanation:
    """Share each row's prediction out among its columns, by exact Shapley values.

    The values are interventional: a column that is left out takes its value from a background
    row. They cover the whole model, its main effects too.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier or CompositeRandomForestRegressor
        A fitted forest.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows to explain.
    background : array-like, sparse matrix or data frame, default=None
        The rows to compare with, at most 10,000. None takes a seeded sample of at most 100 rows
        of `X`, so give a background when `X` has only a few rows. Time grows with their number.
    pairs : bool, default=False
        Also find Shapley interaction values.
    n_jobs : int, default=None
        The number of threads; -1 for all cores. It never changes the result.
    verbose : int or bool, default=0
        Show a progress bar.

    Returns
    -------
    Explanation
        The values, and what they add up to.
    """
    view = View.of(forest)
    model = view.model
    check(RULES | {"pairs": FLAG}, {"pairs": pairs, "n_jobs": n_jobs, "verbose": verbose})
    typed = view.read(X)
    _check_limits(model, typed.shape[0], pairs)
    table = model.encoding.match(typed)
    others = _sample(table) if background is None else model.encoding.match(view.read(background))
    if (n_others := others.shape[0]) > MAX_BACKGROUND_ROWS:
        raise ValueError(
            f"background has {n_others:,} rows; the limit is {MAX_BACKGROUND_ROWS:,}. A sample of "
            "100 is usually enough."
        )

    matrix, other_matrix = model.encoding.matrix(table), model.encoding.matrix(others)
    values, row_pairs = _tree_values(model, matrix, other_matrix, pairs, n_jobs, bool(verbose))
    unit = model.target_scale.spread if model.target_scale else 1.0
    gain = unit / (len(model.forest) * n_others)
    values *= gain
    if model.main_effects and model.smoothing:
        parts = (
            model.main_effects.by_term(model.encoding, *each)
            for each in ((table, matrix), (others, other_matrix))
        )
        for (column, own), (_, usual) in zip(*parts, strict=True):
            added = unit * model.smoothing.effect_weight * (own - usual.mean(axis=0))
            values[:, column, -own.shape[1] :] += added
    base = model.scores(others).mean(axis=0)
    if model.target_scale:
        model.target_scale.restore(base)

    last = 0 if view.classes is None else slice(None)
    return Explanation(
        values[..., last],
        np.tile(base, (len(values), 1))[..., last],
        _cells(typed),
        view.names,
        model.scale,
        view.classes,
        [(keys, sums * gain) for keys, sums in row_pairs] if pairs else None,
    )


def _check_limits(model: Model, n_rows: int, pairs: bool) -> None:
    n_columns, trees = model.layout.n_columns, model.forest.trees
    deepest, total_depth = node_depths(trees.nodes, trees.node_start)
    if deepest > MAX_DEPTH:
        raise ValueError(f"A tree is {deepest:,} deep; the limit is {MAX_DEPTH}. Set max_depth.")
    # A node's two columns can pair with the two of each node above it.
    n_pairs = min(n_columns * (n_columns - 1) // 2, 4 * total_depth) if pairs else 0
    if n_rows * (per_row := (n_columns + n_pairs) * model.n_outputs) > MAX_VALUES:
        raise ValueError(
            f"{n_rows:,} rows of up to {per_row:,} values are past the limit of {MAX_VALUES:,}. "
            f"Explain at most {MAX_VALUES // per_row:,} rows at a time, with one background."
        )


def _sample(table: Table) -> Table:
    n_rows = table.shape[0]
    if n_rows < _FEW_ROWS:
        warnings.warn(
            f"With no background, the {n_rows} row(s) of X are compared only with each other. "
            "Pass about 100 training rows as background.",
            UserWarning,
            stacklevel=3,
        )
    rows = np.random.default_rng(0).permutation(n_rows)[:_USUAL_BACKGROUND_ROWS]
    return table.take(np.sort(rows))


def _tree_values(
    model: Model,
    matrix: NDArray[np.float32],
    others: NDArray[np.float32],
    pairs: bool,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[NDArray[np.float64], list[RowPairs]]:
    """Sums over the trees and the background rows."""
    forest, shape = model.forest, (model.layout.n_columns, model.n_outputs)
    values = np.zeros((len(matrix), *shape))
    found = [(np.zeros(0, np.int64), np.zeros((0, model.n_outputs)))] * len(matrix)

    def work(explainer: Explainer, rows: range, cancelled: NDArray[np.uint8]) -> None:
        some = slice(rows.start, rows.stop)
        added = explainer.add(matrix[some], values[some], pairs, cancelled)
        for row, (keys, sums) in zip(rows, added if pairs else (), strict=False):
            new = np.frombuffer(keys, np.int64), np.frombuffer(sums).reshape(-1, model.n_outputs)
            found[row] = _merge(found[row], new)

    n_threads = count_threads(n_jobs)
    step = -(-len(matrix) // (n_threads * (BAR_STEPS if verbose else 1)))
    blocks = [range(start, min(start + step, len(matrix))) for start in range(0, len(matrix), step)]
    crowds = range(0, len(others), CROWD_ROWS)
    for number, first in enumerate(crowds):
        crowd = others[first : first + CROWD_ROWS]
        explainer = Explainer(forest.trees, forest.leaves, model.encoding.owners, *shape, crowd)
        for start in range(0, len(blocks), n_threads):
            run_in_threads(
                partial(work, explainer), some := blocks[start : start + n_threads], n_jobs
            )
            if verbose:
                done = (number * len(matrix) + some[-1].stop) // len(crowds)
                show_progress(done, len(matrix), "rows")
    return values, found


def _merge(old: RowPairs, new: RowPairs) -> RowPairs:
    keys, places = np.unique(np.concatenate([old[0], new[0]]), return_inverse=True)
    sums = np.zeros((len(keys), new[1].shape[1]))
    sums[places[: len(old[0])]] = old[1]
    sums[places[len(old[0]) :]] += new[1]
    return keys, sums


def _cells(table: Table) -> NDArray[Any]:
    numbers = as_floats(table.numbers) if sparse.issparse(table.numbers) else table.numbers
    cells = numbers.astype(object if table.text else np.float64)
    for column, text in table.text.items():
        cells[:, column] = np.fromiter(text.values, object)[text.codes]
    return cells
