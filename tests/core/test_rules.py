"""What each tuning rule of the compiled core is for. Each test fails without its rule."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

from ..helpers import coin, forest, regressor


def over_seeds(measure, n_seeds=3):
    return np.mean([measure(np.random.default_rng(seed)) for seed in range(n_seeds)])


def clusters(rng, n_classes, n_columns, n_rows=4000):
    """Only the first four columns part the classes."""
    X, y = rng.normal(size=(n_rows, n_columns)), rng.integers(n_classes, size=n_rows)
    X[:, :4] += 3 * rng.normal(size=(n_classes, 4))[y]
    return X, y


def test_gains_by_chance_give_noise_little_credit(rng):
    X = rng.normal(size=(1000, 10))
    fitted = regressor(smoothing=3).fit(X, X[:, 0] + rng.normal(size=1000))
    assert fitted.feature_importances_[1:].sum() < 0.2


def test_a_large_table_scores_its_nodes_down_to_a_few_hundred_rows(rng):
    X = rng.normal(size=(32_000, 3))
    fitted = regressor(2, smoothing=1, max_pairs=None).fit(X, X.sum(axis=1))
    assert fitted.pair_draws_[0, 1] / 2 > 32_000 / 256


def test_a_sparse_table_draws_in_three_nodes_and_two_seeds_rank_its_pairs_alike(rng):
    X = sparse.csr_array(1.0 * (rng.random((3000, 400)) < 0.01))
    y = X[:, :10] @ np.resize([3, -3], 10) + rng.normal(0, 0.5, 3000)
    fits = [regressor(30, random_state=seed).fit(X, y) for seed in (0, 1)]
    above = np.triu_indices(400, 1)
    assert np.corrcoef([each.pair_importances_[above] for each in fits])[0, 1] > 0.89
    assert fits[0].pair_draws_.sum() / 2 <= 30 * 3 * 283  # 283 pairs in each


def test_the_first_cut_of_a_pattern_is_near_its_centre():
    def loss(rng):
        X = rng.normal(size=(3000, 20))
        y = X[:, 0] * X[:, 1] > 0
        fitted = forest(40, pair_tables=False, max_depth=3).fit(X[:1000], y[:1000])
        return log_loss(y[1000:], fitted.predict_proba(X[1000:]))

    assert over_seeds(loss) < 0.135


def test_a_screened_pair_that_loses_a_node_may_still_give_its_line():
    def error(rng):
        X = rng.normal(size=(5000, 60))
        truth = np.sin(2 * (X[:, 0] + X[:, 1])) + X[:, 0] + 0.5 * X[:, 2:8].sum(axis=1)
        y = truth + 0.5 * rng.normal(size=5000)
        fitted = regressor(40, pair_tables=False).fit(X[:2000], y[:2000])
        return np.mean((fitted.predict(X[2000:]) - truth[2000:]) ** 2)

    assert over_seeds(error, 8) < 0.256


def test_a_screened_pair_is_not_used_up_by_the_first_levels():
    def lead(rng):
        X = rng.normal(size=(2000, 40))
        y = coin(rng, 1.5 * X[:, 0] * X[:, 1] + 0.4 * (X[:, 2] + X[:, 3]))
        importances = forest(50).fit(X, y).pair_importances_
        usual = np.median(importances)
        return (importances[0, 1] - usual) / (importances[2, 3] - usual)

    assert over_seeds(lead) > 1.35


def test_a_faint_pattern_wins_no_nodes_by_luck():
    def standing(rng):
        """0 for a pair of one faint column and one strong one, and 1 for two strong ones."""
        X = rng.normal(size=(10_000, 8))
        y = 0.3 * X[:, 2:].sum(axis=1) + 0.15 * X[:, 0] * X[:, 1] + rng.normal(size=10_000)
        importances = regressor(30, smoothing=3).fit(X, y).pair_importances_
        mixed, strong = importances[:2, 2:].mean(), importances[2:, 2:][np.triu_indices(6, 1)]
        return (importances[0, 1] - mixed) / (strong.mean() - mixed)

    assert over_seeds(standing) < -0.75


def test_each_of_very_many_classes_is_scored_on_several_rows(rng):
    fitted = forest(5, main_effects=False, smoothing=1).fit(*clusters(rng, 150, 20))
    assert fitted.feature_importances_[:4].sum() > 0.72


def test_a_leaf_lists_no_class_that_it_hardly_moves(rng):
    fitted = forest(5, smoothing=0.1).fit(*clusters(rng, 12, 6))
    assert np.diff(fitted._model.forest.leaves.starts).mean() < 8


@pytest.mark.parametrize(
    ("case", "is_searched"),
    [
        ("step", True),
        ("few_rows", False),
        ("faint_step", False),
        ("slope", False),
        ("clean_classes", True),
        ("noisy_classes", False),
    ],
)
def test_only_a_plain_rule_on_many_rows_is_cut_exactly(rng, case, is_searched):
    X = rng.uniform(-1, 1, (100 if case == "few_rows" else 2000, 2))
    side, noise = X[:, 0] > 0, rng.normal(size=len(X))
    y = {
        "faint_step": side + 1.5 * noise,
        "slope": X[:, 0],
        "clean_classes": side,
        "noisy_classes": side ^ (noise > 1.5),
    }.get(case, side + noise / 10)
    make = forest if y.dtype == bool else regressor
    exact, drawn = (
        make(max_depth=1, smoothing=0, exact_cuts=flag).fit(X, y).apply(X) for flag in (True, False)
    )
    assert np.any(exact != drawn) == is_searched


def test_lines_can_part_two_columns_that_nearly_agree():
    def error(rng):
        X = rng.normal(size=(4000, 1)) + 0.15 * rng.normal(size=(4000, 2))
        y = X[:, 0] > X[:, 1]
        return 1 - forest(smoothing=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])

    assert over_seeds(error) < 0.014
