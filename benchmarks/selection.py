"""`PairSelector` beside scikit-learn's selectors, by a later model's loss on new rows.

Each selector sees 1,500 rows, or two thirds of a smaller table. `SelectKBest` has the F test, and
its number of columns is halved by a grid search of the later model. `SelectFromModel` keeps the
columns above the mean in a random forest's importances. `RFECV` drops a tenth at a time by the same
forest. The later models are a tuned linear one and LightGBM.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFECV, SelectFromModel, SelectKBest, f_classif, f_regression
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from crf import PairSelector

from . import real_tables, tables

_TRAINING_ROWS, _NEW_ROWS = 1500, 3000
REAL = ["churn", "telco", "attrition", "juice", "cells", "hpc"]


def _cases(seed: int) -> Iterator[tuple[str, str, Any, Any]]:
    rng, n = np.random.default_rng(seed), _TRAINING_ROWS + _NEW_ROWS
    X, noise = rng.normal(size=(n, 60)), rng.normal(size=n)
    copies = X[:, :3].repeat(10, axis=1) + 0.1 * X[:, 30:]
    yield "pairs", "products", X, (X[:, :3] * X[:, 3:6]).sum(axis=1) + noise
    yield "pairs", "XOR", X, np.sign(X[:, :3] * X[:, 3:6]).sum(axis=1) + noise > 0
    yield "few slopes", "number", X, X[:, :5].sum(axis=1) + 2 * noise
    yield "few slopes", "classes", X, X[:, :9].sum(axis=1) + 2 * noise > 0
    yield "near copies", "number", np.c_[copies, X[:, 3:30]], X[:, :3].sum(axis=1) + X[:, 3] + noise
    yield "all faint", "number", X, X.sum(axis=1) + 8 * noise
    for name in [*REAL, *list(real_tables.REGRESSION)[:3]]:
        table, y = real_tables.load(name, n)
        rows = rng.permutation(len(y))
        X = np.nan_to_num(scale(pd.get_dummies(table).astype(float))).clip(-5, 5)[rows]
        yield "real", name, X, y[rows]
        yield "real among noise", name, np.c_[X, rng.normal(size=(len(y), 100))], y[rows]


def _later_models(is_number: bool) -> dict[str, Any]:
    trees = {"learning_rate": 0.05, "num_leaves": 15, "n_jobs": 1, "verbose": -1}
    if is_number:
        return {"linear": RidgeCV(np.logspace(-1, 4, 11)), "LightGBM": LGBMRegressor(**trees)}
    linear = LogisticRegressionCV(Cs=np.logspace(-3, 1, 5), cv=3, scoring="neg_log_loss")
    return {"linear": linear, "LightGBM": LGBMClassifier(**trees)}


def _support(name: str, X: Any, y: Any, is_number: bool, seed: int) -> Any:
    scoring = "neg_mean_squared_error" if is_number else "neg_log_loss"
    make = RandomForestRegressor if is_number else RandomForestClassifier
    forest = make(50, min_samples_leaf=5, max_features=0.3, random_state=seed)
    if name == "SelectKBest":
        steps = [("best", SelectKBest(f_regression if is_number else f_classif))]
        steps += [("later", _later_models(is_number)["linear"])]
        sizes = {"best__k": sorted({-(-X.shape[1] // 2**halvings) for halvings in range(8)})}
        search = GridSearchCV(Pipeline(steps), sizes, scoring=scoring, cv=3).fit(X, y)
        return search.best_estimator_["best"].get_support()
    selectors = {
        "PairSelector": PairSelector(random_state=seed),
        "SelectFromModel": SelectFromModel(forest),
        "RFECV": RFECV(forest, step=0.1, cv=3, scoring=scoring),
    }
    return selectors[name].fit(X, y).get_support()


def _losses(X: Any, y: Any, n: int, is_number: bool) -> pd.Series:
    found = {}
    for name, model in _later_models(is_number).items():
        model.fit(X[:n], y[:n])
        if is_number:
            found[name] = mean_squared_error(y[n:], model.predict(X[n:]))
        else:
            found[name] = log_loss(y[n:], model.predict_proba(X[n:]), labels=model.classes_)
    return pd.Series(found)


def selectors(_: Path, seed: int) -> None:
    """Losses are over that of the same later model on all columns."""
    rows = {}
    for kind, table, X, y in _cases(seed):
        n, is_number = min(_TRAINING_ROWS, len(y) * 2 // 3), y.dtype.kind == "f"
        with_all = _losses(X, y, n, is_number)
        for name in "PairSelector", "SelectKBest", "SelectFromModel", "RFECV":
            start = time.perf_counter()
            kept = _support(name, X[:n], y[:n], is_number, seed)
            cost = {"columns": kept.sum(), "seconds": time.perf_counter() - start}
            rows[kind, table, name] = {**_losses(X[:, kept], y, n, is_number) / with_all, **cost}
    found = pd.DataFrame(rows).T
    tables.show(found)
    tables.show(np.exp(np.log(found).groupby(level=[0, 2], sort=False).mean()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        tables.main(__doc__, selectors)
