"""Sample rows so that the few which matter are kept. Every stage that needs a sample takes it here.

An even sample of a large table would miss a rare event, a small class or a small segment. So rows
are drawn with unequal chances, and weighted back (Horvitz and Thompson, 1952). It is the idea of
local case-control sampling (Fithian and Hastie, 2014).
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._data.targets import Target
from .rows import SEED


def sample_rows(
    target: Target, weights: NDArray[np.float32], scores: NDArray[np.float32] | None, n_rows: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """About `n_rows` rows, and the factors that weigh them back.

    Equal parts of the sample go to the rows by their weights, to each class or by a number's loss
    under a constant, and by the loss under any `scores`, which are (scores, rows).
    """
    if n_rows >= len(target):
        return draw_rows(weights, n_rows)
    if target.n_classes:
        parts = [np.ones(len(target)), 1 / target.priors(weights)[target.values]]
    else:
        constant = target.loss.baseline(target.values, weights)[:, None]
        parts = [np.ones(len(target)), target.loss.losses(target.values, constant)]
    if scores is not None:
        parts.append(target.loss.losses(target.values, scores))
    sizes = [weights * np.maximum(each, 1e-12) for each in parts]
    return draw_rows(np.sum([each / each.sum(dtype=float) for each in sizes], axis=0), n_rows)


def draw_rows(
    sizes: NDArray[np.floating], n_rows: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Up to about `n_rows` rows, with chances in proportion to their sizes, and at most 1.

    Also gives the factors that weigh them back, the least of which is 1.
    """
    if n_rows >= len(sizes):
        return np.arange(len(sizes), dtype=np.int32), np.ones(len(sizes), np.float32)
    chances = np.minimum(sizes * (n_rows / sizes.sum(dtype=float)), 1)
    chances = np.minimum(chances * (n_rows / chances.sum()), 1)  # hands on most of what is left
    rows = np.flatnonzero(np.random.default_rng([SEED, 4]).random(len(sizes)) < chances)
    return rows.astype(np.int32), (chances.max() / chances[rows]).astype(np.float32)
