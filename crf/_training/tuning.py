"""What a fit learns before it grows its trees: main effects, offers and the smoothing."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._core.tally import SMALLEST_POOLED_SHARE
from .._data.table import Table
from .._data.targets import Target
from .._data.weights import balance
from .._encoding.matrix import Encoding
from .._main_effects.effects import MainEffects
from .._main_effects.fit import N_FOLDS, backfit, is_affordable
from .._main_effects.terms import Terms
from .._model.model import Model
from .growth import Sample, TreePlan
from .offers import rows_to_screen, screen_offers, slope_offers
from .pilot import FEWEST_ROWS, choose_smoothing
from .settings import Settings


@dataclass
class Tuning:
    plan: TreePlan
    main_effects: MainEffects | None = None
    unseen_effects: NDArray[np.float32] | None = None  # each row's, from folds that left it out
    baselines: NDArray[np.float32] | None = None  # each row's main effects, if leaves need them


def tune(
    settings: Settings,
    table: Table,
    target: Target,
    sample: Sample,
    encoding: Encoding,
    groups: list[NDArray[np.int32]],
    plan: TreePlan,
    earlier: Model | None,
) -> Tuning:
    """Complete `plan`. With an `earlier` model, its smoothing and main effects stay."""
    weights = sample.weights
    if plan.bootstrap.balanced:
        weights = balance(target.values, weights).astype(np.float32)
    rng = np.random.default_rng([plan.seed, 1])
    folds = target.folds(N_FOLDS, rng)
    offered = not plan.quadrant and settings.interactions
    n_screened = rows_to_screen(offered, plan.space, target)
    adds_effects = settings.smoothing != 0 and settings.main_effects
    if earlier is not None:
        adds_effects = earlier.main_effects is not None
    n_terms = len(encoding.order) + len(encoding.gap_slots)
    fits_effects = len(target) >= FEWEST_ROWS and is_affordable(n_terms, target)

    effects, offers = None, slope_offers(encoding, groups) if offered else []
    if (n_screened or (adds_effects and fits_effects)) and np.ptp(target.values):
        terms = Terms.learn(encoding, sample.matrix)
        codes = terms.codes(encoding, table, sample.matrix)
        if fits_effects and len(terms):
            effects = backfit(terms, codes, target, weights, folds)
        if n_screened and len(terms) > 1:
            rows = np.sort(rng.permutation(len(target))[:n_screened])
            offers += screen_offers(terms, codes, target, weights, effects, encoding, groups, rows)
    plan = replace(plan, offers=offers)
    if settings.smoothing == 0:
        return Tuning(plan)

    effects = effects if adds_effects else None
    if earlier is None:
        pilots = sample, target, weights, folds, effects, plan, settings.n_jobs
        smoothing = choose_smoothing(settings.smoothing, *pilots)
        model = MainEffects(terms, effects.mean_values(), effects.intercepts) if effects else None
    else:
        smoothing, model = earlier.smoothing, earlier.main_effects
    if smoothing is None:
        return Tuning(plan)
    # A node smaller than the amount keeps under half of its step, and its children less still.
    # But nodes that pooling takes evidence from are always grown.
    smallest = min(smoothing.amount, SMALLEST_POOLED_SHARE * len(target))
    min_split = max(plan.min_split, math.floor(smallest) * bool(settings.skip_small_nodes))
    tuning = Tuning(replace(plan, smoothing=smoothing, min_split=min_split), model)
    if effects is not None:
        tuning.unseen_effects = effects.unseen()
    if model is not None and smoothing.baseline_weight:
        scores = model.scores(encoding.categories, table, sample.matrix)
        tuning.baselines = scores[:, 0].astype(np.float32)
    return tuning
