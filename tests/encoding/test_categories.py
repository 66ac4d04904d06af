"""Text columns are as good as numbers."""

import numpy as np
import pandas as pd
import pytest

from ..helpers import forest


def table(rng, n_rows, n_levels, n_noise=3):
    codes = rng.integers(n_levels, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 1 + n_noise))).add_prefix("x")
    return X.assign(code=[f"c{code}" for code in codes]), codes


def held_out_score(X, y, **settings):
    half = len(y) // 2
    return forest(50, **settings).fit(X[:half], y[:half]).score(X[half:], y[half:])


@pytest.mark.parametrize("n_classes", [60, 250])
def test_a_text_column_decides_among_many_classes(rng, n_classes):
    X, codes = table(rng, 40 * n_classes, n_classes)
    assert held_out_score(X, codes) > 0.995


@pytest.mark.parametrize(("n_levels", "n_noise"), [(6, 3), (40, 0), (40, 20), (150, 3)])
def test_an_effect_that_flips_between_levels(rng, n_levels, n_noise):
    X, codes = table(rng, max(3000, 60 * n_levels), n_levels, n_noise)
    assert held_out_score(X, (X["x0"] > 0) ^ (codes % 2 == 0)) > 0.95


def test_two_text_columns_that_matter_only_together(rng):
    (X, first), (other, second) = table(rng, 6000, 20), table(rng, 6000, 16)
    assert held_out_score(X.assign(other=other["code"]), (first + second) % 2) > 0.95


def test_rates_follow_the_weights(rng):
    X, codes = table(rng, 3000, 60)
    wrong = rng.random(3000) < 0.5
    fitted = forest(50).fit(X, codes % 2 ^ wrong, np.where(wrong, 1e-4, 1))
    X, codes = table(rng, 1000, 60)
    assert fitted.score(X, codes % 2) == 1
