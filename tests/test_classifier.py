"""The scikit-learn contract."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import crf
from crf._core.scorer import kernel_names

from .helpers import forest, mixed_frame, xor_table

EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "random draws differ, as in scikit-learn's"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [forest(10), forest(**crf.PAPER | {"n_estimators": 10})],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_works_inside_scikit_learn_tools(blobs):
    X, y = blobs
    grid = {"compositerandomforestclassifier__max_depth": [1, None]}
    search = GridSearchCV(make_pipeline(StandardScaler(), forest()), grid, cv=3).fit(X, y)
    assert list(search.best_params_.values()) == [None]
    assert CalibratedClassifierCV(forest(), cv=3).fit(X, y).score(X, y) > 0.9
    selected = SelectFromModel(forest(), max_features=4, threshold=0).fit(X, y)
    assert_array_equal(selected.get_support(indices=True), range(4))
    drops = permutation_importance(forest().fit(X, y), X, y, random_state=0).importances_mean
    assert drops[:4].min() > drops[4:].max()
    assert_array_equal(clone(forest()).fit(X, y).apply(X), forest().fit(X, y).apply(X))
    assert "CompositeRandomForest" in forest().fit(X, y)._repr_html_()


def test_learns_digits():
    assert cross_val_score(forest(50), *load_digits(return_X_y=True), cv=3).mean() > 0.94


def test_screened_pairs_let_it_learn_an_interaction(rng):
    X, y = xor_table(rng, 3000, 40)
    on, off = (
        forest(50, interactions=flag, pair_tables=False)
        .fit(X[:1500], y[:1500])
        .score(X[1500:], y[1500:])
        for flag in ("auto", False)
    )
    assert on > max(0.8, off + 0.05)


def results(fitted, X):
    names = "pair_importances_", "pooled_pair_importances_", "pair_draws_", "feature_importances_"
    return [
        fitted.predict_proba(X),
        fitted.tree_weights_,
        *(getattr(fitted, name) for name in names),
    ]


@pytest.mark.parametrize("settings", [{}, {"bootstrap": True}, {"split": "quadrant"}])
@pytest.mark.parametrize("table", [9, 120, 150, "mixed"])  # wide ones: 11 and 14 blocks a node
def test_one_seed_gives_the_same_bits_for_every_kernel_and_n_jobs(
    rng, monkeypatch, settings, table
):
    X, y = mixed_frame(rng) if table == "mixed" else xor_table(rng, 2100, table)
    expected = results(forest(6, **settings).fit(X, y), X)
    for kernel in kernel_names():
        monkeypatch.setenv("CRF_KERNEL", kernel)
        for n_jobs in 2, 5:
            actual = results(forest(6, n_jobs=n_jobs, **settings).fit(X, y), X)
            assert all(map(np.array_equal, actual, expected))


@pytest.mark.parametrize("kernel", kernel_names())
@pytest.mark.parametrize("split", ["line", "quadrant"])
@pytest.mark.parametrize(("n_columns", "n_trees"), [(5, 30), (300, 30), (5, 300)])
def test_probabilities_are_the_leaves_shares_for_any_batch_size(
    rng, monkeypatch, kernel, split, n_columns, n_trees
):
    X, y = rng.normal(size=(400, n_columns)), rng.integers(3, size=400)
    fitted = forest(n_trees, max_depth=5, split=split, smoothing=0).fit(X, y)
    together = [tree[:, None] == tree for tree in fitted.apply(X).T]
    shares = [same @ np.eye(3)[y] / same.sum(axis=1, keepdims=True) for same in together]
    monkeypatch.setenv("CRF_KERNEL", kernel)
    assert_allclose(fitted.predict_proba(X), np.mean(shares, axis=0), atol=1e-6)
    assert_array_equal(fitted.predict_proba(X[:3]), fitted.predict_proba(X)[:3])


def test_an_unknown_kernel_is_refused(blobs, monkeypatch):
    monkeypatch.setenv("CRF_KERNEL", "abacus")
    with pytest.raises(ValueError, match="CRF_KERNEL"):
        forest().fit(*blobs)


def test_warm_start_equals_one_fit(rng):
    X, y = mixed_frame(rng)
    grown = forest(10, warm_start=True, oob_score=True)
    with pytest.warns(UserWarning, match="never out of bag"):
        first = grown.fit(X, y).pair_importances_
    grown = pickle.loads(pickle.dumps(grown)).set_params(n_estimators=40).fit(X, y)
    whole = forest(40, oob_score=True).fit(X, y)
    assert all(map(np.array_equal, results(grown, X), results(whole, X)))
    assert grown.oob_score_ == whole.oob_score_
    assert first.max() <= 10
    with pytest.warns(UserWarning, match="no trees are added"):
        grown.fit(X, y)


@pytest.mark.parametrize(
    "change",
    [
        {"n_estimators": 5},
        {"split": "quadrant"},
        {"standardize": False},
        {"smoothing": 0},
        {"pairs": ([0], [1])},
    ],
)
def test_warm_start_refuses_changes_that_would_mix_forests(blobs, change):
    fitted = forest(warm_start=True).fit(*blobs)
    with pytest.raises(ValueError, match=next(iter(change))):
        fitted.set_params(**{"n_estimators": 30} | change).fit(*blobs)


def test_out_of_bag_score_tracks_held_out_accuracy(rng):
    X, y = xor_table(rng, 3000)
    fitted = forest(60, oob_score=True, interactions=False).fit(X[:1500], y[:1500])
    assert abs(fitted.oob_score_ - fitted.score(X[1500:], y[1500:])) < 0.04
    assert_allclose(fitted.oob_decision_function_.sum(axis=1), 1)
    guesses = fitted.oob_decision_function_.argmax(axis=1)
    fitted.set_params(oob_score=balanced_accuracy_score).fit(X[:1500], y[:1500])
    assert fitted.oob_score_ == balanced_accuracy_score(y[:1500], guesses)
    assert not hasattr(fitted.set_params(oob_score=False).fit(X, y), "oob_score_")


@pytest.mark.parametrize("split", ["line", "quadrant"])
def test_size_limits(blobs, split):
    X, y = blobs
    assert forest(split=split, max_depth=2).fit(X, y).apply(X).max() == 3
    for size in 15, 0.05:
        leaves = forest(split=split, min_samples_leaf=size).fit(X, y).apply(X)
        assert min(np.bincount(tree).min() for tree in leaves.T) == 15
    assert forest(split=split, min_samples_split=1.0).fit(X, y).apply(X).max() == 1
    assert forest(split=split, max_samples=4).fit(X, y).apply(X).max() <= 3


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize(
    ("class_weight", "expected"),
    [(None, 0.1), ("balanced", 0.5), ("balanced_subsample", 0.5), ({1: 27}, 0.75)],
)
def test_class_weights(bootstrap, class_weight, expected):
    X, y = np.zeros((1000, 2)), (np.arange(1000) < 100).astype(int)
    fitted = forest(class_weight=class_weight, bootstrap=bootstrap).fit(X, y)
    assert_allclose(fitted.predict_proba(X[:1])[0, 1], expected, atol=0.02)


def test_two_groups_by_name_or_position(rng):
    X, y = mixed_frame(rng)
    named = forest(pairs=(["count", "colour"], ["member", "size", "count"])).fit(X, y)
    placed = forest(pairs=([3, 0], np.array([2, 1, -1]))).fit(X, y)
    assert_array_equal(named.pair_importances_, placed.pair_importances_)
    assert named.pair_draws_.shape == (2, 3)
    assert np.unravel_index(named.pooled_pair_importances_.argmax(), (2, 3)) == (1, 1)
    assert forest(pairs=([0], [1])).fit(X, y).feature_importances_[2:].sum() == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"n_estimators": 0},
        {"n_estimators": 2.0},
        {"n_estimators": True},
        {"max_pairs": "all"},
        {"max_pairs": 1.5},
        {"split": "oblique"},
        {"standardize": "yes"},
        {"radius_prior": -1},
        {"radius_prior": np.nan},
        {"max_node_samples": 0},
        {"interactions": 2},
        {"smoothing": -1},
        {"smoothing": True},
        {"main_effects": "no"},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.0},
        {"bootstrap": None},
        {"max_samples": 0},
        {"oob_score": "f1"},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"class_weight": {9: 1}},
        {"n_jobs": 0},
        {"random_state": -1},
        {"verbose": -1},
        {"warm_start": 1},
        {"pairs": [0, 1]},
        {"pairs": ([0], [])},
        {"pairs": ([0], [8])},
        {"pairs": ([0, 0], [1])},
        {"pairs": (["a"], [1])},
        {"oob_score": True, "bootstrap": False},
        {"max_samples": 9, "bootstrap": False},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(blobs, settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} "):
        forest(**settings).fit(*blobs)


def test_a_failed_fit_changes_nothing(blobs):
    X, y = blobs
    bad = np.full((300, 3), np.inf)
    fresh, fitted = forest(), forest().fit(X, y)
    before = fitted.predict_proba(X)
    for estimator in fresh, fitted:
        with pytest.raises(ValueError, match="infinity"):
            estimator.fit(bad, y)
    assert_array_equal(fitted.predict_proba(X), before)
    assert not hasattr(fresh, "n_features_in_")
    with pytest.raises(NotFittedError):
        _ = fresh.pair_importances_


def test_verbose_shows_progress_and_changes_nothing(blobs, capsys):
    quiet = forest().fit(*blobs)
    assert capsys.readouterr().err == ""
    assert_array_equal(forest(verbose=1).fit(*blobs).pair_importances_, quiet.pair_importances_)
    assert "10/20 trees" in capsys.readouterr().err
