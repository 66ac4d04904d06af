"""Read layers' inputs and activated outputs without disturbing the model or the training run."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader

from .._sample import (
    Activations,
    check_calls,
    first_array,
    map_inputs,
    per_unit,
    probabilities,
    real_steps,
)

_ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "selu", "celu", "gelu", "silu"),
    *("mish", "tanh", "sigmoid", "log_sigmoid", "softplus", "softsign", "softmax", "log_softmax"),
    *("hardtanh", "hardswish", "hardsigmoid", "hardshrink", "softshrink", "tanhshrink"),
    *("threshold", "clamp", "clamp_min"),
}
# Parts of the names of functions that may stand between a layer and its activation.
_BETWEEN = ("_norm", "dropout", "_pool", "add", "contiguous", "clone", "float")
_SAMPLING = ("generator", "sampler", "batch_sampler")


def to_numpy(values: Any) -> NDArray[Any]:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    values = values.detach().cpu()
    return (values.float() if values.dtype in (torch.bfloat16, torch.float16) else values).numpy()


@contextmanager
def undisturbed(model: nn.Module) -> Iterator[None]:
    """Eager evaluation mode; each module's own flag and the random state are put back."""
    flags = [(module, module.training) for module in model.modules()]
    devices = sorted({p.device.index for p in model.parameters() if p.is_cuda})
    try:
        with (
            torch.random.fork_rng(devices),
            torch.no_grad(),
            torch.compiler.set_stance("force_eager"),
        ):
            model.eval()
            yield
    finally:
        for module, flag in flags:
            module.training = flag


def borrowed_batches(loader: Any) -> Iterator[Any]:
    """Iterate over copies of the samplers, so that their generators and workers do not move."""
    if own := {k: v for k, v in getattr(loader, "__dict__", {}).items() if k in _SAMPLING}:
        loader, data = copy.copy(loader), getattr(loader, "dataset", None)
        vars(loader).update(copy.deepcopy(own, {id(data): data}), persistent_workers=False)
    yield from (batch for batch in loader if batch is not None)  # None is a batch to skip


def has_length(loader: Any) -> bool:
    return isinstance(getattr(loader, "dataset", loader), Sized)


def can_restart(loader: Any) -> bool:
    source = loader.dataset if isinstance(loader, DataLoader) else loader
    if isinstance(source, Iterator):
        return False
    # A data set may only hand on an iterator that it was given.
    held = getattr(source, "__dict__", {}).values()
    return has_length(loader) or not any(isinstance(each, Iterator) for each in held)


def call(model: nn.Module, x: Any) -> Any:
    x = map_inputs(partial(_like, next(model.parameters())), x)
    if isinstance(x, Mapping):
        return model(**x)
    return model(*(x if isinstance(x, tuple | list) else [x]))


def running_order(model: nn.Module, x: Any) -> list[str]:
    ran: dict[str, None] = {}
    with ExitStack() as hooks:
        for name, layer in model.named_modules():
            if isinstance(layer, nn.Linear):
                hook = layer.register_forward_hook(lambda *_, name=name: ran.setdefault(name))
                hooks.enter_context(hook)
        call(model, x)
    return list(ran)


def predict(model: nn.Module, x: Any, masks: Mapping[str, NDArray[np.bool_]]) -> NDArray[Any]:
    """The main output, as it would be with these masks pruned."""
    weights: dict[str, Any] = {name: model.get_submodule(name).weight for name in masks}
    own = {name: weight.data for name, weight in weights.items()}
    try:
        for name, weight in weights.items():
            keep = torch.from_numpy(masks[name].T).to(weight.device)
            weight.data = own[name] * keep.reshape(*keep.shape, *[1] * (weight.ndim - 2))
        return np.atleast_1d(to_numpy(first_array(call(model, x))))
    finally:
        for name, weight in weights.items():
            weight.data = own[name]


class Capture(TorchFunctionMode):
    """One forward pass. It follows each layer's output until an activation function takes it."""

    def __init__(
        self, model: nn.Module, layers: Mapping[str, Any], named: Mapping[str, Any], n_rows: int
    ) -> None:
        super().__init__()
        self.model, self.layers, self.named, self.n_rows = model, layers, named, n_rows
        self.calls = dict.fromkeys(layers, 0)
        self.inputs: dict[str, NDArray[Any]] = {}
        self.outputs: dict[str, NDArray[Any]] = {}
        self.trails: dict[str, list[Tensor]] = {}
        self.real: dict[str, NDArray[np.bool_] | None] = {}
        self.awaited: set[str] = set()

    def run(self, x: Any) -> Activations:
        self.x = first_array(x)
        modules = list(self.model.modules())
        with ExitStack() as hooks:
            for name, layer in self.layers.items():
                hook = partial(self._after_layer, name)
                hooks.enter_context(layer.register_forward_hook(hook, with_kwargs=True))
                if self.named.get(name) in modules:
                    hook = partial(self._after_named, name)
                    hooks.enter_context(self.named[name].register_forward_hook(hook))
            with self:
                result = call(self.model, x)
        check_calls(self.calls)
        for name, trail in self.trails.items():
            if result is trail[0]:
                self.outputs[name] = probabilities(self.outputs[name])
        if self.awaited:
            raise ValueError(f"The activation named for {min(self.awaited)!r} never ran after it.")
        return {name: (self.inputs[name], self.outputs[name]) for name in self.layers}

    def _pool(self, name: str, values: Tensor, side: int) -> NDArray[Any]:
        layer = self.layers[name]
        array = np.moveaxis(to_numpy(values), -1 if layer.weight.ndim == 2 else 1, -1)
        if side:
            self.real[name] = real_steps(array, to_numpy(self.x)) if array.ndim == 3 else None
        pooled = per_unit(array, self.real[name], self.n_rows, name)
        if pooled.shape[1] != layer.weight.shape[side]:
            raise ValueError(f"The activation of layer {name!r} changes the number of units.")
        return pooled

    def _after_layer(self, name: str, _: Any, args: Any, kwargs: Any, output: Tensor) -> None:
        self.calls[name] += 1
        self.inputs[name] = self._pool(name, args[0] if args else kwargs["input"], 1)
        self.outputs[name] = self._pool(name, output, 0)
        if name not in self.named:
            self.trails[name] = [output]
        elif self.named[name] in self.model.modules():
            self.awaited.add(name)
        else:
            self.outputs[name] = self._pool(name, self.named[name](output.clone()), 0)

    def _after_named(self, name: str, _: Any, args: Any, output: Tensor) -> None:
        if name in self.awaited:
            self.awaited.remove(name)
            self.outputs[name] = self._pool(name, output, 0)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        called = getattr(func, "__name__", "").strip("_")
        for name, trail in list(self.trails.items()):
            if not isinstance(result, Tensor) or not any(a is t for a in args for t in trail):
                continue
            if called in _ACTIVATIONS:
                self.outputs[name] = self._pool(name, result, 0)
                del self.trails[name]
            elif result.shape[:2] == trail[0].shape[:2] and any(p in called for p in _BETWEEN):
                trail.append(result)
        return result


def _like(weight: Tensor, values: Any) -> Tensor:
    tensor = torch.as_tensor(values)  # cast before it moves, since some devices have no float64
    return (tensor.to(weight.dtype) if tensor.is_floating_point() else tensor).to(weight.device)
