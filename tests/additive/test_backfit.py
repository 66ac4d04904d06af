import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from crf._additive import backfit as fit
from crf._additive.bins import Binned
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
