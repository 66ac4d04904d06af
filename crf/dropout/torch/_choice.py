"""Choose the layers to mask, and refuse by name those that cannot be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn
from torch.nn.utils import parametrize

from ..._warnings import warn
from .._recipe import Recipe
from ._layers import MASKED


def find_module(model: nn.Module, key: str | nn.Module) -> tuple[str, nn.Module]:
    for name, module in model.named_modules(remove_duplicate=False):
        if module is key or name == key:
            return name, module
    raise ValueError(f"The model has no layer {key!r}.")


def choose_layers(
    model: nn.Module, layers: Any, recipe: Recipe, order: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """`order` is from `running_order`. Without it, a default choice is provisional."""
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


def _default_layers(model: nn.Module, recipe: Recipe, order: Mapping[str, Any] | None) -> list[str]:
    dense = {name: layer for name, layer in model.named_modules() if isinstance(layer, nn.Linear)}
    ran = dict.fromkeys(dense, True) if order is None else order
    suitable = [name for name in dense if ran.get(name) and dense[name].weight.requires_grad]
    names = recipe.default_layers([name for name in ran if name in dense], suitable)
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
    if not issubclass(type(layer), tuple(MASKED)):
        return "only Linear, Conv1d, Conv2d and Conv3d are supported"
    if parametrize.is_parametrized(layer) or not isinstance(layer.weight, nn.Parameter):
        return "its weight is parametrized or pruned"
    if type(layer) not in MASKED and type(layer) not in MASKED.values():
        return "it is a subclass, whose own forward would be lost"
    if layer.weight.is_meta:
        return "its weight is on the meta device"
    weights = (each for module in model.modules() for each in module.parameters(recurse=False))
    places = [each.data_ptr() for each in weights if not nn.parameter.is_lazy(each)]
    if places.count(layer.weight.data_ptr()) > 1:
        return "another layer shares its weight, and would be pruned too"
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
