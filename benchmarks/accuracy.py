"""Accuracy beside other forests: the tabular suite, messy tables, and pair interactions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import ydf
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from crf import PAPER, CompositeRandomForestClassifier

from . import tables


class SparseOblique:
    """YDF's sparse oblique forest, in the settings that it recommends for accuracy."""

    def __init__(self, random_state: int) -> None:
        template = ydf.RandomForestLearner.hyperparameter_templates()["benchmark_rank1v1"]
        self.learner = ydf.RandomForestLearner(
            "y", num_trees=100, num_threads=1, random_seed=random_state, **template
        )

    def fit(self, X: pd.DataFrame, y: Any) -> SparseOblique:
        self.model = self.learner.train(X.add_prefix("x").assign(y=y), verbose=0)
        self.classes_ = np.array(self.model.label_classes(), dtype=int)
        return self

    def predict_proba(self, X: pd.DataFrame) -> Any:
        shares = self.model.predict(X.add_prefix("x"))
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])


def _encoded(model: Any) -> Any:
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((text, columns), remainder="passthrough"), model)


MODELS: dict[str, Callable[[int], Any]] = {
    "crf": lambda seed: CompositeRandomForestClassifier(random_state=seed),
    "crf, bootstrap": lambda seed: CompositeRandomForestClassifier(
        bootstrap=True, random_state=seed
    ),
    "crf.PAPER": lambda seed: CompositeRandomForestClassifier(random_state=seed, **PAPER),
    "crf, no offers": lambda seed: CompositeRandomForestClassifier(
        interactions=False, random_state=seed
    ),
    "ExtraTrees": lambda seed: ExtraTreesClassifier(random_state=seed),
    "RandomForest": lambda seed: _encoded(RandomForestClassifier(random_state=seed)),
    "HistGradientBoosting": lambda seed: _encoded(
        HistGradientBoostingClassifier(random_state=seed)
    ),
    "YDF oblique": SparseOblique,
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
    models = ["crf", "ExtraTrees", "RandomForest", "YDF oblique", "crf, bootstrap", "crf.PAPER"]
    compare(sets, models, seed)


def messy(folder: Path, seed: int) -> None:
    sets = ((name, *tables.read_csv(folder, name)) for name in ("votes", "pima_missing"))
    compare(sets, ["crf", "RandomForest", "HistGradientBoosting"], seed)


def interactions(folder: Path, seed: int) -> None:
    sets = [(f"planted, {p}", *tables.planted(folder, 2000, p, seed)[:2]) for p in (20, 100)]
    sets += [(name, *tables.gametes(folder, name)) for name in tables.GAMETES]
    compare(sets, ["crf", "crf, no offers", "RandomForest", "EBM"], seed)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables.main(__doc__, suite, messy, interactions)
