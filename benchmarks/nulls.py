"""Tables with no interaction on the scale that made them, for counting false alarms."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

from crf.inspection import interaction_scores


def correlated(rng: Generator, n_rows: int, n_columns: int, rho: float) -> Any:
    """Normal columns, whose correlation is rho to the power of their distance."""
    distance = np.abs(np.subtract.outer(range(n_columns), range(n_columns)))
    return rng.normal(size=(n_rows, n_columns)) @ np.linalg.cholesky(rho**distance).T


def _coin(rng: Generator, log_odds: Any) -> Any:
    return rng.logistic(size=len(log_odds)) < log_odds


def noise(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    return rng.normal(size=(n_rows, n_columns)), rng.integers(2, size=n_rows)


def nonlinear(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.8)
    a, b, c, d, e = X.T[:5]
    return X, _coin(
        rng, 2 * np.sin(2 * a) + 1.5 * (b**2 - 1) + 3 * (c > 0.3) - 2 * np.abs(d) + 2 * e
    )


def minority(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.5)
    return X, _coin(rng, X[:, 0] + np.abs(X[:, 1]) - 4.55)


def three_classes(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.5)
    a, b, c, d = X.T[:4]
    logits = np.column_stack([2 * a + b**2 - 1, 2 * np.sin(2 * c) - a, 2 * d])
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def mixed(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.6)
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
    X = correlated(rng, n_rows, n_columns, 0.5)
    spread = np.exp(X[:, 0] / 2) * (0.3 + np.abs(X[:, 1] * X[:, 2]))
    return X, X[:, 0] + X[:, 1] ** 2 + np.sin(2 * X[:, 3]) + spread * rng.normal(size=n_rows)


def heavy_tails(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.5)
    return X, X[:, 0] + np.abs(X[:, 1]) + rng.standard_t(2.5, n_rows)


def skewed(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.5)
    return X, X[:, 0] + (1 + (X[:, 1] > 0)) * (rng.lognormal(size=n_rows) - np.exp(0.5))


def repeated_rows(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, dict[str, Any]]:
    """People with 8 rows each; 300 at 2,000 rows. Half of the columns are the person's own."""
    people = np.repeat(np.arange(n_rows * 3 // 20), 8)
    X = correlated(rng, len(people), n_columns, 0.3)
    X[:, ::2] = X[people * 8, ::2]
    X[:, 2] = X[:, 2] > 0.5
    own = 1.5 * rng.normal(size=people[-1] + 1)[people]
    return X, _coin(rng, own + 0.5 * (X[:, 0] + X[:, 1] + X[:, 2])), {"groups": people}


def unequal_weights(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, dict[str, Any]]:
    X = correlated(rng, n_rows, n_columns, 0.5)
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
    X = correlated(rng, n_rows, n_columns, 0.8)
    y = _coin(rng, 2 * X[:, 2] + X[:, 6])
    X[rng.random(n_rows) < 0.2, 2] = np.nan
    return X, y


def missing_curved_cause(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.8)
    y = 3 * X[:, 2] ** 2 + rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.3, 2] = np.nan
    return X, y


def ordered_classes(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.6)
    hidden = 2 * X[:, 0] + X[:, 1] ** 2 + np.sin(2 * X[:, 2]) + rng.logistic(size=n_rows)
    codes = np.digitize(hidden, [-1, 0, 2, 3])
    return X, pd.Series(pd.Categorical.from_codes(codes, list("edcba"), ordered=True))


def _factorial(levels: list[int], copies: int) -> pd.DataFrame:
    codes = np.indices(levels).reshape(len(levels), -1).T.repeat(copies, axis=0)
    return pd.DataFrame(np.array(list("abcdefgh"))[codes]).add_prefix("x")


def _level_effects(rng: Generator, X: pd.DataFrame) -> Any:
    return sum(rng.normal(size=8)[pd.factorize(X[name])[0]] for name in X)


def small_factorial(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """2 x 3 x 4 with two rows in each cell, whatever size is asked for."""
    X = _factorial([2, 3, 4], 2)
    return X, _level_effects(rng, X) + rng.normal(size=len(X))


def ragged_factorial(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """60 rows in uneven cells, whose noise differs by level."""
    X = _factorial([2, 3, 4], 10).sample(60, random_state=rng)
    return X, _level_effects(rng, X) + np.where(X["x1"] == "a", 3, 1) * rng.normal(size=60)


def frequencies(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, dict[str, Any]]:
    """One row for each cell and class, with its count."""
    X = _factorial([2, 3, 6], 1)
    sizes = rng.poisson(n_rows / len(X), len(X))
    ones = rng.binomial(sizes, expit(_level_effects(rng, X) / 2))
    counts = {"frequency": np.r_[ones, sizes - ones]}
    return pd.concat([X, X], ignore_index=True), np.repeat([1, 0], len(X)), counts


def counts(
    rng: Generator, n_rows: int, n_columns: int, shape: float = 1e9
) -> tuple[Any, Any, dict[str, Any]]:
    """Causes that multiply, over unequal times."""
    X, times = correlated(rng, n_rows, n_columns, 0.5), rng.uniform(0.1, 3, n_rows)
    X[:, 2] = X[:, 2] > 0
    means = times * np.exp(0.6 * X[:, 0] + 0.4 * np.abs(X[:, 1]) + X[:, 2] - 1)
    return X, rng.poisson(means * rng.gamma(shape, 1 / shape, n_rows)), {"exposure": times}


def overdispersed(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, dict[str, Any]]:
    return counts(rng, n_rows, n_columns, 1.0)


def shortlisted(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """Too many pairs for each to get the full test."""
    return nonlinear(rng, n_rows, 50)


def people(rng: Generator, n_rows: int, n_columns: int, size: int = 8) -> tuple[Any, Any, Any]:
    """300 people with 8 rows each, whatever rows are asked for. All columns are a person's own."""
    groups = np.arange(2400) // size
    X, own = rng.normal(size=(2400, n_columns))[groups], rng.normal(size=2400)[groups]
    return X, X[:, 0] + 1.5 * own + rng.normal(size=2400), {"groups": groups}


def people_in_classes(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, Any]:
    X, y, options = people(rng, n_rows, n_columns)
    return X, y > 0, options


def sites(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, Any]:
    """40 sites of 60 rows. The last column varies within them, and its slope between them."""
    X, y, options = people(rng, n_rows, n_columns, 60)
    X[:, -1] = rng.normal(size=len(y))
    return X, y + X[:, -1] * rng.normal(size=40)[options["groups"]], options


def autoregressive(rng: Generator, n_rows: int, n_columns: int, rho: float = 0.9) -> Any:
    shocks = np.sqrt(1 - rho**2) * rng.normal(size=(n_rows + 100, n_columns))
    return lfilter([1], [1, -rho], shocks, axis=0)[100:]


def series(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """2,000 rows in time order, whose six columns and noise all change slowly."""
    X = autoregressive(rng, 2000, 7)
    return X[:, :6], X[:, 0] + X[:, 6]


def series_in_classes(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X, y = series(rng, n_rows, n_columns)
    return X, y > 0


def rare_events(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, Any]:
    """200 rows of three factors. Many cells expect next to no events."""
    X, times = pd.DataFrame(rng.choice(list("abcdef"), (200, 3))), rng.lognormal(0, 2, 200)
    return X, rng.poisson(0.05 * times), {"exposure": times}


def multiplied_counts(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = rng.normal(size=(n_rows, n_columns))
    return X, rng.poisson(np.exp(2 + 0.6 * X[:, 0] + 0.5 * X[:, 1]))


def multiplied_amounts(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X = correlated(rng, n_rows, n_columns, 0.3)
    return X, 0.01 * np.exp(0.6 * X[:, 0] + 0.5 * X[:, 1] + 0.5 * rng.normal(size=n_rows))


def rating(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, Any]:
    """5,000 ratings from 1 to 5, taken as classes."""
    X = rng.normal(size=(5000, n_columns))
    hidden = 2 * X[:, 0] + 1.5 * X[:, 1] + rng.logistic(size=5000)
    return X, 1 + np.digitize(hidden, [-2, -1, 0, 1]), {"task": "classification"}


def rating_as_a_number(rng: Generator, n_rows: int, n_columns: int) -> tuple[Any, Any, Any]:
    return *rating(rng, n_rows, n_columns)[:2], {"task": "regression"}


_MAKERS: list[Any] = [noise, nonlinear, minority, three_classes, mixed]
_MAKERS += [unequal_variance, heavy_tails, skewed]
_MAKERS += [repeated_rows, unequal_weights, many_categories, missing_cause]
_MAKERS += [missing_curved_cause, ordered_classes]
_MAKERS += [small_factorial, ragged_factorial, frequencies, counts, overdispersed, shortlisted]
_MAKERS += [people, people_in_classes, sites, series, series_in_classes, rare_events]
#: These add up on another scale than their own, so `explained_by` must clear their pairs.
ON_ANOTHER_SCALE: list[Any] = [multiplied_counts, multiplied_amounts, rating, rating_as_a_number]
NULLS = {make.__name__: make for make in _MAKERS + ON_ANOTHER_SCALE}


def null_scores(name: str, seed: Any, n_rows: int, n_columns: int) -> pd.DataFrame:
    X, y, *options = NULLS[name](np.random.default_rng(seed), n_rows, n_columns)
    return interaction_scores(X, y, **(options[0] if options else {}))


def raises_alarm(scores: pd.DataFrame) -> bool:
    """Whether some pair is significant, with nothing to explain it."""
    return bool(np.any((scores["p_adjusted"] < 0.05) & scores["explained_by"].isna()))
