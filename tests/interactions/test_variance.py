"""The variance of a score, beside statsmodels, and what it does for clusters and frequencies."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from benchmarks import nulls
from crf._interactions.design import Design
from crf._interactions.regression import Contrast, Regression
from crf._interactions.variance import ScoreVariance
from crf._losses import Loss
from crf.inspection import interaction_scores, pair_effect

from ..helpers import coin


def covariance(X, y, groups):
    """Of the least-squares coefficients."""
    design = Design(np.tile(np.arange(X.shape[1], dtype="i4"), (len(X), 1)), X, X.shape[1])
    fit = Regression(Contrast(Loss(), y, 0 * y, *np.ones((2, len(y))), groups), design)
    bread = fit.basis @ fit.basis.T
    return bread @ ScoreVariance(fit).cross(design, design)[1] @ bread


def regressors(rng, n_rows, n_columns):
    return sm.add_constant(rng.standard_t(4, (n_rows, n_columns))).astype("f4")


@pytest.mark.parametrize("groups", [None, np.arange(60)])
def test_single_rows_have_the_hc2_variance(rng, groups):
    X = regressors(rng, 60, 8)
    y = X[:, 1] * rng.normal(size=60)
    expected = sm.OLS(y, X.astype(float)).fit(cov_type="HC2").cov_params()
    assert_allclose(covariance(X, y, groups), expected, rtol=1e-4, atol=1e-8)


def test_clusters_with_constant_columns_have_the_hc2_variance_of_their_means(rng):
    X, y = regressors(rng, 40, 12), rng.normal(size=(40, 1)) + rng.normal(size=(40, 5))
    expected = sm.OLS(y.mean(axis=1), X.astype(float)).fit(cov_type="HC2").cov_params()
    found = covariance(X.repeat(5, axis=0), y.ravel(), np.arange(200) // 5)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-8)


def test_many_clusters_have_the_usual_cluster_variance(rng):
    groups = rng.integers(500, size=3000)
    X = regressors(rng, 3000, 3) + rng.normal(size=(500, 4)).astype("f4")[groups]
    y = rng.normal(size=500)[groups] * X[:, 1] + rng.normal(size=3000)
    expected = sm.OLS(y, X).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
    assert_allclose(np.sqrt(covariance(X, y, groups).diagonal()), expected, rtol=0.02)


def test_a_departures_interval_covers_with_few_clusters_in_a_cell():
    groups, hits = np.arange(240) // 10, 0
    X = np.column_stack([groups < 8, groups % 8 < 3])  # three clusters in the smallest cell
    for rng in map(np.random.default_rng, range(200)):
        y = rng.normal(size=24)[groups] + rng.normal(size=240)
        cell = pair_effect(X, y, (0, 1), groups=groups).iloc[0]
        hits += cell["interaction_low"] < 0 < cell["interaction_high"]
    assert 182 <= hits < 200  # 95% less 2.6 standard errors


def test_a_covariate_of_each_subject_is_no_factor_of_subjects(rng):
    groups = np.arange(320) // 8
    X = np.column_stack([groups % 2, groups // 2 % 2, rng.normal(size=40)[groups]])
    y = 4 * X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=40)[groups] / 2 + rng.normal(size=320)
    assert interaction_scores(X, y, groups=groups)["p_adjusted"][0] < 0.001


def test_a_wide_table_of_peoples_own_columns_makes_no_finding_from_the_screen(rng):
    X, y, options = nulls.people(rng, 0, 50)
    assert interaction_scores(X, y, **options)["p_adjusted"].min() > 0.05


@pytest.mark.parametrize("task", ["classification", "regression", "count"])
def test_frequency_gives_exactly_what_repeating_the_rows_gives(rng, task):
    X, _ = nulls.mixed(rng, 400, 6)
    score, times = X["x5"] * X["x1"], rng.geometric(0.3, 400)
    y = {
        "classification": coin(rng, score),
        "regression": score + rng.normal(size=400),
        "count": rng.poisson(np.exp(score / 2)),
    }[task]
    rows = rng.permutation(np.arange(400).repeat(times))
    for groups in None, np.arange(400) // 2:
        counted = interaction_scores(X, y, task=task, frequency=times, groups=groups)
        repeated = interaction_scores(
            X.iloc[rows],
            np.asarray(y)[rows],
            task=task,
            groups=None if groups is None else groups[rows],
        )
        pd.testing.assert_frame_equal(counted, repeated, rtol=1e-5)


def test_one_event_where_next_to_none_was_expected_is_no_finding(rng):
    X = pd.DataFrame(np.indices((3, 3)).reshape(2, -1).T.repeat(20, axis=0)).astype(str)
    times = np.where((X == "0").all(axis=1), 1e-5, 1)
    y = rng.poisson(times)
    y[0] = 1
    # The chance of that event is 1 in 5,000, and there were nine cells to have it.
    assert interaction_scores(X, y, exposure=times)["p_value"][0] > 9 / 5000
