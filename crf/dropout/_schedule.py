"""What the adapters share: seeds, the masks of one update, and their history."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._checks import OPTIONAL_COUNT, check
from .._data.targets import Outcome
from .._training.settings import RULES
from .._warnings import warn
from ._capture import Activations
from ._importances import Verdict, estimate
from ._mask import dropout_mask, sparse_mask
from ._recipe import Recipe
from ._sample import Batch, Seen, collect

Masks = dict[str, NDArray[np.bool_]]
Scores = dict[str, NDArray[np.float64]]
Update = tuple[Masks, Scores, list[Verdict]]  # with its entries of the history

_MORE_ROWS = 2  # times those of the last choice. Fewer would choose again for little gain.
_UNKNOWN = dict.fromkeys(["reason", "n_rows", "loss_with_all", "loss_without_others"])
_MUCH = 0.1  # of accuracy, or of R squared


@dataclass
class Network:
    """What an update needs of a model, in any framework."""

    masks: Masks
    learnt: set[str]  # the layers whose inputs change with training
    capture: Callable[[list[str], Any, int], Activations]  # of these layers, on a batch's rows
    predict: Callable[[Any, Masks], NDArray[Any]]  # a batch's outputs, if these masks were pruned


class Schedule:
    """Each update's randomness follows from the seed and its number, so runs resume exactly."""

    def __init__(
        self, recipe: Recipe, task: str, batch_size: int, random_state: Any, n_jobs: int | None
    ) -> None:
        check(RULES, {"random_state": random_state, "n_jobs": n_jobs})
        check({"batch_size": OPTIONAL_COUNT}, {"batch_size": batch_size or 0})
        Outcome([0], 1).is_number(task)
        self.recipe, self.task, self.batch_size, self.n_jobs = recipe, task, batch_size, n_jobs
        # Not NumPy's global generator, which the user's own shuffling may rely on.
        source = np.random.RandomState() if random_state is None else random_state
        self.seed = int(check_random_state(source).randint(2**31))
        self.history: list[dict[str, Any]] = []
        self.importances: Scores = {}

    def generator(self, step: int) -> np.random.Generator:
        """The default rule always draws alike, so that its masks change only as the inputs do."""
        return np.random.default_rng([self.seed, 0 if self.recipe.importance == "auto" else step])

    def plan(
        self,
        step: int,
        network: Network,
        batches: Iterator[Batch],
        n_rows: int,
        rng: np.random.Generator,
    ) -> Update:
        """It changes nothing, and warns if the masks would do harm. `n_rows` is 0 if unknown."""
        masks, scores, recipe = dict(network.masks), dict(self.importances), self.recipe
        verdicts = {name: self._last_verdict(step, name) for name in masks}
        if due := [name for name in masks if self._is_due(step, name, network, n_rows)]:
            most = recipe.max_rows
            if most and recipe.importance == "auto" and network.learnt >= set(due):
                most = math.ceil(most / 2)  # learnt inputs are chosen often, so each costs less
            seen = collect(batches, partial(network.capture, due), most, rng)
            is_number = self._is_number(seen.y, network.predict(seen.probes[0][0], {}))
            for name in due:
                chosen = self._choose(name, seen, is_number, network, int(rng.integers(2**31)))
                masks[name], scores[name], verdict = chosen
                verdicts[name] = _UNKNOWN | verdict | {"n_rows": max(n_rows, len(seen.y))}
            if recipe.prune and not all(masks[name].all() for name in due):
                _warn_of_harm(network, seen.probes, masks, is_number)
        entries = [
            {"update": step, "layer": name, **_shares(network.masks[name], mask), **verdicts[name]}
            for name, mask in masks.items()
        ]
        return masks, scores, entries

    def _last_verdict(self, step: int, name: str) -> Verdict:
        own = (each for each in reversed(self.history) if each["layer"] == name)
        last = next(own, {"reason": "learnt inputs have not trained yet", "n_rows": 0})
        if step and not self.history:
            last = {"reason": "the mask is as the model had it"}
        return {key: last.get(key) for key in _UNKNOWN}

    def _is_due(self, step: int, name: str, network: Network, n_rows: int) -> bool:
        """Whether this update, which has so many rows, chooses a layer's mask again."""
        # Keras may start at a later epoch, with masks that it loaded or with none.
        is_first = step == 0 or (not self.history and network.masks[name].all())
        if self.recipe.importance != "auto" or (is_first and self.recipe.sparsity is not None):
            return True
        if name in network.learnt:  # they settle, so updates 1, 2, 4, 8 and so on are enough
            return step.bit_count() == 1
        before = 0 if is_first else self._last_verdict(step, name)["n_rows"]
        has_room = before is not None and before < (self.recipe.max_rows or math.inf)
        return has_room and n_rows >= _MORE_ROWS * before

    def _choose(
        self, name: str, seen: Seen, is_number: bool, network: Network, seed: int
    ) -> tuple[NDArray[np.bool_], NDArray[np.float64], Verdict]:
        layer, recipe = seen.activations[name], self.recipe
        state = network.masks[name], name in network.learnt
        try:
            scores, verdict = estimate(*layer, seen.y, is_number, recipe, seed, self.n_jobs, *state)
        except ValueError as error:
            raise ValueError(f"Layer {name!r}: {error}") from error
        if recipe.sparsity is not None:
            mask = sparse_mask(scores, recipe.sparsity)
        elif not (mask := dropout_mask(scores, recipe.kappa)).any():
            raise ValueError(f"Layer {name!r}: kappa={recipe.kappa} would drop every connection.")
        return mask, scores, verdict

    def _is_number(self, y: NDArray[Any], outputs: NDArray[Any]) -> bool:
        """The model's own outputs settle what whole numbers leave open."""
        is_whole = y.dtype.kind in "iuf" and not np.any(y % 1)
        if self.task == "auto" and is_whole and outputs.ndim <= 2:
            width = outputs[0].size
            if width == 1 or 0 <= y.min() <= y.max() < width:
                return width == 1 and len(np.unique(y)) > 2
        return Outcome(y, len(y)).is_number(self.task)

    def gain(self, mask: NDArray[np.bool_]) -> float:
        """What a kept weight is multiplied by in training."""
        return 1 / float(mask.mean()) if self.recipe.rescale and mask.any() else 1.0

    def record(self, update: Update) -> Masks:
        masks, self.importances, entries = update
        self.history += entries
        return masks


class Records:
    """The accounts that each framework's adapter gives of its updates."""

    _schedule: Schedule

    @property
    def importances(self) -> Scores:
        """Each layer's last scores by name, of shape (in, out). They are not stored."""
        return dict(self._schedule.importances)

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict for each update and layer: what was dropped, and why."""
        return [dict(entry) for entry in self._schedule.history]


def _shares(old: NDArray[np.bool_], new: NDArray[np.bool_]) -> Verdict:
    dropped, changed = float(np.mean(~new)), float(np.mean(new != old))
    return {"dropped": dropped, "changed": changed, "inputs_kept": int(new.any(axis=1).sum())}


def _warn_of_harm(network: Network, probes: list[Batch], masks: Masks, is_number: bool) -> None:
    y = np.concatenate([labels for _, labels in probes])
    if y.dtype.kind not in "biuf":
        return
    both = (np.concatenate([network.predict(x, each) for x, _ in probes]) for each in ({}, masks))
    old, new = (outputs.reshape(len(outputs), -1) for outputs in both)
    if len(old) != len(y) or (is_number and old.shape[1] > 1):
        return
    if is_number:
        scores = [
            max(1 - np.mean((each[:, 0] - y) ** 2) / (y.var() + 1e-300), 0) for each in (old, new)
        ]
        untrained = 0.0
    else:
        middle = 0.5 * (old.min() >= 0 and old.max() <= 1)  # of one probability, or of one logit
        scores = [
            np.mean((each.argmax(axis=1) if each.shape[1] > 1 else each[:, 0] > middle) == y)
            for each in (old, new)
        ]
        untrained = np.unique(y, return_counts=True)[1].max() / len(y)
    # What a constant guess would score is no loss, so an untrained network raises no alarm.
    if scores[0] - max(scores[1], untrained) > _MUCH * min(1, 2 * (1 - untrained)):
        warn(
            f"Pruning {[*masks]} cuts the network's {'R squared' if is_number else 'accuracy'} on "
            f"{len(y)} training rows from {scores[0]:.1%} to {scores[1]:.1%}. Train on until it "
            "recovers, or drop less with a larger kappa, a smaller sparsity or prune=False."
        )
