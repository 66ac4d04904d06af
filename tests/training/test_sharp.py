"""Sharp rules and fine pairs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr

from crf._core.scorer import kernel_names
from crf.inspection import explain

from ..helpers import coin, forest, regressor


def test_a_plain_rule_is_cut_exactly(rng):
    X = rng.normal(size=(4000, 8))
    X[:, 0] = rng.integers(18, 90, 4000)
    y = 1000 * (X[:, 0] >= 65) + X[:, 1]
    fits = (regressor(100, exact_cuts=flag).fit(X[:3000], y[:3000]) for flag in (True, False))
    exact, drawn = (np.sqrt(np.mean((each.predict(X) - y)[3000:] ** 2)) for each in fits)
    assert exact < 2 < 5 < drawn


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_as_pure_as_the_best_along_either_axis(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 2))
    y = 20.0 * (X[:, 0] > rng.uniform(-1, 1)) + rng.normal(size=600)

    def left_over(side):
        return np.var(y[side]) * side.sum() + np.var(y[~side]) * (~side).sum()

    best = min(left_over(cells <= cut) for cells in X.T for cut in np.sort(cells)[:-1])
    sides = []
    for kernel in kernel_names():
        monkeypatch.setenv("CRF_KERNEL", kernel)
        sides.append(regressor(1, max_depth=1, smoothing=0).fit(X, y).apply(X)[:, 0] == 0)
        assert_array_equal(sides[-1], sides[0])
    assert left_over(sides[0]) <= best * (1 + 1e-6)


def test_each_kind_keeps_its_own_scale(rng):
    kind, X = rng.integers(5, size=4000), pd.DataFrame(rng.normal(size=(4000, 4))).add_prefix("x")
    X["kind"], y = np.array(list("abcde"))[kind], 10.0 ** (kind + 1) * (1 + X["x0"] / 10)
    errors = (regressor(100).fit(X[:3000], y[:3000]).predict(X) / y - 1).abs()[3000:]
    assert errors.groupby(X["kind"]).median().max() < 0.01


@pytest.mark.parametrize("make", [forest, regressor])
def test_a_table_finds_a_fine_pair_and_is_explained_exactly(rng, make):
    X = np.column_stack([rng.integers(12, size=16_000), rng.integers(61, size=16_000)])
    signal, X = rng.normal(size=(12, 61))[tuple(X.T)], np.c_[X, rng.normal(size=(16_000, 3))]
    y = coin(rng, 2 * signal) if make is forest else signal + rng.normal(size=16_000)
    fits = [make(pair_tables=flag).fit(X[:12_000], y[:12_000]) for flag in (True, False)]
    on, off = (each.score(X[12_000:], y[12_000:]) for each in fits)
    assert on > max(off + 0.01, 0.74 if make is forest else 0.42)

    def output(rows):
        if make is regressor:
            return fits[0].predict(rows)
        return np.diff(fits[0].predict_log_proba(rows))[:, 0]

    # A background that differs in two columns alone leaves a game of two players.
    row, other = X[0], np.r_[(X[0, :2] + 3) % 12, X[0, 2:]]
    both, first, second, neither = output([row, [row[0], *other[1:]], [other[0], *row[1:]], other])
    found = explain(fits[0], [row], [other], pairs=True)
    last = (..., 1) if make is forest else ...
    together = both - first - second + neither
    assert_allclose(found.values[last][0, 0], first - neither + together / 2, atol=1e-5)
    assert_allclose(found.interaction_values(0)[last][0, 1], together / 2, atol=1e-5)


def test_noise_gets_no_table(rng):
    X = rng.normal(size=(3000, 10))
    assert not regressor(1).fit(X, X[:, 0] + rng.normal(size=3000))._model.main_effects.tables


def test_two_seeds_rank_the_pairs_alike(rng):
    X = rng.normal(size=(2000, 12))
    y = coin(rng, X @ np.linspace(0, 1, 12))
    one, other = (forest(100, random_state=seed).fit(X, y) for seed in (0, 1))
    above = np.triu_indices(12, 1)
    assert one.smoothing_ == other.smoothing_ and np.any(one.apply(X) != other.apply(X))
    assert spearmanr(one.pair_importances_[above], other.pair_importances_[above])[0] > 0.9
