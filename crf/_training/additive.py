"""The stage that fits what lies beside the trees: the main effects, and later the pair tables."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import FoldedFit, backfit, is_affordable, make_monotonic
from .._additive.model import AdditiveModel
from .._additive.tables import fit_tables
from .._model.screened import ScreenedPairs
from .rows import TrainingSet

FEWEST_ROWS = 20  # with fewer, no fold can judge anything
_FEWEST_ROWS_TO_SEARCH = 1000  # with fewer, only the screen's pairs are worth a table
_MOST_SEARCHED_TERMS = 32  # the search for fine tables costs their square
_MOST_SCORES_FOR_TABLES = 12  # a table for each of more classes would outweigh the trees


def fit_main_effects(data: TrainingSet) -> FoldedFit | None:
    """A function of each column, fitted without each fold; None if the table allows none."""
    target = data.target
    if len(target) < FEWEST_ROWS or not np.ptp(target.values):
        return None
    if not is_affordable(len(data.encoding.order), target) or not len(data.binned.terms):
        return None
    terms, codes = data.binned.terms, data.binned.codes
    # A constrained text column has only the curve of its order, and no value for each category.
    silent = [
        term for term in np.flatnonzero(_is_constrained(data)).tolist() if terms.is_text(term)
    ]
    if silent:
        codes = codes.copy()
        codes[silent] = 0
    fit = backfit(terms, codes, target, data.weights, data.folds, n_jobs=data.n_jobs)
    for term in silent:
        values = fit.values[:, terms.starts[term] : terms.starts[term + 1]]
        values[:] = values[:, :1].copy()
    if len(data.signs):
        make_monotonic(fit, terms, codes, data.signs[terms.features])
    return fit


def add_pair_tables(
    data: TrainingSet,
    fit: FoldedFit,
    screened: ScreenedPairs | None,
    sides: list[NDArray[np.int32]],
    with_tables: bool,
) -> AdditiveModel:
    """The whole additive model. Its tables are added to the scores of `fit` too."""
    model = AdditiveModel(data.binned.terms, fit.mean_values(), fit.intercepts)
    if with_tables and data.target.loss.n_scores <= _MOST_SCORES_FOR_TABLES:
        pairs = _candidates(data, fit, screened, sides)
        if len(pairs):
            target, weights = data.target, data.weights
            model.tables = fit_tables(fit, data.binned, target, weights, pairs, data.n_jobs)
    return model


def _candidates(
    data: TrainingSet,
    fit: FoldedFit,
    screened: ScreenedPairs | None,
    sides: list[NDArray[np.int32]],
) -> NDArray[np.intp]:
    """Of shape (pairs, 2): the terms of the screen's pairs, and of some that it cannot see.

    The screen's quartiles blur a pattern of single values. So on enough rows, all pairs of the
    terms with the largest main effects are candidates too.
    """
    terms, encoding = data.binned.terms, data.encoding
    usable = ~_is_constrained(data)
    usable[: len(terms.features)] &= ~np.isin(terms.features, encoding.rank_features())
    pairs = [each.terms for each in screened.tables] if screened else []
    if len(data.target) >= _FEWEST_ROWS_TO_SEARCH:
        squares = np.add.reduceat(np.square(fit.values).sum(axis=(0, 2)), terms.starts[:-1])
        strongest = np.argsort(-squares / np.diff(terms.starts), kind="stable")
        chosen = strongest[usable[strongest]][:_MOST_SEARCHED_TERMS]
        left, right = (np.isin(terms.sources(encoding)[chosen], sides[at]) for at in (0, -1))
        allowed = np.outer(left, right) | np.outer(right, left) | np.eye(len(chosen), dtype=bool)
        pairs += chosen[np.argwhere(np.triu(allowed))].tolist()
    found = np.unique(np.sort(np.array(pairs, np.intp).reshape(-1, 2)), axis=0)
    return found[usable[found].all(axis=1)]


def _is_constrained(data: TrainingSet) -> NDArray[np.bool_]:
    """For each term, whether its source column has a monotonic constraint."""
    columns = data.encoding.sources[np.flatnonzero(data.signs)]
    return np.isin(data.binned.terms.sources(data.encoding), columns)
