"""The selector: what it keeps, on tables as users have them, and inside scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from crf import PairSelector
from crf._data.table import Table
from crf._selection import search
from crf._selection.rows import Ridges, Rows

from .fixtures.make import wide_table
from .helpers import FIXTURES, coin

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def kept(X, y, **options):
    return PairSelector(random_state=0).fit(X, y, **options).get_support(indices=True).tolist()


@parametrize_with_checks([PairSelector(random_state=0)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("is_number", [False, True])
def test_a_pair_that_matters_only_jointly_is_kept_and_noise_is_not(rng, is_number):
    X = rng.normal(size=(1000, 64))
    signal = 2 * np.sign(X[:, 5] * X[:, 40]) + 1.5 * X[:, 20]
    found = kept(X, signal + rng.normal(size=1000) if is_number else coin(rng, signal))
    assert {5, 20, 40} <= set(found) and len(found) <= 8


def test_the_one_cause_of_a_rare_class_and_a_lesser_cause_of_a_skewed_target_are_kept():
    for rng in map(np.random.default_rng, range(3)):
        X = rng.normal(size=(2000, 32))
        y = np.where(X[:, 4] > 2.4, 2, X[:, :4].sum(axis=1) + rng.normal(size=2000) > 0)
        assert (
            kept(X, y)[:5] == kept(X, np.exp(X[:, :5] @ [1, 0.7, 0.5, 0.4, 0.4]))[:5] == [*range(5)]
        )


def test_where_nothing_is_predicted_nothing_is_dropped(rng):
    assert len(kept(rng.normal(size=(600, 12)), np.arange(600) == 0)) == 12


def test_many_faint_columns_are_all_kept(rng):
    for _ in range(5):
        X = rng.normal(size=(300, 100))
        assert len(kept(X, coin(rng, 0.3 * X.sum(axis=1)))) == 100


def test_no_row_judges_a_ranking_that_it_made(rng):
    """Ranked on all rows, the luckiest of 300 columns would seem to explain a third of noise."""
    verdict = PairSelector(random_state=0).fit(rng.normal(size=(150, 300)), rng.normal(size=150))
    assert verdict.verdict_["loss_without_others"] > 0.95


def test_a_forest_keeps_what_the_ridges_cannot_see(rng, monkeypatch):
    X = rng.uniform(size=(1500, 8))
    y = 4 * X[:, 0] + np.sin(60 * X[:, 1]) + rng.normal(size=1500) / 5
    assert {0, 1} <= set(kept(X, y))
    monkeypatch.setattr(search, "_NEAR", 1)  # or the knee too would keep the second column
    assert {0, 1} <= set(kept(X, y))
    monkeypatch.setattr(search, "_CLEARLY_WORSE", np.inf)
    assert kept(X, y) == [0]


def test_a_forest_keeps_what_lies_beyond_the_knee(rng, monkeypatch):
    X = rng.uniform(size=(1500, 20))
    y = 4 * X[:, 0] + np.sin(100 * X[:, 1]) + rng.normal(size=1500) / 5
    assert {0, 1} <= set(kept(X, y))
    monkeypatch.setattr(search, "_CLEARLY_WORSE", np.inf)
    assert 1 not in kept(X, y)


def test_columns_that_harm_less_than_the_others_did_are_kept():
    noise_alone = {400: 0.58, 200: 0.52, 100: 0.47, 50: 0.43, 25: 0.5}
    some_faint = {400: 0.58, 200: 0.49, 100: 0.47, 50: 0.5}
    assert [search._best_first(each, 400)[0] for each in (noise_alone, some_faint)] == [50, 200]


def test_a_tie_among_columns_of_noise_goes_to_the_few():
    losses = {200: 0.415, 100: 0.331, 50: 0.295, 25: 0.279, 7: 0.267, 4: 0.258, 2: 0.25}
    assert search._best_first(losses, 200)[0] <= 4


def test_the_ridges_are_scikit_learns(rng):
    X, weights = rng.normal(size=(300, 5)).clip(-3, 3), rng.uniform(0.5, 2, 300)
    rows = Rows.read(Table(X), X[:, 0] * X[:, 1] + X[:, 2], "auto", weights)
    ridges = Ridges(rows, Table(X[:9] / 2), rows.fit_forest({"n_estimators": 1}).encoding)
    both = RidgeCV(np.logspace(-3, 2, 11) * 300), KernelRidge(0.3, kernel="rbf", gamma=1 / 6)
    scaler, mean = StandardScaler().fit(X[:, :3]), np.average(rows.truth, 0, weights)
    seen, new = scaler.transform(X[:, :3]), scaler.transform(X[:9, :3] / 2)
    fits = [each.fit(seen, rows.truth[:, 0] - mean, weights / weights.mean()) for each in both]
    expected = mean + np.mean([each.predict(new) for each in fits], axis=0)
    assert_allclose(ridges.predict(np.arange(3))[:, 0], expected, atol=1e-4)


def test_rows_of_a_group_are_held_out_together(rng):
    """A person's traits name the person, and so seem to predict their luck."""
    people = np.arange(600) // 10
    X = rng.normal(size=(60, 6))[people] + rng.normal(size=(600, 6)) / 100
    y, selector = rng.normal(size=60)[people], PairSelector(random_state=0)
    assert selector.fit(X, y).verdict_["loss_with_all"] < 0.9
    assert selector.fit(X, y, groups=people).verdict_["loss_with_all"] > 0.9
    assert selector.fit(X[people * 10], y).verdict_["loss_with_all"] > 0.9  # exact copies


def test_weights_choose_whose_columns_matter(rng):
    X, is_first = rng.normal(size=(1200, 16)), np.arange(1200) < 600
    y = np.where(is_first, X[:, 3], X[:, 9]) + rng.normal(size=1200) / 2
    assert kept(X, y, sample_weight=is_first * 1.0) == kept(X[:600], y[:600]) == [3]
    assert kept(X, y, sample_weight=np.where(is_first, 1e-3, 1)) == [9]


@pytest.fixture
def frame(rng):
    X = pd.DataFrame(rng.normal(size=(900, 12))).add_prefix("noise")
    X["town"] = pd.Categorical(rng.choice(["Oslo", "Lima", "Pune", None], 900))
    X["when"] = pd.Timestamp("2024", tz="Asia/Tokyo") + pd.to_timedelta(rng.random(900) * 99, "D")
    X["dose"] = pd.array(np.where(rng.random(900) < 0.2, None, rng.integers(9, size=900)), "Int64")
    X = X.assign(name=[f"person {k}" for k in range(900)], same="x", empty=np.nan)
    y = 2.0 * (X["town"] == "Oslo") + 2 * (X["when"].dt.hour > 12) + X["dose"].fillna(9) / 2
    return X.set_axis(np.arange(900)[::-1]), y.to_numpy(float) + rng.normal(size=900) / 2


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_text_dates_and_gaps_come_back_unchanged(frame, output):
    X, y = frame
    selector = PairSelector(random_state=0).set_output(transform=output)
    found, names = selector.fit_transform(X, y), selector.get_feature_names_out().tolist()
    assert {"town", "when", "dose"} <= set(names) and len(names) <= 4
    pd.testing.assert_frame_equal(found, X[names])
    assert np.isfinite(selector.scores_).all()
    with pytest.raises(ValueError, match="same order"):
        selector.transform(X.iloc[:, ::-1])


def test_each_kind_of_table_stays_its_kind(rng):
    X = rng.normal(size=(400, 8)) * (rng.random((400, 8)) < 0.5)
    y = X[:, 2] + rng.normal(size=400) / 10
    for table in X, sparse.csr_array(X), pl.DataFrame(X), pd.DataFrame(X, columns=range(8)[::-1]):
        found = PairSelector(random_state=0).fit_transform(table, y)
        assert type(found) is type(table)
        assert_array_equal(found.toarray() if sparse.issparse(found) else found, X[:, [2]])


def test_it_is_a_step_of_a_pipeline_and_the_same_on_any_number_of_threads(rng):
    X = rng.normal(size=(600, 40))
    y = np.array(["no", "yes"])[coin(rng, 2 * X[:, 0] - 2 * X[:, 1]) * 1]
    pipeline = make_pipeline(PairSelector(random_state=0), LogisticRegression()).fit(X, y)
    assert pipeline[-1].n_features_in_ <= 5 and pipeline.score(X, y) > 0.8
    assert_array_equal(
        PairSelector(random_state=0, n_jobs=2).fit(X, y).scores_, pipeline[0].scores_
    )


def test_a_class_of_one_row_two_groups_and_a_constant_target(rng):
    X = rng.normal(size=(200, 8))
    y = np.r_[2, X[1:, 4] > 0]
    assert 4 in kept(X, y) and 4 in kept(X, y, groups=np.arange(200) % 2)
    assert len(kept(X, np.zeros(200))) == len(kept(X[:10], y[:10])) == 8


def test_requests_for_metadata_survive_skops():
    with sklearn.config_context(enable_metadata_routing=True):
        stored = skops.io.dumps(PairSelector().set_fit_request(groups=True))
    selector = skops.io.loads(stored, trusted=["crf.PairSelector"])
    assert selector.get_metadata_routing().fit.requests["groups"]


def test_stored_selectors_open():
    selector = pickle.loads((FIXTURES / "selector-1.pickle").read_bytes())
    X = wide_table()[0].reshape(-1, 8)
    assert_array_equal(selector.transform(X), X[:, [2, 5]])
    with pytest.raises(ValueError, match="newer release"):
        PairSelector().__setstate__(selector.__getstate__() | {"_format_version": 2})
