import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from crf._additive import backfit as fit
from crf._additive.bins import Binned
from crf._additive.terms import Terms
from crf._core import curves
from crf._data.reading import read_table
from crf._data.targets import Target
from crf._encoding.matrix import Encoding
from crf._losses import Loss


def test_backfitting_reaches_the_dense_solution(rng, monkeypatch):
    x, kind = rng.normal(size=500), rng.integers(5, size=500)
    table = read_table(pd.DataFrame({"x": x + kind / 3, "kind": np.array(list("abcde"))[kind]}))
    y, ones = np.float32(np.sin(2 * x) + kind % 2 + rng.normal(size=500)), np.ones(500, "f4")
    encoding = Encoding.without_target(table)
    matrix = encoding.matrix(table)
    binned = Binned.of(encoding, table, matrix, encoding.curve_features())
    terms, codes, folds = binned.terms, binned.codes, np.arange(500, dtype=np.int32) % 4
    monkeypatch.setattr(fit, "_prior_variances", lambda _: np.full((2, 2), 0.1))
    monkeypatch.setattr(fit, "dispersion", lambda *_: np.float32(1))
    monkeypatch.setattr(fit, "_SETTLED", 0)
    found = fit.backfit(terms, codes, Target(y, Loss()), ones, folds, 200)

    # A constant, a line, a random walk along the knots, and a value for each category.
    n = terms.starts[1]
    hats = np.maximum(1 - np.abs(codes[0][:, None] / curves.N_STEPS - np.arange(n)), 0)
    design = np.c_[
        ones, hats @ terms.standard_knots(), hats @ np.tri(n)[:, 1:], np.eye(6)[codes[1]]
    ]
    precisions = np.r_[0, 1, [(n - 1) / 4] * (n - 1), [1] * 6] / 0.1
    for fold in range(4):
        seen = design[folds != fold]
        solution = np.linalg.solve(seen.T @ seen + np.diag(precisions), seen.T @ y[folds != fold])
        assert_allclose(found.scores[0, :, fold] + found.start, design @ solution, atol=2e-3)


@pytest.mark.parametrize("shares", [(0.49, 0.49, 0.02), (0.45, 0.45, 0.04, 0.03, 0.02, 0.01)])
def test_classes_that_step_together_reach_each_categorys_shares(rng, shares):
    """Two large classes compete for every row, which is where steps side by side overshoot."""
    kind = rng.integers(3, size=30_000)
    odds = np.array(shares) * np.exp(np.outer([-1, 0, 1], np.arange(len(shares)) == 0))
    y = (np.log(odds[kind]) + rng.gumbel(size=(30_000, len(shares)))).argmax(axis=1)
    terms = Terms(np.zeros(0, np.int32), np.zeros(0, np.float32), np.array([0, 3]))
    target, ones = Target.of_classes(y.astype(np.int32), len(shares)), np.ones(30_000, "f4")
    found = fit.backfit(terms, kind[None].astype(np.uint16), target, ones, np.full(30_000, -1))
    chances = softmax(found.scores[:, :, 0].T + found.start, axis=1)
    seen = pd.crosstab(kind, y, normalize="index").to_numpy()
    assert_allclose(chances, seen[kind], atol=0.005)  # a standard error of such a share


@given(arrays("f4", st.integers(0, 40), elements=st.integers(-9, 9)), st.integers(0, 600))
def test_counting_edges_is_searching_them(edges, n_values):
    edges, values = np.sort(edges), np.resize(np.arange(-10, 10, 0.5, "f4"), n_values)
    assert_array_equal(curves.count_below(edges, values), np.searchsorted(edges, values))
