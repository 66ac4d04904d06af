"""Settle a forest's likeliest pairs on the data, and say what each one is."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from .._data.study import Study
from .._data.table import Table
from .._interactions.additions import AdditionTest
from .._interactions.scan import SIGNIFICANT, pair_keys
from .._model.model import Model
from .._parallel import Progress
from ._scores import prepare_test

# The two kinds of finding share the 5% of false claims. Interactions are the harder to see.
_INTERACTION_LEVEL, _BOTH_LEVEL = 0.8 * SIGNIFICANT, 0.2 * SIGNIFICANT
_MOST_SIGNIFICANT = 100_000
# The shortlist. Longer ones find more pairs among many causes, and cost two tests a pair.
_LEADING_COLUMNS = 16
_MOST_ADDED = 50
_NEAR_COPY = 0.9  # a rank correlation. A lower one would merge findings that differ.

Pairs = NDArray[np.intp]  # (pairs, 2): columns of a table that has its dates' parts


def settle_pairs(
    model: Model,
    study: Study,
    top: int | None,
    listed: list[tuple[int, int]] | None,
    n_jobs: int | None,
    progress: Progress,
) -> tuple[Pairs, dict[str, NDArray[Any]], dict[str, int]]:
    """Some pairs, their findings and tests, and the test's notes.

    The pairs are the `listed` ones, or a shortlist and all that interact. With no `top`, all.
    """
    table = study.table
    sides = list(map(table.with_their_parts, model.sides()))
    test, batches, copies = prepare_test(study, sides, listed)
    if listed is None:
        columns, n_pairs = np.unique(np.concatenate(sides)), sum(map(len, batches))
        additions = AdditionTest(test.null, columns.tolist(), max(n_pairs, 1), n_jobs)
        shortlist = _shortlist(model, table, sides, top, additions.matters, test.null.strengths)
        pairs = shortlist if top else _with_parts(model, table, np.arange(model.space.n_pairs))
    else:
        additions = AdditionTest(test.null, np.unique(listed).tolist(), len(listed), n_jobs)
        shortlist = pairs = _as_the_forest_has_them(model, table, listed)

    # A column that repeats another has that one's test of interaction.
    originals = np.tile(np.arange(table.shape[1]), (2, 1))
    for own, each in zip(originals, (copies[0], copies[-1]), strict=True):
        own[list(each)] = list(each.values())
    always = pair_keys(*originals[[0, 1], pairs].T) if top else None
    most = _MOST_SIGNIFICANT if top else None
    found = test.run(batches, most, n_jobs, progress.part(0.05, 0.7), listed is not None, always)
    tests = found.columns(table.names)
    if listed is None:
        passed = found.kept.take(tests["p_adjusted"] < SIGNIFICANT)
        pairs = np.vstack([pairs, np.column_stack([passed.a, passed.b])])
    pairs = np.unique(pairs, axis=0)
    pairs = pairs[[not table.only_tells_the_time(*each) for each in pairs.tolist()]]
    (a, b), as_tested = pairs.T, originals[[0, 1], pairs]
    places = {key: at for at, key in enumerate(pair_keys(found.kept.a, found.kept.b).tolist())}
    rows = [places.get(key, -1) for key in pair_keys(*as_tested.T).tolist()]
    out = {
        name: np.append(tests[name], np.nan)[rows] for name in ("effect", "p_value", "p_adjusted")
    }
    out["explained_by"] = np.append(tests["explained_by"], np.empty(1, object))[rows]
    is_explained = np.array([each is not None for each in out["explained_by"]], bool)
    is_clear = out["p_adjusted"] < _INTERACTION_LEVEL
    interacts = is_clear & ~is_explained
    # A pair keeps its finding if what explains it is a near copy of itself.
    clear = np.append(np.flatnonzero(interacts), np.flatnonzero(is_clear & is_explained))
    for at, earlier in _repeats(pairs[clear], test.columns.scores).items():
        interacts[clear[at]] |= interacts[clear[earlier]]

    # Off the shortlist, a pair with a column that shows nothing by itself is taken at that.
    p_both, added = np.ones(len(a)), np.minimum(additions.explained[a], additions.explained[b])
    tested = np.isin(pair_keys(a, b), pair_keys(*shortlist.T)) | interacts
    tested |= additions.matters[a] & additions.matters[b]
    p_both[tested], added[tested] = additions.run(a[tested], b[tested], progress.part(0.7, 0.95))
    for at in np.flatnonzero(interacts).tolist():
        patterns = test.null.patterns(*as_tested[at])
        added[at] += test.full.run(patterns, []).surplus / additions.deviance
    findings = np.select(
        [interacts, p_both < _BOTH_LEVEL, additions.matters[a] | additions.matters[b]],
        ["interaction", "both", "one column"],
        "none",
    )

    claims = np.flatnonzero(interacts | (p_both < _BOTH_LEVEL))
    yields = is_explained | np.any(as_tested != pairs, axis=1)
    claims = claims[np.lexsort((-added[claims], yields[claims], ~interacts[claims]))]
    for at, earlier in _repeats(pairs[claims], test.columns.scores).items():
        out["explained_by"][claims[at]] = tuple(map(table.name, pairs[claims[earlier]].tolist()))
    return pairs, {"finding": findings, "added_importance": added} | out, test.notes()


def _repeats(pairs: Pairs, scores: NDArray[np.float32]) -> dict[int, int]:
    """For the place of each pair that has near copies of an earlier one's columns, that one's."""
    columns, places = np.unique(pairs, return_inverse=True)
    ranks = rankdata(scores[columns], axis=1) - (scores.shape[1] + 1) / 2
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-30
    is_near, places = np.abs(ranks @ ranks.T) > _NEAR_COPY, places.reshape(-1, 2)
    stands, found = np.ones(len(pairs), bool), {}
    for at in range(len(pairs)):
        near = is_near[places[at]][:, places[:at]]  # (own columns, earlier pairs, their columns)
        is_same = (near[0, :, 0] & near[1, :, 1]) | (near[0, :, 1] & near[1, :, 0])
        if len(earlier := np.flatnonzero(is_same & stands[:at])):
            stands[at], found[at] = False, earlier[0]
    return found


def _shortlist(
    model: Model,
    table: Table,
    sides: list[NDArray[np.int32]],
    top: int | None,
    matters: NDArray[np.bool_],
    strengths: NDArray[np.float64],
) -> Pairs:
    """The forest's best pairs, those that add most, and all pairs of the leading columns.

    One strong column's partners can fill the first list, but not the other two.
    """
    best = model.importances.strongest(top or 1)
    most_added = model.importances.strongest(_MOST_ADDED, beyond=model.slot_importances())
    causes = [side[matters[side]] for side in sides]
    leading = [
        each[np.argsort(-strengths[each], kind="stable")][:_LEADING_COLUMNS] for each in causes
    ]
    pairs = np.array(list(product(leading[0], leading[-1])), np.intp).reshape(-1, 2)
    pairs = pairs[pairs[:, 0] < pairs[:, 1] if len(sides) == 1 else pairs[:, 0] != pairs[:, 1]]
    return np.vstack([_with_parts(model, table, np.append(best, most_added)), pairs])


def _with_parts(model: Model, table: Table, ids: NDArray[np.int64]) -> Pairs:
    """The forest's pairs, and the same with each part of a date in its place."""
    pairs = np.column_stack(model.pair_columns(ids)).astype(np.intp)
    dated = pairs[np.isin(pairs, table.date_columns).any(axis=1)].tolist()
    more = [
        each for pair in dated for each in product(*(table.with_their_parts([c]) for c in pair))
    ]
    pairs = np.vstack([pairs, np.array(more, np.intp).reshape(-1, 2)])
    if model.space.one_group:  # a lone column is no pair
        return np.sort(pairs[pairs[:, 0] != pairs[:, 1]])
    return pairs


def _as_the_forest_has_them(model: Model, table: Table, listed: list[tuple[int, int]]) -> Pairs:
    if model.space.one_group:
        return np.sort(listed)
    pairs = np.array(listed)
    is_turned = model.pair_ids(*table.sources[pairs].T) < 0
    pairs[is_turned] = pairs[is_turned, ::-1]
    if (ids := model.pair_ids(*table.sources[pairs].T)).min() < 0:
        a, b = map(table.name, listed[ids.argmin()])
        raise ValueError(f"The forest's pairs do not join {a!r} and {b!r}.")
    return pairs
