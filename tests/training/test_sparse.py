"""Wide tables that are nearly all zeros."""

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
    monkeypatch.setattr(plan, "_is_sparse", lambda matrix: False)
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
