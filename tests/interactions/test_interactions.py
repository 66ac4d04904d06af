import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import chi2, false_discovery_control

from crf._core.cells import LEFT_OUT, combine
from crf._core.scorer import kernel_names
from crf._interactions.cells import Bins, PairTest, Residuals
from crf._interactions.scores import Scores
from crf.inspection import interaction_scores, rank_pairs

from ..helpers import coin, forest, regressor, xor_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def significant(scores):
    return scores[scores["p_adjusted"] < 0.05].iloc[:, :2].to_numpy().tolist()


def test_finds_the_interaction_and_not_the_additive_pair(rng):
    scores = interaction_scores(*xor_table(rng))
    assert list(scores) == [
        "feature_a",
        "feature_b",
        "score",
        "p_value",
        "p_adjusted",
        "effect",
        "q_value",
        "explained_by",
    ]
    assert len(scores) == 45
    assert scores["score"].is_monotonic_decreasing
    assert significant(scores) == [["x0", "x1"]]
    assert_allclose(scores["p_adjusted"], np.minimum(45 * 10 ** -scores["score"], 1))


def test_finds_an_interaction_that_concerns_one_of_three_classes(rng):
    X = rng.normal(size=(2000, 6))
    logits = np.column_stack([X[:, 2], -X[:, 3], 1.5 * X[:, 4] * X[:, 5]])
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert significant(interaction_scores(X, y)) == [["x4", "x5"]]


def test_finds_an_interaction_of_text_and_missing_cells(rng):
    shift, gap = rng.choice(["day", "night"], 1500), rng.random(1500) < 0.4
    X = pd.DataFrame({"a": rng.normal(size=1500), "shift": shift, "dose": rng.normal(size=1500)})
    X.loc[gap, "dose"] = np.nan
    y = coin(rng, 2.0 * (gap ^ (shift == "day")) - 1)
    assert significant(interaction_scores(X.assign(constant=1, empty=np.nan), y)) == [
        ["shift", "dose"]
    ]


@pytest.mark.parametrize("kernel", kernel_names())
def test_the_statistics_are_what_weighted_least_squares_leaves(rng, monkeypatch, kernel):
    monkeypatch.setenv("CRF_KERNEL", kernel)
    codes = np.array([rng.choice(rng.integers(1, 6), 1500) for _ in range(11)], np.uint8)
    codes[1] = np.where(rng.random(1500) < 0.5, codes[0], codes[1]) * (codes[0] != 2)
    bins, variances = Bins(codes, rng.normal(size=(11, 4))), rng.uniform(1, 2, 1500)
    residuals = rng.normal(size=1500) * variances
    found = PairTest(bins, [Residuals(residuals, variances).whole_numbers()], 1).against(bins)

    def explained(design, rows):
        root = np.sqrt(variances[rows])
        A, b = design * root[:, None], residuals[rows] / root
        solution, _, rank, _ = np.linalg.lstsq(A, b, rcond=1e-9)
        return np.array([np.sum((A @ solution) ** 2), rank])

    for i, j in np.ndindex(11, 11):
        rows = (codes[i] != LEFT_OUT) & (codes[j] != LEFT_OUT)
        a, b = codes[i, rows], codes[j, rows]
        margins = np.hstack([np.eye(4)[a], np.eye(4)[b]])
        trend = np.column_stack([margins, bins.scores[i, a] * bins.scores[j, b]])
        expected = [
            explained(each, rows) - explained(margins, rows)
            for each in (np.eye(16)[4 * a + b], trend)
        ]
        assert_allclose(found[:4, i, j], np.ravel(expected), atol=0.01)


@pytest.mark.parametrize("freedom", [1, 4, 9, 279])
def test_scores_go_on_past_the_smallest_float(freedom):
    statistic, scores = np.array([0, 20, 300, 1295, 1305, 1400, 1e5]), np.empty(7)
    combine(np.array([statistic, [freedom] * 7, [0] * 7, [0] * 7]), scores)
    assert_allclose(scores[:6], -chi2.logsf(statistic[:6], freedom) / np.log(10), atol=1e-3)
    assert scores[-1] > 20_000


def test_blocks_top_and_groups_agree(rng, monkeypatch):
    X, y = xor_table(rng)
    whole = interaction_scores(X, y)
    monkeypatch.setattr("crf._interactions.scan._BLOCK_COLUMNS", 3)
    pd.testing.assert_frame_equal(interaction_scores(X, y, top=4, n_jobs=2), whole[:4], rtol=1e-3)
    some = interaction_scores(sparse.csr_array(X), y, pairs=([1, 2], [0, 1, 2]))
    assert len(some) == 3
    assert_allclose(some["p_adjusted"][0], 3 * whole["p_value"][0], rtol=1e-3)


def test_units_do_not_matter(rng):
    X, y = xor_table(rng)
    moved = interaction_scores(X * np.logspace(-200, 300, 10), y)
    assert_allclose(moved["score"], interaction_scores(X, y)["score"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes"), [(2, 3, 2), (9, 1, 2), (400, 3, 100)]
)
def test_tiny_tables_and_many_classes(rng, n_rows, n_columns, n_classes):
    scores = interaction_scores(
        rng.normal(size=(n_rows, n_columns)), np.arange(n_rows) % n_classes, task="classification"
    )
    assert len(scores) == (n_rows > 2) * n_columns * (n_columns - 1) // 2  # two rows make all alike
    assert (scores["p_adjusted"] > 0.05).all()


def test_separable_classes_raise_no_alarm(rng):
    X = rng.normal(size=(1000, 5))
    with pytest.warns(UserWarning, match=r"only about \d+ of the 1,000 rows carry information"):
        scores = interaction_scores(X, X[:, 0] + X[:, 1] > 0)
    assert not significant(scores) and scores.attrs["informative_rows"] < 100


def test_a_faint_product_is_found_and_a_named_pair_is_adjusted_alone(rng):
    X = rng.normal(size=(2000, 30))
    y = coin(rng, X[:, 0] + 0.25 * X[:, 0] * X[:, 1])
    named = interaction_scores(X, y, pair_list=[("x1", "x0"), (0, 1), (5, 6)])
    assert named.iloc[:, :2].to_numpy().tolist() == [["x1", "x0"], ["x5", "x6"]]
    assert named["p_adjusted"][0] == 2 * named["p_value"][0] < 0.01
    whole = interaction_scores(X, y).set_index(["feature_a", "feature_b"])
    assert_allclose(whole.loc[("x0", "x1"), "score"], named["score"][0], rtol=1e-3)


@pytest.mark.parametrize("size", [0.8, 2.5])
@pytest.mark.parametrize("kind", ["classes", "number", "weights", "groups"])
def test_the_effect_is_the_planted_size(rng, size, kind):
    X = rng.normal(size=(6000, 5))
    signal = size * np.sign(X[:, 0] * X[:, 1]) + X[:, 2] / 2
    y = 1e6 * (signal + rng.normal(size=6000)) if kind == "number" else coin(rng, signal)
    extra = {
        "weights": {"sample_weight": rng.uniform(1, 3, 6000)},
        "groups": {"groups": np.arange(6000) // 3},
    }
    scores = interaction_scores(X, y, **extra.get(kind, {}))
    effects = scores["effect"] / (1e6 if kind == "number" else 1)
    assert significant(scores) == [["x0", "x1"]]
    assert_allclose(effects[0], size, rtol=0.15)
    assert effects[1:].max() < size / 5


def test_repeated_rows_add_no_evidence_given_their_groups(rng):
    X, y = xor_table(rng, 400, 4)
    once, rows = interaction_scores(X, y), np.arange(400).repeat(6)
    grouped = interaction_scores(X[rows], y[rows], groups=[f"person {row}" for row in rows])
    assert_allclose(grouped["score"][0], once["score"][0], rtol=0.2)
    assert (
        significant(grouped) == [["x0", "x1"]] != significant(interaction_scores(X[rows], y[rows]))
    )


def test_a_number_with_a_product_and_an_xor_among_100_columns(rng):
    X = rng.normal(size=(1500, 100))
    y = X[:, 0] * X[:, 1] + np.sign(X[:, 2] * X[:, 3]) + X[:, 4] + rng.normal(size=1500)
    for target in y, np.round(10 * y), np.r_[1e12, y[1:]]:
        assert sorted(significant(interaction_scores(X, target, top=5))) == [
            ["x0", "x1"],
            ["x2", "x3"],
        ]
    assert significant(rank_pairs(regressor().fit(X, y), X, y)) != []


def test_q_values_are_benjamini_and_hochbergs(rng):
    X = rng.normal(size=(1000, 30))
    scores = interaction_scores(X, X[:, 0] * X[:, 1:12].sum(axis=1) / 9 + rng.normal(size=1000))
    assert_allclose(scores["q_value"], false_discovery_control(scores["p_value"]), rtol=0.01)


def test_a_column_that_repeats_another_is_tested_once(rng):
    X, y = xor_table(rng)
    with pytest.warns(UserWarning, match="'x10' repeats 'x0'"):
        assert significant(interaction_scores(np.c_[X, 1.8 * X[:, 0] + 32], y)) == [["x0", "x1"]]


def test_refusals(blobs):
    X, y = blobs
    with pytest.raises(ValueError, match="only one class"):
        interaction_scores(X, y * 0)
    with pytest.raises(ValueError, match="top must"):
        interaction_scores(X, y, top=0)
    with pytest.raises(ValueError, match="both X and y"):
        rank_pairs(forest().fit(X, y), X)
    with pytest.raises(TypeError, match="got object"):
        rank_pairs(object())


def test_pairs_are_ordered_exactly_when_scores_tie_or_differ_in_their_last_bits():
    rng = np.random.default_rng(0)
    scores = rng.choice([0.0, -0.0, 1e-300, 0.3, 2.0, 700.0], 5000)
    scores[::2] += np.spacing(scores[::2]) * rng.integers(4, size=2500)
    places = np.arange(5000, dtype=np.int32)
    found = Scores(places, places, scores, scores).strongest()
    assert found.a.tolist() == sorted(range(5000), key=lambda place: -scores[place])
