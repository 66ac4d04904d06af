"""Junk does not lead the importances, and their record grows only with the draws."""

import pickle

import numpy as np
import pandas as pd
import pytest

from benchmarks.sweep import edges

from ..helpers import forest, regressor


@pytest.mark.parametrize("n_junk", [50, 300])
def test_rare_indicators_of_junk_do_not_lead(n_junk):
    task = edges.ripple_among_junk(n_junk)
    importances = regressor(100).fit(task.X, task.y).pair_importances_
    true, usual = importances[-3, -2], np.median(importances)
    assert true == importances.max()
    assert importances[:n_junk, :n_junk].max() - usual < (true - usual) / 2


def test_a_date_of_noise_gets_the_credit_of_the_same_values_as_a_number():
    shares = []
    for rng in map(np.random.default_rng, range(4)):
        X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
        y, seconds = X["a"] + 0.4 * X["b"] + 4 * rng.normal(size=2000), rng.uniform(0, 1e8, 2000)
        forms = pd.to_datetime(seconds, unit="s"), seconds
        shares.append([regressor(50).fit(X.assign(t=t), y).feature_importances_[2] for t in forms])
    as_date, as_number = np.mean(shares, axis=0)
    assert as_date < 1.3 * as_number


def test_a_rare_flag_that_is_split_off_first_keeps_its_importance(rng):
    X = np.c_[rng.normal(size=(4000, 7)), rng.random(4000) < 0.006]
    fitted = regressor(50).fit(X, 30 * X[:, 7] + rng.normal(size=4000))
    assert len(fitted._model.favoured.segments.values) == 1
    for by_column in fitted.feature_importances_, fitted.pair_importances_.mean(axis=0):
        assert by_column.argmax() == 7


def test_the_record_of_a_sparse_table_grows_with_its_draws():
    task = edges.words(3000, n_rows=1500)
    fitted = forest(20).fit(task.X, task.y)
    n_draws = fitted.pair_draws_.sum() / 2
    size = len(pickle.dumps(fitted)) - len(pickle.dumps(fitted.without_importances()))
    assert size < 25 * n_draws  # the sums of all pairs would be 2,000 times the draws


def test_a_very_wide_table_of_few_rows_draws_only_in_its_largest_nodes(rng):
    X = rng.normal(size=(60, 4000))
    fitted = regressor(10).fit(X, X[:, 0])
    assert fitted.pair_draws_.sum() / 2 <= 10 * 4 * 2828  # 2,828 pairs in each of four nodes
    assert fitted.pooled_pair_importances_.mean(axis=0).argmax() == 0
