import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ..helpers import forest, mixed_frame, regressor

GRADES = pd.CategoricalDtype(list("dbeacf"), ordered=True)


@settings(max_examples=30)
@given(
    st.integers(0, 10_000),
    st.sampled_from(["classes", "squared_error", "poisson"]),
    st.sampled_from(["auto", 0]),
    st.sampled_from([15, 300, 1500]),
)
def test_no_row_breaks_a_constraint(seed, kind, smoothing, n_rows):
    rng = np.random.default_rng(seed)
    X, label = mixed_frame(rng, n_rows)
    X["grade"] = pd.Categorical.from_codes(rng.integers(-1, 6, n_rows), dtype=GRADES)
    y = np.sin(3 * X["size"].fillna(0) * X["count"]) + (label == "yes") + X["grade"].cat.codes % 3
    signs = {name: int(rng.choice([-1, 1])) for name in ("size", "count", "grade")}
    options = {"monotonic_cst": signs, "smoothing": smoothing}
    weights = rng.lognormal(size=n_rows) if seed % 2 else None
    if kind == "classes":
        fitted = forest(8, **options).fit(X, y > y.median(), weights)
    else:
        fitted = regressor(8, criterion=kind, **options).fit(X, np.exp(y), weights)
    numbers = np.sort(np.r_[-1e30, 3 * rng.standard_cauchy(40), 1e30])
    for name, sign in signs.items():
        grid = GRADES.categories if name == "grade" else numbers
        rows = X.iloc[np.arange(15).repeat(len(grid))].assign(**{name: np.tile(grid, 15)})
        guess = fitted.predict_proba(rows)[:, 1] if kind == "classes" else fitted.predict(rows)
        assert np.all(sign * np.diff(guess.reshape(15, -1)) >= 0)


def test_a_true_constraint_costs_little(rng):
    X = rng.uniform(size=(3000, 3))
    y = X[:, 0] * X[:, 1] - X[:, 2] + rng.normal(size=3000) / 20
    assert regressor(monotonic_cst=[1, 1, -1]).fit(X[:1500], y[:1500]).score(X, y) > 0.95


@pytest.mark.parametrize(
    ("options", "n_classes", "cause"),
    [
        ({"monotonic_cst": {"colour": 1}}, 2, "'colour', whose categories have no order"),
        ({"monotonic_cst": {"size": 1}}, 3, "3 classes"),
        ({"monotonic_cst": {"size": 1}, "split": "quadrant"}, 2, "split='line'"),
        ({"monotonic_cst": {"sise": 1}}, 2, "'sise'"),
        ({"monotonic_cst": [0, 2, 0, 0]}, 2, "-1, 0 or 1"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused(rng, options, n_classes, cause):
    with pytest.raises(ValueError, match=cause):
        forest(**options).fit(mixed_frame(rng)[0], np.arange(400) % n_classes)
