"""Learn the distribution of a row's target, from the rows that the validation held out.

It is a two-part model (Duan et al., 1983). If many rows have one value, such as 0, an additive
model gives each row's chance of it. For the other rows, the absolute errors get an additive model
with a log link. The errors over those sizes are then cut into bins by the rows' positions, and each
bin's quantiles are shrunk towards those of all.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._additive.backfit import N_FOLDS, backfit
from .._additive.bins import Binned
from .._additive.model import AdditiveModel
from .._data.targets import Target, TargetScale
from .._data.weights import effective_rows
from .._losses import Binomial, Poisson
from .._model.errors import ErrorModel, Floats, with_predictions
from .._model.model import Model
from .additive import most_terms
from .bootstrap import relative
from .choice import Choice
from .rows import SEED, TrainingSet
from .sampling import draw_rows
from .trends import trend_scores

_MOST_ROWS = 8192  # more refine the sizes little, and cost time
_FLAT = 1e-3  # of the target's variance. More would also ignore faint predictions that are real.
_COMMON = 0.05  # of the rows. A rarer value moves no usual quantile.
_BINS = (8, 100)  # the most, and the fewest rows in one. More follow the shape, with more noise.
_PRIOR_ROWS = 2  # beyond a level in a bin. With fewer, the quantile of all bins counts for more.
# No row is given a position below this share of the others'. The few beyond it show too little that
# the common value is so unlikely there. A larger share blunts the clearest rows' quantiles.
_UNUSUAL = 0.1
_LEVELS = np.concatenate([[0], expit(np.linspace(-9, 9, 91)), [1]])  # dense in the tails


def fit_errors(
    model: Model, data: TrainingSet, choice: Choice, weights: Floats
) -> list[ErrorModel]:
    """A model for the weighted population and, if the `weights` differ, one given those."""
    scale, favoured = model.target_scale, model.favoured
    if not (scale and model.stacking and choice.held_out) or choice.scores is None:
        return []
    rows, scores = choice.held_out.rows, choice.scores[0] + np.float32(model.stacking.correction)
    shares = choice.held_out.factors
    if model.trends:
        scores += trend_scores(model.trends, data.table.take(rows), 1)[0].astype(np.float32)
    # A mistyped date stands at an end of the span, where its error would set the later rows' sizes.
    for each in model.trends:
        sound = ~each.span.are_mistyped(data.table.column(each.column))[rows]
        rows, scores, shares = rows[sound], scores[sound], shares[sound]
    # With more columns than rows, their curves would be noise, and a good part of a small model.
    features = data.encoding.curve_features()
    if len(favoured.chances):
        features = features[np.argsort(-favoured.chances[features], kind="stable")]
    features = np.sort(features[: min(len(rows), most_terms(_MOST_ROWS, 1))])

    def fit(counts: NDArray[np.float32], mean_exposure: float) -> ErrorModel:
        some, factors = draw_rows(counts, _MOST_ROWS)
        counted = _Rows(data, features, rows[some], relative(counts[some] * factors))
        errors = _fit_model(counted, scores[some], scale, mean_exposure)
        errors.shapes *= np.sqrt(choice.kept_loss)  # a forest errs less than a few validation trees
        return errors

    models = [fit(shares * data.weights[rows], 0.0)]
    if np.ptp(weights):  # given its exposure, each row counts once
        mean_exposure = float(np.mean(weights / weights.max()) * weights.max())
        models.append(fit(shares, mean_exposure))
    return models


@dataclass
class _Rows:
    """Some held-out rows, and the encoded features that the errors' models may use."""

    data: TrainingSet
    features: NDArray[np.intp]
    numbers: NDArray[np.int32]
    weights: NDArray[np.float32]

    def take(self, which: NDArray[np.bool_]) -> _Rows:
        return replace(self, numbers=self.numbers[which], weights=relative(self.weights[which]))


def _fit_model(
    rows: _Rows, scores: NDArray[np.float32], scale: TargetScale, mean_exposure: float
) -> ErrorModel:
    data, target = rows.data, rows.data.target.take(rows.numbers)
    y, matrix = target.values, data.matrix[rows.numbers][:, : len(data.encoding.sources)]
    exposures = data.weights[rows.numbers] if mean_exposure else np.ones(len(y))
    # Predictions that hardly vary are noise, and the whole forest's noise will be another.
    is_flat = np.var(target.loss.means(scores)) < _FLAT * np.var(y)
    matrix = with_predictions(matrix, scores * (not is_flat), exposures)

    # A mass lies at a bound or at zero, or else it is large enough to hold the median.
    values = np.array([scale.low, scale.high, 0, scale.centre])
    standard = scale.target(values).values
    at = int(np.argmax([rows.weights[y == each].sum() for each in standard]))
    is_common, positions, log_odds = y == standard[at], scores.astype(np.float64), None
    if rows.weights[is_common].sum() > _COMMON * len(y) and 1 < is_common.sum() < len(y):
        which = Target(is_common.astype(np.int32), Binomial(2), target.groups)
        log_odds, positions = _fit_additive(rows, matrix, which)
        scores, matrix, positions = (each[~is_common] for each in (scores, matrix, positions))
        rows, target = rows.take(~is_common), target.take(~is_common)

    ends = scale.standard(np.array([scale.low, scale.high]))
    errors = target.values - np.clip(target.loss.means(scores), *ends)
    sizes = np.abs(errors) / (np.average(np.abs(errors), weights=rows.weights) + 1e-12) + 1e-3
    sized = Target(sizes.astype(np.float32), Poisson(), target.groups)
    log_sizes, logs = _fit_additive(rows, matrix, sized)
    is_below, common = target.values < standard[at], float(values[at])
    middles, below, shapes = _shapes(errors / np.exp(logs), rows.weights, positions, is_below)
    return ErrorModel(log_sizes, log_odds, common, middles, below, _LEVELS, shapes, mean_exposure)


def _fit_additive(
    rows: _Rows, matrix: NDArray[np.float32], target: Target
) -> tuple[AdditiveModel, Floats]:
    """The model, and its out-of-fold scores."""
    data, width = rows.data, matrix.shape[1]
    features = np.append(rows.features, [width - 2, width - 1])  # last, and so fitted first
    binned = Binned.of(data.encoding, data.table.take(rows.numbers), matrix, features)
    folds = target.folds(N_FOLDS, np.random.default_rng([SEED, 3]))
    fit = backfit(binned.terms, binned.codes, target, rows.weights, folds)
    model = AdditiveModel(binned.terms, fit.mean_values(), fit.intercepts + fit.start)
    return model, fit.out_of_fold()[0].astype(np.float64)


def _shapes(
    errors: Floats, weights: NDArray[np.float32], positions: Floats, is_below: NDArray[np.bool_]
) -> tuple[Floats, ...]:
    """Each bin's middle position, its share of rows that are `is_below`, and its quantiles."""
    n_bins = int(np.clip(effective_rows(weights) // _BINS[1], 1, _BINS[0]))
    cuts = np.quantile(
        positions, np.arange(n_bins) / n_bins, method="inverted_cdf", weights=weights
    )
    numbers = np.searchsorted(np.unique(cuts), positions, "right") - 1
    bins = [numbers == at for at in np.unique(numbers)]
    pooled, shapes = _quantiles(errors, weights), []
    for members in bins:
        beyond = effective_rows(weights[members]) * np.minimum(_LEVELS, 1 - _LEVELS)
        own = _quantiles(errors[members], weights[members])
        shapes.append(np.sort(pooled + (own - pooled) * beyond / (beyond + _PRIOR_ROWS)))
    middles = [np.median(positions[members]) for members in bins]
    below = [np.average(is_below[members], weights=weights[members]) for members in bins]
    lowest = min(np.quantile(positions, _UNUSUAL), middles[0] - 1e-6)  # it is like the first bin
    found = [lowest, *middles], [below[0], *below], [shapes[0], *shapes]
    return tuple(np.array(each, np.float64) for each in found)


def _quantiles(errors: Floats, weights: NDArray[np.float32]) -> Floats:
    """By Weibull's rule: of n equal errors, the k-th is the quantile k / (n + 1) of a new one."""
    order, n = np.argsort(errors), effective_rows(weights)
    shares = weights[order] / weights.sum(dtype=float)
    return np.interp(_LEVELS, (n * (np.cumsum(shares) - shares / 2) + 0.5) / (n + 1), errors[order])
