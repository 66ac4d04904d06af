"""Settle a forest's likeliest pairs on the data, and say what each one is."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.study import Study
from .._interactions.additions import AdditionTest
from .._interactions.scan import SIGNIFICANT, pair_keys
from .._model.model import Model
from ._scores import prepare_test
from ._view import View

# The two kinds of finding share the 5% of false claims. Interactions are the harder to see.
_INTERACTION_LEVEL, _BOTH_LEVEL = 0.8 * SIGNIFICANT, 0.2 * SIGNIFICANT
_MOST_SIGNIFICANT = 100_000
# The shortlist. Longer ones find more pairs among many causes, and cost two tests a pair.
_LEADING_COLUMNS = 16
_MOST_ADDED = 50

Ids = NDArray[np.int64]
Pairs = list[tuple[int, int]]


def settle_pairs(
    view: View,
    study: Study,
    top: int | None,
    listed: Pairs | None,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[Ids, dict[str, NDArray[Any]], dict[str, int]]:
    """The ids of some pairs, their findings and tests, and the test's notes.

    The pairs are the `listed` ones, or a shortlist and all that interact. With no `top`, all.
    """
    model = view.model
    test, strips = prepare_test(study, model.sides(), listed)
    if listed is None:
        columns = np.unique(model.encoding.order).tolist()
        additions = AdditionTest(test.null, columns, model.space.n_pairs, n_jobs)
        shortlist = _shortlist(model, top, additions.matters, test.null.strengths)
        ids = shortlist if top else np.arange(model.space.n_pairs)
    else:
        additions = AdditionTest(test.null, np.unique(listed).tolist(), len(listed), n_jobs)
        shortlist = ids = _listed_ids(view, listed)

    if top:
        most, always = _MOST_SIGNIFICANT, pair_keys(*model.pair_columns(ids))
    else:
        most, always = None, None
    found = test.run(strips, most, n_jobs, verbose, listed is not None, always)
    tests = found.columns(view.names)
    clear = found.kept.take(tests["p_adjusted"] < SIGNIFICANT)
    interacting = _ids_either_way(model, clear.a, clear.b)
    ids = np.union1d(ids, interacting)
    a, b = model.pair_columns(ids)

    # A column that is paired with itself, or that repeats another, has no test of interaction.
    places = {key: at for at, key in enumerate(pair_keys(found.kept.a, found.kept.b).tolist())}
    rows = [places.get(key, -1) for key in pair_keys(a, b).tolist()]
    names = "effect", "p_value", "p_adjusted", "explained_by"
    out = {name: np.append(tests[name], np.nan)[rows] for name in names}
    is_echo = np.array([isinstance(each, tuple | str) for each in out["explained_by"]], bool)
    interacts = (out["p_adjusted"] < _INTERACTION_LEVEL) & ~is_echo

    # Off the shortlist, a pair with a column that shows nothing by itself is taken at that.
    p_both, added = np.ones(len(ids)), np.minimum(additions.explained[a], additions.explained[b])
    tested = np.isin(ids, shortlist) | interacts | (additions.matters[a] & additions.matters[b])
    p_both[tested], added[tested] = additions.run(a[tested], b[tested])
    for at in np.flatnonzero(interacts).tolist():
        patterns = test.null.patterns(*test.best_forms(a[at], b[at]))
        added[at] += test.full.run(patterns, []).surplus / additions.deviance
    findings = np.select(
        [interacts, p_both < _BOTH_LEVEL, additions.matters[a] | additions.matters[b]],
        ["interaction", "both", "one column"],
        "none",
    )
    return ids, {"finding": findings, "added_importance": added} | out, test.notes()


def _shortlist(
    model: Model, top: int | None, matters: NDArray[np.bool_], strengths: NDArray[np.float64]
) -> Ids:
    """The forest's best pairs, those that add most, and all pairs of the leading columns.

    One strong column's partners can fill the first list, but not the other two.
    """
    best = model.importances.strongest(top or 1)
    most_added = model.importances.strongest(_MOST_ADDED, beyond=model.slot_importances())
    leading = []
    for side in model.sides():
        causes = side[matters[side]]
        leading.append(causes[np.argsort(-strengths[causes], kind="stable")][:_LEADING_COLUMNS])
    a, b = (each.ravel() for each in np.meshgrid(leading[0], leading[-1]))
    return np.unique(np.concatenate([best, most_added, model.pair_ids(a[a != b], b[a != b])]))


def _ids_either_way(model: Model, a: NDArray[np.integer], b: NDArray[np.integer]) -> Ids:
    ids = model.pair_ids(a, b)
    return np.where(ids < 0, model.pair_ids(b, a), ids)


def _listed_ids(view: View, listed: Pairs) -> Ids:
    ids = _ids_either_way(view.model, *np.array(listed).T)
    if ids.min() < 0:
        a, b = (view.names[column] for column in listed[ids.argmin()])
        raise ValueError(f"The forest's pairs do not join {a!r} and {b!r}.")
    return ids
