import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.inspection import PartialDependenceDisplay
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import crf
from crf._core.scorer import kernel_names

from .helpers import mixed_frame, regressor
from .test_classifier import EXCUSED


@pytest.fixture
def table(rng):
    X = rng.normal(size=(1200, 6))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(size=1200) / 4


@parametrize_with_checks(
    [regressor(10), regressor(**crf.PAPER | {"n_estimators": 10})],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_works_inside_scikit_learn_tools(table):
    X, y = table
    grid = {"compositerandomforestregressor__max_depth": [1, None]}
    search = GridSearchCV(make_pipeline(StandardScaler(), regressor()), grid, cv=3).fit(X, y)
    assert list(search.best_params_.values()) == [None] and search.best_score_ > 0.85
    logged = TransformedTargetRegressor(regressor(), func=np.log, inverse_func=np.exp)
    assert np.corrcoef(np.log(logged.fit(X, np.exp(y)).predict(X)), y)[0, 1] > 0.95
    display = PartialDependenceDisplay.from_estimator(regressor().fit(X, y), X, [2])
    grid, curve = display.lines_[0, 0].get_data()
    assert np.std(curve - np.sin(2 * grid)) < 0.15  # a flat curve has 0.7


def results(fitted, X):
    return [fitted.predict(X), fitted.pair_importances_, fitted.pooled_pair_importances_]


def test_one_seed_gives_the_same_bits_however_it_is_run_or_stored(rng, monkeypatch):
    X, _ = mixed_frame(rng)
    y = X["count"] * X["member"] + X["colour"].str.len() + rng.normal(size=len(X))
    expected = results(regressor(12).fit(X, y), X)
    half = pickle.loads(pickle.dumps(regressor(5, warm_start=True).fit(X, y)))
    stored = skops.io.dumps(half.set_params(n_estimators=12).fit(X, y))
    others = [skops.io.loads(stored, trusted=["crf.CompositeRandomForestRegressor"])]
    for kernel in kernel_names():
        monkeypatch.setenv("CRF_KERNEL", kernel)
        others.append(regressor(12, n_jobs=3).fit(X, y))
    for other in others:
        assert all(map(np.array_equal, results(other, X), expected))


@pytest.mark.parametrize("n_columns", [3, 4, 5, 8, 11, 16, 17, 20, 21, 40, 70])
def test_rows_of_any_width_give_the_same_bits_on_every_kernel(rng, monkeypatch, n_columns):
    X = rng.normal(size=(400, n_columns))
    y = 3 * (X[:, -1] > 0) + X.sum(axis=1) / 4
    found = []
    for kernel in kernel_names():
        monkeypatch.setenv("CRF_KERNEL", kernel)
        found.append(results(regressor(6).fit(X, y), X))
    assert all(all(map(np.array_equal, each, found[0])) for each in found)


def test_out_of_bag_score_tracks_held_out_rows(table):
    X, y = table
    fitted = regressor(60, oob_score=True).fit(X[:600], y[:600])
    assert abs(fitted.oob_score_ - fitted.score(X[600:], y[600:])) < 0.06
    fitted.set_params(oob_score=mean_absolute_error).fit(X, y)
    assert fitted.oob_score_ == mean_absolute_error(y, fitted.oob_prediction_)


def test_weights_decide_which_rows_count(table, rng):
    X, y = table
    wrong = rng.random(1200) < 0.5
    assert regressor().fit(X, np.where(wrong, -y, y), np.where(wrong, 1e-4, 1)).score(X, y) > 0.8


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e9), (0, 1e-9), (-3, 1e200)])
def test_the_targets_units_only_move_the_predictions(table, shift, scale):
    X, y = table[0], np.round(table[1] * 1024) / 1024
    moved = regressor().fit(X, y * scale + shift).predict(X)
    assert_allclose((moved - shift) / scale, regressor().fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("smoothing", ["auto", 0])
def test_a_constant_target_fits(table, smoothing):
    assert_array_equal(
        regressor(smoothing=smoothing).fit(table[0], [0.1] * 1200).predict(table[0]), 0.1
    )


def test_one_wild_value_changes_little(table):
    X, y = table
    usual = regressor(50).fit(X, y)
    with pytest.warns(UserWarning, match="has 1 value.*1e.12 in row 0.*clip_targets=False"):
        wild = regressor(50).fit(X, np.r_[1e12, y[1:]])
    assert regressor(clip_targets=False).fit(X, np.r_[1e12, y[1:]]).predict(X).max() > 1e8
    assert_allclose(wild.pooled_pair_importances_, usual.pooled_pair_importances_, atol=0.03)
    assert_allclose(wild.feature_importances_, usual.feature_importances_, atol=0.03)
    assert wild.score(X[1:], y[1:]) > 0.9


def test_a_heavy_tail_keeps_its_mean(rng):
    y = np.exp(2 * rng.normal(size=3000))
    assert_allclose(regressor(1, smoothing=0).fit(np.zeros((3000, 1)), y).predict([[0]]), y.mean())


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (pd.Series([1, None, 2], dtype="Int64", name="price"), "'price'.*missing value.*row 1"),
        (pl.Series([1.5, 2.5, None]), "missing value.*row 2"),
        ([1, np.inf, 2], "infinity in row 1"),
        (["1", "2", "3"], "holds text"),
        (np.array(["a", "b", "c"]), "holds text"),
        (pd.date_range("2020", periods=3), "must hold numbers"),
        (np.ones((3, 2)), "Several targets"),
    ],
)
def test_a_bad_target_is_named_with_the_cause(y, cause):
    with pytest.raises(ValueError, match=cause):
        regressor().fit(np.eye(3), y)
