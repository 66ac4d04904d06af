"""Learn how large a row's error is likely to be, from the rows that the pilots held out."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._data.targets import Target
from .._losses import Poisson
from .._main_effects.effects import MainEffects
from .._main_effects.fit import N_FOLDS, backfit, is_affordable
from .._main_effects.terms import Terms
from .._model.errors import LEVELS, ErrorModel, with_scores
from .problem import Problem

_SWEEPS = 4  # sizes need less care than the prediction, and must cost little beside it
_MOST_ROWS = 8192  # more refine the sizes little, and cost time


def fit_errors(
    problem: Problem, rows: NDArray[np.int32], scores: NDArray[np.float32]
) -> ErrorModel:
    """`scores` are those of the `rows`, from a model that did not see them."""
    rng, encoding = np.random.default_rng([problem.seed, 3]), problem.encoding
    some = rng.permutation(len(rows))[:_MOST_ROWS]
    rows, scores, y = rows[some], scores[some], problem.target.values
    scored, weights = problem.target.take(rows), problem.weights[rows]
    errors = scored.values - np.clip(scored.loss.means(scores), y.min(), y.max())
    unit = np.average(np.abs(errors), weights=weights) + 1e-12
    sizes = Target((np.abs(errors) / unit + 1e-3).astype(np.float32), Poisson(), scored.units)

    width = len(encoding.owners)
    matrix = with_scores(problem.sample.matrix[rows, :width], scores[:, None])
    columns = encoding.curve_columns()
    # With more columns than rows, their curves would be noise, and a good part of a small model.
    columns = columns[
        : None if len(columns) <= len(rows) and is_affordable(len(columns), sizes) else 0
    ]
    terms = Terms.learn(encoding, matrix, columns=np.append(width, columns))
    codes = terms.codes(encoding, problem.table.take(rows), matrix)
    fit = backfit(terms, codes, sizes, weights, sizes.folds(N_FOLDS, rng), _SWEEPS)

    standard = errors / np.exp(fit.unseen()[:, 0].astype(np.float64))
    order = np.argsort(standard, kind="stable")
    # The k-th of n errors is the quantile k / (n + 1) of a new one.
    levels = np.cumsum(weights[order], dtype=np.float64) / (weights.sum() + weights.mean())
    shape = np.maximum.accumulate(np.interp(LEVELS, levels, standard[order]))
    return ErrorModel(MainEffects(terms, fit.mean_values(), fit.intercepts), shape)
