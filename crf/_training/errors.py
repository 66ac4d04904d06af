"""Learn the distribution of a row's target, from the rows that the validation held out.

It is a two-part model (Duan et al., 1983). If many rows have one value, such as 0, an additive
model gives each row's chance of it. For the other rows, the absolute errors get an additive model
with a log link. The errors over those sizes are then cut into bins by the rows' positions, and each
bin's quantiles are shrunk towards those of all.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._additive.backfit import N_FOLDS, SWEEPS, FoldedFit, backfit, is_affordable
from .._additive.bins import Binned
from .._additive.model import AdditiveModel
from .._data.targets import Target, TargetScale
from .._losses import Binomial, Poisson
from .._model.errors import ErrorModel, Floats, with_predictions
from .choice import Choice
from .rows import SEED, TrainingSet

_SWEEPS = 4  # sizes need less care than the prediction, and must cost little beside it
_MOST_ROWS = 8192  # more refine the sizes little, and cost time
_AS_GOOD = 1.02  # times the model's loss; a worse additive part would overstate the errors
_COMMON = 0.05  # of the rows. A rarer value moves no usual quantile.
_BINS = (8, 100)  # the most, and the fewest rows in one. More follow the shape, with more noise.
_PRIOR_ROWS = 2  # beyond a level in a bin. With fewer, the quantile of all bins counts for more.
# No row is given a position below this share of the others'. The few beyond it show too little that
# the common value is so unlikely there. A larger share blunts the clearest rows' quantiles.
_UNUSUAL = 0.1
_LEVELS = np.concatenate([[0], expit(np.linspace(-9, 9, 91)), [1]])  # dense in the tails


def fit_errors(
    data: TrainingSet,
    choice: Choice,
    fit: FoldedFit | None,
    scale: TargetScale | None,
    weights: Floats,
) -> list[ErrorModel]:
    """A model for rows like the training rows and, if their `weights` differ, one given those."""
    if scale is None or choice.rows is None or choice.scores is None:
        return []
    rows, scores = choice.rows, choice.scores[0]
    if fit:  # its scores are out of fold for every row, which fills the tails of a noisy table
        held_out, additive = data.target.take(rows), fit.out_of_fold()[:, 0] + fit.start
        losses = [held_out.loss.losses(held_out.values, s[None]) for s in (additive[rows], scores)]
        if losses[0].sum() <= _AS_GOOD * losses[1].sum():
            # Each gets the model's score of the same rank, since the two may differ near a bound.
            ranked = np.sort(additive[rows])
            additive += np.interp(additive, ranked, np.sort(scores) - ranked)
            additive[rows] = scores
            rows, scores = np.arange(len(additive), dtype=np.int32), additive
    some = np.random.default_rng([SEED, 3]).permutation(len(rows))[:_MOST_ROWS]
    units = [0.0, float(weights.mean())] if np.ptp(weights) else [0.0]
    models = [_fit_model(data, rows[some], scores[some], scale, unit) for unit in units]
    for each in models:  # a forest errs less than a few validation trees
        each.shapes *= np.sqrt(choice.kept_loss)
    return models


def _fit_model(
    data: TrainingSet,
    rows: NDArray[np.int32],
    scores: NDArray[np.float32],
    scale: TargetScale,
    mean_exposure: float,
) -> ErrorModel:
    target, y = data.target.take(rows), data.target.values[rows]
    exposures = data.weights[rows] if mean_exposure else np.ones(len(rows))
    matrix = with_predictions(data.matrix[rows, : len(data.encoding.sources)], scores, exposures)

    # A mass lies at a bound or at zero, or else it is large enough to hold the median.
    values = np.array([scale.low, scale.high, 0, scale.centre])
    standard = scale.target(values).values
    at = int(np.argmax([np.sum(y == each) for each in standard]))
    is_common, positions, log_odds = y == standard[at], scores.astype(np.float64), None
    if is_common.sum() > max(_COMMON * len(y), 1) and not is_common.all():
        which = Target(is_common.astype(np.int32), Binomial(2), target.groups)
        log_odds, positions = _fit_additive(data, rows, matrix, which, SWEEPS)
        rows, scores, matrix, positions = (a[~is_common] for a in (rows, scores, matrix, positions))
        target = target.take(~is_common)

    ends = scale.standard(np.array([scale.low, scale.high]))
    errors = target.values - np.clip(target.loss.means(scores), *ends)
    sizes = np.abs(errors) / (np.abs(errors).mean() + 1e-12) + 1e-3
    sized = Target(sizes.astype(np.float32), Poisson(), target.groups)
    log_sizes, logs = _fit_additive(data, rows, matrix, sized, _SWEEPS)
    middles, below, shapes = _shapes(errors / np.exp(logs), positions, target.values < standard[at])
    common = float(values[at])
    return ErrorModel(log_sizes, log_odds, common, middles, below, _LEVELS, shapes, mean_exposure)


def _fit_additive(
    data: TrainingSet,
    rows: NDArray[np.int32],
    matrix: NDArray[np.float32],
    target: Target,
    n_sweeps: int,
) -> tuple[AdditiveModel, Floats]:
    """The model, and its out-of-fold scores. Each row counts once, whatever its weight."""
    features, width = data.encoding.curve_features(), matrix.shape[1]
    # With more columns than rows, their curves would be noise, and a good part of a small model.
    if len(features) > len(rows) or not is_affordable(len(features), target):
        features = features[:0]
    features = np.append(features, [width - 2, width - 1])  # last, so that they are fitted first
    binned = Binned.of(data.encoding, data.table.take(rows), matrix, features)
    folds = target.folds(N_FOLDS, np.random.default_rng([SEED, 3]))
    fit = backfit(binned.terms, binned.codes, target, np.ones(len(rows), "f4"), folds, n_sweeps)
    model = AdditiveModel(binned.terms, fit.mean_values(), fit.intercepts + fit.start)
    return model, fit.out_of_fold()[:, 0].astype(np.float64) + fit.start


def _shapes(errors: Floats, positions: Floats, is_below: NDArray[np.bool_]) -> tuple[Floats, ...]:
    """Each bin's middle position, its share of rows that are `is_below`, and its quantiles."""
    n_bins = int(np.clip(len(errors) // _BINS[1], 1, _BINS[0]))
    edges = np.unique(np.quantile(positions, np.arange(n_bins) / n_bins, method="lower"))
    numbers = np.searchsorted(edges, positions, "right") - 1
    bins = [numbers == at for at in range(len(edges))]
    # By Weibull's rule, the k-th of n errors is the quantile k / (n + 1) of a new one.
    pooled, shapes = np.quantile(errors, _LEVELS, method="weibull"), []
    for members in bins:
        beyond = members.sum() * np.minimum(_LEVELS, 1 - _LEVELS)
        own = np.quantile(errors[members], _LEVELS, method="weibull")
        shapes.append(np.sort(pooled + (own - pooled) * beyond / (beyond + _PRIOR_ROWS)))
    middles = [np.median(positions[members]) for members in bins]
    below = [is_below[members].mean() for members in bins]
    lowest = min(np.quantile(positions, _UNUSUAL), middles[0] - 1e-6)  # it is like the first bin
    found = [lowest, *middles], [below[0], *below], [shapes[0], *shapes]
    return tuple(map(np.array, found))
