"""Time, memory and size beside scikit-learn's forests. Run it on an idle machine."""

from __future__ import annotations

import os
import pickle
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from crf import PAPER, CompositeRandomForestClassifier, CompositeRandomForestRegressor
from crf._core.scorer import kernel_names

from . import activations, real_tables, tables
from .measure import cost, seconds

PEERS = {"ExtraTrees": ExtraTreesClassifier, "RandomForest": RandomForestClassifier}


def _fit(model: Any, X: Any, y: Any) -> None:
    model.fit(X, y)
    getattr(model, "pair_importances_", None)


def _best(costs: list[tuple[float, float]]) -> dict[str, float]:
    """The least time, and the first peak: a refit frees the earlier trees, so seems smaller."""
    return {"fit s": min(time for time, _ in costs), "peak MB": costs[0][1]}


def _row(model: Any, X: Any, y: Any, repeats: int) -> dict[str, float]:
    with threadpool_limits(model.n_jobs or 1):
        fit = _best([cost(partial(_fit, model, X, y)) for _ in range(repeats)])
    return fit | {
        "batch ms": 1e3 * seconds(lambda: model.predict_proba(X[:100_000]), 5),
        "one row ms": 1e3 * seconds(lambda: model.predict_proba(X[:1]), 30),
        "stored MB": len(pickle.dumps(model)) / 1e6,
    }


def _compare(name: str, X: Any, y: Any, n_trees: int, repeats: int, seed: int, **own: Any) -> None:
    rows = {
        "crf": _row(
            CompositeRandomForestClassifier(n_trees, random_state=seed, **own), X, y, repeats
        )
    }
    rows |= {
        peer: _row(make(n_trees, random_state=seed), X, y, repeats) for peer, make in PEERS.items()
    }
    frame = pd.DataFrame(rows).T
    for peer in PEERS:
        frame.loc[f"{peer} / crf"] = frame.loc[peer] / frame.loc["crf"]
    tables.show(frame.rename_axis(f"{name}, {n_trees} trees"))


def narrow(folder: Path, seed: int) -> None:
    table, y = real_tables.load("spambase")
    _compare("spambase", table.to_numpy(), y, 100, 3, seed)
    for name in "letter", "shuttle":
        _compare(name, *tables.numeric(folder, name), 100, 2, seed)


def noisy(_: Path, seed: int) -> None:
    X, y = tables.noisy(400_000, seed)
    rows = {}
    for model in (
        CompositeRandomForestClassifier(random_state=seed),
        LGBMClassifier(n_jobs=1, verbose=-1),
    ):
        spent, peak = cost(partial(model.fit, X[:300_000], y[:300_000]))
        loss = log_loss(y[300_000:], model.predict_proba(X[300_000:]))
        rows[type(model).__name__] = [loss, spent, peak, len(pickle.dumps(model)) / 1e6]
    tables.show(pd.DataFrame(rows, ["log loss", "fit s", "peak MB", "stored MB"]).T, 3)


def million(_: Path, seed: int) -> None:
    X, y = make_classification(1_000_000, 50, n_informative=15, random_state=seed)
    _compare("1,000,000 x 50", X.astype(np.float32), y, 10, 1, seed)


def layers(folder: Path, seed: int) -> None:
    X, y = activations.workload(folder)
    _compare("activations", X, y, 100, 1, seed, pairs=activations.LAYERS)


def variants(folder: Path, seed: int) -> None:
    X, y = activations.workload(folder)
    make = partial(CompositeRandomForestClassifier, pairs=activations.LAYERS, random_state=seed)
    models = {"1 thread": make(), "2 threads": make(n_jobs=2), "PAPER": make(**PAPER)}
    models["RandomForest, 2 threads"] = RandomForestClassifier(n_jobs=2, random_state=seed)
    costs = {name: _best([cost(partial(_fit, model, X, y))]) for name, model in models.items()}
    for kernel in kernel_names()[:-1]:
        with mock.patch.dict(os.environ, CRF_KERNEL=kernel):
            costs[f"{kernel} kernel"] = _best([cost(partial(_fit, make(), X, y))])
    tables.show(pd.DataFrame(costs).T)


def twins(_: Path, seed: int) -> None:
    """How the classifier's and the regressor's costs grow with ten times the rows."""
    rows = {}
    for n_rows in 60_000, 600_000:
        X = tables.noisy(n_rows, seed)[0]
        y = X[:, 0] + X[:, 1] * X[:, 2] + np.random.default_rng(seed + 1).normal(size=n_rows)
        pair = (CompositeRandomForestClassifier, y > 0), (CompositeRandomForestRegressor, y)
        for make, target in pair:
            model = make(random_state=seed)
            best = _best([cost(partial(model.fit, X, target))])
            rows[make.__name__, n_rows] = best | {"smoothing": model.smoothing_}
    tables.show(pd.DataFrame(rows).T.sort_index())


def wide(_: Path, seed: int) -> None:
    X = np.random.default_rng(seed).normal(size=(200, 20_000))
    pair = (CompositeRandomForestClassifier, X[:, 0] > 0), (CompositeRandomForestRegressor, X[:, 0])
    for make, y in pair:
        model = make(random_state=seed).fit(X, y)
        sizes = [len(pickle.dumps(each)) / 1e6 for each in (model, model.without_importances())]
        print("{}: {:.0f} MB, and {:.2f} without importances".format(make.__name__, *sizes))


def growth(_: Path, seed: int) -> None:
    """Ten times the usual rows, columns, classes and trees, one at a time."""
    usual = {"rows": 10_000, "columns": 50, "classes": 10, "trees": 20}
    rows = {}
    for grown in [None, *usual]:
        size = {name: value * (10 if name == grown else 1) for name, value in usual.items()}
        X, y = make_classification(
            size["rows"],
            size["columns"],
            n_informative=15,
            n_classes=size["classes"],
            random_state=seed,
        )
        ours, peer = (
            cost(partial(_fit, make(size["trees"], random_state=seed), X, y))
            for make in (CompositeRandomForestClassifier, ExtraTreesClassifier)
        )
        rows[f"10 x {grown}" if grown else "usual"] = [*ours, *peer]
    tables.show(pd.DataFrame(rows, ["crf s", "crf MB", "ExtraTrees s", "ExtraTrees MB"]).T)


if __name__ == "__main__":
    tables.main(__doc__, narrow, noisy, layers, variants, million, twins, wide, growth)
