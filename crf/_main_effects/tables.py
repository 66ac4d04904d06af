"""Fit a shrunk table to what the main effects leave, for each of the few pairs that deserve one.

Trees find smooth interactions. A table finds fine ones, such as month by day, where no cell is
like its neighbours and so no first split gains anything.
"""

from __future__ import annotations

from itertools import islice

import numpy as np
from numpy.typing import NDArray

from .._core.tables import measure_tables
from .._data.targets import Target
from .effects import PairTable
from .fit import N_FOLDS, FoldedFit, dispersion

FEWEST_ROWS = 1000  # with fewer, cells are too thin to pay for the search
MOST_TERMS = 32  # the search costs their square
_MOST_VALUES = 128  # a term with no more has a bin for each
_BINS = (8, 32)  # of any other: the fewest and the most
_ROWS_IN_A_CELL = 30  # fewer see finer patterns, with more noise
_MOST_TABLES = 8  # each costs time in every prediction
_SHORTLIST = 24  # pairs that are measured again after each table
_MOST_SCORES = 12  # a table for each of more classes would outweigh the trees
_SURE = 4.0  # standard deviations of chance
_LEAST_GAIN = 0.001  # of the held-out loss; smaller gains are not worth a table's time and size
_MOST_MISSES = 2  # tables that did not help, before the search ends


def bin_edges(values: NDArray[np.float32], is_text: bool) -> NDArray[np.float32]:
    """Edges between a term's values, or at its quantiles. Rare categories share the last bin."""
    if is_text:
        return np.arange(min(values.max(), _MOST_VALUES - 1), dtype=np.float32)
    ordered = np.sort(values)
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    below = np.arange(len(distinct) - 1)
    if len(distinct) > _MOST_VALUES:
        n_bins = int(np.clip(np.sqrt(len(values) / _ROWS_IN_A_CELL), *_BINS))
        cuts = ordered[np.arange(1, n_bins) * len(values) // n_bins]
        below = np.unique(np.minimum(np.searchsorted(distinct, cuts), len(distinct) - 2))
    middles = (distinct[below] + distinct[below + 1]) / 2
    return np.where(middles < distinct[below + 1], middles, distinct[below])


def is_worthwhile(target: Target, has_screened: bool) -> bool:
    return (has_screened or len(target) >= FEWEST_ROWS) and target.loss.n_scores <= _MOST_SCORES


def fit_tables(
    fit: FoldedFit,
    target: Target,
    weights: NDArray[np.float32],
    edges: dict[int, NDArray[np.float32]],
    bins: NDArray[np.uint8],
    pairs: NDArray[np.int32],
) -> list[PairTable]:
    """Add tables to `fit`, strongest first, while each helps the rows that it did not see.

    `edges` are by term. `bins` has a row for each of those terms, and `pairs` are such rows.
    """
    terms, sizes = list(edges), np.array([len(each) + 1 for each in edges.values()], np.int32)
    stage, n_misses = _Stage(fit, target, weights), 0
    tables: list[PairTable] = []
    while len(pairs) and len(tables) < _MOST_TABLES and n_misses < _MOST_MISSES:
        excess, chance, gains, unit = stage.measure(bins, sizes, pairs).T
        likely = (excess > _SURE * np.sqrt(chance)) & (gains > _LEAST_GAIN * stage.deviance)
        order = np.argsort(-gains, kind="stable")
        order = order[likely[order]][:_SHORTLIST]
        if not len(order):
            break
        (a, b), pairs = pairs[order[0]].tolist(), pairs[order[1:]]
        shape = sizes[a], sizes[b] if a != b else 1
        cells = bins[a].astype(np.intp) * shape[1] + bins[b] * (a != b)
        values = stage.add(cells, shape[0] * shape[1], excess[order[0]] / unit[order[0]])
        if values is None:
            n_misses += 1
            continue
        sides = edges[terms[a]], edges[terms[b]][: shape[1] - 1]
        tables.append(PairTable((terms[a], terms[b]), sides, values.reshape(*shape, -1)))
    return tables


class _Stage:
    """The folded fit so far, and the derivatives of its loss."""

    def __init__(self, fit: FoldedFit, target: Target, weights: NDArray[np.float32]) -> None:
        self.fit, self.target, self.weights = fit, target, weights
        self.own = np.arange(len(target)) * N_FOLDS + fit.folds  # each row's unseen score
        self._settle(self._loss(fit.scores))

    def _unseen(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        return scores.reshape(len(scores), -1).take(self.own, axis=1) + self.fit.start[:, None]

    def _loss(self, scores: NDArray[np.float32]) -> float:
        losses = self.target.loss.losses(self.target.values, self._unseen(scores))
        return float(np.sum(losses * self.weights, dtype=np.float64))

    def _settle(self, loss: float) -> None:
        target = self.target
        gradients, curvatures = target.loss.derivatives(
            target.values, self._unseen(self.fit.scores)
        )
        if not target.loss.is_linear:  # as in the main effects
            curvatures = np.maximum(curvatures, np.abs(gradients) / 4)
        gradients, curvatures = gradients * self.weights, curvatures * self.weights
        self.scale = float(dispersion(target, gradients.T, curvatures.T).mean())
        self.loss, self.deviance = loss, 2 * loss / self.scale
        gradients, curvatures = gradients / self.scale, curvatures / self.scale
        self.rows = np.stack(
            [gradients, curvatures, gradients**2, np.ones_like(gradients)], 2, dtype=np.float32
        )

    def measure(
        self, bins: NDArray[np.uint8], sizes: NDArray[np.int32], pairs: NDArray[np.int32]
    ) -> NDArray[np.float64]:
        out = np.zeros((len(pairs), 4))
        most_doubtful = np.argsort(-self.rows[:, :, 1].sum(axis=1), kind="stable")
        for score in islice(most_doubtful, 3):
            measure_tables(bins, sizes, pairs, self.rows[score], out)
        return out

    def add(
        self, cells: NDArray[np.intp], n_cells: int, variance: float
    ) -> NDArray[np.float32] | None:
        """Take one Newton step in each cell, under a normal prior; None if that does not help."""
        fit, loss = self.fit, self.target.loss
        places = cells * N_FOLDS + fit.folds
        steps = np.empty((len(self.rows), n_cells, N_FOLDS), np.float32)
        whole = np.empty((n_cells, len(self.rows)), np.float32)
        for score, rows in enumerate(self.rows):
            slope, curvature = (
                np.bincount(places, rows[:, at], n_cells * N_FOLDS).reshape(-1, N_FOLDS)
                for at in (0, 1)
            )
            slopes, curvatures = (
                slope.sum(axis=1, keepdims=True),
                curvature.sum(axis=1, keepdims=True),
            )
            steps[score] = (slope - slopes) / (curvatures - curvature + 1 / variance)
            whole[:, score] = -(slopes / (curvatures + 1 / variance))[:, 0]
        if not loss.is_linear:  # one step overshoots far from the link's centre
            steps, whole = np.clip(steps, -2, 2), np.clip(whole, -2, 2)
        scores = fit.scores + steps.take(cells, axis=1)
        if (found := self._loss(scores)) > (1 - _LEAST_GAIN) * self.loss:
            return None
        fit.scores = scores
        self._settle(found)
        return whole
