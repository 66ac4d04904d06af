"""Read layers' inputs and activated outputs in one eager forward pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import numpy as np
from keras import layers as L
from numpy.typing import NDArray

from .._sample import (
    Activations,
    check_calls,
    first_array,
    map_inputs,
    per_unit,
    probabilities,
    real_steps,
)
from ._layers import named_layers, to_numpy, unit_axis

_ACTIVATIONS = (L.Activation, L.ReLU, L.LeakyReLU, L.PReLU, L.ELU, L.Softmax)
# Parts of the names of layers that may stand between a layer and its activation.
_BETWEEN = ("Normalization", "Dropout", "Pooling", "Add", "Gaussian")


@contextmanager
def _watched(layer: Any, after: Callable[[Any, Any], None]) -> Iterator[None]:
    """Pass each call's input and output to `after`. Probe models fail on nested models."""
    call = layer.call

    @functools.wraps(call)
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


def running_order(model: keras.Model, x: Any) -> list[str]:
    ran: dict[str, None] = {}
    with ExitStack() as stack:
        for name, layer in named_layers(model).items():
            if isinstance(layer, L.Dense):
                stack.enter_context(
                    _watched(layer, functools.partial(lambda name, *_: ran.setdefault(name), name))
                )
        predict(model, x, {})
    return list(ran)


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

    def __init__(
        self, model: keras.Model, layers: Mapping[str, Any], named: Mapping[str, Any], n_rows: int
    ) -> None:
        self.model, self.layers, self.named, self.n_rows = model, layers, named, n_rows
        self.calls = dict.fromkeys(layers, 0)
        self.inputs: dict[str, NDArray[Any]] = {}
        self.outputs: dict[str, NDArray[Any]] = {}
        self.real: dict[str, NDArray[np.bool_] | None] = {}
        self.trails: dict[str, list[NDArray[Any]]] = {}

    def run(self, x: Any) -> Activations:
        self.x, x = first_array(x), map_inputs(_tensor, x)
        if not self.model.built:  # building calls each layer again
            self.model(x, training=False)
        with ExitStack() as stack:
            for name, layer in named_layers(self.model).items():
                if name in self.layers:
                    stack.enter_context(_watched(layer, functools.partial(self._after_layer, name)))
                elif isinstance(layer, _ACTIVATIONS) or any(
                    p in type(layer).__name__ for p in _BETWEEN
                ):
                    stack.enter_context(
                        _watched(layer, functools.partial(self._after_other, layer))
                    )
            result = self.model(x, training=False)
        check_calls(self.calls)
        for name in self._followers(result):
            self.outputs[name] = probabilities(self.outputs[name])
            del self.trails[name]
        for name in self.trails:
            raise ValueError(
                f"No activation was found after layer {name!r}. Name it with "
                f"activations={{{name!r}: 'relu'}}, or 'linear' if there is none."
            )
        return {name: (self.inputs[name], self.outputs[name]) for name in self.layers}

    def _pool(self, name: str, values: Any) -> NDArray[Any]:
        array = np.moveaxis(to_numpy(values), unit_axis(self.layers[name]), -1)
        if name not in self.real:  # the layer's input comes first
            flags = getattr(values, "_keras_mask", None)
            self.real[name] = real_steps(array, self.x, None if flags is None else to_numpy(flags))
        return per_unit(array, self.real[name], self.n_rows, name)

    def _after_layer(self, name: str, inputs: Any, output: Any) -> None:
        self.calls[name] += 1
        if name in self.named:
            output = keras.activations.get(self.named[name])(output)
        elif self.layers[name].activation is keras.activations.linear:
            self.trails[name] = [to_numpy(output)]
        self.inputs[name], self.outputs[name] = self._pool(name, inputs), self._pool(name, output)

    def _after_other(self, layer: Any, inputs: Any, output: Any) -> None:
        for name in self._followers(inputs):
            if isinstance(layer, _ACTIVATIONS):
                self.outputs[name] = self._pool(name, output)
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
