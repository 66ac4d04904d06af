import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from crf.inspection import explain

from ..helpers import coin, forest, regressor


@pytest.mark.parametrize("make", [forest, regressor])
def test_a_table_finds_a_fine_pair_and_is_explained_exactly(rng, make):
    X = np.column_stack([rng.integers(12, size=16_000), rng.integers(61, size=16_000)])
    signal, X = rng.normal(size=(12, 61))[tuple(X.T)], np.c_[X, rng.normal(size=(16_000, 3))]
    y = coin(rng, 2 * signal) if make is forest else signal + rng.normal(size=16_000)
    fits = [make(pair_tables=flag).fit(X[:12_000], y[:12_000]) for flag in (True, False)]
    on, off = (each.score(X[12_000:], y[12_000:]) for each in fits)
    least = 0.74
    if make is regressor:  # a point below each cell's posterior mean, which is the best there is
        cells = (61 * X[:, 0] + X[:, 1]).astype(int)
        best = np.bincount(cells[:12_000], y[:12_000]) / (np.bincount(cells[:12_000]) + 1)
        least = r2_score(y[12_000:], best[cells[12_000:]]) - 0.01
    assert on > max(off + 0.01, least)

    def output(rows):
        if make is regressor:
            return fits[0].predict(rows)
        return np.diff(fits[0].predict_log_proba(rows))[:, 0]

    # A background that differs in two columns alone leaves a game of two players.
    row, other = X[0], np.r_[(X[0, :2] + 3) % 12, X[0, 2:]]
    both, first, second, neither = output([row, [row[0], *other[1:]], [other[0], *row[1:]], other])
    found = explain(fits[0], [row], [other], pairs=True)
    last = (..., 1) if make is forest else ...
    together = both - first - second + neither
    assert_allclose(found.values[last][0, 0], first - neither + together / 2, atol=1e-5)
    assert_allclose(found.interaction_values(0)[last][0, 1], together / 2, atol=1e-5)


def test_noise_gets_no_table(rng):
    X = rng.normal(size=(3000, 10))
    assert not regressor(1).fit(X, X[:, 0] + rng.normal(size=3000))._model.additive.tables


def test_each_of_several_fine_pairs_gets_its_table(rng):
    X = rng.integers(12, size=(12_000, 6))
    signal = sum(rng.normal(size=(12, 12))[X[:, k], X[:, k + 1]] for k in (0, 2, 4))
    fitted = regressor().fit(X[:9000], signal[:9000] + rng.normal(size=9000))
    # A cell's mean of 62 rows, with the variance 3 about it, errs by 0.05; three make 0.15.
    assert np.mean((fitted.predict(X) - signal)[9000:] ** 2) < 0.2
