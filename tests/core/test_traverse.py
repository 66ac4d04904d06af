"""Prediction against a plain walk. Rows go in masks, in lists or alone, by their number."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from crf._core.scorer import kernel_names
from crf._data.table import Table

from ..helpers import regressor
from .test_paper import walk


@pytest.mark.parametrize("kernel", kernel_names())
@pytest.mark.parametrize("n_rows", [1, 31, 33, 255, 1001])
def test_any_number_of_rows_reaches_the_leaves_of_a_plain_walk(rng, monkeypatch, kernel, n_rows):
    monkeypatch.setenv("CRF_KERNEL", kernel)
    X = rng.lognormal(0, 2, size=(1001, 5)) * (rng.random((1001, 5)) < 0.5)  # lopsided splits
    fitted = regressor(12, smoothing=0).fit(X, np.log1p(X[:, 0]) + rng.normal(size=1001))
    model, expected = fitted._model, np.zeros(len(X))
    matrix = model.encoding.matrix(Table(X))
    for number in range(12):
        values, reached = model.forest.tree(number)[1].entries["value"], np.empty(len(X), int)
        for rows, _, _, node in walk(fitted, X, number, np.arange(len(X))):
            a, b = (matrix[rows, node[end]] - node[f"point_{end}"] for end in "ab")
            is_right = node["normal_a"] * a + node["normal_b"] * b > 0
            reached[rows] = ~np.where(is_right, node["right"], node["left"])
        assert_array_equal(fitted.apply(X[:n_rows])[:, number], reached[:n_rows])
        expected += values[reached]
    assert_allclose(model.scores(Table(X[:n_rows]))[:, 0], expected[:n_rows] / 12, rtol=1e-12)
