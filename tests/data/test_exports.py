"""One table, exported in different ways, gives one result or a message that names the column."""

import io
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_score

from ..helpers import forest

pytestmark = pytest.mark.filterwarnings("error")

ROWS = np.arange(240)
NOISE = np.sin(ROWS**2)
BANDS = pd.cut([0.5, 1.5, 2.5], [0, 1, 2, 3])


def coded(values, dtype=None):
    """`code` decides the label."""
    code = pd.Series([values[row % len(values)] for row in ROWS], dtype=dtype)
    return pd.DataFrame({"code": code, "noise": NOISE}), ROWS % len(values)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["01", "02", "03", "04", "05", "06"], [1, 2, 3, 4, 5, 6]),
        (["1", "2", "3"], [1.0, 2.0, 3.0]),
        (["1.0", "2.50"], [1, 2.5]),
        ([1, 2, 3], ["01", " 2", "3.0"]),
        (["true", "false"], [True, False]),
        ([True, False], ["TRUE", "false"]),
        (["a", "b", "c"], ["a ", "B", " C"]),
        (["caf\u00e9", "new york"], ["cafe\u0301", "New\u00a0York"]),
        (["a", "b"], [b"a", b"b"]),
        (["0.1", "0.2"], [float(np.float32(0.1)), float(np.float32(0.2))]),
        (["None", "Some"], [None, "Some"]),
        (["2021-03-01", "2021-03-02"], list(pd.date_range("2021-03-01", periods=2))),
        (list(BANDS), ["(0.0, 1.0]", "(1.0, 2.0]", "(2.0, 3.0]"]),
    ],
    ids=str,
)
def test_equal_values_match(first, later):
    X, y = coded(first)
    fitted = forest().fit(X, y)
    assert_array_equal(fitted.predict_proba(coded(later)[0]), fitted.predict_proba(X))
    assert fitted.score(X, y) == 1


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (["1", "01", "x"], [1, 1, 1], "holds 1, which could be training's '1' or '01'"),
        (["a", "A"], ["a ", "A"], "holds 'a ', which could be training's 'a' or 'A'"),
        (["male", "female"], ["M", "F"], "unseen.*240 of 240.*such as 'M'.*training had.*'male'"),
    ],
)
def test_doubtful_spellings_are_shown(first, later, message):
    X, y = coded(first)
    fitted = forest().fit(X, y)
    assert fitted.score(X, y) == 1
    with pytest.warns(UserWarning, match=f"Column 'code' .*{message}"):
        fitted.predict(coded(later)[0])


def test_a_gap_in_binned_numbers_changes_no_other_row():
    x = ROWS % 3 + 0.5
    X = pd.DataFrame({"band": pd.cut(x, [0, 1, 2, 3]), "noise": NOISE})
    fitted = forest().fit(X, ROWS % 3)
    holed = X.assign(band=pd.cut(np.r_[np.nan, x[1:]], [0, 1, 2, 3]))
    assert_array_equal(fitted.predict_proba(holed)[1:], fitted.predict_proba(X)[1:])


@pytest.mark.parametrize("labels", [[0, 1], [7, 3], [0.5, 1.5], ["a", 0], [("a", 1), ("a", 2)]])
def test_swapped_columns_are_refused_whatever_their_labels(labels):
    X = pd.DataFrame(np.column_stack([ROWS % 2, NOISE]), columns=labels)
    fitted = forest().fit(X, ROWS % 2)
    assert fitted.score(X.rename(columns=str), ROWS % 2) == 1
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_swapped_columns_of_other_libraries_are_refused(make):
    fitted = forest().fit(make({"a": ROWS % 2, "b": NOISE}), ROWS % 2)
    assert fitted.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="column 'b' where training had 'a'"):
        fitted.predict(make({"b": NOISE, "a": ROWS % 2}))


AMOUNTS = np.round(NOISE * 3000, 2)
TIMES = pd.Series(pd.Timestamp("2021-03-01") + pd.to_timedelta(ROWS * 37 % 240, "D"))
AS_TEXT = {
    "german": [f"{x:,.2f}".translate(str.maketrans(",.", ".,")) for x in AMOUNTS],
    "english": [f"{x:,.2f}" for x in AMOUNTS],
    "spaced": [f"{x:,.2f}".translate(str.maketrans(",.", " ,")) for x in AMOUNTS],
    "euros": [f"{x:.2f} €" for x in AMOUNTS],
    "dollars": [f"{'-' * (x < 0)}${abs(x):,.2f}" for x in AMOUNTS.tolist()],
    "accounts": [f"({-x:.2f})" if x < 0 else f"{x:.2f}" for x in AMOUNTS],
    "percent": [f"{x}%" for x in ROWS % 90],
    "area": [f"{x} m2" for x in ROWS],
    "mixed units": [f"{row / 8} {'kg' if row % 2 else 'g'}" for row in ROWS],
    "notes": ["?", *map(str, AMOUNTS[1:])],
    "categories": pd.Categorical(AMOUNTS),
    "iso": TIMES.dt.strftime("%Y-%m-%d"),
    "zoned": TIMES.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "day first": TIMES.dt.strftime("%d.%m.%Y"),
    "month first": TIMES.dt.strftime("%m/%d/%Y %H:%M"),
    "named month": TIMES.dt.strftime("%d %b %Y"),
    "duration": pd.to_timedelta(ROWS, "h").astype(str),
}


@pytest.mark.parametrize("form", AS_TEXT)
def test_measurements_as_text_are_named_with_the_call_that_converts_them(form):
    X = pd.DataFrame({"odd": AS_TEXT[form], "noise": NOISE})
    cause = "numbers.*to_numeric" if list(AS_TEXT).index(form) < 11 else "dates.*to_datetime"
    cause = cause.replace("datetime", "timedelta") if form == "duration" else cause
    with pytest.raises((ValueError, UserWarning), match=f"Column 'odd' holds {cause}"):
        forest().fit(X, ROWS % 2)
    assert forest(categorical_features=["odd"]).fit(X, ROWS % 2).n_features_in_ == 2


@pytest.mark.parametrize("pattern", ["id-{}", "A{}", "{}B{}", "Room {}", "{:05}"])
def test_codes_raise_no_alarm(pattern):
    X, y = coded([pattern.format(k, k) for k in range(40)])
    assert forest().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("dtype", [float, object, "string", "category", "Int64", "datetime64[s]"])
def test_a_wholly_missing_column_is_a_constant(dtype):
    X, y = coded(["a", "b"])
    X["empty"] = pd.Series([None] * len(X), dtype=dtype)
    fitted = forest().fit(X, y)
    for later in "text", 3.5, TIMES:
        assert_array_equal(fitted.predict_proba(X.assign(empty=later)), fitted.predict_proba(X))


WORDS = np.array(["low", "mid", "top"])[ROWS % 3].tolist()
LABELS = {
    "categorical": pd.Categorical(WORDS),
    "index": pd.Index(WORDS),
    "string array": pd.array(WORDS, "string"),
    "arrow dtype": pd.Series(ROWS % 3, dtype="int8[pyarrow]"),
    "nullable": pd.Series(ROWS % 3 == 0, dtype="boolean"),
    "enum": pl.Series(WORDS, dtype=pl.Enum(["top", "mid", "low"])),
    "arrow": pa.array(WORDS),
    "arrow dictionary": pa.array(WORDS).dictionary_encode(),
    "chunked": pa.chunked_array([ROWS % 3]),
}
ODD_LABELS = {
    "qcut": pd.qcut(ROWS % 3 + NOISE / 9, 3),
    "qcut series": pd.qcut(pd.Series(ROWS % 3 + NOISE / 9), 3),
    "fractions": pd.Series(ROWS % 3 / 2, dtype="category"),
    "dates": TIMES[ROWS % 3],
}


@pytest.mark.parametrize("form", LABELS | ODD_LABELS)
def test_labels_of_any_kind(form):
    X, y = coded(["a", "b", "c"])[0], (LABELS | ODD_LABELS)[form]
    fitted = forest().fit(X, y)
    assert fitted.score(X, y) == 1
    cells = y.to_pylist() if hasattr(y, "to_pylist") else list(y)
    assert fitted.predict(X).tolist() == cells
    if form in LABELS:  # scikit-learn's own metrics take no intervals, whoever predicts them
        assert accuracy_score(cells, fitted.predict(X)) == 1
    elif "qcut" in form:
        assert cross_val_score(fitted, X, y, cv=2).mean() == 1


def test_prices_as_labels_point_to_the_regressor():
    with pytest.warns(UserWarning, match="CompositeRandomForestRegressor"):
        forest(2).fit(NOISE[:, None], np.round(NOISE * 200) * 1000 + 300_000)


def test_a_lazy_frame_is_to_be_collected():
    with pytest.raises(TypeError, match="Collect it"):
        forest().fit(pl.LazyFrame({"a": ROWS}), ROWS % 2)


@pytest.mark.parametrize("listed", [[0], [-2], [True, False], np.array([0])], ids=str)
def test_codes_in_an_array_can_be_declared(listed):
    X, y = coded([f"level {k}" for k in range(12)])
    array = np.column_stack([ROWS % 12 * 7, NOISE])
    declared = forest(categorical_features=listed).fit(array, y % 2)
    assert_array_equal(declared.predict_proba(array), forest().fit(X, y % 2).predict_proba(X))


def test_a_list_of_categorical_features_overrides_the_dtypes():
    X, y = coded([3, 1, 2, 5, 4])
    plain = forest(categorical_features=None).fit(X.astype({"code": "category"}), y)
    assert_array_equal(plain.predict_proba(X), forest().fit(X, y).predict_proba(X))
    for bad in "code", ["nothing"], [True]:
        with pytest.raises(ValueError, match=r"^categorical_features "):
            forest(categorical_features=bad).fit(X, y)


def through_parquet(X, read=pd.read_parquet):
    return read(io.BytesIO(X.to_parquet()))


EXPORTS = {
    "csv": lambda X: pd.read_csv(io.StringIO(X.to_csv(index=False)), float_precision="round_trip"),
    "csv as text": lambda X: pd.read_csv(io.StringIO(X.to_csv(index=False)), dtype=str),
    "polars csv": lambda X: pl.read_csv(io.StringIO(X.to_csv(index=False))),
    "parquet": through_parquet,
    "polars parquet": lambda X: through_parquet(X, pl.read_parquet),
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow dtypes": lambda X: X.apply(
        # pandas 2 cannot convert a categorical column that has no categories.
        lambda c: c if c.dtype == "category" else c.convert_dtypes(dtype_backend="pyarrow")
    ),
    "category": lambda X: X.astype("category"),
}
POOLS = [
    (["01", "02", "10", "007"], None),
    (["1", "01", "1.0"], None),
    (["true", "false"], None),
    (["a", "A", " b", "c d", "é"], None),
    (["1.50", "2", "1e3"], None),
    ([True, False], "boolean"),
    ([1, 2, 3, 40], "category"),
    ([0.1, 0.25, 7.0], "category"),
    ([-1, 0, 5], "Int64"),
    (list(NOISE[:30]), float),
]


@given(
    st.lists(
        st.tuples(st.sampled_from(POOLS), st.sampled_from([0, 0.2, 1])), min_size=1, max_size=3
    ),
    st.integers(0, 99),
)
def test_a_table_keeps_its_predictions_through_any_export(columns, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"noise": NOISE[:60]})
    for at, ((pool, dtype), gaps) in enumerate(columns):
        cells = [None if rng.random() < gaps else pool[k] for k in rng.integers(len(pool), size=60)]
        X[f"c{at}"] = pd.Series(cells, dtype=dtype)
    fitted = forest(5).fit(X, pd.factorize(X["c0"])[0] % 2)
    expected = fitted.predict_proba(X)
    rows = rng.permutation(60)[: rng.integers(1, 9)]
    for export in EXPORTS.values():
        # An export of a few rows infers other dtypes than one of all rows.
        for some in slice(None), rows:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                actual = fitted.predict_proba(export(X.iloc[some].reset_index(drop=True)))
            if not any(re.match(r"Column 'c\d'", str(each.message)) for each in caught):
                assert_array_equal(actual, expected[some])
