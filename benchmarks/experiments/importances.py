"""Other ways to rank connections, for the adapter's `importance=`, as controls."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.feature_selection import f_classif
from torch import nn

from crf.dropout import connection_importances


class Ranking:
    """Starts from the library's importances of the kind `base`, then applies `change`.

    A control hands those very values out again in its own order, so that Eq. 14 drops the
    same number of connections in the same layer.
    """

    def __init__(self, change: str, base: dict[str, Any], model: nn.Module, seed: int) -> None:
        self.change, self.base, self.model = getattr(self, change), base, model
        self.rng = np.random.default_rng(seed)
        self.ours: Any = None
        self.last: dict[Any, Any] = {}

    def __call__(self, inputs: Any, outputs: Any, y: Any) -> Any:
        # The default rule sees the first layer's inputs only once.
        if self.ours is None or self.base.get("recipe") == "paper":
            seed = int(self.rng.integers(2**31))
            self.ours = connection_importances(inputs, outputs, y, random_state=seed, **self.base)
        return self.change(self.ours, inputs, y)

    def random(self, ours: Any, *_: Any) -> Any:
        return self.rng.permutation(ours.ravel()).reshape(ours.shape)

    def fixed_random(self, ours: Any, *_: Any) -> Any:
        """One random order for the whole run: pruning anew each epoch would erase every weight."""
        return _in_order_of(self.last.setdefault(ours.shape, self.rng.random(ours.shape)), ours)

    def fixed(self, ours: Any, *_: Any) -> Any:
        return self.last.setdefault(ours.shape, ours)

    def magnitude(self, ours: Any, *_: Any) -> Any:
        dense = (m.weight for m in self.model.modules() if isinstance(m, nn.Linear))
        weight = next(weight for weight in dense if weight.T.shape == ours.shape)
        return _in_order_of(weight.detach().abs().T.numpy(), ours)

    def f_statistic(self, ours: Any, inputs: Any, y: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # constant inputs
            scores = np.nan_to_num(f_classif(inputs, y)[0])
        return _in_order_of(np.broadcast_to(scores[:, None], ours.shape), ours)


def _in_order_of(scores: Any, values: Any) -> Any:
    out = np.empty(values.size)
    out[np.argsort(scores, axis=None)] = np.sort(values, axis=None)
    return out.reshape(values.shape)
