"""The stage that screens all pairs for interaction, on the residuals of the main effects.

It is the screen of `crf.inspection.interaction_scores`: a chi-square test of the residuals in the
4 x 4 cells of two columns' quartiles, or of their trend. A false alarm costs a forest little, so
no full test follows. The pairs that pass go to the pair tables and to the trees.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .._additive.backfit import N_FOLDS, FoldedFit, design_effect
from .._additive.model import PairTable
from .._core.cells import N_BINS
from .._data.targets import Target
from .._interactions.cells import Bins, Residuals, class_residuals
from .._interactions.scan import SIGNIFICANT, scan, strips_of_groups
from .._interactions.screen import Screen
from .._model.screened import ScreenedPairs
from .._parallel import map_in_threads
from .rows import SEED, TrainingSet

_MOST_PAIRS = 32  # more would leave each too few nodes
_PRIOR_ROWS = 10  # shrink a thin cell of a pattern; more also flatten a real one
_MOST_CLASSES = 10  # the largest; each costs a pass over all pairs
_FEWEST_ROWS = 200  # with fewer the screen finds next to nothing
_FEWEST_ROWS_A_CLASS = 50  # the same, on average
_ENOUGH_ROWS = 2000  # to find a strong pair; a screen that cannot afford them is skipped
_MOST_ROWS = 50_000  # more find only pairs too faint to matter
# Costs, in the time that the screen spends on one row of one pair.
_PAIR_COST = 750
_TREES_COST = 1000  # of 100 trees, for each row and candidate
_SMALL_COST = 5e7  # about 10 ms


def rows_to_screen(wanted: str | bool, n_pairs: int, target: Target) -> int:
    """How many rows to screen. "auto" spends part of the trees' time, if that buys enough."""
    n_rows, n_classes = len(target), min(target.n_classes, _MOST_CLASSES)
    if not wanted or not np.ptp(target.values):
        return 0
    if wanted != "auto":
        return min(n_rows, _MOST_ROWS)
    if n_rows < max(_FEWEST_ROWS, _FEWEST_ROWS_A_CLASS * n_classes):
        return 0
    n_tests, fewest = n_pairs * max(n_classes - 1, 1), min(n_rows, _ENOUGH_ROWS)
    budget = _TREES_COST * n_rows * math.sqrt(n_pairs) + _SMALL_COST
    if n_tests * (fewest + _PAIR_COST) > budget:
        return 0
    return int(np.clip(budget / 8 / n_tests - _PAIR_COST, fewest, min(n_rows, _MOST_ROWS)))


def screen_pairs(
    data: TrainingSet, fit: FoldedFit | None, sides: list[NDArray[np.int32]], n_rows: int
) -> ScreenedPairs | None:
    """The strongest pairs that interact significantly in so many random rows; None if none do."""
    if not n_rows or len(data.binned.terms) < 2:
        return None
    binned, terms = data.binned, data.binned.terms
    rows = np.sort(np.random.default_rng([SEED, 4]).permutation(len(data.target))[:n_rows])
    quartiles = [binned.merged(term, N_BINS) for term in range(len(terms))]
    bins = binned.in_bins(range(len(terms)), quartiles, rows, data.n_jobs)
    trends = np.zeros((len(terms), N_BINS))
    trends[: len(terms.features)] = np.arange(N_BINS)  # categories have no order
    residuals = _residuals(data, fit, rows)

    sources = terms.sources(data.encoding)
    left, right = (np.flatnonzero(np.isin(sources, sides[at])).astype(np.int32) for at in (0, -1))
    strips = strips_of_groups(left, right, len(terms), len(rows))
    # The threads share the strips or, on a table so narrow that it has only one, the classes.
    screen = Screen(Bins.of(bins, trends), residuals, n_jobs=1 if strips[1:] else data.n_jobs)
    found = scan(screen, strips, 2 * _MOST_PAIRS, data.n_jobs)
    kept = found.kept.take(found.kept.scores > np.log10(max(found.n_tests, 1) / SIGNIFICANT))

    pairs, features = {}, terms.choices(data.encoding)
    # One column may have several terms, but each part of a date counts as a column of its own.
    for _, parts in data.encoding.calendar_features():
        own = np.flatnonzero(np.isin(terms.features, parts))
        sources[own] = data.table.shape[1] + own  # numbers that no column has
    for a, b in zip(kept.a.tolist(), kept.b.tolist(), strict=True):
        columns = frozenset(sources[[a, b]].tolist())
        if len(columns) == 2 and columns not in pairs and features[a] and features[b]:
            pairs[columns] = a, b
    strongest = list(pairs.values())[:_MOST_PAIRS]
    used = np.unique(strongest).tolist()
    edges = map_in_threads(lambda t: binned.edges(t, quartiles[t]), used, len(rows), data.n_jobs)

    tables, folds = [], data.folds[rows]
    for a, b in strongest:
        own_edges = edges[used.index(a)], edges[used.index(b)]
        shape = len(own_edges[0]) + 1, len(own_edges[1]) + 1, N_FOLDS
        cells = np.ravel_multi_index((bins[a], bins[b], folds), shape)
        tables.append(PairTable((a, b), own_edges, _pattern(residuals, cells, shape)))
    return ScreenedPairs(terms, tables) if tables else None


def _residuals(data: TrainingSet, fit: FoldedFit | None, rows: NDArray[np.intp]) -> list[Residuals]:
    """The rows' weighted out-of-fold residuals: of a number, or of each class against the later."""
    target, weights = data.target.take(rows), data.weights[rows].astype(np.float64)
    scores = np.zeros((len(rows), 1)) if fit is None else fit.out_of_fold()[rows]
    if target.n_classes:
        priors = data.target.priors(data.weights)
        kept = np.argsort(priors, kind="stable")[-_MOST_CLASSES:]
        if scores.shape[1] == 1:  # only the second of two classes has a score
            scores = scores * (kept == 1)
        else:
            scores = scores[:, kept]
        places = np.full(target.n_classes, -1)
        places[kept] = np.arange(len(kept))
        chances = softmax(scores + np.log(priors[kept] + 1e-30), axis=1)
        parts = class_residuals(places[target.values], chances)
    else:
        start = target.loss.baseline(data.target.values, data.weights)
        errors = -target.loss.derivatives(target.values, scores.T + start)[0][0]
        errors /= np.sqrt(np.mean(errors**2)) + 1e-6
        # Half of a row's variance is its own square, so that one large error is no finding.
        parts = [Residuals(errors, (1 + errors**2) / 2)]
    return [
        Residuals(
            each.residuals * weights,
            each.variances * weights**2 * design_effect(target.groups, each.residuals * weights),
        )
        for each in parts
    ]


def _pattern(
    parts: list[Residuals], cells: NDArray[np.intp], shape: tuple[int, int, int]
) -> NDArray[np.float32]:
    """Each cell's mean residual without each fold, in standard deviations over the rows.

    `cells` numbers each row's two bins and its fold. Several classes have several residuals, and
    the pattern is then their first principal component.
    """

    def sums(values: NDArray[np.floating] | None) -> NDArray[np.float64]:
        return np.bincount(cells, values, math.prod(shape)).reshape(-1, N_FOLDS).astype(float)

    sizes = sums(None)
    totals = np.array([sums(p.residuals) / np.sqrt(p.variances.mean() + 1e-30) for p in parts])
    standard = totals.sum(axis=2) / np.sqrt(sizes.sum(axis=1) + 1)
    component = np.linalg.svd(standard, full_matrices=False)[0][:, 0]
    totals = np.tensordot(component, totals, 1)
    other_rows = sizes.sum(axis=1, keepdims=True) - sizes
    means = (totals.sum(axis=1, keepdims=True) - totals) / (other_rows + _PRIOR_ROWS)
    deviation = np.sqrt(np.average(means**2, weights=sizes)) + 1e-30
    return (means / deviation).reshape(shape).astype(np.float32)
