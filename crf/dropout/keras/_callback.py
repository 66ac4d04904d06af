"""The callback that updates the masks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from .._recipe import read_recipe
from .._sample import Batch, array_batches, loader_batches, map_inputs, peek, split_batch
from .._schedule import Network, Records, Schedule
from ._capture import Capture, predict, running_order
from ._layers import Masked, find_layers, named_layers, to_numpy


class DeterministicDropout(Records, keras.callbacks.Callback):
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
    activations : dict, default=None
        For a layer whose activation is not found by itself: a function, or the name of one in
        `keras.activations`, to apply to the layer's output.
    recipe, kappa, sparsity, task, unpack, batch_size, random_state, n_jobs, **ingredients
        As for `crf.dropout.torch.DeterministicDropout`. Give a seed if a resumed run is to equal
        an unbroken one.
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
        settings = read_recipe(recipe, kappa, sparsity, ingredients)
        self._schedule = Schedule(settings, task, batch_size, random_state, n_jobs)
        if y is None and _is_endless(x):
            raise ValueError("The data set must be finite and able to start again each epoch.")
        self._x, self._y, self._unpack = x, y, unpack or split_batch
        self._order: dict[str, bool] = {}  # of the layers, as they run
        self._next_step = 0
        self._keys, self._activations = layers, activations or {}

    @property
    def masks(self) -> dict[str, NDArray[np.bool_]]:
        """Each layer's mask by name, of shape (in, out); True keeps. Empty before `fit`."""
        if self.model is None:
            return {}
        return {name: layer.mask for name, layer in self._choose_layers().items()}

    def on_train_begin(self, logs: Any = None) -> None:
        self._order = {}
        if not to_numpy(self.model.optimizer.iterations):  # another model, or a new start
            self._next_step = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        model = self.model  # on JAX, this fetches the current weights and keeps our changes
        schedule = self._schedule
        if "training" not in inspect.signature(model.call).parameters:
            raise ValueError("The model's call has no `training` argument, so it would never mask.")
        # Each `fit` counts its epochs from 0, though the model may have trained before.
        has_trained = getattr(model, "optimizer", None) and to_numpy(model.optimizer.iterations) > 0
        step = max(epoch, int(bool(has_trained)), self._next_step)
        rng = schedule.generator(step)
        batches = self._batches(rng)
        if not self._order:
            probe, batches = peek(batches)
            self._order = running_order(model, probe)
        layers = self._choose_layers()
        if frozen := [name for name, layer in layers.items() if not layer.kernel.trainable]:
            raise ValueError(
                f"Layers {frozen} are frozen, so a pruned weight could never grow back."
            )
        trained = [
            name for name, each in find_layers(model, self._order).items() if each.trainable_weights
        ]
        capture = Capture(model, self._activations)
        network = Network(self.masks, set(trained[1:]), capture.run, partial(predict, model))
        update, self._next_step = schedule.plan(step, network, batches, 0, rng), step + 1
        for name, mask in schedule.record(update).items():
            layers[name].holder.values.assign(mask * np.float32(schedule.gain(mask)))
            layers[name]._prunes = schedule.recipe.prune
        self._prune()

    def _prune(self, *_: Any, **__: Any) -> None:
        for layer in self._choose_layers().values():
            layer._prune()

    # At the end of training, an average of the weights may just have replaced them.
    on_test_begin = on_epoch_end = on_train_end = _prune

    def _batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        if self._y is not None:
            x, most = map_inputs(to_numpy, self._x), self._schedule.recipe.max_rows
            return array_batches(x, to_numpy(self._y), most, self._schedule.batch_size, rng)
        batches = self._x
        if isinstance(batches, keras.utils.PyDataset):
            batches = map(batches.__getitem__, range(batches.num_batches))
        # Inputs and labels in one pass: a second pass may shuffle differently.
        pairs = loader_batches(batches, self._unpack, to_numpy, sized=True)
        return ((map_inputs(to_numpy, x), y) for x, y in pairs)

    def _choose_layers(self) -> dict[str, Any]:
        keys = self._keys
        if keys is None:
            layers = named_layers(self.model)
            keys = [name for name, layer in layers.items() if isinstance(layer, Masked)]
            dense = [
                name for name, layer in layers.items() if isinstance(layer, keras.layers.Dense)
            ]
            if keys and keys == dense:
                ran = self._order or dict.fromkeys(dense, True)
                suitable = [name for name in dense if ran.get(name) and layers[name].trainable]
                keys = self._schedule.recipe.default_layers(
                    [n for n in ran if n in dense], suitable
                )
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
