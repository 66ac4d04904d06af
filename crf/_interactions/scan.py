"""Test many pairs, a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table
from .features import Features
from .main_effects import additive_probabilities
from .statistic import block_scores, contrasts

MAX_CLASSES = 32
_BLOCK_COLUMNS = 128


@dataclass
class Interactions:
    """Pairs of the user's columns and their scores, among `n_tests` that were tested."""

    a: NDArray[np.int32]
    b: NDArray[np.int32]
    scores: NDArray[np.float64]  # -log10 of the p-value
    n_tests: int

    @classmethod
    def strongest(cls, parts: list[Interactions], top: int | None = None) -> Interactions:
        scores = np.concatenate([part.scores for part in parts])
        order = np.argsort(-scores, kind="stable")[:top]
        a = np.concatenate([part.a for part in parts])[order]
        b = np.concatenate([part.b for part in parts])[order]
        return cls(a, b, scores[order], parts[0].n_tests)

    def take(self, which: NDArray[np.bool_]) -> Interactions:
        return Interactions(self.a[which], self.b[which], self.scores[which], self.n_tests)

    @property
    def p_values(self) -> NDArray[np.float64]:
        return 10.0**-self.scores

    @property
    def p_adjusted(self) -> NDArray[np.float64]:
        """Bonferroni's bound, which holds however the tests depend on each other."""
        return np.minimum(self.p_values * self.n_tests, 1.0)


def scan_pairs(
    table: Table, y: NDArray[np.int32], groups: list[NDArray[np.int32]]
) -> Iterator[Interactions]:
    """Test each pair of different columns of one group, or of two, once; in blocks."""
    # Small classes first, so that each contrast has a large remainder. Leaving out whole
    # classes keeps an additive model additive; merging them would not.
    sizes = np.bincount(y)
    kept = np.argsort(sizes, kind="stable")[-MAX_CLASSES:]
    kept = kept[sizes[kept] > 0]
    places = np.full(len(sizes), -1)
    places[kept] = np.arange(len(kept))
    labels = places[y]
    if labels.min() < 0:
        table, labels = table.take(labels >= 0), labels[labels >= 0]

    features = Features(table)
    bins = np.array([features.bins(column) for column in range(features.n_columns)])
    parts = contrasts(labels, additive_probabilities(features, bins, labels))

    left, right = groups[0], groups[-1]
    in_both = np.zeros(features.n_columns, bool)
    in_both[np.intersect1d(left, right)] = True
    shared = int(in_both.sum())
    n_tests = len(left) * len(right) - shared * (shared + 1) // 2
    for i in range(0, len(left), _BLOCK_COLUMNS):
        for j in range(i if len(groups) == 1 else 0, len(right), _BLOCK_COLUMNS):
            rows, columns = left[i : i + _BLOCK_COLUMNS], right[j : j + _BLOCK_COLUMNS]
            a, b = np.meshgrid(rows, columns, indexing="ij")
            new = (a < b) | ~(in_both[a] & in_both[b])
            scores = block_scores(bins[rows], bins[columns], parts)
            yield Interactions(a[new], b[new], scores[new], n_tests)
