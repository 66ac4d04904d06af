"""Choose the interacting pairs that nodes are offered beside the ones they draw.

It is the screen of `crf.inspection.interaction_scores`, on the main effects that the fit has
anyway. A false alarm costs a forest little, so no full test follows.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .._core.cells import N_BINS
from .._data.table import Table
from .._data.targets import Target
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._interactions.cells import (
    Bins,
    Contrast,
    class_contrasts,
    commonest_first,
    even_bins,
)
from .._interactions.scan import SIGNIFICANT, scan, strips_of_groups
from .._interactions.screen import Screen
from .._main_effects.fit import N_FOLDS, FoldedFit, backfit, is_affordable
from .._main_effects.terms import Terms
from .growth import Offer

_MOST_OFFERS = 32  # more would leave each too few nodes
_MOST_CLASSES = 10  # the largest
_FEWEST_ROWS = 200  # with fewer the screen finds next to nothing
_FEWEST_ROWS_A_CLASS = 50  # on average; with fewer the screen finds next to nothing
_ENOUGH_ROWS = 2000  # to find a strong pair; a screen that cannot afford them is skipped
_MOST_ROWS = 50_000  # more find only pairs too faint to matter
# Costs, in the time that the screen spends on one row of one pair.
_PAIR_COST = 750
_TREES_COST = 1000  # of 100 trees, for each row and candidate
_SMALL_COST = 5e7  # about 10 ms


def rows_to_screen(wanted: str | bool, space: PairSpace, target: Target) -> int:
    """How many rows to screen. "auto" spends part of the trees' time, if that buys enough."""
    n_rows = len(target)
    if wanted != "auto":
        return min(n_rows, _MOST_ROWS) * bool(wanted)
    n_tables = space.n_pairs * max(min(target.n_classes, _MOST_CLASSES) - 1, 1)
    budget = _TREES_COST * n_rows * math.sqrt(space.n_pairs) + _SMALL_COST
    fewest = min(n_rows, _ENOUGH_ROWS)
    too_few = n_rows < max(
        _FEWEST_ROWS, _FEWEST_ROWS_A_CLASS * min(target.n_classes, _MOST_CLASSES)
    )
    if too_few or n_tables * (fewest + _PAIR_COST) > budget:
        return 0
    return int(np.clip(budget / 8 / n_tables - _PAIR_COST, fewest, min(n_rows, _MOST_ROWS)))


def slope_offers(encoding: Encoding, sides: list[NDArray[np.int32]]) -> list[Offer]:
    owners = encoding.owners
    return [
        ([a], [b])
        for a, b in encoding.slopes()
        if any(owners[c] in sides[0] and owners[d] in sides[-1] for c, d in ((a, b), (b, a)))
    ]


def screen_offers(
    terms: Terms,
    codes: NDArray[np.uint16],
    target: Target,
    weights: NDArray[np.float32],
    effects: FoldedFit | None,
    encoding: Encoding,
    sides: list[NDArray[np.int32]],
    rows: NDArray[np.intp],
) -> list[Offer]:
    """The strongest pairs of terms that interact significantly in these rows."""
    bins = _bins(codes[:, rows], len(terms.columns))
    owners = terms.owners(encoding)
    left, right = (np.flatnonzero(np.isin(owners, sides[at])).astype(np.int32) for at in (0, -1))
    screen = Screen(bins, _contrasts(target, weights, effects, rows))
    found = scan(screen, strips_of_groups(left, right, len(terms), len(rows)), 2 * _MOST_OFFERS, 1)
    kept, bar = found.kept, np.log10(max(found.n_tests, 1) / SIGNIFICANT)
    kept = kept.take((kept.scores > bar) & (owners[kept.a] != owners[kept.b]))

    views = [[int(column)] for column in terms.columns]
    views += [[start + view for view in each.choices()] for each, start in encoding.text_views()]
    strongest = np.column_stack([kept.a, kept.b])[:_MOST_OFFERS].tolist()
    return [(views[a], views[b]) for a, b in strongest if views[a] and views[b]]


def interacting_columns(table: Table, target: Target) -> NDArray[np.intp]:
    """The columns of a numeric table that are in an interacting pair, if a screen is cheap."""
    everything = np.arange(table.shape[1], dtype=np.int32)
    n_rows = rows_to_screen(
        "auto", PairSpace(len(everything), len(everything), True, everything), target
    )
    if not n_rows or not np.ptp(target.values):
        return np.zeros(0, np.intp)
    encoding, weights = Encoding.without_target(table), np.ones(len(target), np.float32)
    matrix = encoding.matrix(table)
    terms = Terms.learn(encoding, matrix)
    if len(terms) < 2:
        return np.zeros(0, np.intp)
    codes, effects = terms.codes(encoding, table, matrix), None
    if is_affordable(len(terms), target):
        folds = target.folds(N_FOLDS, np.random.default_rng(0))
        effects = backfit(terms, codes, target, weights, folds)
    rows = np.linspace(0, len(target) - 1, n_rows).astype(np.intp)
    offers = screen_offers(terms, codes, target, weights, effects, encoding, [everything], rows)
    return np.unique(np.array(offers, np.intp))


def _contrasts(
    target: Target,
    weights: NDArray[np.float32],
    effects: FoldedFit | None,
    rows: NDArray[np.intp],
) -> list[Contrast]:
    y, row_weights = target.values[rows], weights[rows].astype(np.float64)
    scores = np.zeros((len(rows), 1)) if effects is None else effects.unseen()[rows]
    if not target.n_classes:
        start = target.loss.baseline(target.values, weights)
        residuals = -target.loss.derivatives(y, scores.T + start)[0][0]
        residuals /= np.sqrt(np.mean(residuals**2)) + 1e-6
        parts = [Contrast(residuals, (1 + residuals**2) / 2)]
    else:
        priors = target.priors(weights)
        kept = np.argsort(priors, kind="stable")[-_MOST_CLASSES:]
        # Only the second of two classes has a score.
        scores = scores * (kept == 1) if scores.shape[1] == 1 else scores[:, kept]
        places = np.full(target.n_classes, -1)
        places[kept] = np.arange(len(kept))
        parts = class_contrasts(places[y], softmax(scores + np.log(priors[kept] + 1e-30), axis=1))
    return [
        Contrast(each.residuals * row_weights, each.variances * row_weights**2) for each in parts
    ]


def _bins(codes: NDArray[np.uint16], n_curves: int) -> Bins:
    """Quartiles of the curves' codes, and the three commonest categories and the rest."""
    codes[n_curves:] = np.minimum(codes[n_curves:], N_BINS - 1)
    n_codes = int(codes.max()) + 1
    counts = np.array([np.bincount(each, minlength=n_codes) for each in codes])
    tables = commonest_first(even_bins(counts), counts)
    bins = np.array([table.take(each) for table, each in zip(tables, codes, strict=True)])
    return Bins(bins, np.zeros((len(bins), N_BINS)))
