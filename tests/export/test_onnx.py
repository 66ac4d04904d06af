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
from crf.export import to_onnx

from ..fixtures.make import FORESTS, RICH, rich_table
from ..helpers import FIXTURES, forest, mixed_frame, regressor


def run(fitted, X):
    model = to_onnx(fitted)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    feed = {}
    for each, (_, cells) in zip(session.get_inputs(), X.items(), strict=True):
        if each.type == "tensor(string)":
            cells = cells.astype(object).map(str).where(cells.notna(), "")
        feed[each.name] = cells.to_numpy(float if "double" in each.type else object)[:, None]
    return session.run(None, feed)


def check(fitted, X, fed=None):
    outputs = run(fitted, X if fed is None else fed)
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
    assert run(fitted, X[:1])[0].shape == (1,)


STORED = [(name, version) for name in FORESTS for version in (1, 2, 3)]
STORED += [(name, version) for name in RICH for version in (2, 3)] + [("fine", 3)]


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
    words = frame[["colour", "size"]].to_numpy()
    text = np.where(pd.isna(words), "", words.astype(str)).astype(object)
    check(forest().fit(words, y), words, text)


def test_columns_may_have_the_names_of_outputs_and_trees_may_be_stumps(rng):
    X = pd.DataFrame(rng.normal(size=(50, 3)), columns=["label", "v0", "prediction"])
    check(forest().fit(X, X["v0"] > 0), X)
    check(regressor().fit(X, np.ones(50)), X)


def test_refusals(blobs):
    with pytest.raises(NotFittedError):
        to_onnx(forest())
    with pytest.raises(TypeError, match="last step"):
        to_onnx(make_pipeline(forest()).fit(*blobs))
