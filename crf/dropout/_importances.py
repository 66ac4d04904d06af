"""From two layers' activations to the importance of each connection between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.utils import check_random_state

from .._classifier import CompositeRandomForestClassifier
from .._data.targets import Outcome
from .._regressor import CompositeRandomForestRegressor
from ._recipe import Recipe, read_recipe

_QUICK = {"n_estimators": 20, "interactions": False}  # for a forest that grows in every epoch
_N_BLANKS = 8
_ENOUGH = 0.02  # an input that adds this much is kept, however strong the others are
_FAN_IN = 6  # inputs to a wired unit, on average; 3 does better among noise, and worse without
_DOUBT = 10  # rows' worth. Few rows cannot show that an input is useless, so it keeps a share.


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
        "paper" is Eq. 12-13 from ``crf.PAPER`` on every row. "tuned" uses pooled importances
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
    check_finite(left, right)
    is_number = np.size(y) == len(labels) and Outcome(labels, len(labels)).is_number(task)
    rng = check_random_state(random_state)
    if settings.max_rows and len(labels) > settings.max_rows:
        rows = np.sort(rng.choice(len(labels), settings.max_rows, replace=False))
        left, right, labels = left[rows], right[rows], labels[rows]
    return estimate(left, right, labels, is_number, settings, rng.randint(2**31), n_jobs)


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


def check_finite(inputs: NDArray[Any], outputs: NDArray[Any]) -> None:
    for name, values in ("inputs", inputs), ("outputs", outputs):
        if not np.isfinite(values).all():
            raise ValueError(f"Non-finite activations (NaN or infinity) in the {name}.")


def estimate(
    inputs: NDArray[Any],
    outputs: NDArray[Any],
    y: NDArray[Any],
    is_number: bool,
    recipe: Recipe,
    seed: int,
    n_jobs: int | None,
) -> NDArray[np.float64]:
    n_in, n_out = inputs.shape[1], outputs.shape[1]
    if callable(recipe.importance):
        importances = np.asarray(recipe.importance(inputs, outputs, y), dtype=np.float64)
        if importances.shape != (n_in, n_out) or not np.isfinite(importances).all():
            raise ValueError(
                f"importance gave shape {importances.shape}, not finite numbers of {(n_in, n_out)}."
            )
        return importances
    make = CompositeRandomForestRegressor if is_number else CompositeRandomForestClassifier
    forest = make(random_state=seed, n_jobs=n_jobs)
    if recipe.wires(n_in):
        return wiring(_worths(forest.set_params(**recipe.forest), inputs, y), inputs, outputs)
    # Paired with a constant input, an output shows what it separates by itself.
    blanks = np.zeros((len(y), _N_BLANKS * (recipe.importance in ("auto", "added"))), inputs.dtype)
    n_left = n_in + blanks.shape[1]
    forest.set_params(
        pairs=(range(n_left), range(n_left, n_left + n_out)), **{**_QUICK, **recipe.forest}
    )
    forest.fit(np.hstack([inputs, blanks, outputs]), y)
    if recipe.importance == "paper":
        return forest.pair_importances_
    pooled = forest.pooled_pair_importances_
    if recipe.importance == "pooled":
        return pooled
    added = pooled[:n_in]
    added -= pooled[n_in:].mean(axis=0)
    # Capped, or Eq. 14 would drop the weakest inputs even where all are useful.
    cap = np.clip(added.mean() / 2, 0, _ENOUGH)
    # Class centres cannot show an input that matters only together with another.
    added[_hidden_causes(inputs, y, is_number)] = cap
    return np.minimum(added, cap, out=added)


def _worths(forest: Any, inputs: NDArray[Any], y: NDArray[Any]) -> NDArray[np.float64]:
    """Credit for winning splits sees a use of any shape; the pairs' evidence is 0 for noise."""
    credit = forest.fit(inputs, y).feature_importances_
    return credit * np.sqrt(np.maximum(forest._fitted().parts_of_pairs(), 0) + _DOUBT / len(y))


def wiring(worths: NDArray[Any], inputs: NDArray[Any], outputs: NDArray[Any]) -> NDArray[Any]:
    """An input's k-th closest output scores 1/k of its worth, on a logarithmic scale.

    So any threshold gives the inputs connections in proportion to their worth. The closest
    outputs are mostly those that an input feeds, which spares a trained network.
    """
    ranks = rankdata(-np.abs(_standard(inputs).T @ _standard(outputs)), "ordinal", axis=1)
    scores = np.log((worths + 1e-3 * worths.mean() + 1e-300)[:, None] / ranks)
    scores -= np.quantile(scores, max(1 - _FAN_IN / len(worths), 0.25)) - 1e-9
    # Stretched above the cut, so that the cut is the mean and Eq. 14 finds it at a kappa of 0.
    return np.where(scores > 0, scores * (1 - scores.sum() / (scores.clip(0).sum() or 1)), scores)


def _standard(values: NDArray[Any]) -> NDArray[np.float64]:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-300)


def _hidden_causes(inputs: NDArray[Any], y: NDArray[Any], is_number: bool) -> NDArray[Any]:
    make = CompositeRandomForestRegressor if is_number else CompositeRandomForestClassifier
    model = make(1, smoothing=0, max_depth=1, random_state=0).fit(inputs, y)._fitted()
    return np.unique(model.screened.columns(model.encoding)) if model.screened else np.zeros(0, int)
