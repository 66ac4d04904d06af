"""Check a model that was loaded, since compiled code trusts its indices."""

from __future__ import annotations

import numpy as np

from .._additive.backfit import N_FOLDS
from .._additive.model import AdditiveModel, PairTable
from .._additive.terms import Terms
from .._core.scorer import KERNEL_LANES
from .._data.times import CALENDAR
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._importance.tally import DRAWS, HEAVIEST_TREE, Tally
from .._losses import NUMBER_LOSSES
from .model import Model
from .soundness import are_starts, is_array, require, within


def check_model(model: Model) -> None:
    forest, n_outputs = model.forest, model.n_outputs
    _check_encoding(model.encoding, model.space, model.layout.n_columns)
    for each in model.encoding.calendars:
        require(each.column in model.layout.date_columns, "calendars")
        require(within(each.parts, len(CALENDAR)), "calendars")
        require(len(each.parts) == len(each.centres) == len(each.factors), "calendars")
    dates = [each.column for each in model.encoding.calendars]
    for trend in model.trends:
        require(0 < trend.span.length < np.inf, "trends")
        require(trend.reach > 0 and trend.column in dates and trend.cushion >= 0, "trends")
        require(len(trend.rise) == len(trend.slope) == model.loss.n_scores, "trends")
        require(trend.doubt.shape == (2,) and trend.doubt[0] >= 0 < trend.doubt[1], "trends")
    forest.trees.check(len(model.encoding.sources))
    forest.leaves.check(forest.trees.n_leaves, n_outputs, model.scale == "probability")
    require(forest.weights.shape == forest.bags.shape == (len(forest),), "tree weights")
    require(forest.alone.shape == (len(forest.gains), 2), "columns' evidence")
    require(forest.tally.n_pairs == model.space.n_pairs, "number of pairs")
    _check_tally(forest.tally)
    if model.stacking:
        require(len(model.stacking.bias) == n_outputs, "bias")
        require(len(model.stacking.class_factors) in (0, n_outputs), "bias")
        require(len(model.stacking.priors) == (0 if model.target_scale else n_outputs), "priors")
    if model.additive:
        _check_main_effects(model.additive, model.encoding, n_outputs if n_outputs > 2 else 1)
    if screened := model.screened:
        _check_terms(screened.terms, model.encoding)
        _check_tables(screened.tables, screened.terms, N_FOLDS)
        require(screened.tables and all(map(all, screened.features(model.encoding))), "screen")
    require(forest.screened.shape == (len(screened.tables) if screened else 0, 7), "screen")
    favoured, n_features = model.favoured, len(model.encoding.sources)
    require(len(favoured.chances) in (0, n_features) and np.all(favoured.chances >= 0), "chances")
    for cuts in favoured.steps, favoured.segments:
        require(
            within(cuts.features, n_features) and len(cuts.values) == len(cuts.features), "cuts"
        )
    for errors in model.errors:
        for effects in filter(None, (errors.log_sizes, errors.log_odds)):
            _check_main_effects(effects, model.encoding, 1, n_extra_columns=2)
        grid = errors.positions, errors.levels
        require(all(len(each) > 1 and np.all(np.diff(each) > 0) for each in grid), "quantiles")
        require(errors.shapes.shape == tuple(map(len, grid)), "quantiles")
        require(np.all(np.diff(errors.shapes) >= 0), "quantiles")
    if scale := model.target_scale:
        require(
            scale.criterion in NUMBER_LOSSES and scale.spread > 0 and scale.low <= scale.high,
            "target scale",
        )


def _check_main_effects(
    effects: AdditiveModel, encoding: Encoding, n_fitted: int, n_extra_columns: int = 0
) -> None:
    _check_terms(effects.terms, encoding, n_extra_columns)
    _check_tables(effects.tables, effects.terms, n_fitted)
    require(effects.terms.starts[-1] == len(effects.values), "terms")
    require(effects.values.shape[1] == len(effects.intercepts) == n_fitted, "main effects")


def _check_terms(terms: Terms, encoding: Encoding, n_extra_columns: int = 0) -> None:
    n_curves = len(terms.features)
    require(within(terms.features, len(encoding.sources) + n_extra_columns), "curves")
    require(len(terms.starts) == n_curves + len(encoding.categories) + 1, "terms")
    # Where nothing varies, there are no terms, and the intercept is the whole model.
    require(terms.starts[0] == 0 and np.all(terms.starts[1:] > terms.starts[:-1]), "terms")
    require(not n_curves or are_starts(terms.starts[: n_curves + 1], len(terms.knots), 2), "knots")
    rises = np.diff(terms.knots, append=np.inf) > 0
    rises[terms.starts[1 : n_curves + 1] - 1] = True
    require(rises.all(), "knots")


def _check_tables(tables: list[PairTable], terms: Terms, n_values: int) -> None:
    for each in tables:
        require(within(np.array(each.terms), len(terms)), "pair tables")
        shape = (*(len(side) + 1 for side in each.edges), n_values)
        require(each.values.shape == shape, "pair tables")


def _check_encoding(encoding: Encoding, space: PairSpace, n_columns: int) -> None:
    n_slots = space.right_start + space.n_right
    require(within(encoding.order, n_columns), "columns")
    require(len(encoding.order) == len(space.places) == n_slots, "number of columns")
    require(encoding.scales.shape == (n_slots, 3) and np.isfinite(encoding.scales).all(), "scales")
    require(within(encoding.missing_slots, n_slots), "columns with missing values")
    shares = encoding.missing_shares
    require(
        len(shares) == len(encoding.missing_slots) and np.all((shares > 0) & (shares < 1)),
        "gap_shares",
    )
    for each in encoding.categories:
        require(each.values.shape == (len(each.levels) + 1, len(each.factors)), "categories")
        require(len(each.levels.ranks) in (0, len(each.levels)), "ranks")
        require(
            len(each.directions) == len(each.priors) <= len(each.factors) - each.n_fixed, "views"
        )


def _check_tally(tally: Tally) -> None:
    n_pairs = tally.n_pairs
    require(len(tally.paper) == len(tally.pooled) in (0, n_pairs), "sums")
    require((tally.paper.shape[1], tally.pooled.shape[1]) == (4, 3), "sums")
    for draws, values, weight in tally.logs:
        require(is_array(draws, DRAWS, 1) and is_array(values, np.float32, 1), "log")
        require(
            within(draws["first"], n_pairs) and within(draws["length"], KERNEL_LANES + 1), "log"
        )
        require(len(values) == np.sum(draws["length"] * (1 + (draws["share"] != 0))), "log")
        # Larger numbers would overflow the fixed-point sums.
        require(np.all((draws["share"] >= 0) & (draws["share"] <= 1)), "log")
        require(np.all(np.abs(values) < 1000) and 1 <= weight <= HEAVIEST_TREE, "log")
