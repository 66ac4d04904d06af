"""From two layers' activations to the importance of each connection between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from .._classifier import CompositeRandomForestClassifier
from .._data.reading import read_table
from .._data.targets import Outcome
from .._regressor import CompositeRandomForestRegressor
from .._selection.rows import Rows
from .._selection.search import select_columns
from ._recipe import Recipe, read_recipe
from ._rule import shared_connections, whole_inputs

Verdict = dict[str, Any]
# Of the held-out loss. Learnt inputs have seen these rows' targets, so a few of them seem enough,
# and a cut sets a trained network back. A higher bar would leave learnt noise in.
_LEAST_GAIN_IF_LEARNT = 0.1


def connection_importances(
    inputs: ArrayLike,
    outputs: ArrayLike,
    y: ArrayLike,
    *,
    recipe: str = "tuned",
    task: str = "auto",
    random_state: int | np.random.RandomState | None = None,
    n_jobs: int | None = None,
    **ingredients: Any,
) -> NDArray[np.float64]:
    """Score every connection between two layers, for any framework.

    Parameters
    ----------
    inputs : array-like of shape (n_samples, n_inputs)
        What the layer receives.
    outputs : array-like of shape (n_samples, n_outputs)
        What it gives, after its activation function.
    y : array-like of shape (n_samples,) or (n_samples, n_classes)
        Numbers, or class labels, plain or one-hot.
    recipe : {"tuned", "paper"}, default="tuned"
        "paper" is Eq. 12-13 from ``crf.PAPER`` on every row. "tuned" is ``crf.PairSelector``
        on a sample of rows, is meant for ``kappa=0``, and may be retuned in later releases.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes `y` as a number if it has fractions, or more than 20 different whole numbers.
    random_state : int or RandomState, default=None
        The seed.
    n_jobs : int, default=None
        The forest's threads.
    **ingredients
        Overrides of the recipe's `importance`, `forest` and `max_rows`.

    Returns
    -------
    ndarray of shape (n_inputs, n_outputs)
        Importances, ready for `dropout_mask`.
    """
    if unused := sorted({"kappa", "sparsity", "rescale", "prune"}.intersection(ingredients)):
        raise TypeError(f"{unused} shape masks, not importances.")
    settings = read_recipe(recipe, None, None, ingredients)
    left, right, labels = np.asarray(inputs), np.asarray(outputs), row_targets(y)
    if left.ndim != 2 or right.ndim != 2 or not len(left) == len(right) == len(labels):
        raise ValueError(
            "inputs and outputs must be 2-D, with one row for each label; got shapes "
            f"{left.shape} and {right.shape} for {len(labels)} labels."
        )
    is_number = np.size(y) == len(labels) and Outcome(labels, len(labels)).is_number(task)
    rng = check_random_state(random_state)
    if settings.max_rows and len(labels) > settings.max_rows:
        rows = np.sort(rng.choice(len(labels), settings.max_rows, replace=False))
        left, right, labels = left[rows], right[rows], labels[rows]
    return estimate(left, right, labels, is_number, settings, rng.randint(2**31), n_jobs)[0]


def row_targets(y: ArrayLike) -> NDArray[Any]:
    """One value a row, from numbers, plain labels or one-hot (perhaps smoothed) labels."""
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] > 1:
        if labels.min() >= 0 and np.allclose(labels.sum(axis=1), 1, atol=0.02):
            return labels.argmax(axis=1)
    elif labels.ndim and labels.size == len(labels):
        return labels.ravel()
    raise ValueError(
        f"y must hold one number or one class a row, plain or one-hot, but has shape "
        f"{labels.shape}. Regression on several targets and multi-label targets are not supported."
    )


def estimate(
    inputs: NDArray[Any],
    outputs: NDArray[Any],
    y: NDArray[Any],
    is_number: bool,
    recipe: Recipe,
    seed: int,
    n_jobs: int | None,
    kept: NDArray[np.bool_] | bool = True,
    are_learnt: bool = False,
) -> tuple[NDArray[np.float64], Verdict]:
    """The importances by this recipe, and what to say of them. `kept` is the present mask."""
    for name, values in ("inputs", inputs), ("outputs", outputs):
        if not np.isfinite(values).all():
            raise ValueError(f"Non-finite activations (NaN or infinity) in the {name}.")
    n_in, n_out = inputs.shape[1], outputs.shape[1]
    if callable(recipe.importance):
        importances = np.asarray(recipe.importance(inputs, outputs, y), dtype=np.float64)
        if importances.shape != (n_in, n_out) or not np.isfinite(importances).all():
            raise ValueError(
                f"importance gave shape {importances.shape}, not finite numbers of {(n_in, n_out)}."
            )
        return importances, {"reason": "your function scored the connections"}

    if recipe.importance == "paper":
        make: Any = CompositeRandomForestRegressor
        if not is_number:  # numbered, so that the forest does not ask whether they are classes
            make, y = CompositeRandomForestClassifier, Outcome(y, len(y)).classes()[1]
        pairs = range(n_in), range(n_in, n_in + n_out)
        forest = make(pairs=pairs, random_state=seed, n_jobs=n_jobs, **recipe.forest)
        importances = forest.fit(np.hstack([inputs, outputs]), y).pair_importances_
        return importances, {"reason": "Eq. 12-13 scored the connections"}
    rows = Rows.read(read_table(inputs), y, "regression" if is_number else "classification")
    only_ranks, least_gain = recipe.sparsity is not None, _LEAST_GAIN_IF_LEARNT * are_learnt
    selection = select_columns(rows, seed, n_jobs, recipe.forest, only_ranks, least_gain)
    if recipe.sparsity is None:
        return whole_inputs(selection, inputs, n_out), selection.verdict
    return shared_connections(selection.scores, inputs, outputs, kept), selection.verdict
