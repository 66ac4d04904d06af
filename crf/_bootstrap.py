"""How much each row counts in each tree."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

_LIGHTEST = 1e-12  # of the mean weight, so that float32 keeps every row


def read_sample_weight(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    if not weights.any():
        raise ValueError("sample_weight is all zero; at least one weight must be positive.")
    return weights


def balance(y: NDArray[np.int32], weights: NDArray[Any]) -> NDArray[np.float64]:
    """Rescale `weights` so that all classes weigh the same, and the total stays."""
    totals = np.bincount(y, weights)
    each = totals.sum() / np.count_nonzero(totals)
    return weights / np.where(totals > 0, totals, 1)[y] * each


def apply_class_weight(
    class_weight: Any, classes: NDArray[Any], y: NDArray[np.int32], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    if class_weight is None:
        return weights
    if isinstance(class_weight, str):
        return balance(y, weights)
    labels = classes.tolist()
    # As in scikit-learn, spare keys are allowed: a fold may lack a class.
    if set(class_weight) - set(labels) and (absent := set(labels) - set(class_weight)):
        raise ValueError(f"class_weight has unknown keys, and none for the classes {absent}.")
    weights = weights * np.array([class_weight.get(label, 1.0) for label in labels], float)[y]
    if not weights.any():
        raise ValueError("class_weight gives every row a weight of zero.")
    return weights


def relative(weights: NDArray[np.float64]) -> NDArray[np.float32]:
    """Positive weights with a mean of 1, so that `radius_prior` counts rows."""
    weights = weights / weights.max()
    return np.maximum(weights / weights.mean(), _LIGHTEST).astype(np.float32)


@dataclass(frozen=True)
class Bootstrap:
    """`n_draws=0` gives each tree every row; otherwise weights are the chances of a draw."""

    n_draws: int
    balanced: bool

    def row_weights(
        self, y: NDArray[np.int32], weights: NDArray[np.float32], seed: int
    ) -> NDArray[np.float32]:
        if not self.n_draws:
            return weights
        rng = np.random.default_rng(seed)
        if weights.min() == weights.max() and self.n_draws <= len(y):
            counts = np.bincount(rng.integers(len(y), size=self.n_draws), minlength=len(y))
        else:
            chances = weights.astype(np.float64)
            counts = rng.multinomial(self.n_draws, chances / chances.sum())
        return (balance(y, counts) if self.balanced else counts).astype(np.float32)
