"""What a fit learns before it grows its trees: main effects, offers, tables and the smoothing."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._core.tally import SMALLEST_POOLED_SHARE
from .._main_effects.effects import MainEffects
from .._model.errors import ErrorModel
from .._model.model import Model
from .._model.screened import ScreenedPairs
from .._model.smoothing import Smoothing
from .additive import Additive
from .errors import fit_errors
from .growth import Sample, TreePlan
from .offers import rows_to_screen, screen_pairs
from .pilot import choose_smoothing
from .problem import Problem
from .settings import Settings

# The smallest node that is split grows as this power of the thousands of rows. A lower power gains
# a point of R squared on the smoothest large tables, and takes their models past 15 MB.
_SMALLEST_POWER = 0.7
_SMALLEST_FOR_A_NUMBER = 8  # rows; 2 takes twice as long, for 0.05 points on the real-table suite


@dataclass
class Tuning:
    plan: TreePlan
    sample: Sample
    screened: ScreenedPairs | None
    main_effects: MainEffects | None = None
    errors: ErrorModel | None = None
    unseen_effects: NDArray[np.float32] | None = None  # each row's, from folds that left it out
    baselines: NDArray[np.float32] | None = None  # each row's main effects, if leaves need them


def tune(settings: Settings, problem: Problem, plan: TreePlan, earlier: Model | None) -> Tuning:
    """Complete `plan`. With an `earlier` model, all that lies beside the trees stays."""
    adds_effects = settings.smoothing != 0 and settings.main_effects and Additive.can_fit(problem)
    if earlier is not None:
        adds_effects = adds_effects and earlier.main_effects is not None
    additive, screened = _main_effects_and_offers(settings, problem, plan, adds_effects)
    if earlier is not None:
        screened = earlier.screened
    if screened:
        encoding, sample = problem.encoding, problem.sample
        patterns = screened.patterns(encoding, problem.table, sample.matrix, problem.folds)
        problem = replace(problem, sample=sample._replace(patterns=patterns))
        plan = replace(plan, screened=screened.features(encoding))
    if settings.smoothing == 0:
        return Tuning(plan, problem.sample, screened)

    effects = fit = errors = None
    if additive and adds_effects:
        effects, fit = (
            additive.model(settings.pair_tables, plan.signs, screened.tables if screened else []),
            additive.fit,
        )
    if earlier is None:
        pilots = _with_small_trees(settings, problem, plan, None)
        choice = choose_smoothing(settings.smoothing, problem, fit, pilots, settings.n_jobs)
        smoothing = choice.smoothing
        if (
            choice.rows is not None
            and choice.scores is not None
            and problem.target.loss.has_dispersion
        ):
            errors = fit_errors(problem, choice.rows, choice.scores[0])
    else:
        smoothing, effects, errors = earlier.smoothing, earlier.main_effects, earlier.errors
    if smoothing is None:
        return Tuning(plan, problem.sample, screened)

    tuning = Tuning(
        _with_small_trees(settings, problem, plan, smoothing),
        problem.sample,
        screened,
        effects,
        errors,
    )
    if fit is not None:
        tuning.unseen_effects = fit.unseen()
    if effects is not None and smoothing.baseline_weight:
        scores = effects.scores(problem.encoding.categories, problem.table, problem.sample.matrix)
        tuning.baselines = scores[:, 0].astype(np.float32)
    return tuning


def _main_effects_and_offers(
    settings: Settings, problem: Problem, plan: TreePlan, adds_effects: bool
) -> tuple[Additive | None, ScreenedPairs | None]:
    target = problem.target
    offered = not plan.quadrant and settings.interactions
    n_screened = rows_to_screen(offered, plan.space, target)
    offers = None
    if not (n_screened or adds_effects) or not np.ptp(target.values):
        return None, offers
    additive = Additive.of(problem)
    if Additive.can_fit(problem):
        additive.fit_main_effects(plan.signs)
    if n_screened and len(additive.terms) > 1:
        rows = np.sort(
            np.random.default_rng([problem.seed, 4]).permutation(len(target))[:n_screened]
        )
        fitted = additive.terms, additive.codes, target, problem.weights, additive.fit
        offers = screen_pairs(*fitted, problem.encoding, problem.sides, rows, problem.folds)
    return additive, offers


def _with_small_trees(
    settings: Settings, problem: Problem, plan: TreePlan, smoothing: Smoothing | None
) -> TreePlan:
    """Skip the nodes that would not help."""
    plan, n_rows = replace(plan, smoothing=smoothing), len(problem.target)
    if not settings.skip_small_nodes:
        return plan
    smallest = (n_rows / 1000) ** _SMALLEST_POWER
    if problem.target.loss.has_dispersion:
        smallest = max(smallest, min(_SMALLEST_FOR_A_NUMBER, n_rows / 200))
    else:
        smallest /= 2  # a class's nodes soon become pure, and stop by themselves
    if smoothing:
        # A node smaller than the amount keeps under half of its step, and its children less
        # still. But nodes that pooling takes evidence from are always grown.
        pooled = SMALLEST_POOLED_SHARE * n_rows
        smallest = max(smallest, min(smoothing.amount, pooled), smoothing.smallest_split)
    return replace(plan, min_split=max(plan.min_split, math.floor(smallest)))
