"""Masks beside other ways to regularise a small dense network, on the real-table suite.

Each seed splits a table 60/20/20 into training, validation and test rows. Each tuned method tries
three settings on the validation rows. Results are written as they come.
"""

from __future__ import annotations

import argparse
import copy
import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata, t
from sklearn.feature_selection import f_classif, f_regression
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from crf.dropout import connection_importances
from crf.dropout.torch import DeterministicDropout

from . import real_tables, tables

_WIDTH, _BATCH, _RATE, _MOST_EPOCHS, _PATIENCE = 64, 128, 3e-3, 60, 6
_L1 = [1e-4, 1e-3, 1e-2]
TUNED: dict[str, list[dict[str, Any]]] = {
    "masks, default": [{"masks": {}}],
    "masks, tuned": [{"masks": {"kappa": kappa}} for kappa in (0.5, 1)] + [{"masks": {}}],
    "F filter": [{"kept": share} for share in (0.25, 0.5, 0.75)],
    "L1": [{"l1": size} for size in _L1],
    "group lasso": [{"group": size} for size in (1e-3, 1e-2, 5e-2)],
    "masks + L1": [{"l1": size, "masks": {}} for size in _L1],
}
TUNED["masks, every epoch"] = [{"masks": {}, "always": True}]
for _share in 0.5, 0.9:
    TUNED[f"masks at {_share}"] = [{"masks": {"sparsity": _share}}]
    TUNED[f"magnitude at {_share}"] = [{"magnitude": _share}]


@dataclass
class Split:
    """Training, validation and test rows. Numbers are standardised, and text is one-hot."""

    x: list[Tensor]
    y: list[Tensor]
    n_classes: int

    @classmethod
    def of(cls, name: str, seed: int) -> Split:
        table, y = real_tables.load(name)
        classes = name in real_tables.CLASSIFICATION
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


def train(
    data: Split,
    seed: int,
    dropout: float,
    masks: dict[str, Any] | None = None,
    kept: float = 1,
    l1: float = 0,
    group: float = 0,
    magnitude: float = 0,
    always: bool = False,
) -> dict[str, float]:
    start = time.perf_counter()
    x, y = list(data.x), data.y
    if kept < 1:
        f_test = f_classif if data.n_classes else f_regression
        scores = np.nan_to_num(f_test(x[0].numpy(), y[0].numpy())[0])
        x = [part[:, np.argsort(-scores)[: max(1, round(kept * len(scores)))]] for part in x]
    torch.manual_seed(seed)
    first, second = nn.Linear(x[0].shape[1], _WIDTH), nn.Linear(_WIDTH, _WIDTH)
    hidden = [first, nn.ReLU(), nn.Dropout(dropout), second, nn.ReLU(), nn.Dropout(dropout)]
    model = nn.Sequential(*hidden, nn.Linear(_WIDTH, data.n_classes or 1))
    optimizer = torch.optim.AdamW(model.parameters(), _RATE, weight_decay=0.01, fused=True)
    if magnitude:
        masks = {
            "sparsity": magnitude,
            "importance": lambda *_: first.weight.detach().abs().T.numpy(),
        }
    if always:  # the default's scores and threshold, but a function is called at every update
        task = "classification" if data.n_classes else "regression"
        rng = np.random.RandomState(seed)
        masks = {"importance": partial(connection_importances, task=task, random_state=rng)}
    adapter = None if masks is None else DeterministicDropout(model, random_state=seed, **masks)
    best, best_model, waited, updating, n_epochs = np.inf, model, 0, 0.0, 0
    # Magnitudes mean nothing before training, so that pruning starts after three epochs.
    warm_up = 3 * bool(magnitude)
    while n_epochs < _MOST_EPOCHS and waited < _PATIENCE:
        if adapter and n_epochs >= warm_up:
            before = time.perf_counter()
            adapter.update(x[0], y[0])
            updating += time.perf_counter() - before
        model.train()
        for rows in torch.randperm(len(y[0])).split(_BATCH):
            optimizer.zero_grad()
            loss = data.loss(model(x[0][rows]), y[0][rows])
            if l1:
                loss = loss + l1 * first.weight.abs().sum()
            if group:
                loss = loss + group * first.weight.norm(dim=0).sum()
            loss.backward()
            optimizer.step()
        n_epochs, waited = n_epochs + 1, waited + 1
        with torch.no_grad():
            loss = data.loss(model.eval()(x[1]), y[1])
        if loss < best and n_epochs > warm_up:
            best, best_model, waited = float(loss), copy.deepcopy(model), 0
    with torch.no_grad():
        test = data.score(best_model(x[2]), 2)
    spent = time.perf_counter() - start
    return {"validation": best, "test": test, "seconds": spent, "updating": updating / spent}


def lasso_net(data: Split, seed: int, dropout: float) -> dict[str, float]:
    """LassoNet's own path of penalties, in coarse steps; the best on the validation rows."""
    from lassonet import LassoNetClassifier, LassoNetRegressor

    start = time.perf_counter()
    model = (LassoNetClassifier if data.n_classes else LassoNetRegressor)(
        hidden_dims=(_WIDTH, _WIDTH),
        dropout=dropout,
        batch_size=_BATCH,
        n_iters=(_MOST_EPOCHS, 3),
        patience=(_PATIENCE, 3),
        optim=(partial(torch.optim.Adam, lr=_RATE, fused=True),) * 2,
        lambda_seq=[0.03, 0.1, 0.3, 1, 3, 10],
        random_state=seed,
        torch_seed=seed,
        verbose=0,
    )
    x, y = [part.numpy() for part in data.x], [part.numpy() for part in data.y]
    path = model.path(x[0], y[0], X_val=x[1], y_val=y[1], return_state_dicts=True)
    best = min(path, key=lambda step: step.val_loss)
    network = model.load(best.state_dict).model.eval()
    with torch.no_grad():
        test = data.score(network(data.x[2]), 2)
    return {
        "validation": float(best.val_loss),
        "test": test,
        "seconds": time.perf_counter() - start,
        "updating": 0,
    }


def run(name: str, seed: int) -> Iterator[tuple[str, dict[str, float]]]:
    data, trained = Split.of(name, seed), {}

    def best(tries: list[dict[str, Any]], fit: Callable[..., Any] = train) -> dict[str, Any]:
        for each in tries:
            trained.setdefault(str(each), None)
            trained[str(each)] = trained[str(each)] or fit(data, seed, **each) | each
        return min((trained[str(each)] for each in tries), key=lambda found: found["validation"])

    yield "dropout", (plain := best([{"dropout": rate} for rate in (0.1, 0.3, 0.5)]))
    for method, tries in TUNED.items():
        yield method, best([{"dropout": plain["dropout"]} | each for each in tries])
    yield "LassoNet", lasso_net(data, seed, plain["dropout"])


def report(results: pd.DataFrame) -> None:
    for title, suite in ("AUC", real_tables.CLASSIFICATION), ("R2", real_tables.REGRESSION):
        design = [name for name in suite if name in real_tables.DESIGN]
        for half, names in (
            ("all", suite),
            ("design", design),
            ("confirm", set(suite) - set(design)),
        ):
            part = results[results["table"].isin(names)]
            if part.empty:
                continue
            scores = part.pivot_table("test", "table", "method", sort=False)
            gains = scores.sub(scores["dropout"], axis=0)
            summary = {
                title: scores.mean(),
                "gain": gains.mean(),
                "95% +-": t.ppf(0.975, len(gains) - 1) * gains.sem(),
                "wins": (gains > 0).sum(),
                "losses": (gains < 0).sum(),
                **part.groupby("method")[["seconds", "updating"]].median(),
            }
            tables.show(pd.DataFrame(summary, scores.columns).rename_axis(f"{half} tables"))
            if half == "all":
                tables.show(scores.iloc[:, :7].rename_axis(title), 1)


def main() -> None:
    names = [*real_tables.CLASSIFICATION, *real_tables.REGRESSION]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("masks-on-tables.jsonl"))
    parser.add_argument("--tables", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    args.out.touch()
    done = {(r["table"], r["seed"]) for r in map(json.loads, args.out.read_text().splitlines())}
    for seed in args.seeds:
        for name in [name for name in args.tables if (name, seed) not in done]:
            lines = [
                json.dumps(
                    {"table": name, "seed": seed, "method": method}
                    | {key: found[key] for key in ("test", "seconds", "updating")}
                )
                for method, found in run(name, seed)
            ]
            with args.out.open("a") as file:
                file.write("\n".join(lines) + "\n")
    report(pd.read_json(args.out, lines=True))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the momentum of masked weights decays into slow denormals
    with threadpool_limits(1):
        main()
