"""Learn how large a row's error is likely to be, from the rows that the validation held out.

The absolute errors get an additive model of their own, with a log link and with the prediction as
one more column. The errors over their expected sizes then make one distribution for all rows.
"""

from __future__ import annotations

import numpy as np

from .._additive.backfit import N_FOLDS, backfit, is_affordable
from .._additive.bins import Binned
from .._additive.model import AdditiveModel
from .._data.targets import Target
from .._losses import Poisson
from .._model.errors import LEVELS, ErrorModel, with_scores
from .choice import Choice
from .rows import SEED, TrainingSet

_SWEEPS = 4  # sizes need less care than the prediction, and must cost little beside it
_MOST_ROWS = 8192  # more refine the sizes little, and cost time


def fit_errors(data: TrainingSet, choice: Choice) -> ErrorModel | None:
    """None for classes, and if no rows were held out."""
    if data.target.n_classes or choice.rows is None or choice.scores is None:
        return None
    rng, encoding = np.random.default_rng([SEED, 3]), data.encoding
    some = rng.permutation(len(choice.rows))[:_MOST_ROWS]
    rows, scores, y = choice.rows[some], choice.scores[0, some], data.target.values
    held_out, weights = data.target.take(rows), data.weights[rows]
    errors = held_out.values - np.clip(held_out.loss.means(scores), y.min(), y.max())
    unit = np.average(np.abs(errors), weights=weights) + 1e-12
    sizes = Target((np.abs(errors) / unit + 1e-3).astype(np.float32), Poisson(), held_out.groups)

    width, features = len(encoding.sources), encoding.curve_features()
    # With more columns than rows, their curves would be noise, and a good part of a small model.
    if len(features) > len(rows) or not is_affordable(len(features), sizes):
        features = features[:0]
    matrix = with_scores(data.matrix[rows, :width], scores[:, None])
    binned = Binned.of(encoding, data.table.take(rows), matrix, np.append(width, features))
    fit = backfit(binned.terms, binned.codes, sizes, weights, sizes.folds(N_FOLDS, rng), _SWEEPS)

    standard = errors / np.exp(fit.out_of_fold()[:, 0].astype(np.float64))
    order = np.argsort(standard, kind="stable")
    # The k-th of n errors is the quantile k / (n + 1) of a new one.
    levels = np.cumsum(weights[order], dtype=np.float64) / (weights.sum() + weights.mean())
    shape = np.maximum.accumulate(np.interp(LEVELS, levels, standard[order]))
    return ErrorModel(AdditiveModel(binned.terms, fit.mean_values(), fit.intercepts), shape)
