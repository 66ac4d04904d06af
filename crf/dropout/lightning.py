"""Deterministic dropout as a Lightning callback."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._extras import needs_extra

with needs_extra("lightning"):
    from lightning.pytorch import Callback, LightningModule, Trainer
    from lightning.pytorch.utilities import CombinedLoader
    from lightning.pytorch.utilities.model_helpers import is_overridden
    from torch.utils.data import DataLoader

from .torch import DeterministicDropout as Controller
from .torch._capture import can_restart

__all__ = ["DeterministicDropout"]


class DeterministicDropout(Callback):
    """Update the masks at the start of each training epoch, and keep them in checkpoints.

    The module's ``forward`` must take a batch's inputs. Batches pass the module's or the data
    module's transfer hooks first, as in training.

    Parameters
    ----------
    layers : list of str or torch.nn.Module, default=None
        The layers to mask, named as in the `LightningModule`.
    data : iterable of (inputs, labels) batches, default=None
        What to compute the masks on. None takes the trainer's training loader.
    **settings
        As for `crf.dropout.torch.DeterministicDropout`.
    """

    def __init__(self, layers: Any = None, *, data: Any = None, **settings: Any) -> None:
        self._layers, self._data, self._settings = layers, data, settings
        self._module: Any = None
        self._controller: Controller | None = None
        self._updated_epoch = -1
        self._key = type(self).__qualname__ + ("" if layers is None else f"(layers={layers!r})")

    @property
    def state_key(self) -> str:
        """Tells the states of callbacks for different layers apart."""
        return self._key

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        states = checkpoint["callbacks"]  # older ones are filed under the class's name alone
        states.setdefault(self._key, states.get(type(self).__qualname__))

    @property
    def masks(self) -> dict[str, NDArray[np.bool_]]:
        """Each layer's mask by name, of shape (in, out); True keeps."""
        return self._controller.masks if self._controller else {}

    @property
    def importances(self) -> dict[str, NDArray[np.float64]]:
        """Each layer's last scores by name, of shape (in, out)."""
        return self._controller.importances if self._controller else {}

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict for each update and layer: what was dropped, and why."""
        return self._controller.history if self._controller else []

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if pl_module is not self._module:
            self._module, self._controller = pl_module, None
        self._updated_epoch = -1

    def _attached(self) -> Controller:
        # Not in `setup`, which runs before the module's own `setup` and `configure_model`.
        if self._module is None:
            raise RuntimeError("Load the state through the trainer: fit(..., ckpt_path=...).")
        self._controller = self._controller or Controller(
            self._module, self._layers, **self._settings
        )
        return self._controller

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A checkpoint from the middle of an epoch already holds that epoch's masks.
        if trainer.current_epoch != self._updated_epoch:
            data = trainer.train_dataloader if self._data is None else self._data
            first = data[0] if isinstance(data, list | tuple) and data else None
            if isinstance(data, Mapping | CombinedLoader) or isinstance(first, DataLoader):
                raise ValueError("There are several training loaders. Choose one with data=.")
            if not can_restart(data):
                raise ValueError(
                    "The loader can be read only once, and the masks would use it up. Give the "
                    "callback data=, a loader or a list of batches that can start again."
                )
            self._attached()._update(data, None, partial(_transferred, trainer))
            self._updated_epoch = trainer.current_epoch

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        # Lightning skips the epoch's start when it resumes from an epoch's last step.
        self.on_train_epoch_start(trainer, pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._controller:  # an average of the weights may just have replaced them
            self._controller._prune()

    def state_dict(self) -> dict[str, Any]:
        if self._controller is None:
            return {}
        return self._controller.state_dict() | {"epoch": self._updated_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._attached().load_state_dict(state_dict)
        self._updated_epoch = state_dict["epoch"]


def _transferred(trainer: Any, batch: Any) -> Any:
    owner = trainer.datamodule
    if owner is None or not is_overridden("on_before_batch_transfer", owner):
        owner = trainer.lightning_module
    batch = owner.on_before_batch_transfer(trainer.precision_plugin.convert_input(batch), 0)
    return trainer.strategy.batch_to_device(batch)
