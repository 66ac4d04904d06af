"""What the adapters share: seeds, the masks of one update, and their history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._checks import OPTIONAL_COUNT, check
from .._data.targets import Outcome
from .._training.settings import RULES
from .._warnings import warn
from ._importances import check_finite, estimate
from ._mask import dropout_mask, sparse_mask
from ._recipe import Recipe
from ._sample import Seen

Masks = dict[str, NDArray[np.bool_]]
Scores = dict[str, NDArray[np.float64]]
# The model's outputs on a batch's inputs, in evaluation mode, if these masks were pruned.
Predict = Callable[[Any, Masks], NDArray[Any]]

_MUCH = 0.1  # of accuracy, or of R squared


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

    def due(self, step: int, masks: Masks, first_trained: str | None) -> list[str]:
        """The layers to choose masks for. The default rule sees fixed inputs only once.

        `first_trained` is the first layer to run that has trainable weights. Later ones' inputs
        are learnt.
        """
        # Keras may start at a later epoch, with masks that it loaded or with none.
        was_chosen = step > 0 and (self.history or not all(each.all() for each in masks.values()))
        if not was_chosen or self.recipe.importance != "auto":
            return list(masks)
        return [name for name in masks if name != first_trained]

    def choose(
        self,
        seen: Seen,
        old: Masks,
        first_trained: str | None,
        predict: Predict,
        rng: np.random.Generator,
    ) -> tuple[Masks, Scores]:
        """New masks and their importances. It changes nothing, and warns if they would do harm."""
        y = np.concatenate([labels for _, labels in seen.probes])
        before = np.concatenate([predict(x, {}) for x, _ in seen.probes])
        is_number = self._is_number(seen.y, before)
        masks, scores, recipe = dict(old), dict(self.importances), self.recipe
        for name, layer in seen.activations.items():
            try:
                check_finite(*layer)
                seed, are_learnt = int(rng.integers(2**31)), name != first_trained
                scores[name] = estimate(
                    *layer, seen.y, is_number, recipe, seed, self.n_jobs, old[name], are_learnt
                )
                if recipe.sparsity is None:
                    masks[name] = dropout_mask(scores[name], recipe.kappa)
                else:
                    masks[name] = sparse_mask(scores[name], recipe.sparsity)
                if not masks[name].any():
                    raise ValueError(f"kappa={recipe.kappa} would drop every connection.")
            except ValueError as error:
                raise ValueError(f"Layer {name!r}: {error}") from error
        if recipe.prune:
            after = np.concatenate([predict(x, masks) for x, _ in seen.probes])
            _warn_of_harm(y, before, after, is_number, list(masks))
        return masks, scores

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

    def record(self, step: int, old: Mapping[str, NDArray[np.bool_]], new: Masks) -> None:
        for name, mask in new.items():
            dropped, changed = float(np.mean(~mask)), float(np.mean(mask != old.get(name, True)))
            self.history.append(
                {"update": step, "layer": name, "dropped": dropped, "changed": changed}
            )


class Records:
    """The accounts that each framework's adapter gives of its updates."""

    _schedule: Schedule

    @property
    def importances(self) -> Scores:
        """Each layer's last scores by name, of shape (in, out). They are not stored."""
        return dict(self._schedule.importances)

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict per update and layer, with "update", "layer", and shares "dropped", "changed"."""
        return [dict(entry) for entry in self._schedule.history]


def _warn_of_harm(
    y: NDArray[Any], before: NDArray[Any], after: NDArray[Any], is_number: bool, names: list[str]
) -> None:
    if y.dtype.kind not in "biuf":
        return
    old, new = (outputs.reshape(len(outputs), -1) for outputs in (before, after))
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
            f"Pruning {names} cuts the network's {'R squared' if is_number else 'accuracy'} on "
            f"{len(y)} training rows from {scores[0]:.1%} to {scores[1]:.1%}. Train on until it "
            "recovers, or drop less with a larger kappa, a smaller sparsity or prune=False."
        )
