"""The time to explain a row, beside shap's permutation explainer on the same forest."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shap
from threadpoolctl import threadpool_limits

from crf import CompositeRandomForestClassifier, CompositeRandomForestRegressor
from crf.inspection import explain

from . import real_tables, tables
from .measure import seconds

N_ROWS = 20


def _times(name: str) -> dict[str, float]:
    """Text goes in as declared codes, since shap takes only numbers and is fastest on arrays."""
    table, y = real_tables.load(name)
    text = ~table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    X = table.assign(**{c: table[c].factorize()[0] for c in table.columns[text]}).to_numpy(float)
    classes = name in real_tables.CLASSIFICATION
    make: Any = CompositeRandomForestClassifier if classes else CompositeRandomForestRegressor
    forest = make(categorical_features=text, random_state=0).fit(X, y)
    order = np.random.default_rng(0).permutation(len(X))
    rows, background = X[order[:N_ROWS]], X[order[-100:]]
    peer = shap.PermutationExplainer(
        forest.predict_proba if classes else forest.predict, background
    )
    peer(rows[:1])  # compiles its helpers
    times = {
        "crf ms": seconds(partial(explain, forest, rows, background), 2),
        "with pairs ms": seconds(partial(explain, forest, rows, background, pairs=True)),
        "shap ms": seconds(partial(peer, rows[:5], silent=True)) * N_ROWS / 5,
    }
    return {key: 1000 * value / N_ROWS for key, value in times.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        names = [*real_tables.CLASSIFICATION, *real_tables.REGRESSION]
        frame = pd.DataFrame({name: _times(name) for name in names}).T
    frame["shap / crf"] = frame["shap ms"] / frame["crf ms"]
    frame.loc["geometric mean"] = np.exp(np.log(frame).mean())
    tables.show(frame, 1)
