"""Dates, times and durations, from any library and in any unit."""

import io
import pickle
import time
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.series import TUNED_ON
from crf._data.reading import read_table
from crf._data.times import calendar
from crf.inspection import (
    PairEffectDisplay,
    PairPlaneDisplay,
    explain,
    export_text,
    interaction_scores,
    pair_contrasts,
    pair_effect,
    rank_pairs,
)

from ..helpers import regressor

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

RNG = np.random.default_rng(0)
WHEN = pd.Series(pd.Timestamp("2019") + pd.to_timedelta(RNG.integers(8e10, size=2000), "ms"))
ZONED = WHEN.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
NOISE = RNG.normal(size=2000)
COLUMNS = {
    "dates": WHEN.dt.floor("D"),
    "moments": WHEN,
    "zoned": ZONED,
    "durations": WHEN - WHEN[0],
}
LIBRARIES = {
    "milliseconds": lambda column: column.dt.as_unit("ms").to_frame("t"),
    "nanoseconds": lambda column: column.dt.as_unit("ns").to_frame("t"),
    "objects": lambda column: column.astype(object).to_frame("t"),
    "categories": lambda column: column.astype("category").to_frame("t"),
    "polars": lambda column: pl.from_pandas(column.to_frame("t")),
    "arrow": lambda column: pa.table({"t": column}),
    "pandas on arrow": lambda column: pa.table({"t": column}).to_pandas(types_mapper=pd.ArrowDtype),
    "numpy": lambda column: column.to_numpy()[:, None],
    "python": lambda column: [[cell] for cell in pa.array(column).to_pylist()],
}


def fit_and_predict(X, y=NOISE):
    return regressor(3).fit(X, y).predict(X)


@pytest.mark.parametrize("kind", COLUMNS)
def test_the_same_moments_give_the_same_in_any_unit_or_library(kind):
    column = COLUMNS[kind].mask(NOISE > 1.5)
    expected = fit_and_predict(column.to_frame("t"))
    for name, form in LIBRARIES.items():
        assert_array_equal(fit_and_predict(form(column)), expected, name)


def test_plain_dates_periods_and_times_of_day():
    days, since_midnight = WHEN.dt.floor("D"), WHEN - WHEN.dt.floor("D")
    expected = fit_and_predict(days.to_frame())
    plain = days.dt.date
    for X in plain.to_frame(), pl.DataFrame({"t": list(plain)}), pa.table({"t": plain}):
        assert_array_equal(fit_and_predict(X), expected)
    assert_array_equal(fit_and_predict(days.dt.to_period("D").to_frame()), expected)
    assert_array_equal(fit_and_predict(days.to_numpy("M8[D]")[:, None]), expected)
    for X in WHEN.dt.time.to_frame(), pl.DataFrame({"t": list(WHEN.dt.time)}):
        assert_array_equal(fit_and_predict(X), fit_and_predict(since_midnight.to_frame()))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "+0530"])
def test_the_calendar_is_that_of_pandas(zone):
    seconds = np.r_[RNG.integers(-1e9, 2e9, 3000), 1_615_680_000 + 900 * np.arange(200)]
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone.replace("30", ":30"))
    hours = local.hour + local.minute / 60 + local.second / 3600
    expected = np.c_[hours, local.weekday, local.month, local.day, local.day_of_year]
    assert_allclose(calendar(seconds.astype(float), zone), expected)


def test_the_hour_the_weekday_and_the_season_carry_over_to_later_dates():
    def signal(when):
        return 2.0 * (when.dt.hour >= 9) + 2 * (when.dt.weekday >= 5) + 2 * (when.dt.month == 3)

    fitted = regressor(30).fit(ZONED.to_frame("t"), signal(ZONED) + NOISE / 4)
    later = ZONED + pd.Timedelta(days=1200)
    assert fitted.score(later.to_frame("t"), signal(later)) > 0.9
    elsewhere = later.dt.tz_convert("Asia/Tokyo").to_frame("t")
    trusted = ["crf.CompositeRandomForestRegressor"]
    for each in pickle.loads(pickle.dumps(fitted)), skops.io.loads(skops.io.dumps(fitted), trusted):
        assert_array_equal(each.predict(elsewhere), fitted.predict(later.to_frame("t")))
    assert np.isfinite(fitted.predict(pd.DataFrame({"t": [None, np.nan]}))).all()


@pytest.mark.parametrize(
    ("trained", "later", "cause"),
    [
        (ZONED, WHEN, "holds dates with no time zone, but held dates with a time zone"),
        (WHEN, ZONED, "holds dates with a time zone, but"),
        (WHEN, WHEN - WHEN, "holds durations"),
        (WHEN, WHEN.astype(str), "must hold dates.*to_datetime"),
        (WHEN, WHEN.astype("int64"), "must hold dates"),
        (pd.Series(NOISE), WHEN, "holds dates or times, but held numbers"),
    ],
)
def test_a_later_column_of_another_kind_is_refused_by_name(trained, later, cause):
    with pytest.raises(ValueError, match=f"Column 't' {cause}"):
        regressor(1).fit(trained.to_frame("t"), NOISE).predict(later.to_frame("t"))


@pytest.mark.parametrize(
    ("odd", "cause"),
    [(datetime(2020, 1, 1, tzinfo=UTC), "mixes"), (timedelta(1), "mixes"), ("soon", "has 'soon'")],
)
def test_a_mixed_column_is_refused_by_name(odd, cause):
    cells = [date(2020, 1, 1), datetime(9999, 12, 31), "n/a", odd]
    assert np.isfinite(fit_and_predict(pd.DataFrame({"t": cells[:3]}), NOISE[:3])).all()
    with pytest.raises(ValueError, match=f"Column 't'.*{cause}"):
        regressor().fit(pd.DataFrame({"t": cells}), NOISE[:4])


FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%d-%b-%y"),
    *("%b %d, %Y", "%A, %B %d, %Y", "%dth %B %Y", "%B %dth, %Y %H:%M", "%Y-%m-%dT%H:%M:%S+01:00"),
    *("%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S UTC %Y", "%d%b%Y:%H:%M:%S", "%Y%m%dT%H%M%S"),
    *("%b-%y", "%d-%b", "%Y-%m", "%Y-W%V", "%Y-%b-%d", "%H:%M", "%I:%M%p", "%d. %m. %Y"),
    *("%Y%m%d %H:%M", "%H:%M %d/%m/%Y", "%m-%Y", "%YM%m", "%Y_%m_%d", "%G-W%V-%u", "'%Y-%m-%d"),
]


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_dates_that_were_saved_as_text_are_named(read):
    for form in FORMATS:
        saved = WHEN[:300].dt.strftime(form).to_frame("t").to_csv(index=False)
        with pytest.warns(UserWarning, match="'t' holds dates or times as text.*to_datetime"):
            regressor(1).fit(read(io.StringIO(saved)), NOISE[:300])


def test_a_constraint_on_a_date_holds_exactly():
    y = WHEN.rank(pct=True) + WHEN.dt.weekday + NOISE
    fitted = regressor(monotonic_cst={"t": 1}).fit(WHEN.to_frame("t"), y)
    found = fitted.predict(pd.DataFrame({"t": pd.date_range("2018", "2023", freq="7h")}))
    assert np.all(np.diff(found) >= 0) and found[-1] > found[0]


@pytest.fixture(scope="module")
def shop():
    """An offer works only at the weekend."""
    X = pd.DataFrame({"sold": ZONED, "offer": NOISE > 0, "wait": COLUMNS["durations"][::-1].array})
    y = 3.0 * X["offer"] * (ZONED.dt.weekday >= 5) + ZONED.dt.hour / 6 + NOISE[::-1]
    return X, y, regressor(20).fit(X, y)


def test_rankings_and_cells_speak_of_the_date(shop):
    X, y, fitted = shop
    assert fitted.pair_importances_.shape == (3, 3) and fitted.feature_importances_.argmax() == 0
    scores, ranking = interaction_scores(X, y), rank_pairs(fitted, X, y)
    assert len(scores) == 28 and (scores["p_adjusted"] < 0.05).tolist() == [True] + [False] * 27
    assert ranking.iloc[0, :3].tolist() == ["offer", "sold (weekday)", "interaction"]
    assert_allclose(scores["effect"][0], 1.5 * np.sqrt(10) / 7, rtol=0.15)
    ax = PairEffectDisplay.from_data(X, y, ("sold", "offer")).ax_
    assert ax.get_xlabel() == "sold (weekday)" and ax.get_xticklabels()[5].get_text() == "Sat"
    cells = pair_effect(X, y, ("sold", "wait"))
    assert cells["level_a"][0].startswith(str(ZONED.min())[:19] + " to 2019-")
    assert " days, " in cells["level_b"][0]


def test_explanations_trees_and_pictures_show_dates(shop):
    X, y, fitted = shop
    found = explain(fitted, X[:20], pairs=True)
    assert found.values.shape == (20, 3)
    assert found.data[0].tolist() == X.iloc[0].tolist()
    assert found.top_pairs(0)["value_a"][0] == X["sold"][0]
    assert_array_equal(found.to_shap().data[:, 0].argsort(), X["sold"][:20].argsort())
    text = export_text(fitted, max_depth=None)
    assert "weekday(sold)" in text and "sold <= 20" in text
    display = PairPlaneDisplay.from_estimator(fitted, X, y, ("sold", "wait"))
    display.figure_.canvas.draw()
    assert "2020" in [tick.get_text() for tick in display.ax_.get_xticklabels()]
    ticks = PairEffectDisplay.from_estimator(fitted, ("sold", "offer")).ax_.get_xticklabels()
    assert [tick.get_text() for tick in ticks[:2]] == ["up to Mon", "Tue"]


def test_the_screen_of_a_wide_table_sees_the_calendar(rng):
    X = pd.DataFrame(rng.normal(size=(2000, 500))).add_prefix("x").assign(t=WHEN)
    best = interaction_scores(X, X["x7"] * (WHEN.dt.weekday >= 5) + NOISE[::-1], top=1).iloc[0]
    assert best.iloc[:2].tolist() == ["x7", "t (weekday)"] and best["p_adjusted"] < 0.05


def test_two_parts_of_a_date_explain_what_only_follows_them(rng):
    busy = 3.0 * (WHEN.dt.hour >= 12) * (WHEN.dt.weekday >= 5)
    X = pd.DataFrame({"t": WHEN.dt.floor("h"), "z": busy + rng.normal(size=2000)})
    found = interaction_scores(X, busy + X["z"] + rng.normal(size=2000) / 2).query(
        "p_adjusted < 0.05"
    )
    assert tuple(found.iloc[0, :2]) == ("t (hour)", "t (weekday)") and len(found) > 1
    assert found["explained_by"].tolist() == [None] + [("t (hour)", "t (weekday)")] * (
        len(found) - 1
    )


def test_the_strongest_of_a_dates_tables_is_drawn(rng):
    X = pd.DataFrame({"t": WHEN.dt.floor("h"), "x": rng.choice([-1, 1], 2000)})
    y = X["x"] * (3.0 * (WHEN.dt.hour >= 12) + (WHEN.dt.weekday >= 5)) + NOISE / 2
    assert "12:00" in set(PairEffectDisplay.from_estimator(regressor().fit(X, y)).effect.stack())


def test_a_mark_such_as_the_year_9999_is_shown_as_it_is_and_left_out_of_the_plane():
    X = pd.DataFrame({"t": WHEN.dt.as_unit("us"), "x": NOISE})
    X.loc[:1, "t"] = datetime(9999, 12, 31), datetime.min
    fitted = regressor().fit(X, NOISE)
    assert explain(fitted, X[:20]).data[:2, 0].tolist() == X["t"][:2].tolist()
    PairPlaneDisplay.from_estimator(fitted, X, NOISE, ("t", "x")).figure_.canvas.draw()


def seconds(X):
    return read_table(X).numbers[:, 0].tolist()


@pytest.fixture
def in_new_york(monkeypatch):
    monkeypatch.setenv("TZ", "EST5EDT")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("as_objects", [False, True])
def test_a_zone_without_a_name_is_refused_in_training_only(in_new_york, as_objects):
    X = ZONED.dt.tz_convert(tz.tzlocal()).to_frame("t")
    X = X.astype(object) if as_objects else X
    with pytest.raises(ValueError, match="Column 't' has a time zone with no standard name"):
        regressor(1).fit(X, NOISE)
    fitted = regressor(2).fit(ZONED.to_frame("t"), NOISE)
    assert_array_equal(fitted.predict(X), fitted.predict(ZONED.to_frame("t")))


def test_masked_arrays_and_lists_of_rows_hold_dates():
    array = WHEN.to_numpy("M8[ns]")[:, None]
    assert_array_equal(fit_and_predict(list(array)), fit_and_predict(array))
    masked = np.ma.array(array, mask=NOISE > 1.5)
    assert_array_equal(fit_and_predict(masked), fit_and_predict(WHEN.mask(NOISE > 1.5).to_frame()))


def test_the_repeated_hour_of_autumn_is_two_moments():
    zone = ZoneInfo("Europe/Oslo")
    cells = [datetime(2021, 10, 31, 2, 30, tzinfo=zone, fold=fold) for fold in (0, 1, 0)]
    assert seconds([[each] for each in cells]) == [each.timestamp() for each in cells]


def test_the_earliest_and_latest_dates_keep_their_places():
    found = seconds(pd.DataFrame({"t": [pd.Timestamp.min, pd.Timestamp.max]}))
    assert_allclose(found, [-(2**63) / 1e9, 2**63 / 1e9], rtol=1e-15)
    last = pd.Series(np.array(["9999-12-31T23"], "M8[us]")).dt.tz_localize("UTC")
    X = last.dt.tz_convert("Asia/Tokyo").to_frame("t")
    for each in X, pl.from_pandas(X), pa.table(X):
        assert seconds(each) == [253_402_297_200]


@pytest.mark.parametrize("unit", ["M", "Y"])
def test_durations_in_months_or_years_are_refused_by_name(unit):
    array = np.arange(30).astype(f"m8[{unit}]")[:, None]
    for X in array, list(array):
        with pytest.raises(ValueError, match="Column 'x0' holds months or years"):
            regressor().fit(X, NOISE[:30])


def test_a_lone_date_has_findings_among_its_parts():
    X, y = TUNED_ON["power, half-hourly"].load()
    X, pair = X[["when"]], ("when (hour)", "when (weekday)")
    fitted = regressor(5).fit(X, y)
    for table in interaction_scores(X, y), rank_pairs(fitted, X, y):
        found = table.set_index(["feature_a", "feature_b"]).loc[pair]
        assert found["p_adjusted"] < 1e-6 and found["explained_by"] is None


def test_a_parts_name_is_accepted_wherever_a_pair_is(shop):
    X, y, fitted = shop
    pair = "offer", "sold (weekday)"
    assert interaction_scores(X, y, pair_list=[pair]).shape[0] == 1
    assert interaction_scores(X, y, pair_list=[("offer", "sold")]).shape[0] == 6
    assert interaction_scores(X, y, pairs=([pair[0]], [pair[1]]))["p_value"].item() < 1e-9
    assert rank_pairs(fitted, X, y, pair_list=[pair])["finding"].tolist() == ["interaction"]
    assert pair_effect(X, y, ("offer", "sold (month)")).attrs["names"][1] == "sold (month)"
    contrasts = pair_contrasts(X, y, pair).set_index("level_b")["estimate"]
    assert_allclose(contrasts[["Mon", "Fri", "Sat"]], [0, 0, 3], atol=0.35)
    assert PairPlaneDisplay.from_estimator(fitted, X, y, pair).ax_.get_ylabel() == pair[1]
    assert "Sat" in PairEffectDisplay.from_estimator(fitted, pair).effect.stack().tolist()
    assert pair_effect(X, y, (1, -1)).attrs["names"] == ["offer", "wait"]
