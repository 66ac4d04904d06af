"""The named recipes, and their ingredients."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from .. import _checks
from .._checks import is_number, is_word
from .._classifier import PAPER
from .._selection.scores import SHALLOW
from .._training.settings import RULES


@dataclass(frozen=True)
class Recipe:
    """docs/masks.md explains each ingredient."""

    importance: str | Callable[..., Any]
    forest: Mapping[str, Any]
    max_rows: int | None
    kappa: float
    rescale: bool
    prune: bool
    masks_later_layers: bool  # as the paper does, when the user names none
    sparsity: float | None = None  # if given, it takes the place of kappa

    def default_layers(self, dense: Sequence[str], suitable: Collection[str]) -> list[str]:
        """Among the dense layers as they run. Suitable ones train, on one vector a row."""
        first = [name for name in dense if name in suitable][:1]
        if not (names := list(dense[1:]) if self.masks_later_layers else first):
            raise ValueError(
                f"The recipe finds no layer to mask among the dense layers {list(dense)}, which "
                "may be frozen or get several vectors a row. Give DeterministicDropout layers=."
            )
        return names


_RECIPES = {
    "paper": Recipe("paper", dict(PAPER, n_estimators=100), None, 0.5, False, False, True),
    "tuned": Recipe("auto", SHALLOW, 2000, 0.0, False, True, False),
}
_INGREDIENTS = [field.name for field in fields(Recipe) if field.name != "masks_later_layers"]
_FOREST_KEYS = set(RULES) - {"random_state", "n_jobs", "warm_start"}
_RULES: dict[str, _checks.Rule] = {
    "recipe": (lambda v: is_word(v, *_RECIPES), "'tuned' or 'paper'"),
    "importance": (
        lambda v: callable(v) or is_word(v, "auto", "paper"),
        "'auto', 'paper' or a function of (inputs, outputs, y)",
    ),
    "forest": (
        lambda v: isinstance(v, Mapping) and set(v) <= _FOREST_KEYS,
        f"a dict with keys among {sorted(_FOREST_KEYS)}",
    ),
    "max_rows": _checks.OPTIONAL_COUNT,
    "kappa": (is_number, "a finite number"),
    "sparsity": (lambda v: is_number(v, 0, 1) and v < 1, "a share from 0 to under 1"),
    "rescale": _checks.FLAG,
    "prune": _checks.FLAG,
}


def read_recipe(
    name: str, kappa: float | None, sparsity: float | None, overrides: Mapping[str, Any]
) -> Recipe:
    cut = {
        key: value for key, value in (("kappa", kappa), ("sparsity", sparsity)) if value is not None
    }
    if len(cut) > 1:
        raise ValueError("kappa and sparsity exclude each other: both say how much to drop.")
    changes: dict[str, Any] = dict(overrides) | cut
    if unknown := sorted(set(changes) - set(_INGREDIENTS)):
        raise TypeError(f"Unknown settings {unknown}; a recipe's ingredients are {_INGREDIENTS}.")
    _checks.check(_RULES, changes | {"recipe": name})
    changes["forest"] = {**_RECIPES[name].forest, **changes.get("forest", {})}
    _checks.check(RULES, changes["forest"])
    if changes.get("rescale"):
        changes.setdefault("prune", False)
    recipe = replace(_RECIPES[name], **changes)
    if recipe.prune and recipe.rescale:
        raise ValueError("prune and rescale exclude each other: pruned weights never come back.")
    return recipe
