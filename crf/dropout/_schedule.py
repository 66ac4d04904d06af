"""What the adapters share: seeds, the masks of one update, and their history."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .. import _checks
from .._training.settings import RULES
from ._importances import check_finite, estimate
from ._mask import dropout_mask
from ._recipe import Recipe
from ._sample import Activations

Masks = dict[str, NDArray[np.bool_]]


class Schedule:
    """Each update's randomness follows from the seed and its number, so runs resume exactly."""

    def __init__(self, recipe: Recipe, random_state: Any, n_jobs: int | None) -> None:
        _checks.check(RULES, {"random_state": random_state, "n_jobs": n_jobs})
        self.recipe = recipe
        self.n_jobs = n_jobs
        # Not NumPy's global generator, which the user's own shuffling may rely on.
        source = np.random.RandomState() if random_state is None else random_state
        self.seed = int(check_random_state(source).randint(2**31))
        self.history: list[dict[str, Any]] = []

    def generator(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, step])

    def choose(self, activations: Activations, y: NDArray[Any], rng: np.random.Generator) -> Masks:
        masks = {}
        for name, (inputs, outputs) in activations.items():
            try:
                check_finite(inputs, outputs)
                seed = int(rng.integers(2**31))
                importances = estimate(inputs, outputs, y, self.recipe, seed, self.n_jobs)
                masks[name] = dropout_mask(importances, self.recipe.kappa)
                if not masks[name].any():
                    raise ValueError(f"kappa={self.recipe.kappa} would drop every connection.")
            except ValueError as error:
                raise ValueError(f"Layer {name!r}: {error}") from error
        return masks

    def gain(self, mask: NDArray[np.bool_]) -> float:
        """What a kept weight is multiplied by in training."""
        return 1 / float(mask.mean()) if self.recipe.rescale and mask.any() else 1.0

    def record(self, step: int, old: Mapping[str, NDArray[np.bool_]], new: Masks) -> None:
        for name, mask in new.items():
            dropped, changed = float(np.mean(~mask)), float(np.mean(mask != old[name]))
            self.history.append(
                {"update": step, "layer": name, "dropped": dropped, "changed": changed}
            )
