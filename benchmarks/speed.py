"""Time, memory and size beside scikit-learn's forests. Run it on an idle machine."""

from __future__ import annotations

import os
import pickle
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits

from crf import PAPER, CompositeRandomForestClassifier
from crf._core.scorer import kernel_names

from . import activations, tables
from .measure import cost, seconds, seconds_per_root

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
    for name in "letter", "shuttle":
        _compare(name, *tables.numeric(folder, name), 100, 2, seed)


def million(_: Path, seed: int) -> None:
    X, y = make_classification(1_000_000, 50, n_informative=15, random_state=seed)
    _compare("1,000,000 x 50", X.astype(np.float32), y, 10, 1, seed)


def layers(folder: Path, seed: int) -> None:
    X, y = activations.workload(folder)
    _compare("activations", X, y, 100, 1, seed, pairs=activations.LAYERS)
    make = partial(CompositeRandomForestClassifier, pairs=activations.LAYERS, random_state=seed)
    models = {"1 thread": make(), "2 threads": make(n_jobs=2), "PAPER": make(**PAPER)}
    costs = defaultdict(list)
    for _ in range(3):  # in turns, so that a slow spell of the machine falls on all alike
        for name, model in models.items():
            costs[name].append(cost(partial(_fit, model, X, y)))
        for kernel in kernel_names()[:-1]:
            with mock.patch.dict(os.environ, CRF_KERNEL=kernel):
                costs[f"{kernel} kernel"].append(cost(partial(_fit, make(), X, y)))
    tables.show(pd.DataFrame({name: _best(runs) for name, runs in costs.items()}).T)
    print(f"Twice the input plus 64 bytes a pair: {(2 * X.nbytes + 64 * 800**2) / 1e6:.0f} MB")
    roots = 100 * 800 * _roots_per_candidate(models["1 thread"], X, y)
    print(f"Its {roots / 1e9:.1f} billion square roots alone: {roots * seconds_per_root():.2f} s")


def _roots_per_candidate(forest: Any, X: Any, y: Any) -> int:
    """In the first tree: one for each row that a node scores, and one for each pair of classes."""
    leaves = forest.apply(X)[:, 0]
    counts = {~leaf: np.bincount(y[leaves == leaf], minlength=10) for leaf in np.unique(leaves)}
    total = 0
    for at, node in reversed(list(enumerate(forest._model.forest.trees.tree(0).nodes))):
        counts[at] = counts[node["left"]] + counts[node["right"]]
        sizes = counts[at][counts[at] > 0]
        if sizes.sum() > forest.max_node_samples:
            sizes = np.minimum(sizes, max(8, forest.max_node_samples // len(sizes)))
        total += sizes[sizes > 1].sum() + len(sizes) * (len(sizes) - 1) // 2
    return total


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
    tables.main(__doc__, narrow, layers, million, growth)
