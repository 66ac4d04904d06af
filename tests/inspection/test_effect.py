import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

from crf.inspection import pair_effect

from ..helpers import coin


def test_cells_are_the_users_own_and_match_a_plain_summary(rng):
    dose = pd.Categorical(rng.choice(["low", "mid", "high"], 900), ["low", "mid", "high"])
    X = pd.DataFrame({"age": rng.normal(5e4, 10, 900), "dose": dose})
    X.loc[:49, "age"] = np.nan
    y = np.where(coin(rng, (dose == "mid") * (X["age"].fillna(5e4) - 5e4) / 3), "yes", "no")
    effect = pair_effect(X, y, ("dose", "age"))
    assert list(effect)[:7] == ["level_a", "level_b", "rows", "observed", "low", "high", "expected"]
    assert (
        effect["level_a"].unique().tolist() == ["low", "mid", "high"]
        and effect["rows"].sum() == 900
    )
    for cell in effect.itertuples():
        span = cell.level_b
        rows = (dose == cell.level_a) & (
            X["age"].isna() if span == "(missing)" else X["age"].between(span.left, span.right)
        )
        plain = binomtest(np.sum(y[rows] == "yes"), rows.sum())
        assert_allclose(
            [cell.observed, cell.low, cell.high],
            [plain.statistic, *plain.proportion_ci(method="wilson")],
            atol=1e-6,
        )
    assert (effect["expected"] - effect["observed"]).abs().max() > 0.2


def test_without_interaction_the_expected_follows_a_third_correlated_column(rng):
    X = rng.integers(2, size=(6000, 3)) * 1.0
    X[:, 2] = X[:, 0] * X[:, 1] + rng.normal(size=6000)
    effect = pair_effect(X, 1000 + 50 * (X[:, 2] + X[:, 0] + rng.normal(size=6000)), (0, 1))
    assert_allclose(effect["observed"], [1000, 1000, 1050, 1100], atol=5)
    assert_allclose(effect["expected"], effect["observed"], atol=3)


def test_each_class_gets_rows(rng):
    effect = pair_effect(rng.integers(2, size=(300, 2)), rng.choice(list("abc"), 300), (0, 1))
    assert effect["class"].tolist() == list("abc") * 4
    assert_allclose(effect.groupby(["level_a", "level_b"])[["observed", "expected"]].sum(), 1)


@pytest.mark.parametrize("is_number", [False, True])
@pytest.mark.parametrize("design", ["groups", "sample_weight"])
def test_intervals_cover_the_truth(rng, is_number, design):
    covered, people = [], np.arange(800) // (8 if design == "groups" else 1)
    for _ in range(100):
        y = rng.normal(size=800)[people] + rng.normal(size=800) / 2
        extra = people if design == "groups" else rng.lognormal(size=800)
        effect = pair_effect(
            rng.integers(2, size=(800, 2))[people],
            y if is_number else y > 0,
            (0, 1),
            **{design: extra},
        )
        covered += list(effect.eval(f"low < {0 if is_number else 0.5} < high"))
    assert 0.91 < np.mean(covered) < 0.985
