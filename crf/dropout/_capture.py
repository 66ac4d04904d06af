"""What the frameworks share in reading layers' inputs and outputs, in one forward pass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

Activations = dict[str, tuple[NDArray[Any], NDArray[Any]]]


class Recorder:
    """Keeps each layer's inputs and outputs as (rows, units). `x` is the model's main input."""

    def __init__(self, names: Iterable[str], x: NDArray[Any], n_rows: int) -> None:
        self.x, self.n_rows = x, n_rows
        self.calls = dict.fromkeys(names, 0)
        self.inputs: dict[str, NDArray[Any]] = {}
        self.outputs: dict[str, NDArray[Any]] = {}
        self.real: dict[str, NDArray[np.bool_] | None] = {}

    def enter(self, name: str, inputs: NDArray[Any], flags: NDArray[Any] | None = None) -> None:
        """Arrays have their units last. `flags` mark the real time steps, if they are known."""
        self.calls[name] += 1
        self.real[name] = _real_steps(inputs, self.x, flags) if inputs.ndim == 3 else None
        self.inputs[name] = self._per_unit(name, inputs)

    def leave(self, name: str, outputs: NDArray[Any]) -> None:
        self.outputs[name] = self._per_unit(name, outputs)

    def finish(self, last_layers: Iterable[str]) -> Activations:
        """`last_layers` give the model's logits, whose activation the loss applies."""
        for name, count in self.calls.items():
            if count != 1:
                how = "never called" if count == 0 else f"called {count} times"
                raise ValueError(
                    f"Layer {name!r} was {how} in a forward pass in evaluation mode; a masked "
                    "layer must run exactly once. Leave it out with layers=."
                )
        for name in last_layers:
            logits = self.outputs[name]
            with np.errstate(invalid="ignore"):  # non-finite values are refused later, by layer
                self.outputs[name] = softmax(logits, 1) if logits.shape[1] > 1 else expit(logits)
        return {name: (self.inputs[name], self.outputs[name]) for name in self.calls}

    def _per_unit(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        """The mean over pixels or real time steps: a copy, safe from in-place activations."""
        if values.ndim < 2 or len(values) != self.n_rows:
            raise ValueError(
                f"Layer {name!r} saw shape {values.shape} for {self.n_rows} labels. Its first axis "
                "must be the batch, so that each row has one label."
            )
        real = self.real[name]
        if real is not None and real.shape == values.shape[:-1]:
            return values.mean(axis=1, where=real[..., None])
        return values.mean(axis=tuple(range(1, values.ndim - 1)))


def _real_steps(inputs: NDArray[Any], x: NDArray[Any], flags: Any) -> NDArray[np.bool_]:
    """Of shape (rows, steps): the `flags`, or else False for a run of zeros at either end.

    `inputs` are a layer's, as (rows, steps, units). The model's `x` counts if it matches them.
    """
    real = np.ones(inputs.shape[:2], bool) if flags is None else flags.astype(bool)
    for each in (inputs, x) if flags is None else ():
        if each.shape[:2] == real.shape:
            filled = np.count_nonzero(each.reshape(*real.shape, -1), axis=2)
            real &= (filled.cumsum(axis=1) > 0) & (filled[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    return real | ~real.any(axis=1, keepdims=True)
