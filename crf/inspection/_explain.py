"""Exact Shapley values of a fitted forest's predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._base import BaseCompositeForest
from .._checks import FLAG, check
from .._core.scorer import forced_kernel
from .._core.shapley import Explainer, node_depths
from .._data.table import Table, as_floats
from .._data.times import as_cell
from .._model.model import Model
from .._parallel import BAR_STEPS, count_threads, run_in_threads, show_progress
from .._training.settings import RULES
from .._warnings import warn
from ._additive import add_main_effects
from ._explanation import Explanation, RowPairs
from ._view import View

MAX_VALUES = 2**28
MAX_BACKGROUND_ROWS = 10_000
_USUAL_BACKGROUND_ROWS = 100
_FEW_ROWS = 10
_BLOCK_ROWS = 256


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
    row. They cover the whole model, its main effects and pair tables too.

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
    others = _sample(table) if background is None else _read_background(view, background)
    if (n_others := others.shape[0]) > MAX_BACKGROUND_ROWS:
        raise ValueError(
            f"background has {n_others:,} rows; the limit is {MAX_BACKGROUND_ROWS:,}. A sample of "
            "100 is usually enough."
        )

    matrix, other_matrix = model.encoding.matrix(table), model.encoding.matrix(others)
    values, row_pairs = _tree_values(model, matrix, other_matrix, pairs, n_jobs, bool(verbose))
    scale = model.target_scale
    unit = scale.spread if scale and model.scale == "prediction" else 1.0
    gain = unit / (len(model.forest) * n_others)
    values *= gain
    row_pairs = [(keys, sums * gain) for keys, sums in row_pairs]
    if model.additive and model.stacking:
        rows = (table, matrix), (others, other_matrix)
        weight = unit * model.stacking.additive_weight
        add_main_effects(model.additive, model.encoding, weight, *rows, values, row_pairs)
    for trend in model.trends:
        own = trend.scores(table) - trend.scores(others).mean(axis=0)
        values[:, trend.column, -len(trend.slope) :] += unit * own
    base = model.scores(others).mean(axis=0)
    if scale:
        base = scale.restore(base) if model.scale == "prediction" else base + np.log(scale.spread)

    last = 0 if view.classes is None else slice(None)
    return Explanation(
        values[..., last],
        np.tile(base, (len(values), 1))[..., last],
        _cells(typed),
        view.names,
        model.scale,
        view.classes,
        row_pairs if pairs else None,
        _bounds(model, table) if scale else None,
        {column: text.values for column, text in typed.text.items() if text.in_order},
    )


def _bounds(model: Model, table: Table) -> tuple[Any, Any]:
    scale = model.scale_of(table, model.scores(table) if model.trends else None)
    if np.ndim(scale.low):
        return scale.low[:, 0], scale.high[:, 0]
    return scale.low, scale.high


def _read_background(view: View, background: Any) -> Table:
    try:
        return view.model.encoding.match(view.read(background))
    except (ValueError, TypeError) as error:
        raise type(error)(
            f"background must be rows with the training table's columns, such as X_train[:100]. "
            f"Read as X, it gives: {error}"
        ) from error


def _check_limits(model: Model, n_rows: int, pairs: bool) -> None:
    n_columns, trees = model.layout.n_columns, model.forest.trees
    total_depth = node_depths(trees.nodes, trees.node_start)[1]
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
        warn(
            f"With no background, the {n_rows} row(s) of X are compared only with each other. "
            "Pass about 100 training rows as background."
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
    forest, n_columns = model.forest, model.layout.n_columns
    # With two classes, smoothed leaves hold only the second's log-odds.
    outputs = range(int(forest.leaves.entries["output"].min()), model.n_outputs)
    explainer = Explainer(
        forest.trees,
        forest.leaves,
        model.encoding.sources,
        n_columns,
        outputs,
        others,
        forced_kernel(),
    )
    values = np.zeros((len(matrix), n_columns, model.n_outputs))

    def work(rows: slice, cancelled: NDArray[np.uint8]) -> list[RowPairs]:
        sums = np.zeros((len(matrix[rows]), n_columns, len(outputs)))
        added = explainer.add(matrix[rows], sums, pairs, cancelled)
        values[rows, :, outputs.start :] = sums
        widths = (0, 0), (outputs.start, 0)
        return [
            (
                np.frombuffer(keys, np.int64),
                np.pad(np.frombuffer(parts).reshape(-1, len(outputs)), widths),
            )
            for keys, parts in (added if pairs else ())
        ]

    n_threads, found = count_threads(n_jobs), []
    step = min(-(-len(matrix) // (n_threads * (BAR_STEPS if verbose else 1))), _BLOCK_ROWS)
    blocks = [slice(start, start + step) for start in range(0, len(matrix), step)]
    for start in range(0, len(blocks), n_threads):
        for each in run_in_threads(work, blocks[start : start + n_threads], n_jobs):
            found += each
        if verbose:
            show_progress(min((start + n_threads) * step, len(matrix)), len(matrix), "rows")
    return values, found


def _cells(table: Table) -> NDArray[Any]:
    numbers = as_floats(table.numbers) if sparse.issparse(table.numbers) else table.numbers
    cells = numbers.astype(object if table.text or table.clocks else np.float64)
    for column, text in table.text.items():
        cells[:, column] = np.fromiter(text.values, object)[text.codes]
    for column, clock in table.clocks.items():
        cells[:, column] = [as_cell(seconds, clock) for seconds in cells[:, column]]
    return cells
