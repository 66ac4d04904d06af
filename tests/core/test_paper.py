"""The compiled forest against the oracle, node by node."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import crf
from crf._core.scorer import kernel_names
from crf._data.table import Table
from crf._training.bootstrap import Bootstrap
from crf._training.growth import tree_seeds
from crf.dropout import dropout_mask
from crf.inspection._units import matrix_axes

from .. import reference
from ..helpers import forest, regressor

PAPER = {name: value for name, value in crf.PAPER.items() if name != "n_estimators"}


def row_counts(fitted, y, number):
    draws = Bootstrap(len(y) if fitted.bootstrap is True else 0, balanced=False)
    seed = tree_seeds(fitted._model.seed, number)[0]
    return draws.row_weights(y, np.ones(len(y), np.float32), [], seed).astype(int)


def walk(fitted, X, number, rows):
    """Each split node in order: its rows, its two columns, its point in X's units, its record."""
    model = fitted._model
    matrix, axes = model.encoding.matrix(Table(X)), matrix_axes(model)
    waiting = {0: rows}
    for at, node in enumerate(model.forest.trees.tree(number).nodes):
        rows = waiting.pop(at)
        a, b = (matrix[rows, node[end]] - node[f"point_{end}"] for end in "ab")
        if fitted.split == "quadrant":
            left = (a <= 0) & (b <= 0)
        else:
            left = node["normal_a"] * a + node["normal_b"] * b <= 0
        assert 0 < left.sum() < len(rows)
        waiting |= {int(node["left"]): rows[left], int(node["right"]): rows[~left]}
        pair = tuple(int(model.encoding.order[node[end]]) for end in "ab")
        point = np.array([axes[node[end]].to_user(float(node[f"point_{end}"])) for end in "ab"])
        yield rows, pair, point, node


def check_tree(fitted, X, y, number, candidates):
    """Check every quadrant split, and return each node's separabilities."""
    counts = row_counts(fitted, y, number)
    nodes = []
    for rows, pair, point, _ in walk(fitted, X, number, np.flatnonzero(counts)):
        assert len(rows) >= fitted.min_samples_split
        shapes = {
            each: reference.clusters(X[rows][:, each], y[rows], counts[rows], fitted.radius_prior)
            for each in next(candidates)
        }
        scores = {each: reference.separability(shape) for each, shape in shapes.items()}
        assume(max(scores.values()) > 1e-3)  # or the ratios are those of rounding errors
        nodes.append(scores)
        if pair[0] > pair[1]:
            pair, point = pair[::-1], point[::-1]
        chosen = scores.get(pair, 0)  # a last-resort split names one column twice
        for each in sorted(scores, key=scores.get, reverse=True)[:7]:
            if scores[each] > chosen * 1.001 + 1e-3:
                # A better candidate may lose only if its split could leave a child empty.
                beyond = (X[rows][:, each] - reference.split_point(shapes[each])).max(axis=1)
                assert beyond.max() < 1e-4 or beyond.min() > -1e-4
        if pair in shapes:
            varies = np.isfinite(point)
            assert_allclose(point[varies], reference.split_point(shapes[pair])[varies], atol=1e-3)
    return nodes


def expected_weights(fitted, X, y):
    wrong, unseen = [], []
    for number, leaves in enumerate(fitted.apply(X).T):
        counts = row_counts(fitted, y, number)
        rows = np.flatnonzero(counts == 0)
        guesses = [np.bincount(y, counts * (leaves == leaves[row])).argmax() for row in rows]
        wrong.append(np.sum(guesses != y[rows]))
        unseen.append(len(rows))
    return reference.tree_weights(wrong, unseen)


@st.composite
def tables(draw):
    shape = draw(st.tuples(st.integers(6, 40), st.integers(2, 5)))
    # Few distinct values give ties, constant columns and zero radii.
    values = st.integers(0, draw(st.sampled_from([1, 3, 200])))
    X = draw(arrays(np.int64, shape, elements=values, fill=st.nothing()))
    y = draw(arrays(np.int64, shape[0], elements=st.integers(0, 3), fill=st.nothing()))
    return X / 8, y


@pytest.mark.parametrize("kernel", kernel_names())
@given(tables(), st.booleans(), st.sampled_from([0.0, 1.0]), st.sampled_from([2, 5]))
def test_whole_forest_matches_the_oracle(kernel, table, bootstrap, prior, min_split):
    X, y = table
    changes = {"bootstrap": bootstrap, "radius_prior": prior, "min_samples_split": min_split}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CRF_KERNEL", kernel)
        fitted = forest(3, **PAPER | changes | {"max_pairs": None}).fit(X, y)
    pairs = list(combinations(range(X.shape[1]), 2))
    trees = [check_tree(fitted, X, y, number, iter(lambda: pairs, None)) for number in range(3)]
    weights = expected_weights(fitted, X, y)
    assert_allclose(fitted.tree_weights_, weights)
    local = [reference.local_importances(nodes, pairs) for nodes in trees]
    upper = np.triu_indices(X.shape[1], 1)
    expected = reference.global_importances(local, weights)
    assert_allclose(fitted.pair_importances_[upper], expected, atol=2e-3)
    assert_array_equal(fitted.pair_draws_[upper], sum(map(len, trees)))
    assert_array_equal(fitted.pair_importances_, fitted.pair_importances_.T)
    assert not fitted.pair_importances_.diagonal().any()


def logged_candidates(fitted, number, per_node):
    model = fitted._model
    pairs = [
        tuple(sorted(model.encoding.order[[left, right]].tolist()))
        for first, length, _ in model.forest.tally.logs[number][0].tolist()
        for left, right in zip(*model.space.slots(first + np.arange(length)), strict=True)
    ]
    return (pairs[start : start + per_node] for start in range(0, len(pairs), per_node))


@pytest.mark.parametrize("two_groups", [False, True])
def test_wide_tables_match_the_oracle(rng, two_groups):
    y = rng.integers(3, size=50)
    X = np.maximum(rng.normal(size=(50, 150)) + y[:, None] * rng.normal(size=150), 0)
    groups = (range(80), range(80, 150)) if two_groups else None
    pairs = list(product(*groups) if two_groups else combinations(range(150), 2))
    fitted = forest(3, pairs=groups, **PAPER).fit(X, y)

    @given(st.none())
    def check(_):
        per_node = int(np.sqrt(len(pairs)))
        trees = [
            check_tree(fitted, X, y, k, logged_candidates(fitted, k, per_node)) for k in range(3)
        ]
        assert all(len(scores) == per_node for nodes in trees for scores in nodes)
        local = [reference.local_importances(nodes, pairs) for nodes in trees]
        expected = reference.global_importances(local, expected_weights(fitted, X, y))
        actual = fitted.pair_importances_
        assert_allclose(
            actual.ravel() if two_groups else actual[np.triu_indices(150, 1)], expected, atol=1e-4
        )

    check()


def test_line_splits_use_the_winner_or_the_runner_up_near_its_split_point(blobs):
    X, y = blobs
    fitted = forest(
        1, max_pairs=None, standardize=False, max_node_samples=None, interactions=False, smoothing=0
    )
    fitted.fit(X, y)
    n_winners = 0
    for rows, pair, point, node in walk(fitted, X, 0, np.arange(len(y))):
        if len(rows) < 20:
            continue
        shapes, traces = {}, {}
        for each in combinations(range(8), 2):
            points = X[rows][:, each]
            shapes[each] = reference.clusters(points, y[rows], 1, prior=1)
            centres = np.array([points[y[rows] == label].mean(axis=0) for label in y[rows]])
            traces[each] = np.trace(np.linalg.solve(np.cov(points.T), np.cov(centres.T)))
        winner = max(shapes, key=lambda each: reference.separability(shapes[each]))
        del traces[winner]
        key = tuple(sorted(pair))
        assert key == winner or traces[key] > max(traces.values()) - 0.01
        n_winners += key == winner
        normal = np.array([node["normal_a"], node["normal_b"]])
        centre = reference.split_point(shapes[key])[:: 1 if key == pair else -1]
        assert abs(normal @ (point - centre)) <= 1.501 * (X[rows][:, pair] @ normal).std()
    assert n_winners >= 3


@pytest.mark.parametrize("kernel", kernel_names())
def test_the_regressor_matches_the_oracle(rng, monkeypatch, kernel):
    monkeypatch.setenv("CRF_KERNEL", kernel)
    X = rng.normal(size=(80, 4))
    y = np.round(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=80), 3)
    fitted = regressor(3, **PAPER | {"max_pairs": None}).fit(X, y)
    pairs, local, means, errors = list(combinations(range(4), 2)), [], [], []
    for number, leaves in enumerate(fitted.apply(X).T):
        counts, nodes = row_counts(fitted, y, number), []
        for rows, pair, point, _ in walk(fitted, X, number, np.flatnonzero(counts)):
            sides = reference.sides_of_the_mean(y[rows], counts[rows])
            shapes = {p: reference.clusters(X[rows][:, p], sides, counts[rows]) for p in pairs}
            nodes.append({p: reference.separability(shapes[p]) for p in pairs})
            if len(rows) > 20:
                expected = reference.split_point(shapes[tuple(sorted(pair))])
                assert_allclose(point[np.argsort(pair)], expected, atol=1e-4)
        local.append(reference.local_importances(nodes, pairs))
        means.append([np.average(y, weights=counts * (leaves == leaf)) for leaf in leaves])
        errors.append(((means[-1] - y) ** 2)[counts == 0] / (2 * y.var()))
    assert_allclose(fitted.predict(X), np.mean(means, axis=0), atol=1e-5)
    weights = reference.tree_weights([min(e.sum(), len(e)) for e in errors], map(len, errors))
    assert_allclose(fitted.tree_weights_, weights, rtol=1e-5)
    expected = reference.global_importances(local, weights)
    assert_allclose(fitted.pair_importances_[np.triu_indices(4, 1)], expected, atol=2e-3)


def test_pooled_importances_match_the_oracle(blobs):
    X, y = blobs[0][:, :5], blobs[1]
    settings = {"max_pairs": None, "max_node_samples": None, "interactions": False}
    fitted = forest(5, min_samples_split=30, **settings).fit(X, y)
    pairs = list(combinations(range(5), 2))
    draws = [
        (pair, len(rows) / len(y), reference.evidence(X[rows][:, pair], y[rows]))
        for number in range(5)
        for rows, *_ in walk(fitted, X, number, np.arange(len(y)))
        for pair in pairs
    ]
    expected = reference.pooled_means(draws, 5, prior=12)
    actual = fitted.pooled_pair_importances_
    assert_allclose([actual[pair] for pair in pairs], [expected[pair] for pair in pairs], atol=2e-3)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_smoothed_leaves_match_the_oracle(rng, n_classes):
    X = rng.normal(size=(200, 3))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=200) / 2
    if n_classes:
        y = np.digitize(y, [0, 1, 2][: n_classes - 1])
    fitted = (forest if n_classes else regressor)(1, smoothing=7, main_effects=False).fit(X, y)
    nodes = [rows for rows, *_ in walk(fitted, X, 0, np.arange(200))]
    targets = np.eye(n_classes)[y] if n_classes else y[:, None]
    leaves = fitted.apply(X)[:, 0]
    paths = [[r for r in nodes if row in r] + [leaves == leaves[row]] for row in range(200)]
    shrunk = np.array([reference.shrunk_mean([targets[r] for r in path], 7) for path in paths])
    smoothing = fitted._model.stacking
    if n_classes:
        scores = smoothing.tree_weight * np.log(shrunk / targets.mean(axis=0) + 0.1)
        expected = softmax(scores + smoothing.bias, axis=1)
        assert_allclose(fitted.predict_proba(X), expected, atol=5e-3)
    else:
        centre = y.mean() + (smoothing.bias + smoothing.correction) * y.std()
        expected = centre + smoothing.tree_weight * (shrunk[:, 0] - y.mean())
        assert_allclose(fitted.predict(X), expected.clip(y.min(), y.max()), atol=1e-5)


def test_default_importances_match_the_oracle(rng):
    X = rng.normal(size=(60, 40))
    y = (X[:, 0] + rng.normal(size=60) > 0).astype(int)
    fitted = forest(6, **PAPER | {"literal_importances": False, "min_samples_split": 20}).fit(X, y)
    pairs, draws = list(combinations(range(40), 2)), []
    weights = expected_weights(fitted, X, y)

    @given(st.none())
    def check(_):
        for k, weight in enumerate(weights / weights.mean()):
            nodes = check_tree(fitted, X, y, k, logged_candidates(fitted, k, 27))
            drawn = sorted({pair for scores in nodes for pair in scores})
            local = reference.local_importances(nodes, drawn)
            draws.extend((p, weight, 1 - gamma) for p, gamma in zip(drawn, local, strict=True))

    check()
    shortfalls = reference.pooled_means(draws, 40, prior=15 * np.sqrt(len(pairs)))
    chance = sum(weight for _, weight, _ in draws) / (6 * len(pairs))
    expected = [weights.sum() * (1 - chance * max(shortfalls[pair], 0)) for pair in pairs]
    assert np.std(expected) > 0.01
    assert_allclose(fitted.pair_importances_[np.triu_indices(40, 1)], expected, atol=1e-4)


def test_a_pair_that_was_never_drawn_counts_one_in_every_tree(rng):
    fitted = forest(5, **PAPER).fit(rng.normal(size=(30, 60)), np.arange(30) % 2)
    never = (fitted.pair_draws_ == 0) & ~np.eye(60, dtype=bool)
    assert never.sum() > 1000
    assert_allclose(fitted.pair_importances_[never], fitted.tree_weights_.sum())
    assert fitted.tree_weights_.min() < fitted.tree_weights_.max() == 1


def test_a_faultless_tree_is_charged_half_a_row():
    y = np.arange(40) % 2
    fitted = forest(8, **PAPER).fit(np.column_stack([y, y]), y)
    unseen = np.array([np.sum(row_counts(fitted, y, number) == 0) for number in range(8)])
    assert_allclose(fitted.tree_weights_, unseen / unseen.max())


def test_trees_weigh_one_without_a_bootstrap(blobs):
    assert_array_equal(forest().fit(*blobs).tree_weights_, np.ones(20))


def test_paper_settings_are_read_only():
    with pytest.raises(TypeError):
        crf.PAPER["split"] = "line"


@given(st.integers(0, 1000), st.floats(-2, 2))
def test_mask_matches_the_oracle(seed, kappa):
    importances = np.random.default_rng(seed).random((5, 7))
    assert_array_equal(dropout_mask(importances, kappa), reference.mask(importances, kappa))


def test_mask_keeps_values_at_the_threshold():
    assert_array_equal(dropout_mask([1.0, 2.0, 3.0], kappa=0), [False, True, True])
    assert dropout_mask(np.full((3, 7), 0.1), kappa=0).all()
    assert_array_equal(dropout_mask([1e300, 5e300, 6e300]), [False, True, True])


@pytest.mark.parametrize(("values", "kappa"), [([np.nan, 1], 0.5), ([], 0.5), ([1, 2], np.inf)])
def test_mask_refuses_what_is_not_finite(values, kappa):
    with pytest.raises(ValueError, match="finite"):
        dropout_mask(values, kappa)
