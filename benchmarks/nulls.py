"""Tables with no interaction in the log-odds or the mean, for counting false alarms."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from crf.inspection import interaction_scores


def _correlated(rng: Generator, n_rows: int, n_columns: int, rho: float) -> Any:
    """Normal columns, whose correlation is rho to the power of their distance."""
    distance = np.abs(np.subtract.outer(range(n_columns), range(n_columns)))
    return rng.normal(size=(n_rows, n_columns)) @ np.linalg.cholesky(rho**distance).T


def _coin(rng: Generator, log_odds: Any) -> Any:
    return rng.logistic(size=len(log_odds)) < log_odds


def noise(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    return rng.normal(size=(n_rows, n_columns)), rng.integers(2, size=n_rows)


def nonlinear(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.8)
    a, b, c, d, e = X.T[:5]
    return X, _coin(
        rng, 2 * np.sin(2 * a) + 1.5 * (b**2 - 1) + 3 * (c > 0.3) - 2 * np.abs(d) + 2 * e
    )


def minority(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.5)
    return X, _coin(rng, X[:, 0] + np.abs(X[:, 1]) - 4.55)


def three_classes(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.5)
    a, b, c, d = X.T[:4]
    logits = np.column_stack([2 * a + b**2 - 1, 2 * np.sin(2 * c) - a, 2 * d])
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def mixed(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.6)
    level = np.digitize(X[:, 0], [-1.5, -0.8, -0.2, 0.3, 1, 2])
    count, gap = rng.poisson(np.exp(X[:, 2] / 2)), rng.random(n_rows) < 0.2
    frame = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(
            x0=np.array(list("abcdefg"))[level],
            x1=X[:, 1] > 0.8,
            x2=count,
            x3=np.where(gap, np.nan, X[:, 3]),
            x4=np.exp(2 * X[:, 4]),
        )
    )
    effects = rng.normal(size=7)[level] + 1.5 * frame["x1"] + 0.5 * count + X[:, 4]
    return frame, _coin(rng, effects + np.where(gap, 1, X[:, 3]) - 1)


def unequal_variance(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.5)
    spread = np.exp(X[:, 0] / 2) * (0.3 + np.abs(X[:, 1] * X[:, 2]))
    return X, X[:, 0] + X[:, 1] ** 2 + np.sin(2 * X[:, 3]) + spread * rng.normal(size=n_rows)


def heavy_tails(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.5)
    return X, X[:, 0] + np.abs(X[:, 1]) + rng.standard_t(2.5, n_rows)


def skewed(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.5)
    return X, X[:, 0] + (1 + (X[:, 1] > 0)) * (rng.lognormal(size=n_rows) - np.exp(0.5))


def repeated_rows(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, dict[str, Any]]:
    """People with 8 rows each; 300 at 2,000 rows. Half of the columns are the person's own."""
    people = np.repeat(np.arange(n_rows * 3 // 20), 8)
    X = _correlated(rng, len(people), n_columns, 0.3)
    X[:, ::2] = X[people * 8, ::2]
    X[:, 2] = X[:, 2] > 0.5
    own = 1.5 * rng.normal(size=people[-1] + 1)[people]
    return X, _coin(rng, own + 0.5 * (X[:, 0] + X[:, 1] + X[:, 2])), {"groups": people}


def unequal_weights(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, dict[str, Any]]:
    X = _correlated(rng, n_rows, n_columns, 0.5)
    weights = np.exp(0.5 * X[:, 0] + 0.8 * rng.normal(size=n_rows))
    return X, _coin(rng, X[:, 0] + np.abs(X[:, 1]) - 1), {"sample_weight": weights}


def many_categories(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """80 categories drive the label and two other columns."""
    level, (a, b) = rng.integers(80, size=n_rows), rng.normal(size=(2, 80))
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 1:3] += 2 * np.column_stack([a, b])[level]
    frame = pd.DataFrame(X).add_prefix("x").assign(x0=[f"c{each}" for each in level])
    return frame, _coin(rng, (a * b + a + rng.normal(size=80))[level])


def missing_cause(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = _correlated(rng, n_rows, n_columns, 0.8)
    y = _coin(rng, 2 * X[:, 2] + X[:, 6])
    X[rng.random(n_rows) < 0.2, 2] = np.nan
    return X, y


_MAKERS = [noise, nonlinear, minority, three_classes, mixed, unequal_variance, heavy_tails, skewed]
_MAKERS += [repeated_rows, unequal_weights, many_categories, missing_cause]
NULLS = {make.__name__: make for make in _MAKERS}


def null_scores(name: str, seed: Any, n_rows: int, n_columns: int) -> pd.DataFrame:
    X, y, *options = NULLS[name](np.random.default_rng(seed), n_rows, n_columns)
    return interaction_scores(X, y, **(options[0] if options else {}))
