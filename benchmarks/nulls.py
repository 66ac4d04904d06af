"""Tables with no interaction on the log-odds scale, for counting false alarms."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator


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


NULLS = {make.__name__: make for make in (noise, nonlinear, minority, three_classes, mixed)}
