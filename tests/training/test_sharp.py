"""Sharp rules."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import spearmanr

from crf._core.scorer import kernel_names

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


def test_two_seeds_rank_the_pairs_alike(rng):
    X = rng.normal(size=(2000, 12))
    y = coin(rng, X @ np.linspace(0, 1, 12))
    one, other = (forest(100, random_state=seed).fit(X, y) for seed in (0, 1))
    above = np.triu_indices(12, 1)
    assert one.smoothing_ == other.smoothing_ and np.any(one.apply(X) != other.apply(X))
    assert spearmanr(one.pair_importances_[above], other.pair_importances_[above])[0] > 0.9


def test_unshrunk_leaves_do_not_win_at_the_cost_of_a_much_larger_loss(rng):
    """Most rows follow a rule closely. The others are noise, which plain leaves would follow."""
    X = rng.uniform(size=(3000, 4))
    is_noisy, signal = X[:, 3] < 0.1, 1.0 * (X[:, 0] > 0.5) * (X[:, 1] > 0.5)
    fitted = regressor(30).fit(X, signal + np.where(is_noisy, 3, 0.01) * rng.normal(size=3000))
    assert np.std((fitted.predict(X) - signal)[is_noisy]) < 1
