"""A forest's pairs as a ranked table."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from .._base import BaseCompositeForest
from .._checks import OPTIONAL_COUNT, check, is_count
from .._core.tally import SMALLEST_POOLED_SHARE
from .._data.study import Study
from .._data.weights import apply_class_weight
from .._importance.estimates import Chunk
from .._interactions.scan import SIGNIFICANT, pair_keys
from .._model.model import Model
from .._training.settings import RULES
from .._training.trainer import train_model
from ._common import check_size, pair_frame
from ._scores import prepare_test, read_pair_list
from ._view import View

if TYPE_CHECKING:
    import pandas as pd

_MOST_SIGNIFICANT = 100_000
_RULES = RULES | {
    "top": OPTIONAL_COUNT,
    "n_shuffles": (lambda v: is_count(v, 0) and v != 1, "0, or an integer of at least 2"),
}


def rank_pairs(
    forest: BaseCompositeForest,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    top: int | None = 20,
    pair_list: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    n_shuffles: int = 5,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """List the pairs that tell most about the target, without building the matrix of all pairs.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier or CompositeRandomForestRegressor
        A fitted forest.
    X : array-like, sparse matrix or data frame, default=None
        The training table. With `X` and `y`, every pair is also tested for interaction, and
        those with ``p_adjusted < 0.05`` are listed even if they are not among the `top`.
    y : array-like, default=None
        The target of `X`.
    top : int or None, default=20
        How many pairs to list by importance; None for all.
    pair_list : list of (column, column), default=None
        List and test just these pairs. It needs `X` and `y`.
    sample_weight, groups : array-like of shape (n_samples,), default=None
        As for `interaction_scores`.
    n_shuffles : int, default=5
        How many small forests to grow on a shuffled `y`, for `chance_importance`; 0 for none.
    n_jobs : int, default=None
        The number of threads for the test and the shuffles.
    verbose : int or bool, default=0
        Show a progress bar.

    Returns
    -------
    pandas.DataFrame
        By falling pooled importance: `feature_a`, `feature_b`, `pooled_importance`,
        `pooled_std`, `paper_importance`, `paper_std`, `draws` and `added_importance`, which is
        what the pair has beyond its better column. With data it also has the columns of
        `interaction_scores`, and `chance_importance`: the pooled importance that the best pair
        stays under 19 times in 20 when `y` is shuffled. The two standard errors cover the
        forest's randomness, not that of the rows.
    """
    view = View.of(forest)
    model = view.model
    check(_RULES, {"top": top, "n_shuffles": n_shuffles, "n_jobs": n_jobs, "verbose": verbose})
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    if X is None and not (pair_list is None and sample_weight is None and groups is None):
        raise ValueError("pair_list, sample_weight and groups need X and y.")
    if pair_list is None:
        check_size(top, model.space.n_pairs)
    if X is None:
        return _ranking(view, _estimates(model, _best_ids(model, top)), {})

    clips = view.settings.clip_targets
    study = Study.read(view.read(X), y, view.task, sample_weight, groups, clip_targets=clips)
    listed = read_pair_list(pair_list, study.table)
    ids = _best_ids(model, top) if listed is None else _ids(view, *np.array(listed).T)
    test, strips = prepare_test(study, _sides(model), listed)
    wanted = pair_keys(*(model.encoding.order[side] for side in model.space.slots(ids)))
    most, always = (_MOST_SIGNIFICANT, wanted) if top else (None, None)
    found = test.run(strips, most, n_jobs, bool(verbose), listed is not None, always)
    tests = found.columns(view.names)
    clear = found.kept.take(tests["p_adjusted"] < SIGNIFICANT)
    shown = _estimates(model, np.union1d(ids, _ids(view, clear.a, clear.b)))

    # A column that is paired with itself, or that repeats another, has no test.
    places = {key: at for at, key in enumerate(pair_keys(found.kept.a, found.kept.b).tolist())}
    rows = [places.get(key, -1) for key in pair_keys(*_columns(model, shown)).tolist()]
    extra = {name: np.append(values, np.nan)[rows] for name, values in tests.items()}
    if n_shuffles:
        extra["chance_importance"] = np.full(len(rows), _chance(view, study, n_shuffles, n_jobs))
    extra["explained_by"] = extra.pop("explained_by")  # last, so that no column moves
    result = _ranking(view, shown, extra)
    result.attrs["informative_rows"] = test.informative_rows
    return result


def _best_ids(model: Model, top: int | None) -> NDArray[np.int64]:
    return model.importances.strongest(top) if top else np.arange(model.space.n_pairs)


def _estimates(model: Model, ids: NDArray[np.int64]) -> Chunk:
    chunk = model.importances.of(ids)
    order = np.argsort(-chunk.pooled(), kind="stable")
    return chunk.take(order[(chunk.left != chunk.right)[order]])  # a lone column is no pair


def _ranking(view: View, shown: Chunk, extra: dict[str, NDArray[np.float64]]) -> pd.DataFrame:
    alone, pooled = view.model.slot_importances(), shown.pooled()
    values = {
        "pooled_importance": pooled,
        "pooled_std": shown.pooled_error(),
        "paper_importance": shown.paper(),
        "paper_std": shown.paper_error(),
        "draws": shown.draws(),
    }
    # After the test's first columns, which programs may take by position.
    first = {name: extra[name] for name in ("score", "p_value", "p_adjusted") if name in extra}
    added = {"added_importance": pooled - np.maximum(alone[shown.left], alone[shown.right])}
    return pair_frame(view.names, *_columns(view.model, shown), values | first | added | extra)


def _columns(model: Model, chunk: Chunk) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    a, b = model.encoding.order[chunk.left], model.encoding.order[chunk.right]
    return (np.minimum(a, b), np.maximum(a, b)) if model.space.one_group else (a, b)


def _sides(model: Model) -> list[NDArray[np.int32]]:
    sides = np.split(model.encoding.order, [] if model.space.one_group else [model.space.n_left])
    return [np.sort(side) for side in sides]


def _ids(view: View, a: NDArray[np.integer], b: NDArray[np.integer]) -> NDArray[np.int64]:
    """The ids of pairs of the user's columns, given either way round."""
    space, order = view.model.space, view.model.encoding.order
    left, right = np.full((2, view.model.layout.n_columns), -1)
    left[order[: space.n_left]] = np.arange(space.n_left)
    right[order[space.right_start :]] = np.arange(space.right_start, len(order))
    turned = (left[a] < 0) | (right[b] < 0)
    a, b = np.where(turned, b, a), np.where(turned, a, b)
    for at in np.flatnonzero((left[a] < 0) | (right[b] < 0)):
        raise ValueError(
            f"The forest's pairs do not join {view.names[a[at]]!r} and {view.names[b[at]]!r}."
        )
    return space.ids(left[a], right[b])


def _chance(view: View, study: Study, n_shuffles: int, n_jobs: int | None) -> float:
    """A 95% prediction bound on the best pooled importance when the target has no signal."""
    n_rows, fitted = len(study.target), view.settings
    smallest = fitted.min_samples_split * (1 if is_count(fitted.min_samples_split) else n_rows)
    settings = replace(
        fitted,
        n_estimators=len(view.model.forest),
        min_samples_split=int(max(smallest, SMALLEST_POOLED_SHARE * n_rows, 2)),
        smoothing=0,
        interactions=False,
        monotonic_cst=None,
        oob_score=False,
        bootstrap=True if fitted.oob_score else fitted.bootstrap,
        n_jobs=n_jobs or fitted.n_jobs,
        verbose=0,
    )
    rng, best = np.random.default_rng(view.model.seed), []
    groups = np.arange(n_rows) if study.groups is None else study.groups
    for seed in range(n_shuffles):
        # Whole groups move together, since chance finds more among rows that are alike.
        rows = np.empty(n_rows, np.intp)
        shuffled = np.argsort(rng.permutation(groups.max() + 1)[groups], kind="stable")
        rows[np.argsort(groups, kind="stable")] = shuffled
        target, weights = study.target.take(rows), study.weights[rows]
        if study.classes is not None and not settings.balances_trees:
            weights = apply_class_weight(
                settings.class_weight, study.classes, target.values, weights
            )
        seeded = replace(settings, random_state=seed)
        null = train_model(seeded, study.table, target, weights, None, study.scale)[0].importances
        best.append(null.of(null.strongest(1)).pooled()[0])
    reach = stdtrit(n_shuffles - 1, 1 - SIGNIFICANT) * np.sqrt(1 + 1 / n_shuffles)
    return float(np.mean(best) + reach * np.std(best, ddof=1))
