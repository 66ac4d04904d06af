"""Deterministic dropout as a Lightning callback."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._extras import needs_extra

with needs_extra("lightning"):
    from lightning.pytorch import Callback, LightningModule, Trainer

from .torch import DeterministicDropout as Controller

__all__ = ["DeterministicDropout"]


class DeterministicDropout(Callback):
    """Update the masks at the start of each training epoch, and keep them in checkpoints.

    The module's ``forward`` must take a batch's inputs.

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
        self._module: LightningModule | None = None
        self._controller: Controller | None = None
        self._updated_epoch = -1

    @property
    def masks(self) -> dict[str, NDArray[np.bool_]]:
        """Each layer's mask by name, of shape (in, out); True keeps."""
        return self._controller.masks if self._controller else {}

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict per update and layer: "update", "layer", the shares "dropped" and "changed"."""
        return self._controller.history if self._controller else []

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if pl_module is not self._module:
            self._controller = Controller(pl_module, self._layers, **self._settings)
            self._module = pl_module
        self._updated_epoch = -1

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A checkpoint from the middle of an epoch already holds that epoch's masks.
        if self._controller and trainer.current_epoch != self._updated_epoch:
            self._controller.update(trainer.train_dataloader if self._data is None else self._data)
            self._updated_epoch = trainer.current_epoch

    def state_dict(self) -> dict[str, Any]:
        if self._controller is None:
            return {}
        return self._controller.state_dict() | {"epoch": self._updated_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._controller is None:
            raise RuntimeError("Load the state through the trainer: fit(..., ckpt_path=...).")
        self._controller.load_state_dict(state_dict)
        self._updated_epoch = state_dict["epoch"]
