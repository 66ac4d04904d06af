"""The plain models that a careful user would try, and a file of their losses."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .tasks import Task

STORED = Path(__file__).with_name("peers.csv")
PEERS = ["linear", "LightGBM", "ExtraTrees"]


def _held_out(task: Task) -> Any:
    """15% of the rows, with their copies. The first row of each class stays in training."""
    held = np.random.default_rng(0).random(len(task.y)) < 0.15
    if task.has_classes:
        held[task.originals[np.unique(task.y, return_index=True)[1]]] = False
    return held[task.originals]


def constant(task: Task) -> float:
    if not task.has_classes:
        return task.loss(np.mean(task.y))
    shares = np.bincount(task.y, minlength=task.truth.shape[1]) / len(task.y)
    return task.loss(np.broadcast_to(shares, task.truth.shape))


def linear(task: Task) -> float:
    """A ridge or logistic regression, whose penalty is chosen on held-out rows."""
    X, X_new, y, held = task.X, task.X_new, task.y, _held_out(task)
    if not sparse.issparse(X):
        encoder = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore"),
                make_column_selector(dtype_include="category"),
            ),
            remainder=make_pipeline(SimpleImputer(), StandardScaler()),
        )
        X, X_new = encoder.fit_transform(X), encoder.transform(X_new)

    def fit(penalty: float, rows: Any) -> Any:
        model = LogisticRegression(C=1 / penalty) if task.has_classes else Ridge(penalty)
        return model.fit(X[rows], y[rows])

    def held_out_loss(penalty: float) -> float:
        model = fit(penalty, ~held)
        if not task.has_classes:
            return np.mean((model.predict(X[held]) - y[held]) ** 2)
        chances = model.predict_proba(X[held])[y[held, None] == model.classes_]
        return -np.mean(np.log(chances + 1e-4))

    best = min([0.1, 1, 10, 100, 1000], key=held_out_loss)
    return task.loss_of(fit(best, slice(None)), X_new)


def boosted(task: Task) -> float:
    """LightGBM at its defaults, stopped after 20 rounds without gain on held-out rows."""
    import lightgbm

    make = lightgbm.LGBMClassifier if task.has_classes else lightgbm.LGBMRegressor
    X, y, held = task.X, task.y, _held_out(task)
    model = make(n_estimators=2000, n_jobs=1, verbose=-1, random_state=0)
    stop = lightgbm.early_stopping(20, verbose=False)
    model.fit(X[~held], y[~held], eval_set=[(X[held], y[held])], callbacks=[stop])
    return task.loss_of(model, task.X_new)


def extra_trees(task: Task) -> float:
    """With leaves of 3 rows and a third of the columns at a node. Text is given as its codes."""

    def numbers(X: Any) -> Any:
        if sparse.issparse(X):
            return X
        return X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})

    make = ExtraTreesClassifier if task.has_classes else ExtraTreesRegressor
    model = make(min_samples_leaf=3, max_features=1 / 3, random_state=0)
    return task.loss_of(model.fit(numbers(task.X), task.y), numbers(task.X_new))


def losses(name: str, task: Task) -> dict[str, float]:
    """Each peer's loss and a constant's. They are fitted only if the file lacks them."""
    fitters = {"constant": constant} | dict(zip(PEERS, (linear, boosted, extra_trees), strict=True))
    if not STORED.exists():
        STORED.write_text(",".join(["task", *fitters]) + "\n")
    stored = pd.read_csv(STORED, index_col="task", dtype={"task": str})
    if name in stored.index:
        found = stored.loc[name].to_dict()
        if not np.isclose(found["constant"], constant(task), rtol=1e-3):
            raise ValueError(f"Task {name} is not the one that the peers saw. Delete {STORED}.")
        return found
    found = {peer: fit(task) for peer, fit in fitters.items()}
    with STORED.open("a") as file:
        print(name, *(f"{loss:.5g}" for loss in found.values()), sep=",", file=file)
    return found
