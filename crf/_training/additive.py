"""The stage that fits what lies beside the trees: the main effects, and later the pair tables.

A table of any size gets them. Past a budget they are fitted on a sample of the rows, and only for
the columns that go most strongly with the target.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import SWEEPS, FoldedFit, backfit, fair_sweeps, make_monotonic
from .._additive.bins import Binned
from .._additive.model import AdditiveModel
from .._additive.strengths import marginal_strengths
from .._additive.tables import ROWS_IN_A_CELL, fit_tables
from .._model.screened import ScreenedPairs
from .rows import TrainingSet
from .sampling import sample_rows

FEWEST_ROWS = 20  # with fewer, no fold can judge anything
_MOST_SCORES = 2**22  # rows times classes, of which each takes about 100 bytes
# Backfitting costs rows times functions, and a function is one term for one score. This budget is
# about half a second. Past so many rows the trees cost more too, and the functions become no fewer.
_BUDGET, _BUDGETED_ROWS = 2**25, 2**14
# So many terms are fitted, screened and searched for fine tables whatever the budget. More find
# the pairs of fainter columns, and the search costs their square.
STRONGEST_TERMS = 32


@dataclass
class MainEffects:
    data: TrainingSet  # the rows that they were fitted on
    rows: NDArray[np.int32]  # their numbers among all
    all_binned: Binned  # the terms that they, or the screen, may use
    strengths: NDArray[np.float64]  # (folds + 1, those terms), as each is by itself
    kept: NDArray[np.intp]  # the terms that they have
    binned: Binned  # of those alone
    n_sweeps: int  # that the budget allows
    fit: FoldedFit


def most_terms(n_rows: int, n_scores: int) -> int:
    """The terms that the budget allows."""
    return max(_BUDGET // min(n_rows, _BUDGETED_ROWS) // n_scores, STRONGEST_TERMS)


def fit_main_effects(data: TrainingSet, screened_share: float) -> MainEffects | None:
    """A function of each column, fitted without each fold; None if there is nothing to fit.

    At least the strongest `screened_share` of the columns are binned, for the screen.
    """
    if len(data.target) < FEWEST_ROWS or not np.ptp(data.target.values):
        return None
    n_scores = data.target.loss.n_scores
    n_rows = len(data.target) if n_scores == 1 else _MOST_SCORES // n_scores
    rows, factors = sample_rows(data.target, data.weights, None, n_rows)
    if len(rows) < len(data.target):
        data = data.take(rows, factors)
    most = most_terms(len(rows), n_scores)
    all_binned, strengths = _bin_strongest(data, most, screened_share)
    if not len(all_binned.terms):
        return None
    is_fitted = np.zeros(len(all_binned.terms), bool)
    is_fitted[np.argsort(-strengths[-1], kind="stable")[:most]] = True
    # A constrained text column has only the curve of its order, and no value for each category.
    n_curves = len(all_binned.terms.features)
    is_fitted[n_curves:] &= ~_is_constrained(data, all_binned)[n_curves:]
    binned, kept = all_binned.only(is_fitted)
    terms, codes = binned.terms, binned.codes
    # From half of the budget on, the sweeps become fewer, down to half of them.
    n_sweeps = min(SWEEPS * most // max(2 * is_fitted.sum(), 1), SWEEPS)
    cycles = np.flatnonzero(np.isin(terms.features, data.encoding.cycle_features()))
    sweeps = fair_sweeps(terms.sources(data.encoding), cycles)
    by_row = codes, data.target, data.weights, data.folds
    fit = backfit(terms, *by_row, n_sweeps, n_jobs=data.n_jobs, sweeps=sweeps)
    if len(data.signs):
        make_monotonic(fit, terms, codes, data.signs[terms.features])
    return MainEffects(data, rows, all_binned, strengths, kept, binned, n_sweeps, fit)


def _bin_strongest(
    data: TrainingSet, count: int, share: float
) -> tuple[Binned, NDArray[np.float64]]:
    """All text, and so many numbers or that share of them; and the strengths of those terms."""
    encoding, features = data.encoding, data.encoding.curve_features()
    text = [each.levels.codes(data.table.text[each.column]) for each in encoding.categories]
    by_row = data.target, data.weights, data.folds
    strengths = marginal_strengths(data.matrix, features, text, *by_row, data.n_jobs)
    strongest = np.argsort(-strengths[-1, : len(features)], kind="stable")
    chosen = features[np.sort(strongest[: max(count, math.ceil(share * len(features)))])]
    binned = Binned.of(encoding, data.table, data.matrix, chosen, n_jobs=data.n_jobs)
    has_term = np.append(np.isin(features, binned.terms.features), np.ones(len(text), bool))
    return binned, strengths[:, has_term]


def add_pair_tables(
    effects: MainEffects,
    screened: ScreenedPairs | None,
    sides: list[NDArray[np.int32]],
    with_tables: bool,
) -> AdditiveModel:
    """The whole additive model. Its tables are added to the scores of `effects.fit` too."""
    data, fit, binned = effects.data, effects.fit, effects.binned
    model = AdditiveModel(binned.terms, fit.mean_values(), fit.intercepts)
    if with_tables and len(pairs := _candidates(effects, screened, sides)):
        model.tables = fit_tables(fit, binned, data.target, data.weights, pairs, data.n_jobs)
    return model


def _candidates(
    effects: MainEffects, screened: ScreenedPairs | None, sides: list[NDArray[np.int32]]
) -> NDArray[np.intp]:
    """Of shape (pairs, 2): the terms of the screen's pairs, and of some that it cannot see.

    The screen's quartiles blur a pattern of single values. So all pairs of the terms with the
    largest main effects are candidates too.
    """
    data, terms, encoding = effects.data, effects.binned.terms, effects.data.encoding
    usable = ~_is_constrained(data, effects.binned) & (effects.binned.n_values > 1)
    usable[: len(terms.features)] &= ~np.isin(terms.features, encoding.rank_features())
    places = {term: at for at, term in enumerate(effects.kept.tolist())}
    found = [each.terms for each in screened.tables] if screened else []
    pairs = [[places[a], places[b]] for a, b in found if a in places and b in places]

    squares = np.add.reduceat(np.square(effects.fit.values).sum(axis=(0, 2)), terms.starts[:-1])
    strongest = np.argsort(-squares / np.diff(terms.starts), kind="stable")
    n_searched = min(len(data.target) // ROWS_IN_A_CELL, STRONGEST_TERMS)  # few rows show few pairs
    chosen = strongest[usable[strongest]][:n_searched]
    left, right = (np.isin(terms.sources(encoding)[chosen], sides[at]) for at in (0, -1))
    allowed = np.outer(left, right) | np.outer(right, left)
    # Later rows would keep the last bin of a date's own table, which has only a few rows.
    times = np.flatnonzero(np.isin(terms.features, list(encoding.time_slots())))
    np.fill_diagonal(allowed, ~np.isin(chosen, times))
    pairs += chosen[np.argwhere(np.triu(allowed))].tolist()
    distinct = np.unique(np.sort(np.array(pairs, np.intp).reshape(-1, 2)), axis=0)
    return distinct[usable[distinct].all(axis=1)]


def _is_constrained(data: TrainingSet, binned: Binned) -> NDArray[np.bool_]:
    """For each term, whether its source column has a monotonic constraint."""
    columns = data.encoding.sources[np.flatnonzero(data.signs)]
    return np.isin(binned.terms.sources(data.encoding), columns)
