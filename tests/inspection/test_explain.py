import pickle
from dataclasses import replace
from itertools import combinations
from math import factorial
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from crf._core.scorer import kernel_names
from crf._core.shapley import node_depths
from crf.inspection import explain

from ..fixtures.make import forest_table
from ..helpers import FIXTURES, forest, mixed_frame, regressor, run_python, xor_table


def outputs(fitted, X, scale):
    """The model's output by its public methods. Log-odds are taken about their mean."""
    if scale == "prediction":
        return fitted.predict(X)[:, None]
    return (
        fitted.predict_proba(X)
        if scale == "probability"
        else centred(fitted.predict_log_proba(X), scale)
    )


def centred(values, scale):
    return values - values.mean(axis=-1, keepdims=True) * (scale == "log-odds")


def enumerate_coalitions(fitted, row, background, scale):
    """Shapley values and interaction values by their definitions."""
    n = background.shape[1]
    sets = [frozenset(some) for size in range(n + 1) for some in combinations(range(n), size)]
    mixed = pd.concat(
        background.assign(**{row.index[c]: row.iloc[c] for c in some}) for some in sets
    )
    worth = dict(
        zip(
            sets,
            outputs(fitted, mixed, scale).reshape(len(sets), len(background), -1).mean(axis=1),
            strict=True,
        )
    )
    values = np.zeros((n, len(worth[sets[0]])))
    pairs = np.zeros((n, *values.shape))
    for some in sets:
        rest = set(range(n)) - some
        for i in rest:
            weight = factorial(len(some)) * factorial(len(rest) - 1) / factorial(n)
            values[i] += weight * (worth[some | {i}] - worth[some])
            for j in rest - {i}:
                weight = factorial(len(some)) * factorial(len(rest) - 2) / factorial(n - 1) / 2
                pairs[i, j] += weight * (
                    worth[some | {i, j}] - worth[some | {i}] - worth[some | {j}] + worth[some]
                )
    pairs[range(n), range(n)] = values - pairs.sum(axis=1)
    return values, pairs


@pytest.mark.filterwarnings("ignore:Column 'colour' has unseen")
@given(
    st.integers(0, 999),
    st.sampled_from([0, 2, 3, 5]),
    st.sampled_from([{}, {"smoothing": 0}, {"split": "quadrant"}, {"pairs": ([0, 1], [0, 1, 4])}]),
    st.sampled_from([1, 7, 70, 140]),
)
def test_values_equal_the_enumeration(seed, n_classes, settings, n_background):
    rng = np.random.default_rng(seed)
    X, _ = mixed_frame(rng, 150)
    X["other"] = rng.normal(size=150)
    X.loc[rng.random(150) < 0.1, "colour"] = None
    y = (
        X["other"] * (X["count"] - 4)
        + X["size"].fillna(2)
        + 2 * (X["colour"] == "red")
        + rng.normal(size=150)
    )
    if n_classes:
        y = pd.qcut(y, n_classes, labels=False)
    fitted = (forest if n_classes else regressor)(3, random_state=seed, **settings).fit(X, y)
    background = X[-n_background:]
    if scale := fitted._model.target_scale:  # the values add up to the prediction before its clip
        fitted._model.target_scale = replace(scale, low=-np.inf, high=np.inf)
    found = explain(fitted, X[:2], background, pairs=True)
    scale = found.output
    values, pairs = enumerate_coalitions(fitted, X.iloc[1], background, scale)
    assert_allclose(centred(found.values[1].reshape(values.shape), scale), values, atol=1e-5)
    assert_allclose(
        centred(found.interaction_values(1).reshape(pairs.shape), scale), pairs, atol=1e-5
    )
    totals = (found.values.sum(axis=1) + found.base_values).reshape(2, -1)
    assert_allclose(centred(totals, scale), outputs(fitted, X[:2], scale), atol=1e-5)


@pytest.mark.parametrize(("n_columns", "n_classes"), [(50, 20), (200, 2)])
def test_values_add_up_in_deep_trees_of_many_columns(n_columns, n_classes):
    """Each row has a column of its own, so that trees peel off a row or two at a time."""
    X, y = np.eye(n_columns), np.arange(n_columns) % n_classes
    fitted = forest(2, smoothing=0).fit(X, y)
    found = explain(fitted, X)
    assert_allclose(
        found.values.sum(axis=1) + found.base_values, fitted.predict_proba(X), atol=1e-6
    )


def depth(fitted):
    trees = fitted._model.forest.trees
    return node_depths(trees.nodes, trees.node_start)[0]


@pytest.mark.parametrize("settings", [{}, {"split": "quadrant"}])
def test_values_equal_the_enumeration_at_any_depth(rng, settings):
    n = 1500
    fitted = forest(1, smoothing=0, **settings).fit(sparse.eye_array(n), np.arange(n) % 30)
    assert depth(fitted) > 500
    # Rows differ only in the columns of some nodes far down. The other columns can have no share.
    nodes = fitted._model.forest.trees.nodes[[-600, -300, -299, -2]]
    used = np.unique(fitted._model.encoding.sources[[nodes["a"], nodes["b"]]])
    few = pd.DataFrame(rng.choice([0, 0, 0, 0.4, 1, -1], (8, len(used)))).add_prefix("x")

    def widen(rows):
        X = np.zeros((len(rows), n))
        X[:, used] = rows
        return X

    narrowed = SimpleNamespace(predict_proba=lambda rows: fitted.predict_proba(widen(rows)))
    for row in range(3):
        found = explain(fitted, widen(few[row : row + 1]), widen(few[3:]), pairs=True)
        values, pairs = enumerate_coalitions(narrowed, few.iloc[row], few[3:], "probability")
        assert np.abs(pairs[~np.eye(len(used), dtype=bool)]).max() > 0.01
        assert_allclose(found.values[0, used], values, atol=1e-6)
        assert_allclose(found.interaction_values(0)[np.ix_(used, used)], pairs, atol=1e-6)
        assert not np.delete(found.values, used, axis=1).any()


def test_a_deep_tree_is_explained_in_a_thread_with_a_small_stack():
    code = """
    import threading
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np
    from crf import CompositeRandomForestClassifier
    from crf.inspection import explain

    X = np.eye(1500)
    fitted = CompositeRandomForestClassifier(1, smoothing=0, random_state=0)
    fitted.fit(X, np.arange(1500) % 30)
    rows = np.vstack([X[:20], np.arange(1500) % 15 == 0])
    threading.stack_size(2**17)
    found = ThreadPoolExecutor().submit(explain, fitted, rows, rows, n_jobs=2).result()
    totals = found.values.sum(axis=1) + found.base_values
    assert np.allclose(totals, fitted.predict_proba(rows), rtol=0, atol=1e-6)
    """
    run_python(code)


def test_a_stored_forest_of_format_1_is_explained():
    fitted, X = pickle.loads((FIXTURES / "forest-1.pickle").read_bytes()), forest_table()[0]
    found = explain(fitted, X)
    assert found.output == "probability" and found.feature_names == list(X)
    assert_allclose(
        found.values.sum(axis=1) + found.base_values, fitted.predict_proba(X), atol=1e-6
    )


@pytest.mark.parametrize("kernel", kernel_names())
def test_kernels_threads_and_progress_change_nothing(rng, capsys, monkeypatch, kernel):
    X, y = xor_table(rng, 300)
    fitted = forest().fit(X, y)
    found = explain(fitted, X)
    monkeypatch.setenv("CRF_KERNEL", kernel)
    assert_array_equal(found.values, explain(fitted, X, pairs=True, n_jobs=3, verbose=1).values)
    assert "300/300 rows" in capsys.readouterr().err
    totals = found.values.sum(axis=1) + found.base_values
    assert_allclose(softmax(totals, axis=1), fitted.predict_proba(X), atol=1e-6)


def test_the_strongest_pair_of_a_row_in_a_wide_table(rng):
    X, y = xor_table(rng, 2000, 300)
    X[0, :2] = 0.8, -0.7
    found = explain(forest().fit(X, y), X[:1], X[:100], pairs=True)
    best = found.top_pairs(0, top=3).iloc[0]
    assert best.tolist()[:4] == ["x0", "x1", 0.8, -0.7] and best["interaction"] < -1
    assert_allclose(best["interaction"], 2 * found.interaction_values(0)[0, 1, 1])


def test_shaps_own_plots_take_the_result(rng):
    X, y = mixed_frame(rng)
    found = explain(forest().fit(X, y), X[:60]).to_shap()[..., 1]
    shap.plots.waterfall(found[0], show=False)
    assert any(
        f"{X['colour'][0]} = colour" in t.get_text()
        for t in plt.gca().figure.axes[0].get_yticklabels()
    )
    plt.close("all")
    assert {t.get_text() for t in shap.plots.beeswarm(found, show=False).get_yticklabels()} == set(
        X
    )
    plt.close("all")
    ax = shap.plots.scatter(found[:, "colour"], color=found[:, "size"], show=False)
    assert {t.get_text() for t in ax.get_xticklabels()} == set(X["colour"])


def test_refusals(blobs):
    X, y = blobs
    fitted = forest(2).fit(X, y)
    with pytest.raises(ValueError, match="10,001 rows; the limit"):
        explain(fitted, X, np.zeros((10_001, 8)))
    with pytest.raises(ValueError, match="rows at a time"):
        explain(fitted, np.broadcast_to(0.0, (10**8, 8)))
    with pytest.warns(UserWarning, match="only with each other"):
        alone = explain(fitted, X[:1])
    with pytest.raises(ValueError, match="pairs=True"):
        alone.top_pairs(0)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_an_explanation_that_would_take_an_hour(n_jobs):
    code = """
    import os, signal, sys, threading
    import numpy as np
    import pytest
    from crf import CompositeRandomForestRegressor
    from crf.inspection import explain

    signal.signal(signal.SIGINT, signal.default_int_handler)
    X = np.random.default_rng(0).random((500_000, 10))
    fitted = CompositeRandomForestRegressor(smoothing=0).fit(X[:2000], X[2000:4000, 0])
    threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        explain(fitted, X, n_jobs=int(sys.argv[1]))
    """
    run_python(code, n_jobs)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_walk_that_forks_all_the_way_down_one_tree(n_jobs):
    code = """
    import os, signal, sys, threading
    import numpy as np
    import pytest
    from crf import CompositeRandomForestClassifier
    from crf.inspection import explain

    signal.signal(signal.SIGINT, signal.default_int_handler)
    X = np.eye(600)
    fitted = CompositeRandomForestClassifier(1, smoothing=0, random_state=0)
    fitted.fit(X, np.arange(600) % 30)
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        explain(fitted, np.ones((2, 600)), X[:1], n_jobs=int(sys.argv[1]))
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()
    """
    run_python(code, n_jobs)
