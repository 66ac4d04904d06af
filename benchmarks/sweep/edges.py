"""Tasks that aim at the fit's budgets and samples: many classes, many columns, and few rows that
matter among very many. The peers' losses in `peers.csv` belong to these very tables.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, ndtr, softmax

from .tasks import N_NEW_ROWS, Task, draw_classes


def _task(X: Any, y: Any, truth: Any, n_rows: int) -> Task:
    """The first `n_rows` are for training, and the others are new."""
    if not sparse.issparse(X):
        X = pd.DataFrame(X).rename(columns=str)
    about = {"rows": n_rows, "columns": X.shape[1], "classes": truth[0].size * (truth.ndim - 1)}
    return Task(about, X[:n_rows], y[:n_rows], np.arange(n_rows), X[n_rows:], truth[n_rows:])


def _two_classes(log_odds: Any) -> Any:
    return expit(np.outer(log_odds, [-1, 1]))


def linear_classes(n_rows: int, n_columns: int, n_classes: int, n_causes: int = 20) -> Task:
    """The log-odds are linear in the last columns."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(n_rows + N_NEW_ROWS, n_causes))
    weights = rng.normal(0, 0.6 * np.sqrt(20 / n_causes), (n_causes, n_classes))
    truth = softmax(causes @ weights, axis=1)
    y = draw_classes(rng, truth)
    X = np.c_[rng.normal(size=(len(y), n_columns - n_causes)), causes]
    return _task(X, y, truth, n_rows)


def words(n_words: int, n_rows: int = 2000, length: int = 40) -> Task:
    """Counts of words in short texts, where each of two classes has its own frequencies."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows + N_NEW_ROWS)
    logs = np.outer([-1, 1], rng.normal(0, 0.3, n_words)) - np.log(np.arange(n_words) + 20)
    frequencies = softmax(logs, axis=1)
    X = sparse.csr_matrix(rng.multinomial(length, frequencies[y]), dtype=np.float32)
    return _task(X, y, softmax(X @ np.log(frequencies).T, axis=1), n_rows)


def wide_products(n_rows: int, n_columns: int, n_classes: int) -> Task:
    """Two columns with a slope each, and their product, among columns of noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + N_NEW_ROWS, n_columns))
    parts = np.c_[X[:, -2:], X[:, -1] * X[:, -2]]
    truth = softmax(parts @ rng.normal(size=(3, n_classes)), axis=1)
    return _task(X, draw_classes(rng, truth), truth, n_rows)


def rare_event(seed: int, n_rows: int = 1_000_000) -> Task:
    """About 100 events."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 100_000, 10))
    truth = _two_classes(X[:, 0] + X[:, 1] / 2 + np.log(100 / n_rows) - 0.625)
    return _task(X, draw_classes(rng, truth), truth, n_rows)


def small_class(n_rows: int, product: float = 0.0) -> Task:
    """Two noisy classes, and a tight cluster of 40 rows. It is a tenth of the new rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + N_NEW_ROWS, 10))
    truth = np.pad(
        _two_classes(X[:, 0] + X[:, 1] / 2 + product * X[:, 1] * X[:, 4]), ((0, 0), (0, 1))
    )
    cluster = slice(n_rows - 40, n_rows + N_NEW_ROWS // 10)
    X[cluster, 2:4] = [3.5, -3] + 0.1 * X[cluster, 2:4]
    truth[cluster] = 0, 0, 1
    return _task(X, draw_classes(rng, truth), truth, n_rows)


def small_segment(n_rows: int, seed: int = 0) -> Task:
    """A rule holds for 300 flagged rows. All new rows have the flag."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + N_NEW_ROWS, 10))
    X[:, -1] = np.arange(len(X)) >= n_rows - 300
    truth = X[:, 0] + np.sin(2 * X[:, 1]) + 20 * X[:, -1] * (X[:, 2] > 0) * (X[:, 3] > 0)
    return _task(X, truth + rng.normal(size=len(X)), truth, n_rows)


def slopes_by_category(n_levels: int, rows_a_level: int = 27) -> Task:
    rng, n_rows = np.random.default_rng(0), n_levels * rows_a_level
    levels = np.arange(n_rows + N_NEW_ROWS) % n_levels
    X = pd.DataFrame(rng.normal(size=(len(levels), 3)))
    truth = rng.normal(size=n_levels)[levels] * X[0].to_numpy()
    X["category"] = pd.Categorical([f"level {level}" for level in levels])
    return _task(X, truth + 0.3 * rng.normal(size=len(X)), truth, n_rows)


def ripple_among_junk(n_junk: int, n_rows: int = 3000, reach: float = 0.5) -> Task:
    """Three uniform columns with a ripple in the first two, after one-hot columns of junk."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-reach, reach, (n_rows + N_NEW_ROWS, 3))
    truth = 10 * np.sin(12 * np.hypot(X[:, 0], X[:, 1])) * (X[:, 2] > -0.2)
    X = np.c_[np.eye(n_junk)[rng.integers(n_junk, size=len(X))], X]
    return _task(X, truth + rng.normal(size=len(X)), truth, n_rows)


def heavy_tails(n_classes: int, n_rows: int = 4000) -> Task:
    """30 correlated ratios with Cauchy's tails. The signal is in the differences of their ranks."""
    rng = np.random.default_rng(0)
    normals = rng.normal(size=(n_rows + N_NEW_ROWS, 1)) + 0.5 * rng.normal(
        size=(n_rows + N_NEW_ROWS, 30)
    )
    X = np.tan(np.pi * (ndtr(normals / normals.std()) - 0.5))
    signal = 3 * np.abs(normals[:, :3] - normals[:, 3:6]).sum(axis=1) - 5
    if not n_classes:
        return _task(X, signal + rng.normal(size=len(X)), signal, n_rows)
    return _task(X, draw_classes(rng, _two_classes(signal)), _two_classes(signal), n_rows)


EDGES: dict[str, Callable[[], Task]] = {
    **{f"10-classes-{p}-columns": partial(linear_classes, 3000, p, 10) for p in (150, 151)},
    **{f"{k}-classes": partial(linear_classes, 4000, 30, k) for k in (50, 51, 120)},
    "400-faint-columns": partial(linear_classes, 12_000, 400, 10, 400),
    **{f"{n}-words": partial(words, n) for n in (4096, 4097, 20_000)},
    "product-among-3000": partial(wide_products, 1000, 3000, 2),
    "product-of-15-classes": partial(wide_products, 5000, 500, 15),
    **{f"rare-event-{seed}": partial(rare_event, seed) for seed in range(3)},
    **{f"small-class-in-{n}": partial(small_class, n) for n in (5000, 30_000, 400_000)},
    "small-class-beside-a-product": partial(small_class, 100_000, 1.0),
    **{f"small-segment-in-{n}": partial(small_segment, n) for n in (40_000, 400_000)},
    **{f"slopes-of-{n}-categories": partial(slopes_by_category, n) for n in (150, 600)},
    **{f"ripple-among-{n}": partial(ripple_among_junk, n) for n in (50, 300)},
    "heavy-tails": partial(heavy_tails, 0),
    "heavy-tails-in-classes": partial(heavy_tails, 2),
}
