import numpy as np
import pytest
from numpy.testing import assert_array_equal

from crf._core.pooling import PairChunk
from crf._encoding.pairs import PairSpace
from crf._importance.pooling import TwoWayFit
from crf.dropout import dropout_mask
from crf.inspection import rank_pairs

from ..helpers import coin, forest


def layer(rng, n_units, y):
    """ReLU units: the first half follow the class, more or less, and the rest are noise."""
    means = rng.normal(size=(y.max() + 1, n_units)) * (np.arange(n_units) < n_units // 2)
    return np.maximum(means[y] + rng.normal(size=(len(y), n_units)), 0)


def test_pooled_importances_repeat_and_find_the_informative_units(rng):
    y = rng.integers(10, size=1500)
    inputs, outputs = layer(rng, 120, y), layer(rng, 100, y)
    first, second = (
        forest(20, pairs=(range(120), range(120, 220)), random_state=seed)
        .fit(np.hstack([inputs, outputs]), y)
        .pooled_pair_importances_
        for seed in range(2)
    )
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.9
    mask = dropout_mask(first)
    assert mask[60:, 50:].mean() < 0.05
    assert mask[:60, :50].mean() > 0.95


@pytest.mark.parametrize(("n_columns", "worst_rank"), [(20, 5), (100, 10)])
def test_a_pair_that_matters_only_jointly_ranks_high(rng, n_columns, worst_rank):
    X = rng.normal(size=(2000, n_columns))
    X[:, 1] = 0.9 * X[:, 0] + np.sqrt(1 - 0.81) * X[:, 1]
    y = coin(rng, 2 * (X[:, 0] - X[:, 1]) / np.sqrt(0.2) + 1.4 * (X[:, 2] + X[:, 3]))
    ranking = rank_pairs(forest(100).fit(X, y), top=worst_rank)
    assert ["x0", "x1"] in ranking.iloc[:, :2].to_numpy().tolist()


@pytest.mark.parametrize("settings", [{}, {"standardize": False, "split": "quadrant"}])
def test_a_constant_column_lifts_no_pair(rng, settings):
    y = rng.integers(2, size=1000)
    X = np.hstack([rng.normal(size=(1000, 4)) + y[:, None], np.ones((1000, 2))])
    pooled = forest(100, **settings).fit(X, y).pooled_pair_importances_
    for column in range(4):
        assert np.delete(pooled[column, :4], column).min() > pooled[column, 4:].max()


def test_pairs_that_were_never_drawn_get_no_bonus(rng):
    y = rng.integers(2, size=200)
    fitted = forest(8).fit(layer(rng, 300, y), y)
    upper = np.triu_indices(300, 1)
    pooled, never = fitted.pooled_pair_importances_[upper], fitted.pair_draws_[upper] == 0
    assert 0.2 < never.mean() < 0.9
    assert abs(pooled[never].mean() - pooled[~never].mean()) < 0.1 * pooled.std()


def test_neither_binary_nor_continuous_noise_leads():
    binary = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.hstack([rng.integers(2, size=(300, 8)), rng.normal(size=(300, 8))])
        top = rank_pairs(forest(30).fit(X, rng.integers(2, size=300)), top=10)
        binary += [int(name[1:]) < 8 for name in top.iloc[:, :2].to_numpy().ravel()]
    assert 0.35 < np.mean(binary) < 0.65


def test_logs_and_sums_give_the_same_bits(rng, monkeypatch):
    X, y = rng.normal(size=(60, 200)), rng.integers(3, size=60)
    logged = forest(5, bootstrap=True).fit(X, y)
    monkeypatch.setattr("crf._training.growth.BYTES_PER_PAIR", 0)
    monkeypatch.setattr("crf._importance.tally._CHUNK_PAIRS", 1001)
    summed = forest(5, bootstrap=True).fit(X, y)
    assert logged._model.forest.tally.logs and not summed._model.forest.tally.logs
    for name in "pair_importances_", "pooled_pair_importances_", "pair_draws_":
        assert_array_equal(getattr(logged, name), getattr(summed, name))


def test_a_columns_effect_is_cleared_of_its_luck_in_partners(rng):
    n_columns, unit = 200, 2.0**-20
    space = PairSpace(n_columns, n_columns, True, np.arange(n_columns, dtype=np.int32))
    drawn = rng.choice(space.n_pairs, 2000, replace=False)
    design = sum(np.eye(n_columns)[slots] for slots in space.slots(drawn))
    values = design @ rng.normal(size=n_columns) + rng.normal(size=2000) / 10
    weights = rng.uniform(5, 15, 2000)
    sums = np.zeros((space.n_pairs, 3), np.int64)
    sums[drawn] = weights[:, None] * values[:, None] ** np.arange(3) / unit
    fit = TwoWayFit.of(lambda: [PairChunk(space, 0, sums, unit)], n_columns)

    roots = np.sqrt(weights)
    exact = np.linalg.lstsq(design * roots[:, None], values * roots)[0]
    # The mean effect of 20 partners has a deviation of 20 ** -0.5. Taking it out leaves the luck
    # of the partners' own partners, which is about sqrt(2) / 20.
    assert np.std(fit.effects - exact) < 20**-0.5 / 2
