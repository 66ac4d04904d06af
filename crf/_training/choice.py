"""The stage that chooses the shrinkage and the stacking weights, by cross-validation.

1. Validation trees predict the held-out rows under each candidate shrinkage (`validation.py`).
2. Each candidate gets the stacking weights with the least held-out loss (`stacking.py`).
3. Of the candidates within a standard error of the best, the most shrunk wins. This is Breiman's
   rule for pruning, but the margin is kept to 0.15 to 0.3% of the loss.

Regression has two more rules, which are our own.

4. Under a log link, a candidate is ruled out if the total that it predicts for some rows is over 5%
   higher when its trees saw those rows than when they did not.
5. Unshrunk leaves win if they halve the typical error, which is the geometric mean of |y - guess|,
   and lose at most 2% of a constant's loss by it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import N_FOLDS, design_effect
from .._core.shrink import SHARE_FLOOR
from .._data.targets import Target
from .._model.stacking import Stacking
from .additive import FEWEST_ROWS, MainEffects
from .growth import Sample, TreePlan
from .leaves import LeafShrinker
from .rows import TrainingSet
from .stacking import (
    ADDITIVE,
    BASELINE,
    PRIOR,
    TREES,
    USUAL_WEIGHTS,
    StackingRegression,
    weights_by_class,
)
from .validation import HeldOut, TreeMeans, predict_held_out, rows_to_hold_out

# In rows. The least is next to nothing, but not 0, which would also turn the stacking off.
_SHRINKAGES = np.array([1e-6, 3, 10, 30, 100, 300, 1000, 3000, 10_000])
_UNSHRUNK_SPLITS = np.array([1.0, 20, 100])  # the smallest nodes to split, for unshrunk leaves
# That standard error is kept between these shares of the loss. A smaller difference does not
# matter however sure it is, and a larger one would give too much away on few rows.
_AS_GOOD = (1.5e-3, 3e-3)
_CLEARLY_WORSE = 0.02  # of the loss, than with less shrinkage; more is then not tried
# A mean of logarithms is high only where all trees agree, as they do on a large target that they
# saw. The fit matches the training total, and so would take that excess from every new row. A
# smaller limit trades some deviance for truer totals.
_MOST_OVERSHOOT = 1.05
# Of a constant's loss, which unshrunk leaves may cost. More favours the typical row over the worst.
_MOST_REGRET = 0.02


@dataclass
class Candidate:
    stacking: Stacking
    scores: NDArray[np.float32]  # of the held-out rows: (scores, rows)
    loss: float


@dataclass
class Choice:
    stacking: Stacking | None  # None for plain leaves
    held_out: HeldOut | None = None
    scores: NDArray[np.float32] | None = None  # of those rows, under this choice: (scores, rows)
    kept_loss: float = 1.0  # the share of their loss that is expected of a whole forest


def choose_stacking(
    smoothing: str | float,
    data: TrainingSet,
    sample: Sample,
    plan_without: Callable[[int], TreePlan],
    effects: MainEffects | None,
) -> Choice:
    """`smoothing` is the user's setting: "auto", a fixed shrinkage, or 0 for plain leaves."""
    if smoothing == 0:
        return Choice(None)
    target, trees_alone = data.target, _trees_alone(data.target, data.weights)
    held_out = rows_to_hold_out(data, effects)
    rows, fit = held_out.rows, effects.fit if effects else None
    if len(rows) < FEWEST_ROWS or not np.ptp(target.values[rows]):  # nothing to choose by
        if smoothing == "auto":
            return Choice(None)
        return Choice(replace(trees_alone, shrinkage=float(smoothing)))

    shrinkages, splits = _SHRINKAGES[len(target) >= _SHRINKAGES], np.zeros(0)
    if smoothing != "auto":
        shrinkages = np.array([float(smoothing)])
    elif not target.n_classes:
        splits = _UNSHRUNK_SPLITS[len(target) / 8 >= _UNSHRUNK_SPLITS]
    # A validation tree lacks a fold's rows. With less shrinkage it keeps as much of each step as
    # the forest's trees will, which the weights must suit. But its steps are also noisier, and
    # under a link that noise would bias the intercept.
    seen_share = 1 - 1 / N_FOLDS if target.loss.is_linear else 1
    shrinker = LeafShrinker(trees_alone, shrinkages * seen_share, splits, data.signs)
    means = predict_held_out(data, sample, plan_without, fit, rows, shrinker)

    judge = _Judge(data, held_out, means, trees_alone)
    best = judge.most_shrunk_of_the_best(judge.stack_each(shrinkages))
    unshrunk = judge.unshrunk(splits, first=len(shrinkages))
    best = judge.best_for_the_typical_row(best, unshrunk)
    if target.n_classes > 2 and held_out.additive is not None:
        judge.weigh_by_class(best)
    return Choice(best.stacking, held_out, best.scores, judge.kept_loss(best))


def _trees_alone(target: Target, weights: NDArray[np.float32]) -> Stacking:
    """The stacking that takes the trees as they are, and nothing else."""
    priors, bias, floor = target.priors(weights), np.zeros(1), 0.0
    if target.n_classes:  # leaves hold log-odds against the whole table
        bias = np.log(priors + 1e-30)
        if target.n_classes == 2:
            bias -= bias[0]
    elif target.loss.has_log_link:  # a leaf of zeros needs a finite logarithm
        floor = SHARE_FLOOR * float(np.average(target.values == 0, weights=weights)) + 1e-9
    return Stacking(float(_SHRINKAGES[0]), priors, 1.0, 0.0, 0.0, bias, floor=floor)


def _tree_scores(means: NDArray[np.float32]) -> NDArray[np.float32]:
    """A regression's scores as (1, rows), from one shrinkage's (half of the trees, value, row)."""
    return means[:, :1].mean(axis=0)


class _Judge:
    """Makes candidates from the validation trees' `means`, and compares them on held-out rows."""

    def __init__(
        self,
        data: TrainingSet,
        held_out: HeldOut,
        means: TreeMeans,
        trees_alone: Stacking,
    ) -> None:
        self.target, self.weights = data.target.take(held_out.rows), held_out.weights
        self.additive = held_out.additive
        self.means, self.trees_alone, self.highest = means, trees_alone, data.target.values.max()
        if self.target.loss.has_dispersion:
            # Weights in units of the noise make the loss a log-likelihood, as the ridge expects.
            # The noise is the least mean deviance of the trees alone, over the shrinkages.
            least = min(self._losses(_tree_scores(each)).sum() for each in means.held_out)
            self.weights = self.weights / (2 * least / self.weights.sum() + 1e-6)
        if self.target.groups is not None:  # rows that are alike say less, and the ridge must know
            loss, y = self.target.loss, self.target.values
            scores = loss.baseline(y, self.weights)[:, None] + np.zeros(len(y))
            if self.additive is not None:
                scores += self.additive
            residuals = loss.derivatives(y, scores)[0] * self.weights
            self.weights = self.weights / np.float32(design_effect(self.target.groups, residuals))

    def _losses(self, scores: NDArray[np.floating]) -> NDArray[np.float32]:
        """Each row's weighted loss."""
        return self.weights * self.target.loss.losses(self.target.values, scores)

    def kept_loss(self, candidate: Candidate) -> float:
        return min(candidate.loss / (float(self._losses(candidate.scores).sum()) + 1e-14), 1)

    def stack_each(self, shrinkages: NDArray[np.float64]) -> list[Candidate]:
        """The best stacking at each shrinkage, from the least up to one that is clearly worse."""
        n_scores, alone = self.target.loss.n_scores, self.trees_alone
        prior = np.ones(1)
        if n_scores > 1:
            prior = np.where(alone.priors > 0, alone.bias - alone.bias.max(), 0)
        predictors = np.zeros((len(USUAL_WEIGHTS), 3, n_scores, len(self.target)), np.float32)
        predictors[PRIOR] = prior[:, None]
        if self.additive is not None:
            predictors[ADDITIVE] = self.additive
        offsets = alone.bias[-n_scores:].astype(np.float32)
        regression = StackingRegression(predictors, offsets, self.target, self.weights)

        candidates: list[Candidate] = []
        weights = USUAL_WEIGHTS
        for at, shrinkage in enumerate(shrinkages.tolist()):
            predictors[TREES, 1:] = self.means.held_out[at, :, :n_scores]
            if n_scores == 1:
                predictors[BASELINE, 1:] = self.means.held_out[at, :, 1:]
            predictors[:, 0] = (predictors[:, 1] + predictors[:, 2]) / 2
            loss, weights = regression.fit(weights)  # from where the last shrinkage ended
            bias = alone.bias.copy()
            bias[-n_scores:] += weights[PRIOR] * prior
            stacking = replace(
                alone,
                shrinkage=shrinkage,
                tree_weight=float(weights[TREES]),
                additive_weight=0.0 if self.additive is None else float(weights[ADDITIVE]),
                baseline_weight=float(weights[BASELINE]) if predictors[BASELINE].any() else 0.0,
                bias=bias,
            )
            candidate = Candidate(stacking, regression.scores(weights)[:, 0], loss)
            is_last_resort = not candidates and at == len(shrinkages) - 1
            if self._keeps_the_total(candidate, at) or is_last_resort:
                candidates.append(candidate)
                if loss > (1 + _CLEARLY_WORSE) * min(each.loss for each in candidates):
                    break
        return candidates

    def _keeps_the_total(self, candidate: Candidate, at: int) -> bool:
        """Whether it predicts hardly more for the same rows if its trees saw them."""
        if self.means.in_sample is None:
            return True
        in_trees, in_baseline = (self.means.in_sample[at] - self.means.held_out[at]).mean(axis=0)
        stacking = candidate.stacking

        def total(scores: NDArray[np.float32]) -> float:
            return float(self.weights @ np.minimum(self.target.loss.means(scores), self.highest))

        seen = candidate.scores[0] + stacking.tree_weight * in_trees
        seen += stacking.baseline_weight * in_baseline
        return total(seen) <= _MOST_OVERSHOOT * total(candidate.scores[0])

    def most_shrunk_of_the_best(self, candidates: list[Candidate]) -> Candidate:
        best = min(candidates, key=lambda each: each.loss)
        best_losses = self._losses(best.scores)
        for each in reversed(candidates):
            error = np.std(self._losses(each.scores) - best_losses) * np.sqrt(len(self.target))
            if each.loss <= best.loss * (1 + np.clip(error / best.loss, *_AS_GOOD)):
                return each
        return best

    def weigh_by_class(self, candidate: Candidate) -> None:
        """Let each class have its own weight of the additive model."""
        assert self.additive is not None
        stacking, by_row = candidate.stacking, (self.target, self.weights)
        own = weights_by_class(stacking.additive_weight, self.additive, candidate.scores, *by_row)
        if own.max() > 0:
            stacking.additive_weight, stacking.class_factors = float(own.max()), own / own.max()

    def unshrunk(self, splits: NDArray[np.float64], first: int) -> list[Candidate]:
        """The trees alone, with leaves of at least each size. Their means start at `first`."""
        candidates = []
        for at, split in enumerate(splits.tolist(), first):
            scores = _tree_scores(self.means.held_out[at])
            stacking = replace(self.trees_alone, smallest_split=int(split))
            candidate = Candidate(stacking, scores, float(self._losses(scores).sum()))
            if self._keeps_the_total(candidate, at):
                candidates.append(candidate)
        return candidates

    def best_for_the_typical_row(self, shrunk: Candidate, unshrunk: list[Candidate]) -> Candidate:
        """Squared error hears only the noisiest rows.

        Shrinking for their sake would move small or exact targets by many times their own size. So
        this compares the geometric means of the errors.
        """
        if not unshrunk:
            return shrunk
        y = self.target.values
        constant = self._losses(self.target.loss.baseline(y, self.weights)[:, None]).sum()
        most = self._losses(shrunk.scores).sum() + _MOST_REGRET * constant
        if not (unshrunk := [each for each in unshrunk if each.loss <= most]):
            return shrunk
        # Each value of the target counts once, or hitting many zeros exactly would win.
        _, value, counts = np.unique(y, return_inverse=True, return_counts=True)

        def typical_error(candidate: Candidate) -> float:
            errors = np.abs(self.target.loss.means(candidate.scores[0]) - y) + 1e-7
            return float(np.exp(np.average(np.log(errors), weights=self.weights / counts[value])))

        best = min(unshrunk, key=typical_error)
        return best if typical_error(best) <= typical_error(shrunk) / 2 else shrunk
