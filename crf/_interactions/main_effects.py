"""Fit the model with no interactions: log-odds that are a sum of one function per column."""

from __future__ import annotations

import warnings
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .features import Features

_ROUNDS = 6
_MOST_TERMS = 600
_CACHED_CELLS = 2**24
_NEWTON_LIMIT = 400  # coefficients; with more, factorising the Hessian costs more than it saves
_LINE_PRIOR = 10.0  # prior standard deviation of a slope, in log-odds; a bend's is 1


def additive_probabilities(
    features: Features, bins: NDArray[np.int8], y: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Class probabilities of a multinomial additive model, built up by score tests.

    A column enters as a line or with its whole basis, once the residuals call for it. So noise
    columns cost nothing, and real effects need hardly any shrinking, which would leave a
    remainder that looks like interaction.
    """
    observed = np.eye(y.max() + 1)[y]
    fitted = np.tile(observed.mean(axis=0), (len(y), 1))
    cached = min(features.n_columns, _CACHED_CELLS // (24 * len(y)))

    @lru_cache(maxsize=cached if cached == features.n_columns else 0)
    def basis(column: int) -> NDArray[np.float64]:
        return features.basis(column, bins[column])

    level = min(0.05, 2 / features.n_columns)
    room = min(_MOST_TERMS, len(y) // 4)
    chosen: dict[int, NDArray[np.float64]] = {}
    for _ in range(_ROUNDS):
        wishes = []
        residuals = _whiten(observed - fitted)
        for column in range(features.n_columns):
            terms, n_used = basis(column), len(chosen.get(column, ()))
            gains = np.sum((terms @ residuals) ** 2, axis=1)
            for size in {1, len(terms)} if len(terms) else ():
                if size > n_used:
                    df = (size - n_used) * residuals.shape[1]
                    wishes.append((gains[n_used:size].sum() - chdtri(df, level), column, size))
        wishes = sorted((wish for wish in wishes if wish[0] > 0), reverse=True)

        before = room
        for surplus, column, size in wishes:
            extra = size - len(chosen.get(column, ()))
            # Weak wishes wait a round: a stronger, correlated column may explain them.
            if 0 < extra <= room and (surplus >= wishes[0][0] / 20 or wishes[0][0] < 50):
                chosen[column] = basis(column)[:size]
                room -= extra
        if room == before:
            break
        fitted = _fit(list(chosen.values()), y)
    return fitted


def _whiten(residuals: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale so that the squared product with a unit-variance term is about chi-square."""
    return np.linalg.qr(residuals[:, 1:])[0]


def _fit(bases: list[NDArray[np.float64]], y: NDArray[np.intp]) -> NDArray[np.float64]:
    design = np.vstack(bases).T
    design[:, np.cumsum([0, *map(len, bases[:-1])])] *= _LINE_PRIOR
    small = design.shape[1] * y.max() <= _NEWTON_LIMIT
    model = LogisticRegression(solver="newton-cholesky" if small else "newton-cg", max_iter=30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # separable classes never settle
        return model.fit(design, y).predict_proba(design)
