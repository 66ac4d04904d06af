"""The paper's workload: the two hidden layers of a trained 400-800-800-10 network."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

LAYERS = (range(800), range(800, 1600))


def digits(data_dir: Path, n_rows: int = 12_000) -> tuple[torch.Tensor, torch.Tensor]:
    """The first MNIST training images, at 20 x 20."""
    with np.load(data_dir / "mnist.npz") as mnist:
        images = torch.tensor(mnist["x_train"][:n_rows, None]) / 255
        labels = torch.tensor(mnist["y_train"][:n_rows]).long()
    return nn.functional.interpolate(images, 20, mode="area").flatten(1), labels


def network() -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(400, 800), nn.ReLU(), nn.Linear(800, 800), nn.ReLU(), nn.Linear(800, 10)
    )


def train(model: nn.Module, x: torch.Tensor, y: torch.Tensor, epochs: int) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(epochs):
        for batch in torch.randperm(len(y)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()


def workload(data_dir: Path) -> tuple[Any, Any]:
    """12,000 rows of 800 + 800 ReLU activations after five epochs, and their labels."""
    x, y = digits(data_dir)
    model = network()
    train(model, x, y, epochs=5)
    with torch.no_grad():
        return torch.cat([model[:2](x), model[:4](x)], dim=1).numpy(), y.numpy()
