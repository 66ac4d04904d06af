"""No budget switches a stage off, and no sample loses the few rows that matter.

The sweep's edge tasks have the same tables at full size. Here the budgets are lowered to meet them.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from benchmarks.sweep import edges, peers, tasks
from crf._training import additive, screen, validation

from ..helpers import coin, forest, regressor


def loss(task, n_trees=30, **settings):
    """As a share of a constant's."""
    fitted = (forest if task.has_classes else regressor)(n_trees, **settings).fit(task.X, task.y)
    return task.loss_of(fitted, task.X_new) / peers.constant(task)


@pytest.mark.parametrize(("n_columns", "n_classes"), [(151, 10), (30, 51)])
def test_many_columns_and_classes_keep_up_with_a_linear_model(n_columns, n_classes):
    task = edges.linear_classes(3000, n_columns, n_classes)
    assert loss(task) < peers.linear(task) / peers.constant(task) + 0.1


def test_more_than_4096_words_keep_up_with_a_linear_model():
    task = edges.words(4097, n_rows=1000)
    assert loss(task, 10) < peers.linear(task) / peers.constant(task) + 0.1


@pytest.mark.parametrize("with_text", [False, True])
def test_past_the_budget_the_useful_columns_keep_their_effects(monkeypatch, with_text):
    task = edges.linear_classes(2000, 100, 4, n_causes=10)
    for X in (task.X, task.X_new) if with_text else ():
        X["noise"], X["99"] = np.resize(list("abc"), len(X)), X["99"].round().astype(str) + "?"
    unlimited = loss(task)
    monkeypatch.setattr(additive, "_BUDGET", 2000 * 4 * 40)
    fitted = pickle.loads(pickle.dumps(forest(30).fit(task.X, task.y)))
    assert np.count_nonzero(np.diff(fitted._model.additive.terms.starts) > 1) == 40
    assert task.loss_of(fitted, task.X_new) / peers.constant(task) < unlimited + 0.01


def test_past_the_budget_a_sample_of_rows_gives_the_main_effects(monkeypatch):
    task = edges.linear_classes(8000, 20, 4)
    unlimited = loss(task)
    monkeypatch.setattr(additive, "_MOST_SCORES", 4 * 4000)
    assert loss(task) < 2.5 * unlimited < loss(task, main_effects=False)  # from half of the rows
    fitted = forest(40, oob_score=True).fit(task.X, task.y)
    accuracy = task.truth[np.arange(len(task.truth)), fitted.predict(task.X_new)].mean()
    assert_allclose(fitted.oob_score_, accuracy, atol=0.02)


def test_past_the_budget_the_screen_takes_the_useful_columns(monkeypatch, rng):
    X = rng.normal(size=(1500, 200))
    y = coin(rng, (1 + X[:, -1]) * (1 + X[:, -2]))
    monkeypatch.setattr(screen, "_TREES_COST", 1)
    monkeypatch.setattr(screen, "_SMALL_COST", 5e6)
    model = forest(2).fit(X, y)._model
    assert sorted(model.screened.columns(model.encoding)[0]) == [198, 199]


def test_many_classes_get_pair_tables(rng):
    X = rng.integers(6, size=(6000, 2))
    y = np.where(
        rng.random(6000) < 0.5, rng.integers(15, size=(6, 6))[*X.T], rng.integers(15, size=6000)
    )
    assert forest(2).fit(X, y)._model.additive.tables


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_event_is_learnt_from_a_sample(monkeypatch, seed):
    """As at a million rows, an even sample would hold under two events."""
    monkeypatch.setattr(validation, "_MOST_SCORES", 2000)
    task = edges.rare_event(seed, 60_000)
    chances = forest(10).fit(task.X, task.y).predict_proba(task.X_new)[:, 1]
    assert np.corrcoef(np.log(chances), np.log(task.truth[:, 1]))[0, 1] > 0.9
    assert_allclose(chances.mean(), task.y.mean(), rtol=0.3)


@pytest.mark.parametrize("product", [0, 1])
def test_a_small_class_is_learnt_among_many_rows(product):
    """With the product, the trees serve the large classes better than the main effects do."""
    task = edges.small_class(100_000, product)
    is_small = forest(10).fit(task.X, task.y).predict(task.X_new) == 2
    assert is_small[:300].mean() > 0.6 and not is_small[300:].any()


def test_a_small_segment_keeps_its_own_rule():
    # Its pair tables alone would leave a third of the rule's variance of 75.
    task = edges.small_segment(40_000)
    assert task.loss_of(regressor(30).fit(task.X, task.y), task.X_new) < 12


@pytest.mark.parametrize("n_levels", [150, 600])
def test_each_of_many_categories_gets_its_own_slope(n_levels):
    assert loss(edges.slopes_by_category(n_levels)) < 0.1  # two bins for each would leave 0.36


def test_rules_among_noise_are_cut_at_their_thresholds(rng):
    X = rng.normal(size=(6000, 60))
    rules = (X[:, :12] > np.resize([-0.5, 0, 0.3], 12)).reshape(-1, 4, 3).all(axis=2)
    truth = rules @ [3, -3, 2, -2]
    y = truth[:3000] + rng.normal(size=3000) / 2
    sharp, blurred = (regressor(50, exact_cuts=flag).fit(X[:3000], y) for flag in (True, False))
    assert sharp.score(X[3000:], truth[3000:]) > blurred.score(X[3000:], truth[3000:]) + 0.08


def test_quick_lines_mostly_take_the_few_useful_columns(rng):
    shares = []
    for _ in range(4):  # one table's share has a standard deviation of 0.04
        X = rng.normal(size=(2000, 200))
        y = X[:, :4].sum(axis=1) + rng.normal(size=2000)
        model = regressor(5, smoothing=1).fit(X, y)._model
        shares.append(np.mean(model.encoding.sources[model.forest.trees.nodes["a"]] < 4))
    assert np.mean(shares) > 0.25  # not 0.02


@pytest.mark.parametrize("n_rows", [400, 1000])
def test_columns_with_a_common_factor_cost_little_beside_a_ridge(rng, n_rows):
    X = rng.normal(size=(n_rows + 2000, 100)) + rng.normal(size=(n_rows + 2000, 1))
    truth = X[:, :10].sum(axis=1)
    y = truth[:n_rows] + rng.normal(size=n_rows)
    ours, ridge = (
        np.mean((model.fit(X[:n_rows], y).predict(X[n_rows:]) - truth[n_rows:]) ** 2)
        for model in (regressor(100), RidgeCV(np.logspace(-2, 4)))
    )
    assert ours < 2 * ridge


def test_a_ripple_that_passes_between_the_knots_is_learnt(rng):
    X = rng.uniform(size=(4000, 8))
    truth = 4 * X[:, 0] + np.sin(60 * X[:, 1])
    fitted = regressor().fit(X[:2000], truth[:2000] + rng.normal(size=2000) / 5)
    assert np.mean((fitted.predict(X[2000:]) - truth[2000:]) ** 2) < 0.05  # the ripple's own is 0.5


def test_a_table_of_one_column_does_not_learn_each_days_shock(rng):
    day = np.repeat(np.arange(200), 10)
    fitted = regressor().fit(day[:, None], rng.normal(size=200)[day] + rng.normal(size=2000))
    assert all(len(each.values) <= 25 for each in fitted._model.additive.tables)


def test_a_smooth_effect_gives_no_step(rng):
    X = rng.normal(size=(3000, 6))
    fitted = regressor(2).fit(X, X[:, 0] + X[:, 1] ** 2 + (X[:, 2] > 0.4) + rng.normal(size=3000))
    steps, order = fitted._model.favoured.steps, fitted._model.encoding.order
    assert 2 in order[steps.features] and 0 not in order[steps.features]


def test_copies_are_found_whatever_the_first_columns(rng):
    X = np.c_[np.eye(70)[rng.integers(70, size=3000)], rng.normal(size=(3000, 6))]
    y, rows = X[:, -1] + rng.normal(size=3000), np.arange(1000).repeat(3)
    for columns in slice(None), slice(None, None, -1):
        fitted = regressor().fit(X[rows, columns], y[rows])
        low, high = fitted.predict_quantiles(X[1000:, columns], [0.05, 0.95]).T
        assert 0.86 < np.mean((low <= y[1000:]) & (y[1000:] <= high)) < 0.94


def test_copies_make_no_pair_tables_of_noise(rng):
    X, rows = rng.normal(size=(800, 30)), np.arange(800).repeat(2)
    assert not forest(2).fit(X[rows], coin(rng, X[:, 0])[rows])._model.additive.tables


@pytest.mark.parametrize("light", [1 / 19, 1])
def test_quantiles_are_those_of_the_weighted_population(rng, light):
    X, is_high = rng.normal(size=(6000, 3)), rng.random(6000) < 0.5
    y, weights = 10 * is_high + rng.normal(size=6000), np.where(is_high, light, 19 * light)
    found = regressor().fit(X, y, weights).predict_quantiles(X[:200], [0.5, 0.9]).mean(axis=0)
    assert_allclose(found, [0.07, 1.62], atol=0.25)


def test_a_group_is_out_of_bag_as_a_whole(rng):
    people = np.arange(2400).repeat(5)
    own = rng.normal(size=(2400, 5))
    X = own[people] + rng.normal(size=(12_000, 5)) / 50
    y = (own[:, 0] * own[:, 1] + 1.5 * rng.normal(size=2400))[people]
    fitted = regressor(60, oob_score=True).fit(X[:4000], y[:4000], groups=people[:4000])
    assert_allclose(fitted.oob_score_, fitted.score(X[4000:], y[4000:]), atol=0.07)
    noise = rng.normal(size=800)[people[:4000]]
    plain = regressor(60, oob_score=True, smoothing=0).fit(X[:4000], noise, groups=people[:4000])
    assert plain.oob_score_ < 0.05


@pytest.mark.parametrize("seed", [0, 1, 3, 5, 27, 28, 90])
def test_the_order_of_columns_changes_nothing_and_idle_columns_little(seed, rng):
    task = tasks.random_task(seed)
    make, n_rows = forest if task.has_classes else regressor, len(task.y)
    X = pd.concat([task.X, task.X_new], ignore_index=True)

    def share(X, seed=0):
        """Another seed also gets another order of the rows, and so other folds."""
        rows = np.random.default_rng(seed).permutation(n_rows)
        fitted = make(50, random_state=seed).fit(X.iloc[rows], task.y[rows])
        return task.loss_of(fitted, X[n_rows:]) / peers.constant(task)

    by_seed = [share(X, seed) for seed in range(6)]
    assert share(X.iloc[:, ::-1]) == by_seed[0]
    noise = dict(zip("abc", rng.normal(size=(3, len(X))), strict=True))
    for other in X.assign(constant=1.0), X.assign(**noise):
        change = np.mean([share(other, seed) for seed in range(3)]) - np.mean(by_seed[:3])
        assert abs(change) < np.ptp(by_seed)


def test_a_weightless_row_of_a_group_that_was_seen_is_not_out_of_bag(rng):
    people = np.arange(60).repeat(20)
    X, y = rng.normal(size=(60, 5))[people], rng.normal(size=60)[people]
    weights = np.arange(1200) % 2 * (people > 0)
    with pytest.warns(UserWarning, match="never out of bag"):
        fitted = regressor(40, oob_score=True).fit(X, y, weights, groups=people)
    assert np.array_equal(np.isnan(fitted.oob_prediction_), (weights == 0) & (people > 0))


def test_few_groups_do_not_make_the_stacking_fit_their_luck():
    for rng in map(np.random.default_rng, range(6)):
        people = np.arange(60).repeat(20)
        X = pd.DataFrame({"name": np.char.add("k", people.astype(str)), "z": rng.normal(size=1200)})
        y = rng.normal(size=60)[people] + rng.normal(size=1200) / 10
        assert regressor(60, oob_score=True).fit(X, y, groups=people).oob_score_ > -0.3


def test_a_number_that_is_nearly_always_zero_is_tuned_on_all_folds():
    rng = np.random.default_rng(16)
    X = rng.normal(size=(3000, 5))
    fitted = regressor().fit(X, 1.0 * (rng.random(3000) < 0.002))
    assert fitted.smoothing_ > 0 and fitted.predict_quantiles(X[:1], [0.5]) == 0


def test_the_order_of_a_sorted_tables_indicators_changes_nothing(rng):
    X = np.c_[np.eye(6)[np.arange(3000) // 500], rng.normal(size=3000)]
    y = X @ rng.normal(size=7) + rng.normal(size=3000)
    assert np.all(
        regressor(3).fit(X, y).predict(X) == regressor(3).fit(X[:, ::-1], y).predict(X[:, ::-1])
    )


def test_a_warm_start_keeps_the_steps_and_the_segments():
    task = edges.small_segment(40_000)
    whole = regressor(6).fit(task.X, task.y)
    favoured = whole._model.favoured
    assert len(favoured.segments.values) and len(favoured.steps.values)
    begun = pickle.loads(pickle.dumps(regressor(3, warm_start=True).fit(task.X, task.y)))
    guess = begun.set_params(n_estimators=6).fit(task.X, task.y).predict(task.X_new)
    assert r2_score(whole.predict(task.X_new), guess) > 1 - 1e-9


def test_a_small_table_just_past_the_screens_budget_keeps_its_pair(rng):
    X = rng.normal(size=(500, 850))
    model = forest(1).fit(X, X[:, 3] * X[:, 700] > 0)._model
    assert sorted(model.screened.columns(model.encoding)[0]) == [3, 700]
