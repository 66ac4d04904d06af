"""Eq. 14."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import is_number


def dropout_mask(importances: ArrayLike, kappa: float = 0.5) -> NDArray[np.bool_]:
    """Keep the connections whose importance is not far below the mean (Eq. 14).

    Parameters
    ----------
    importances : array-like
        Finite importances, usually of shape (inputs, outputs). Every entry counts towards the
        mean and the standard deviation, a zero diagonal too.
    kappa : float, default=0.5
        How many standard deviations below the mean the threshold lies. Larger keeps more.

    Returns
    -------
    ndarray of bool
        True where ``importances >= mean - kappa * std``.

    Examples
    --------
    >>> dropout_mask([[1.0, 5.0], [6.0, 7.0]])
    array([[False,  True],
           [ True,  True]])
    """
    if not is_number(kappa):
        raise ValueError(f"kappa must be a finite number; got {kappa!r}.")
    values = np.asarray(importances, dtype=np.float64)
    if not values.size or not np.isfinite(values).all():
        raise ValueError("importances must be a non-empty array of finite numbers.")
    low, high = values.min(), values.max()
    if low == high:  # a rounded mean could lie above them all
        return np.ones(values.shape, bool)
    if not 1e-100 < (size := max(-low, high)) < 1e100:
        values = values / size
    return values >= values.mean() - kappa * values.std()


def sparse_mask(importances: NDArray[np.float64], sparsity: float) -> NDArray[np.bool_]:
    """Drop this share of the connections, weakest first, and keep at least one."""
    keep = np.ones(importances.size, bool)
    n_dropped = min(round(sparsity * keep.size), keep.size - 1)
    keep[np.argsort(importances, axis=None, kind="stable")[:n_dropped]] = False
    return keep.reshape(importances.shape)
