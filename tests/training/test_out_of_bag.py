"""Out-of-bag scores are honest: on random labels they show no skill."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from ..helpers import forest


def test_heavy_rows_are_out_of_bag_too(rng):
    X, y = rng.normal(size=(2000, 5)), rng.random(2000) < 0.02
    fitted = forest(100, class_weight="balanced", oob_score=balanced_accuracy_score).fit(X, y)
    assert np.isfinite(fitted.oob_decision_function_).all()
    assert abs(fitted.oob_score_ - 0.5) < 0.12


@pytest.mark.parametrize("change", ["saw every row", "other order", "other size", "more rows"])
def test_warm_start_lets_no_tree_vote_on_a_row_that_it_saw(rng, change):
    X = pd.DataFrame(rng.normal(size=(1200, 3))).add_prefix("x")
    X["code"], y = [f"c{k}" for k in rng.integers(300, size=1200)], rng.integers(2, size=1200)
    first = slice(900 if change == "more rows" else None)
    fitted = forest(60, warm_start=True, bootstrap="auto" if change == "saw every row" else True)
    fitted.fit(X[first], y[first])
    rows = rng.permutation(1200) if change == "other order" else np.arange(1200)
    size = 0.5 if change == "other size" else None
    fitted.set_params(n_estimators=100, oob_score=True, max_samples=size).fit(X.iloc[rows], y[rows])
    assert abs(fitted.oob_score_ - 0.5) < 0.06
