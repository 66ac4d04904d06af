"""Bring a stored estimator up to the present format, one version at a time.

A step works on plain dicts and imports none of our classes, so it never has to change again. A
parameter that an old estimator lacks takes the value that keeps its behaviour.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._checks import check_version
from .checksum import check_seal, check_sealed_version
from .soundness import require

State = dict[str, Any]


def _from_1(state: State) -> State:
    state = state | {
        "categorical_features": "from_dtype",
        "smoothing": 0.0,
        "main_effects": True,  # this and the next do nothing without smoothing
        "skip_small_nodes": True,
    }
    if "_forest" not in state:
        return state
    old = state.pop("_forest")
    space, columns, grown = old["space"], old["columns"], old["grown"]
    trees, tally = grown["trees"], grown["tally"]
    # A column that was wholly missing was stored as a constant number, which no split can use.
    constant = set(columns["order"][columns["scales"][:, 0] == 0].tolist())
    constant -= {*columns["order"][columns["gap_slots"]].tolist(), *old["text_columns"]}
    state["_model"] = {
        "n_outputs": old["n_classes"],
        "standardize": old["standardize"],
        "seed": old["seed"],
        "column_labels": old["labels"],
        "text_columns": old["text_columns"],
        "empty_columns": sorted(constant),
        "n_left": space["n_left"],
        "n_right": space["n_right"],
        "one_group": space["one_group"],
        "slot_places": space["places"],
        "slot_columns": columns["order"],
        "slot_scales": columns["scales"],
        "gap_slots": columns["gap_slots"],
        "gap_shares": columns["gap_shares"],
        "categories": [_categories_1(each, old["n_classes"]) for each in columns["categories"]],
        "quadrant": trees["quadrant"],
        "nodes": trees["nodes"],
        "node_start": trees["node_start"],
        "leaf_entries": trees["shares"].view([("output", "i4"), ("value", "f4")]),
        "leaf_starts": trees["share_start"],
        "tree_weights": grown["weights"],
        "tree_bags": np.zeros(len(grown["weights"]), np.int64),  # unknown
        "gains": grown["gains"],
        "alone": np.zeros((len(grown["gains"]), 2), np.int64),  # not recorded
        "paper_sums": tally["paper"],
        "pooled_sums": tally["pooled"],
        "logs": tally["logs"],
        "logged_bytes": tally["logged_bytes"],
        "levels": tally["levels"],
        "smoothing": None,
        "main_effects": None,
        "target_scale": None,
    }
    return state


def _categories_1(old: State, n_classes: int) -> State:
    classes = old["classes"]
    return {key: old[key] for key in ("column", "levels", "n_indicators", "values", "gains")} | {
        "rare_share": 0.0 if old["levels"] else 1.0,
        "directions": (classes[:, None] == np.arange(n_classes)).astype(np.float64),
        "partners": np.full(len(classes), -1, np.int32),
        "priors": np.full(len(classes), 10.0),
    }


def _from_2(state: State) -> State:
    state = state | {"pair_tables": False, "exact_cuts": False, "monotonic_cst": None}
    if "class_weight" not in state:
        state |= {"criterion": "squared_error", "clip_targets": True}
    if "_model" not in state:
        return state
    model = state["_model"] = dict(state["_model"])
    nodes, entries = model["nodes"], model.pop("leaf_entries")
    model["nodes"] = {name: nodes[name].copy() for name in nodes.dtype.names[:-2]}
    model["nodes"]["forks"] = (nodes["left"] >= 0) + np.uint8(2) * (nodes["right"] >= 0)
    model["leaves"] = {
        "sizes": np.diff(model.pop("leaf_starts")),
        "outputs": entries["output"].copy(),
        "values": entries["value"].copy(),
    }
    model["categories"] = [each | {"ranks": []} for each in model["categories"]]
    if model["smoothing"]:
        model["smoothing"] = model["smoothing"] | {
            "smallest_split": 0,
            "floor": 0.0,
            "correction": 0.0,
        }
    if model["main_effects"]:
        model["main_effects"] = model["main_effects"] | {"tables": []}
    if model["target_scale"]:
        # The range was not kept, so these models stay unclipped.
        scale = [*model["target_scale"], -np.inf, np.inf, "squared_error"]
        names = "centre", "spread", "shift", "low", "high", "criterion"
        model["target_scale"] = dict(zip(names, scale, strict=True))
    asked = {"monotonic_cst": [], "pair_tables": False, "main_effects": bool(state["main_effects"])}
    model |= {"without_importances": False, "errors": None, "asked": asked}
    return state


def _from_3(state: State) -> State:
    is_paper = state["split"] == "quadrant" and not (state["standardize"] or state["radius_prior"])
    state = state | {"literal_importances": is_paper}
    if "_model" not in state:
        return state
    model = state["_model"] = dict(state["_model"])
    # The weight of the trees that drew each pair was not kept. This is what so many draws lead one
    # to expect, and it is never less than the pair's shortfall.
    weights, (draws, shortfalls, squares) = model["tree_weights"], model["paper_sums"].T
    drew = 2.0**24 * weights.sum() * (1 - (1 - 1 / len(weights)) ** draws)
    drew = np.maximum(drew.astype(np.int64), shortfalls)
    model["paper_sums"] = np.column_stack([drew, shortfalls, squares, draws])
    model["categories"] = list(map(_categories_3, model["categories"]))
    model["errors"] = [_errors_3(model["errors"])] if model["errors"] else []
    n_pairs = model["n_left"] * model["n_right"]
    if model["one_group"]:
        n_pairs = max(1, (n_pairs - model["n_left"]) // 2)
    model |= {
        "n_columns": state["n_features_in_"],
        "n_pairs": n_pairs,
        "clocks": {},
        "calendars": [],
    }
    model |= {"screened": None, "screened_sums": np.zeros((0, 7), np.int64)}
    return state


def _errors_3(old: State) -> State:
    """One distribution served all rows."""
    return {
        "log_sizes": old["log_sizes"],
        "log_odds": None,
        "common": 0.0,
        "positions": np.array([0.0, 1.0]),
        "shares_below": np.zeros(2),
        "levels": np.linspace(0, 1, len(old["shape"])),
        "shapes": np.tile(old["shape"], (2, 1)),
        "mean_exposure": 0.0,
    }


def _categories_3(old: State) -> State:
    """The slopes by category stay among the `values`, but are no longer learnt."""
    new = dict(old)
    rates = new.pop("partners") < 0
    return new | {"directions": old["directions"][rates], "priors": old["priors"][rates]}


def _from_4(state: State) -> State:
    """Its trees favoured nothing, and no row was a later one. `migrate` checks the new checksum."""
    if "_model" not in state:
        return state
    model = state["_model"] = state["_model"] | {"chances": np.zeros(0), "trends": []}
    endless = {"start": -np.inf, "end": np.inf, "strays": np.zeros(0), "longest_cycle": np.inf}
    model["calendars"] = [each | endless for each in model["calendars"]]
    if model["smoothing"]:
        model["smoothing"] = model["smoothing"] | {"class_factors": np.zeros(0)}
    for name in "step", "segment":
        model[f"{name}_features"] = np.zeros(0, np.int32)
        model[f"{name}_values"] = np.zeros(0, np.float32)
    return state


_STEPS: list[Callable[[State], State]] = [_from_1, _from_2, _from_3, _from_4]
FORMAT_VERSION = len(_STEPS) + 1
_FIRST_WITH_CHECKSUM = 5


def migrate(stored: State) -> State:
    """An estimator's attributes as the present format has them."""
    require(isinstance(stored, dict), "attributes")
    if "_checksum" in stored:
        check_sealed_version(stored)
    state = dict(stored)
    version = state.pop("_format_version", None)
    check_version(version, FORMAT_VERSION, "forest")
    if version >= _FIRST_WITH_CHECKSUM:
        check_seal(state)
        del state["_checksum"]
    try:
        for step in _STEPS[version - 1 :]:
            state = step(state)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"The stored forest is corrupt: {error!r}.") from error
    return state
