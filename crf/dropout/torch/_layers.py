"""Layers whose weights are masked in training, and switching a model's own layers to them."""

from __future__ import annotations

from functools import cache
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook


class Masked(nn.Module):
    """The mask is neither parameter nor buffer, so checkpoints and averages fit the plain model."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._add_mask()

    def _add_mask(self: Any) -> None:
        shape = (*self.weight.shape[:2], *[1] * (self.weight.ndim - 2))
        self.mask = self.weight.new_ones(shape)

    def __setstate__(self, state: Any) -> None:
        """A copy of a pruned layer, or one that is loaded, stays pruned."""
        super().__setstate__(state)
        if state.get("prunes"):
            _pruned_layers().add(self)

    def _active_weight(self) -> Tensor:
        weight: Tensor = self.weight  # type: ignore[assignment]
        return weight * self.mask.to(weight) if self.training else weight


class MaskedLinear(Masked, nn.Linear):
    """`torch.nn.Linear` that multiplies its weight by its `mask` in training mode."""

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input, self._active_weight(), self.bias)


class _MaskedConv(Masked):
    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self._active_weight(), self.bias)  # type: ignore[operator]


class MaskedConv1d(_MaskedConv, nn.Conv1d):
    """`torch.nn.Conv1d` that masks pairs of channels in training mode."""


class MaskedConv2d(_MaskedConv, nn.Conv2d):
    """`torch.nn.Conv2d` that masks pairs of channels in training mode."""


class MaskedConv3d(_MaskedConv, nn.Conv3d):
    """`torch.nn.Conv3d` that masks pairs of channels in training mode."""


MASKED: dict[type, type] = {
    nn.Linear: MaskedLinear,
    nn.Conv1d: MaskedConv1d,
    nn.Conv2d: MaskedConv2d,
    nn.Conv3d: MaskedConv3d,
}


def attach(layer: Any) -> bool:
    """Switch a plain layer in place, which keeps its parameters and hooks. False if masked."""
    if isinstance(layer, Masked):
        return False
    layer.__class__ = MASKED[type(layer)]
    layer._add_mask()
    return True


def detach(layer: Any, to_plain: bool) -> None:
    install(layer, torch.ones(layer.mask.shape[1::-1]), 1.0, False)
    if to_plain:
        del layer.mask, layer.prunes
        layer.__class__ = next(plain for plain, masked in MASKED.items() if masked is type(layer))


@torch.no_grad()
def install(layer: Any, keep: Tensor, gain: float, prunes: bool) -> None:
    """Copy an (in, out) mask in place, which compiled graphs and inference mode both survive."""
    with torch.inference_mode(False):
        layer.mask = layer.mask.to(layer.weight.data)
    layer.mask.copy_(keep.T.reshape(layer.mask.shape)).mul_(gain)
    layer.prunes = prunes
    if prunes:
        _pruned_layers().add(layer)
    else:
        _pruned_layers().discard(layer)


def read_mask(layer: Any) -> NDArray[np.bool_]:
    """Of shape (in, out). A plain layer keeps everything."""
    if not isinstance(layer, Masked):
        return np.ones(layer.weight.shape[1::-1], bool)
    return (layer.mask != 0).reshape(layer.mask.shape[:2]).T.cpu().numpy()


def prune(layer: Any) -> None:
    layer.weight.data.mul_(layer.mask.to(layer.weight.data))


@cache
def _pruned_layers() -> WeakSet[nn.Module]:
    """Momentum moves a weight that has no gradient, so these are pruned again after each step."""
    layers: WeakSet[nn.Module] = WeakSet()

    def prune_again(optimizer: Any, *_: Any) -> None:
        groups = optimizer.param_groups if layers else ()
        own = {id(each) for group in groups for each in group["params"]}
        for layer in list(layers):
            if id(layer.weight) in own:
                prune(layer)

    register_optimizer_step_post_hook(prune_again)
    return layers
