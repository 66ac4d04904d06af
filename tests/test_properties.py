"""What must hold for any fit that is accepted, over random small tables and random settings."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from crf.export import onnx_inputs, to_onnx
from crf.inspection import explain

from .helpers import forest, regressor

# Each makes a column from a generator and the number of rows.
NUMBERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: 1e6 * rng.standard_cauchy(n),
    "constant": lambda rng, n: np.full(n, 3.0),
    "rare": lambda rng, n: 1.0 * (np.arange(n) == rng.integers(n)),
    "few": lambda rng, n: 1.0 * rng.integers(3, size=n),
    "missing": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
    "one or missing": lambda rng, n: np.where(rng.random(n) < 0.5, np.nan, 1),
    "empty": lambda rng, n: np.full(n, np.nan),
}
TEXT = {
    "text": lambda rng, n: rng.choice(np.array([*"abcdefg", None], object), n),
    "names": lambda rng, n: [f"name {row}" for row in range(n)],
    "one word": lambda rng, n: ["same"] * n,
    "ordered": lambda rng, n: pd.Categorical.from_codes(rng.integers(-1, 5, n), [*"vwxyz"], True),
}
TIMES = {
    "days": lambda rng, n: np.datetime64("2020-02-01") + rng.integers(500, size=n),
    "zoned": lambda rng, n: pd.to_datetime(
        np.where(rng.random(n) < 0.2, np.nan, rng.integers(2e9, size=n)), unit="s", utc=True
    ).tz_convert("Europe/Oslo"),
    "one moment": lambda rng, n: np.full(n, np.datetime64("1969-07-20T20:17")),
    "waits": lambda rng, n: rng.integers(-9, 10**6, n).astype("m8[ms]"),
}
COLUMNS = NUMBERS | TEXT | TIMES
TARGETS = {
    "one class": lambda rng, signal: np.zeros(len(signal), int),
    "two classes": lambda rng, signal: 1 * (signal > 0),
    "rare class": lambda rng, signal: 1 * (signal == signal.max()),
    "four classes": lambda rng, signal: np.digitize(signal, [-1, 0, 1.5]),
    "number": lambda rng, signal: 10 + signal,
    "constant number": lambda rng, signal: np.full(len(signal), 2.5),
    "skewed number": lambda rng, signal: np.exp(signal),
    "mostly zero number": lambda rng, signal: np.where(signal >= np.quantile(signal, 0.9), 7.0, 0),
}
OPTIONS = {
    "smoothing": st.sampled_from([0, 0.5, 50]),
    "bootstrap": st.booleans(),
    "max_depth": st.sampled_from([1, 3]),
    "min_samples_leaf": st.sampled_from([2, 0.3]),
    "max_node_samples": st.sampled_from([None, 4]),
    "max_pairs": st.sampled_from([None, 1]),
    **dict.fromkeys(["interactions", "main_effects", "pair_tables", "standardize"], st.booleans()),
}


@st.composite
def cases(draw):
    """An estimator, and a table with its target and weights."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from([1, 2, 7, 19, 25, 60, 250, 1100]))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5))
    X = pd.DataFrame({f"{k} {at}": COLUMNS[k](rng, n_rows) for at, k in enumerate(kinds)})
    first, last = (X.iloc[:, at].factorize(sort=True)[0] for at in (0, -1))
    signal = (first > first.mean()) * (4.0 * (last > last.mean()) - 2) + rng.normal(size=n_rows)
    kind = draw(st.sampled_from(list(TARGETS)))
    y = TARGETS[kind](rng, signal)
    if draw(st.booleans()):
        rows = rng.integers(n_rows // 3 + 1, size=n_rows)
        X, y = X.iloc[rows].reset_index(drop=True), y[rows]

    options = draw(st.fixed_dictionaries({}, optional=OPTIONS))
    can_rise = [name for name, k in zip(X, kinds, strict=True) if k in NUMBERS]
    if draw(st.booleans()) and kind != "four classes":
        options["monotonic_cst"] = {name: int(rng.integers(-1, 2)) for name in can_rise}
    elif draw(st.booleans()):
        options["split"] = "quadrant"
    if "number" in kind and y.any():
        options["criterion"] = draw(st.sampled_from(["squared_error", "poisson"]))
    weights = rng.lognormal(size=n_rows) if draw(st.booleans()) else None
    return (regressor if "number" in kind else forest)(4, **options), X, y, weights


def outputs(fitted, X):
    return fitted.predict_proba(X) if hasattr(fitted, "classes_") else fitted.predict(X)


def check_range_and_total(fitted, X, y, weights):
    found = outputs(fitted, X)
    if hasattr(fitted, "classes_"):
        assert found.min() >= 0
        assert_allclose(found.sum(axis=1), 1)
        return
    assert y.min() <= found.min() and found.max() <= y.max()
    # With smoothing=0, a bootstrap's total is that of the rows that it happened to draw.
    is_drawn = fitted.bootstrap is True or (fitted.bootstrap == "auto" and weights is not None)
    if fitted.smoothing != 0 or not is_drawn:
        assert_allclose(np.average(found, weights=weights), np.average(y, weights=weights), 0.03)


def check_constraints(fitted, X):
    grid = np.r_[-1e30, -1e6, np.linspace(-3, 4, 15), 1e6, 1e30]
    for name, sign in (fitted.monotonic_cst or {}).items():
        rows = X.iloc[(np.arange(5) % len(X)).repeat(len(grid))].assign(**{name: np.tile(grid, 5)})
        found = outputs(fitted, rows).reshape(5, len(grid), -1)[:, :, -1]
        assert np.all(sign * np.diff(found) >= 0)


def check_explanations(fitted, X):
    parts = explain(fitted, X[:3], X[-5:])
    total = parts.values.sum(axis=1) + parts.base_values
    if parts.output == "log-odds":
        total = softmax(total, axis=1)
    if parts.output == "log-prediction":
        total = np.exp(total)
    if not hasattr(fitted, "classes_"):
        total = np.clip(total, *parts.bounds)
    assert_allclose(total, outputs(fitted, X[:3]), rtol=1e-4, atol=1e-4)


def check_onnx(fitted, X):
    session = onnxruntime.InferenceSession(to_onnx(fitted).SerializeToString())
    found, expected = session.run(None, onnx_inputs(fitted, X))[-1], outputs(fitted, X)
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=400)
@given(cases())
def test_any_fit_reopens_and_keeps_its_promises(case):
    estimator, X, y, weights = case
    fitted = estimator.fit(X, y, weights)
    reopened = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(outputs(reopened, X), outputs(fitted, X))
    assert np.isfinite(reopened.pair_importances_).all()
    assert np.isfinite(reopened.pooled_pair_importances_).all()
    check_range_and_total(fitted, X, y, weights)
    check_constraints(fitted, X)
    check_explanations(fitted, X)
    check_onnx(fitted, X)
    if not hasattr(fitted, "classes_") and fitted._model.errors:
        quantiles = fitted.predict_quantiles(X, [0, 0.3, 0.5, 1], weights)
        assert np.all(np.diff(quantiles) >= 0)
        assert y.min() <= quantiles.min() and quantiles.max() <= y.max()
