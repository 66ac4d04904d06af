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
    sample_weight, groups : array-like of shape (n_samples,), default=None
        As for `interaction_scores`.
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
        (the better one says it all) or "none". The chance of any false claim of the first two
        kinds is under 5%. They come first, by falling `added_importance`, which is then a share
        of the deviance on these rows. `effect`, `p_value`, `p_adjusted` and `explained_by` are
        those of `interaction_scores`.
    """
    view = View.of(forest)
    model = view.model
    check(RULES | {"top": OPTIONAL_COUNT}, {"top": top, "n_jobs": n_jobs, "verbose": verbose})
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    if X is None and not (pair_list is None and sample_weight is None and groups is None):
        raise ValueError("pair_list, sample_weight and groups need X and y.")
    if pair_list is None:
        check_size(top, model.space.n_pairs)
    if X is None:
        ids = model.importances.strongest(top) if top else np.arange(model.space.n_pairs)
        return _ranking(view, ids, {}).reset_index(drop=True)

    check_index(X, y=y, sample_weight=sample_weight, groups=groups)
    clips = view.settings.clip_targets
    study = Study.read(view.read(X), y, view.task, sample_weight, groups, clip_targets=clips)
    listed = read_pair_list(pair_list, study.table)
    ids, settled, notes = settle_pairs(view, study, top, listed, n_jobs, bool(verbose))
    table = _ranking(view, ids, settled)

    is_found = table["finding"].isin(["interaction", "both"])
    found = table[is_found].sort_values("added_importance", ascending=False, kind="stable")
    table = table.loc[[*found.index, *table.index[~is_found]]]
    if top and listed is None:
        table = table[(np.arange(len(table)) < top) | (table["p_adjusted"] < SIGNIFICANT)]
    table.attrs = dict(notes)
    return table.reset_index(drop=True)


def _ranking(view: View, ids: NDArray[np.int64], settled: dict[str, Any]) -> pd.DataFrame:
    """The table of these pairs, by falling pooled importance."""
    model = view.model
    pooled, (left, right) = model.importances.of("pooled", ids), model.space.slots(ids)
    alone = model.slot_importances()
    values = {
        "pooled_importance": pooled,
        "paper_importance": model.importances.of(view.settings.paper_measure, ids),
        "added_importance": pooled - np.maximum(alone[left], alone[right]),
    }
    table = pair_frame(view.names, *model.pair_columns(ids), values | settled)
    if settled:
        table.insert(2, "finding", table.pop("finding"))
    table = table[left != right]  # a lone column is no pair
    return table.sort_values("pooled_importance", ascending=False, kind="stable")
