"""The object that a training loop holds."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import nn

from ..._checks import check_version
from .._recipe import read_recipe
from .._sample import Batch, array_batches, loader_batches, map_inputs, peek, split_batch
from .._schedule import Masks, Network, Records, Schedule, Update
from ._capture import (
    Capture,
    borrowed_batches,
    count_rows,
    has_length,
    predict,
    running_order,
    to_numpy,
    undisturbed,
)
from ._choice import check_unsharded, choose_layers, find_module
from ._layers import attach, detach, install, prune, read_mask

FORMAT_VERSION = 1


class DeterministicDropout(Records):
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
        settings = read_recipe(recipe, kappa, sparsity, ingredients)
        self._schedule = Schedule(settings, task, batch_size, random_state, n_jobs)
        self._model = model = _unwrap(model)
        chosen = choose_layers(model, layers, settings)
        self._follows_recipe, self._unpack = layers is None, unpack
        self._activations = {
            find_module(model, key)[0]: find_module(model, how)[1] if isinstance(how, str) else how
            for key, how in (activations or {}).items()
        }
        self._probe: Any = None  # a few rows, which show how the model runs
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
        return {name: read_mask(layer) for name, layer in self._layers.items()}

    def update(self, X: Any, y: Any = None) -> None:
        """Choose new masks; call it once an epoch. If it fails, nothing has changed.

        In distributed training every process calls it, and all get rank 0's masks.

        Parameters
        ----------
        X : tensor, array or iterable of batches
            The training inputs (a tuple or dict of them for a model with several), or a loader
            of batches: ``(inputs, labels)``, or dicts of the model's arguments and "labels".
        y : tensor or array, default=None
            Numbers or class labels, plain or one-hot; None with a loader.
        """
        self._update(X, y, lambda batch: batch)

    def _update(self, X: Any, y: Any, transfer: Callable[[Any], Any]) -> None:
        if not self._layers:
            raise RuntimeError("The masks were removed; make a new DeterministicDropout.")
        check_unsharded(self._model)
        self._install(self._schedule.record(_from_rank_zero(lambda: self._plan(X, y, transfer))))
        self._prune()
        self._step += 1

    def _plan(self, X: Any, y: Any, transfer: Callable[[Any], Any]) -> Update:
        model, rng = self._model, self._schedule.generator(self._step)
        batches = self._batches(X, y, transfer, rng)
        with undisturbed(model):
            if self._probe is None:
                self._probe, batches = peek(batches)
            order, learnt = running_order(model, self._probe)
            # Only now can the recipe see in which order the layers run. They may since be frozen.
            names = None if self._follows_recipe and not self._step else list(self._layers)
            layers = choose_layers(model, names, self._schedule.recipe, order)
            network = Network(
                {name: read_mask(layer) for name, layer in layers.items()},
                learnt,
                Capture(model, self._activations).run,
                partial(predict, model),
            )
            if isinstance(X, list | tuple) and y is None:  # batches that are at hand
                batches = iter(listed := list(batches))
                n_rows = sum(len(labels) for _, labels in listed)
            else:
                n_rows = len(y) if y is not None else count_rows(X)
            return self._schedule.plan(self._step, network, batches, n_rows, rng)

    def _batches(
        self, X: Any, y: Any, transfer: Callable[[Any], Any], rng: np.random.Generator
    ) -> Iterator[Batch]:
        if y is None:
            # A third item may be a weight, unless the model could take the second as an input.
            n_inputs = len(inspect.signature(self._model.forward).parameters)
            unpack = self._unpack or partial(split_batch, most_items=2 if n_inputs > 1 else 99)
            batches = map(transfer, borrowed_batches(X))
            yield from loader_batches(batches, unpack, to_numpy, has_length(X))
        else:
            X = map_inputs(lambda x: x if torch.is_tensor(x) else np.asarray(x), X)
            most, size = self._schedule.recipe.max_rows, self._schedule.batch_size
            yield from array_batches(X, to_numpy(y), most, size, rng)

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
        for name, layer in self._layers.items():
            if not isinstance(layer.weight, nn.Parameter):
                raise ValueError(
                    f"Layer {name!r} has been parametrized since it was masked, as by weight_norm. "
                    "Remove that first, as with remove_parametrizations."
                )
        self._prune()
        self._adopt({})


def _unwrap(model: nn.Module) -> nn.Module:
    """The user's own module: a distributed wrapper's forward would wait for other processes."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrap(model.module)
    inner = dict(model.named_children()).get("_orig_mod")
    return model if inner is None else _unwrap(inner)


def _from_rank_zero(choose: Callable[[], Update]) -> Update:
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
