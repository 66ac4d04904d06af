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
from .._main_effects.effects import PairTable
from .._main_effects.fit import N_FOLDS, FoldedFit, backfit, is_affordable
from .._main_effects.terms import Terms
from .._model.screened import ScreenedPairs

_MOST_OFFERS = 32  # more would leave each too few nodes
_PRIOR_ROWS = 10  # shrink a thin cell of a pattern; more also flatten a real one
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


def screen_pairs(
    terms: Terms,
    codes: NDArray[np.uint16],
    target: Target,
    weights: NDArray[np.float32],
    effects: FoldedFit | None,
    encoding: Encoding,
    sides: list[NDArray[np.int32]],
    rows: NDArray[np.intp],
    folds: NDArray[np.int32],
) -> ScreenedPairs | None:
    """The strongest pairs of terms that interact significantly in these rows."""
    codes, folds = codes[:, rows], folds[rows]
    quartiles, counts = _quartiles(codes, len(terms.columns))
    by_size = commonest_first(quartiles, counts)
    bins = np.array([table.take(each) for table, each in zip(by_size, codes, strict=True)])
    owners, contrasts = terms.owners(encoding), _contrasts(target, weights, effects, rows)
    left, right = (np.flatnonzero(np.isin(owners, sides[at])).astype(np.int32) for at in (0, -1))
    screen = Screen(Bins(bins, np.zeros((len(bins), N_BINS))), contrasts)
    found = scan(screen, strips_of_groups(left, right, len(terms), len(rows)), 2 * _MOST_OFFERS, 1)
    kept = found.kept.take(found.kept.scores > np.log10(max(found.n_tests, 1) / SIGNIFICANT))

    tables, features = {}, terms.features(encoding)
    for a, b in zip(kept.a.tolist(), kept.b.tolist(), strict=True):
        columns = frozenset(owners[[a, b]].tolist())
        if len(columns) == 2 and columns not in tables and features[a] and features[b]:
            edges = terms.edges(a, quartiles[a]), terms.edges(b, quartiles[b])
            shape = len(edges[0]) + 1, len(edges[1]) + 1, N_FOLDS
            places = quartiles[a, codes[a]], quartiles[b, codes[b]], folds
            tables[columns] = PairTable((a, b), edges, _pattern(contrasts, places, shape))
        if len(tables) == _MOST_OFFERS:
            break
    return ScreenedPairs(terms, list(tables.values())) if tables else None


def _pattern(
    contrasts: list[Contrast], places: tuple[NDArray[np.integer], ...], shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """Each cell's mean residual without each fold, in standard deviations over the rows.

    `places` has each row's two bins and its fold. Several classes have several residuals, and
    the pattern is then their first principal component.
    """
    cells = np.ravel_multi_index(places, shape)

    def sums(values: NDArray[np.floating] | None) -> NDArray[np.float64]:
        return np.bincount(cells, values, math.prod(shape)).reshape(-1, N_FOLDS)

    sizes = sums(None)
    totals = np.array(
        [sums(each.residuals) / np.sqrt(each.variances.mean() + 1e-30) for each in contrasts]
    )
    standard = totals.sum(axis=2) / np.sqrt(sizes.sum(axis=1) + 1)
    component = np.linalg.svd(standard, full_matrices=False)[0][:, 0]
    totals = np.tensordot(component, totals, 1)
    means = (totals.sum(axis=1, keepdims=True) - totals) / (
        sizes.sum(axis=1, keepdims=True) - sizes + _PRIOR_ROWS
    )
    deviation = np.sqrt(np.average(means**2, weights=sizes)) + 1e-30
    return (means / deviation).reshape(shape).astype(np.float32)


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
    folds = target.folds(N_FOLDS, np.random.default_rng(0))
    if is_affordable(len(terms), target):
        effects = backfit(terms, codes, target, weights, folds)
    rows = np.linspace(0, len(target) - 1, n_rows).astype(np.intp)
    found = screen_pairs(
        terms, codes, target, weights, effects, encoding, [everything], rows, folds
    )
    return np.unique(found.columns(encoding)) if found else np.zeros(0, np.intp)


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


def _quartiles(
    codes: NDArray[np.uint16], n_curves: int
) -> tuple[NDArray[np.uint8], NDArray[np.intp]]:
    """Each code's quartile, and its count. Text has its three commonest categories and the rest."""
    codes[n_curves:] = np.minimum(codes[n_curves:], N_BINS - 1)
    n_codes = int(codes.max()) + 1
    counts = np.array([np.bincount(each, minlength=n_codes) for each in codes])
    return even_bins(counts), counts
