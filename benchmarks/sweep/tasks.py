"""Random tables whose truth is known. A task is drawn from its seed alone.

The peers' losses in `peers.csv` belong to these very tables. After any change here, delete it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import ndtr, softmax

N_NEW_ROWS = 3000
_MOST_CELLS = 1_500_000


@dataclass
class Task:
    about: dict[str, Any]
    X: Any
    y: Any
    originals: Any  # for each row, the number of the row that it copies
    X_new: Any
    truth: Any  # of the new rows: their means, or their chances as (rows, classes)

    @property
    def has_classes(self) -> bool:
        return self.truth.ndim == 2

    def loss(self, guess: Any) -> float:
        """The mean squared distance from the truth, or the Kullback-Leibler divergence."""
        if not self.has_classes:
            return float(np.mean((guess - self.truth) ** 2))
        guess = np.maximum(guess, 1e-4)  # a forest's exact zero would cost without bound
        ratios = (self.truth + 1e-300) * guess.sum(axis=1, keepdims=True) / guess
        return float(np.mean(np.sum(self.truth * np.log(ratios), axis=1)))

    def loss_of(self, model: Any, X_new: Any) -> float:
        if not self.has_classes:
            return self.loss(model.predict(X_new))
        chances = np.zeros(self.truth.shape)
        chances[:, model.classes_] = model.predict_proba(X_new)
        return self.loss(chances)


def draw_classes(rng: Generator, chances: Any) -> Any:
    return (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


# A signal takes the columns in standard units, and gives some sources of shape (rows, parts).
# Each score of the target is a random blend of those parts.


def _some(rng: Generator, Z: Any, count: int) -> Any:
    """So many random columns. They are distinct as far as the table allows."""
    return Z[:, np.resize(rng.permutation(Z.shape[1]), count)]


def _linear(rng: Generator, Z: Any) -> Any:
    return _some(rng, Z, min(round(_log_uniform(rng, 5, 300)), Z.shape[1]))


def _curves(rng: Generator, Z: Any) -> Any:
    shapes = [lambda x: np.sin(2 * x), np.abs, np.sign, np.tanh, lambda x: np.exp(-x * x)]
    columns = _some(rng, Z, min(8, Z.shape[1])).T
    return np.column_stack([shapes[rng.integers(5)](x - rng.normal(0, 0.5)) for x in columns])


def _products(rng: Generator, Z: Any) -> Any:
    columns = _some(rng, Z, 8).clip(-4, 4)
    return np.column_stack([columns[:, ::2] * columns[:, 1::2], columns[:, :2] / 2])


def _rules(rng: Generator, Z: Any) -> Any:
    def rule() -> Any:
        columns = _some(rng, Z, 3) * rng.choice([-1, 1], 3)
        cuts = np.array([np.quantile(x, rng.uniform(0.25, 0.7)) for x in columns.T])
        cuts = np.minimum(cuts, columns.max(axis=0) - 1e-9)  # a yes-or-no column may tie there
        return np.all(columns > cuts, axis=1)

    return np.column_stack([rule() for _ in range(6)]).astype(float)


def _slopes(rng: Generator, Z: Any) -> Any:
    columns = _some(rng, Z, min(6, Z.shape[1]))
    switch, others = columns[:, :1], columns[:, 1:]
    levels = np.searchsorted(np.quantile(switch, [0.25, 0.5, 0.75]), switch[:, 0])
    levels += switch[:, 0] == switch.max()  # parts the two values of a yes-or-no column
    return others * rng.normal(size=(5, others.shape[1]))[levels]


def _network(rng: Generator, Z: Any) -> Any:
    columns = _some(rng, Z, min(10, Z.shape[1]))
    weights = rng.normal(size=(columns.shape[1], 8)) * 1.5 / np.sqrt(columns.shape[1])
    return np.tanh(columns @ weights + rng.normal(0, 0.5, 8))


SIGNALS: dict[str, Callable[[Generator, Any], Any]] = {
    "linear": _linear,
    "curves": _curves,
    "products": _products,
    "rules": _rules,
    "slopes": _slopes,
    "network": _network,
}


def _column(rng: Generator, normal: Any, kind: str) -> tuple[Any, Any]:
    """A column as the models get it, and as the signal takes it."""
    if kind == "mixed":
        kind = rng.choice(["normal", "skewed", "yes-no", "text"], p=[0.4, 0.2, 0.2, 0.2])
    if kind == "text":
        n_levels = round(_log_uniform(rng, 3, 120))
        codes = rng.permutation(n_levels)[(ndtr(normal) ** 1.5 * n_levels).astype(int) % n_levels]
        names = [f"level {level}" for level in range(n_levels)]
        return pd.Categorical.from_codes(codes, names), rng.normal(size=n_levels)[codes]
    if kind == "skewed":  # the signal is as often of the logarithm as of the value
        shown = np.exp(normal)
        return shown, shown if rng.random() < 0.5 else normal
    if kind == "yes-no":
        normal = (normal > rng.uniform(-0.5, 1.3)).astype(float)
    return normal, normal


def _standard(values: Any) -> Any:
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)


def random_task(seed: int) -> Task:
    rng = np.random.default_rng([seed, 2])
    n_rows, n_columns = round(_log_uniform(rng, 200, 20_000)), round(_log_uniform(rng, 4, 400))
    n_rows = min(n_rows, _MOST_CELLS // n_columns)
    about: dict[str, Any] = {
        "rows": n_rows,
        "columns": n_columns,
        "classes": int(rng.choice([0, 0, 2, 2, 3, 6, 20])),
        "signal": str(rng.choice(list(SIGNALS))),
        "strength": round(_log_uniform(rng, 0.7, 6), 1),
        "kind": str(rng.choice(["normal", "skewed", "yes-no", "mixed"])),
        "correlation": float(rng.choice([0, 0.3, 0.7])),
        "quirk": str(rng.choice(["none", "none", "gaps", "one-hot", "twice"])),
    }
    n_distinct = n_rows // 2 if about["quirk"] == "twice" else n_rows
    n_all, rho = n_distinct + N_NEW_ROWS, about["correlation"]
    normals = np.sqrt(1 - rho) * rng.normal(size=(n_columns, n_all))
    normals += np.sqrt(rho) * rng.normal(size=n_all)
    shown, values = zip(*(_column(rng, each, about["kind"]) for each in normals), strict=True)
    X = pd.DataFrame(dict(enumerate(shown))).add_prefix("x")

    parts = _standard(SIGNALS[about["signal"]](rng, _standard(np.column_stack(values))))
    n_classes = about["classes"]
    blends = rng.normal(size=(parts.shape[1], n_classes if n_classes > 2 else 1))
    scores = about["strength"] * _standard(parts @ blends)
    if n_classes:
        scores = np.pad(scores, ((0, 0), (n_classes - scores.shape[1], 0)))
        truth = softmax(scores + rng.normal(0, 0.7, n_classes), axis=1)
        y = draw_classes(rng, truth)
    else:
        truth = scores[:, 0]
        y = truth + rng.normal(size=n_all)

    if about["quirk"] == "gaps":
        X = X.mask(rng.random(X.shape) < rng.choice([0, 0.05, 0.2], n_columns))
    if about["quirk"] == "one-hot":
        n_levels = round(_log_uniform(rng, 10, 100))
        junk = pd.DataFrame(np.eye(n_levels)[rng.integers(n_levels, size=n_all)])
        X = junk.add_prefix("junk").join(X)
    rows = np.resize(np.arange(n_distinct), n_rows)
    X_new = X.iloc[n_distinct:].reset_index(drop=True)
    return Task(
        about, X.iloc[rows].reset_index(drop=True), y[rows], rows, X_new, truth[n_distinct:]
    )
