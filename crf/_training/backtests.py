"""Test the model on its own past.

A date's span is cut at four points. The main effects and a few trees are fitted on the rows before
each cut, with the model's own shrinkage and stacking weights, and predict the rows that follow.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import N_FOLDS, SWEEPS, backfit
from .._additive.model import AdditiveModel
from .._data.table import Table
from .._data.times import CYCLES
from .._model.model import Model
from .._model.trends import damped
from .._parallel import run_in_threads
from .additive import MainEffects
from .growth import Sample, TreePlan
from .leaves import LeafShrinker, PlainTrees
from .rows import TrainingSet
from .sampling import sample_rows
from .trends import Floats, History, reach_of, trend_scores
from .validation import grow_on_rows

_FIRST_CUT = 0.5  # of the span. An earlier one tests a model that saw far less than the real one.
_HORIZON = 0.3  # of the span before a cut. More would judge by rows too far ahead for most uses.
_MOST_ROWS = 2048  # that follow a cut; more refine little
_TREES = 8  # for each cut, shared among the dates; more cost time in proportion


@dataclass
class Backtest:
    """Some rows that follow one cut."""

    rows: NDArray[np.int32]  # among all
    factors: Floats  # that weigh their sample back
    horizons: Floats  # in lengths of the whole span
    matrix: NDArray[np.float32]  # as the model of the cut sees them
    scores: Floats  # (scores, longest cycles that go on, rows), if no slope goes on
    onward: Floats  # (scores, 1, rows): what the whole recent slope would add


@dataclass
class Backtester:
    """`effects` and `sample` have the target without the `model`'s trends."""

    model: Model
    effects: MainEffects
    sample: Sample
    plan: TreePlan
    n_dates: int  # that share the budget

    def run(self, history: History) -> list[Backtest]:
        """One for each cut, on threads; none if the rows have only one date."""
        data, stacking, cuts = self.effects.data, self.model.stacking, _cuts(history)
        if not (cuts and stacking):
            return []
        before = [history.rows[history.places <= cut] for cut in cuts]
        additive, fitted = self._main_effects(before)
        n_trees = max(_TREES // self.n_dates, 2)

        def test(at: int, cancelled: NDArray[np.uint8]) -> Backtest:
            baselines = fitted[0, :, at].copy() if stacking.baseline_weight else None
            seen, numbers = self.effects.rows[before[at]], range(at * n_trees, (at + 1) * n_trees)
            trees = grow_on_rows(self.sample, seen, baselines, self.plan, numbers, 1, cancelled)
            rows, factors, horizons = _rows_after(cuts[at], history, data)
            table, matrix = _as_seen_from(data, before[at], rows)
            last = before[at][np.argmax(data.table.numbers[before[at], history.calendar.column])]
            stopped = _with_cycles_stopped(matrix, data.matrix[last], history, data)
            n_cycles = len(stopped)
            repeated = table.take(np.tile(np.arange(len(rows)), n_cycles))
            scores = self._scores(trees, additive[at], repeated, np.vstack(stopped))
            scores = scores.reshape(-1, n_cycles, len(rows))
            scores += trend_scores(self.model.trends, table, len(scores))[:, None]
            slope = history.recent_slope(cuts[at])
            onward = damped(slope, reach_of(slope, data.target.loss), horizons).T[:, None]
            return Backtest(self.effects.rows[rows], factors, horizons, matrix, scores, onward)

        return list(run_in_threads(test, range(N_FOLDS), data.n_jobs))

    def _main_effects(
        self, before: list[NDArray[np.intp]]
    ) -> tuple[list[AdditiveModel], NDArray[np.float32]]:
        """Each cut's, and their scores as (scores, rows, cuts). They are fitted as folds are."""
        data, binned = self.effects.data, self.effects.binned
        left_out = np.ones((len(data.target), N_FOLDS), bool)
        for at, seen in enumerate(before):
            left_out[seen, at] = False
        last_out = left_out.sum(axis=1, dtype=np.int32) - 1
        by_row = binned.codes, data.target, data.weights * ~left_out[:, -1], last_out
        n_sweeps = max(self.effects.n_sweeps // self.n_dates, SWEEPS // 4)
        fit = backfit(binned.terms, *by_row, n_sweeps, n_jobs=data.n_jobs, left_out=left_out)
        scores, models = fit.scores + (fit.start - self.effects.fit.start)[:, None, None], []
        for at, seen in enumerate(before):
            values = np.ascontiguousarray(fit.values[..., at].T)
            models.append(each := AdditiveModel(binned.terms, values, np.zeros(len(scores))))
            some = seen[:: -(-len(seen) // 256)]  # show its intercept, which `fit` does not keep
            found = each.scores(data.encoding.categories, data.table.take(some), data.matrix[some])
            each.intercepts = np.mean(scores[:, some, at].T - found, axis=0)
        return models, scores

    def _scores(
        self,
        trees: list[PlainTrees],
        additive: AdditiveModel,
        table: Table,
        matrix: NDArray[np.float32],
    ) -> Floats:
        """Of shape (scores, rows): as `Model.scores` but for the trends, from unshrunk trees."""
        stacking, n_scores = self.model.stacking, len(additive.intercepts)
        assert stacking is not None
        shrinker = LeafShrinker(
            stacking, np.array([stacking.shrinkage]), np.zeros(0), self.plan.signs
        )
        means = shrinker.mean_values(trees, matrix, np.arange(len(matrix), dtype=np.int32))[0]
        effects = additive.scores(self.model.encoding.categories, table, matrix)
        if len(stacking.class_factors):
            effects *= stacking.class_factors
        scores = stacking.additive_weight * effects.T + stacking.tree_weight * means[:n_scores]
        if stacking.baseline_weight:
            scores += stacking.baseline_weight * means[1]
        return scores + stacking.bias[-n_scores:, None] + stacking.correction


def _cuts(history: History) -> list[float]:
    """Places in the span, each at a date that another follows, and after a whole cycle."""
    calendar, dates = history.calendar, np.unique(history.places)
    if len(dates) < 2:
        return []
    first = max(CYCLES[calendar.parts].max(initial=0) / calendar.span.length, _FIRST_CUT)
    places = np.linspace(first, 1, N_FOLDS, endpoint=False)
    return dates[np.maximum(np.searchsorted(dates[:-1], places, "right") - 1, 0)].tolist()


def _rows_after(
    cut: float, history: History, data: TrainingSet
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Some rows that follow a cut: their numbers, their factors and their horizons."""
    horizons = history.places - cut
    reach = max(_HORIZON * cut, horizons[horizons > 0].min())
    after = np.flatnonzero((horizons > 0) & (horizons <= reach))
    rows = history.rows[after]
    some, factors = sample_rows(data.target.take(rows), data.weights[rows], None, _MOST_ROWS)
    total = data.weights[rows].sum(dtype=float) / np.sum(data.weights[rows[some]] * factors)
    return rows[some], factors * total, horizons[after[some]]


def _as_seen_from(
    data: TrainingSet, before: NDArray[np.intp], rows: NDArray[np.intp]
) -> tuple[Table, NDArray[np.float32]]:
    """The rows with no date or number past those `before`, where a model of those is level."""
    table, matrix = data.table.take(rows), data.matrix[rows]
    for each in data.encoding.calendars:
        dates = table.numbers[:, each.column]
        dates[...] = np.minimum(dates, np.fmax.reduce(data.table.numbers[before, each.column]))
    slots = slice(len(data.encoding.order))
    seen = data.matrix[before, slots]
    matrix[:, slots] = matrix[:, slots].clip(seen.min(axis=0), seen.max(axis=0))
    return table, matrix


def _with_cycles_stopped(
    matrix: NDArray[np.float32], last_row: NDArray[np.float32], history: History, data: TrainingSet
) -> list[NDArray[np.float32]]:
    """For each of the calendar's `cycles`, the matrix with longer ones as in `last_row`."""
    calendar, out = history.calendar, []
    features = next(own for each, own in data.encoding.calendar_features() if each is calendar)
    for cycle in calendar.cycles:
        stopped = features.start + np.flatnonzero(CYCLES[calendar.parts] > cycle)
        out.append(matrix.copy())
        out[-1][:, stopped] = last_row[stopped]
    return out
