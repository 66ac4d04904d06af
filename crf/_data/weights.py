"""Read the weights of rows and of classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight


def read_sample_weight(
    sample_weight: Any, n_rows: int, name: str = "sample_weight"
) -> NDArray[np.float64]:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name=name)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"{name} must not be negative.")
    if not weights.any():
        raise ValueError(f"{name} is all zero; at least one weight must be positive.")
    return weights


def effective_rows(weights: NDArray[np.floating]) -> float:
    """Kish's (1965) number of equal rows that say as much as rows with these weights."""
    return float(weights.sum(dtype=float) ** 2 / np.sum(weights.astype(np.float64) ** 2))


def balance(y: NDArray[np.int32], weights: NDArray[Any]) -> NDArray[np.float64]:
    """Rescale `weights` so that all classes weigh the same, and the total stays."""
    unit = weights.max()  # so that no sum overflows
    totals = np.bincount(y, weights / unit)
    each = totals.sum() / np.count_nonzero(totals)
    return weights * (each / np.where(totals > 0, totals, 1))[y]


def apply_class_weight(
    class_weight: Any, classes: NDArray[Any], y: NDArray[np.int32], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    if class_weight is None:
        return weights
    if isinstance(class_weight, str):
        return balance(y, weights)
    # By number, since scikit-learn cannot sort or convert every kind of label.
    places = {label: place for place, label in enumerate(classes.tolist())}
    by_number = {places.get(key, -1): weight for key, weight in class_weight.items()}
    numbers = np.arange(len(classes))
    try:
        weights = weights * compute_class_weight(by_number, classes=numbers, y=numbers)[y]
    except ValueError:
        absent = [label for label in places if label not in class_weight]
        raise ValueError(f"class_weight has unknown keys, and none for {absent}.") from None
    if not weights.any():
        raise ValueError("class_weight gives every row a weight of zero.")
    return weights
