"""Pairs as ranked tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import OPTIONAL_COUNT, check
from .._classifier import CompositeRandomForestClassifier
from .._data.reading import read_table
from .._data.selection import read_groups
from .._data.table import Table
from .._data.targets import read_labels
from .._extras import needs_extra
from .._importance.estimates import Chunk
from .._interactions import Interactions, scan_pairs
from .._model.model import Model
from ._common import fitted

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_ROWS = 50_000_000
SIGNIFICANT = 0.05


def interaction_scores(
    X: Any, y: ArrayLike, *, pairs: tuple[Any, Any] | None = None, top: int | None = None
) -> pd.DataFrame:
    """Test what each pair of columns adds beyond the main effects of all columns.

    The model without interactions has log-odds that are a sum of one function per column. Each
    column is cut into four bins, and a pair is tested for a pattern in that model's residuals
    over its 4 x 4 cells. Rows must be independent.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The table; text columns and missing cells are allowed.
    y : array-like of shape (n_samples,)
        The classes. Beyond 32 classes, only the rows of the 32 largest are used.
    pairs : tuple of two lists, default=None
        None tests every pair; ``(left, right)`` the pairs of a left and a right column.
    top : int, default=None
        How many pairs to return; None for all.

    Returns
    -------
    pandas.DataFrame
        Strongest first: `feature_a`, `feature_b`, `score` (minus the base-10 logarithm of the
        p-value), `p_value`, and `p_adjusted` (family-wise over all tested pairs, by Bonferroni).
    """
    check({"top": OPTIONAL_COUNT}, {"top": top})
    table = read_table(X)
    groups = read_groups(pairs, table)
    _check_size(top, len(groups[0]) * len(groups[-1]) // (3 - len(groups)))
    parts: list[Interactions] = []
    for part in scan_pairs(table, _read_classes(y, table), groups):
        parts.append(part)
        if top and sum(len(each.a) for each in parts) > 2 * top:
            parts = [Interactions.strongest(parts, top)]
    found = Interactions.strongest(parts, top)
    del parts
    names = [table.name(column) for column in range(table.shape[1])]
    return _frame(names, found.a, found.b, _test_columns(found))


def rank_pairs(
    forest: CompositeRandomForestClassifier,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    top: int | None = 20,
) -> pd.DataFrame:
    """List the pairs that separate the classes best, without building the matrix of all pairs.

    Parameters
    ----------
    forest : CompositeRandomForestClassifier
        A fitted forest.
    X : array-like, sparse matrix or data frame, default=None
        A table with the forest's columns; the training table will do. With `X` and `y`, every
        pair is also tested for interaction, and those with ``p_adjusted < 0.05`` are listed
        even if they are not among the `top`.
    y : array-like, default=None
        The classes of `X`.
    top : int or None, default=20
        How many pairs to list by importance; None for all.

    Returns
    -------
    pandas.DataFrame
        By falling pooled importance: `feature_a`, `feature_b`, `pooled_importance`,
        `pooled_std`, `paper_importance`, `paper_std` and `draws`; with data, also the `score`,
        `p_value` and `p_adjusted` of `interaction_scores`. The two standard errors cover the
        forest's randomness, not that of the rows.
    """
    model = fitted(forest)
    check({"top": OPTIONAL_COUNT}, {"top": top})
    _check_size(top, model.space.n_pairs)
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    listed = _best(model, top)
    tests = {}
    if X is not None:
        table = forest._read(X)
        wanted = _keys(*_columns(model, listed))
        found = Interactions.strongest(
            [
                part.take((part.p_adjusted < SIGNIFICANT) | np.isin(_keys(part.a, part.b), wanted))
                for part in scan_pairs(table, _read_classes(y, table), _groups(model))
            ]
        )
        keys = _keys(found.a, found.b)
        if len(extra := np.setdiff1d(keys, wanted)):
            chunks = model.importances.chunks()
            more = [c.take(np.isin(_keys(*_columns(model, c)), extra)) for c in chunks]
            listed = _strongest([listed, *more], None)
        # A column in both groups pairs with itself, and that has no test.
        place = {key: at for at, key in enumerate(keys.tolist())}
        rows = [place.get(key, -1) for key in _keys(*_columns(model, listed)).tolist()]
        tests = {
            name: np.append(values, np.nan)[rows] for name, values in _test_columns(found).items()
        }
    values = {
        "pooled_importance": listed.pooled(),
        "pooled_std": listed.pooled_error(),
        "paper_importance": listed.paper(),
        "paper_std": listed.paper_error(),
        "draws": listed.draws(),
    }
    names = [model.name(column) for column in range(forest.n_features_in_)]
    return _frame(names, *_columns(model, listed), values | tests)


def _check_size(top: int | None, n_pairs: int) -> None:
    if min(top or n_pairs, n_pairs) > MAX_TABLE_ROWS:
        raise ValueError(
            f"A table of about {n_pairs:,} pairs is past the limit of {MAX_TABLE_ROWS:,} rows. "
            "Ask for the strongest with top=."
        )


def _read_classes(y: Any, table: Table) -> NDArray[np.int32]:
    classes, codes = read_labels(y, table.shape[0])
    if len(classes) < 2:
        raise ValueError("y has only one class, so there is nothing to test.")
    return codes


def _best(model: Model, top: int | None) -> Chunk:
    kept: list[Chunk] = []
    for chunk in model.importances.chunks():
        if top and top < len(chunk.left):
            chunk = chunk.take(np.sort(np.argpartition(-chunk.pooled(), top)[:top]))
        kept.append(chunk)
    best = _strongest(kept, top)
    return best.take(best.left != best.right)  # a lone column is no pair


def _strongest(chunks: list[Chunk], top: int | None) -> Chunk:
    names = "left", "right", "paper_sums", "pooled_sums"
    arrays = (np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in names)
    joined = Chunk(chunks[0].source, *arrays)
    return joined.take(np.argsort(-joined.pooled(), kind="stable")[:top])


def _columns(model: Model, chunk: Chunk) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    a, b = model.encoding.order[chunk.left], model.encoding.order[chunk.right]
    return (np.minimum(a, b), np.maximum(a, b)) if model.space.one_group else (a, b)


def _groups(model: Model) -> list[NDArray[np.int32]]:
    groups = np.split(model.encoding.order, [] if model.space.one_group else [model.space.n_left])
    return [np.sort(group) for group in groups]


def _keys(a: NDArray[np.int32], b: NDArray[np.int32]) -> NDArray[np.int64]:
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


def _test_columns(found: Interactions) -> dict[str, NDArray[np.float64]]:
    return {"score": found.scores, "p_value": found.p_values, "p_adjusted": found.p_adjusted}


def _frame(
    names: list[str | int], a: NDArray[np.int32], b: NDArray[np.int32], values: dict[str, Any]
) -> pd.DataFrame:
    with needs_extra("inspection"):
        import pandas as pd
    labels = pd.Series(names).array
    return pd.DataFrame({"feature_a": labels[a], "feature_b": labels[b], **values}, copy=False)
