"""A tree as text."""

from __future__ import annotations

import math
from typing import Any

from .._checks import OPTIONAL_COUNT, check, is_count
from .._classifier import CompositeRandomForestClassifier
from ._common import fitted
from ._units import Axis, matrix_axes


def export_text(
    forest: CompositeRandomForestClassifier,
    tree: int = 0,
    *,
    max_depth: int | None = 5,
    digits: int = 4,
) -> str:
    """Write one tree's rules in the table's own names and units.

    A missing number stands for its column's training median. ``[...]`` is 1 when true and 0
    otherwise; ``rate(c | column)`` is the training share of class c in the row's category.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier
        A fitted forest.
    tree : int, default=0
        Which tree.
    max_depth : int or None, default=5
        Deeper branches are shown as "...".
    digits : int, default=4
        Significant digits, counted from each column's scale.

    Returns
    -------
    str
        Nested if and else lines; a leaf lists its classes and their shares.
    """
    model = fitted(forest)
    last = len(model.forest.trees) - 1
    rules: dict[str, Any] = {
        "tree": (lambda v: is_count(v, 0, last), f"an integer from 0 to {last}"),
        "max_depth": OPTIONAL_COUNT,
        "digits": (is_count, "an integer of at least 1"),
    }
    check(rules, {"tree": tree, "max_depth": max_depth, "digits": digits})
    one, leaves = model.forest.tree(tree)
    axes = matrix_axes(model, forest.classes_)
    lines = []
    stack: list[tuple[int | None, int]] = [(0 if len(one.nodes) else ~0, 0)]
    while stack:
        at, depth = stack.pop()
        if at is None:
            text = "else:"
        elif at < 0:
            shares = leaves.shares[leaves.share_start[~at] : leaves.share_start[~at + 1]].tolist()
            text = "class " + ", ".join(
                f"{forest.classes_[c]} ({share:.0%})" for c, share in shares
            )
        elif depth == max_depth:
            text = "..."
        else:
            node = one.nodes[at]
            text = f"if {_rule(node, axes, one.quadrant, digits)}:"
            stack += [
                (int(node["right"]), depth + 1),
                (None, depth),
                (int(node["left"]), depth + 1),
            ]
        lines.append("    " * depth + text)
    return "\n".join(lines)


def _rule(node: Any, axes: list[Axis], quadrant: bool, digits: int) -> str:
    terms = [
        (axes[node[side]], float(node[f"point_{side}"]), float(node[f"normal_{side}"]))
        for side in ("a" if node["a"] == node["b"] else "ab")
    ]
    if quadrant:
        terms = [term for term in terms if math.isfinite(term[0].origin)]
        return " and ".join(f"{axis.name} <= {_number(axis, at, digits)}" for axis, at, _ in terms)
    (axis, point, normal), *others = [term for term in terms if term[2]]
    sign = "<=" if normal > 0 else ">="
    text = f"{axis.name} {sign} {_number(axis, point, digits)}"
    for other, other_point, other_normal in others:
        slope = -other_normal / normal * (axis.step / other.step)
        shifted = other.name + f" - {_number(other, other_point, digits)}".replace("- -", "+ ")
        text += f" {'+' if slope > 0 else '-'} {abs(slope):.{digits}g} * ({shifted})"
    return text


def _number(axis: Axis, point: float, digits: int) -> str:
    value = axis.to_user(point)
    # A column far from zero needs more digits to show the same detail.
    extra = math.ceil(math.log10(max(abs(value) / axis.step, 1)))
    return f"{value:.{min(digits + extra, 17)}g}"
