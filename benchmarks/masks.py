"""Whether importances repeat and mean something, and what a mask update costs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr

from crf import CompositeRandomForestClassifier
from crf.dropout import dropout_mask
from crf.dropout.torch import DeterministicDropout

from . import activations, real_tables, tables
from .measure import cost, seconds
from .real import prepare

_IMPORTANCES = {
    "pooled": ("pooled_pair_importances_", False),
    "default": ("pair_importances_", False),
    "literal": ("pair_importances_", True),
}


def repeatability(folder: Path, seed: int) -> None:
    X, y = activations.workload(folder)
    # Every second unit becomes noise: its own values, in a random order of rows.
    noisy = X.copy()
    noisy[:, ::2] = np.random.default_rng(seed).permuted(X[:, ::2], axis=0)
    forests = [
        CompositeRandomForestClassifier(pairs=activations.LAYERS, random_state=seed + k).fit(
            data, y
        )
        for k, data in enumerate([X, X, noisy])
    ]
    rows = {}
    for name, (attribute, is_literal) in _IMPORTANCES.items():
        one, other, halved = (
            getattr(forest.set_params(literal_importances=is_literal), attribute)
            for forest in forests
        )
        dropped = ~dropout_mask(halved)
        rows[name] = {
            "correlation": np.corrcoef(one.ravel(), other.ravel())[0, 1],
            "masks agree": np.mean(dropout_mask(one) == dropout_mask(other)),
            "noise dropped": dropped[::2, ::2].mean(),
            "informative dropped": dropped[1::2, 1::2].mean(),
        }
    tables.show(pd.DataFrame(rows).T, 3)


def two_seeds(_: Path, seed: int) -> None:
    """The rank correlation of `pair_importances_`, on the real tables of 8 to 60 columns."""
    found = {}
    for name in real_tables.CLASSIFICATION | real_tables.REGRESSION:
        X, y = real_tables.load(name)
        if 8 <= X.shape[1] <= 60:
            classes, above = name in real_tables.CLASSIFICATION, np.triu_indices(X.shape[1], 1)
            fits = (prepare("crf", X, classes, seed + k)[0].fit(X, y) for k in (0, 1))
            found[name] = spearmanr(*(each.pair_importances_[above] for each in fits))[0]
    print(pd.Series(found).describe(), pd.Series(found).nsmallest(3), sep="\n")


def joint_pair(_: Path, seed: int) -> None:
    """The rank of two correlated columns whose difference drives the label, beside a decoy."""
    for n_columns in 20, 100:
        ranks = []
        for rng in map(np.random.default_rng, range(seed, seed + 10)):
            X = rng.normal(size=(2000, n_columns))
            X[:, 1] = 0.9 * X[:, 0] + np.sqrt(0.19) * X[:, 1]
            y = rng.logistic(size=2000) < 2 * (X[:, 0] - X[:, 1]) / np.sqrt(0.2) + 1.4 * (
                X[:, 2] + X[:, 3]
            )
            pooled = (
                CompositeRandomForestClassifier(random_state=seed)
                .fit(X, y)
                .pooled_pair_importances_
            )
            ranks.append(int(np.sum(pooled >= pooled[0, 1]) // 2))
        print(f"{n_columns} columns, ranks over 10 tables: {ranks}")


def update_cost(folder: Path, seed: int) -> None:
    x, y = activations.digits(folder)
    for threads in 1, 2:
        torch.set_num_threads(threads)
        model = activations.network()
        times = {"epoch": seconds(lambda model=model: activations.train(model, x, y, 1), 2)}
        for name, layers in ("default layer", None), ("all three layers", ["0", "2", "4"]):
            times[name] = _update(model, layers, x, y, seed)[0]
        print(f"torch threads {threads}:", ", ".join(f"{k} {v:.2f} s" for k, v in times.items()))
    big = torch.nn.Sequential(torch.nn.Linear(9216, 4096), torch.nn.ReLU())
    wide = torch.relu(x[:4000] @ torch.randn(400, 9216))
    print(
        "9,216 x 4,096: {:.1f} s, peak {:.0f} MB".format(*_update(big, None, wide, y[:4000], seed))
    )


def _update(model: Any, layers: Any, x: Any, y: Any, seed: int) -> tuple[float, float]:
    masks = DeterministicDropout(model, layers, random_state=seed)
    spent = cost(lambda: masks.update(x, y))
    masks.remove()
    return spent


if __name__ == "__main__":
    tables.main(__doc__, repeatability, two_seeds, joint_pair, update_cost)
