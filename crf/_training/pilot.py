"""Choose how much to smooth, from a few pilot trees that each leave out one fold of the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._core.shrink import SHARE_FLOOR
from .._data.targets import Target
from .._main_effects.fit import N_FOLDS, FoldedFit
from .._model.smoothing import Smoothing
from .._parallel import run_in_threads
from .calibration import BASELINES, EFFECTS, TILT, TREES, USUAL_WEIGHTS, Calibration
from .growth import Planter, TreePlan
from .problem import Problem
from .shrinkage import PlainTree, Shrinkage

# The least is next to nothing. It is not 0, which would also turn the calibration off.
_AMOUNTS = np.array([1e-6, 3, 10, 30, 100, 300, 1000, 3000, 10_000])
# Times the share of zeros. A mean of logarithms over leaves that are mostly 0 is far too low.
_LEAST_AMOUNT_FOR_ZEROS = 10
_PLAIN_SPLITS = np.array([1.0, 20, 100])  # the smallest nodes to split, for unshrunk leaves
_TREES_IN_A_HALF = 4  # more choose better, and cost time in proportion
FEWEST_ROWS = 20  # with fewer, nothing can be chosen
_ENOUGH_ROWS = 600  # outside the largest class; further folds are not grown
_MOST_SCORES = 2**15  # rows times outputs
_FEWEST_SCORED_ROWS = 300  # however many the classes; fewer would choose by luck
_NODES_IN_A_PILOT = 300  # about; small nodes are most of the cost, and hardly sway the choice
_LARGEST_PILOT_LEAF = 8  # larger ones would hide what little smoothing gains
_AS_GOOD = 5e-4  # of the loss. More smoothing wins such a tie, since its trees are smaller.
_CLEARLY_WORSE = 0.02  # than a smaller amount, so that larger ones need not be tried
# Unshrunk leaves win if they halve the typical error, and pay for any rise in loss to this power.
_LOSS_POWER = 3


@dataclass
class Choice:
    smoothing: Smoothing | None  # None for plain leaves
    rows: NDArray[np.int32] | None = None  # that were held out
    scores: NDArray[np.float32] | None = None  # theirs under this choice: (scores, rows)


def choose_smoothing(
    wanted: str | float,
    problem: Problem,
    effects: FoldedFit | None,
    plan: TreePlan,
    n_jobs: int | None,
) -> Choice:
    """Plain leaves, if "auto" has too few rows to choose by."""
    target, n_rows = problem.target, len(problem.target)
    amounts = _AMOUNTS[n_rows >= _AMOUNTS] if wanted == "auto" else np.array([float(wanted)])
    if wanted == "auto" and target.loss.name == "poisson":
        least = min(_LEAST_AMOUNT_FOR_ZEROS * np.mean(target.values == 0), amounts[-1])
        amounts = amounts[amounts >= least]
    plain = _unweighed(target, problem.weights, float(amounts[0]))
    held_out = _held_out_rows(target, problem.folds, problem.seed)
    rows = np.concatenate(held_out)
    if len(rows) < FEWEST_ROWS or np.ptp(target.values[rows]) == 0:
        return Choice(None if wanted == "auto" else plain)

    splits = _PLAIN_SPLITS[n_rows / 8 >= _PLAIN_SPLITS]
    splits = splits[
        : None if amounts[0] == _AMOUNTS[0] < amounts[-1] and not target.n_classes else 0
    ]
    halves = _grow_pilots(
        problem, effects, plan, held_out, np.append(amounts, -splits), plain, n_jobs
    )
    scored, weights = target.take(rows), problem.weights[rows]
    unseen = None if effects is None else effects.unseen()[rows].T
    smoothing, scores = _calibrate(plain, amounts, halves[: len(amounts)], unseen, scored, weights)
    choice = Choice(smoothing, rows, scores)
    return _try_plain(choice, plain, splits, halves[len(amounts) :], scored, weights)


def _unweighed(target: Target, weights: NDArray[np.float32], amount: float) -> Smoothing:
    """The trees alone, as they are."""
    priors, floor = target.priors(weights), 0.0
    bias = np.log(priors + 1e-30) if target.n_classes else np.zeros(1)
    if not target.n_classes and not target.loss.is_linear:
        floor = SHARE_FLOOR * float(np.average(target.values == 0, weights=weights)) + 1e-9
    return Smoothing(amount, priors, 1.0, 0.0, 0.0, bias - bias[0] * (len(bias) == 2), floor=floor)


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


def _grow_pilots(
    problem: Problem,
    effects: FoldedFit | None,
    plan: TreePlan,
    held_out: list[NDArray[np.int32]],
    amounts: NDArray[np.float64],
    plain: Smoothing,
    n_jobs: int | None,
) -> NDArray[np.float32]:
    """Of shape (amounts, 2, values, held-out rows): the means of two halves of the pilots."""
    sample = problem.sample
    smallest = min(len(sample.y) // _NODES_IN_A_PILOT, _LARGEST_PILOT_LEAF)
    plan = replace(plan, min_split=max(plan.min_split, smallest))
    has_baselines = effects is not None and len(effects.scores) == 1 and not len(plan.signs)

    def grow_half(task: tuple[int, int], cancelled: NDArray[np.uint8]) -> NDArray[np.float32]:
        fold = task[0]
        seen = np.flatnonzero(problem.folds != fold)
        baselines = effects.scores[0, :, fold].copy() if effects and has_baselines else None
        planter = Planter(sample, baselines, plan, None, cancelled)
        n_draws = math.ceil(plan.bootstrap.n_draws * len(seen) / len(sample.y))
        bootstrap, y, weights = (
            replace(plan.bootstrap, n_draws=n_draws),
            sample.y[seen],
            sample.weights[seen],
        )

        def grow(seeds: list[int]) -> PlainTree:
            row_weights = np.zeros(len(sample.y), np.float32)
            row_weights[seen] = bootstrap.row_weights(y, weights, seeds[0])
            return planter.grow(row_weights, seeds[1])

        seeds = np.random.default_rng([problem.seed, 2, *task]).integers(
            2**63, size=(_TREES_IN_A_HALF, 2)
        )
        shrinkage = Shrinkage(amounts, plain.priors, plain.floor, plan.signs)
        return shrinkage.mean_values(map(grow, seeds.tolist()), sample.matrix[held_out[fold]])

    folds = [fold for fold, rows in enumerate(held_out) if len(rows)]
    parts = run_in_threads(grow_half, [(fold, half) for half in (0, 1) for fold in folds], n_jobs)
    values = np.concatenate(parts, axis=2)
    return values.reshape(*values.shape[:2], 2, -1).transpose(0, 2, 1, 3)


def _calibrate(
    plain: Smoothing,
    amounts: NDArray[np.float64],
    halves: NDArray[np.float32],
    effects: NDArray[np.float32] | None,
    target: Target,
    weights: NDArray[np.float32],
) -> tuple[Smoothing, NDArray[np.float32]]:
    """The best amount with the weights of the model's parts, and the scores that they give."""
    loss, n_scores, bias = target.loss, target.loss.n_scores, plain.bias.copy()
    # The tilt moves a single score, and sharpens the priors of several.
    tilt = np.where(plain.priors > 0, bias - bias.max(), 0) if n_scores > 1 else np.ones(1)
    features = np.zeros((len(USUAL_WEIGHTS), 3, n_scores, len(target)), np.float32)
    features[TILT] = tilt[:, None]
    features[EFFECTS] = 0 if effects is None else effects
    if loss.has_dispersion:  # so that the loss is a log-likelihood, on the ridge's scale
        losses = loss.losses(target.values, halves[:, :, 0].mean(axis=1)[None])
        weights = weights / (2 * np.average(losses, 1, weights).min() + 1e-6)
    calibration = Calibration(features, bias[-n_scores:].astype(np.float32), target, weights)

    def load(trees: NDArray[np.float32]) -> None:
        features[TREES, 1:] = trees[:, :n_scores]
        features[BASELINES, 1:] = trees[:, 1:] if n_scores == 1 else 0
        features[:, 0] = (features[:, 1] + features[:, 2]) / 2

    fits, start, rows = [], USUAL_WEIGHTS, []
    for each in halves:
        load(each)
        total, start = calibration.fit(start)
        fits.append((total, start))
        rows.append(weights * loss.losses(target.values, calibration.scores(start)[:, 0]))
        if total > (1 + _CLEARLY_WORSE) * min(earlier for earlier, _ in fits):
            break
    totals = np.array([total for total, _ in fits])
    se = np.std(np.array(rows) - rows[totals.argmin()], axis=1) * np.sqrt(len(target))
    best = np.flatnonzero(totals <= totals.min() * (1 + _AS_GOOD) + se / 2)[-1]
    load(halves[best])
    found = fits[best][1].tolist()
    bias[-n_scores:] += found[TILT] * tilt
    smoothing = replace(
        plain,
        amount=float(amounts[best]),
        tree_weight=found[TREES],
        effect_weight=0.0 if effects is None else found[EFFECTS],
        baseline_weight=found[BASELINES],
        bias=bias,
    )
    return smoothing, calibration.scores(fits[best][1])[:, 0]


def _try_plain(
    choice: Choice,
    plain: Smoothing,
    splits: NDArray[np.float64],
    halves: NDArray[np.float32],
    target: Target,
    weights: NDArray[np.float32],
) -> Choice:
    """Take unshrunk leaves if they suit the typical row far better.

    The loss hears only the noisiest rows. Shrinking for their sake would move small or exact
    targets by many times their own size.
    """
    if not len(splits) or choice.scores is None:
        return choice
    scores = np.vstack([choice.scores, halves[:, :, 0].mean(axis=1)])
    losses = np.average(target.loss.losses(target.values, scores[None]), 1, weights)
    # Each value of the target counts once, or hitting many zeros exactly would win.
    _, value, counts = np.unique(target.values, return_inverse=True, return_counts=True)
    errors = np.abs(target.loss.means(scores) - target.values) + 1e-7
    merits = np.average(np.log(errors), 1, weights / counts[value])
    merits += _LOSS_POWER * np.log(np.maximum(losses, losses[0]) + 1e-14)
    best = 1 + int(merits[1:].argmin())
    if merits[best] > merits[0] - np.log(2):
        return choice
    return Choice(
        replace(plain, smallest_split=int(splits[best - 1])), choice.rows, scores[best, None]
    )
