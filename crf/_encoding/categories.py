"""Turn a text column into numeric features: indicators of its levels, and target encodings.

A target encoding (Micci-Barreca, 2001) is a level's mean of the target, shrunk towards the mean of
all rows: (sum + prior * mean) / (rows + prior). It lets one split part many levels at once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.levels import Levels
from .._data.table import Text
from .._data.targets import Target

FEW_LEVELS = 4  # so few need only their indicators
_MOST_FEATURES = 16  # of indicators, and of target encodings
_RARE_SHARE = 0.02  # among many levels, a rarer one gets no indicator
_DRAWS_PER_VARIANCE = 23  # gives a level of half the rows 6 times the draws of a rare one
_MOST_PRIOR_ROWS = 10.0  # more would flatten the means of small levels


@dataclass
class TargetEncoder:
    """The rows' levels, and the target along one direction."""

    codes: NDArray[np.intp]
    signal: NDArray[np.float64]
    weights: NDArray[np.float32]

    def values(
        self, n_codes: int, prior: float, folds: NDArray[np.int32] | None
    ) -> NDArray[np.float64]:
        """A value for each code or, given folds, for each row from the rows of the other folds."""
        n_folds = 1 if folds is None else int(folds.max()) + 1
        cells = self.codes if folds is None else folds * n_codes + self.codes

        def sums(values: NDArray[np.floating]) -> NDArray[np.float64]:
            table: NDArray[Any] = np.bincount(cells, values, n_folds * n_codes).reshape(
                n_folds, n_codes
            )
            return table if folds is None else table.sum(axis=0) - table

        weighted = self.weights * self.signal
        size, total = np.maximum(sums(self.weights), 1e-12), sums(weighted)
        mean = total.sum(axis=1, keepdims=True) / size.sum(axis=1, keepdims=True)
        values = (total + prior * mean) / (size + prior)
        return values[0] if folds is None else values.ravel()[cells]

    def prior_rows(self) -> float:
        """The variance within levels over that between them: 0 if the level decides the signal."""
        size = np.bincount(self.codes, self.weights)
        means = np.bincount(self.codes, self.weights * self.signal) / np.maximum(size, 1e-12)
        within = np.sum(self.weights * (self.signal - means[self.codes]) ** 2)
        within /= max(size.sum() - np.count_nonzero(size), 1)
        between = np.sum(size * (means - np.average(means, weights=size)) ** 2)
        between = (between - within * np.count_nonzero(size)) / size.sum()
        return float(np.clip(within / max(between, 1e-12), 1e-3, _MOST_PRIOR_ROWS))


@dataclass
class Categories:
    """The features of one text column: `n_indicators` indicators, any order, and learnt ones.

    The learnt ones are a target encoding for each direction, which is a class or a blend of them.
    A forest of an earlier format may have further features after those.
    """

    column: int
    levels: Levels
    n_indicators: int
    directions: NDArray[np.float64]  # (learnt features, outputs)
    priors: NDArray[np.float64]  # per learnt feature: pseudo-rows that shrink it
    values: NDArray[np.float64]  # (levels + 1, features)
    factors: NDArray[np.float64]  # to unit variance

    @classmethod
    def learn(
        cls,
        column: int,
        levels: Levels,
        text: Text,
        target: Target,
        weights: NDArray[np.float32],
        only_order: bool,
    ) -> Categories:
        """`only_order` is for a column with a monotonic constraint."""
        codes = levels.codes(text)
        counts = np.bincount(codes, minlength=len(levels) + 1)
        n_present = int(np.count_nonzero(counts))
        n_indicators = min(len(levels), n_present - 1 if n_present <= 2 else _MOST_FEATURES)
        if len(levels) > _MOST_FEATURES:
            n_indicators = int(np.sum(counts[:n_indicators] >= _RARE_SHARE * len(codes)))

        directions = _directions(target)
        if only_order or len(levels) <= FEW_LEVELS:
            directions = directions[:0]
        if only_order:
            n_indicators = 0
        encoders = [
            TargetEncoder(codes, target.along(direction), weights) for direction in directions
        ]
        priors = np.array([each.prior_rows() for each in encoders])
        learnt = [
            each.values(len(counts), prior, None)
            for each, prior in zip(encoders, priors, strict=True)
        ]
        values = np.column_stack(
            [np.eye(len(counts), n_indicators), *_order(levels, counts), *learnt]
        )
        factors = _factors(values, counts)
        return cls(column, levels, n_indicators, directions, priors, values, factors)

    @classmethod
    def bare(cls, column: int, text: Text) -> Categories:
        levels, none = replace(Levels.learn(text), ranks=[]), np.zeros(0)
        learnt = np.zeros((0, 1)), none
        return cls(column, levels, 0, *learnt, np.zeros((len(levels) + 1, 0)), none)

    @property
    def n_fixed(self) -> int:
        """The features that owe nothing to the target."""
        return self.n_indicators + bool(self.levels.ranks)

    def choices(self) -> list[int]:
        """Views to draw among: even indicators more often than rare ones, learnt ones for half."""
        repeats = np.ceil(_DRAWS_PER_VARIANCE / self.factors[: self.n_indicators] ** 2).astype(int)
        indicators = np.repeat(np.arange(self.n_indicators), repeats).tolist()
        learnt = list(range(self.n_indicators, len(self.factors)))  # with the order
        return indicators + learnt * max(1, len(indicators) // (len(learnt) or 1))

    def encode(self, text: Text) -> NDArray[np.floating]:
        codes = self.levels.codes(text)
        if len(codes) < len(self.values):
            return self.values[codes] * self.factors
        return (self.values * self.factors).astype(np.float32).take(codes, axis=0)


def _order(levels: Levels, counts: NDArray[np.intp]) -> list[NDArray[np.float64]]:
    """An ordered column's ranks. Like a missing number, a missing level takes the median."""
    if not levels.ranks:
        return []
    ranks = np.array([*levels.ranks, -1.0])
    known = np.repeat(ranks, counts * (ranks >= 0))
    return [np.where(ranks < 0, np.median(known) if len(known) else 0, ranks)]


def _factors(values: NDArray[np.float64], counts: NDArray[np.intp]) -> NDArray[np.float64]:
    deviations = values - np.average(values, axis=0, weights=counts)
    return 1 / np.maximum(np.sqrt(np.average(deviations**2, axis=0, weights=counts)), 1e-6)


def _directions(target: Target) -> NDArray[np.float64]:
    """One for each class, commonest first. Past 16 classes, random blends that part them all."""
    if not target.n_classes:
        return np.ones((1, 1))
    by_size = np.argsort(-np.bincount(target.values, minlength=target.n_classes), kind="stable")
    if target.n_classes > _MOST_FEATURES:
        return np.random.default_rng(0).uniform(-1, 1, (_MOST_FEATURES, target.n_classes))
    if target.n_classes <= 2:  # one class's share says it all
        by_size = by_size[:1]
    return np.eye(target.n_classes)[by_size]
