"""Tables as users have them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from crf.inspection import interaction_scores, rank_pairs

from ..helpers import forest, mixed_frame

pytestmark = pytest.mark.filterwarnings("error")


def as_polars(frame):
    return pl.DataFrame({name: frame[name].tolist() for name in frame}).fill_nan(None)


FORMS = {
    "nullable": pd.DataFrame.convert_dtypes,
    "objects": lambda X: X.astype(object).where(X.notna(), None),
    "categorical": lambda X: X.astype({"colour": "category"}),
    "reordered": lambda X: X.assign(
        colour=pd.Categorical(X["colour"], sorted(set(X["colour"]))[::-1])
    ),
    "renamed": lambda X: X.assign(colour=X["colour"].str[::-1]),
    "decimal": lambda X: X.assign(count=X["count"].map(Decimal)),
    "sparse": lambda X: X.astype({"size": pd.SparseDtype(float)}),
    "polars": as_polars,
    "polars categorical": lambda X: as_polars(X).cast({"colour": pl.Categorical}),
    "array": pd.DataFrame.to_numpy,
    "lists": lambda X: X.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_forest(rng, form):
    X, y = mixed_frame(rng)
    other = FORMS[form](X)
    expected, actual = forest(5).fit(X, y), forest(5).fit(other, pd.Series(y).convert_dtypes())
    assert_array_equal(actual.predict_proba(other), expected.predict_proba(X))
    assert_array_equal(actual.pair_importances_, expected.pair_importances_)


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", object])
def test_label_types(blobs, dtype):
    X, y = blobs
    assert_array_equal(forest().fit(X, pd.Series(y % 2).astype(dtype)).predict(X), y % 2)


def test_results_are_in_the_users_columns(rng):
    X, y = mixed_frame(rng)
    fitted = forest(50).fit(as_polars(X), pl.Series(y))
    assert fitted.pair_importances_.shape == (4, 4)
    assert fitted.feature_importances_[:2].sum() > 0.8
    assert rank_pairs(fitted).iloc[0, :2].tolist() == ["colour", "size"]
    assert cross_val_score(forest(), X, y).mean() > 0.9


@pytest.mark.parametrize("in_training", [True, False])
def test_a_missing_number_is_read_as_the_training_median(blobs, in_training):
    X, y = blobs
    if in_training:
        X[::10, 1] = np.nan
    fitted = forest().fit(X, y)
    gaps, filled = X.copy(), X.copy()
    gaps[:, 0], filled[:, 0] = np.nan, np.sort(X[:, 0])[149]
    assert_array_equal(fitted.predict_proba(gaps), fitted.predict_proba(filled))
    # The default forest loses no more by the gaps than by the same cells' medians.
    medians = np.where(np.isnan(X), np.nanmedian(X, axis=0), X)
    assert fitted.score(X, y) > max(forest().fit(medians, y).score(medians, y) - 0.03, 0.9)
    assert forest(smoothing=0).fit(X, y).score(X, y) == 1


def test_being_missing_can_be_the_signal(rng):
    X, y = rng.integers(3, size=(400, 3)).astype(float), rng.random(400) < 0.3
    X[y, 0] = np.nan
    assert cross_val_score(forest(), X, y).mean() > 0.98


def test_unseen_and_missing_categories_share_one_route(rng):
    X, y = mixed_frame(rng)
    fitted = forest().fit(X, y)
    with pytest.warns(UserWarning, match="'colour' has unseen categories"):
        unseen = fitted.predict_proba(X.assign(colour="mauve"))
    assert_array_equal(fitted.predict_proba(X[:2].assign(colour="azure")), unseen[:2])
    for other in None, np.nan:
        assert_array_equal(fitted.predict_proba(X.assign(colour=other)), unseen)
    assert not np.array_equal(fitted.predict_proba(X.assign(colour="red")), unseen)


def test_category_codes_are_not_read_as_numbers(rng):
    codes = rng.integers(60, size=1500)
    X = pd.DataFrame({"code": pd.Categorical(codes), "noise": rng.normal(size=1500)})
    fitted = forest(max_depth=3).fit(X, codes % 2)
    assert fitted.score(X, codes % 2) > 0.97
    assert_array_equal(fitted.predict(X.astype(float)), fitted.predict(X))


@pytest.mark.parametrize(("pattern", "repeats"), [("id-{}", 1), ("{}", 1), ("{:04}", 2)])
def test_an_identifier_does_not_leak_the_label(rng, repeats, pattern):
    X = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["signal", "noise"])
    y = X["signal"] + rng.normal(size=4000) > 0
    X["id"] = [pattern.format(row // repeats) for row in range(4000)]
    fitted = forest(max_depth=4, oob_score=True, n_estimators=40).fit(X, y)
    assert fitted.feature_importances_[2] < 2 * fitted.feature_importances_[1]
    assert fitted.oob_score_ < 0.78
    assert len(fitted._model.encoding.sources) <= 4


def test_nullable_booleans_and_integers_with_gaps(rng):
    X = pd.DataFrame(rng.choice([0, 1, np.nan], (200, 2)), columns=["flag", "count"])
    nullable, y = X.astype({"flag": "boolean", "count": "Int8"}), X["flag"].isna()
    assert_array_equal(forest().fit(nullable, y).apply(nullable), forest().fit(X, y).apply(X))


def test_columns_that_are_all_missing(rng):
    X, y = mixed_frame(rng)
    X = X.assign(none=None, nan=np.nan)
    assert not forest().fit(X, y).feature_importances_[4:].any()


BAD_COLUMNS = {
    "infinity": (np.r_[np.zeros(399), -np.inf], "infinity"),
    "numerals": (["?", *map(str, np.arange(399) / 4)], "numbers as text"),
    "lists": ([[1]] * 400, "a list"),
    "complex": (np.full(400, 1j), "a complex"),
}


@pytest.mark.parametrize("job", [forest().fit, interaction_scores])
@pytest.mark.parametrize("kind", BAD_COLUMNS)
def test_a_bad_column_is_named_with_the_cause(rng, job, kind):
    X, y = mixed_frame(rng)
    values, cause = BAD_COLUMNS[kind]
    with pytest.raises((ValueError, TypeError), match=f"Column 'odd' holds {cause}"):
        job(X.assign(odd=values), y)


def test_bad_columns_at_prediction(rng):
    X, y = mixed_frame(rng)
    fitted = forest().fit(X, y)
    with pytest.raises(ValueError, match="'size' holds infinity"):
        fitted.predict(X.assign(size=np.inf))
    with pytest.raises(ValueError, match="'size' must hold numbers"):
        fitted.predict(X.assign(size="large"))
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(["a", None, "b"], name="outcome"),
        pd.Series([1, pd.NA, 0], dtype="Int64", name="outcome"),
        pd.Series([1, np.nan, 0], name="outcome"),
        pl.Series("outcome", ["a", None, "b"]),
    ],
)
def test_a_missing_label_is_named(y):
    with pytest.raises(ValueError, match=r"'outcome'.*missing label.*row 1"):
        forest().fit(np.eye(3), y)
