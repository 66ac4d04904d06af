"""The framework-free part of deterministic dropout."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

import crf
from crf.dropout import connection_importances, dropout_mask
from crf.dropout._sample import collect

from ..helpers import run_python


@pytest.fixture
def layer(rng):
    return draw_layer(rng)


def draw_layer(rng):
    """12 inputs, of which the first 6 follow the class, and 5 outputs."""
    y = rng.integers(3, size=600)
    inputs = rng.normal(size=(600, 12))
    inputs[:, :6] += np.eye(3)[y][:, [0, 1, 2, 0, 1, 2]] * 1.5
    return inputs, np.maximum(inputs @ rng.normal(size=(12, 5)), 0), y


def test_the_paper_recipe_is_the_paper_forest(layer):
    inputs, outputs, y = layer
    seed = np.random.RandomState(0).randint(2**31)
    expected = crf.CompositeRandomForestClassifier(
        pairs=(range(12), range(12, 17)), random_state=seed, **crf.PAPER
    ).fit(np.hstack([inputs, outputs]), y)
    actual = connection_importances(*layer, recipe="paper", random_state=0)
    assert_array_equal(actual, expected.pair_importances_)


@pytest.mark.parametrize("n_noise", [0, 400])
def test_useful_inputs_stay_whole_and_noise_loses_all_connections(layer, rng, n_noise):
    inputs, _, y = layer
    inputs = np.hstack([inputs, rng.normal(size=(600, n_noise))])
    outputs = np.maximum(inputs @ rng.normal(size=(inputs.shape[1], 40)), 0)
    scores = connection_importances(inputs, outputs, y, random_state=0)
    mask = dropout_mask(scores, kappa=0)
    assert mask[:6].all() and mask[6:].mean() < 0.1
    assert_array_equal(mask.any(axis=1), mask.all(axis=1))
    assert mask.sum() < dropout_mask(scores, kappa=0.5).sum()


def test_a_few_inputs_of_noise_keep_next_to_nothing_in_the_mean_of_five_tables(rng):
    of_noise = []
    for _ in range(5):
        inputs, _, y = draw_layer(rng)
        outputs = np.maximum(inputs @ rng.normal(size=(inputs.shape[1], 40)), 0)
        scores = connection_importances(inputs, outputs, y, random_state=0)
        mask = dropout_mask(scores, kappa=0)
        assert mask[:6].all()
        assert mask.sum() < dropout_mask(scores, kappa=0.5).sum()
        of_noise.append(mask[6:].mean())
    assert np.mean(of_noise) < 0.1


def digits(rng):
    X, y = load_digits(return_X_y=True)
    return X[:, X.std(axis=0) > 4], y


def boards(rng):
    """Whether a player has a line. Each square says little by itself, and all are needed."""
    squares = rng.integers(3, size=(1500, 3, 3))
    own = squares == 0
    crosses = own[:, [0, 1, 2], [0, 1, 2]].all(axis=1) | own[:, [0, 1, 2], [2, 1, 0]].all(axis=1)
    y = own.all(axis=1).any(axis=1) | own.all(axis=2).any(axis=1) | crosses
    return own.reshape(-1, 9).astype(float), y


def small_steps(rng):
    inputs = rng.normal(size=(1500, 30))
    return inputs, inputs @ np.linspace(0.5, 1.5, 30) + rng.normal(size=1500)


def rare_categories(rng):
    people = rng.integers(250, size=1500)
    inputs = np.column_stack([rng.normal(size=1500), np.eye(250)[people]])
    return inputs, inputs @ np.r_[1, rng.normal(size=250)] + rng.normal(size=1500) / 3


def faint(rng):
    inputs = rng.normal(size=(300, 100))
    return inputs, rng.logistic(size=300) < 0.3 * inputs.sum(axis=1)


@pytest.mark.parametrize("table", [digits, boards, small_steps, rare_categories, faint])
def test_a_table_whose_inputs_are_all_useful_is_not_masked(rng, table):
    inputs, y = table(rng)
    outputs = np.maximum(inputs @ rng.normal(size=(inputs.shape[1], 32)), 0)
    assert dropout_mask(connection_importances(inputs, outputs, y, random_state=0), 0).all()


@pytest.mark.parametrize("together", ["xor", "difference"])
@pytest.mark.parametrize("target", ["classes", "fractions", "whole numbers"])
def test_inputs_that_matter_only_together_are_kept(rng, target, together):
    inputs = rng.normal(size=(1500, 20))
    joint = 2 * np.sign(inputs[:, 0] * inputs[:, 1])
    if together == "difference":
        joint = 2 * inputs[:, 1].copy()
        inputs[:, :2] = inputs[:, :1] + np.outer(joint, [-0.02, 0.02])
    outputs = np.maximum(inputs @ rng.normal(size=(20, 8)), 0)
    y = joint + 2 * inputs[:, 2] + rng.normal(size=1500)
    y = {"classes": y > 0, "fractions": y, "whole numbers": np.round(100 * y)}[target]
    mask = dropout_mask(connection_importances(inputs, outputs, y, random_state=0), kappa=0)
    assert mask[:3].all() and mask[3:].mean() < 0.25


def test_a_constant_input_is_kept(layer):
    inputs, outputs, y = layer
    scores = connection_importances(np.c_[inputs, np.ones(600)], outputs, y, random_state=0)
    assert dropout_mask(scores, 0).all(axis=1).tolist() == [True] * 6 + [False] * 6 + [True]


def test_all_forms_of_labels_agree(layer):
    inputs, outputs, y = layer
    expected = connection_importances(inputs, outputs, y, random_state=0, max_rows=200)
    for labels in np.eye(3)[y], np.eye(3)[y] * 0.85 + 0.05, y[:, None], y.astype(float), y.tolist():
        actual = connection_importances(inputs, outputs, labels, random_state=0, max_rows=200)
        assert_array_equal(actual, expected)


def test_refusals(layer):
    inputs, outputs, y = layer
    for target, cause in (
        (inputs[:, :2], "Regression"),
        (y[1:], "one row"),
    ):
        with pytest.raises(ValueError, match=cause):
            connection_importances(inputs, outputs, target)
    with pytest.raises(ValueError, match=r"Non-finite activations.*outputs"):
        connection_importances(inputs, outputs * np.nan, y)
    for name, value in {
        "recipe": "best",
        "importance": 1,
        "forest": {"trees": 1},
        "max_rows": 0,
    }.items():
        with pytest.raises(ValueError, match=f"{name} must"):
            connection_importances(*layer, **{name: value})
    with pytest.raises(TypeError, match="kapa"):
        connection_importances(*layer, kapa=1)


def test_sampling_from_batches_is_fair_and_runs_few_rows(rng):
    rows, seen = np.arange(20_000), []

    def capture(x, n_rows):
        seen.append(n_rows)
        return {"layer": (x[:, None], -x[:, None])}

    batches = ((batch, batch // 2000) for batch in np.split(rows, 200))
    found = collect(batches, capture, 1000, rng)
    (inputs, outputs), y = found.activations["layer"], found.y
    assert_array_equal(inputs[:, 0] // 2000, y)
    assert_array_equal(inputs, -outputs)
    assert len(np.unique(inputs)) == 1000 and sum(seen) < 6000
    assert np.all(np.abs(np.bincount(y) - 100) < 35)


def test_importing_crf_loads_no_framework_and_a_missing_one_names_its_extra():
    run_python(
        """
        import importlib, sys
        import pytest
        import crf, crf.dropout, crf.inspection

        heavy = {"torch", "keras", "lightning", "jax", "tensorflow", "matplotlib"}
        assert not heavy & set(sys.modules)
        for extra in "torch", "keras", "lightning":
            sys.modules[extra] = None
            with pytest.raises(ImportError, match=f"'{extra}' extra"):
                importlib.import_module(f"crf.dropout.{extra}")
        sys.modules["matplotlib"] = None
        with pytest.raises(ImportError, match="'plot' extra"):
            crf.inspection.PairHeatmapDisplay([[1]], ["a"], ["b"]).plot()
        """
    )
