"""A tree as text."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import BaseCompositeForest
from .._checks import OPTIONAL_COUNT, check, is_count
from ._units import Axis, matrix_axes
from ._view import View


class _Term(NamedTuple):
    axis: Axis
    point: float
    normal: float


def export_text(
    forest: BaseCompositeForest, tree: int = 0, *, max_depth: int | None = 5, digits: int = 4
) -> str:
    """Write one tree's rules in the table's own names and units.

    A missing number stands for its column's median in a sample of the training rows. ``[...]``
    is 1 when true and 0 otherwise. ``score1(column)`` is a number for each category, and the
    lines after the tree list those that it uses. Times count in seconds. A date also has
    the parts of its calendar, such as ``hour(column)``, and ``weekday(column)`` from 0 on Monday.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier or CompositeRandomForestRegressor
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
        Nested if and else lines. A leaf lists its classes and their shares, or its value. In a
        smoothed forest that is what the leaf alone predicts, without the main effects.
    """
    view = View.of(forest)
    last = len(view.model.forest) - 1
    rules: dict[str, Any] = {
        "tree": (lambda v: is_count(v, 0, last), f"an integer from 0 to {last}"),
        "max_depth": OPTIONAL_COUNT,
        "digits": (is_count, "an integer of at least 1"),
    }
    check(rules, {"tree": tree, "max_depth": max_depth, "digits": digits})
    one, leaves = view.model.forest.tree(tree)
    axes = matrix_axes(view.model)
    lines = []
    stack: list[tuple[int | None, int]] = [(0 if len(one.nodes) else ~0, 0)]
    while stack:
        at, depth = stack.pop()
        if at is None:
            text = "else:"
        elif at < 0:
            text = _leaf(view, leaves.entries[leaves.starts[~at] : leaves.starts[~at + 1]], digits)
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
    text = "\n".join(lines)
    scored = [axis for axis in axes if axis.levels and axis.name[0] != "[" and axis.name in text]
    return "\n".join([text, *(_scores(axis, digits) for axis in scored)])


def _leaf(view: View, entries: NDArray[np.void], digits: int) -> str:
    model = view.model
    scores = np.zeros((1, model.n_outputs))
    scores[0, entries["output"]] = entries["value"]
    if model.stacking:
        model.stacking.finish(scores, None)
    outputs = model.link(scores)[0]
    if view.classes is None:
        assert model.target_scale is not None
        return f"value {_rounded(outputs[0], model.target_scale.spread, digits)}"
    # A smoothed leaf gives every class something, so only its leading ones are shown.
    shown = np.argsort(-outputs, kind="stable")[:3] if model.stacking else entries["output"]
    return "class " + ", ".join(f"{view.classes[c]} ({outputs[c]:.0%})" for c in shown)


def _rule(node: Any, axes: list[Axis], quadrant: bool, digits: int) -> str:
    terms = [
        _Term(axes[node[s]], float(node[f"point_{s}"]), float(node[f"normal_{s}"])) for s in "ab"
    ]
    if quadrant:
        tests = [
            _test(term._replace(normal=1), digits)
            for term in terms
            if math.isfinite(term.axis.origin)
        ]
        return " and ".join(dict.fromkeys(tests))
    terms = [term for term in terms if term.normal]
    if terms[0].axis is terms[-1].axis:  # a column that is paired with itself has both normals
        normal = sum(term.normal for term in terms)
        point = sum(term.normal * term.point for term in terms) / normal
        return _test(_Term(terms[0].axis, point, normal), digits)
    first, other = sorted(terms, key=lambda term: term.axis.levels is not None)
    if first.axis.levels and first.axis.column == other.axis.column:
        return _membership(first.axis, _sides(first) + _sides(other) <= 0)
    slope = -other.normal / first.normal * (first.axis.step / other.axis.step)
    shifted = other.axis.name + f" - {_number(other, digits)}".replace("- -", "+ ")
    return (
        f"{first.axis.name} {'<=' if first.normal > 0 else '>='} {_number(first, digits)} "
        f"{'+' if slope > 0 else '-'} {abs(slope):.{digits}g} * ({shifted})"
    )


def _test(term: _Term, digits: int) -> str:
    if term.axis.levels:
        return _membership(term.axis, _sides(term) <= 0)
    return f"{term.axis.name} {'<=' if term.normal > 0 else '>='} {_number(term, digits)}"


def _sides(term: _Term) -> NDArray[np.float32]:
    """What each level adds to the side of the split, in the trees' own arithmetic."""
    assert term.axis.values is not None
    values = (term.axis.values / term.axis.step).astype(np.float32)
    return np.float32(term.normal) * (values - np.float32(term.point))


def _membership(axis: Axis, holds: NDArray[np.bool_]) -> str:
    """The levels that differ from all unlisted ones."""
    named = [level for level, own in zip(axis.levels or [], holds, strict=True) if own != holds[-1]]
    if not named:
        return str(bool(holds[-1]))
    verb = "is not" if holds[-1] else "is"
    which = named[0] if len(named) == 1 else "one of {" + ", ".join(named) + "}"
    return f"{axis.column} {verb} {which}"


def _scores(axis: Axis, digits: int) -> str:
    assert axis.levels and axis.values is not None
    levels = [*axis.levels[:-1], "any other"]
    listed = (
        f"{level}: {_rounded(x, axis.step, digits)}"
        for level, x in zip(levels, axis.values, strict=True)
    )
    return f"{axis.name} = {{{', '.join(listed)}}}"


def _number(term: _Term, digits: int) -> str:
    if term.axis.is_time and term.axis.write:
        return term.axis.write(term.axis.to_user(term.point))
    return _rounded(term.axis.to_user(term.point), term.axis.step, digits)


def _rounded(value: float, scale: float, digits: int) -> str:
    # A column far from zero needs more digits to show the same detail.
    extra = math.ceil(math.log10(max(abs(value) / scale, 1)))
    return f"{value:.{min(digits + extra, 17)}g}"
