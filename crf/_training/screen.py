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

from .._additive.backfit import N_FOLDS, design_effect
from .._additive.model import PairTable
from .._core.cells import N_BINS
from .._data.targets import Target
from .._interactions.cells import Bins, Residuals, class_residuals
from .._interactions.scan import SIGNIFICANT, batches_of_groups, scan
from .._interactions.screen import Screen
from .._model.screened import ScreenedPairs
from .._parallel import map_in_threads
from .additive import STRONGEST_TERMS, MainEffects
from .rows import TrainingSet
from .sampling import sample_rows

_MOST_PAIRS = 32  # more would leave each too few nodes
_PRIOR_ROWS = 10  # shrink a thin cell of a pattern; more also flatten a real one
_MOST_CLASSES = 10  # the largest; each costs a pass over all pairs
_ENOUGH_ROWS = 2000  # to find a strong pair; to afford them, a screen leaves out columns
_MOST_ROWS = 50_000  # more find only pairs too faint to matter
# Costs, in the time that the screen spends on one row of one pair.
_PAIR_COST = 750
_TREES_COST = 1000  # of 100 trees, for each row and candidate
_SMALL_COST = 5e7  # about 10 ms


def screen_size(wanted: str | bool, n_pairs: int, target: Target) -> tuple[int, float]:
    """The rows to screen, and the share of the columns.

    "auto" spends an eighth of the trees' time, or up to all of it to have enough rows. Where that
    is too little, the share of the columns falls fast, so that a very wide table pays little. But
    it never falls below what ten small costs afford.
    """
    if not wanted:
        return 0, 0.0
    n_rows = min(len(target), _MOST_ROWS)
    if wanted != "auto":
        return n_rows, 1.0
    n_tests = n_pairs * max(min(target.n_classes, _MOST_CLASSES) - 1, 1)
    budget = _TREES_COST * len(target) * math.sqrt(n_pairs) + _SMALL_COST
    n_rows = min(max(int(budget / 8 / n_tests - _PAIR_COST), _ENOUGH_ROWS), n_rows)
    cost = n_tests * (n_rows + _PAIR_COST)
    return n_rows, min(max((budget / cost) ** 4, math.sqrt(10 * _SMALL_COST / cost)), 1.0)


def screen_pairs(
    effects: MainEffects, sides: list[NDArray[np.int32]], n_rows: int, share: float
) -> ScreenedPairs | None:
    """The strongest pairs that interact significantly; None if none do."""
    data, scores = effects.data, effects.fit.out_of_fold()
    rows, factors = sample_rows(data.target, data.weights, scores, n_rows)
    binned, terms = effects.all_binned, effects.all_binned.terms
    by_strength = np.argsort(-effects.strengths[-1], kind="stable")
    n_terms = len(data.encoding.curve_features()) + len(data.encoding.categories)
    chosen = np.sort(by_strength[: max(math.ceil(share * n_terms), STRONGEST_TERMS)])
    if len(chosen) < 2:
        return None
    quartiles = [binned.merged(term, N_BINS) for term in chosen.tolist()]
    bins = binned.in_bins(chosen.tolist(), quartiles, rows, data.n_jobs).astype(np.uint8)
    trends = np.outer(chosen < len(terms.features), np.arange(N_BINS, dtype=float))  # text has none
    weights = data.weights[rows].astype(np.float64) * factors
    weights /= weights.mean()
    residuals = _residuals(data, scores[:, rows], rows, weights)

    sources = terms.sources(data.encoding)
    left, right = (np.flatnonzero(np.isin(sources[chosen], sides[at])) for at in (0, -1))
    batches = batches_of_groups(left.astype("i4"), right.astype("i4"), len(chosen), len(rows))
    # The threads share the batches or, on a table so narrow that it has only one, the classes.
    screen = Screen(Bins.of(bins, trends), residuals, n_jobs=1 if batches[1:] else data.n_jobs)
    found = scan(screen, batches, 2 * _MOST_PAIRS, data.n_jobs)
    kept = found.kept.take(found.kept.scores > np.log10(max(found.n_tests, 1) / SIGNIFICANT))

    pairs, features = {}, terms.choices(data.encoding)
    # One column may have several terms, but each part of a date counts as a column of its own.
    for _, parts in data.encoding.calendar_features():
        own = np.flatnonzero(np.isin(terms.features, parts))
        sources[own] = data.table.shape[1] + own  # numbers that no column has
    for a, b in zip(kept.a.tolist(), kept.b.tolist(), strict=True):
        columns = frozenset(sources[chosen[[a, b]]].tolist())
        if len(columns) == 2 and columns not in pairs and all(features[t] for t in chosen[[a, b]]):
            pairs[columns] = a, b
    strongest = list(pairs.values())[:_MOST_PAIRS]
    used = np.unique(strongest).tolist()
    edges = map_in_threads(
        lambda at: binned.edges(chosen[at], quartiles[at]), used, len(rows), data.n_jobs
    )

    folds = data.folds[rows]

    def table_of(pair: tuple[int, int]) -> PairTable:
        a, b = pair
        own_edges = edges[used.index(a)], edges[used.index(b)]
        shape = len(own_edges[0]) + 1, len(own_edges[1]) + 1, N_FOLDS
        cells = np.ravel_multi_index((bins[a], bins[b], folds), shape)
        pattern = _pattern(residuals, weights, cells, shape)
        return PairTable((int(chosen[a]), int(chosen[b])), own_edges, pattern)

    tables = map_in_threads(table_of, strongest, len(rows), data.n_jobs)
    return ScreenedPairs(terms, tables) if tables else None


def _residuals(
    data: TrainingSet,
    scores: NDArray[np.float32],
    rows: NDArray[np.int32],
    weights: NDArray[np.float64],
) -> list[Residuals]:
    """The rows' weighted out-of-fold residuals: of a number, or of each class against the later."""
    target = data.target.take(rows)
    if target.n_classes:
        kept = np.argsort(data.target.priors(data.weights), kind="stable")[-_MOST_CLASSES:]
        if len(scores) == 1:  # only the second of two classes has a score
            scores = np.vstack([np.zeros_like(scores), scores])
        places = np.full(target.n_classes, -1)
        places[kept] = np.arange(len(kept))
        chances = softmax(scores[kept].T.astype(np.float64), axis=1)
        parts = class_residuals(places[target.values], chances)
    else:
        errors = -target.loss.derivatives(target.values, scores.astype(np.float64))[0][0]
        errors /= np.sqrt(np.average(errors**2, weights=weights)) + 1e-6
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
    parts: list[Residuals],
    weights: NDArray[np.float64],
    cells: NDArray[np.intp],
    shape: tuple[int, int, int],
) -> NDArray[np.float32]:
    """Each cell's mean residual without each fold, in standard deviations over the rows.

    `cells` numbers each row's two bins and its fold. Several classes have several residuals, and
    the pattern is then their first principal component.
    """

    def sums(values: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.bincount(cells, values, math.prod(shape)).reshape(-1, N_FOLDS).astype(float)

    sizes = sums(weights)
    totals = np.array([sums(p.residuals) / np.sqrt(p.variances.mean() + 1e-30) for p in parts])
    standard = totals.sum(axis=2) / np.sqrt(sizes.sum(axis=1) + 1)
    component = np.linalg.svd(standard, full_matrices=False)[0][:, 0]
    totals = np.tensordot(component, totals, 1)
    other_rows = sizes.sum(axis=1, keepdims=True) - sizes
    means = (totals.sum(axis=1, keepdims=True) - totals) / (other_rows + _PRIOR_ROWS)
    deviation = np.sqrt(np.average(means**2, weights=sizes)) + 1e-30
    return (means / deviation).reshape(shape).astype(np.float32)
