"""Layers whose weights are masked in training, and switching a model's own layers to them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..._warnings import warn
from .._recipe import Recipe


class Masked(nn.Module):
    """The mask is neither parameter nor buffer, so checkpoints and averages fit the plain model."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._add_mask()

    def _add_mask(self: Any) -> None:
        shape = (*self.weight.shape[:2], *[1] * (self.weight.ndim - 2))
        self.mask = self.weight.new_ones(shape)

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


_MASKED: dict[type, type] = {
    nn.Linear: MaskedLinear,
    nn.Conv1d: MaskedConv1d,
    nn.Conv2d: MaskedConv2d,
    nn.Conv3d: MaskedConv3d,
}


def find_module(model: nn.Module, key: str | nn.Module) -> tuple[str, nn.Module]:
    for name, module in model.named_modules(remove_duplicate=False):
        if module is key or name == key:
            return name, module
    raise ValueError(f"The model has no layer {key!r}.")


def choose_layers(
    model: nn.Module, layers: Any, recipe: Recipe, order: list[str] | None = None
) -> dict[str, Any]:
    """`order` lists the dense layers as they run. Without it, a default choice is provisional."""
    check_unsharded(model)
    if layers is None:
        layers = _default_layers(model, recipe, order)
    elif isinstance(layers, str) or not isinstance(layers, Iterable):
        layers = [layers]
    chosen = dict(find_module(model, key) for key in layers)
    if not chosen:
        raise ValueError("layers is empty.")
    for name, layer in chosen.items():
        if reason := _objection(model, layer):
            raise ValueError(f"Layer {name!r} ({type(layer).__name__}) cannot be masked: {reason}.")
    return chosen


def _default_layers(model: nn.Module, recipe: Recipe, order: list[str] | None) -> list[str]:
    dense = {name: layer for name, layer in model.named_modules() if isinstance(layer, nn.Linear)}
    names = recipe.default_layers(list(dense) if order is None else order)
    refused = {name: why for name in names if (why := _objection(model, dense[name]))}
    if len(refused) == len(names):
        usable = [name for name in dense if not _objection(model, dense[name])]
        return (
            usable[:1]
            if usable and order is None and not isinstance(model, nn.Sequential)
            else names
        )
    for name, why in refused.items():
        warn(f"Layer {name!r} is left unmasked: {why}.")
    return [name for name in names if name not in refused]


def _objection(model: nn.Module, layer: Any) -> str | None:
    if any(isinstance(m, nn.MultiheadAttention) and m.out_proj is layer for m in model.modules()):
        return "attention reads its weight without calling it"
    if isinstance(layer, nn.modules.lazy.LazyModuleMixin):
        return "it is lazy; run one batch through the model first"
    if not issubclass(type(layer), tuple(_MASKED)):
        return "only Linear, Conv1d, Conv2d and Conv3d are supported"
    if parametrize.is_parametrized(layer) or not isinstance(layer.weight, nn.Parameter):
        return "its weight is parametrized or pruned"
    if type(layer) not in _MASKED and type(layer) not in _MASKED.values():
        return "it is a subclass, whose own forward would be lost"
    if layer.weight.is_meta:
        return "its weight is on the meta device"
    if not layer.weight.requires_grad:
        return "it is frozen, so a pruned weight could never grow back"
    if getattr(layer, "groups", 1) != 1:
        return "a grouped convolution does not join every pair of channels"
    return None


def check_unsharded(model: nn.Module) -> None:
    for name, module in model.named_modules():
        kinds = {kind.__name__ for kind in type(module).__mro__}
        if kinds & {"FSDPModule", "FullyShardedDataParallel"}:
            raise ValueError(f"Module {name!r} is sharded by FSDP, which masks do not support.")


def attach(layer: Any) -> bool:
    """Switch a plain layer in place, which keeps its parameters and hooks. False if masked."""
    if isinstance(layer, Masked):
        return False
    layer.__class__ = _MASKED[type(layer)]
    layer._add_mask()
    return True


def detach(layer: Any, to_plain: bool) -> None:
    _pruned_layers().discard(layer)
    layer.mask.fill_(1)
    if to_plain:
        del layer.mask
        layer.__class__ = next(plain for plain, masked in _MASKED.items() if masked is type(layer))


@torch.no_grad()
def install(layer: Any, keep: Tensor, gain: float, prunes: bool) -> None:
    """Copy an (in, out) mask in place, which compiled graphs and inference mode both survive."""
    with torch.inference_mode(False):
        layer.mask = layer.mask.to(layer.weight.data)
    layer.mask.copy_(keep.T.reshape(layer.mask.shape)).mul_(gain)
    (_pruned_layers().add if prunes else _pruned_layers().discard)(layer)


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
