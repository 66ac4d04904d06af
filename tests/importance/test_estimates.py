"""The default `pair_importances_` find the pairs that matter, and the same ones from any seed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.tables import planted

from ..helpers import coin, forest, regressor, xor_table


def upper(matrix):
    return matrix[np.triu_indices(len(matrix), 1)]


@pytest.mark.parametrize(("n_columns", "least"), [(100, 0.95), (300, 0.9), (1000, 0.85)])
def test_two_seeds_agree_and_no_noise_leads(n_columns, least):
    rng = np.random.default_rng(n_columns)
    X = rng.normal(size=(1000, n_columns))
    y = coin(rng, 1.5 * (X[:, 0] + X[:, 1]))
    one, other = (forest(100, random_state=seed).fit(X, y).pair_importances_ for seed in (0, 1))
    assert np.corrcoef(upper(one), upper(other))[0, 1] >= least
    assert one[0, 1] == one.max()
    assert one[2:, 2:].max() < np.sort(upper(one))[-10]


def test_planted_pairs_rank_above_all_noise():
    X, y, truth = planted(2000, 100, seed=11)
    importances = forest(100).fit(X, y).pair_importances_
    noise = np.setdiff1d(range(100), list(truth.values()))
    assert min(importances[pair] for pair in truth.values()) > importances[noise][:, noise].max()


@pytest.mark.parametrize("shape", [np.sign, np.positive])
@pytest.mark.parametrize("n_rows", [1000, 4000])
def test_an_interaction_leads_two_weak_main_effects(rng, shape, n_rows):
    X = rng.normal(size=(n_rows, 60))
    y = coin(rng, 1.5 * shape(X[:, 0] * X[:, 1]) + 0.4 * (X[:, 2] + X[:, 3]))
    fitted = forest(100).fit(X, y)
    for importances in fitted.pair_importances_, fitted.pooled_pair_importances_:
        assert importances[0, 1] == importances.max()


def test_an_interaction_of_text_leads_among_three_classes_and_two_groups(rng):
    X = pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("x")
    level = rng.integers(3, size=2000)
    y = np.where(
        rng.random(2000) < 0.5, (level + (X["x0"] > 0) * 2) % 3, rng.integers(3, size=2000)
    )
    y = np.where(X["x1"] > 1.5, 0, y)
    X["text"] = np.array(list("abc"))[level]
    groups = X.columns[:20], X.columns[10:]
    importances = forest(100, pairs=groups).fit(X, y).pair_importances_
    assert importances[0, -1] == importances.max()


@pytest.mark.parametrize("smoothing", ["auto", 3])
def test_a_faint_interaction_gets_only_the_credit_that_it_earns(rng, smoothing):
    X = rng.normal(size=(20_000, 8))
    y = 0.3 * X[:, 2:].sum(axis=1) + 0.15 * X[:, 0] * X[:, 1] + rng.normal(size=20_000)
    fitted = regressor(100, smoothing=smoothing).fit(X, y)
    assert fitted._model.screened
    assert fitted.feature_importances_[:2].max() < fitted.feature_importances_[2:].min() / 2
    assert fitted.pair_importances_[0, 1] < upper(fitted.pair_importances_[2:, 2:]).min()


@pytest.mark.parametrize("combine", [np.logical_xor, np.logical_and])
def test_yes_or_no_columns_that_one_split_uses_up_still_lead(rng, combine):
    X = rng.normal(size=(2000, 20))
    X[:, :6], X[:, 19] = X[:, :6] > 0, 1
    y = coin(rng, 3 * combine(X[:, 0], X[:, 1]) - 1.5)
    importances = forest(100).fit(X, y).pair_importances_
    assert importances[0, 1] == importances.max()
    assert importances[19, 2:19].mean() < importances[0, 2:19].mean()


def test_literal_values_approach_the_estimates_as_trees_are_added(rng):
    X = rng.normal(size=(300, 40))
    y = coin(rng, 1.5 * (X[:, 0] + X[:, 1]))
    gaps = []
    for n_trees in 25, 400, 6400:
        fitted = forest(n_trees, min_samples_split=30).fit(X, y)
        estimated = upper(fitted.pair_importances_) / n_trees
        literal = upper(fitted.set_params(literal_importances=True).pair_importances_) / n_trees
        assert_allclose(estimated.mean(), literal.mean(), rtol=0.01)
        gaps.append(np.std(estimated - literal))
    # The luck of the draw falls as the root of the trees, which would be to a quarter each time.
    assert gaps[2] < gaps[1] / 3 < gaps[0] / 9
    assert np.corrcoef(estimated, literal)[0, 1] > 0.99


def test_the_literal_setting_changes_no_prediction(rng):
    X, y = xor_table(rng)
    default, literal = (forest(literal_importances=flag).fit(X, y) for flag in (False, True))
    assert_array_equal(default.predict_proba(X), literal.predict_proba(X))
    assert not np.allclose(default.pair_importances_, literal.pair_importances_)
