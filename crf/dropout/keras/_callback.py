"""The callback that updates the masks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from ..._checks import OPTIONAL_COUNT, check
from .._recipe import read_recipe
from .._sample import array_batches, collect, loader_batches, map_inputs, split_batch
from .._schedule import Schedule
from ._capture import Capture, predict, running_order
from ._layers import Masked, find_layers, named_layers, to_numpy


class DeterministicDropout(keras.callbacks.Callback):
    """Mask a model's least important connections, chosen at the start of epochs.

    The model needs masked layers: build it with `MaskedDense`, or convert it with `add_masks`.

    Parameters
    ----------
    x : array, or iterable of batches
        The training inputs (a list or dict of them for a model with several), or a finite data
        set of ``(inputs, labels)`` batches: `tf.data`, a `PyDataset` or a PyTorch loader.
    y : array, default=None
        Numbers or class labels, plain or one-hot; None with a data set.
    layers : list of str or keras.Layer, default=None
        The masked layers to update. None takes all of them; but if they are exactly the model's
        dense layers, the recipe chooses among them.
    recipe : {"tuned", "paper"}, default="tuned"
        "paper" is the paper exactly, on the dense layers after the first. "tuned" is what did
        best in our experiments, and may be retuned in later releases.
    kappa : float, default=None
        The threshold of Eq. 14; larger keeps more. None takes the recipe's.
    sparsity : float, default=None
        The share of each layer's connections to drop, in place of `kappa`.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes fractions as a number. Whole numbers are classes if the model has an output
        for each, and a number if it has one output for more than two values.
    unpack : callable, default=None
        A function from a batch to ``(inputs, labels)``, for batches of any other form.
    activations : dict, default=None
        For a layer whose activation is not found by itself: a function, or the name of one in
        `keras.activations`, to apply to the layer's output.
    batch_size : int, default=256
        Rows per forward pass when `x` is an array.
    random_state : int or RandomState, default=None
        The seed. Give one if a resumed run is to equal an unbroken one.
    n_jobs : int, default=None
        The forest's threads.
    **ingredients
        Overrides of the recipe's `importance`, `forest`, `max_rows`, `rescale` and `prune`.
    """

    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        layers: Any = None,
        recipe: str = "tuned",
        kappa: float | None = None,
        sparsity: float | None = None,
        task: str = "auto",
        unpack: Callable[[Any], tuple[Any, Any]] | None = None,
        activations: Mapping[Any, Any] | None = None,
        batch_size: int = 256,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        **ingredients: Any,
    ) -> None:
        super().__init__()
        check({"batch_size": OPTIONAL_COUNT}, {"batch_size": batch_size or 0})
        self._schedule = Schedule(
            read_recipe(recipe, kappa, sparsity, ingredients), task, random_state, n_jobs
        )
        if y is None and _is_endless(x):
            raise ValueError("The data set must be finite and able to start again each epoch.")
        self._x, self._y, self._unpack = x, y, unpack or split_batch
        self._order: list[str] | None = None  # of the dense layers, as they run
        self._keys, self._activations, self._batch_size = layers, activations or {}, batch_size

    @property
    def masks(self) -> dict[str, NDArray[np.bool_]]:
        """Each layer's mask by name, of shape (in, out); True keeps. Empty before `fit`."""
        if self.model is None:
            return {}
        return {name: layer.mask for name, layer in self._choose_layers().items()}

    @property
    def importances(self) -> dict[str, NDArray[np.float64]]:
        """Each layer's last scores by name, of shape (in, out). Empty before an update."""
        return dict(self._schedule.importances)

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict per update and layer, with "update", "layer", and shares "dropped", "changed"."""
        return [dict(entry) for entry in self._schedule.history]

    def on_train_begin(self, logs: Any = None) -> None:
        self._order = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        model = self.model  # on JAX, this fetches the current weights and keeps our changes
        schedule = self._schedule
        if "training" not in inspect.signature(model.call).parameters:
            raise ValueError("The model's call has no `training` argument, so it would never mask.")
        if self._order is None:
            self._order = running_order(model, next(iter(self._batches(schedule.generator(0))))[0])
        layers = self._choose_layers()
        if frozen := [name for name, layer in layers.items() if not layer.kernel.trainable]:
            raise ValueError(
                f"Layers {frozen} are frozen, so a pruned weight could never grow back."
            )
        masks = old = self.masks
        if schedule.is_due(epoch, old):
            rng = schedule.generator(epoch)
            named = dict(
                zip(find_layers(model, self._activations), self._activations.values(), strict=True)
            )
            seen = collect(
                self._batches(rng),
                lambda x, n: Capture(model, layers, named, n).run(x),
                schedule.recipe.max_rows,
                rng,
            )
            masks, schedule.importances = schedule.choose(seen, partial(predict, model), rng)
        schedule.record(epoch, old, masks)
        for name, mask in masks.items():
            layers[name].holder.values.assign(mask * np.float32(schedule.gain(mask)))
            layers[name]._prunes = schedule.recipe.prune
        self._prune()

    def _prune(self, *_: Any, **__: Any) -> None:
        for layer in self._choose_layers().values():
            layer._prune()

    # At the end of training, an average of the weights may just have replaced them.
    on_test_begin = on_epoch_end = on_train_end = _prune

    def _batches(self, rng: np.random.Generator) -> Iterable[tuple[Any, NDArray[Any]]]:
        if self._y is not None:
            x, most = map_inputs(to_numpy, self._x), self._schedule.recipe.max_rows
            return array_batches(x, to_numpy(self._y), most, self._batch_size, rng)
        batches = self._x
        if isinstance(batches, keras.utils.PyDataset):
            batches = map(batches.__getitem__, range(batches.num_batches))
        # Inputs and labels in one pass: a second pass may shuffle differently.
        pairs = loader_batches(batches, self._unpack, to_numpy, sized=True)
        return ((map_inputs(to_numpy, x), y) for x, y in pairs)

    def _choose_layers(self) -> dict[str, Any]:
        keys = self._keys
        if keys is None:
            layers = named_layers(self.model).items()
            keys = [name for name, layer in layers if isinstance(layer, Masked)]
            if keys and keys == [n for n, layer in layers if isinstance(layer, keras.layers.Dense)]:
                keys = self._schedule.recipe.default_layers(self._order or keys)
        chosen = find_layers(self.model, keys)
        plain = [name for name, layer in chosen.items() if not isinstance(layer, Masked)]
        if plain or not chosen:
            problem = f"Layers {plain} are not masked" if plain else "The model has no masked"
            raise ValueError(f"{problem} layers. Use MaskedDense, or convert it with add_masks.")
        return chosen


def _is_endless(batches: Any) -> bool:
    if isinstance(batches, keras.utils.PyDataset):
        return batches.num_batches is None
    if hasattr(batches, "cardinality"):
        return int(batches.cardinality()) == -1  # tf.data.INFINITE_CARDINALITY
    return isinstance(batches, Iterator)
