import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import chi2

from benchmarks.nulls import NULLS
from crf._interactions.statistic import _beyond_margins, _surprise
from crf.inspection import interaction_scores, rank_pairs

from ..helpers import coin, forest, xor_table

pytestmark = pytest.mark.filterwarnings("error")


def significant(scores):
    return scores[scores["p_adjusted"] < 0.05].iloc[:, :2].to_numpy().tolist()


def test_finds_the_interaction_and_not_the_additive_pair(rng):
    scores = interaction_scores(*xor_table(rng))
    assert list(scores) == ["feature_a", "feature_b", "score", "p_value", "p_adjusted"]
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


@pytest.mark.parametrize("null", NULLS)
def test_false_alarms_are_rare(null):
    runs = [
        interaction_scores(*NULLS[null](np.random.default_rng(seed), 1000, 8)) for seed in range(40)
    ]
    assert sum(bool(significant(scores)) for scores in runs) <= 4
    assert 0.005 < np.mean(pd.concat(runs)["p_value"] < 0.05) < 0.075


def test_the_statistic_is_what_weighted_least_squares_leaves(rng):
    variances = rng.uniform(1, 9, (4, 4, 200)) * (rng.random((4, 4, 200)) < 0.7)
    residuals = rng.normal(size=variances.shape) * variances
    design = np.hstack([np.repeat(np.eye(4), 4, axis=0), np.tile(np.eye(4), (4, 1))])
    for k, (statistic, df) in enumerate(zip(*_beyond_margins(residuals, variances), strict=True)):
        used = variances[..., k].ravel() > 0
        root = np.sqrt(variances[..., k].ravel()[used])
        A, b = design[used] * root[:, None], residuals[..., k].ravel()[used] / root
        solution, _, rank, _ = np.linalg.lstsq(A, b, rcond=1e-9)
        assert_allclose(statistic, np.sum((b - A @ solution) ** 2), atol=1e-8)
        assert df == used.sum() - rank


def test_scores_go_on_past_the_smallest_float():
    statistic = np.array([0, 20, 1420, 1425, 1430, 1e5])
    scores = _surprise(statistic, np.full(6, 9.0))
    assert_allclose(scores[:5], -chi2.logsf(statistic[:5], 9) / np.log(10), atol=1e-3)
    assert scores[-1] > 20_000


def test_blocks_top_and_groups_agree(rng, monkeypatch):
    X, y = xor_table(rng)
    whole = interaction_scores(X, y)
    monkeypatch.setattr("crf._interactions.scan._BLOCK_COLUMNS", 3)
    monkeypatch.setattr("crf._interactions.statistic._CHUNK_ROWS", 400)
    pd.testing.assert_frame_equal(interaction_scores(X, y, top=4), whole[:4], rtol=1e-3)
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
    scores = interaction_scores(rng.normal(size=(n_rows, n_columns)), np.arange(n_rows) % n_classes)
    assert len(scores) == n_columns * (n_columns - 1) // 2
    assert (scores["p_adjusted"] > 0.05).all()


def test_separable_classes_raise_no_alarm(rng):
    X = rng.normal(size=(1000, 5))
    assert not significant(interaction_scores(X, X[:, 0] + X[:, 1] > 0))


def test_ranking_matches_the_matrices(blobs):
    fitted = forest(bootstrap=True).fit(*blobs)
    ranking = rank_pairs(fitted, top=None)
    a, b = (ranking[side].str[1:].astype(int) for side in ("feature_a", "feature_b"))
    assert len(ranking) == 28 and (a < b).all()
    assert ranking["pooled_importance"].is_monotonic_decreasing
    assert_allclose(ranking["pooled_importance"], fitted.pooled_pair_importances_[a, b])
    assert_allclose(ranking["paper_importance"], fitted.pair_importances_[a, b])
    assert_allclose(ranking["draws"], fitted.pair_draws_[a, b])
    pd.testing.assert_frame_equal(rank_pairs(fitted, top=3), ranking[:3])


@pytest.mark.parametrize("kind", ["pooled", "paper"])
def test_standard_errors_are_of_the_size_of_the_scatter_between_seeds(blobs, kind):
    rankings = pd.concat(
        rank_pairs(forest(random_state=seed).fit(*blobs), top=None) for seed in range(20)
    )
    by_pair = rankings.groupby(["feature_a", "feature_b"])
    ratio = by_pair[f"{kind}_std"].mean() / by_pair[f"{kind}_importance"].std()
    assert 0.7 < ratio.median() < 3


def test_ranking_with_data_adds_the_significant_interactions(rng):
    X, y = xor_table(rng)
    ranking = rank_pairs(forest(interactions=False, max_depth=1).fit(X, y), X, y, top=2)
    assert len(ranking) == 3
    assert ranking.iloc[0, :2].tolist() == ["x2", "x3"]
    assert significant(ranking) == [["x0", "x1"]]
    merged = ranking.merge(interaction_scores(X, y), on=["feature_a", "feature_b"])
    assert_allclose(merged["p_adjusted_x"], merged["p_adjusted_y"])


def test_ranking_keeps_integer_column_labels_and_groups(blobs):
    X = pd.DataFrame(blobs[0], columns=range(10, 18))
    ranking = rank_pairs(forest(pairs=([5], [0, 5])).fit(X, blobs[1]), X, blobs[1])
    assert ranking.iloc[:, :2].to_numpy().tolist() == [[15, 10], [15, 15]]
    assert ranking["p_value"].isna().tolist() == [False, True]


def test_refusals(blobs):
    X, y = blobs
    with pytest.raises(ValueError, match="only one class"):
        interaction_scores(X, y * 0)
    with pytest.raises(ValueError, match="top must"):
        interaction_scores(X, y, top=0)
    with pytest.raises(ValueError, match="both X and y"):
        rank_pairs(forest().fit(X, y), X)
    with pytest.raises(TypeError, match="last step"):
        rank_pairs(object())
