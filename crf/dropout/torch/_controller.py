"""The object that a training loop holds."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import nn

from ..._checks import OPTIONAL_COUNT, check, check_version
from .._recipe import read_recipe
from .._sample import array_batches, collect, loader_batches, map_inputs, split_batch
from .._schedule import Masks, Schedule
from ._capture import (
    Capture,
    borrowed_batches,
    has_length,
    predict,
    running_order,
    to_numpy,
    undisturbed,
)
from ._layers import attach, check_unsharded, choose_layers, detach, find_module, install, prune

FORMAT_VERSION = 1

Choice = tuple[Masks, dict[str, NDArray[np.float64]]]


class DeterministicDropout:
    """Mask a model's least important connections, chosen by `update`.

    The layers are changed in place and keep their parameters, so optimizers, hooks and
    checkpoints go on working. In evaluation mode the model is a plain one.

    Parameters
    ----------
    model : torch.nn.Module
        A network, perhaps compiled or wrapped for distributed training.
    layers : list of str or torch.nn.Module, default=None
        The `Linear` and `Conv` layers to mask. None leaves the choice to the recipe.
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
        For a layer whose activation is not found by itself: a module of the model (or its name)
        whose output to use, or a function to apply to the layer's output.
    batch_size : int, default=256
        Rows per forward pass when `update` is given arrays.
    random_state : int or RandomState, default=None
        The seed.
    n_jobs : int, default=None
        The forest's threads.
    **ingredients
        Overrides of the recipe's `importance`, `forest`, `max_rows`, `rescale` and `prune`.
    """

    def __init__(
        self,
        model: nn.Module,
        layers: Iterable[str | nn.Module] | str | nn.Module | None = None,
        *,
        recipe: str = "tuned",
        kappa: float | None = None,
        sparsity: float | None = None,
        task: str = "auto",
        unpack: Callable[[Any], tuple[Any, Any]] | None = None,
        activations: Mapping[Any, str | Callable[..., Any]] | None = None,
        batch_size: int = 256,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        **ingredients: Any,
    ) -> None:
        check({"batch_size": OPTIONAL_COUNT}, {"batch_size": batch_size or 0})
        self._schedule = Schedule(
            read_recipe(recipe, kappa, sparsity, ingredients), task, random_state, n_jobs
        )
        self._model = model = _unwrap(model)
        chosen = choose_layers(model, layers, self._schedule.recipe)
        self._follows_recipe, self._unpack = layers is None, unpack
        self._activations = {
            find_module(model, key)[0]: find_module(model, how)[1] if isinstance(how, str) else how
            for key, how in (activations or {}).items()
        }
        self._batch_size = batch_size
        self._step = 0
        self._layers: dict[str, Any] = {}
        self._switched: list[nn.Module] = []
        self._adopt(chosen)

    def _adopt(self, layers: dict[str, Any]) -> None:
        for name in self._layers.keys() - layers.keys():
            detach(self._layers[name], self._layers[name] in self._switched)
        self._switched += [layer for layer in layers.values() if attach(layer)]
        self._layers = layers

    @property
    def masks(self) -> dict[str, NDArray[np.bool_]]:
        """Each layer's mask by name, of shape (in, out); True keeps. All True before an update."""
        return {
            name: to_numpy(layer.mask != 0).reshape(layer.mask.shape[:2]).T
            for name, layer in self._layers.items()
        }

    @property
    def importances(self) -> dict[str, NDArray[np.float64]]:
        """Each layer's last scores by name, of shape (in, out). Empty before an update."""
        return dict(self._schedule.importances)

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict per update and layer, with "update", "layer", and shares "dropped", "changed"."""
        return [dict(entry) for entry in self._schedule.history]

    def update(self, X: Any, y: Any = None) -> None:
        """Choose new masks; call it once an epoch. If it fails, nothing has changed.

        In distributed training every process calls it, and all get rank 0's masks.

        Parameters
        ----------
        X : tensor, array or iterable of batches
            The training inputs (a tuple or dict of them for a model with several), or a loader
            of ``(inputs, labels)`` batches.
        y : tensor or array, default=None
            Numbers or class labels, plain or one-hot; None with a loader.
        """
        self._update(X, y, lambda batch: batch)

    def _update(self, X: Any, y: Any, transfer: Callable[[Any], Any]) -> None:
        if not self._layers:
            raise RuntimeError("The masks were removed; make a new DeterministicDropout.")
        schedule = self._schedule
        masks = old = self.masks
        if schedule.is_due(self._step, old):
            if self._step or not self._follows_recipe:  # they may since be frozen or sharded
                choose_layers(self._model, list(self._layers), schedule.recipe)
            check_unsharded(self._model)
            masks, schedule.importances = _from_rank_zero(lambda: self._choose(X, y, transfer))
        schedule.record(self._step, old, masks)
        self._install(masks)
        self._prune()
        self._step += 1

    def _choose(self, X: Any, y: Any, transfer: Callable[[Any], Any]) -> Choice:
        model, recipe = self._model, self._schedule.recipe
        rng = self._schedule.generator(self._step)
        if y is None:
            # A third item may be a weight, unless the model could take the second as an input.
            n_inputs = len(inspect.signature(model.forward).parameters)
            unpack = self._unpack or partial(split_batch, most_items=2 if n_inputs > 1 else 99)
            batches = loader_batches(
                map(transfer, borrowed_batches(X)), unpack, to_numpy, has_length(X)
            )
        else:
            X = map_inputs(lambda x: x if torch.is_tensor(x) else np.asarray(x), X)
            batches = array_batches(X, to_numpy(y), recipe.max_rows, self._batch_size, rng)
        layers = {} if self._follows_recipe and not self._step else self._layers

        def capture(x: Any, n_rows: int) -> Any:
            if not layers:  # only now can the recipe see in which order they run
                layers.update(choose_layers(model, None, recipe, running_order(model, x)))
            return Capture(model, layers, self._activations, n_rows).run(x)

        with undisturbed(model):
            seen = collect(batches, capture, recipe.max_rows, rng)
            return self._schedule.choose(seen, partial(predict, model), rng)

    def _install(self, masks: Masks) -> None:
        self._adopt(dict(find_module(self._model, name) for name in masks))
        for name, mask in masks.items():
            gain, prunes = self._schedule.gain(mask), self._schedule.recipe.prune
            install(self._layers[name], torch.from_numpy(mask), gain, prunes)

    def _prune(self) -> None:
        for layer in self._layers.values() if self._schedule.recipe.prune else ():
            prune(layer)

    def state_dict(self) -> dict[str, Any]:
        """Give the masks, history, step and seed, to save beside the model's own state.

        Returns
        -------
        dict
            Tensors and plain values, which ``torch.load`` reads with ``weights_only=True``.
        """
        return {
            "format_version": FORMAT_VERSION,
            "step": self._step,
            "seed": self._schedule.seed,
            "masks": {name: torch.from_numpy(mask) for name, mask in self.masks.items()},
            "history": self.history,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from `state_dict`. The model's weights are not touched.

        Parameters
        ----------
        state : dict
            The state of a controller of the same layers.
        """
        check_version(state.get("format_version"), FORMAT_VERSION, "dropout state")
        masks = {name: to_numpy(mask).astype(bool) for name, mask in state["masks"].items()}
        stored, own = ({k: v.shape for k, v in each.items()} for each in (masks, self.masks))
        if self._follows_recipe and not self._step:  # its layers may run in another order
            dense = [(k, m) for k, m in self._model.named_modules() if isinstance(m, nn.Linear)]
            if stored.items() <= {(k, tuple(m.weight.shape[::-1])) for k, m in dense}:
                own = stored
        if stored != own:
            raise ValueError(f"The state has masks {stored}, but the layers are {own}.")
        history = [dict(entry) for entry in state["history"]]
        self._step, self._schedule.seed = int(state["step"]), int(state["seed"])
        self._schedule.history = history
        self._install(masks)

    def remove(self) -> None:
        """Give the model its plain layers back. With `prune`, the masked weights are zero."""
        self._prune()
        self._adopt({})


def _unwrap(model: nn.Module) -> nn.Module:
    """The user's own module: a distributed wrapper's forward would wait for other processes."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrap(model.module)
    inner = dict(model.named_children()).get("_orig_mod")
    return model if inner is None else _unwrap(inner)


def _from_rank_zero(choose: Callable[[], Choice]) -> Choice:
    if not (dist.is_available() and dist.is_initialized()):
        return choose()
    outcome: list[Any] = [None]
    try:
        if dist.get_rank() == 0:
            outcome[0] = choose()
    except Exception as error:
        outcome[0] = repr(error)
        raise
    finally:  # also after an error, or the other processes would wait for ever
        dist.broadcast_object_list(outcome, src=0)
    if not isinstance(outcome[0], tuple):
        raise RuntimeError(f"The mask update failed on rank 0: {outcome[0]}")
    return outcome[0]
