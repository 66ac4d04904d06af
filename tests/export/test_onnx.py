import pickle

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import crf
from crf.export import onnx_inputs, to_onnx

from ..fixtures.make import FORESTS, RICH, rich_table
from ..helpers import FIXTURES, forest, mixed_frame, regressor


def run(fitted, feed):
    model = to_onnx(fitted)
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)


def by_hand(X):
    """The inputs as the manual tells callers in other languages to make them."""
    feed = {}
    for name, cells in X.items():
        if cells.dtype.kind in "biuf":
            feed[name] = cells.to_numpy(float)[:, None]
        elif cells.dtype.kind == "M":
            seconds, hours = cells.map(pd.Timestamp.timestamp), cells.dt.hour + cells.dt.minute / 60
            parts = cells.dt.day_of_week, cells.dt.month, cells.dt.day, cells.dt.day_of_year
            feed[name] = np.column_stack([seconds, hours, *parts])
        else:
            feed[name] = (
                cells.astype(object).map(str).where(cells.notna(), "").to_numpy(object)[:, None]
            )
    return feed


def check(fitted, X, feed=None):
    outputs = run(fitted, feed or onnx_inputs(fitted, X))
    expected = getattr(fitted, "predict_proba", fitted.predict)(X)
    assert_allclose(outputs[-1], expected, rtol=1e-6, atol=1e-6)
    if len(outputs) > 1:
        assert_array_equal(outputs[0], fitted.predict(X))


@pytest.mark.parametrize(
    "make",
    [forest, regressor, lambda: regressor(criterion="poisson"), lambda: forest(**crf.PAPER)],
)
def test_a_frame_with_gaps_unseen_text_and_far_values(rng, make):
    X, label = mixed_frame(rng, 2000)
    X.loc[:99, "colour"] = None
    y = X["count"] % 2 * X["colour"].fillna("").str.len() + (label == "yes")
    fitted = make()
    fitted.fit(X, y if hasattr(fitted, "criterion") else np.where(y > 3, "a", label))
    X.loc[100:110, "colour"], X.loc[120:122, "size"] = "mauve", [1e9, -1e200, np.nan]
    check(fitted, X)
    check(fitted, X, by_hand(X))
    for n_rows in 0, 1:
        assert run(fitted, by_hand(X[:n_rows]))[0].shape == (n_rows,)


STORED = [(name, version) for name in FORESTS for version in (1, 2, 3, 4)]
STORED += [(name, version) for name in RICH for version in (2, 3, 4)] + [("fine", 3)]


@pytest.mark.parametrize(("name", "version"), STORED)
def test_each_stored_format(name, version):
    X = (FORESTS[name][0] if name in FORESTS else rich_table)()[0]
    check(pickle.loads((FIXTURES / f"{name}-{version}.pickle").read_bytes()), X)


def test_an_array_takes_one_matrix_whatever_its_categories(rng):
    frame, y = mixed_frame(rng)
    X = frame.iloc[:, 1:].to_numpy(float)
    X[:9, 2] = np.nan
    fitted = forest(categorical_features=[2]).fit(X, y == "yes")
    X[9, 2] = 77
    check(fitted, X)
    check(fitted, X, {"X": X})
    words = frame[["colour", "size"]].to_numpy()
    text = np.where(pd.isna(words), "", words.astype(str)).astype(object)
    check(forest().fit(words, y), words, {"X": text})


def test_dates_of_any_zone_in_a_frame_or_an_array(rng):
    when = pd.Timestamp("2021", tz="Asia/Kolkata") + pd.to_timedelta(
        rng.integers(9e5, size=900), "m"
    )
    X = pd.DataFrame({"when": when, "wait": when - when.min(), "shop": rng.choice([*"ab"], 900)})
    fitted = regressor().fit(X[["when", "shop"]], when.hour + when.weekday)
    check(fitted, X[["when", "shop"]], by_hand(X[["when", "shop"]]))
    X.loc[:20, ["when", "wait"]] = pd.NaT
    later = X.assign(when=X["when"].dt.tz_convert("America/Lima"))
    for form in pd.DataFrame.copy, pd.DataFrame.to_numpy, lambda table: table.to_numpy()[:, :2]:
        check(regressor().fit(form(X), when.hour + when.weekday), form(later))


AWKWARD = {
    "empty and missing": np.array(["", None, "a", "(missing)", "(other)"], object),
    "float32": np.array([0.1, 0.2, 1 / 3, 16_777_216, np.nan], "f4"),
    "codes": np.array(["01", "1", "1.0", "2", None], object),
    "long codes": 2**60 + np.arange(5),
    "marks of missing": np.array(["NA", "null", 1, 2, None], object),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_categories_that_are_easily_confused(rng, kind, form):
    codes = rng.integers(5, size=200)
    X = form(AWKWARD[kind][codes, None])
    fitted = regressor(categorical_features=[0]).fit(X, 2.0 * codes)
    assert_allclose(fitted.predict(X), 2.0 * codes, atol=0.5)
    check(fitted, X)
    check(fitted, form(np.array([[7], [None], [""]], object)))


def test_only_a_block_of_rows_meets_the_trees_at_a_time(rng, monkeypatch):
    X = rng.normal(size=(23, 3))
    monkeypatch.setattr("crf.export._onnx._BLOCK_ROWS", 5)
    check(fitted := regressor().fit(X, X[:, 0]), X)
    steps = [node.op_type for node in to_onnx(fitted).graph.node]
    assert steps.count("Loop") == 1 and "ReduceMean" not in steps


def test_columns_may_have_the_names_of_outputs_and_trees_may_be_stumps(rng):
    X = pd.DataFrame(rng.normal(size=(50, 3)), columns=["label", "v0", "prediction"])
    check(forest().fit(X, X["v0"] > 0), X)
    check(regressor().fit(X, np.ones(50)), X)


def test_refusals(blobs):
    with pytest.raises(NotFittedError):
        to_onnx(forest())
    with pytest.raises(TypeError, match="last step"):
        to_onnx(make_pipeline(forest()).fit(*blobs))


@pytest.mark.parametrize("dtype", [np.uint64, object])
def test_huge_labels_are_exact_or_refused(blobs, dtype):
    labels = np.array([1, 2**63 + 1, 2**64 - 1], dtype)[blobs[1]]
    fitted = forest(2).fit(blobs[0], labels)
    if fitted.classes_.dtype != np.uint64:
        with pytest.raises(ValueError, match="No ONNX type"):
            to_onnx(fitted)
        return
    session = onnxruntime.InferenceSession(to_onnx(fitted).SerializeToString())
    found = session.run(None, onnx_inputs(fitted, blobs[0]))[0]
    assert found.tolist() == fitted.predict(blobs[0]).tolist()
