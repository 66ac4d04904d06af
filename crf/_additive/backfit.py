"""Fit an additive model by backfitting (Hastie and Tibshirani, 1990), in four folds at once.

    score(x) = intercept + f_1(x_1) + ... + f_p(x_p)

A number's f is a straight line plus a random walk along its knots, and a text column's has a value
for each category. A sweep takes a Newton step in each f in turn, given the others. Each part has a
normal prior whose variance is estimated after every sweep (MacKay, 1992), so a column of noise
fades and a strong one is hardly shrunk. There is nothing to tune.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from .._core import curves
from .._data.targets import Target
from .._losses import Floats
from .._parallel import map_in_threads, map_row_blocks
from .terms import Terms

N_FOLDS = curves.N_FOLDS
SWEEPS = 8  # more let correlated columns settle, and cost time in proportion
# The fit ends early once no value moves by more than this: on the link's scale, or in standard
# deviations of a number. A higher bar saves sweeps, but leaves correlated columns unsettled.
_SETTLED = 0.01
# The share of its step that a term takes in the first sweep. With a whole step, the first of some
# correlated columns takes the others' effects too. A smaller share leaves more to later sweeps.
_FIRST_SHARE = 0.25
_FIRST_VARIANCE = 0.1  # only a start; each sweep estimates it again
# Groups say little of a column that differs only between them. But a higher limit would also fade
# the columns that differ within them.
_MOST_DESIGN_EFFECT = 8

Scores = NDArray[np.float32]  # (scores, rows, folds)
Sweep = tuple[NDArray[np.int64], NDArray[np.float64]]  # the terms' order, and shares of their steps


@dataclass
class FoldedFit:
    """Four fits, each of which left out one fold. Scores are beyond those that they began with."""

    values: NDArray[np.float64]  # (scores, knots and categories, folds)
    intercepts: NDArray[np.float64]  # per score: the mean of the four fits'
    scores: Scores
    folds: NDArray[np.int32]
    start: NDArray[np.float32]  # per score: that of the best constant

    def mean_values(self) -> NDArray[np.float64]:
        """Of shape (knots and categories, scores), and rounded so that half the bytes store it."""
        return self.values.mean(axis=2).T.astype(np.float32, order="C").astype(np.float64)

    def effects(self, rows: NDArray[np.integer] | None = None) -> NDArray[np.float32]:
        """Of shape (scores, rows): each row's, from the fit that left it out, less the start."""
        rows = np.arange(len(self.folds)) if rows is None else rows
        return self.scores.reshape(len(self.scores), -1).take(rows * N_FOLDS + self.folds[rows], 1)

    def curve(self, terms: Terms, term: int, codes: NDArray[np.uint16]) -> NDArray[np.float64]:
        """Of shape (scores, rows): one curve's part of those effects."""
        values = self.values[:, terms.starts[term] : terms.starts[term + 1]]
        below = np.minimum(codes // curves.N_STEPS, values.shape[1] - 2)
        low, high = values[:, below, self.folds], values[:, below + 1, self.folds]
        return low + (high - low) * (codes / curves.N_STEPS - below)

    def out_of_fold(self, rows: NDArray[np.integer] | None = None) -> NDArray[np.float32]:
        """The same with the start: whole scores, as a loss takes them."""
        return self.effects(rows) + self.start[:, None]


def backfit(
    terms: Terms,
    codes: NDArray[np.uint16],
    target: Target,
    weights: NDArray[np.float32],
    folds: NDArray[np.int32],
    n_sweeps: int = SWEEPS,
    own_dispersion: Callable[[Target, Floats, Floats], float] | None = None,
    n_jobs: int | None = 1,
    left_out: NDArray[np.bool_] | None = None,
    sweeps: Iterator[Sweep] | None = None,
) -> FoldedFit:
    """`codes` is (terms, rows). A row whose fold is -1 takes part in all four fits.

    `left_out` may name more fits that lack each row, but not the one after its fold's. Without
    `sweeps`, each takes whole steps in one order, which will do where only the residuals matter.
    """
    if left_out is None:
        left_out = folds[:, None] == np.arange(N_FOLDS)
    loss, n_scores, n_rows = target.loss, target.loss.n_scores, len(target)
    y = np.repeat(target.values[:, None], N_FOLDS, axis=1)
    by_fold = weights[:, None] * ~left_out
    seen = np.arange(n_rows) * N_FOLDS + (folds + 1) % N_FOLDS  # each row, in a fit that has it
    is_dispersed = loss.has_dispersion or target.groups is not None or np.ptp(weights) > 0
    measure, knots = own_dispersion or dispersion, terms.standard_knots()
    start = loss.baseline(target.values, weights).astype(np.float32)[:, None, None]
    scores = np.zeros((n_scores, n_rows, N_FOLDS), np.float32) + start
    odds = loss.odds(scores) if n_scores > 1 else np.zeros(0)
    # For each score: the terms' values, and then the same without their straight lines.
    values = np.zeros((n_scores, 2, terms.starts[-1], N_FOLDS))
    slopes, intercepts = np.zeros((n_scores, len(terms), N_FOLDS)), np.zeros(n_scores)
    variances = np.full((len(terms), 2), _FIRST_VARIANCE)  # of the line's prior, and the rest's
    moments = np.zeros((n_scores, len(terms), 4))

    def sweep(k: int, total_odds: Floats, steps: Sweep) -> None:
        """Take a step in each term of one score."""
        if n_scores == 1:
            gradients, hessians = np.empty((2, n_rows, N_FOLDS), np.float32)

            def derive(rows: slice) -> None:
                [gradients[rows]], [hessians[rows]] = loss.derivatives(y[rows], scores[:, rows])

            map_row_blocks(derive, n_rows, n_jobs)
        else:
            chances = odds[k] / total_odds
            gradients, hessians = chances - (y == k), loss.variances(chances)
        scale = 1.0
        if is_dispersed or own_dispersion:
            scale = measure(target, weights * gradients.take(seen), weights * hessians.take(seen))
        fitted = values[k], slopes[k], variances, moments[k], scores[k]
        by_row = gradients, hessians, by_fold, scale, loss.is_linear
        intercepts[k] += curves.sweep(codes, terms.starts, knots, *fitted, *by_row, *steps)
        if n_scores > 1:
            odds[k] = loss.odds(scores[k])

    rng = np.random.default_rng(0)
    for steps in islice(sweeps or repeat(_plain_sweep(len(terms))), n_sweeps):
        moments[:], before = 0, values.copy()
        # Half of the classes step side by side. Two that compete for the same rows overshoot if
        # they step together, so each sweep has other halves.
        for half in np.array_split(rng.permutation(n_scores), min(n_scores, 2)):
            step = partial(sweep, total_odds=odds.sum(axis=0), steps=steps)
            map_in_threads(step, half.tolist(), n_rows, n_jobs)
        variances = _prior_variances(moments.sum(axis=0))
        if np.all(np.abs(values - before) < _SETTLED):
            break
    scores -= start
    return FoldedFit(values[:, 0], intercepts, scores, folds, start[:, 0, 0])


def _plain_sweep(n_terms: int) -> Sweep:
    """Whole steps, from the last term to the first.

    So the indicator of missing values comes before its number. Those rows stand at the median, and
    the curve would otherwise grow a spike there.
    """
    return np.arange(n_terms, dtype=np.int64)[::-1].copy(), np.ones(n_terms)


def fair_sweeps(sources: NDArray[np.integer], cycles: NDArray[np.intp]) -> Iterator[Sweep]:
    """Sweeps in which correlated columns share their effects. `sources` has each term's column.

    The first steps are short, but for the terms in `cycles`, the parts of dates' calendars. Those
    must take the seasons whole, since what the time's own curve takes does not go on to later rows.
    """
    backwards, whole = _plain_sweep(len(sources))
    first = np.full(len(sources), _FIRST_SHARE)
    first[cycles] = 1
    yield backwards, first
    # In one fixed order, many correlated columns need hundreds of sweeps to settle (Lee and
    # Wright, 2019). A column's own terms keep their order.
    _, firsts, columns = np.unique(sources[backwards], return_index=True, return_inverse=True)
    rng = np.random.default_rng(0)
    while True:
        turns = rng.permutation(len(sources))[firsts[columns]]
        yield backwards[np.argsort(turns, kind="stable")], whole


def scaled_derivatives(
    target: Target, scores: Floats, weights: Floats, n_jobs: int | None = 1
) -> tuple[NDArray[np.float32], float]:
    """The weighted derivatives in the units in which the dispersion is 1, and that dispersion.

    They are (scores, rows, 4): a gradient, a Hessian, the gradient's square, and 1. Under a link
    the Hessian gets a floor, which keeps a surprising row from throwing a Newton step far.
    """
    gradients, hessians = np.empty((2, *scores.shape), np.float32)
    out = np.empty((*scores.shape, 4), np.float32)

    def derive(rows: slice) -> None:
        g, h = target.loss.derivatives(target.values[rows], scores[:, rows])
        if not target.loss.is_linear:
            h = np.maximum(h, np.abs(g) / 4) + 1e-6
        gradients[:, rows], hessians[:, rows] = weights[rows] * g, weights[rows] * h

    map_row_blocks(derive, len(target), n_jobs)
    scale = float(np.mean(list(map(partial(dispersion, target), gradients, hessians))))
    gradients /= scale
    clustering = design_effect(target.groups, gradients)

    def stack(rows: slice) -> None:
        g, h = gradients[:, rows], hessians[:, rows] / scale
        np.stack([g, h, clustering * g**2, np.ones_like(g)], 2, out=out[:, rows])

    map_row_blocks(stack, len(target), n_jobs)
    return out, scale


def dispersion(target: Target, gradients: Floats, hessians: Floats) -> float:
    """By how much the rows' weighted gradients vary more than their Hessians say.

    It is the noise of a number, and the cost of unequal weights and of rows that are alike.
    """
    ratio = float(np.sum(gradients**2) / (np.sum(hessians) + 1e-9))
    ratio *= design_effect(target.groups, gradients)
    return ratio + 1e-4 if target.loss.has_dispersion else max(ratio, 1.0)


def design_effect(groups: NDArray[np.intp] | None, residuals: Floats) -> float:
    """By what factor the groups inflate the variance of a sum of residuals (Kish, 1965).

    The rows are on the last axis. With several scores, it is the mean of their factors.
    """
    if groups is None:
        return 1.0
    by_score = np.atleast_2d(residuals)
    between = np.array([np.sum(np.bincount(groups, each) ** 2) for each in by_score])
    factors = between / (np.sum(by_score**2, axis=1) + 1e-30)
    return float(np.clip(factors, 1, _MOST_DESIGN_EFFECT).mean())


def make_monotonic(
    fit: FoldedFit, terms: Terms, codes: NDArray[np.uint16], signs: NDArray[np.int8]
) -> None:
    """Replace each curve that has a sign by the nearest one that obeys it, in every fold."""
    for term in np.flatnonzero(signs).tolist():
        values = fit.values[0, terms.starts[term] : terms.starts[term + 1]]
        places = codes[term] / curves.N_STEPS
        rows = np.bincount(np.round(places).astype(int), minlength=len(values)) + 1.0
        for fold, curve in enumerate(values.T):
            nearest = isotonic_regression(curve, weights=rows, increasing=signs[term] > 0).x
            fit.scores[0, :, fold] += np.interp(places, np.arange(len(curve)), nearest - curve)
            # So coarse that interpolation between two knots cannot round past either.
            curve[:] = np.round(nearest * 2**20) / 2**20


def _prior_variances(moments: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each part's sum of squares over its degrees of freedom, drawn towards that of all by one."""
    squares, df = moments[:, ::2], moments[:, 1::2]
    common = (squares.sum(axis=0) + 1e-3) / (df.sum(axis=0) + 0.1)
    return (squares + common) / (df + 1)
