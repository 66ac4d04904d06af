"""Turn a text column into numeric views: indicators of its levels, and their class rates."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import TargetEncoder

_MOST_VIEWS = 16  # of each kind
_FOLDS = 5
_PRIOR_ROWS = 10.0


def common_levels(cells: NDArray[np.object_]) -> list[str | None]:
    """Levels seen at least twice, commonest first. Ties go by row, so names play no part."""
    return [level for level, count in Counter(cells).most_common() if count > 1]


def level_codes(cells: NDArray[np.object_], levels: list[str | None]) -> NDArray[np.intp]:
    """Each cell's place in `levels`; rare and unseen levels share the place after the last."""
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places.get(cell, len(levels)) for cell in cells], dtype=np.intp)


@dataclass
class Categories:
    """The views of one text column: `n_indicators` indicators, then a rate per class."""

    column: int
    levels: list[str | None]
    n_indicators: int
    classes: NDArray[np.int32]
    values: NDArray[np.float64]  # (levels + 1, views)
    gains: NDArray[np.float64]  # to unit variance

    @classmethod
    def learn(cls, column: int, cells: NDArray[np.object_], y: NDArray[np.int32]) -> Categories:
        levels = common_levels(cells)
        codes = level_codes(cells, levels)
        counts = np.bincount(codes, minlength=len(levels) + 1)
        n_groups = int(np.count_nonzero(counts))
        n_indicators = min(len(levels), n_groups - 1 if n_groups <= 2 else _MOST_VIEWS)
        if len(levels) > _MOST_VIEWS:
            n_indicators = int(np.sum(counts[:n_indicators] >= 0.02 * len(codes)))

        # Rates let one split part many levels at once; few levels need no such help.
        sizes = np.bincount(y)
        n_rates = 0 if len(levels) <= 4 else 1 if len(sizes) <= 2 else _MOST_VIEWS
        classes = np.argsort(-sizes, kind="stable")[:n_rates].astype(np.int32)
        values = np.hstack(
            [np.eye(len(counts), n_indicators), _rates(codes, y, classes, len(counts))]
        )
        deviations = values - np.average(values, axis=0, weights=counts)
        spread = np.sqrt(np.average(deviations**2, axis=0, weights=counts))
        return cls(column, levels, n_indicators, classes, values, 1 / np.maximum(spread, 1e-6))

    def choices(self) -> list[int]:
        """Views to draw among: even indicators more often than rare ones, and rates for half."""
        repeats = np.ceil(23 / self.gains[: self.n_indicators] ** 2).astype(int)
        indicators = np.repeat(np.arange(self.n_indicators), repeats).tolist()
        rates = list(range(self.n_indicators, len(self.gains)))
        return indicators + rates * max(1, len(indicators) // (len(rates) or 1))

    def encode(self, cells: NDArray[np.object_]) -> NDArray[np.float64]:
        return self.values[level_codes(cells, self.levels)] * self.gains

    def encode_training(
        self, cells: NDArray[np.object_], y: NDArray[np.int32], seed: int
    ) -> NDArray[np.float64]:
        """Like `encode`, but a row's rates come from other folds: its label cannot leak."""
        codes = level_codes(cells, self.levels)
        views = self.values[codes]
        # Stratified, or the folds' class shares alone would tell of the label.
        shuffled = np.random.default_rng(seed).permutation(len(y))
        folds = np.empty(len(y), dtype=np.intp)
        folds[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % _FOLDS
        for fold in range(_FOLDS if len(y) >= 2 * _FOLDS else 0):
            held = folds == fold
            rates = _rates(codes[~held], y[~held], self.classes, len(self.values))
            views[held, self.n_indicators :] = rates[codes[held]]
        return views * self.gains


def _rates(
    codes: NDArray[np.intp], y: NDArray[np.int32], classes: NDArray[np.int32], n_codes: int
) -> NDArray[np.float64]:
    rates = np.empty((n_codes, len(classes)))
    encoder = TargetEncoder([np.arange(n_codes)], target_type="continuous", smooth=_PRIOR_ROWS)
    for view, label in enumerate(classes):
        rates[:, view] = encoder.fit(codes[:, None], (y == label).astype(float)).encodings_[0]
    return rates
