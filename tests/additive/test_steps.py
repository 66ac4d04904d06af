"""Strengths, steps, slopes and samples, against plain oracles."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency

from crf._additive.backfit import FoldedFit
from crf._additive.bins import Binned
from crf._additive.steps import find_steps
from crf._additive.strengths import marginal_strengths
from crf._core.tables import measure_tables
from crf._data.reading import read_table
from crf._data.targets import Target
from crf._encoding.matrix import Encoding
from crf._losses import Loss
from crf._training.sampling import sample_rows

ONES, FOLDS = np.ones(2000, np.float32), np.arange(2000, dtype=np.int32) % 4


def binned_of(X):
    table = read_table(X)
    encoding = Encoding.without_target(table)
    return Binned.of(encoding, table, encoding.matrix(table), encoding.curve_features())


def test_a_curves_strength_is_n_times_the_r_squared_of_a_parabola(rng):
    X = rng.normal(size=(2000, 3))
    y = (X[:, 0] + X[:, 1] ** 2 + 3 * rng.normal(size=2000)).astype(np.float32)
    matrix = np.c_[X, np.zeros(2000)].astype(np.float32)
    found = marginal_strengths(matrix, np.arange(4), [], Target(y, Loss()), ONES, FOLDS, 1)
    assert not found[:, 3].any()
    for term, values in enumerate(X.clip(-3, 3).T):
        for fold, tolerance in (4, 1e-3), (0, 0.1):  # the contrasts are those of all rows
            x, own = values[fold != FOLDS], y[fold != FOLDS]
            explained = np.var(np.polyval(np.polyfit(x, own, 2), x)) / np.var(own)
            assert_allclose(found[fold, term] + 2, len(x) * explained, tolerance, atol=tolerance)


def test_a_text_columns_strength_is_pearsons_chi_square(rng):
    levels = rng.integers(5, size=2000)
    y = np.where(rng.random(2000) < 0.1, levels % 3, rng.integers(3, size=2000)).astype(np.int32)
    no_numbers, target = (np.zeros((2000, 0), np.float32), np.arange(0)), Target.of_classes(y, 3)
    found = marginal_strengths(*no_numbers, [levels], target, ONES, FOLDS, 1)
    expected = chi2_contingency(pd.crosstab(levels, y))
    assert_allclose(found[-1, 0], expected.statistic - expected.dof, rtol=1e-6)


def steps_of(X, y):
    """The steps of the residuals from a constant."""
    binned, target = binned_of(X), Target((y - y.mean()).astype(np.float32), Loss())
    values, scores = np.zeros((1, binned.terms.starts[-1], 4)), np.zeros((1, 2000, 4), np.float32)
    fit = FoldedFit(values, np.zeros(1), scores, FOLDS, np.zeros(1, np.float32))
    return binned, find_steps(binned, fit, target, ONES, 1).found


def test_a_step_is_the_best_cut_of_the_other_folds(rng):
    X = rng.normal(size=(2000, 2))
    y = (X[:, 0] > 0.3) + 0.5 * X[:, 1] + rng.normal(size=2000)
    binned, found = steps_of(X, y)
    squares = (y - y.mean()) ** 2 / np.var(y)
    for fold in range(5):
        kept, codes = fold != FOLDS, binned.codes[0]

        def chi_square(cut, kept=kept, codes=codes):
            contrast = (codes[kept] <= cut) - np.mean(codes[kept] <= cut)
            variance = contrast**2 @ (1 + squares[kept]) / 2
            return (contrast @ y[kept]) ** 2 / np.var(y) / (variance + 1) - 1

        best = max(np.unique(codes)[:-1], key=chi_square)
        step, slope = (found[(found["fold"] == fold) & (found["term"] == at)][0] for at in (0, 1))
        assert_allclose([step["code"], step["gain"]], [best + 0.5, chi_square(best)], rtol=5e-3)
        assert step["is_sharp"] and not slope["is_sharp"]


def test_noise_and_one_outlier_give_no_step(rng):
    X, y = rng.normal(size=(2000, 5)), rng.normal(size=2000)
    y[X[:, 0].argmax()] = 30
    assert not len(steps_of(X, y)[1])


def test_a_slope_is_measured_as_cells_whose_rows_are_weighted_along_it(rng):
    bins, sizes = rng.integers(9, size=(2, 500), dtype=np.uint16), np.array([9, 9], np.int32)
    x = np.linspace(-1, 1, 9)[bins[1]]
    gradients = x * rng.normal(size=9)[bins[0]] + rng.normal(size=500)
    found = np.zeros((2, 1, 4))
    for out, pair, along in (found[0], [0, 1, 1], np.ones(500)), (found[1], [0, 0, 0], x):
        rows = np.c_[gradients * along, along**2, (gradients * along) ** 2, np.ones(500)]
        measure_tables(bins, sizes, np.array([pair], np.int32), rows.astype(np.float32), out)
    assert found[0, 0, 2] > 0
    assert_allclose(found[0], found[1], rtol=1e-4)


def test_a_sample_keeps_the_rows_that_matter_and_weighs_back_to_the_whole(rng):
    y, scores = rng.normal(size=(2, 100_000)).astype(np.float32)
    y = 10 * y
    scores += y
    scores[:40] -= 15  # a segment that only the residuals show
    rows, factors = sample_rows(Target(y, Loss()), np.ones(100_000, "f4"), scores[None], 3000)
    assert abs(len(rows) - 3000) < 200 and np.isin(np.arange(40), rows).all()
    assert_allclose([factors.sum(), factors @ y[rows] ** 2], [100_000, y @ y], rtol=0.06)

    classes = np.where(np.arange(100_000) < 40, 2, rng.integers(2, size=100_000)).astype(np.int32)
    rows, factors = sample_rows(Target.of_classes(classes, 3), np.ones(100_000, "f4"), None, 3000)
    assert_allclose(np.bincount(classes[rows], factors), np.bincount(classes), rtol=0.08)


def test_flags_of_noise_have_no_strength_among_many_rows(rng):
    n_rows = 200_000
    flags = (rng.random((n_rows, 12)) < np.linspace(0.02, 0.5, 12)).astype("f4") * 1.7
    by_row = np.ones(n_rows, "f4"), np.arange(n_rows, dtype="i4") % 4
    target = Target.of_classes(rng.integers(2, size=n_rows, dtype="i4"), 2)
    assert marginal_strengths(flags, np.arange(12), [], target, *by_row, 1).max() < 15
