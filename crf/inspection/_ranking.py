"""A forest's pairs as a ranked table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import BaseCompositeForest
from .._checks import OPTIONAL_COUNT, check
from .._data.reading import check_index
from .._data.study import Study
from .._interactions.scan import SIGNIFICANT
from .._parallel import Progress
from .._training.settings import RULES
from ._common import check_size, pair_frame
from ._findings import settle_pairs
from ._scores import read_pair_list
from ._view import View

if TYPE_CHECKING:
    import pandas as pd


def rank_pairs(
    forest: BaseCompositeForest,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    top: int | None = 20,
    pair_list: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """List the pairs that tell most about the target and, given the data, say what each one is.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier or CompositeRandomForestRegressor
        A fitted forest.
    X : array-like, sparse matrix or data frame, default=None
        The training table. With `X` and `y`, the forest's likeliest pairs are tested on the data,
        and every pair is tested for interaction.
    y : array-like, default=None
        The target of `X`.
    top : int or None, default=20
        How many pairs to list; None for all. Pairs with ``p_adjusted < 0.05`` are listed even if
        they are not among those.
    pair_list : list of (column, column), default=None
        List and test just these pairs. It needs `X` and `y`.
    sample_weight, groups, exposure, frequency : array-like of shape (n_samples,), default=None
        As for `interaction_scores`. With `exposure`, `y` is the counts.
    n_jobs : int, default=None
        The number of threads for the tests.
    verbose : int or bool, default=0
        Show a progress bar.

    Returns
    -------
    pandas.DataFrame
        Without data, by falling pooled importance: `feature_a`, `feature_b`, `pooled_importance`,
        `paper_importance` (the value in `pair_importances_`) and `added_importance`, which is what
        the pair has beyond its better column.

        With data, `finding` is "interaction", "both" (each column adds to the other), "one column"
        (no more was shown than the better one tells) or "none". The chance of any false claim of
        the first two kinds is under 5%. Distinct claims come first, then those that repeat a
        stronger pair, and then the rest. Each kind is by falling `added_importance`, which is then
        a share of the deviance on these rows. `effect`, `p_value`, `p_adjusted` and `explained_by`
        are those of `interaction_scores`, but the last also names the pair that a claim repeats
        through near copies of its columns. A part of a date has that date's importances.
    """
    view = View.of(forest)
    model = view.model
    check(RULES | {"top": OPTIONAL_COUNT}, {"top": top, "n_jobs": n_jobs, "verbose": verbose})
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    by_row = {"sample_weight": sample_weight, "groups": groups}
    by_row |= {"exposure": exposure, "frequency": frequency}
    if X is None and any(each is not None for each in (pair_list, *by_row.values())):
        raise ValueError("pair_list, sample_weight, groups, exposure and frequency need X and y.")
    if pair_list is None:
        check_size(top, model.space.n_pairs)
    if X is None:
        ids = model.importances.strongest(top) if top else np.arange(model.space.n_pairs)
        ids = ids[np.not_equal(*model.space.slots(ids))]  # a lone column is no pair
        table = pair_frame(view.names, *model.pair_columns(ids), _importances(view, ids))
        return table.sort_values(
            "pooled_importance", ascending=False, kind="stable", ignore_index=True
        )

    check_index(X, y=y, **by_row)
    columns, progress = view.read(X).with_date_parts(), Progress(bool(verbose))
    task, clips = view.task if exposure is None else "count", view.settings.clip_targets
    study = Study.read(columns, y, task, **by_row, clip_targets=clips)
    listed = read_pair_list(pair_list, columns)
    pairs, settled, notes = settle_pairs(model, study, top, listed, n_jobs, progress)
    a, b = columns.sources[pairs].T
    ids = np.where((a == b) & model.space.one_group, -1, model.pair_ids(a, b))
    values = {"finding": settled["finding"]} | _importances(view, ids) | settled
    table = pair_frame(columns.names, pairs[:, 0], pairs[:, 1], values)

    is_repeat = [isinstance(each, tuple) for each in settled["explained_by"]]
    kinds = np.where(np.isin(settled["finding"], ["interaction", "both"]), is_repeat, 2)
    table = table.iloc[np.lexsort((-settled["added_importance"], kinds))]
    if top and listed is None:
        table = table[(np.arange(len(table)) < top) | (table["p_adjusted"] < SIGNIFICANT)]
    table.attrs = dict(notes)
    progress.show(1)
    return table.reset_index(drop=True)


def _importances(view: View, ids: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
    """The forest's, or NaN for an id of -1."""
    model, known = view.model, np.maximum(ids, 0)
    pooled, (left, right) = model.importances.of("pooled", known), model.space.slots(known)
    alone = model.slot_importances()
    values = {
        "pooled_importance": pooled,
        "paper_importance": model.importances.of(view.settings.paper_measure, known),
        "added_importance": pooled - np.maximum(alone[left], alone[right]),
    }
    return {name: np.where(ids < 0, np.nan, each) for name, each in values.items()}
