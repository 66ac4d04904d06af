"""The matrices of pairs, as `dir` and `hasattr` see them."""

import rlcompleter

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from ..helpers import forest, regressor

MATRICES = {"pair_importances_", "pooled_pair_importances_", "pair_draws_"}


@pytest.mark.parametrize("make", [forest, regressor])
def test_a_fitted_forest_lists_the_matrices_and_builds_none(blobs, make):
    assert not any(name in dir(make()) or hasattr(make(), name) for name in MATRICES)
    fitted = make(2).fit(*blobs)
    assert MATRICES.issubset(dir(fitted))
    assert rlcompleter.Completer({"f": fitted}).complete("f.pair_i", 0) == "f.pair_importances_"
    assert fitted._repr_html_() and make_pipeline(fitted)._repr_html_()
    assert not fitted._model.importances._matrices


@pytest.mark.parametrize("cause", ["without_importances", "rank_pairs", "kept no importances"])
def test_a_matrix_that_cannot_be_built_is_no_attribute_and_says_why(rng, monkeypatch, cause):
    if cause == "kept no importances":
        for module in "_importance.tally", "_training.growth":
            monkeypatch.setattr(f"crf.{module}.MAX_BYTES", 1000)
    n_columns = 17_000 if cause == "rank_pairs" else 300
    fitted = forest(2, interactions=False).fit(rng.normal(size=(20, n_columns)), np.arange(20) % 2)
    if cause == "without_importances":
        fitted = fitted.without_importances()
    for name in MATRICES:
        assert not hasattr(fitted, name) and name not in dir(fitted)
        with pytest.raises(ValueError, match=cause):
            getattr(fitted, name)
