"""The forest tunes itself."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from ..helpers import coin, forest, mixed_frame, regressor

pytestmark = pytest.mark.filterwarnings("error")


def noisy(rng, n_rows):
    X = rng.normal(size=(n_rows, 8))
    log_odds = X[:, 0] + np.sin(2 * X[:, 1]) - 1.5
    return X, coin(rng, log_odds), expit(log_odds)


def test_noisy_labels_get_much_smoothing_and_true_probabilities(rng):
    (X, y, _), (X_new, y_new, truth) = noisy(rng, 3000), noisy(rng, 5000)
    tuned, plain = forest(50).fit(X, y), forest(50, smoothing=0).fit(X, y)
    # Beside the main effects the trees weigh little, so one table's luck can pick their shrinkage.
    others = [forest(1).fit(*noisy(rng, 3000)[:2]).smoothing_ for _ in range(4)]
    assert np.median([tuned.smoothing_, *others]) >= 30 and plain.smoothing_ == 0
    assert forest(main_effects=False).fit(X, y).smoothing_ >= 30
    chances = tuned.predict_proba(X_new)[:, 1]
    assert chances.min() > 0 and np.abs(chances - truth).mean() < 0.03
    assert log_loss(y_new, chances) < log_loss(y_new, plain.predict_proba(X_new)) - 0.03


def test_clean_labels_get_little():
    assert forest().fit(*load_digits(return_X_y=True)).smoothing_ <= 3


def test_the_chosen_amount_can_be_fixed(rng):
    X, y, _ = noisy(rng, 1000)
    tuned = forest().fit(X, y)
    fixed = forest(smoothing=tuned.smoothing_).fit(X, y)
    assert fixed.smoothing_ == tuned.smoothing_
    assert_allclose(fixed.predict_proba(X), tuned.predict_proba(X), atol=0.03)


def test_each_addition_has_a_switch(rng):
    X, y, _ = noisy(rng, 2000)
    usual = forest(smoothing=100).fit(X, y)
    assert (
        usual.apply(X).max()
        < forest(smoothing=100, skip_small_nodes=False).fit(X, y).apply(X).max() / 2
    )
    stump = {"n_estimators": 1, "max_depth": 1}
    assert len(np.unique(forest(**stump).fit(X, y).predict_proba(X)[:, 1])) > 1000
    assert len(np.unique(forest(**stump, main_effects=False).fit(X, y).predict_proba(X)[:, 1])) == 2


def test_random_labels_give_the_base_rate(rng):
    X, y = rng.normal(size=(2000, 20)), rng.random(2000) < 0.2
    chances = forest(50).fit(X, y).predict_proba(rng.normal(size=(2000, 20)))[:, 1]
    assert np.abs(chances - y.mean()).mean() < 0.03


@pytest.mark.parametrize("weighted", ["balanced", "balanced_subsample", "by row"])
def test_weights_shift_the_odds_by_their_ratio(rng, weighted):
    (X, y, _), (X_new, _, truth) = noisy(rng, 4000), noisy(rng, 2000)
    ratio = (1 - y.mean()) / y.mean()
    if weighted == "by row":
        fitted = forest(50).fit(X, y, np.where(y, ratio, 1))
    else:
        fitted = forest(50, class_weight=weighted).fit(X, y)
    expected = ratio * truth / (ratio * truth + 1 - truth)
    assert np.abs(fitted.predict_proba(X_new)[:, 1] - expected).mean() < 0.05


@pytest.mark.parametrize(("n_rows", "n_classes"), [(2, 2), (7, 3), (21, 2), (40, 39), (900, 300)])
@pytest.mark.parametrize("smoothing", ["auto", 0.5])
def test_tiny_tables_and_many_classes(rng, n_rows, n_classes, smoothing):
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_classes, 3))[y] + rng.normal(size=(n_rows, 3)) / 1000
    fitted = forest(smoothing=smoothing).fit(X, y)
    assert fitted.score(X, y) == 1
    assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)


def test_a_rare_class_is_learnt(rng):
    X, y = rng.normal(size=(3000, 4)), rng.integers(2, size=3000)
    X[:6, 0], y[:6], y[6] = X[:6, 0] + 12, 2, 3
    assert forest(50).fit(X, y).predict([[12, 0, 0, 0]]) == 2


def test_leaves_stay_sparse_with_many_noisy_classes(rng):
    fitted = forest(2, smoothing=20).fit(rng.normal(size=(2000, 4)), rng.integers(200, size=2000))
    assert np.diff(fitted._model.forest.leaves.starts).max() <= 16


def test_warm_start_on_new_rows_keeps_the_smoothing(rng):
    X, y = mixed_frame(rng, 800)
    fitted = forest(10, warm_start=True).fit(X[:400], y[:400])
    first = pickle.loads(pickle.dumps(fitted))
    fitted.set_params(n_estimators=30).fit(X[400:], y[400:])
    assert fitted.smoothing_ == first.smoothing_
    assert_array_equal(fitted.apply(X)[:, :10], first.apply(X))
    assert fitted.score(*mixed_frame(rng)) > 0.9


def test_screened_pairs_need_no_few_columns_or_classes(rng):
    X = rng.uniform(-1, 1, (4000, 300))
    y = 2 * (X[:, 0] * X[:, 1] > 0) + (X[:, 2] * X[:, 3] > 0)
    assert forest().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.85


def test_validation_trees_keep_as_much_of_a_step_as_the_forests_will(rng):
    """A stump on N rows keeps N / (N + smoothing) of its step, and its weight must undo that."""
    X = rng.integers(2, size=(4000, 1))
    y = X[:, 0] + rng.normal(size=4000) / 10
    fitted = regressor(2, smoothing=4000, main_effects=False).fit(X, y)
    assert_allclose(np.diff(fitted.predict([[0], [1]])), 1, atol=0.03)  # 7 / 6 without the rule
