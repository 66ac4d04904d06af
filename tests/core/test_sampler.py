from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import chisquare

from crf._core.sampler import Sampler
from crf._encoding.pairs import shuffle_sides

from ..helpers import forest

SIZES = [(2,), (7,), (8,), (100,), (101,), (1, 5), (4, 6), (70, 61), (17, 300)]


def space_of(sizes):
    return shuffle_sides([np.arange(size, dtype=np.int32) for size in sizes], seed=0)[0]


@pytest.mark.parametrize("sizes", SIZES)
def test_ids_number_every_pair_once(sizes):
    space = space_of(sizes)
    pairs = sorted(map(tuple, np.sort(space.slots(np.arange(space.n_pairs)), axis=0).T.tolist()))
    slots = range(sum(sizes))
    expected = (
        combinations(slots, 2) if len(sizes) == 1 else product(slots[: sizes[0]], slots[sizes[0] :])
    )
    assert pairs == list(expected)


@pytest.mark.parametrize("sizes", SIZES[1:])
def test_draws_are_distinct_and_fair(sizes):
    space = space_of(sizes)
    count = space.n_candidates("sqrt")
    sampler = Sampler(space, count)
    assert sampler.width == (8 if space.n_pairs > 4096 else 1)
    draws = np.array([sampler.candidates(seed) for seed in range(3000)])
    assert draws.shape == (3000, count, 3)
    ids = draws[..., 0]
    assert np.all(np.diff(np.sort(ids, axis=1), axis=1) > 0)
    assert np.array_equal(
        np.column_stack(space.slots(np.arange(space.n_pairs)))[ids], draws[..., 1:]
    )
    counts = np.bincount(ids.ravel(), minlength=space.n_pairs)
    assert counts.min() > 0
    assert chisquare(counts[:: sampler.width]).pvalue > 1e-3  # ids in one run are not independent


def test_neighbouring_columns_are_not_drawn_together(rng):
    X, y = rng.normal(size=(20, 120)), np.arange(20) % 2
    together = drawn = 0
    for seed in range(40):
        draws = forest(1, max_depth=1, random_state=seed).fit(X, y).pair_draws_
        together += np.sum(draws[1:, 1:] * draws[:-1, :-1])
        drawn += draws.sum()
    assert together / drawn < 0.03  # chance is 84 / 7140; unshuffled runs would give 7 / 8


@pytest.mark.parametrize(
    ("max_pairs", "count"),
    [("sqrt", 5), ("log2", 4), (3, 3), (0.5, 14), (1.0, 28), (99, 28), (None, 28)],
)
def test_max_pairs(blobs, max_pairs, count):
    assert forest(1, max_depth=1, max_pairs=max_pairs).fit(*blobs).pair_draws_.sum() == 2 * count
