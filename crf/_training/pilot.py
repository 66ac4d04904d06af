"""Choose how much to smooth, from a few pilot trees that each leave out one fold of the rows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._core.shrink import Shrinker
from .._data.targets import Target
from .._main_effects.fit import N_FOLDS, FoldedFit
from .._model.smoothing import Smoothing
from .._parallel import run_in_threads
from .calibration import BASELINES, EFFECTS, TILT, TREES, USUAL_WEIGHTS, Calibration
from .growth import Planter, Sample, TreePlan

# The least is next to nothing. It is not 0, which would also turn the calibration off.
_AMOUNTS = np.array([1e-6, 3, 10, 30, 100, 300, 1000, 3000, 10_000])
_TREES_IN_A_HALF = 4
FEWEST_ROWS = 20  # with fewer, nothing can be chosen
_ENOUGH_ROWS = 600  # outside the largest class; further folds are not grown
_MOST_SCORES = 2**15  # rows times outputs
_FEWEST_SCORED_ROWS = 300
_NODES_IN_A_PILOT = (
    300  # about; the smallest nodes are most of the cost, and hardly sway the choice
)
_LARGEST_PILOT_LEAF = 8
_AS_GOOD = 5e-4  # of the loss. More smoothing wins such a tie, since its trees are smaller.
_CLEARLY_WORSE = 0.02  # than a smaller amount, so that larger ones need not be tried


def choose_smoothing(
    wanted: str | float,
    sample: Sample,
    target: Target,
    weights: NDArray[np.float32],
    folds: NDArray[np.int32],
    effects: FoldedFit | None,
    plan: TreePlan,
    n_jobs: int | None,
) -> Smoothing | None:
    """None, for plain leaves, if "auto" has too few rows to choose by."""
    priors = target.priors(weights)
    offsets = np.log(priors + 1e-30) if target.n_classes else np.zeros(1)
    amounts = _AMOUNTS[len(target) >= _AMOUNTS] if wanted == "auto" else np.array([float(wanted)])
    held_out = _held_out_rows(target, folds, plan.seed)
    rows = np.concatenate(held_out)
    if len(rows) < FEWEST_ROWS or np.ptp(target.values[rows]) == 0:
        return (
            None if wanted == "auto" else Smoothing(float(wanted), priors, 1.0, 0.0, 0.0, offsets)
        )

    smallest = min(len(target) // _NODES_IN_A_PILOT, _LARGEST_PILOT_LEAF)
    plan = replace(plan, min_split=max(plan.min_split, smallest))

    def grow_half(task: tuple[int, int], cancelled: NDArray[np.uint8]) -> NDArray[np.float32]:
        fold = task[0]
        baselines = None
        if effects is not None and len(effects.scores) == 1:
            baselines = effects.scores[0, :, fold].copy()
        seeds = np.random.default_rng([plan.seed, 2, *task]).integers(
            2**63, size=(_TREES_IN_A_HALF, 2)
        )
        planter = Planter(sample, baselines, plan, None, cancelled)
        seen = np.flatnonzero(folds != fold)
        return _mean_values(
            planter, sample, seen, held_out[fold], Shrinker(amounts, priors), seeds.tolist()
        )

    tasks = [(fold, half) for half in range(2) for fold in range(len(held_out))]
    values = np.concatenate(run_in_threads(grow_half, tasks, n_jobs))
    halves = values.reshape(2, len(rows), len(amounts), -1).transpose(2, 0, 3, 1)

    # With two classes there is one score. The tilt moves it, or with more sharpens the priors.
    n_scores = target.n_classes if target.n_classes > 2 else 1
    tilt = np.where(priors > 0, offsets - offsets.max(), 0) if n_scores > 1 else np.ones(1)
    if target.n_classes == 2:
        offsets = offsets - offsets[0]
    features = np.zeros((len(USUAL_WEIGHTS), 3, n_scores, len(rows)), np.float32)
    features[TILT] = tilt[:, None]
    if effects is not None:
        features[EFFECTS] = effects.unseen()[rows].T
    scored, row_weights = target.take(rows), weights[rows]
    if not target.n_classes:  # so that the loss is a log-likelihood, on the ridge's scale
        errors = halves[:, :, 0].mean(axis=1) - scored.values
        row_weights = row_weights / (np.average(errors**2, 1, row_weights).min() + 1e-6)
    calibration = Calibration(features, offsets[-n_scores:].astype(np.float32), scored, row_weights)

    fits, start = [], USUAL_WEIGHTS
    for each in halves:
        features[TREES, 1:] = each[:, :n_scores]
        if n_scores == 1:
            features[BASELINES, 1:] = each[:, 1:]
        features[:, 0] = (features[:, 1] + features[:, 2]) / 2
        loss, start = calibration.fit(start)
        fits.append((loss, start))
        if loss > (1 + _CLEARLY_WORSE) * min(earlier for earlier, _ in fits):
            break
    least = min(loss for loss, _ in fits)
    best = max(at for at, (loss, _) in enumerate(fits) if loss <= least * (1 + _AS_GOOD))
    found = fits[best][1].tolist()
    offsets[-n_scores:] += found[TILT] * tilt
    effect_weight = found[EFFECTS] if effects else 0.0
    return Smoothing(
        float(amounts[best]), priors, found[TREES], effect_weight, found[BASELINES], offsets
    )


def _held_out_rows(target: Target, folds: NDArray[np.int32], seed: int) -> list[NDArray[np.int32]]:
    """The rows to score in each fold that is needed."""
    usable, n_telling = np.ones(len(target), bool), len(target) / 2
    if target.n_classes:
        sizes = np.bincount(target.values)
        usable, n_telling = sizes[target.values] > 1, len(target) - sizes.max()
    most = max(_MOST_SCORES // target.n_outputs, _FEWEST_SCORED_ROWS)
    share = min(_ENOUGH_ROWS / max(n_telling, 1), most / max(usable.sum(), 1), 1)
    n_folds = math.ceil(N_FOLDS * share)
    rows = np.flatnonzero(usable & (folds < n_folds)).astype(np.int32)
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
    return [rows[folds[rows] == fold] for fold in range(n_folds)]


def _mean_values(
    planter: Planter,
    sample: Sample,
    seen: NDArray[np.intp],
    rows: NDArray[np.int32],
    shrinker: Shrinker,
    seeds: list[list[int]],
) -> NDArray[np.float32]:
    """Of shape (rows, amounts, values): the mean over some trees, grown on the `seen` rows."""
    plan = planter.plan
    n_draws = math.ceil(plan.bootstrap.n_draws * len(seen) / len(sample.y))
    bootstrap = replace(plan.bootstrap, n_draws=n_draws)
    out = np.zeros((len(rows), shrinker.n_amounts, shrinker.n_values), np.float32)
    y, weights, matrix = sample.y[seen], sample.weights[seen], sample.matrix[rows]
    row_weights = np.zeros(len(sample.y), np.float32)
    for row_seed, node_seed in seeds if len(rows) else ():
        row_weights[seen] = bootstrap.row_weights(y, weights, row_seed)
        tree = planter.grow(row_weights, node_seed)
        tree.load_into(shrinker)
        shrinker.add_values(tree.shape.find_leaves(matrix)[0], out)
    return out / np.float32(_TREES_IN_A_HALF)
