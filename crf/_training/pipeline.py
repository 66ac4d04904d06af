"""A fit, as a list of stages. Each is a function whose result the next one takes."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._additive.backfit import N_FOLDS
from .._data.selection import read_sides
from .._data.table import Layout, Table
from .._data.targets import Target, TargetScale
from .._model.favoured import Favoured
from .._model.model import Model
from .additive import MainEffects, add_pair_tables, fit_main_effects
from .backtests import Backtester
from .blocks import grow_forest
from .choice import choose_stacking
from .errors import fit_errors
from .favoured import FeatureLists, favour
from .growth import TreePlan
from .later import prepare_for_later_rows, relied_on
from .out_of_bag import out_of_bag_outputs
from .plan import for_shrunk_trees, plan_trees, with_favoured
from .rows import TrainingSet, deal_rows, encode, encode_first, order_columns
from .screen import screen_pairs, screen_size
from .settings import Settings, check_constraints
from .totals import match_total
from .trends import read_histories, straight_lines, with_shares, without_trends
from .warm_start import check_warm_start, lasting_settings

Outputs = NDArray[np.float64]


def train_model(
    settings: Settings,
    table: Table,
    target: Target,
    weights: NDArray[np.float64],
    earlier: Model | None,
    scale: TargetScale | None = None,
) -> tuple[Model, Outputs | None]:
    """The model and, if `settings` asks, its out-of-bag outputs: NaN where there is none."""
    if earlier is None:
        model, data, plan, effects = _fit(settings, table, target, weights, scale)
    else:
        model, data, plan, effects = _add_trees(settings, table, target, weights, scale, earlier)
    if not settings.oob_score:
        return model, None
    outputs, kept = np.full((len(target), target.n_outputs), np.nan), weights > 0
    outputs[kept] = out_of_bag_outputs(model, data, plan, effects)
    unseen = ~kept  # no tree saw a weightless row, but it may have seen the row's group
    if target.groups is not None:
        unseen &= ~np.isin(target.groups, target.groups[kept])
    if unseen.any() and np.all(model.forest.bags == plan.bag):
        outputs[unseen] = model.outputs(table.take(unseen), settings.n_jobs)
    return model, outputs


def _fit(
    settings: Settings,
    table: Table,
    target: Target,
    weights: NDArray[np.float64],
    scale: TargetScale | None,
) -> tuple[Model, TrainingSet, TreePlan, MainEffects | None]:
    asked, sides = lasting_settings(settings, table), read_sides(settings.pairs, table)
    check_constraints(asked["monotonic_cst"], settings, table, target)
    seed = int(check_random_state(settings.random_state).randint(2**63, dtype=np.int64))

    # 1. Deal the rows into folds.
    rows = deal_rows(settings, table, target, weights)

    # 2. Encode the columns.
    is_shrunk = settings.smoothing != 0
    space, order = order_columns(settings, rows, sides)
    raw = data = encode_first(settings, rows, order, asked["monotonic_cst"])

    # 3. Fit the main effects without each fold. Later stages need them even if the model does not.
    screens = settings.split == "line" and settings.interactions
    n_screened, share = screen_size(screens, space.n_pairs, data.target)
    effects = fit_main_effects(data, share) if is_shrunk or screens else None

    # A date's straight line comes out of a number, and the later stages fit what is left.
    histories = read_histories(effects) if effects and is_shrunk else []
    lines = straight_lines(histories, data, scale) if scale and settings.main_effects else []
    if lines:
        data = without_trends(raw, lines)
        effects = fit_main_effects(data, share)
    tested = effects

    # 4. On their residuals, screen the pairs, add tables, and find what the trees should favour.
    screened, favoured, additive = None, [Favoured()] * (N_FOLDS + 1), None
    if effects and screens:
        screened = screen_pairs(effects, sides, n_screened, share)
    if effects and is_shrunk and settings.main_effects:
        additive = add_pair_tables(effects, screened, sides, settings.pair_tables)
    if effects and is_shrunk and settings.split == "line":
        favoured = favour(effects, screened, additive)
    if additive is None:
        effects = None

    # 5. Choose the shrinkage and the stacking weights on validation trees.
    sample, plan = plan_trees(settings, data, space, screened, seed)
    lists = cache(lambda: FeatureLists(data.encoding, space))  # plain trees need none
    unshrunk = for_shrunk_trees(plan, settings, data, None)

    def plan_without(fold: int) -> TreePlan:
        return with_favoured(unshrunk, favoured[fold], lists())

    choice = choose_stacking(settings.smoothing, data, sample, plan_without, effects)
    if choice.stacking:
        plan = for_shrunk_trees(plan, settings, data, choice.stacking)
        plan = with_favoured(plan, favoured[-1], lists())
        if additive and len(choice.stacking.class_factors):
            additive.scale(choice.stacking.class_factors)
    else:
        additive = effects = None
        if lines:  # plain leaves hold the whole target
            data, lines = raw, []
            sample, plan = plan_trees(settings, data, space, screened, seed)

    # 6. Grow the forest.
    model = Model(
        n_outputs=target.n_outputs,
        standardize=bool(settings.standardize),
        seed=seed,
        layout=Layout.of(table),
        space=space,
        encoding=data.encoding,
        forest=grow_forest(settings, data, sample, plan, additive, None),
        stacking=choice.stacking,
        additive=additive,
        screened=screened,
        favoured=plan.favoured,
        target_scale=scale,
        errors=[],
        trends=lines,
        asked=asked,
    )
    is_bagging = settings.smoothing == 0 and data.bootstrap.n_draws  # as in the paper, untouched
    if scale and not is_bagging:
        match_total(model, raw)
    model.errors = fit_errors(model, raw, choice, weights[weights > 0])

    # 7. Back-test each date that the model relies on.
    if (histories := relied_on(model, histories)) and tested and choice.scores is not None:
        model.trends = with_shares(lines, raw, choice.scores)
        backtester = Backtester(model, tested, sample, plan, len(histories))
        prepare_for_later_rows(model, histories, raw, backtester)
    return model, data, plan, effects


def _add_trees(
    settings: Settings,
    table: Table,
    target: Target,
    weights: NDArray[np.float64],
    scale: TargetScale | None,
    earlier: Model,
) -> tuple[Model, TrainingSet, TreePlan, MainEffects | None]:
    """A warm start: the last stage alone, with all that the earlier ones learnt as it was."""
    asked, sides = lasting_settings(settings, table), read_sides(settings.pairs, table)
    check_warm_start(settings, asked, earlier, sides)
    rows = deal_rows(settings, table, target, weights)
    raw = encode(settings, rows, earlier.encoding.reaching(rows.table), asked["monotonic_cst"])
    data = without_trends(raw, earlier.trends)
    sample, plan = plan_trees(settings, data, earlier.space, earlier.screened, earlier.seed)
    if earlier.stacking:
        plan = for_shrunk_trees(plan, settings, data, earlier.stacking)
        plan = with_favoured(plan, earlier.favoured, FeatureLists(data.encoding, earlier.space))
    forest = grow_forest(settings, data, sample, plan, earlier.additive, earlier.forest)
    model = replace(earlier, encoding=data.encoding, forest=forest, target_scale=scale)
    if scale and model.stacking and np.all(forest.bags == plan.bag):
        match_total(model, raw)  # on the very same rows, so that this equals one larger fit

    effects = None
    if settings.oob_score and model.additive:  # its own additive model may have seen these rows
        share = screen_size(settings.interactions, model.space.n_pairs, data.target)[1]
        effects = fit_main_effects(data, share)
    if effects:
        screened, terms = model.screened, effects.all_binned.terms
        if screened and not np.array_equal(terms.features, screened.terms.features):
            screened = None
        add_pair_tables(effects, screened, sides, settings.pair_tables)
    return model, data, plan, effects
