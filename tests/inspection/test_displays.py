import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from crf.inspection import (
    DropoutHistoryDisplay,
    PairEffectDisplay,
    PairHeatmapDisplay,
    PairPlaneDisplay,
    TopPairsDisplay,
    export_text,
    rank_pairs,
)

from ..helpers import forest, mixed_frame, regressor, xor_table

NAMES = ["cost $ in $", "a_b^c", "größe", "<b>"]


def drawn_text(display):
    """The text that reaches the picture; mathematics would be broken into glyphs."""
    file = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(file, format="svg")
    return (
        "\n".join(re.findall(r">([^<]*)</text>", file.getvalue()))
        .replace("&lt;", "<")
        .replace("&gt;", ">")
    )


def test_names_are_shown_as_typed(blobs):
    X, y = pd.DataFrame(blobs[0][:, :4], columns=NAMES), np.array(["$a$", "_b", "c"])[blobs[1]]
    fitted = forest().fit(X, y)
    planes = [
        PairPlaneDisplay.from_estimator(fitted, X, y, pair) for pair in (NAMES[:2], NAMES[2:])
    ]
    for text in (
        rank_pairs(fitted).to_string(),
        export_text(fitted),
        drawn_text(TopPairsDisplay.from_estimator(fitted)),
        drawn_text(PairHeatmapDisplay.from_estimator(fitted)),
        "".join(map(drawn_text, planes)),
    ):
        assert all(name in text for name in NAMES)
    assert "$a$\n_b" in drawn_text(planes[0])


def test_bars_show_the_ranking_and_mark_interactions(rng):
    X, y = xor_table(rng)
    fitted, ax = forest().fit(X, y), plt.subplots()[1]
    display = TopPairsDisplay.from_estimator(fitted, X, y, top=3, ax=ax)
    assert display.ax_ is ax
    assert_allclose(display.bars_.datavalues, rank_pairs(fitted, X, y, top=3)["added_importance"])
    assert_allclose(
        TopPairsDisplay.from_estimator(fitted).bars_.datavalues,
        rank_pairs(fitted, top=15)["pooled_importance"],
    )
    assert [t.get_text() for t in ax.get_yticklabels() if "*" in t.get_text()] == ["x0  &  x1 *"]


@pytest.mark.parametrize("pairs", [None, (range(100), range(100, 300))])
def test_heat_map_of_a_wide_table_shows_the_strongest_columns(rng, pairs):
    X = rng.normal(size=(300, 300))
    fitted = forest(pairs=pairs).fit(X, X[:, 7] + X[:, 207] > 0)
    display = PairHeatmapDisplay.from_estimator(fitted, max_features=12)
    rows, columns = (
        [int(name[1:]) for name in names] for names in (display.row_names, display.column_names)
    )
    assert 7 in rows[:2] and 207 in columns[:2]
    expected = fitted.pooled_pair_importances_[
        np.ix_(rows, np.subtract(columns, 100 if pairs else 0))
    ]
    assert_array_equal(np.nan_to_num(display.values), expected)
    assert "of 300 columns" in display.ax_.get_title()
    assert len(PairHeatmapDisplay.from_estimator(fitted, max_features=300).ax_.get_xticks()) <= 40


def test_plane_is_in_the_users_units(rng):
    X = rng.normal(size=(500, 2)) * [1000, 0.01] + [5e4, 3]
    y = (X[:, 0] - 5e4) / 1000 > (X[:, 1] - 3) / 0.01
    display = PairPlaneDisplay.from_estimator(forest().fit(X, y), X, y, (0, 1))
    assert_allclose(display.centres_, [X[~y].mean(axis=0), X[y].mean(axis=0)])
    assert_allclose(display.radii_, [[1000, 0.01]] * 2, rtol=0.15)
    line = display.ax_.lines[-1]
    (a, b), (da, db) = line.get_xy1(), np.subtract(line.get_xy2(), line.get_xy1())
    agree = np.mean(((X[:, 0] - a) * db > (X[:, 1] - b) * da) == y)
    assert max(agree, 1 - agree) > 0.9


@pytest.mark.parametrize("split", ["line", "quadrant"])
def test_plane_of_text_missing_and_constant_columns(rng, split):
    X, y = mixed_frame(rng)
    X["flat"] = 1.0
    fitted = forest(split=split).fit(X, y)
    display = PairPlaneDisplay.from_estimator(fitted, X, y, ("colour", "size"))
    assert display.centres_ is None
    assert {t.get_text() for t in display.ax_.get_xticklabels()} == set(X["colour"])
    assert "split" in drawn_text(PairPlaneDisplay.from_estimator(fitted, X, y, ("size", "flat")))


def test_history():
    history = [{"update": k, "layer": "$fc$", "dropped": k / 10, "changed": 0.5} for k in range(3)]
    display = DropoutHistoryDisplay(history).plot()
    assert_allclose([line.get_ydata() for line in display.lines_], [[0, 10, 20], [50] * 3])
    assert "$fc$: dropped" in drawn_text(display)
    with pytest.raises(ValueError, match="empty"):
        DropoutHistoryDisplay([]).plot()


@pytest.mark.parametrize("split", ["line", "quadrant"])
def test_exported_rules_predict_as_the_tree_does(blobs, split):
    X, y = blobs[0] * np.logspace(-3, 4, 8) + np.linspace(-1e5, 1e5, 8), blobs[1]
    X[:, 7] = 2
    fitted = forest(1, split=split, main_effects=False).fit(X, y)
    source = re.sub(r"class (\d) .*", r"label = \1", export_text(fitted, max_depth=None, digits=7))
    for row, expected in zip(X, fitted.predict(X), strict=True):
        scope = {f"x{column}": value for column, value in enumerate(row)}
        exec(source, scope)
        assert scope["label"] == expected


@pytest.mark.parametrize("split", ["line", "quadrant"])
def test_exported_rules_of_one_column_reproduce_apply(rng, split):
    x = rng.normal(size=60)
    for seed in range(30):
        fitted = forest(1, split=split, random_state=seed).fit(x[:, None], np.sin(4 * x) > 0)
        numbers = iter(range(99))
        text = export_text(fitted, max_depth=None, digits=8)
        source = re.sub("class .*", lambda _, numbers=numbers: f"leaf = {next(numbers)}", text)
        for value, expected in zip(x, fitted.apply(x[:, None])[:, 0], strict=True):
            exec(source, scope := {"x0": value})
            assert scope["leaf"] == expected


def test_exported_rules_of_text_reproduce_apply(rng):
    X = pd.DataFrame(
        {"sex": rng.choice(["male", "female"], 300), "town": rng.choice(list("abcdefg"), 300)}
    )
    y = (X["sex"] == "male") ^ X["town"].isin(list("abc"))
    for column in X:
        fitted = regressor(1, smoothing=0).fit(X[[column]], y * 1.0)
        numbers = iter(range(999))
        text = export_text(fitted, max_depth=None)
        source = re.sub("value .*", lambda _, numbers=numbers: f"leaf = {next(numbers)}", text)
        source = re.sub(
            r" is (not )?(?:one of \{(.*)\}|(\w+)):", r" \1in '\2\3'.split(', '):", source
        )
        for value, expected in zip(X[column], fitted.apply(X[[column]])[:, 0], strict=True):
            exec(source, scope := {column: value})
            assert scope["leaf"] == expected


def test_exported_rules_name_categories_and_stop_at_max_depth(rng):
    fitted = forest().fit(*mixed_frame(rng))
    text = "\n".join(export_text(fitted, tree) for tree in range(20))
    assert all(
        part in text for part in ("if colour is ", "score1(colour) = {", "is missing", "...")
    )
    with pytest.raises(ValueError, match="tree must be an integer from 0 to 19"):
        export_text(fitted, 20)


def test_plane_takes_integer_labels_long_names_and_many_classes(rng):
    X, y = (
        pd.DataFrame(rng.normal(size=(240, 3)) + np.array([0, 10, 20]), columns=[2, 0, 1]),
        np.arange(240) % 12,
    )
    display = PairPlaneDisplay.from_estimator(forest().fit(X, y), X, y, (0, 1))
    assert_allclose(display.centres_.mean(axis=0), X[[0, 1]].mean())
    assert len({tuple(colour) for colour in display.ax_.collections[0].get_facecolors()}) == 12
    X = X.add_prefix("a name that goes on and on, as survey questions will often do ")
    display = PairPlaneDisplay.from_estimator(regressor().fit(X, y), X, y, X.columns[:2])
    assert "above the mean" in drawn_text(display)
    label = display.ax_.yaxis.label.get_window_extent()
    assert 0 <= label.y0 < label.y1 <= display.figure_.bbox.height


def test_effect_lines_are_the_observed_values_and_names_stay_text(rng):
    X = pd.DataFrame({NAMES[0]: rng.normal(size=600), NAMES[1]: rng.choice(["$a$", "_b"], 600)})
    display = PairEffectDisplay.from_data(X, X[NAMES[0]] * (X[NAMES[1]] == "_b"), NAMES[:2])
    drawn = [bars.lines[0].get_ydata() for bars in display.ax_.containers]
    assert_allclose(np.array(drawn, float).T.ravel(), display.effect["observed"])
    assert all(part in drawn_text(display) for part in (*NAMES[:2], "$a$", "_b", " to "))


def test_effect_of_many_levels_and_classes_is_a_heat_map(rng):
    X = pd.DataFrame(rng.integers(7, size=(3000, 2)))
    y = np.where(X[0] == X[1], "same", rng.choice(["one", "other"], 3000))
    display = PairEffectDisplay.from_data(X, y, (0, 1))
    assert_array_equal(display.ax_.images[0].get_array() > 0.3, np.eye(7))
    assert "y = same" in drawn_text(display)
    with pytest.raises(ValueError, match="label must be one of"):
        PairEffectDisplay(display.effect, label="none").plot()
