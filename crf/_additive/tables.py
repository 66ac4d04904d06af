"""Add to the main effects a shrunk table for each of the few pairs that deserve one.

Trees find smooth interactions. A table finds fine ones, such as month by day, where no cell is
like its neighbours and so no first split gains anything.

A cell whose rows have the summed gradient G and Hessian H gets one Newton step, -G / (H + 1 / v).
That is its posterior mean under a normal prior with the variance v, which is estimated by moments
from how far the cells' G**2 / H exceed chance. Tables are added greedily, as in boosting.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._core.tables import measure_tables
from .._data.targets import Target
from .._parallel import count_threads, map_in_threads
from .backfit import N_FOLDS, FoldedFit, dispersion, step_derivatives
from .bins import Binned
from .model import PairTable

_MOST_VALUES = 255  # a term with no more has a bin for each, if it is text; a number, half of that
_BINS = (8, 32)  # of any other term: the fewest and the most
_ROWS_IN_A_CELL = 30  # fewer see finer patterns, with more noise
_FEWEST_IN_A_CELL = 8  # the same, where one side's values leave the other few rows to cut
_MOST_TABLES = 8  # each costs time in every prediction
_SHORTLIST = 24  # pairs that are measured again after each table
_MEASURED_SCORES = 3  # of the classes in most doubt; each costs a pass over all pairs
_SURE = 4.0  # standard deviations of chance
_LEAST_GAIN = 0.001  # of the held-out loss; smaller gains are not worth a table's time and size
_MOST_MISSES = 2  # tables that did not help, before the search ends
_LONGEST_STEP = 2  # under a link, since one Newton step overshoots far from the link's centre


def fit_tables(
    fit: FoldedFit,
    binned: Binned,
    target: Target,
    weights: NDArray[np.float32],
    pairs: NDArray[np.intp],
    n_jobs: int | None,
) -> list[PairTable]:
    """Add tables to `fit`, strongest first, while each helps the rows that it did not see.

    `pairs` has the two terms of each candidate. A term with itself gives a value for each bin.
    """
    n_bins = _count_bins(binned, pairs)
    # A side is a term in so many bins. Each is made once, however many pairs it is in.
    keys, inverse = np.unique((pairs * 256 + n_bins).ravel(), return_inverse=True)
    terms, places = (keys // 256).tolist(), np.array(inverse, np.int32).reshape(-1, 2)
    merges = [binned.merged(*divmod(key, 256)) for key in keys.tolist()]
    bins = binned.in_bins(terms, merges, slice(None), n_jobs)
    sizes = np.array([int(each[-1]) + 1 for each in merges], np.int32)

    stage, n_misses = _Stage(fit, target, weights), 0
    tables: list[PairTable] = []
    while len(places) and len(tables) < _MOST_TABLES and n_misses < _MOST_MISSES:
        excess, chance, gains, excess_per_variance = stage.measure(bins, sizes, places, n_jobs).T
        likely = (excess > _SURE * np.sqrt(chance)) & (gains > _LEAST_GAIN * stage.deviance)
        order = np.argsort(-gains, kind="stable")
        order = order[likely[order]][:_SHORTLIST]
        if not len(order):
            break
        best = order[0]
        (a, b), places = places[best].tolist(), places[order[1:]]
        if a == b:
            shape, cells = (sizes[a], 1), bins[a].astype(np.intp)
        else:
            shape, cells = (sizes[a], sizes[b]), bins[a].astype(np.intp) * sizes[b] + bins[b]
        values = stage.add(cells, shape[0] * shape[1], excess[best] / excess_per_variance[best])
        if values is None:
            n_misses += 1
            continue
        first, second = terms[a], terms[b]
        edges = binned.edges(first, merges[a]), binned.edges(second, merges[b])[: shape[1] - 1]
        tables.append(PairTable((first, second), edges, values.reshape(*shape, -1)))
    return tables


def _count_bins(binned: Binned, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """The most bins that each term of each pair may have.

    Text, and a number with few values, has one for each value. Any other number is cut as finely
    as the rows allow, which is coarsely beside a partner with many values.
    """
    n_rows, n_values = binned.codes.shape[1], binned.n_values[pairs].clip(max=_MOST_VALUES)
    by_value = (pairs >= len(binned.terms.features)) | (n_values <= _MOST_VALUES / 2)
    usual = int(np.clip(np.sqrt(n_rows / _ROWS_IN_A_CELL), *_BINS))
    rows_at_a_value = n_rows / n_values[:, ::-1]
    beside_values = 2 ** np.log2(rows_at_a_value / _FEWEST_IN_A_CELL).clip(1).astype(int)
    cut = np.where(by_value[:, ::-1], np.minimum(beside_values, usual), usual)
    return np.where(by_value, _MOST_VALUES, cut)


class _Stage:
    """The folded fit so far, and the derivatives of its out-of-fold loss."""

    def __init__(self, fit: FoldedFit, target: Target, weights: NDArray[np.float32]) -> None:
        self.fit, self.target, self.weights = fit, target, weights
        self.own = np.arange(len(target)) * N_FOLDS + fit.folds  # each row's out-of-fold score
        self._update(self._loss(fit.scores))

    def _out_of_fold(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        return scores.reshape(len(scores), -1).take(self.own, axis=1) + self.fit.start[:, None]

    def _loss(self, scores: NDArray[np.float32]) -> float:
        losses = self.target.loss.losses(self.target.values, self._out_of_fold(scores))
        return float(np.sum(losses * self.weights, dtype=np.float64))

    def _update(self, loss: float) -> None:
        """Take the derivatives again, in the units in which the dispersion is 1."""
        target, scores = self.target, self._out_of_fold(self.fit.scores)
        derivatives = target.loss.derivatives(target.values, scores)
        gradients, hessians = step_derivatives(target.loss, *derivatives, self.weights)
        scale = float(np.mean(list(map(partial(dispersion, target), gradients, hessians))))
        self.loss, self.deviance = loss, 2 * loss / scale
        gradients, hessians = gradients / scale, hessians / scale
        by_row = [gradients, hessians, gradients**2, np.ones_like(gradients)]
        self.rows = np.stack(by_row, 2, dtype=np.float32)

    def measure(
        self,
        bins: NDArray[np.uint8],
        sizes: NDArray[np.int32],
        pairs: NDArray[np.int32],
        n_jobs: int | None,
    ) -> NDArray[np.float64]:
        """Of shape (pairs, 4), as `measure_tables` describes it."""
        most_doubtful = np.argsort(-self.rows[:, :, 1].sum(axis=1), kind="stable")

        def measure_some(some: NDArray[np.int32]) -> NDArray[np.float64]:
            out = np.zeros((len(some), 4))
            for score in most_doubtful[:_MEASURED_SCORES]:
                measure_tables(bins, sizes, some, self.rows[score], out)
            return out

        parts = np.array_split(pairs, count_threads(n_jobs))
        return np.vstack(map_in_threads(measure_some, parts, len(self.target), n_jobs))

    def add(
        self, cells: NDArray[np.intp], n_cells: int, variance: float
    ) -> NDArray[np.float32] | None:
        """Take the step in each cell. Gives (cells, scores), or None if the step does not help."""
        fit, places = self.fit, cells * N_FOLDS + self.fit.folds
        by_fold = np.empty((len(self.rows), n_cells, N_FOLDS), np.float32)  # each without that fold
        whole = np.empty((n_cells, len(self.rows)), np.float32)
        for score, rows in enumerate(self.rows):
            g = np.bincount(places, rows[:, 0], n_cells * N_FOLDS).reshape(-1, N_FOLDS)
            h = np.bincount(places, rows[:, 1], n_cells * N_FOLDS).reshape(-1, N_FOLDS)
            all_g, all_h = g.sum(axis=1), h.sum(axis=1)
            by_fold[score] = -(all_g[:, None] - g) / (all_h[:, None] - h + 1 / variance)
            whole[:, score] = -all_g / (all_h + 1 / variance)
        if not self.target.loss.is_linear:
            by_fold = by_fold.clip(-_LONGEST_STEP, _LONGEST_STEP)
            whole = whole.clip(-_LONGEST_STEP, _LONGEST_STEP)
        scores = fit.scores + by_fold.take(cells, axis=1)
        if (loss := self._loss(scores)) > (1 - _LEAST_GAIN) * self.loss:
            return None
        fit.scores = scores
        self._update(loss)
        return whole
