"""Wide tables that are nearly all zeros."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from crf._core.scorer import kernel_names
from crf._data.equal_rows import row_hashes
from crf._data.reading import Opened
from crf._data.table import Table
from crf._encoding.matrix import Encoding
from crf._training import plan
from crf.inspection import rank_pairs

from ..helpers import forest, regressor


@pytest.fixture
def words(rng):
    """Only the first 10 of 400 rare columns matter."""
    X = sparse.random(2000, 400, density=0.02, format="csr", random_state=0)
    return X, X[:, :10] @ np.resize([3, -3], 10) + rng.normal(0, 0.2, 2000)


def test_the_stored_cells_alone_give_the_encoding_of_the_dense_table(rng):
    shares = np.geomspace(0.001, 1, 40)
    X = rng.normal(3, 2, size=(900, 40)).round() * (rng.random((900, 40)) < shares)
    X[rng.random(X.shape) < 0.002] = np.nan
    cells = sparse.csr_array(X)
    # Each cell as two halves, which SciPy adds up.
    halves = np.repeat(cells.data / 2, 2), np.repeat(cells.indices, 2), 2 * cells.indptr
    dense, stored = Table(X), Opened(sparse.csr_array(halves, X.shape)).read_first(None)
    encoding = Encoding.without_target(dense)
    assert_allclose(Encoding.without_target(stored).scales, encoding.scales, rtol=1e-12)
    assert_array_equal(encoding.matrix(stored), encoding.matrix(dense))
    assert_array_equal(row_hashes(stored), row_hashes(dense))


def test_cells_that_came_to_share_a_place_are_added_up_in_a_copy(words):
    X, y = words
    fitted = regressor(2).fit(X, y)
    X.indices //= 2  # SciPy still takes each cell to be stored once
    n_stored = X.nnz
    assert_array_equal(fitted.predict(X), fitted.predict(X.toarray()))
    assert X.nnz == n_stored


@pytest.mark.parametrize("with_gaps", [False, True])
def test_stored_cells_are_scored_as_the_dense_matrix_is(words, rng, monkeypatch, with_gaps):
    """Gaps turn runs of pairs into single ones. The first columns are too full to be laid out."""
    X, y = words[0].toarray(), words[1]
    X[:, :2] = rng.normal(size=(len(X), 2))
    X[:9, 7] = np.nan if with_gaps else 0
    y = y + np.sign(X[:, 0] * X[:, 1])
    model = regressor(20, max_depth=2, max_node_samples=None, smoothing=1.0, interactions=True)
    monkeypatch.setattr(plan, "_QUICK_SHARE", 1e-12)  # so that every node is scored
    from_cells = clone(model).fit(X, y)
    monkeypatch.setattr(plan, "is_mostly_zeros", lambda matrix: False)
    assert_array_equal(model.fit(X, y).apply(X), from_cells.apply(X))
    assert_array_equal(model.pooled_pair_importances_, from_cells.pooled_pair_importances_)


def test_held_out_rows_give_the_same_forest_in_blocks_of_any_size(words, monkeypatch):
    expected = regressor(2).fit(*words).predict(words[0])
    for n_cells in 1, 2**40:
        monkeypatch.setattr("crf._training.leaves._CACHED_CELLS", n_cells)
        assert_array_equal(regressor(2).fit(*words).predict(words[0]), expected)


def test_a_stored_infinity_is_refused_by_its_column(words):
    X = words[0].tolil()
    X[1500, 123] = np.inf
    with pytest.raises(ValueError, match="'x123' holds infinity"):
        regressor(1).fit(X.tocsr(), words[1])


def test_every_form_kernel_and_thread_count_gives_the_same_bits(words, monkeypatch):
    X, y = words
    expected = regressor(4).fit(X.toarray(), y)
    for kernel in kernel_names():
        monkeypatch.setenv("CRF_KERNEL", kernel)
        fitted = regressor(4, n_jobs=2).fit(X, y)
        assert_array_equal(fitted.predict(X), expected.predict(X.toarray()))
        assert_array_equal(fitted.pair_importances_, expected.pair_importances_)


def test_leaves_hold_the_means_of_the_rows_that_reach_them(words):
    X, y = words
    fitted = regressor(1, smoothing=1e-9, main_effects=False).fit(X, y)
    leaves = fitted.apply(X)[:, 0]
    means = (np.bincount(leaves, y) / np.bincount(leaves))[leaves]
    values = fitted._model.forest.leaves.entries["value"][leaves]
    assert len(set(leaves)) > 100 and np.corrcoef(means, values)[0, 1] > 1 - 1e-6
    assert fitted.pair_draws_.sum() <= 2 * 3 * 282  # three nodes drew, and the matrix is symmetric


def test_the_trees_find_the_few_columns_that_matter(words):
    X, y = words[0], words[1] > 0.5
    ours, peer = (
        model.fit(X[:1500], y[:1500])
        for model in (forest(50, main_effects=False), RandomForestClassifier(50, random_state=0))
    )
    areas = [roc_auc_score(y[1500:], each.predict_proba(X[1500:])[:, 1]) for each in (ours, peer)]
    assert areas[0] > areas[1] - 0.02
    for by_column in ours.feature_importances_, ours.pair_importances_.mean(axis=0):
        assert set(np.argsort(-by_column)[:5]) == {0, 2, 4, 6, 8}


@pytest.mark.parametrize("make", [forest, regressor])
def test_hashed_text_fits_predicts_and_stores_as_without_its_empty_columns(words, rng, make):
    X, y = words[0], words[1] > 0.5 if make is forest else words[1]
    places = np.sort(rng.choice(2**20, X.shape[1], replace=False))
    hashed = sparse.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], 2**20))
    plain, wide = (make(5).fit(table, y) for table in (X, hashed))
    stored = pickle.dumps(wide)
    assert len(stored) < 1.02 * len(pickle.dumps(plain))
    assert_array_equal(pickle.loads(stored).predict(hashed), plain.predict(X))
    assert_array_equal(wide.feature_importances_[places], plain.feature_importances_)
    best, expected = (rank_pairs(each, top=1).iloc[0] for each in (wide, plain))
    assert best["feature_a"] == f"x{places[int(expected['feature_a'][1:])]}"


def test_an_empty_column_has_the_least_importance_and_is_ignored_later(rng):
    X = rng.normal(size=(300, 5))
    y, with_empty = X[:, 0] * X[:, 1] > 0, np.insert(X, 2, 0, axis=1)
    plain, fitted = forest().fit(X, y), forest(warm_start=True).fit(with_empty, y)
    found, others = fitted.pair_importances_, [0, 1, 3, 4, 5]
    assert_array_equal(found[np.ix_(others, others)], plain.pair_importances_)
    assert found[2, others].max() <= plain.pair_importances_[np.triu_indices(5, 1)].min()
    with_empty[:, 2] = 7
    assert_array_equal(fitted.predict_proba(with_empty), plain.predict_proba(X))
    assert not fitted.set_params(n_estimators=40).fit(with_empty, y).feature_importances_[2]


@pytest.mark.parametrize("settings", [{}, {"oob_score": True}, {"smoothing": 0, "max_depth": 3}])
def test_memory_follows_the_stored_cells(rng, monkeypatch, settings):
    """The budgets of main effects and dense copies are cut, so that a modest table is vast."""
    monkeypatch.setattr("crf._training.additive._BUDGET", 2**19)
    monkeypatch.setattr("crf._data.table._DENSE_CELLS", 2**24)
    X = sparse.random_array((5000, 10_000), density=0.001, format="csr", random_state=rng)
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # few trees for a bag
            regressor(2, **settings).fit(X, X @ rng.normal(size=10_000)).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 5000 * 10_000 / 3  # a third of one dense copy
