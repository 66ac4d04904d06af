"""Measure each date's trend, and take its straight line out of a number before the trees grow.

Within one year, the month and the time say the same. So trees would send a row of the next January
to the last one's leaves, which lie a year's trend too low. Without the line, they are right.

Slopes are those of the date's partial residuals, which allow for the main effects of all other
columns. They are taken within hours, weekdays and months, so that no cycle is mistaken for a trend.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc
from scipy.stats import rankdata

from .._additive.backfit import scaled_derivatives
from .._data.table import Table
from .._data.targets import TargetScale
from .._data.times import CALENDAR
from .._encoding.calendars import Calendar, Span
from .._losses import Loss
from .._model.trends import Trend, add_trends
from .additive import MainEffects
from .bootstrap import relative
from .rows import TrainingSet

Floats = NDArray[np.float64]

_CYCLES = [CALENDAR.index(name) for name in ("hour", "weekday", "month")]
# A date matters if its curves lower the held-out deviance by this much. With less, a date of noise
# would oftener get a trend.
_BEYOND_CHANCE = 6
# In standard deviations of the noise. A smaller rise does little harm in the target, and taking
# it out costs a second fit of the main effects, and the target's ties.
_CLEAR_RISE = 0.25
_SEASONS_BY_CHANCE = 0.01  # the share of random walks that may pass for seasonal
_MOST_ONWARD = (
    1.5  # in logarithms or log-odds. More follows growth longer, and a launch to absurdity.
)
# A number with this correlation to the time, such as a running ID, shares the date's trend.
_RUNS_WITH_TIME = 0.95
_FEW_ROWS = 0.02  # may lie too near 0 to have had the line's rise
_RECENT = 0.5  # of the span. A slope from less follows a turn sooner, and noise too.


@dataclass
class History:
    """One date's effect over its span, on the rows of the main effects that lie in it."""

    calendar: Calendar
    rows: NDArray[np.intp]
    places: Floats  # of those, from 0 to 1
    residuals: Floats  # (rows, scores): the date's main effects, and what none explains
    precisions: Floats  # (rows, scores)
    cells: list[NDArray[np.intp]]  # for each cycle, the rows' places in it
    has_an_effect: bool  # whether the date's main effects are beyond chance

    def recent_slope(self, end: float) -> Floats:
        return self.slope((1 - _RECENT) * end, end)

    def has_seasons(self) -> bool:
        """Whether the steps from month to month repeat over the years, by an F test.

        Even in a random walk those steps are independent, so the test holds there too.
        """
        span = self.calendar.span
        months = (span.start + self.places * span.length).round().astype("M8[s]").astype("M8[M]")
        months, of_row = np.unique(months.astype(int), return_inverse=True)
        sizes = np.bincount(of_row, self.precisions.sum(axis=1))
        is_known = (
            sizes > sizes.mean() / 20
        )  # in a month of no events, the residuals are the curves
        follows = (
            (np.diff(months) == np.diff(months).min(initial=12)) & is_known[1:] & is_known[:-1]
        )
        kinds = np.unique(months[1:][follows] % 12, return_inverse=True)[1]
        df = kinds.max(initial=0), len(kinds) - kinds.max(initial=0) - 1
        if min(df) < 1:
            return False
        for residuals, weights in zip(self.residuals.T, self.precisions.T, strict=True):
            levels = np.bincount(of_row, weights * residuals) / np.bincount(of_row, weights)
            steps = np.diff(levels)[follows]
            usual = (np.bincount(kinds, steps) / np.bincount(kinds))[kinds]
            ratio = np.var(usual) / df[0] / (np.var(steps - usual) / df[1] + 1e-12)
            if fdtrc(*df, ratio) < _SEASONS_BY_CHANCE / self.residuals.shape[1]:
                return True
        return False

    def slope(self, start: float, end: float) -> Floats:
        """For each score, the slope from `start` to `end`, of a line that bends at `start`."""
        rows = self.places <= end
        places, out = self.places[rows], []
        sides = [np.maximum(places, start), np.minimum(places, start)]
        for residuals, weights in zip(self.residuals.T, self.precisions[rows].T, strict=True):
            columns = np.array([residuals[rows], *sides])
            for cells in [np.zeros(len(places), np.intp), *(each[rows] for each in self.cells)]:
                sums = np.array([np.bincount(cells, weights * each) for each in columns])
                columns -= (sums / (np.bincount(cells, weights) + 1e-30))[:, cells]
            products = np.einsum("ar,br->ab", columns[1:] * weights, columns)
            # A normal prior, with a deviation of 3 on the link's scale, holds what few rows show.
            out.append(np.linalg.solve(products[:, 1:] + np.eye(2) / 9, products[:, 0])[0])
        return np.array(out)


def read_histories(effects: MainEffects) -> list[History]:
    """One for each date that varies."""
    data, fit, terms = effects.data, effects.fit, effects.binned.terms
    calendars = [each for each in data.encoding.calendars if 0 < each.span.length < np.inf]
    if not calendars:
        return []
    derivatives = scaled_derivatives(data.target, fit.out_of_fold(), data.weights)[0].T
    precisions = derivatives[1].astype(np.float64) + 1e-30
    working = -derivatives[0] / precisions
    sources = data.encoding.sources

    def history(calendar: Calendar) -> History:
        seconds, span = data.table.column(calendar.column), calendar.span
        rows = np.flatnonzero(span.holds(seconds))
        weights, effect = precisions[rows], np.zeros(working[rows].shape)
        places, columns = span.places(seconds[rows]), sources[terms.features]
        is_own = _runs_with(places, effects.binned.codes[: len(columns), rows])
        is_own = np.where(
            np.isin(columns, data.table.date_columns), columns == calendar.column, is_own
        )
        for term in np.flatnonzero(is_own).tolist():
            effect += fit.curve(terms, term, effects.binned.codes[term]).T[rows]
        effect -= np.sum(weights * effect, axis=0) / (weights.sum(axis=0) + 1e-30)
        residuals = working[rows] + effect
        gain = np.sum(weights * (residuals**2 - working[rows] ** 2))
        parts = data.table.calendar(calendar.column)[rows].astype(np.intp)
        cells = [parts[:, part] for part in _CYCLES if part in calendar.parts]
        has_an_effect = bool(gain > _BEYOND_CHANCE)
        return History(calendar, rows, places, residuals, weights, cells, has_an_effect)

    return list(map(history, calendars))


def _runs_with(places: Floats, codes: NDArray[np.uint16]) -> NDArray[np.bool_]:
    """For each term, whether its codes rise or fall with the places. They are much like ranks."""
    some = slice(None, None, -(-len(places) // 1000) or 1)
    both = np.vstack([rankdata(places[some]), codes[:, some]])
    both -= both.mean(axis=1, keepdims=True)
    both /= np.linalg.norm(both, axis=1, keepdims=True) + 1e-30
    return np.abs(np.einsum("tr,r->t", both[1:], both[0])) > _RUNS_WITH_TIME


def straight_lines(histories: list[History], data: TrainingSet, scale: TargetScale) -> list[Trend]:
    """The lines to take out of a number: those that rise clearly within the longest cycle.

    Where targets are never negative, a row that lies near 0 cannot have had that rise. If many do,
    the line would only give them a false one.
    """
    lines = []
    for each in histories:
        if each.has_an_effect:
            rise, calendar = each.slope(0, 1), each.calendar
            in_a_cycle = abs(rise[0]) * calendar.cycles[0] / calendar.span.length
            gained = np.maximum(rise[0] * each.places, rise[0] * (each.places - 1))
            heights = data.target.values[each.rows] - scale.standard(np.zeros(1))
            is_shared = np.mean(heights < gained / 2 - abs(rise[0]) / 10) <= _FEW_ROWS
            is_shared |= scale.low < 0 or not scale.loss.is_linear
            if is_shared and in_a_cycle * np.sqrt(each.precisions.mean()) > _CLEAR_RISE:
                lines.append(replace(flat_trend(each), rise=rise))
    return lines


def with_shares(lines: list[Trend], data: TrainingSet, rest: NDArray[np.float32]) -> list[Trend]:
    """Give each line its share of the scores' variance. `rest` has some rows' other scores."""
    variances = [float(np.var(each.scores(data.table))) for each in lines]
    total = sum(variances) + float(np.var(rest)) + 1e-30
    return [replace(each, share=own / total) for each, own in zip(lines, variances, strict=True)]


def reach_of(slope: Floats, loss: Loss) -> float:
    """For how many spans a slope may go on."""
    return 1.0 if loss.is_linear else 1 / max(float(np.abs(slope).max()) / _MOST_ONWARD, 1)


def flat_trend(history: History) -> Trend:
    calendar, zeros = history.calendar, np.zeros(history.residuals.shape[1])
    no_doubt, bounds = np.array([0, 0.5]), (-np.inf, np.inf)
    return Trend(calendar.column, calendar.span, zeros, zeros, 1.0, no_doubt, *bounds, 0.0, 0.0)


def trend_scores(trends: list[Trend], table: Table, n_scores: int) -> Floats:
    """Of shape (scores, rows)."""
    out = np.zeros((table.shape[0], n_scores))
    add_trends(trends, table, out)
    return out.T


def without_trends(data: TrainingSet, trends: list[Trend]) -> TrainingSet:
    """A number less its trends, on the link's scale. Classes stay as they are."""
    if data.target.n_classes or not trends:
        return data
    scores = trend_scores(trends, data.table, 1)[0]
    if data.target.loss.has_log_link:  # an offset is an exposure: it divides, and weighs the row
        factors = data.target.loss.means(scores)
        values, weights = data.target.values / factors, relative(data.weights * factors)
        data = replace(data, weights=weights, tree_weights=weights)
    else:
        values = data.target.values - scores
    # A mistyped date gets the wrong part of the line, which would make its row a gross outlier.
    for each in trends:
        if not each.rise.any():
            continue
        seconds = data.table.column(each.column)
        span = Span.learn(seconds)  # a warm start may have brought later dates
        if (mistyped := span.are_mistyped(seconds)).any():
            sound = values[span.holds(seconds)]
            values[mistyped] = values[mistyped].clip(sound.min(), sound.max())
    return replace(data, target=replace(data.target, values=values.astype(np.float32)))
