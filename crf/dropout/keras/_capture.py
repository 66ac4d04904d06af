"""Read layers' inputs and activated outputs in one eager forward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

import keras
import numpy as np
from keras import layers as L
from numpy.typing import NDArray

from .._capture import Activations, Recorder
from .._sample import first_array, map_inputs
from ._layers import find_layers, named_layers, to_numpy, unit_axis

_ACTIVATIONS = (L.Activation, L.ReLU, L.LeakyReLU, L.PReLU, L.ELU, L.Softmax)
# Parts of the names of layers that may stand between a layer and its activation.
_BETWEEN = ("Normalization", "Dropout", "Pooling", "Add", "Gaussian")


@contextmanager
def _watched(layer: Any, after: Callable[[Any, Any], None]) -> Iterator[None]:
    """Pass each call's input and output to `after`. Probe models fail on nested models."""
    call = layer.call

    @wraps(call)
    def watched(*args: Any, **kwargs: Any) -> Any:
        output = call(*args, **kwargs)
        after(args[0] if args else kwargs["inputs"], output)
        return output

    own = vars(layer).get("call")
    vars(layer)["call"] = watched
    try:
        yield
    finally:
        del vars(layer)["call"]
        if own is not None:
            vars(layer)["call"] = own


def running_order(model: keras.Model, x: Any) -> dict[str, bool]:
    """The layers with weights as they finish, and whether each is dense with one vector a row."""
    ran: dict[str, bool] = {}
    n_rows = len(first_array(x))

    def note(name: str, layer: Any, inputs: Any, _: Any) -> None:
        ran.setdefault(name, isinstance(layer, L.Dense) and np.prod(inputs.shape[:-1]) == n_rows)

    with ExitStack() as stack:
        for name, layer in named_layers(model).items():
            if layer.weights or not layer.built:
                stack.enter_context(_watched(layer, partial(note, name, layer)))
        predict(model, x, {})
    return ran


def predict(model: keras.Model, x: Any, masks: Mapping[str, NDArray[np.bool_]]) -> NDArray[Any]:
    """The main output, as it would be with these masks pruned."""
    kernels = {name: layer.kernel for name, layer in named_layers(model).items() if name in masks}
    pruned = [(kernel, to_numpy(kernel.value) * masks[name]) for name, kernel in kernels.items()]
    with keras.StatelessScope(pruned) if pruned else ExitStack():
        return to_numpy(first_array(model(map_inputs(_tensor, x), training=False)))


def _tensor(values: Any) -> Any:
    """Text stays as it is, for lookup layers."""
    return values if values.dtype.kind in "OSU" else keras.ops.convert_to_tensor(values)


class Capture:
    """Follows each linear layer's output, by value, until an activation layer takes it."""

    def __init__(self, model: keras.Model, named: Mapping[Any, Any]) -> None:
        self.model = model
        self.named = dict(zip(find_layers(model, named), named.values(), strict=True))

    def run(self, names: list[str], x: Any, n_rows: int) -> Activations:
        self.layers = find_layers(self.model, names)
        self.recorder = Recorder(self.layers, first_array(x), n_rows)
        self.trails: dict[str, list[NDArray[Any]]] = {}
        with ExitStack() as stack:
            for name, layer in named_layers(self.model).items():
                is_between = any(part in type(layer).__name__ for part in _BETWEEN)
                if name in self.layers:
                    stack.enter_context(_watched(layer, partial(self._after_layer, name)))
                elif is_between or isinstance(layer, _ACTIVATIONS):
                    stack.enter_context(_watched(layer, partial(self._after_other, layer)))
            result = self.model(map_inputs(_tensor, x), training=False)
        last_layers = self._followers(result)
        seen = self.recorder.finish(last_layers)
        for name in sorted(self.trails.keys() - last_layers):
            raise ValueError(
                f"No activation was found after layer {name!r}. Name it with "
                f"activations={{{name!r}: 'relu'}}, or 'linear' if there is none."
            )
        return seen

    def _units_last(self, name: str, values: Any) -> NDArray[Any]:
        return np.moveaxis(to_numpy(values), unit_axis(self.layers[name]), -1)

    def _after_layer(self, name: str, inputs: Any, output: Any) -> None:
        if name in self.named:
            output = keras.activations.get(self.named[name])(output)
        elif self.layers[name].activation is keras.activations.linear:
            self.trails[name] = [to_numpy(output)]
        flags = getattr(inputs, "_keras_mask", None)
        flags = None if flags is None else to_numpy(flags)
        self.recorder.enter(name, self._units_last(name, inputs), flags)
        self.recorder.leave(name, self._units_last(name, output))

    def _after_other(self, layer: Any, inputs: Any, output: Any) -> None:
        for name in self._followers(inputs):
            if isinstance(layer, _ACTIVATIONS):
                self.recorder.leave(name, self._units_last(name, output))
                del self.trails[name]
            elif len(output.shape) == self.trails[name][0].ndim:
                self.trails[name].append(to_numpy(output))

    def _followers(self, tensors: Any) -> list[str]:
        """The layers whose trail holds one of these. By value, since casts make new tensors."""
        if not self.trails:
            return []
        arrays = [to_numpy(tensor) for tensor in keras.tree.flatten(tensors)]
        return [
            name
            for name, trail in self.trails.items()
            if any(np.array_equal(a, b, equal_nan=True) for a in arrays for b in trail)
        ]
