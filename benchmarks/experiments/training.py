"""Train and score one cell of a table."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from crf.dropout.torch import DeterministicDropout, MaskedLinear

from . import data, networks
from .importances import Ranking

VALIDATION_ROWS = 5000
_PLACES = {"hidden": slice(1, -1)}


@dataclass(frozen=True)
class Method:
    """Ordinary regularisers, and the settings of our adapter if there are masks."""

    rates: tuple[float, float] = (0, 0)
    dense: str = "linear"
    masks: dict[str, Any] | None = None
    place: str | None = None
    ranking: str | None = None


@dataclass(frozen=True)
class Cell:
    """One training run. The defaults are the paper's protocol."""

    network: str
    data: str
    method: Method = field(default_factory=Method)
    seed: int = 0
    train_rows: int | None = None
    epochs: int = 250
    decay_every: int = 25
    scored_on: str = "test"


def run(cell: Cell, path: Path, pretrained: Path | None = None) -> dict[str, Any]:
    size = networks.IMAGE_SIZE[cell.network]
    x, y = data.load(path, cell.data, "train", size)
    if cell.scored_on == "validation":
        cut = len(y) - min(VALIDATION_ROWS, len(y) // 3)
        held, x, y = (x[cut:], y[cut:]), x[:cut], y[:cut]
    else:
        held = data.load(path, cell.data, "test", size)
    torch.manual_seed(cell.seed)
    rows, n_classes = torch.randperm(len(y))[: cell.train_rows], int(y.max()) + 1
    x, y = x[rows], y[rows]
    # Without this, a short run with dropout is far from converged on noisy backgrounds.
    centre, spread = x.mean(dim=0), x.std()
    x, held = (x - centre) / spread, ((held[0] - centre) / spread, held[1])
    model = networks.build(cell.network, x, n_classes, cell.method.rates, cell.method.dense)
    if cell.network == "CNN3" and pretrained:
        networks.load_pretrained(model, pretrained)
    history = train(model, x, y, cell)
    return {
        "accuracy": accuracy(model, *held, masked=cell.scored_on == "test, masked"),
        "dropped": history,
    }


def train(model: nn.Module, x: Tensor, y: Tensor, cell: Cell) -> dict[str, list[float]]:
    """Returns each masked layer's share dropped, by epoch."""
    masks = _adapter(model, cell.method, cell.seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, cell.decay_every, 0.1)
    concrete = [m for m in model.modules() if isinstance(m, networks.ConcreteDropout)]
    for _ in range(cell.epochs):
        if masks:
            masks.update(x, y)
        for batch in torch.randperm(len(y)).split(32):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x[batch]), y[batch])
            (loss + sum(layer.penalty(len(y)) for layer in concrete)).backward()
            optimizer.step()
        schedule.step()
    dropped: dict[str, list[float]] = {}
    for entry in masks.history if masks else []:
        dropped.setdefault(entry["layer"], []).append(round(entry["dropped"], 3))
    return dropped


def _adapter(model: nn.Module, method: Method, seed: int) -> DeterministicDropout | None:
    if method.masks is None:
        return None
    settings = dict(method.masks)
    if method.ranking:
        base = {key: settings[key] for key in ("recipe", "importance", "forest") if key in settings}
        settings["importance"] = Ranking(method.ranking, base, model, seed)
    dense = [module for module in model.modules() if isinstance(module, nn.Linear)]
    layers = dense[_PLACES[method.place]] if method.place else None
    return DeterministicDropout(model, layers, random_state=seed, **settings)


@torch.no_grad()
def accuracy(model: nn.Module, x: Tensor, y: Tensor, masked: bool = False) -> float:
    model.eval()
    for module in model.modules():
        module.training = masked and isinstance(module, MaskedLinear)
    guesses = torch.cat([model(batch).argmax(dim=1) for batch in x.split(256)])
    return round(100 * float((guesses == y).float().mean()), 2)
