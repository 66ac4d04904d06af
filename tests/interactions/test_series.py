"""Rows in time order are taken in runs, and rows that are only sorted are not."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import nulls
from crf.inspection import interaction_scores, pair_effect, rank_pairs

from ..helpers import coin, regressor
from .test_interactions import significant


def test_a_clear_interaction_in_a_series_is_found_and_attrs_has_the_runs(rng):
    X, y = nulls.series(rng, 0, 0)
    y += 0.7 * X[:, 1] * X[:, 2]
    for found in interaction_scores(X, y), rank_pairs(regressor().fit(X, y), X, y):
        assert significant(found) == [["x1", "x2"]] and 20 < found.attrs["run_length"] <= 100
    rows = rng.permutation(len(y))
    in_runs, apart = pair_effect(X, y, (3, 4)), pair_effect(X[rows], y[rows], (3, 4))
    assert apart.attrs["run_length"] == 1 < in_runs.attrs["run_length"]
    for low, high in ("low", "high"), ("interaction_low", "interaction_high"):
        assert np.mean((in_runs[high] - in_runs[low]) / (apart[high] - apart[low])) > 1.3


def test_a_series_of_factors_with_its_calendar_is_noticed(rng):
    slow = nulls.autoregressive(rng, 2400, 4)
    X = pd.DataFrame(slow[:, :3] > 0).assign(year=np.arange(2400) // 800)
    X["month"] = np.arange(2400) // 100 % 8
    assert interaction_scores(X, slow[:, 3] > 0).attrs["run_length"] > 1


def test_a_panel_in_date_order_and_a_running_total_are_series(rng):
    X = np.stack([nulls.autoregressive(rng, 100, 6) for _ in range(10)], axis=1).reshape(1000, 6)
    assert interaction_scores(X[:, :5], X[:, 0] + X[:, 5]).attrs["run_length"] > 1
    X, total = nulls.autoregressive(rng, 500, 5), np.cumsum(rng.gamma(2, size=500))
    assert interaction_scores(X, total).attrs["run_length"] > 1


ORDERS = [["y"], ["a", "b"], ["b", "a", "c"], ["a", "b", "y"], ["a", "x"], ["x"]]


@pytest.mark.parametrize("kind", ["number", "two classes", "three classes", "factors alone"])
def test_a_sorted_table_is_no_series(rng, kind):
    X = pd.DataFrame({name: rng.choice(list("pqr"), 1500) for name in "abc"})
    X["x"], X["z"] = rng.normal(size=(2, 1500))
    a, b, c = (X[name] == "p" for name in "abc")
    y = 2.0 * (a ^ b) + 1.5 * (a & b & c) + X["x"] * (1 + a) + X["z"] + rng.logistic(size=1500)
    y = {"number": y, "three classes": np.digitize(y, [0, 2])}.get(kind, y > 1)
    table = X.assign(y=y)
    columns = list("abc" if kind == "factors alone" else "abcxz")
    expected = interaction_scores(X[columns], y)
    for keys in ORDERS:
        if set(keys) <= {*columns, "y"}:
            ordered = table.sort_values(keys)
            found = interaction_scores(ordered[columns], ordered["y"])
            assert found.attrs["run_length"] == 1, keys
            pd.testing.assert_frame_equal(found, expected)


def test_equal_rows_side_by_side_are_no_series(rng):
    X, rows = rng.normal(size=(300, 4)), np.arange(300).repeat(8)
    y = X[:, 0] + rng.normal(size=300)
    found = interaction_scores(X[rows], y[rows])
    assert found.attrs["run_length"] == 1
    pd.testing.assert_frame_equal(found, interaction_scores(X, y, frequency=np.full(300, 8)))


def test_a_wrong_guess_costs_only_power(rng, monkeypatch):
    X = rng.normal(size=(2000, 8))
    y = coin(rng, X[:, 0] + X[:, 1] * X[:, 2])
    right = interaction_scores(X, y).set_index(["feature_a", "feature_b"])
    monkeypatch.setattr("crf._interactions.null.find_runs", lambda *_: np.arange(2000) // 40)
    wrong = interaction_scores(X, y)
    assert significant(wrong) == [["x1", "x2"]] and wrong.attrs["run_length"] == 40
    scores = wrong.set_index(["feature_a", "feature_b"])["score"]
    assert np.all(scores <= right["score"][scores.index])
