"""Ordered categories, indexes, Arrow tables and settings that could be read in two ways."""

import gc
import pickle
import weakref
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import skops.io
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from crf.dropout import connection_importances
from crf.inspection import PairPlaneDisplay, explain, interaction_scores, pair_effect, rank_pairs

from ..helpers import forest, mixed_frame, regressor

# shap warns of its own use of matplotlib, in whichever test imports it first.
pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")
GRADES = [f"g{number * 37 % 60}" for number in range(60)]


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_ordered_categories_keep_their_order(rng, library):
    rank, noise = rng.integers(60, size=1150), rng.normal(size=1150)
    y, words = rank / 20 + rng.normal(size=1150), np.array(GRADES)[rank]
    X = pd.DataFrame({"grade": pd.Categorical(words, GRADES, ordered=True), "noise": noise})
    if library == "polars":
        X = pl.DataFrame({"grade": pl.Series(words, dtype=pl.Enum(GRADES)), "noise": noise})
    elif library == "arrow":
        X = pa.Table.from_pandas(X)
    fitted, loose = (
        regressor().fit(X[:150], y[:150]),
        pd.DataFrame({"grade": words, "noise": noise}),
    )
    unordered = regressor().fit(loose[:150], y[:150]).score(loose[150:], y[150:])
    assert fitted.score(X[150:], y[150:]) > unordered + 0.05
    shown = [level for level in pair_effect(X, y, (0, 1))["level_a"].unique() if level in GRADES]
    assert shown == sorted(shown, key=GRADES.index)
    codes = explain(fitted, X[:40]).to_shap().data[:, 0]
    assert_array_equal(np.argsort(codes, kind="stable"), np.argsort(rank[:40], kind="stable"))


def test_a_target_with_another_index_is_paired_by_position_with_a_warning(rng):
    X, y = mixed_frame(rng)
    with pytest.warns(UserWarning, match="index"):
        fitted = forest().fit(X.sort_values("count"), pd.Series(y))
    assert_array_equal(fitted.apply(X), forest().fit(X.sort_values("count"), y).apply(X))


@pytest.mark.parametrize("form", [np.asarray, np.rec.array, np.ma.array, list])
def test_records_of_an_event_and_a_time_are_refused_wherever_y_is_read(rng, form):
    X, events = rng.normal(size=(60, 3)), np.arange(60) % 2
    y = form(np.rec.fromarrays([events > 0, rng.random(60)], names="event,time"))
    readers = [interaction_scores, partial(pair_effect, pair=(0, 1))]
    readers.append(partial(connection_importances, X))
    for fitted in forest(2).fit(X, events), regressor(2).fit(X, events):
        readers += [fitted.fit, fitted.score, partial(rank_pairs, fitted)]
        readers.append(partial(PairPlaneDisplay.from_estimator, fitted, pair=(0, 1)))
    for read in readers:
        with pytest.raises(ValueError, match=r"structured array.*'event', 'time'.*Censored"):
            read(X, y)


def test_records_may_name_groups(blobs):
    sites, periods = np.arange(300) % 7, np.arange(300) % 3
    expected = forest(3).fit(*blobs, groups=3 * sites + periods)
    fitted = forest(3).fit(*blobs, groups=np.rec.fromarrays([sites, periods]))
    assert_array_equal(fitted.predict_proba(blobs[0]), expected.predict_proba(blobs[0]))


def test_a_target_frame_may_have_a_column_called_name(rng):
    X, y = mixed_frame(rng)
    with pytest.warns(UserWarning, match="column-vector"):
        assert forest().fit(X, pd.DataFrame({"name": y})).score(X, y) > 0.9


@pytest.mark.parametrize("make", [pa.Table.from_pandas, pa.RecordBatch.from_pandas])
def test_arrow_with_vast_integers_reads_as_pandas_does(rng, make):
    X, y = mixed_frame(rng)
    X["count"] = X["count"] * 2**55 + 1
    fitted = forest().fit(make(X), y)
    assert fitted.feature_names_in_.tolist() == list(X)
    assert_array_equal(fitted.predict_proba(make(X)), forest().fit(X, y).predict_proba(X))


def test_gaps_do_not_count_against_the_limit_for_main_effects(rng):
    X = rng.normal(size=(60, 2500))
    X[rng.integers(60, size=2500), np.arange(2500)] = np.nan
    assert forest(1).fit(X, np.arange(60) % 2)._model.additive is not None


@pytest.mark.parametrize("change", [{"categorical_features": ["count"]}, {"main_effects": True}])
def test_a_warm_start_refuses_a_change_that_it_would_ignore(rng, change):
    X, y = mixed_frame(rng)
    fitted = forest(3, warm_start=True, main_effects=False).fit(X, y)
    with pytest.raises(ValueError, match=f"warm_start, {next(iter(change))} must stay"):
        fitted.set_params(n_estimators=6, **change).fit(X, y)


def test_an_integer_that_is_both_a_label_and_a_position_says_which_it_was_taken_as(blobs):
    X = pd.DataFrame(blobs[0][:, :3], columns=[2, 0, 1])
    with pytest.warns(UserWarning, match="taken as a position"):
        forest(pairs=([0], [1])).fit(X, blobs[1])
    with pytest.warns(UserWarning, match="taken as a label"):
        assert interaction_scores(X, blobs[1], pair_list=[(0, 1)]).iloc[0, :2].tolist() == [0, 1]


def test_explain_names_what_to_pass(blobs):
    search = GridSearchCV(make_pipeline(forest(2)), {}, cv=2).fit(*blobs)
    with pytest.raises(TypeError, match=r"best_estimator_.*pipeline\[-1\]"):
        explain(search, blobs[0])
    with pytest.raises(ValueError, match="background must be rows"):
        explain(search.best_estimator_[-1], blobs[0], 100)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [2, 0, 1]])
def test_a_series_is_read_by_its_labels_before_and_after_storing(rng, labels):
    X = pd.DataFrame(rng.integers(6, size=(300, 3)), columns=labels)
    y, order = X.to_numpy() @ [1.0, -1, 0] + rng.normal(size=300), sorted(labels, reverse=True)
    for name, values in (
        ("monotonic_cst", [1, -1, 0]),
        ("categorical_features", [False, False, True]),
    ):
        expected = regressor(**{name: values}).fit(X, y).predict(X)
        given = regressor(**{name: pd.Series(values, labels).loc[order]})
        for each in given, pickle.loads(pickle.dumps(given)):
            assert_array_equal(each.fit(X, y).predict(X), expected)
        unlabelled = regressor(**{name: pd.Series(values)}).fit(X.rename(columns="x{}".format), y)
        assert_array_equal(unlabelled.predict(X.rename(columns="x{}".format)), expected)
    with pytest.raises(ValueError, match="monotonic_cst has 'z'"):
        regressor(monotonic_cst=pd.Series({"z": 1})).fit(X, y)
    with pytest.raises(ValueError, match="repeats a label"):
        regressor(monotonic_cst=pd.Series([1, -1, 0], [labels[0]] * 3)).fit(X, y)


def test_an_arrow_table_with_intervals_is_read_as_pandas_reads_it(rng):
    sizes = rng.normal(size=300)
    X = pd.DataFrame({"band": pd.cut(sizes, [-2, -1, 0, 1, 2]), "other": sizes[::-1]})
    expected = regressor().fit(X, sizes)
    for fitted in expected, regressor().fit(pa.table(X), sizes):
        assert_array_equal(fitted.predict(pa.table(X)), expected.predict(X))


def test_requests_for_metadata_are_stored_and_copied_without_the_forest(rng):
    X = rng.normal(size=(100, 1000))
    with sklearn.config_context(enable_metadata_routing=True):
        fitted = regressor().set_fit_request(groups=True).fit(X, X[:, 0])
    small, trusted = fitted.without_importances(), ["crf.CompositeRandomForestRegressor"]
    assert len(pickle.dumps(small)) < len(pickle.dumps(fitted)) / 5
    reopened = skops.io.loads(skops.io.dumps(small), trusted)
    original = weakref.ref(fitted._model)
    del fitted
    gc.collect()
    assert original() is None
    for each in small, reopened:
        assert each.get_metadata_routing().fit.requests == {"sample_weight": None, "groups": True}
