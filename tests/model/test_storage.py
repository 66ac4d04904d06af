import copy
import pickle

import joblib
import numpy as np
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from crf import CompositeRandomForestClassifier
from crf._model.checksum import seal

from ..fixtures.make import (
    FORESTS,
    RICH,
    dated_results,
    dated_table,
    fine_results,
    forest_table,
    results,
    rich_results,
    rich_table,
    trend_results,
)
from ..helpers import FIXTURES, forest, mixed_frame, regressor

TRUSTED = ["crf.CompositeRandomForestClassifier"]


def through_joblib(fitted, path, **options):
    joblib.dump(fitted, path)
    return joblib.load(path, **options)


def through_a_message(fitted, _=None):
    """As Dask may deliver it: every array at an odd address."""
    buffers = []
    head = pickle.dumps(fitted, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(head, buffers=[memoryview(b"-" + each.raw())[1:] for each in buffers])


ROUTES = {
    "message": through_a_message,
    "pickle": lambda fitted, _: pickle.loads(pickle.dumps(fitted)),
    "deepcopy": lambda fitted, _: copy.deepcopy(fitted),
    "joblib": through_joblib,
    "memory-mapped": lambda fitted, path: through_joblib(fitted, path, mmap_mode="r"),
    "skops": lambda fitted, _: skops.io.loads(skops.io.dumps(fitted), trusted=TRUSTED),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("wide", [False, True])
def test_round_trip(rng, tmp_path, route, wide):
    X, y = (rng.normal(size=(40, 200)), np.arange(40) % 2) if wide else mixed_frame(rng)
    fitted = forest(4, warm_start=True, bootstrap=True).fit(X, y)
    loaded = ROUTES[route](fitted, tmp_path / "forest")
    for _ in "as stored", "grown on":
        assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
        assert_array_equal(loaded.pair_importances_, fitted.pair_importances_)
        assert_array_equal(loaded.pooled_pair_importances_, fitted.pooled_pair_importances_)
        for each in loaded, fitted:
            each.set_params(n_estimators=each.n_estimators + 1).fit(X, y)


@pytest.mark.parametrize("route", ["skops", "pickle"])
def test_parameters_in_any_container_are_stored(rng, route):
    X, y = mixed_frame(rng)
    listed = {"pairs": (range(3), X.columns[3:]), "categorical_features": X.dtypes == "int64"}
    fitted = forest(4, **listed).fit(X, y)
    loaded = ROUTES[route](fitted, None)
    assert loaded.pairs == ([0, 1, 2], ["count"])
    assert_array_equal(loaded.fit(X, y).predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("protocol", [4, 5])
def test_the_tables_of_three_classes_reopen(rng, protocol):
    X = np.c_[rng.uniform(size=4000), rng.integers(12, size=(4000, 2))]
    cells = rng.normal(size=(12, 12))[*X[:, 1:].T.astype(int)]
    y = np.digitize(np.sin(60 * X[:, 0]) + cells, [-0.5, 0.5])
    fitted = forest(5).fit(X, y)
    assert {len(set(each.terms)) for each in fitted._model.additive.tables} == {1, 2}
    loaded = pickle.loads(pickle.dumps(fitted, protocol))
    assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


def test_a_forest_of_a_table_in_which_nothing_varies_reopens():
    X, y = np.zeros((60, 2)), np.random.default_rng(5).integers(2, size=60)
    fitted = regressor(100, monotonic_cst=[1, 0], random_state=5).fit(X, y)
    assert not len(fitted._model.errors[0].log_sizes.terms)
    loaded = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(loaded.predict_quantiles(X, [0.3]), fitted.predict_quantiles(X, [0.3]))


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_forest_of_weights_whose_sum_overflows_reopens(rng):
    X = rng.normal(size=(60, 2))
    fitted = regressor(2).fit(X, X[:, 0], 1e308 * rng.random(60))
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_forest_of_a_target_whose_spread_would_round_to_zero_reopens(rng, criterion):
    X, y = rng.normal(size=(10, 2)), 5e-324 * (np.arange(10) < 3)
    loaded = pickle.loads(pickle.dumps(regressor(2, criterion=criterion).fit(X, y)))
    assert np.isin(loaded.predict(X), y).all()


def test_loading_aligns_what_compiled_code_reads(rng):
    fitted = forest(2).fit(rng.normal(size=(40, 200)), np.arange(40) % 2)
    grown = through_a_message(fitted)._model.forest
    arrays = [grown.trees.nodes, grown.leaves.starts, *grown.tally.logs[0][:2]]
    assert not any(array.ctypes.data % 8 for array in arrays)


@pytest.mark.parametrize("name", ["forest-1.pickle", "forest-1.skops"])
def test_format_1_opens_whole(name):
    stored = (FIXTURES / name).read_bytes()
    loaded = pickle.loads(stored) if "pickle" in name else skops.io.loads(stored, trusted=TRUSTED)
    with np.load(FIXTURES / "forest-1.npz") as expected:
        assert_allclose(loaded.predict_proba(forest_table()[0]), expected["probabilities"])
        assert_allclose(loaded.pair_importances_, expected["paper"])
        assert_allclose(loaded.pooled_pair_importances_, expected["pooled"])


@pytest.mark.parametrize("name", FORESTS)
@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_stored_forests_predict_the_same_go_on_and_refit(name, version):
    loaded = pickle.loads((FIXTURES / f"{name}-{version}.pickle").read_bytes())
    X, y = FORESTS[name][0]()
    with np.load(FIXTURES / f"{name}-{version}.npz") as expected:
        for key, actual in results(loaded, X).items():
            assert_allclose(actual, expected[key], atol=1e-9)
        # Only the paper's settings keep the literal values by themselves.
        assert np.allclose(loaded.pair_importances_[:8], expected["paper"]) == (name == "paper")
    leaves = loaded.apply(X)
    assert clone(loaded).fit(X, y).apply(X).shape == leaves.shape
    loaded.set_params(warm_start=True, n_estimators=9).fit(X, y)
    again = pickle.loads(pickle.dumps(loaded))
    assert_array_equal(again.apply(X)[:, :3], leaves)
    assert_array_equal(again.predict_proba(X), loaded.predict_proba(X))
    assert again.apply(X).shape[1] == 9


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_a_stored_regressor_predicts_the_same(version):
    loaded = skops.io.load(
        FIXTURES / f"regressor-{version}.skops", trusted=["crf.CompositeRandomForestRegressor"]
    )
    with np.load(FIXTURES / f"regressor-{version}.npz") as expected:
        assert_allclose(loaded.predict(forest_table()[0]), expected["predictions"])


@pytest.mark.parametrize("name", RICH)
@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_smoothed_forests_predict_the_same_and_go_on(name, version):
    loaded = pickle.loads((FIXTURES / f"{name}-{version}.pickle").read_bytes())
    with np.load(FIXTURES / f"{name}-{version}.npz") as expected:
        for each in loaded, pickle.loads(pickle.dumps(loaded)):
            for key, actual in rich_results(each).items():
                assert_allclose(actual, expected[key], atol=1e-9)
    X, y = rich_table()
    y = RICH[name][1](y)
    before = loaded.score(X, y)
    assert loaded.set_params(warm_start=True, n_estimators=9).fit(X, y).score(X, y) > before - 0.02


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_an_unfitted_regressor_fits(version):
    loaded = pickle.loads((FIXTURES / f"unfitted-regressor-{version}.pickle").read_bytes())
    assert loaded.fit(*rich_table()).score(*rich_table()) > 0.7


def test_sums_of_format_3_give_about_the_importances_that_todays_give(rng):
    X = rng.normal(size=(400, 60))
    fitted = forest(50, interactions=False).fit(X, X[:, 0] + X[:, 1] > rng.normal(size=400))
    state = fitted.__getstate__() | {"_format_version": 3}
    del state["_checksum"]
    state["_model"]["paper_sums"] = state["_model"]["paper_sums"][:, [3, 1, 2]]
    upper = np.triu_indices(60, 1)
    old, new = load(state).pair_importances_[upper], fitted.pair_importances_[upper]
    assert np.corrcoef(old, new)[0, 1] > 0.95
    assert_allclose(old.mean(), new.mean(), rtol=1e-3)


def test_an_unfitted_estimator_of_format_1_fits(blobs):
    loaded = pickle.loads((FIXTURES / "unfitted-1.pickle").read_bytes())
    assert loaded.fit(*blobs).apply(blobs[0]).shape == (300, 7)
    assert loaded.smoothing_ == 0 and loaded.score(*blobs) == 1


def resealed(state):
    """With a checksum that fits, so that the checks behind it are reached."""
    return seal(state, state["_checksum"]["names"])


def load(state):
    loaded = object.__new__(CompositeRandomForestClassifier)
    loaded.__setstate__(state)
    return loaded


def test_a_newer_format_says_so(blobs):
    with pytest.raises(ValueError, match="format 99 by a newer release"):
        load(resealed(forest().fit(*blobs).__getstate__() | {"_format_version": 99}))


X_WIDE = np.random.default_rng(0).normal(size=(30, 40))
STATE = forest(2).fit(X_WIDE, np.arange(30) % 3).__getstate__()


@pytest.mark.parametrize(
    ("field", "value"),
    [("forks", 4), ("forks", 3), ("a", 40), ("b", 255), ("point_a", np.nan)],
)
def test_a_bad_node_raises(field, value):
    state = copy.deepcopy(STATE)
    state["_model"]["nodes"][field][-1] = value
    with pytest.raises(ValueError, match=r"corrupt: bad (?!checksum)"):
        load(resealed(state))


@settings(max_examples=500)
@given(st.data())
def test_mutated_arrays_raise_on_load_or_stay_safe(data):
    state = copy.deepcopy(STATE)
    model = state["_model"]
    log = model["logs"][0] = list(model["logs"][0])
    places = [(model, "node_start"), (model, "slot_columns")]
    places += [(model[part], key) for part in ("nodes", "leaves") for key in model[part]]
    owner, key = data.draw(st.sampled_from([*places, (log, 0), (log, 1)]))
    array = owner[key] = owner[key].copy()
    how = data.draw(st.sampled_from(["overwrite"] * 4 + ["cut", "retype", "drop"]))
    if how == "overwrite":
        words, value = array.view(np.uint8), data.draw(st.integers(0, 255))
        words[data.draw(st.integers(0, len(words) - 1))] = value
    else:
        owner[key] = {"cut": array[:-1], "retype": array.view(np.int8), "drop": None}[how]
    try:
        loaded = load(resealed(state))
    except ValueError as error:
        assert "corrupt" in str(error) and "checksum" not in str(error)
    else:
        assert how == "overwrite" or len(array) == 2  # one value may stand for all
        assert_allclose(loaded.predict_proba(X_WIDE).sum(axis=1), 1)
        assert loaded.pair_draws_.shape == (40, 40)


def float_arrays(value):
    if isinstance(value, np.ndarray):
        yield from [value] * (value.dtype.kind == "f" and value.size > 0)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from float_arrays(each)


@pytest.mark.parametrize("name", ["fine-3", "dated-4", "trend-5"])
def test_nan_in_any_stored_array_is_refused(name):
    stored = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    state = copy.deepcopy(stored.__getstate__())
    arrays = list(float_arrays(state["_model"]))
    assert len(arrays) > 20
    for array in arrays:
        kept, array.flat[0] = array.flat[0], np.nan
        with pytest.raises(ValueError, match=r"corrupt: bad (?!checksum)"):
            object.__new__(type(stored)).__setstate__(resealed(state))
        array.flat[0] = kept


@pytest.mark.parametrize("version", [4, 5])
def test_a_stored_forest_with_a_date_screened_pairs_and_exposures_gives_the_same(version):
    loaded = pickle.loads((FIXTURES / f"dated-{version}.pickle").read_bytes())
    assert loaded._model.screened and loaded._model.errors[1].log_odds
    with np.load(FIXTURES / f"dated-{version}.npz") as expected:
        for key, actual in dated_results(loaded).items():
            assert_allclose(actual, expected[key])


def test_a_stored_trend_goes_on_as_it_did():
    loaded = pickle.loads((FIXTURES / "trend-5.pickle").read_bytes())
    with np.load(FIXTURES / "trend-5.npz") as expected:
        assert expected["outputs"].max() > 90
        for key, actual in trend_results(loaded).items():
            assert_allclose(actual, expected[key])


def test_a_forest_of_format_4_has_no_later_rows():
    loaded, X = pickle.loads((FIXTURES / "dated-4.pickle").read_bytes()), dated_table()[0]
    found = loaded.predict(X.assign(when=X["when"] + np.timedelta64(1000, "D")))
    assert not loaded._model.trends and found.max() <= dated_table()[1].max()


@pytest.mark.parametrize("version", [3, 4, 5])
def test_a_stored_forest_with_tables_constraints_and_quantiles_gives_the_same(version):
    loaded = pickle.loads((FIXTURES / f"fine-{version}.pickle").read_bytes())
    assert loaded._model.additive.tables
    with np.load(FIXTURES / f"fine-{version}.npz") as expected:
        for key, actual in fine_results(loaded).items():
            assert_allclose(actual, expected[key])


def test_a_forest_stored_without_errors_has_no_quantiles():
    loaded = pickle.loads((FIXTURES / "rich-number-2.pickle").read_bytes())
    with pytest.raises(ValueError, match="earlier release"):
        loaded.predict_quantiles(rich_table()[0], [0.5])


def test_a_copy_without_importances_is_small_and_predicts_the_same(rng):
    X = rng.normal(size=(100, 2000))
    fitted = regressor().fit(X, X[:, 0])
    stored = pickle.dumps(fitted.without_importances())
    assert len(stored) < len(pickle.dumps(fitted)) / 5
    assert_array_equal(pickle.loads(stored).predict(X), fitted.predict(X))
    with pytest.raises(ValueError, match="without_importances"):
        _ = pickle.loads(stored).pair_importances_
    assert fitted.pair_importances_.shape == (2000, 2000)
