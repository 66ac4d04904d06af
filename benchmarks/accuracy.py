"""Accuracy beside other forests: on clean tables, and on pair interactions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from crf import PAPER, CompositeRandomForestClassifier

from . import tables


def _encoded(model: Any) -> Any:
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((text, columns), remainder="passthrough"), model)


MODELS: dict[str, Callable[[int], Any]] = {
    "crf": lambda seed: CompositeRandomForestClassifier(random_state=seed),
    "crf, plain leaves": lambda seed: CompositeRandomForestClassifier(
        smoothing=0, random_state=seed
    ),
    "crf.PAPER": lambda seed: CompositeRandomForestClassifier(random_state=seed, **PAPER),
    "crf, no screen": lambda seed: CompositeRandomForestClassifier(
        interactions=False, random_state=seed
    ),
    "ExtraTrees": lambda seed: ExtraTreesClassifier(random_state=seed),
    "RandomForest": lambda seed: _encoded(RandomForestClassifier(random_state=seed)),
    "EBM": lambda seed: ExplainableBoostingClassifier(outer_bags=4, n_jobs=1, random_state=seed),
}


def compare(sets: Iterable[tuple[str, Any, Any]], models: list[str], seed: int) -> None:
    rows = []
    for name, table, labels in sets:
        X, (classes, y) = pd.DataFrame(table), np.unique(labels, return_inverse=True)
        for fold, (train, test) in enumerate(tables.folds(y, seed)):
            for model in models:
                fitted = MODELS[model](fold).fit(X.iloc[train], y[train])
                shares = np.zeros((len(test), len(classes)))
                shares[:, fitted.classes_] = fitted.predict_proba(X.iloc[test])
                # Clipped at a tenth of one tree's vote, since forests give exact zeros.
                loss = -np.log(np.maximum(shares[np.arange(len(test)), y[test]], 1e-3)).mean()
                rows.append((name, model, 100 * np.mean(shares.argmax(axis=1) == y[test]), loss))
    frame = pd.DataFrame(rows, columns=["set", "model", "accuracy", "log loss"])
    for measure, digits in ("accuracy", 2), ("log loss", 3):
        table = frame.pivot_table(measure, "set", "model", sort=False)
        table.loc["mean"] = table.mean()
        tables.show(table.rename_axis(measure), digits)


def suite(folder: Path, seed: int) -> None:
    sets = ((name, *tables.numeric(folder, name, 6000)) for name in tables.SUITE)
    models = ["crf", "ExtraTrees", "RandomForest", "crf, plain leaves", "crf.PAPER"]
    compare(sets, models, seed)


def interactions(folder: Path, seed: int) -> None:
    sets = [(f"planted, {p}", *tables.planted(2000, p, seed)[:2]) for p in (20, 100)]
    sets += [(name, *tables.gametes(folder, name)) for name in tables.GAMETES]
    compare(sets, ["crf", "crf, no screen", "RandomForest", "EBM"], seed)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables.main(__doc__, suite, interactions)
