"""Bring a stored estimator up to the present format, one version at a time.

A step works on plain dicts and imports none of our classes, so it never has to change again. A
parameter that an old estimator lacks takes the value that keeps its behaviour.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._checks import check_version

State = dict[str, Any]


def _from_1(state: State) -> State:
    state = dict(state)
    if "_forest" not in state:
        return state
    old = state.pop("_forest")
    space, columns, grown = old["space"], old["columns"], old["grown"]
    trees, tally = grown["trees"], grown["tally"]
    state["_model"] = {
        "n_outputs": old["n_classes"],
        "standardize": old["standardize"],
        "seed": old["seed"],
        "column_labels": old["labels"],
        "text_columns": old["text_columns"],
        "n_left": space["n_left"],
        "n_right": space["n_right"],
        "one_group": space["one_group"],
        "slot_places": space["places"],
        "slot_columns": columns["order"],
        "slot_scales": columns["scales"],
        "gap_slots": columns["gap_slots"],
        "gap_shares": columns["gap_shares"],
        "categories": columns["categories"],
        "quadrant": trees["quadrant"],
        "nodes": trees["nodes"],
        "node_start": trees["node_start"],
        "shares": trees["shares"],
        "share_start": trees["share_start"],
        "tree_weights": grown["weights"],
        "gains": grown["gains"],
        "paper_sums": tally["paper"],
        "pooled_sums": tally["pooled"],
        "logs": tally["logs"],
        "logged_bytes": tally["logged_bytes"],
        "levels": tally["levels"],
    }
    return state


_STEPS: list[Callable[[State], State]] = [_from_1]
FORMAT_VERSION = len(_STEPS) + 1


def migrate(stored: State) -> State:
    """An estimator's attributes as the present format has them."""
    state = dict(stored)
    version = state.pop("_format_version", None)
    check_version(version, FORMAT_VERSION, "forest")
    try:
        for step in _STEPS[version - 1 :]:
            state = step(state)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"The stored forest is corrupt: {error!r}.") from error
    return state
