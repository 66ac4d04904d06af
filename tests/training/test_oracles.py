"""The losses, the backfitter and the calibration, against plain solutions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from crf._core import curves
from crf._data.reading import read_table
from crf._data.targets import Target
from crf._encoding.matrix import Encoding
from crf._losses import Binomial, Loss, Multinomial, Poisson
from crf._main_effects import fit
from crf._main_effects.terms import Terms
from crf._training.calibration import USUAL_WEIGHTS, Calibration

from ..helpers import coin


@pytest.mark.parametrize("loss", [Loss(), Poisson(), Binomial(2), Multinomial(3)], ids=repr)
def test_derivatives_are_those_of_the_loss(rng, loss):
    y, scores = rng.integers(loss.n_classes or 5, size=6), rng.normal(size=(loss.n_scores, 6))

    def at(flat):
        return flat.reshape(scores.shape)

    slopes = approx_fprime(scores.ravel(), lambda flat: loss.losses(y, at(flat)).sum())
    second = approx_fprime(scores.ravel(), lambda flat: loss.derivatives(y, at(flat))[0].ravel())
    assert_allclose(loss.derivatives(y, scores), [at(slopes), at(np.diag(second))], atol=1e-5)
    start = loss.baseline(y, np.ones(6))[:, None] + np.zeros(6)
    assert_allclose(loss.derivatives(y, start)[0].sum(axis=1), 0, atol=1e-9)


def test_backfitting_reaches_the_dense_solution(rng, monkeypatch):
    x, kind = rng.normal(size=500), rng.integers(5, size=500)
    table = read_table(pd.DataFrame({"x": x + kind / 3, "kind": np.array(list("abcde"))[kind]}))
    y, ones = np.float32(np.sin(2 * x) + kind % 2 + rng.normal(size=500)), np.ones(500, "f4")
    encoding = Encoding.without_target(table)
    matrix = encoding.matrix(table)
    terms, folds = Terms.learn(encoding, matrix), np.arange(500, dtype=np.int32) % 4
    codes = terms.codes(encoding, table, matrix)
    monkeypatch.setattr(fit, "_prior_variances", lambda _: np.full((2, 2), 0.1))
    monkeypatch.setattr(fit, "dispersion", lambda *_: np.float32(1))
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


def test_the_calibration_finds_what_scipy_finds(rng):
    signal = rng.normal(size=3000)
    y, features = coin(rng, 2 * signal), np.zeros((4, 3, 1, 3000), np.float32)
    features[0, 1:, 0] = signal + rng.normal(size=(2, 3000))
    features[0, 0], features[1], features[3] = features[0, 1:].mean(0), rng.normal(size=3000), 1

    def objective(at):
        scores = np.einsum("f,fsn->sn", at, features[:, :, 0])
        whole, *halves = np.logaddexp(0, np.where(y, -scores, scores)).sum(axis=1)
        return whole * (whole / np.mean(halves)) ** 0.9 + np.sum((at - USUAL_WEIGHTS) ** 2)

    best = minimize(objective, USUAL_WEIGHTS, bounds=[(0, None)] * 2 + [(None, None)] * 2)
    calibration = Calibration(
        features, np.zeros(1, "f4"), Target.of_classes(y, 2), np.ones(3000, "f4")
    )
    loss, weights = calibration.fit(USUAL_WEIGHTS)
    assert_allclose(loss, best.fun, atol=0.3)
    assert_allclose(weights, best.x, atol=0.04)
