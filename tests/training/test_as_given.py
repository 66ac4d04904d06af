"""The fit takes the data as given: blank rows, equal rows, rare values and large targets."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

from ..helpers import coin, forest, regressor

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("n_blank", [300, 3000])
def test_blank_rows_leave_the_others_alone(rng, n_blank):
    (X, y), new = (make_friedman1(1000, noise=1, random_state=seed) for seed in (0, 1))
    blank = np.full((n_blank, 10), np.nan)
    fitted = regressor(100).fit(np.r_[X, blank], np.r_[y, 40 + rng.normal(size=n_blank)])
    assert fitted.score(*new) > regressor(100).fit(X, y).score(*new) - 0.02
    assert_allclose(fitted.predict(blank[:1]), 40, atol=0.3)


@pytest.mark.parametrize(("n_blank", "rate"), [(300, 0.03), (3000, 0.03), (200, 0.8)])
def test_blank_rows_get_their_own_rate(rng, n_blank, rate):
    X, blank = rng.normal(size=(2000, 6)), np.full((n_blank, 6), np.nan)
    y = np.r_[coin(rng, 3 * X[:, 0] + 1), np.arange(n_blank) < rate * n_blank]
    chance = forest(100).fit(np.r_[X, blank], y).predict_proba(blank[:1])[0, 1]
    assert abs(chance - rate) < 2 * np.sqrt(rate * (1 - rate) / n_blank) + 0.005


def test_equal_rows_of_a_category_of_their_own_keep_their_weight(rng):
    X = pd.DataFrame({"x": np.r_[rng.normal(size=3000), np.zeros(200)]})
    X["kind"] = [*rng.choice(["a", "b"], 3000), *["own"] * 200]
    y = np.r_[0.2 * X["x"][:3000] + rng.normal(size=3000), np.full(200, 5)]
    assert_allclose(regressor(100).fit(X, y).predict(X[-1:]), 5, atol=0.15)


@pytest.mark.parametrize("extra", [None, "another fact about the town"])
def test_rows_that_are_equal_by_nature_are_learnt_from(rng, extra):
    town, effects = rng.integers(150, size=3000), rng.normal(size=150)
    X = pd.DataFrame({"town": [f"town {each}" for each in town]})
    if extra:
        X[extra] = rng.normal(size=150)[town]
    guess = regressor().fit(X, effects[town] + rng.normal(size=3000)).predict(X)
    assert np.mean((guess - effects[town]) ** 2) < 0.1  # a town's own mean has 0.05


@pytest.mark.parametrize("missing", [0, np.nan])
def test_a_rare_flag_keeps_its_effect(rng, missing):
    X = rng.normal(size=(50_000, 4))
    X[:, 0] = np.where(np.arange(50_000) % 2500 == 7, 1, missing)
    y = 5 * (X[:, 0] == 1) + X[:, 1] + rng.normal(size=50_000)
    fitted, rows = regressor().fit(X, y), X[:200, 1:]
    on, off = (fitted.predict(np.c_[np.full(200, flag), rows]) for flag in (1, missing))
    assert 4 < np.mean(on - off) < 6


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_twenty_total_losses_are_data(rng, criterion):
    X, y = rng.normal(size=(5000, 5)), 200 + 20 * rng.normal(size=5000)
    y[:20] = 250_000
    assert_allclose(regressor(criterion=criterion).fit(X, y).predict(X).mean(), y.mean(), rtol=1e-3)


def test_one_vast_target_leaves_the_typical_row_alone_but_two_are_data(rng):
    X = rng.normal(size=(3000, 4))
    y = 50 + 5 * X[:, 0] + rng.normal(size=3000)
    usual = regressor().fit(X, y).predict(X)
    y[12] = 1e9
    with pytest.warns(UserWarning, match=r"1e\+09 in row 12") as caught:
        assert np.median(np.abs(regressor().fit(X, y).predict(X) - usual)) < 0.2
    assert caught[0].filename == __file__
    y[13] = 1e9
    assert_allclose(regressor().fit(X, y).predict(X).mean(), y.mean(), rtol=1e-3)


def test_one_more_tree_counts_as_one_among_all(rng):
    X = rng.normal(size=(1020, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=1020)
    fitted = regressor(100, warm_start=True).fit(X[20:], y[20:])
    before = fitted.predict(X)
    after = fitted.set_params(n_estimators=101).fit(X[:20], y[:20] + 10).predict(X)
    assert 0 < np.mean(after - before) < 0.2


@pytest.mark.parametrize("make", [forest, regressor])
def test_plain_constrained_leaves_keep_the_total(rng, make):
    X = rng.normal(size=(2000, 4))
    y = np.exp(X[:, 0] + X[:, 1] + rng.normal(size=2000))
    if make is forest:
        y = y > 5
    fitted = make(monotonic_cst=[1, 1, 0, 0], smoothing=0).fit(X, y)
    guess = fitted.predict_proba(X)[:, 1] if make is forest else fitted.predict(X)
    assert_allclose(guess.mean(), y.mean(), rtol=1e-3)


@pytest.mark.parametrize("smoothing", ["auto", 0, 5])
def test_constraints_with_nothing_to_learn_fit_and_reopen(rng, smoothing):
    X, options = rng.normal(size=(60, 2)), {"monotonic_cst": [1, -1], "smoothing": smoothing}
    one_class = pickle.loads(pickle.dumps(forest(**options).fit(X, np.zeros(60, int))))
    assert_array_equal(one_class.predict_proba(X), 1)
    constant = pickle.loads(pickle.dumps(regressor(**options).fit(0 * X, X[:, 0])))
    assert_allclose(constant.predict(X), X[:, 0].mean(), atol=1e-4)
