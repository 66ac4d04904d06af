"""The quick lines of small nodes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

from crf._data.table import Table
from crf._training import plan

from ..helpers import coin, forest, regressor
from .test_paper import row_counts, walk


@pytest.mark.parametrize("of_classes", [False, True])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_a_quick_line_is_the_least_squares_fit_near_the_mean(rng, of_classes, bootstrap):
    X = rng.normal(size=(1600, 4)) @ rng.normal(size=(4, 4))
    y = coin(rng, X[:, 0]) if of_classes else X[:, 0] + rng.normal(size=1600)
    make = forest if of_classes else regressor
    fitted = make(1, smoothing=1, bootstrap=bootstrap, pairs=([0, 1], [2, 3])).fit(X, y)
    matrix = fitted._model.encoding.matrix(Table(X)).astype(float)
    counts, n_checked = row_counts(fitted, y, 0), 0
    for rows, pair, _, node in walk(fitted, X, 0, np.flatnonzero(counts)):
        if not 8 <= counts[rows].sum() < 100 or len(rows) < 5:
            continue
        assert pair[0] < 2 <= pair[1]
        plane = matrix[rows][:, [node["a"], node["b"]]]
        moments = np.cov(np.c_[plane, y[rows]].T, fweights=counts[rows], bias=True)
        slopes = np.linalg.solve(moments[:2, :2] * [[1, 0.95], [0.95, 1]], moments[:2, 2])
        normal = np.array([node["normal_a"], node["normal_b"]], float)
        cosine = normal @ slopes / np.linalg.norm(normal) / np.linalg.norm(slopes)
        assert_allclose(abs(cosine), 1, atol=1e-4)  # a stored normal has 8 bits
        centre = np.average(plane, axis=0, weights=counts[rows])
        offset = normal @ (centre - [node["point_a"], node["point_b"]])
        assert abs(offset) <= 1.02 * np.sqrt(normal @ moments[:2, :2] @ normal)
        n_checked += 1
    assert n_checked > 50


def test_small_nodes_leave_no_draws_unless_all_nodes_are_wanted(rng):
    X, y = make_friedman1(1000, 5, random_state=0)
    for skips in True, False:
        fitted = regressor(5, smoothing=1, skip_small_nodes=skips, max_pairs=None).fit(X, y)
        share = fitted.pair_draws_[0, 1] / len(fitted._model.forest.trees.nodes)
        assert share < 0.3 if skips else share == 1


def test_quick_lines_fit_an_interaction_about_as_well_as_scored_ones(monkeypatch):
    (X, y), new = (make_friedman1(1500, 12, noise=1, random_state=seed) for seed in (0, 1))
    quick = regressor(100, pair_tables=False).fit(X, y).score(*new)
    monkeypatch.setattr(plan, "_QUICK_SHARE", 0)
    assert quick > regressor(100, pair_tables=False).fit(X, y).score(*new) - 0.003
