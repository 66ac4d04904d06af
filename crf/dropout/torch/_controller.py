"""The object that a training loop holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import nn

from ..._checks import OPTIONAL_COUNT, check, check_version
from .._recipe import read_recipe
from .._sample import array_batches, collect, map_inputs, split_batch
from .._schedule import Masks, Schedule
from ._capture import Capture, borrowed_batches, to_numpy, undisturbed
from ._layers import attach, choose_layers, detach, find_module, install

FORMAT_VERSION = 1


class DeterministicDropout:
    """Mask a model's least important connections, anew at each `update`.

    The layers are changed in place and keep their parameters, so optimizers, hooks and
    checkpoints go on working. In evaluation mode the model is a plain one.

    Parameters
    ----------
    model : torch.nn.Module
        A classifier, perhaps compiled or wrapped for distributed training.
    layers : list of str or torch.nn.Module, default=None
        The `Linear` and `Conv` layers to mask. None leaves the choice to the recipe.
    recipe : {"tuned", "paper"}, default="tuned"
        "paper" is the paper exactly, on the dense layers after the first. "tuned" is what did
        best in our experiments, and may be retuned in later releases.
    kappa : float, default=None
        The threshold of Eq. 14; larger keeps more. None takes the recipe's.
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
        activations: Mapping[Any, str | Callable[..., Any]] | None = None,
        batch_size: int = 256,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        **ingredients: Any,
    ) -> None:
        check({"batch_size": OPTIONAL_COUNT}, {"batch_size": batch_size or 0})
        self._schedule = Schedule(read_recipe(recipe, kappa, ingredients), random_state, n_jobs)
        self._model = model = _unwrap(model)
        self._layers = choose_layers(model, layers, self._schedule.recipe)
        self._activations = {
            find_module(model, key)[0]: find_module(model, how)[1] if isinstance(how, str) else how
            for key, how in (activations or {}).items()
        }
        self._batch_size = batch_size
        self._step = 0
        self._switched = [layer for layer in self._layers.values() if attach(layer)]

    @property
    def masks(self) -> dict[str, NDArray[np.bool_]]:
        """Each layer's mask by name, of shape (in, out); True keeps. All True before an update."""
        return {
            name: to_numpy(layer.mask != 0).reshape(layer.mask.shape[:2]).T
            for name, layer in self._layers.items()
        }

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict per update and layer: "update", "layer", the shares "dropped" and "changed"."""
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
            Class labels, plain or one-hot; None with a loader.
        """
        if not self._layers:
            raise RuntimeError("The masks were removed; make a new DeterministicDropout.")
        masks = _from_rank_zero(lambda: self._choose(X, y))
        self._schedule.record(self._step, self.masks, masks)
        self._install(masks, self._schedule.recipe.prune)
        self._step += 1

    def _choose(self, X: Any, y: Any) -> Masks:
        rng = self._schedule.generator(self._step)
        most = self._schedule.recipe.max_rows
        batches: Iterable[tuple[Any, NDArray[Any]]]
        if y is None:
            pairs = map(split_batch, borrowed_batches(X))
            batches = ((x, to_numpy(labels)) for x, labels in pairs)
        else:
            X = map_inputs(lambda x: x if torch.is_tensor(x) else np.asarray(x), X)
            batches = array_batches(X, to_numpy(y), most, self._batch_size, rng)

        def capture(x: Any, n_rows: int) -> Any:
            return Capture(self._model, self._layers, self._activations, n_rows).run(x)

        with undisturbed(self._model):
            activations, labels = collect(batches, capture, most, rng)
        return self._schedule.choose(activations, labels, rng)

    def _install(self, masks: Masks, prune: bool) -> None:
        for name, mask in masks.items():
            install(self._layers[name], torch.from_numpy(mask), self._schedule.gain(mask), prune)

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
        if stored != own:
            raise ValueError(f"The state has masks {stored}, but the layers are {own}.")
        history = [dict(entry) for entry in state["history"]]
        self._step, self._schedule.seed = int(state["step"]), int(state["seed"])
        self._schedule.history = history
        self._install(masks, prune=False)

    def remove(self) -> None:
        """Give the model its plain layers back."""
        for layer in self._layers.values():
            layer.mask.fill_(1)
        for layer in self._switched:
            detach(layer)
        self._layers, self._switched = {}, []


def _unwrap(model: nn.Module) -> nn.Module:
    """The user's own module: a distributed wrapper's forward would wait for other processes."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrap(model.module)
    inner = dict(model.named_children()).get("_orig_mod")
    return model if inner is None else _unwrap(inner)


def _from_rank_zero(choose: Callable[[], Masks]) -> Masks:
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
    if not isinstance(outcome[0], dict):
        raise RuntimeError(f"The mask update failed on rank 0: {outcome[0]}")
    return outcome[0]
