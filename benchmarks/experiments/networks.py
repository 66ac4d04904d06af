"""The paper's four networks (section 3), and the random regularisers that it compares."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

IMAGE_SIZE = {"DNN1": 20, "CNN1": 24, "CNN2": None, "CNN3": 224}
_WIDTHS = {"DNN1": [800, 800], "CNN1": [150], "CNN2": [80], "CNN3": [4096, 4096]}


class DropConnect(nn.Linear):
    """Drops half of the weights, with one mask a batch."""

    def forward(self, input: Tensor) -> Tensor:
        weight = (
            self.weight * (2 * (torch.rand_like(self.weight) < 0.5))
            if self.training
            else self.weight
        )
        return nn.functional.linear(input, weight, self.bias)


class ConcreteDropout(nn.Linear):
    """Relaxed dropout of the inputs, whose rate starts at 0.5 and is learnt (Gal et al., 2017)."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__(n_in, n_out)
        self.rate_logit = nn.Parameter(torch.zeros(()))

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            dropped = torch.sigmoid((self.rate_logit + torch.rand_like(input).logit(1e-7)) / 0.1)
            input = input * (1 - dropped) / torch.sigmoid(-self.rate_logit)
        return super().forward(input)

    def penalty(self, n_rows: int) -> Tensor:
        rate = torch.sigmoid(self.rate_logit)
        entropy = -rate * rate.log() - (1 - rate) * (1 - rate).log()
        return (
            1e-4 * self.weight.square().sum() / (1 - rate) - self.in_features * entropy
        ) / n_rows


DENSE = {"linear": nn.Linear, "dropconnect": DropConnect, "concrete": ConcreteDropout}


def _features(name: str, channels: int) -> list[nn.Module]:
    if name == "CNN1":
        # A stride of 3 would leave no room for the 5 x 5 kernels that follow.
        first = [nn.Conv2d(channels, 32, 3), nn.ReLU(), nn.MaxPool2d(2)]
        return [*first, nn.Conv2d(32, 64, 5), nn.ReLU(), nn.MaxPool2d(2, stride=1)]
    if name == "CNN2":
        steps = pairwise([channels, 32, 64, 128])
        return [m for a, b in steps for m in (nn.Conv2d(a, b, 3), nn.ReLU(), nn.MaxPool2d(2))]
    if name == "CNN3":
        return [
            *(nn.Conv2d(channels, 64, 11, stride=4, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2)),
        ]
    return []


def build(
    name: str,
    example: Tensor,
    n_classes: int,
    rates: tuple[float, float] = (0, 0),
    dense: str = "linear",
    shrink: int = 1,
) -> nn.Sequential:
    """`rates` are dropout's before the first dense layer and before the later ones, which are of
    the kind `dense`. `shrink` divides the dense widths, for quick trials."""
    model = nn.Sequential(*_features(name, example.shape[1]), nn.Flatten())
    widths = [model(example[:1]).shape[1], *(w // shrink for w in _WIDTHS[name]), n_classes]
    for i, (n_in, n_out) in enumerate(pairwise(widths)):
        layer = DENSE[dense if i else "linear"](n_in, n_out)
        model.extend([nn.Dropout(rates[min(i, 1)]), layer, nn.ReLU()])
    return model[:-1].to(memory_format=torch.channels_last)


def load_pretrained(model: nn.Module, path: Path) -> None:
    """Copy a state dict in torchvision's AlexNet order into all layers but the last."""
    own = [p for name, p in model.named_parameters() if name.endswith(("weight", "bias"))]
    stored = list(torch.load(path, weights_only=True).values())
    with torch.no_grad():
        for parameter, values in zip(own[:-2], stored[:-2], strict=True):
            parameter.copy_(values.view_as(parameter))
