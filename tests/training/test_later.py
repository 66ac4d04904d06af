"""Rows that come after the training dates."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from benchmarks.series import TUNED_ON
from crf.export import onnx_inputs, to_onnx
from crf.inspection import explain, export_text

from ..helpers import coin, forest, regressor

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

START = pd.Timestamp("2021").as_unit("s")


def days(numbers):
    return pd.DataFrame(
        {"t": START + pd.to_timedelta(np.asarray(numbers, float), "D").as_unit("s")}
    )


def covered(fitted, X, y):
    low, high = fitted.predict_quantiles(X, [0.05, 0.95]).T
    return np.mean((low <= y) & (y <= high))


def widths(fitted, X):
    return np.diff(fitted.predict_quantiles(X, [0.05, 0.95]))[:, 0]


@pytest.mark.parametrize("n_days", [365, 420, 730, 1095])
def test_an_even_rise_goes_on_into_the_next_year(n_days):
    y = np.linspace(100, 200, n_days)
    fitted = regressor(100).fit(days(range(n_days)), y)
    ahead = np.array([1, 15, 30])
    assert_allclose(fitted.predict(days(n_days - 1 + ahead)), 200 + ahead * (y[1] - y[0]), atol=0.5)
    far = fitted.predict(pd.DataFrame({"t": pd.to_datetime(["2200", "2201"]).as_unit("s")}))
    assert np.all((far > 250) & (far < 301))
    assert_allclose(fitted.predict(days([-500])), 100, atol=0.5)


def test_only_cycles_that_repeat_are_used(rng):
    for n_days, parts in (5, []), (20, ["weekday"]), (365, ["weekday", "day"]):
        t = rng.integers(n_days, size=2000)
        text = export_text(regressor(1, smoothing=0).fit(days(t), rng.random(2000)), max_depth=None)
        assert [part for part in ("weekday", "day", "month") if f" {part}(t)" in text] == parts


def test_seasons_and_weeks_go_on_beside_a_trend(rng):
    def truth(t):
        return t / 10 + 10 * np.sin(t / 365.25 * 2 * np.pi) + 5 * (t % 7 == 0)

    t, later = np.arange(1096), np.arange(1096, 1300)
    fitted = regressor(50).fit(days(t), truth(t) + rng.normal(size=len(t)))
    assert np.abs(fitted.predict(days(later)) - truth(later)).mean() < 2  # a year's trend is 36
    assert covered(fitted, days(later), truth(later) + rng.normal(size=len(later))) > 0.85
    assert fitted.feature_importances_[0] == pytest.approx(1)


def test_a_walk_is_no_worse_than_as_a_number_and_its_intervals_hold_and_widen():
    t, errors, hits, growth = np.arange(1200), [], [], []
    for seed in range(40):
        y = 1000 + np.random.default_rng(seed).normal(size=1200).cumsum()
        dated, plain = (regressor(10).fit(X[:1000], y[:1000]) for X in (days(t), t[:, None]))
        guesses = dated.predict(days(t[1000:])), plain.predict(t[1000:, None])
        errors.append(np.abs(np.array(guesses) - y[1000:]).mean(axis=1))
        hits.append(covered(dated, days(t[1000:]), y[1000:]))
        growth.append(widths(dated, days([900, 1000, 1050, 1200])))
    gaps = np.diff(errors)[:, 0]
    assert gaps.mean() > -2 * gaps.std() / np.sqrt(len(gaps))
    assert 0.8 < np.mean(hits) < 0.97
    assert np.all(np.diff(np.median(growth, axis=0)) > 0)


def test_a_trend_that_has_stopped_does_not_go_on(rng):
    t = np.arange(300)
    fitted = regressor().fit(days(t), np.minimum(t, 140) + rng.normal(size=300))
    assert_allclose(fitted.predict(days([330, 360])), 140, atol=2)


def test_rows_among_the_training_dates_keep_narrow_intervals(rng):
    t = rng.uniform(0, 600, 3000)
    y = np.interp(t, np.arange(601), rng.normal(size=601).cumsum()) + t / 10 + rng.normal(size=3000)
    fitted = regressor(40).fit(days(t[:2000]), y[:2000])
    assert 0.87 < covered(fitted, days(t[2000:]), y[2000:]) < 0.96
    assert np.median(widths(fitted, days(t[2000:]))) < 1.5 * 3.29  # the noise alone has 3.29


@pytest.mark.parametrize(
    ("shape", "low", "high"),
    [
        (lambda y: np.minimum(y, 105), 0, 105),
        (lambda y: np.maximum(y.max() + 1 - y, 0), 0, np.inf),
        (lambda y: np.maximum(-y, -105), -105, 0),
    ],
)
def test_a_trend_passes_neither_a_pile_nor_zero(rng, shape, low, high):
    t = np.arange(400)
    fitted = regressor().fit(days(t), shape(t / 4 + 10 + 3 * rng.normal(size=400)))
    later = days([400, 500, 5000])
    found = np.c_[fitted.predict(later), fitted.predict_quantiles(later, [0, 0.5, 1])]
    assert np.all((found >= low) & (found <= high)) and found[-1, 0] in (low, high)


def test_only_later_rows_leave_the_range(rng):
    t, x = rng.uniform(0, 300, 1000), rng.normal(size=1000)
    y = t / 30 + x + rng.normal(size=1000) / 10
    fitted = regressor().fit(days(t).assign(x=x), y)
    found = fitted.predict(days([t.max(), 400]).assign(x=x.max()))
    assert found[0] == y.max() < found[1] - 2
    assert_allclose(fitted.predict(days(t).assign(x=x)).mean(), y.mean(), rtol=1e-4)


def test_counts_keep_growing_by_the_same_factor(rng):
    t, totals, hits = np.arange(900), [], []
    rates = np.exp(1 + t / 300) * (t % 7 > 0)
    for y in rng.poisson(rates, (9, 900)):
        fitted = regressor(criterion="poisson").fit(days(t[:750]), y[:750])
        found = fitted.predict(days(t[750:]))
        assert found[rates[750:] == 0].max() < 2
        totals.append(found.sum() / rates[750:].sum())
        hits.append(covered(fitted, days(t[750:]), y[750:]))
    assert np.median(np.abs(np.log(totals))) < 0.05  # if it stayed level, 0.25
    assert np.mean(hits) > 0.85


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_odds_go_on(rng, n_classes):
    t = rng.uniform(0, 1000, 30_000)
    scores = np.outer(t / 400 - 2, np.arange(n_classes) == 1)
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    later = np.arange(1150, 1250)
    chances = forest(30).fit(days(t), y).predict_proba(days(later))
    assert_allclose(np.log(chances[:, 1] / chances[:, 0]).mean(), 1, atol=0.25)  # 0.5 at the end


def orders(rng, n_rows, first=0, last=700):
    """Many rows a date, in any order. The customer's birth matters, and a third date does not."""
    t, birth = rng.integers(first, last, n_rows), rng.integers(-20_000, -7000, n_rows)
    X = days(t).assign(birth=days(birth), noise=days(rng.integers(1000, size=n_rows)))
    X["x"] = rng.normal(size=n_rows)
    return X, t / 100 + birth / 5000 + X["x"] + rng.normal(size=n_rows) / 2


def test_each_date_has_its_own_trend_and_one_of_noise_has_none(rng):
    fitted = regressor(30).fit(*orders(rng, 4000))
    X, y = orders(rng, 1000, 750, 850)
    assert abs(np.mean(fitted.predict(X) - y)) < 0.15  # if it stayed level, 1
    assert 0.85 < covered(fitted, X, y) < 0.97
    X, y = orders(rng, 1000)
    young = X.assign(birth=days([-4000] * 1000)), X.assign(birth=days([-7100] * 1000))
    assert_allclose(np.mean(fitted.predict(young[0]) - fitted.predict(young[1])), 0.6, atol=0.15)
    last, beyond = (X.assign(noise=days([day] * 1000)) for day in (999, 999 + 1461))
    assert np.std(fitted.predict(beyond) - fitted.predict(last)) < 0.05
    assert_allclose(widths(fitted, beyond).mean(), widths(fitted, last).mean(), rtol=0.02)


def test_two_dates_that_run_together_share_one_slope(rng):
    t = np.arange(800.0)
    X = days(t).assign(sent=days(t + rng.integers(5, size=800)))
    fitted = regressor().fit(X[:600], (t + rng.normal(size=800))[:600])
    assert_allclose(fitted.predict(X[700:]).mean(), 750, atol=25)


@pytest.mark.parametrize("strays", [["1970"], ["9999-12-31"], ["1970", "9999-12-31", None] * 9])
def test_stray_dates_set_neither_the_span_nor_the_slope(rng, strays):
    t = np.arange(365)
    X, y = days(t), 100 + t / 4 + rng.normal(size=365)
    X.loc[rng.permutation(365)[: len(strays)], "t"] = np.array(strays, "M8[s]")
    fitted = regressor(40).fit(X, y)
    assert_allclose(fitted.predict(days([365, 425])), [191, 206], atol=4)
    marked = pd.DataFrame({"t": np.array(strays, "M8[s]")})
    assert np.all(fitted.predict(marked) <= y.max())


def test_a_late_batch_of_dates_is_no_stray(rng):
    t = np.r_[0:300, 3000:3020]
    fitted = regressor().fit(days(t), 10.0 * (t > 1000) + rng.normal(size=320))
    assert_allclose(fitted.predict(days([150, 3010, 3025])), [0, 10, 10], atol=1.5)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("constrained", ["t", "x"])
def test_constraints_hold_on_later_rows(rng, sign, constrained):
    t, x = rng.uniform(0, 900, 1500), rng.normal(size=1500)
    y = t / 100 + np.sin(t / 58) / 4 + 2 * x + rng.normal(size=1500)
    fitted = regressor(monotonic_cst={constrained: sign}).fit(days(t).assign(x=x), y)
    times, values = np.meshgrid(np.linspace(-100, 3000, 200), np.linspace(-5, 5, 30), indexing="ij")
    found = fitted.predict(days(times.ravel()).assign(x=values.ravel())).reshape(times.shape)
    assert np.all(sign * np.diff(found, axis=int(constrained == "x")) >= 0)
    assert (found[-1].mean() > found[70].mean() + 3) == ((constrained, sign) != ("t", -1))


def test_groups_and_out_of_bag_rows_have_the_trend(rng):
    t, people = rng.uniform(0, 500, 2000), np.arange(2000) % 100
    y = t / 10 + rng.normal(size=100)[people] + rng.normal(size=2000)
    fitted = regressor(40, oob_score=True).fit(days(t), y, groups=people)
    assert fitted.oob_score_ > 0.98
    assert_allclose(fitted.predict(days(np.arange(550, 650))).mean(), 60, atol=1)


def test_a_warm_start_learns_new_dates(rng):
    t = np.arange(600)
    y = t / 10 + 30 * (t >= 500) + rng.normal(size=600)
    fitted = regressor(2, warm_start=True, main_effects=False).fit(days(t[:400]), y[:400])
    found = fitted.set_params(n_estimators=60).fit(days(t), y).predict(days([450, 550]))
    assert found[1] - found[0] > 30


def test_without_main_effects_no_trend_goes_on():
    fitted = regressor(main_effects=False).fit(days(range(365)), np.arange(365.0))
    assert np.all(fitted.predict(days([400, 4000])) <= 364)


@pytest.mark.parametrize("kind", ["number", "walk", "counts", "two", "three", "array"])
def test_onnx_explanations_threads_and_stored_forests_agree_on_later_rows(rng, kind):
    X, y = orders(rng, 1500, last=1200)
    X.loc[:5, "t"] = np.array(["9999", None] * 3, "M8[s]")
    if kind == "walk":
        y = rng.normal(size=1200).cumsum()[
            np.nan_to_num((X["t"] - START).dt.days).astype(int) % 1200
        ]
    targets = {
        "counts": rng.poisson(np.exp(y / 5)),
        "two": coin(rng, y - y.mean()),
        "three": y // 8 % 3,
    }
    make, y = forest if kind in ("two", "three") else regressor, targets.get(kind, y)
    later = pd.concat([X[:20], orders(rng, 30, 1100, 4000)[0]])
    if kind == "array":
        X, later = (each[["t", "birth"]].to_numpy() for each in (X, later))
    settings = {"criterion": "poisson"} if kind == "counts" else {}
    fitted = make(8, **settings).fit(X, y)
    method = "predict" if make is regressor else "predict_proba"
    expected = getattr(fitted, method)(later)
    assert fitted._model.trends
    assert kind != "walk" or any(each.stops.any() for each in fitted._model.encoding.calendars)

    for other in pickle.loads(pickle.dumps(fitted)), make(8, n_jobs=3, **settings).fit(X, y):
        assert_array_equal(getattr(other, method)(later), expected)
    session = onnxruntime.InferenceSession(to_onnx(fitted).SerializeToString())
    assert_allclose(session.run(None, onnx_inputs(fitted, later))[-1], expected, atol=1e-5)
    found = explain(fitted, later, background=X[:30])
    totals = found.values.sum(axis=1) + found.base_values
    if make is forest:
        totals = softmax(totals, axis=1)
    else:
        totals = np.clip(np.exp(totals) if settings else totals, *found.bounds)
    assert_allclose(totals, expected, atol=1e-5)


@pytest.mark.parametrize("n_dates", [1, 2, 3, 5])
def test_a_few_waves_of_a_survey_give_sane_predictions(rng, n_dates):
    t = 365 * rng.integers(n_dates, size=500)
    fitted = regressor().fit(days(t), t / 365 + rng.normal(size=500) / 4)
    low, found, high = fitted.predict_quantiles(days([365 * n_dates]), [0.05, 0.5, 0.95])[0]
    assert n_dates - 1.2 < found < n_dates + 0.2 and low < found < high


def test_a_year_of_share_prices_is_followed_by_its_last_level():
    X, y = TUNED_ON["stocks, 2000-15"].load()
    errors = []
    for year in range(2000, 2015):
        train = np.flatnonzero(X["when"].dt.year == year)
        later = train[-1] + 1 + np.arange(10)
        found = regressor().fit(X.iloc[train], y[train]).predict(X.iloc[later])
        errors.append([np.abs(each / y[later] - 1).mean() for each in (found, y[train[-1]])])
    ours, naive = np.mean(errors, axis=0)
    assert ours < 1.25 * naive < 0.03


@pytest.mark.parametrize("name", ["diabetes drugs", "alcohol sales"])
def test_growing_sales_pass_their_old_maximum(name):
    X, y = TUNED_ON[name].load()
    n = len(y) * 5 // 6
    fitted = regressor(50).fit(X[:n], y[:n])
    found, level = fitted.predict(X[n:]), y[n - 12 : n].mean()
    assert abs(found.mean() - y[n:].mean()) < 0.7 * abs(level - y[n:].mean())
    assert found.max() > y[:n].max()


@pytest.mark.parametrize("n", [12_000, 14_800])
def test_intervals_cover_the_coming_months_of_demand(n):
    X, y = TUNED_ON["power, half-hourly"].load()
    assert covered(regressor().fit(X[:n], y[:n]), X[n : n + 2600], y[n : n + 2600]) > 0.85


def test_seasons_go_on_though_the_level_wanders_more(rng):
    months = pd.DataFrame({"t": pd.date_range("2000", periods=132, freq="MS")})
    season = np.resize(np.sin(np.arange(12) * np.pi / 6), 132)
    for y in 3 * season + rng.normal(size=(10, 132)).cumsum(axis=1):
        found = regressor().fit(months[:120], y[:120])._model.encoding.calendars[0]
        assert not found.stops.any()


@pytest.mark.parametrize("seed", range(3))
def test_a_launch_neither_falls_in_january_nor_explodes(seed):
    y = np.random.default_rng(seed).poisson(np.clip((np.arange(730) - 500) / 4, 0, None))
    found = (
        regressor(criterion="poisson").fit(days(range(730)), y).predict(days([730, 900, 65_000]))
    )
    assert 40 < found[0] < 80 and np.all(found[1:] < 4.5 * 80)


def test_bands_of_growing_counts_grow_with_them(rng):
    t, hits = np.arange(880), []
    for y in rng.poisson(np.exp(1 + t / 150) * rng.gamma(20, 1 / 20, (5, 880))):
        hits.append(
            covered(
                regressor(criterion="poisson").fit(days(t[:730]), y[:730]), days(t[730:]), y[730:]
            )
        )
    assert np.mean(hits) > 0.85


@pytest.mark.parametrize(
    ("real", "strays"),
    [
        (np.arange(730), [1130]),
        (np.repeat([0, 365, 730], 100), [2_900_000]),
        (np.repeat(np.arange(0, 1440, 30), 5), [28_000, 2_900_000, -44_000, -18_000]),
    ],
)
def test_mistyped_years_and_marks_leave_the_forecast_as_it_was(rng, real, strays):
    for noise in rng.normal(size=(5, len(real))):
        y, later = 100 + real / 10 + noise, days([real[-1] + 100])
        clean = regressor().fit(days(real), y).predict(later)
        dirty = regressor().fit(days([*real, *strays]), [*y, *y[: len(strays)]]).predict(later)
        assert clean > y.max() + 5 and abs(dirty - clean) < 3


@pytest.mark.parametrize("years", [70, -100])
def test_a_mistyped_year_beside_a_missing_date_leaves_the_intervals(rng, years):
    t, later = np.arange(1095.0), np.arange(1095, 1275)
    y, y_later = (100 + each / 10 + rng.normal(size=len(each)) for each in (t, later))
    t[10], t[30 if years > 0 else 1060] = np.nan, 365 * years
    fitted = regressor(50).fit(days(t), y)
    assert covered(fitted, days(later), y_later) > 0.85
    assert widths(fitted, days(later)).mean() < 2 * 3.29  # twice that of the noise alone


def test_a_mark_that_rows_share_keeps_its_own_level_beside_a_trend(rng):
    t = np.r_[0:730, [2_900_000] * 30]
    fitted = regressor().fit(days(t), np.where(t < 730, 100 + t / 10, 50) + rng.normal(size=760))
    assert_allclose(fitted.predict(days([2_900_000, 740])), [50, 174], atol=3)


@pytest.mark.parametrize("t", [np.repeat([0, 365, 730, 1095, 3650], 100), np.r_[0:730, 1600:1606]])
def test_a_small_or_lone_last_batch_sets_the_level(rng, t):
    fitted = regressor().fit(days(t), 10.0 * (t > 1500) + rng.normal(size=len(t)))
    assert fitted.predict(days([t[-1] + 1])) > 7


@pytest.mark.parametrize("sign", [1, -1])
def test_closed_days_stay_closed_and_small_shops_small(rng, sign):
    t = np.arange(1150)
    size = np.select([t % 7 == 2, t % 7 == 3], [0, 0.02], 1)
    X, y = days(t), size * (400 + sign * t / 5 + 3 * rng.normal(size=1150))
    fitted = regressor().fit(X[:950], y[:950])
    found = fitted.predict(X[950:])
    assert np.abs(found - y[950:])[size[950:] < 1].mean() < 4  # the slope's own mean is 20
    assert np.abs(found - y[950:]).mean() < 15
    session = onnxruntime.InferenceSession(to_onnx(fitted).SerializeToString())
    assert_allclose(session.run(None, onnx_inputs(fitted, X[950:]))[0], found, atol=1e-4)
    told = explain(fitted, X[950:], background=X[:20])
    assert_allclose(
        np.clip(told.values.sum(axis=1) + told.base_values, *told.bounds), found, atol=1e-4
    )


def test_ties_in_a_rounded_rise_are_no_pile():
    fitted = regressor().fit(days(range(730)), np.round(np.linspace(10, 60, 730)))
    assert_allclose(fitted.predict(days([900])), 71.7, atol=1.5)


def test_a_running_id_beside_the_date_leaves_it_the_trend():
    X = days(range(911)).assign(id=range(911))
    fitted = regressor().fit(X[:730], np.linspace(100, 200, 730))
    assert_allclose(fitted.predict(X[-1:]), 224.5, atol=3)


def test_the_rows_of_a_warm_start_get_narrow_intervals(rng):
    X, y = days(range(900)), rng.normal(size=900).cumsum()
    fitted = regressor(5, warm_start=True).fit(X[:500], y[:500])
    found = widths(fitted.set_params(n_estimators=10).fit(X, y), days([300, 899, 1000]))
    assert found[1] < 2 * found[0] < found[2]
