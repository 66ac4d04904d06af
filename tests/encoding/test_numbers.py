"""Awkward numeric input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ..helpers import forest

RULES = pytest.mark.parametrize(
    "settings", [{}, {"split": "quadrant", "standardize": False}], ids=str
)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@RULES
@pytest.mark.parametrize("gap", [1e-7, 1e-300, 1e308])
def test_any_gap_splits(settings, gap):
    X, y = np.tile([[0, 0], [gap, 0]], (5, 1)), np.tile([0, 1], 5)
    assert forest(**settings).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("shift", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e300), (-5, [1, 1e6] * 4)]
)
def test_units_do_not_matter(blobs, shift, scale):
    X, y = blobs
    X = np.round(X * 256) / 256  # so that the shift itself loses nothing
    moved = X * scale + shift
    plain, other = forest().fit(X[::2], y[::2]), forest().fit(moved[::2], y[::2])
    assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=0.11)
    assert_allclose(other.pooled_pair_importances_, plain.pooled_pair_importances_, atol=0.02)


@RULES
def test_one_extreme_value_does_not_flatten_its_column(rng, settings):
    X = rng.normal(size=(1200, 3))
    y = X[:, 0] > 0
    X[0, 0], X[1, 1] = 1.7e308, -1.7e308
    assert forest(**settings).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95


@RULES
@given(arrays(np.float64, (12, 3), elements=st.floats(allow_infinity=False)))
def test_any_finite_table_gives_finite_results(settings, X):
    fitted = forest(3, **settings).fit(X, np.arange(12) % 3)
    assert_allclose(fitted.predict_proba(X[:, ::-1]).sum(axis=1), 1)
    for values in (
        fitted.pair_importances_,
        fitted.pooled_pair_importances_,
        fitted.feature_importances_,
    ):
        assert np.isfinite(values).all()


def test_a_column_that_is_rarely_not_zero_is_used():
    X, y = np.zeros((20_000, 2)), np.zeros(20_000)
    X[7, 1], y[7] = 1e-30, 1
    assert forest(2).fit(X, y).score(X, y) == 1


@RULES
def test_xor_beside_constant_columns(settings):
    X = np.hstack([[[0, 0], [0, 1], [1, 0], [1, 1]], np.ones((4, 30))])
    assert_array_equal(forest(**settings).fit(X, [0, 1, 1, 0]).predict_proba(X)[:, 1], [0, 1, 1, 0])


@RULES
def test_identical_rows_with_different_labels(settings):
    fitted = forest(**settings).fit(np.ones((4, 3)), [0, 1, 1, 1])
    assert_allclose(fitted.predict_proba(np.zeros((1, 3))), [[0.25, 0.75]])
    assert not fitted.pair_draws_.any()


def test_one_column_one_row_or_one_class(blobs):
    X, y = blobs
    lone = forest(smoothing=0).fit(X[:, :1], y)
    assert lone.score(X[:, :1], y) == 1
    assert_array_equal(lone.pair_importances_, [[0]])
    assert_array_equal(forest().fit(X[:1], ["only"]).predict(X[:2]), ["only"] * 2)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "unaligned": lambda X: np.frombuffer(b"-" + X.tobytes(), offset=1).reshape(X.shape),
    "masked": np.ma.array,
    "list": np.ndarray.tolist,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("f2", "f4", ">f8", "g", "u1", "i8", "O")
    },
    **{
        form: getattr(sparse, f"{form}_array")
        for form in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "csr_matrix": sparse.csr_matrix,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_array_gives_the_same_forest(rng, form):
    X = rng.poisson(1, (600, 5)).astype(float)
    y = X[:, 0] + X[:, 1] > 2
    other = FORMS[form](X)
    assert_array_equal(forest(3).fit(other, y).apply(other), forest(3).fit(X, y).apply(X))


def test_a_row_of_weight_zero_is_as_if_absent(blobs):
    X, y = blobs
    weights = np.ones(300)
    X[5], weights[5] = 1e6, 0
    weighted = forest(bootstrap=False).fit(X, y, weights)
    without = forest(bootstrap=False).fit(np.delete(X, 5, axis=0), np.delete(y, 5))
    assert_array_equal(weighted.predict_proba(X), without.predict_proba(X))
    assert_array_equal(weighted.pair_importances_, without.pair_importances_)


def test_two_very_heavy_rows(rng):
    X, y = rng.normal(size=(100, 4)), np.arange(100) < 2
    fitted = forest(60, oob_score=True).fit(X, y, np.where(y, 1000, 1))
    assert np.isfinite([*fitted.tree_weights_, *fitted.oob_decision_function_.ravel()]).all()


@RULES
def test_weights_of_any_size(blobs, rng, settings):
    X, y = blobs
    fitted = forest(bootstrap=False, **settings).fit(X, y, 10.0 ** rng.uniform(-200, 200, 300))
    assert np.isfinite(fitted.predict_proba(X)).all()
    assert np.isfinite(fitted.pooled_pair_importances_).all()


@pytest.mark.parametrize("weights", [[-1, 1], [0, 0], [np.nan, 1], [1, 1, 1]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        forest().fit([[0], [1]], [0, 1], weights)
