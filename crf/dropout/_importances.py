"""From two layers' activations to the importance of each connection between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from .._classifier import CompositeRandomForestClassifier
from .._data.targets import read_labels
from ._recipe import Recipe, read_recipe

_N_BLANKS = 8
_ENOUGH = 0.02  # an input that adds this much is kept, however strong the others are


def connection_importances(
    inputs: ArrayLike,
    outputs: ArrayLike,
    y: ArrayLike,
    *,
    recipe: str = "tuned",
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
        Class labels, plain or one-hot.
    recipe : {"tuned", "paper"}, default="tuned"
        "paper" is Eq. 12-13 from ``crf.PAPER`` on every row. "tuned" pools the importances of a
        small forest on a sample of rows, and may be retuned in later releases.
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
    if unused := sorted({"kappa", "rescale", "prune"}.intersection(ingredients)):
        raise TypeError(f"{unused} shape masks, not importances.")
    settings = read_recipe(recipe, None, ingredients)
    left, right, labels = np.asarray(inputs), np.asarray(outputs), class_labels(y)
    if left.ndim != 2 or right.ndim != 2 or not len(left) == len(right) == len(labels):
        raise ValueError(
            "inputs and outputs must be 2-D, with one row for each label; got shapes "
            f"{left.shape} and {right.shape} for {len(labels)} labels."
        )
    check_finite(left, right)
    rng = check_random_state(random_state)
    if settings.max_rows and len(labels) > settings.max_rows:
        rows = np.sort(rng.choice(len(labels), settings.max_rows, replace=False))
        left, right, labels = left[rows], right[rows], labels[rows]
    return estimate(left, right, labels, settings, rng.randint(2**31), n_jobs)


def class_labels(y: ArrayLike) -> NDArray[Any]:
    """One label a row, from plain or one-hot (perhaps smoothed) labels."""
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] > 1:
        if labels.min() >= 0 and np.allclose(labels.sum(axis=1), 1, atol=0.02):
            return labels.argmax(axis=1)
    elif labels.ndim and labels.size == len(labels):
        read_labels(labels.ravel(), len(labels))
        return labels.ravel()
    raise ValueError(
        f"y must hold one class a row, plain or one-hot, but has shape {labels.shape} and is "
        "neither. Regression and multi-label targets are not supported."
    )


def check_finite(inputs: NDArray[Any], outputs: NDArray[Any]) -> None:
    for name, values in ("inputs", inputs), ("outputs", outputs):
        if not np.isfinite(values).all():
            raise ValueError(f"Non-finite activations (NaN or infinity) in the {name}.")


def estimate(
    inputs: NDArray[Any],
    outputs: NDArray[Any],
    y: NDArray[Any],
    recipe: Recipe,
    seed: int,
    n_jobs: int | None,
) -> NDArray[np.float64]:
    n_in, n_out = inputs.shape[1], outputs.shape[1]
    if callable(recipe.importance):
        importances = np.asarray(recipe.importance(inputs, outputs, y), dtype=np.float64)
        if importances.shape != (n_in, n_out):
            raise ValueError(f"importance gave shape {importances.shape}, not {(n_in, n_out)}.")
        return importances
    # Paired with a constant input, an output shows what it separates by itself.
    blanks = np.zeros((len(y), _N_BLANKS * (recipe.importance == "added")), inputs.dtype)
    n_left = n_in + blanks.shape[1]
    forest = CompositeRandomForestClassifier(
        pairs=(range(n_left), range(n_left, n_left + n_out)),
        random_state=seed,
        n_jobs=n_jobs,
        **recipe.forest,
    ).fit(np.hstack([inputs, blanks, outputs]), y)
    if recipe.importance == "paper":
        return forest.pair_importances_
    pooled = forest.pooled_pair_importances_
    if recipe.importance == "pooled":
        return pooled
    added = pooled[:n_in]
    added -= pooled[n_in:].mean(axis=0)
    # Capped, or Eq. 14 would drop the weakest inputs even where all are useful.
    return np.minimum(added, np.clip(added.mean() / 2, 0, _ENOUGH), out=added)
