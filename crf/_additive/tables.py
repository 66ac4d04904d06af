"""Add to the main effects a shrunk table for each of the few pairs that deserve one.

Trees find smooth interactions. A table finds fine ones, such as month by day, where no cell is
like its neighbours and so no first split gains anything.

A cell whose rows have the summed gradient G and Hessian H gets one Newton step, -G / (H + 1 / v).
That is its posterior mean under a normal prior with the variance v, which is estimated by moments
from how far the cells' G**2 / H exceed chance. Tables are added greedily, as in boosting.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from numpy.typing import NDArray

from .._core.tables import measure_tables
from .._data.targets import Target
from .._parallel import count_threads, map_in_threads, map_row_blocks
from .backfit import N_FOLDS, FoldedFit, scaled_derivatives
from .bins import Binned
from .model import PairTable

_MOST_VALUES = 255  # a term with no more has a bin for each, if it is text; a number, half of that
_BINS = (8, 32)  # of any other term: the fewest and the most
ROWS_IN_A_CELL = 30  # fewer see finer patterns, with more noise
_FEWEST_IN_A_CELL = 8  # the same, where one side's values leave the other few rows to cut
_MOST_TABLES = 8  # each costs time in every prediction
_SHORTLIST = 24  # pairs that are measured again after each table
_MEASURED_SCORES = 3  # of the classes in most doubt; each costs a pass over all pairs
_SURE = 4.0  # standard deviations of chance
_LEAST_GAIN = 0.001  # of the held-out loss; smaller gains are not worth a table's time and size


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
    pairs, n_bins, are_slopes = _shapes(binned, pairs, target.loss.n_scores)
    # A side is a term in so many bins. Each is made once, however many pairs it is in.
    keys, inverse = np.unique((pairs << 16 | n_bins).ravel(), return_inverse=True)
    terms = (keys >> 16).tolist()
    places = np.column_stack([inverse.reshape(-1, 2), are_slopes]).astype(np.int32)
    merges = [binned.merged(*divmod(key, 2**16)) for key in keys.tolist()]
    bins = binned.in_bins(terms, merges, slice(None), n_jobs)
    sizes = np.array([int(each[-1]) + 1 for each in merges], np.int32)

    stage = _Stage(fit, target, weights, n_jobs)
    tables: list[PairTable] = []
    while len(places) and len(tables) < _MOST_TABLES:
        excess, chance, gains, excess_per_variance = stage.measure(bins, sizes, places).T
        likely = (excess > _SURE * np.sqrt(chance)) & (gains > _LEAST_GAIN * stage.deviance)
        order = np.argsort(-gains, kind="stable")
        order = order[likely[order]][:_SHORTLIST]
        if not len(order):
            break
        best = order[0]
        (a, b, is_slope), places = places[best].tolist(), places[order[1:]]
        variance = excess[best] / excess_per_variance[best]
        shape = sizes[a], 1 if a == b else sizes[b]
        if is_slope:
            along = np.linspace(-1, 1, sizes[b], dtype=np.float32)
            values = stage.add(bins[a].astype(np.intp), sizes[a], variance, along[bins[b]])
        else:
            along, cells = np.ones(1, np.float32), bins[a].astype(np.intp) * shape[1]
            cells += bins[b] * (a != b)
            values = stage.add(cells, shape[0] * shape[1], variance, np.ones(len(cells), "f4"))
        if values is None:
            break
        first, second = terms[a], terms[b]
        sides = map_in_threads(
            lambda at: binned.edges(terms[at], merges[at]), [a, b], len(target), n_jobs
        )
        edges = sides[0], sides[1][: shape[1] - 1]
        values = (values[:, None] * along[:, None]).reshape(*shape, -1)
        tables.append(PairTable((first, second), edges, values))
    return tables


def _shapes(
    binned: Binned, pairs: NDArray[np.intp], n_scores: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_]]:
    """The candidates' terms, the most bins that each may have, and which tables are slopes.

    Text, and a number with few values, has a bin for each value. Any other number is cut as finely
    as the rows allow. That is coarsely beside a partner with many values, so there the number may
    also have a slope for each of them. A table holds a value for each score, and so more scores
    allow fewer values.
    """
    most = min(int(4 * _MOST_VALUES / np.sqrt(n_scores)), _MOST_VALUES)
    n_rows, n_values = binned.codes.shape[1], binned.n_values[pairs].clip(max=most)
    by_value = (pairs >= len(binned.terms.features)) | (n_values <= most / 2)
    usual = int(np.clip(np.sqrt(n_rows / ROWS_IN_A_CELL), *_BINS))
    rows_at_a_value = n_rows / n_values[:, ::-1]
    beside_values = 2 ** np.log2(rows_at_a_value / _FEWEST_IN_A_CELL).clip(1).astype(int)
    cut = np.where(by_value[:, ::-1], np.minimum(beside_values, usual), usual)
    rows, sides = np.nonzero(~by_value & (cut < usual))
    slopes = np.column_stack([pairs[rows, 1 - sides], pairs[rows, sides]])
    of_slopes = np.tile([most**2 // _BINS[1], _BINS[1]], (len(rows), 1))
    # By itself a number is cut finely, to show ripples that pass between its knots. A bin counts
    # different values, since the rows that share one may be one person's or one day's.
    alone = pairs[:, 0] == pairs[:, 1]
    cut[alone] = np.clip(binned.n_values[pairs[alone]] // _FEWEST_IN_A_CELL, usual, most)
    n_bins = np.vstack([np.where(by_value, most, cut), of_slopes])
    return np.vstack([pairs, slopes]), n_bins, np.arange(len(n_bins)) >= len(pairs)


class _Stage:
    """The folded fit so far, and the derivatives of its out-of-fold loss."""

    def __init__(
        self, fit: FoldedFit, target: Target, weights: NDArray[np.float32], n_jobs: int | None
    ) -> None:
        self.fit, self.target, self.weights, self.n_jobs = fit, target, weights, n_jobs
        effects = fit.effects()
        self._update(effects, self._loss(effects))

    def _loss(self, effects: NDArray[np.float32]) -> float:
        def of_block(rows: slice) -> float:
            scores = effects[:, rows] + self.fit.start[:, None]
            losses = self.target.loss.losses(self.target.values[rows], scores)
            return float(np.sum(losses * self.weights[rows], dtype=np.float64))

        return sum(map_row_blocks(of_block, len(self.target), self.n_jobs))

    def _update(self, effects: NDArray[np.float32], loss: float) -> None:
        """Take the derivatives again, in the units in which the dispersion is 1."""
        scores = effects + self.fit.start[:, None]
        self.rows, scale = scaled_derivatives(self.target, scores, self.weights, self.n_jobs)
        self.effects, self.loss, self.deviance = effects, loss, 2 * loss / scale

    def measure(
        self,
        bins: NDArray[np.uint16],
        sizes: NDArray[np.int32],
        pairs: NDArray[np.int32],
    ) -> NDArray[np.float64]:
        """Of shape (pairs, 4), as `measure_tables` describes it."""
        most_doubtful = np.argsort(-self.rows[:, :, 1].sum(axis=1), kind="stable")

        def measure_some(some: NDArray[np.int32]) -> NDArray[np.float64]:
            out = np.zeros((len(some), 4))
            for score in most_doubtful[:_MEASURED_SCORES]:
                measure_tables(bins, sizes, some, self.rows[score], out)
            return out

        parts = np.array_split(pairs, count_threads(self.n_jobs))
        return np.vstack(map_in_threads(measure_some, parts, len(self.target), self.n_jobs))

    def add(
        self, cells: NDArray[np.intp], n_cells: int, variance: float, x: NDArray[np.float32]
    ) -> NDArray[np.float32] | None:
        """Take the step in each cell's factor of `x`. Gives (cells, scores); None if no help."""
        fit, places = self.fit, cells * N_FOLDS + self.fit.folds

        def sums(task: tuple[int, int]) -> NDArray[np.number]:
            score, which = task
            values = self.rows[score, :, which] * x
            return np.bincount(places, values * x if which else values, n_cells * N_FOLDS)

        tasks = list(product(range(len(self.rows)), [0, 1]))
        found = np.array(map_in_threads(sums, tasks, len(x), self.n_jobs))
        g, h = found.reshape(-1, 2, n_cells, N_FOLDS).swapaxes(0, 1)
        all_g, all_h = g.sum(axis=2, keepdims=True), h.sum(axis=2, keepdims=True)
        by_fold = (-(all_g - g) / (all_h - h + 1 / variance)).astype(np.float32)  # without each
        effects = self.effects + by_fold.reshape(len(g), -1).take(places, axis=1) * x
        if (loss := self._loss(effects)) > (1 - _LEAST_GAIN) * self.loss:
            return None

        def move(rows: slice) -> None:
            fit.scores[:, rows] += by_fold.take(cells[rows], axis=1) * x[rows, None]

        map_row_blocks(move, len(x), self.n_jobs)
        self._update(effects, loss)
        return (-all_g / (all_h + 1 / variance))[..., 0].T.astype(np.float32)
