"""Trees that each take a share of a large table's rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from crf._training import growth, plan

from ..helpers import coin, forest, regressor


@pytest.fixture
def grown(monkeypatch):
    """Thin from 2,000 rows on, and collect each batch's thinning and plain trees."""
    batches, grow = [], growth.Planter.grow

    def spy(self, *arguments):
        batches.append((self.plan.thinning, grow(self, *arguments)))
        return batches[-1][1]

    monkeypatch.setattr(plan, "_FEWEST_IN_A_TREE", 2000)
    monkeypatch.setattr(growth.Planter, "grow", spy)
    return batches


def test_a_rare_class_keeps_its_rows_and_its_share(rng, grown):
    X = rng.normal(size=(12_000, 3))
    y = coin(rng, 2 * X[:, 0] - 6)
    fitted = forest(smoothing=100).fit(X, y)
    thinning, trees = grown[-1]
    assert thinning == 6
    for tree in trees.one_by_one():
        entries, sizes = tree.leaves.entries, np.diff(tree.leaves.starts)
        weights = entries["value"] * np.repeat(tree.leaf_weights, sizes)
        common, rare = np.bincount(entries["output"], weights)
        assert abs(common - np.sum(y == 0)) < thinning
        assert_allclose(rare, y.sum(), rtol=1e-4)
    assert np.abs(fitted.predict_proba(X)[:, 1] - expit(2 * X[:, 0] - 6)).mean() < 0.005


def test_each_tree_takes_other_rows_from_the_whole_range(rng, grown):
    X, y = rng.normal(size=(12_000, 3)), rng.lognormal(size=12_000)
    regressor(100, smoothing=100).fit(X, y)
    means = [
        np.average(tree.leaves.entries["value"], weights=tree.leaf_weights)
        for _, batch in grown[-2:]
        for tree in batch.one_by_one()
    ][-100:]
    # In standard units. A simple random sample of 2,000 would vary by 0.02.
    assert 0 < np.std(means) < 0.01 and abs(np.mean(means)) < 4 * np.std(means) / 10


def test_a_rare_value_keeps_its_effect(rng, grown):
    X = pd.DataFrame({"x": rng.normal(size=12_000), "flag": np.arange(12_000) < 12})
    fitted = regressor(smoothing=100).fit(X, X["x"] + 10 * X["flag"] + rng.normal(size=12_000))
    assert grown[-1][0] > 1
    assert_allclose(fitted.predict(pd.DataFrame({"x": [0.0], "flag": [True]})), 10, atol=1)


def test_the_users_smallest_leaf_holds(rng, grown):
    X = rng.normal(size=(12_000, 3))
    fitted = regressor(5, smoothing=150, min_samples_leaf=20).fit(X, rng.normal(size=12_000))
    thinning, trees = grown[-1]
    assert thinning > 1 and trees.leaf_weights.min() >= 20 * thinning
    assert min(np.bincount(leaves).min() for leaves in fitted.apply(X).T) >= 20


@pytest.mark.parametrize("max_samples", [None, 5, 0.2])
def test_a_tree_that_draws_few_rows_keeps_them_all(rng, grown, max_samples):
    X, weights = rng.normal(size=(12_000, 3)), np.ones(12_000)
    if max_samples is None:
        weights[:5] = 1e12
    regressor(smoothing=100, max_samples=max_samples).fit(X, X[:, 0], weights)
    assert {thinning for thinning, _ in grown} == {1}
