"""Masks beside other ways to regularise a small dense network, on the real-table suite.

Each seed splits a table 60/20/20 into training, validation and test rows, as it comes and with 100
columns of noise. Each tuned method tries three settings on the validation rows. In the two planted
tables, inputs matter only in pairs. Results are written as they come.
"""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata
from sklearn.feature_selection import f_classif, f_regression
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from crf.dropout import connection_importances
from crf.dropout._rule import shared_connections
from crf.dropout.torch import DeterministicDropout

from . import real_tables, tables

_WIDTHS, _BATCH, _RATE, _MOST_EPOCHS, _PATIENCE = (128, 64), 128, 3e-3, 60, 6
_MOST_ROWS, _DROPOUT, _PRUNING_EPOCHS = 2500, 0.3, 12
_L1 = [3e-4, 1.5e-3, 7e-3]
PLANTED = ["planted", "noisy"]
COMMON: dict[str, list[dict[str, Any]]] = {
    "dropout": [{}],
    "L1": [{"l1": size} for size in _L1],
    "masks": [{"masks": {}}],
    "masks from F scores": [{"masks": {}, "by_f": True}],
}
SPARSE: dict[str, list[dict[str, Any]]] = {
    "masks at 95%": [{"masks": {"sparsity": 0.95}}],
    "masks at 95%, from F scores": [{"masks": {"sparsity": 0.95}, "by_f": True}],
    "masks at 95%, with L1": [{"masks": {"sparsity": 0.95}, "l1": size} for size in (0, *_L1[:2])],
    "magnitude at 95%, with L1": [{"magnitude": 0.95, "l1": size} for size in _L1],
}
COMPARISONS = [
    (0, "masks", "dropout"),
    (0, "masks", "L1"),
    (0, "masks", "masks from F scores"),
    (100, "masks", "dropout"),
    (100, "masks", "L1"),
    (100, "masks", "masks from F scores"),
    (0, "masks at 95%", "magnitude at 95%, with L1"),
    (0, "masks at 95%, with L1", "magnitude at 95%, with L1"),
    (0, "masks at 95%", "masks at 95%, from F scores"),
]


def _load(name: str) -> tuple[pd.DataFrame, Any]:
    if name not in PLANTED:
        return real_tables.load(name, _MOST_ROWS)
    made = tables.planted(_MOST_ROWS, 20, 0) if name == "planted" else tables.noisy(_MOST_ROWS, 0)
    return pd.DataFrame(made[0]), made[1]


@dataclass
class Split:
    """Training, validation and test rows. Numbers are standardised, and text is one-hot."""

    x: list[Tensor]
    y: list[Tensor]
    n_classes: int

    @classmethod
    def of(cls, name: str, seed: int, n_noise: int) -> Split:
        table, y = _load(name)
        classes = name not in real_tables.REGRESSION
        y = (
            np.unique(y, return_inverse=True)[1]
            if classes
            else np.float32((y - y.mean()) / y.std())
        )
        strata = y if classes else np.zeros(len(y))
        train, rest = train_test_split(
            range(len(y)), test_size=0.4, stratify=strata, random_state=seed
        )
        parts = [
            train,
            *train_test_split(rest, test_size=0.5, stratify=strata[rest], random_state=seed),
        ]
        numbers = table.select_dtypes(["number", "bool"]).astype(float)
        own = numbers.iloc[train]
        columns = [
            ((numbers - own.mean()) / own.std()).clip(-5, 5).fillna(0),
            numbers.loc[:, own.isna().any()].isna(),
        ]
        columns += [pd.get_dummies(table[column]) for column in table if column not in numbers]
        columns.append(np.random.default_rng(seed).normal(size=(len(y), n_noise)))
        X = torch.tensor(np.hstack(columns).astype(np.float32))
        return cls(
            [X[rows] for rows in parts],
            [torch.tensor(y[rows]) for rows in parts],
            len(set(y)) * classes,
        )

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        if self.n_classes:
            return nn.functional.cross_entropy(outputs, y)
        return nn.functional.mse_loss(outputs[:, 0], y)

    def score(self, outputs: Any, part: int) -> float:
        """AUC (one against the rest) or R squared, in percent."""
        y, outputs = self.y[part].numpy(), torch.as_tensor(outputs).reshape(len(self.y[part]), -1)
        if not self.n_classes:
            return float(100 * (1 - np.mean((outputs[:, 0].numpy() - y) ** 2) / y.var()))
        ranks = rankdata(outputs.log_softmax(dim=1).numpy(), axis=0)
        areas = [
            (ranks[y == k, k].mean() - (np.sum(y == k) + 1) / 2) / np.sum(y != k) for k in set(y)
        ]
        return float(100 * np.mean(areas))


def _by_f_scores(data: Split, is_sparse: bool, inputs: Any, outputs: Any, y: Any) -> Any:
    """The default rule's number of inputs, or its way of sharing, by each input's F statistic."""
    task, test = ("classification", f_classif) if data.n_classes else ("regression", f_regression)
    z = np.sqrt(np.nan_to_num(test(inputs, y)[0], posinf=1e9).clip(0))
    if is_sparse:
        return shared_connections(z, inputs, outputs, True)
    ours = connection_importances(inputs, outputs, y, task=task, random_state=0)
    return np.sort(ours, axis=0)[np.argsort(np.argsort(z))]


def train(
    data: Split,
    seed: int,
    masks: dict[str, Any] | None = None,
    by_f: bool = False,
    l1: float = 0,
    magnitude: float = 0,
) -> dict[str, float]:
    x, y = data.x, data.y
    torch.manual_seed(seed)
    first, second = nn.Linear(x[0].shape[1], _WIDTHS[0]), nn.Linear(*_WIDTHS)
    hidden = [first, nn.ReLU(), nn.Dropout(_DROPOUT), second, nn.ReLU(), nn.Dropout(_DROPOUT)]
    model = nn.Sequential(*hidden, nn.Linear(_WIDTHS[1], data.n_classes or 1))
    optimizer = torch.optim.AdamW(model.parameters(), _RATE, weight_decay=0.01, fused=True)
    if masks is not None:
        if by_f:
            masks = masks | {"importance": partial(_by_f_scores, data, "sparsity" in masks)}
        adapter = DeterministicDropout(model, random_state=seed, **masks)
        adapter.update(x[0], y[0])  # a first layer's mask does not change after this

    best, outputs, waited, keep = np.inf, None, 0, torch.ones_like(first.weight)
    for epoch in range(_MOST_EPOCHS):
        is_pruning = bool(magnitude) and epoch <= _PRUNING_EPOCHS
        if is_pruning:  # Zhu and Gupta's cubic schedule
            sizes, share = first.weight.detach().abs(), 1 - (1 - epoch / _PRUNING_EPOCHS) ** 3
            keep = sizes >= sizes.quantile(magnitude * share)
        model.train()
        for rows in torch.randperm(len(y[0])).split(_BATCH):
            optimizer.zero_grad()
            loss = data.loss(model(x[0][rows]), y[0][rows])
            (loss + l1 * first.weight.abs().sum() if l1 else loss).backward()
            optimizer.step()
            if magnitude:
                first.weight.data *= keep
        with torch.no_grad():
            loss, waited = data.loss(model.eval()(x[1]), y[1]), (waited + 1) * (not is_pruning)
            if loss < best and not is_pruning:
                best, outputs, waited = float(loss), model(x[2]), 0
        if waited >= _PATIENCE:
            break
    return {"validation": best, "test": data.score(outputs, 2)}


def run(name: str, seed: int) -> Iterator[dict[str, Any]]:
    for n_noise, methods in (0, COMMON | SPARSE), (100, COMMON):
        data = Split.of(name, seed, n_noise)
        for method, tries in methods.items():
            best = min((train(data, seed, **each) for each in tries), key=itemgetter("validation"))
            yield {"table": name, "seed": seed, "noise": n_noise, "method": method} | best


def report(results: pd.DataFrame) -> None:
    """Mean gains, with paired standard errors over the tables."""
    scores = results.pivot_table("test", "table", ["noise", "method"])
    design = scores.index.isin(real_tables.DESIGN)
    classes = scores.index.isin(real_tables.CLASSIFICATION)
    for title, rows in {
        "AUC, design tables": classes & design,
        "AUC, confirming tables": classes & ~design,
        "R2": scores.index.isin(real_tables.REGRESSION),
        "AUC, planted pairs": scores.index.isin(PLANTED),
    }.items():
        gains = {
            f"{ours} less {peer}, {noise} of noise": (scores[noise, ours] - scores[noise, peer])[
                rows
            ]
            for noise, ours, peer in COMPARISONS
        }
        if rows.any():
            summary = pd.DataFrame(gains).agg(["mean", "sem", "median", "min", "count"])
            tables.show(summary.T.rename_axis(title))


def main() -> None:
    names = [*real_tables.CLASSIFICATION, *real_tables.REGRESSION, *PLANTED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("masks-on-tables.jsonl"))
    parser.add_argument("--tables", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    args = parser.parse_args()
    args.out.touch()
    done = {(r["table"], r["seed"]) for r in map(json.loads, args.out.read_text().splitlines())}
    for seed in args.seeds:
        for name in [name for name in args.tables if (name, seed) not in done]:
            lines = list(map(json.dumps, run(name, seed)))
            with args.out.open("a") as file:
                file.write("\n".join(lines) + "\n")
    report(pd.read_json(args.out, lines=True))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the momentum of masked weights decays into slow denormals
    with threadpool_limits(1):
        main()
