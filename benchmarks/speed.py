"""Time, memory and size beside LightGBM and scikit-learn's forests. Run it when idle."""

from __future__ import annotations

import os
import pickle
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import log_loss, mean_squared_error
from threadpoolctl import threadpool_limits

from crf import PAPER, CompositeRandomForestClassifier, CompositeRandomForestRegressor
from crf._core.scorer import kernel_names

from . import activations, large_tables, real_tables, tables
from .measure import cost, seconds
from .real import prepare

PEERS = {"ExtraTrees": ExtraTreesClassifier, "RandomForest": RandomForestClassifier}
_BATCH_ROWS = 46_000


def _fit(model: Any, X: Any, y: Any) -> None:
    model.fit(X, y)
    getattr(model, "pair_importances_", None)


def _best(costs: list[tuple[float, float]]) -> dict[str, float]:
    """The least time, and the first peak: a refit frees the earlier trees, so seems smaller."""
    return {"fit s": min(time for time, _ in costs), "peak MB": costs[0][1]}


def _row(model: Any, X: Any, y: Any, repeats: int) -> dict[str, float]:
    fit = _best([cost(partial(_fit, model, X, y)) for _ in range(repeats)])
    batch = X[np.random.default_rng(0).integers(len(X), size=_BATCH_ROWS)]
    return fit | {
        "batch ms": 1e3 * seconds(lambda: model.predict_proba(batch), 5),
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


def _geometric_mean(values: Any) -> Any:
    return np.exp(np.log(values).mean())


def _fit_times(name: str, classes: bool, seed: int) -> dict[str, float]:
    """On two thirds of a real table's rows: each model's least time, in turns with the others."""
    table, y = real_tables.load(name)
    rows = np.random.default_rng(seed).permutation(len(y))[: 2 * len(y) // 3]
    times: dict[str, float] = {}
    for model in ["crf", "LightGBM"] * 3 + list(PEERS):
        estimator, X = prepare(model, table, classes, seed)
        spent = seconds(partial(estimator.fit, X.iloc[rows], y[rows]))
        times[model] = min(spent, times.get(model, np.inf))
    return times


def real(_: Path, seed: int) -> None:
    groups = {
        ("classes", "suite"): real_tables.CLASSIFICATION,
        ("classes", "untuned"): real_tables.TIMED_CLASSIFICATION,
        ("number", "suite"): real_tables.REGRESSION,
        ("number", "untuned"): real_tables.TIMED_REGRESSION,
    }
    rows = {}
    for key, names in groups.items():
        times = pd.DataFrame(
            {name: _fit_times(name, key[0] == "classes", seed) for name in names}
        ).T
        boosted = times["LightGBM"] / times["crf"]
        forest = times[list(PEERS)].min(axis=1) / times["crf"]
        rows[key] = {
            "crf ms": 1e3 * _geometric_mean(times["crf"]),
            "LightGBM / crf": _geometric_mean(boosted),
            "its least": f"{boosted.min():.2f} ({boosted.idxmin()})",
            "faster forest / crf": _geometric_mean(forest),
            "that least": f"{forest.min():.2f} ({forest.idxmin()})",
        }
    tables.show(pd.DataFrame.from_dict(rows, orient="index"))


def _on_threads(model: Any, X: Any, y: Any, repeats: int) -> dict[str, float]:
    """The least times on one thread and on two. While two work, the calling thread waits."""
    runs = []
    for _ in range(repeats):
        one = seconds(partial(clone(model).set_params(n_jobs=1).fit, X, y))
        start = time.thread_time()
        two = seconds(partial(model.set_params(n_jobs=2).fit, X, y))
        runs.append([one, two, time.thread_time() - start])
    one, two, serial = np.min(runs, axis=0)
    return {"two threads s": two, "one / two": one / two, "serial share": serial / one}


def threads(_: Path, seed: int) -> None:
    for names in large_tables.CLASSIFICATION, large_tables.REGRESSION:
        rows = {}
        for name in [name for name in names if name in large_tables.SUITE]:
            table, y = large_tables.load(name)
            model, X = prepare("crf", table, name in large_tables.CLASSIFICATION, seed)
            rows[name] = _on_threads(model, X, y, 3)
        frame = pd.DataFrame(rows).T
        frame.loc["geometric mean"] = _geometric_mean(frame)
        tables.show(frame)


def million(_: Path, seed: int) -> None:
    """Both models on two threads, and the cost of a million rows against a tenth of them."""
    n_rows, rng, rows = 1_000_000, np.random.default_rng(seed + 1), {}
    table, signal = tables.mixed(n_rows + 100_000, seed)
    targets = {
        "classes": rng.logistic(size=len(signal)) < signal,
        "number": signal + rng.normal(size=len(signal)),
    }
    for kind, y in targets.items():
        (ours, X), (peer, coded) = (
            prepare(model, table, kind == "classes", seed) for model in ("crf", "LightGBM")
        )
        tenth, whole = (
            cost(partial(clone(ours).fit, X[:size], y[:size])) for size in (n_rows // 10, n_rows)
        )
        row = _on_threads(ours, X[:n_rows], y[:n_rows], 2)
        with threadpool_limits(2):
            fit = partial(peer.set_params(n_jobs=2).fit, coded[:n_rows], y[:n_rows])
            peer_costs = _best([cost(fit), cost(fit)])
        own_loss, peer_loss = (
            _loss(model, data[n_rows:], y[n_rows:]) for model, data in ((ours, X), (peer, coded))
        )
        rows[kind] = row | {
            "LightGBM / crf": peer_costs["fit s"] / row["two threads s"],
            "loss, crf / LightGBM": own_loss / peer_loss,
            "peak MB": whole[1],
            "LightGBM's peak MB": peer_costs["peak MB"],
            "stored MB": len(pickle.dumps(ours)) / 1e6,
            "time, whole / tenth": whole[0] / tenth[0],
            "memory, whole / tenth": whole[1] / tenth[1],
        }
    tables.show(pd.DataFrame(rows), 3)


def _loss(model: Any, X: Any, y: Any) -> float:
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X))
    return mean_squared_error(y, model.predict(X))


def narrow(folder: Path, seed: int) -> None:
    table, y = real_tables.load("spambase")
    _compare("spambase", table.to_numpy(), y, 100, 3, seed)
    for name in "letter", "shuttle":
        _compare(name, *tables.numeric(folder, name), 100, 2, seed)


def sparse(_: Path, seed: int) -> None:
    """4,000 x 8,000 with 0.2% filled, where every column has a slope."""
    X = scipy.sparse.random(4000, 8000, density=0.002, format="csr", random_state=seed)
    y = X @ np.random.default_rng(seed).normal(size=X.shape[1]) > 0
    for n_trees in 2, 100:
        ours, peer = (
            seconds(partial(make(n_trees, random_state=seed).fit, X, y), 3)
            for make in (CompositeRandomForestClassifier, RandomForestClassifier)
        )
        print(f"{n_trees} trees: {ours:.2f} s; RandomForest / crf {peer / ours:.2f}")


def layers(folder: Path, seed: int) -> None:
    X, y = activations.workload(folder)
    _compare("activations", X, y, 100, 1, seed, pairs=activations.LAYERS)


def variants(folder: Path, seed: int) -> None:
    X, y = activations.workload(folder)
    make = partial(CompositeRandomForestClassifier, 50, pairs=activations.LAYERS, random_state=seed)
    models = {"1 thread": make(), "2 threads": make(n_jobs=2)}
    models["PAPER"] = make().set_params(**PAPER | {"n_estimators": 50})
    models["RandomForest, 2 threads"] = RandomForestClassifier(50, n_jobs=2, random_state=seed)
    costs = {
        name: _best([cost(partial(_fit, model, X, y)) for _ in range(2)])
        for name, model in models.items()
    }
    for kernel in kernel_names()[:-1]:
        with mock.patch.dict(os.environ, CRF_KERNEL=kernel):
            costs[f"{kernel} kernel"] = _best([cost(partial(_fit, make(), X, y))])
    tables.show(pd.DataFrame(costs).T)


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
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        tables.main(__doc__, real, million, threads, narrow, layers, variants, sparse, wide, growth)
