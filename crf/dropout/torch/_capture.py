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

from .._capture import Activations, Recorder
from .._sample import first_array, map_inputs
from ._layers import MASKED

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


def count_rows(loader: Any) -> int:
    """Without reading it; 0 if that cannot be known."""
    sampler = getattr(loader, "sampler", None)
    return len(sampler) if isinstance(sampler, Sized) else 0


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


def running_order(model: nn.Module, x: Any) -> tuple[dict[str, bool], set[str]]:
    """The layers as they start, with whether each gets one vector a row; and those of them whose
    inputs are learnt, which autograd knows."""
    ran: dict[str, bool] = {}
    learnt, n_rows = set(), len(first_array(x))

    def note(name: str, _: nn.Module, args: Any, kwargs: Any) -> None:
        inputs = first_array(args or kwargs)
        ran.setdefault(name, inputs.shape[:-1].numel() == n_rows)
        if inputs.requires_grad:
            learnt.add(name)

    with ExitStack() as hooks, torch.inference_mode(False), torch.enable_grad():
        for name, layer in model.named_modules():
            if issubclass(type(layer), tuple(MASKED)):
                hook = partial(note, name)
                hooks.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=True))
        call(model, map_inputs(lambda values: torch.as_tensor(values).detach().clone(), x))
    return ran, learnt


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

    def __init__(self, model: nn.Module, named: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self.named = model, named
        self.modules: list[Any] = list(model.modules())

    def run(self, names: list[str], x: Any, n_rows: int) -> Activations:
        self.layers: dict[str, Any] = {name: self.model.get_submodule(name) for name in names}
        self.recorder = Recorder(self.layers, to_numpy(first_array(x)), n_rows)
        self.trails: dict[str, list[Tensor]] = {}
        self.awaited: set[str] = set()
        with ExitStack() as hooks:
            for name, layer in self.layers.items():
                hook = partial(self._after_layer, name)
                hooks.enter_context(layer.register_forward_hook(hook, with_kwargs=True))
                if self.named.get(name) in self.modules:
                    hook = partial(self._after_named, name)
                    hooks.enter_context(self.named[name].register_forward_hook(hook))
            with self:
                result = call(self.model, x)
        seen = self.recorder.finish(name for name, each in self.trails.items() if result is each[0])
        if self.awaited:
            raise ValueError(f"The activation named for {min(self.awaited)!r} never ran after it.")
        return seen

    def _units_last(self, name: str, values: Tensor) -> NDArray[Any]:
        return np.moveaxis(to_numpy(values), -1 if self.layers[name].weight.ndim == 2 else 1, -1)

    def _leave(self, name: str, output: Tensor) -> None:
        self.recorder.leave(name, self._units_last(name, output))
        if self.recorder.outputs[name].shape[1] != len(self.layers[name].weight):
            raise ValueError(f"The activation of layer {name!r} changes the number of units.")

    def _after_layer(self, name: str, _: Any, args: Any, kwargs: Any, output: Tensor) -> None:
        self.recorder.enter(name, self._units_last(name, args[0] if args else kwargs["input"]))
        self._leave(name, output)
        if name not in self.named:
            self.trails[name] = [output]
        elif self.named[name] in self.modules:
            self.awaited.add(name)
        else:
            self._leave(name, self.named[name](output.clone()))

    def _after_named(self, name: str, _: Any, args: Any, output: Tensor) -> None:
        if name in self.awaited:
            self.awaited.remove(name)
            self._leave(name, output)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        called = getattr(func, "__name__", "").strip("_")
        for name, trail in list(self.trails.items()):
            if not isinstance(result, Tensor) or not any(a is t for a in args for t in trail):
                continue
            if called in _ACTIVATIONS:
                self._leave(name, result)
                del self.trails[name]
            elif result.shape[:2] == trail[0].shape[:2] and any(p in called for p in _BETWEEN):
                trail.append(result)
        return result


def _like(weight: Tensor, values: Any) -> Tensor:
    tensor = torch.as_tensor(values)  # cast before it moves, since some devices have no float64
    return (tensor.to(weight.dtype) if tensor.is_floating_point() else tensor).to(weight.device)
