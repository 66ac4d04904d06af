"""What the default masks add to one network, where they should help and where they could harm.

The network has dense layers of 128 and 64 units and dropout at 0.3. Adam trains it on at most 2,500
rows for 20 epochs, with no early stopping. The score is the AUC for two classes, and otherwise the
accuracy. Fashion-MNIST needs its four files in a folder `fashion-mnist` of `--data-dir`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from crf.dropout.torch import DeterministicDropout

from . import real_tables, tables
from .experiments import data
from .real_tables import Source

_MOST_ROWS, _TRAINING_ROWS, _EPOCHS, _BATCH, _SEEDS = 7500, 2500, 20, 64, 3
BOARDS = {
    "tic-tac-toe": Source("keel", "tic-tac-toe"),
    "rook against pawn": Source("keel", "chess"),
    "rook against king": Source("common", "classification/kr-vs-k/kr-vs-k.dat"),
    "car": Source("common", "classification/car/car.dat"),
    "nursery": Source("common", "classification/nursery/nursery.dat"),
}
NOISY = "churn attrition telco insurance arrests juice loanapp wives ces bfi".split()  # noqa: SIM905

Data = tuple[Tensor, Tensor]


def _encoded(table: pd.DataFrame, y: Any, n_noise: int = 0) -> Data:
    columns = np.nan_to_num(scale(pd.get_dummies(table).astype(float))).clip(-5, 5)
    noise = np.random.default_rng(0).normal(size=(len(y), n_noise))
    labels = np.unique(y, return_inverse=True)[1]
    return torch.tensor(np.hstack([columns, noise])).float(), torch.tensor(labels)


def _images(folder: Path, name: str) -> Data:
    x, y = data.load(data.source((folder,), name), name, "train", None)
    return (x[:_MOST_ROWS] - x.mean(dim=0)) / x.std(), y[:_MOST_ROWS]


def _network(x: Tensor, n_classes: int, convolutions: bool) -> nn.Module:
    front: list[nn.Module] = []
    if convolutions:
        front = [nn.Conv2d(1, 8, 5), nn.ReLU(), nn.MaxPool2d(2)]
        front += [nn.Conv2d(8, 9, 5), nn.ReLU(), nn.MaxPool2d(2)]
    width = 144 if convolutions else x[0].numel()
    hidden = [nn.Linear(width, 128), nn.ReLU(), nn.Dropout(0.3)]
    hidden += [nn.Linear(128, 64), nn.ReLU(), nn.Dropout(0.3)]
    return nn.Sequential(*front, nn.Flatten(), *hidden, nn.Linear(64, n_classes))


def train(
    x: Tensor, y: Tensor, seed: int, masked: bool, convolutions: bool = False
) -> tuple[float, float]:
    """The score on the other rows, and the share of the connections dropped, in percent."""
    torch.manual_seed(seed)
    order, n_rows = torch.randperm(len(y)), min(_TRAINING_ROWS, len(y) * 2 // 3)
    (x, x_new), (y, y_new) = ((each[order[:n_rows]], each[order[n_rows:]]) for each in (x, y))
    model = _network(x, int(max(y.max(), y_new.max())) + 1, convolutions)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    masks = DeterministicDropout(model, random_state=seed)
    for _ in range(_EPOCHS):
        if masked:
            masks.update(x, y)
        for rows in torch.randperm(n_rows).split(_BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
    logits = model.eval()(x_new).detach()
    dropped = masks.history[-1]["dropped"] if masked else 0
    if logits.shape[1] == 2:
        return 100 * roc_auc_score(y_new, logits[:, 1] - logits[:, 0]), 100 * dropped
    return 100 * float((logits.argmax(dim=1) == y_new).float().mean()), 100 * dropped


def _compare(names: Iterable[str], load: Callable[[str], Data], seed: int, **options: bool) -> None:
    rows = {}
    for name in names:
        run = partial(train, *load(name), **options)
        seeds = range(seed, seed + _SEEDS)
        plain, _ = np.mean([run(each, masked=False) for each in seeds], axis=0)
        masked, dropped = np.mean([run(each, masked=True) for each in seeds], axis=0)
        rows[name] = {"no masks": plain, "gain": masked - plain, "% dropped": dropped}
    found = pd.DataFrame(rows).T
    tables.show(pd.concat([found, found.agg(["mean"])]))


def useful(folder: Path, seed: int) -> None:
    def load(name: str) -> Data:
        X, y = tables.numeric(folder, name, _MOST_ROWS)
        return _encoded(pd.DataFrame(X), y)

    _compare(["satellite", "letter"], load, seed)


def boards(_: Path, seed: int) -> None:
    def load(name: str) -> Data:
        table, y = BOARDS[name].load(True, _MOST_ROWS)
        return _encoded(table.astype(str), y)

    _compare(BOARDS, load, seed)


def learnt(folder: Path, seed: int) -> None:
    _compare(["fashion-mnist"], partial(_images, folder), seed, convolutions=True)


def noisy(_: Path, seed: int) -> None:
    _compare(NOISY, lambda name: _encoded(*real_tables.load(name)), seed)


def among_noise(_: Path, seed: int) -> None:
    _compare(NOISY, lambda name: _encoded(*real_tables.load(name), n_noise=100), seed)


def digits(folder: Path, seed: int) -> None:
    _compare(["mnist-random*"], partial(_images, folder), seed)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the momentum of masked weights decays into slow denormals
    with threadpool_limits(1):
        tables.main(__doc__, useful, boards, learnt, noisy, among_noise, digits)
