"""Each small rule of the fit does what it is there for."""

import numpy as np
import pandas as pd
import pytest

from crf._additive import tables
from crf._training import growth, totals

from ..helpers import forest, regressor


def uses(fitted):
    """How often each encoded feature is in a split."""
    nodes, n_features = fitted._model.forest.trees.nodes, len(fitted._model.encoding.sources)
    return np.bincount(np.r_[nodes["a"], nodes["b"]], minlength=n_features)


def test_a_number_is_split_on_far_oftener_than_its_being_missing(rng):
    X = np.where(rng.random((1000, 4)) < 0.4, np.nan, rng.normal(size=(1000, 4)))
    counts = uses(regressor(smoothing=0, max_pairs=1, max_depth=3).fit(X, rng.normal(size=1000)))
    assert counts[:4].sum() > 3 * counts[4:].sum() > 0


def test_a_common_level_is_split_on_oftener_than_a_rare_one(rng):
    X = pd.DataFrame(rng.choice(list("abcd"), (4000, 4), p=[0.5, 0.44, 0.03, 0.03]))
    fitted = regressor(200, smoothing=0, max_pairs=1, max_depth=1).fit(X, rng.normal(size=4000))
    by_level = uses(fitted)[4:].reshape(4, 4).sum(axis=0)
    assert by_level[:2].sum() > 3 * by_level[2:].sum()


def test_many_rare_levels_get_no_indicators(rng):
    X = pd.DataFrame({"code": np.r_[np.zeros(1000), rng.integers(1, 100, 1000)].astype(int)})
    model = regressor(1, categorical_features=["code"]).fit(X, rng.normal(size=2000))._model
    assert model.encoding.categories[0].n_indicators == 1


def test_an_outlier_leaves_the_end_of_a_curve_as_it_was(rng):
    x = rng.normal(size=3000)
    y, grid = x + rng.normal(size=3000) / 10, np.linspace(1.8, 2.6, 9)
    x[0] = 1e4
    fitted = regressor(1, max_depth=1).fit(x[:, None], y)
    assert np.abs(fitted.predict(grid[:, None]) - grid).max() < 0.1


def test_large_groups_do_not_fade_a_column_that_differs_within_them(rng):
    site, X = np.arange(8000) % 16, rng.normal(size=(8000, 3))
    y = X[:, 0] / 4 + rng.normal(size=16)[site] + rng.normal(size=8000) / 2
    effects = regressor(1).fit(X, y, groups=site)._model.additive
    assert np.ptp(effects.values) > 0.8 * np.ptp(X[:, 0]) / 4 / y.std()


def test_only_a_shortlist_of_tables_is_measured_again(monkeypatch, rng):
    measured, measure = [], tables.measure_tables
    monkeypatch.setattr(
        tables, "measure_tables", lambda *given: (measured.append(len(given[2])), measure(*given))
    )
    X = rng.choice([-1.0, 1.0], (4000, 12))
    regressor(1).fit(X, X.sum(axis=1) ** 2)  # all 66 pairs interact
    assert measured[0] >= 66 and 0 < max(measured[1:]) < 33


def test_validation_trees_are_coarser_than_a_clean_tables_forest(monkeypatch, rng):
    sizes, grow = [], growth.Planter.grow

    def spy(*given):
        trees = grow(*given)
        sizes.append(len(trees.shape.nodes) / len(trees.shape))
        return trees

    monkeypatch.setattr(growth.Planter, "grow", spy)
    X = rng.normal(size=(2400, 4))
    forest(2, smoothing=1).fit(X, np.sin(9 * X).sum(axis=1) > 0)
    assert sizes[0] < sizes[-1] / 2


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_large_tables_total_comes_from_a_sample_to_a_thousandth(rng, monkeypatch, criterion):
    X = rng.normal(size=(200_000, 3))
    y = rng.poisson(np.exp(X[:, 0] / 2 + X[:, 1] * X[:, 2] / 10))
    sizes, scores = [], totals._scores
    monkeypatch.setattr(totals, "_scores", lambda *a: sizes.append(a[1].shape[0]) or scores(*a))
    found = regressor(20, criterion=criterion).fit(X, y).predict(X)
    assert sum(sizes) < len(y) and abs(found.mean() - y.mean()) < 1e-3 * y.std()
