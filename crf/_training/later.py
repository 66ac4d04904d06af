"""The stage that chooses, by back-tests, what each date does for the rows that come after it.

1. *Which cycles go on.* A price that wanders has no seasons, and a later row's month would only
   lead trees to an old level. So unless the seasons plainly repeat, the longest cycles may stop
   at the end of the span.
2. *How much of the recent slope goes on,* from none to all. It is a Newton step on the loss,
   which shrinks if the cuts disagree.
3. *How much wider the intervals get.* The errors for that are each cut's under the choices of the
   other cuts, since rows that chose something cannot also judge it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._data.targets import TargetScale
from .._model.errors import with_predictions
from .._model.model import Model
from .backtests import Backtest, Backtester
from .rows import TrainingSet
from .trends import Floats, History, flat_trend, reach_of

# Standard errors. Fewer let more walks keep seasons of luck, and more stop cycles that are real.
# It is just above 1.73, which four cuts give if two have equal gains and two have none.
_CLEAR_GAIN = 1.75
# Four cuts understate what the next may bring, so their rows are covered oftener than 90%.
_COVERED = 0.92
# The powers of the horizon with which a doubt may grow: for a level that settles, and for a walk.
_POWERS = (0.25, 0.5)
# Targets pile up at a bound that this share of the rows reach: over this share of the span, or so
# many times as often as the next value. With less, ties in a rounded target would stop its trend.
_PILE = (0.01, 0.1, 3)
_CUSHION = 1 / 3  # of the recent mean. More holds back the troughs of a season too.


def prepare_for_later_rows(
    model: Model, histories: list[History], data: TrainingSet, backtester: Backtester
) -> None:
    """Complete the model's trends and calendars. `data` has the target as it was given."""
    lines, trends, cycles = {each.column: each for each in model.trends}, [], {}
    for history in histories:
        column = history.calendar.column
        trend = lines.get(column, flat_trend(history))
        if tests := backtester.run(history):
            (at, share), scores = _choose(
                tests, data, model.asked["main_effects"], history.has_seasons()
            )
            cycles[column], slope = history.calendar.cycles[at], share * history.recent_slope(1)
            trend = replace(trend, slope=np.where(data.sign_of(column) * slope < 0, 0, slope))
            trend.reach = reach_of(trend.slope / (share or 1), data.target.loss)
            if model.errors:
                trend.doubt = _doubt(model, data, tests, scores)
        if scale := model.target_scale:
            trend.low, trend.high = _later_bounds(scale, data, history)
            if scale.loss.is_linear and trend.low > -np.inf:
                recent = data.target.values[history.rows[history.places >= 0.5]]
                level = scale.restore(np.array([recent.mean(dtype=float)]))[0]
                trend.cushion = max(_CUSHION * float(level - trend.low), 0.0)
        trends.append(trend)
    model.trends = trends
    for each in model.encoding.calendars:
        each.longest_cycle = cycles.get(each.column, each.longest_cycle)


def relied_on(model: Model, histories: list[History]) -> list[History]:
    """The dates that have a main effect, or whose time is in a screened pair or a pair table."""
    features = set()
    for part in model.screened, model.additive:
        if part is None:
            continue
        terms = {term for each in part.tables for term in each.terms}
        features |= {part.terms.features[term] for term in terms if not part.terms.is_text(term)}
    columns = {model.encoding.order[slot] for slot in features & model.encoding.time_slots()}
    return [each for each in histories if each.has_an_effect or each.calendar.column in columns]


def _choose(
    tests: list[Backtest], data: TrainingSet, may_go_on: bool, has_seasons: bool
) -> tuple[tuple[int, float], Floats]:
    """The place of the longest cycle, and the slope's share. Also the scores that judge those."""
    loss, cuts = data.target.loss, list(range(len(tests)))
    ys = [data.target.values[each.rows] for each in tests]
    weights = [data.weights[each.rows] * each.factors for each in tests]
    gradients, hessians = np.zeros((2, tests[0].scores.shape[1], len(tests)))  # in the share
    for cut, test in enumerate(tests):
        gradient, hessian = loss.derivatives(ys[cut][None], test.scores)
        gradients[:, cut] = np.sum(weights[cut] * gradient * test.onward, axis=(0, 2))
        hessians[:, cut] = np.sum(weights[cut] * hessian * test.onward**2, axis=(0, 2))

    def scores_of(cut: int, shares: Floats) -> Floats:
        return tests[cut].scores + shares[:, None] * tests[cut].onward

    def best(some: list[int]) -> tuple[int, Floats]:
        shares = may_go_on * _shrunk_steps(gradients[:, some], hessians[:, some])
        by_row = (weights[cut] * loss.losses(ys[cut], scores_of(cut, shares)) for cut in some)
        losses = np.log([each.sum(axis=1) + 1e-30 for each in by_row]).T
        if has_seasons:
            return 0, shares
        # The longest cycle was seen least often, and does most harm if it is luck. So it must
        # clearly beat the others. Among those, the fewest cycles win a tie.
        at = min(reversed(range(1, len(losses))), key=lambda at: losses[at].sum(), default=0)
        gains = losses[at] - losses[0]
        is_clear = gains.mean() > _CLEAR_GAIN * gains.std(ddof=1) / np.sqrt(len(some))
        return 0 if is_clear else at, shares

    honest = []
    for cut in cuts:
        at, shares = best(cuts[:cut] + cuts[cut + 1 :])
        honest.append(scores_of(cut, shares)[:, at])
    at, shares = best(cuts)
    return (at, float(shares[at])), np.hstack(honest)


def _shrunk_steps(gradients: Floats, hessians: Floats) -> Floats:
    """Newton's step from the sums of some cuts, which are on the last axis; from 0 to 1.

    It is shrunk by its variance among the cuts, as in James and Stein's rule.
    """
    n_cuts, total = gradients.shape[1], hessians.sum(axis=1) + 1e-30
    steps = -gradients.sum(axis=1) / total
    misfits = (gradients + steps[:, None] * hessians) / total[:, None]
    variances = np.sum(misfits**2, axis=1) * n_cuts / (n_cuts - 1)
    return np.clip(steps - variances / np.maximum(steps, 1e-9), 0, 1)


def _doubt(model: Model, data: TrainingSet, tests: list[Backtest], scores: Floats) -> Floats:
    """The factor and the power of the half-width that later rows need beyond the usual one.

    They are a quantile regression of each row's need on its horizon.
    """
    rows, factors, horizons, matrix = (
        np.concatenate([getattr(each, name) for each in tests])
        for name in ("rows", "factors", "horizons", "matrix")
    )
    errors, scale, y = model.errors[0], model.scale_of(None), data.target.values[rows]
    columns = with_predictions(matrix[:, : len(model.encoding.sources)], scores[0], np.ones(len(y)))
    sizes = errors.sizes((model.encoding.categories, data.table.take(rows), columns))[:, 0]
    weights = data.weights[rows] * factors
    if errors.log_odds:  # the common value has a chance of its own
        weights = weights * np.where(_is_at(errors.common, y, scale), 1e-9, 1)
    misses = np.abs(y - model.loss.means(scores[0])) / sizes
    needs = np.sqrt(np.maximum(misses**2 - errors.half_width() ** 2, 0))

    fits = []
    for power in _POWERS:
        ratios = needs / horizons**power
        factor = np.quantile(ratios, _COVERED, weights=weights, method="inverted_cdf")
        gaps = needs - factor * horizons**power
        pinball = np.average(np.maximum(_COVERED * gaps, (_COVERED - 1) * gaps), weights=weights)
        fits.append((pinball, factor, power))
    return np.array(min(fits)[1:])


def _is_at(value: float, y: Floats, scale: TargetScale) -> NDArray[np.bool_]:
    return y == scale.target(np.array([value])).values


def _later_bounds(scale: TargetScale, data: TrainingSet, history: History) -> tuple[float, float]:
    """A bound holds for later rows too if targets pile up at it. So does 0, if none passed it."""
    y, sign = data.target.values[history.rows], data.sign_of(history.calendar.column)

    def is_a_pile(bound: float) -> bool:
        at_it = _is_at(bound, y, scale)
        if (
            not _PILE[0] <= np.average(at_it, weights=data.weights[history.rows]) < 1
            or at_it.sum() < 3
        ):
            return False
        gaps = np.abs(y[~at_it] - y[at_it][0])
        is_lasting = np.ptp(history.places[at_it]) >= _PILE[1]
        return bool(is_lasting or at_it.sum() >= _PILE[2] * np.sum(gaps == gaps.min()))

    low = 0.0 if scale.low >= 0 else -np.inf
    high = 0.0 if scale.high <= 0 else np.inf
    # Under a constraint, a later row must not fall behind an earlier one that was clipped.
    if sign > 0 or is_a_pile(scale.low):
        low = scale.low
    if sign < 0 or is_a_pile(scale.high):
        high = scale.high
    return low, high
