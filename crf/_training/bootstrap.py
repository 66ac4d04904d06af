"""How much each row counts in each tree."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.weights import balance
from .._encoding.dense import Matrix, dense_columns
from .._warnings import warn
from .settings import Settings

_LIGHTEST = 1e-12  # of the mean weight, so that float32 keeps every row
_SET_ASIDE = 0.2  # of the rows in each tree, when their chances differ
_MOST_DRAWS = 2**40


def relative(weights: NDArray[np.floating]) -> NDArray[np.float32]:
    """Positive weights with a mean of 1, so that `radius_prior` counts rows."""
    weights = weights / weights.max()
    return np.maximum(weights / weights.mean(), _LIGHTEST).astype(np.float32)


@dataclass(frozen=True)
class Bootstrap:
    """`n_draws=0` gives each tree every row; otherwise weights are the chances of a draw."""

    n_draws: int
    balanced: bool

    @classmethod
    def choose(cls, settings: Settings, weights: NDArray[np.float64]) -> Bootstrap:
        needed = bool(settings.oob_score) or settings.max_samples is not None
        if needed and not settings.bootstrap:
            name = "oob_score" if settings.oob_score else "max_samples"
            raise ValueError(f"{name} needs a bootstrap: set bootstrap to True or 'auto'.")
        drawn = bool(settings.bootstrap)
        if settings.bootstrap == "auto":
            # A full tree that sees every row fits them all, and so would ignore their weights.
            drawn = needed or settings.class_weight is not None or bool(np.ptp(weights))
        return cls(_n_draws(settings.max_samples, weights) if drawn else 0, settings.balances_trees)

    def fingerprint(self, matrix: Matrix, *by_row: NDArray[Any]) -> int:
        """Equal for two fits that have the same rows, and in which a tree's number draws alike."""
        check = zlib.crc32(repr(self).encode())
        some = np.arange(0, matrix.shape[1], -(-matrix.shape[1] // 8))
        for array in *by_row, dense_columns(matrix, some):
            check = zlib.crc32(np.ascontiguousarray(array).data, check)
        return check + 1

    def row_weights(
        self, y: NDArray[Any], weights: NDArray[np.float32], copies: NDArray[np.int32], seed: int
    ) -> NDArray[np.float32]:
        """One tree's. A row's `copies` are drawn with it, so that they are out of bag together."""
        if not self.n_draws:
            return weights
        rng = np.random.default_rng(seed)
        if len(copies):
            set_of_row = np.unique(copies, return_inverse=True)[1]
            totals = np.bincount(set_of_row, weights)
            per_set = len(set_of_row) / len(totals)
            counts = _draw(totals, math.ceil(self.n_draws / per_set), rng)[set_of_row]
            counts = counts * (per_set * weights / totals[set_of_row])
        else:
            counts = _draw(weights, self.n_draws, rng)
        return (balance(y, counts) if self.balanced else counts).astype(np.float32)


def _draw(weights: NDArray[Any], n_draws: int, rng: np.random.Generator) -> NDArray[Any]:
    """How often each item is drawn, with chances in proportion to the weights."""
    n_items, are_equal = len(weights), weights.min() == weights.max()
    if are_equal and n_draws <= n_items:
        return np.bincount(rng.integers(n_items, size=n_draws), minlength=n_items)
    chances = weights.astype(np.float64)
    if not are_equal:  # a heavy row would be drawn for every tree, and so never be out of bag
        eligible = rng.random(n_items) >= _SET_ASIDE
        if eligible.any():
            chances *= eligible
    return rng.multinomial(n_draws, chances / chances.sum())


def _n_draws(max_samples: float | None, weights: NDArray[np.float64]) -> int:
    if max_samples is None:
        return len(weights)
    count = max_samples if isinstance(max_samples, Integral) else max_samples * weights.sum()
    if count > _MOST_DRAWS:
        raise ValueError(f"max_samples asks for {count:.3g} draws a tree; the limit is 2**40.")
    if count < min(10, len(weights) / 100) and not isinstance(max_samples, Integral):
        warn(
            f"max_samples={max_samples} of a total weight of {weights.sum():.3g} is very few "
            "rows a tree. Give max_samples as a count."
        )
    return max(1, int(count))
