"""Accuracy and speed on the real-table suite, beside CatBoost, LightGBM and two forests.

Every model runs on one thread, and at its defaults but for "careful CatBoost". Results are written
as they come, and a run that is started again with the same --out goes on where it stopped.
"""

from __future__ import annotations

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import dummy, ensemble
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

import crf

from . import real_tables, tables

MODELS = ["crf", "CatBoost", "LightGBM", "RandomForest", "ExtraTrees", "Constant"]
OPTIONAL_PEERS = ["careful CatBoost", "ChimeraBoost"]  # the second needs: pip install chimeraboost
# Each takes one part out of the default model.
ABLATIONS: dict[str, dict[str, Any]] = {
    "no-smoothing": {"smoothing": 0},
    "no-main-effects": {"main_effects": False},
    "no-pair-tables": {"pair_tables": False},
    "no-exact-cuts": {"exact_cuts": False},
    "no-screen": {"interactions": False},
    "no-skipping": {"skip_small_nodes": False},
}
_SETTINGS = ABLATIONS | {"crf": {}}


class MeanOfFolds:
    """The mean of five boosted models. Each is stopped early on the fold that it did not see."""

    def __init__(self, make: Callable[[], Any], classes: bool, seed: int) -> None:
        self.make = make
        self.folds = (StratifiedKFold if classes else KFold)(5, shuffle=True, random_state=seed)

    def fit(self, X: pd.DataFrame, y: Any) -> None:
        self.models = [
            self.make().fit(
                X.iloc[seen], y[seen], eval_set=(X.iloc[held], y[held]), early_stopping_rounds=50
            )
            for seen, held in self.folds.split(y, y)
        ]

    def predict(self, X: pd.DataFrame) -> Any:
        return np.mean([each.predict(X) for each in self.models], axis=0)

    def predict_proba(self, X: pd.DataFrame) -> Any:
        return np.mean([each.predict_proba(X) for each in self.models], axis=0)


def prepare(model: str, X: pd.DataFrame, classes: bool, seed: int) -> tuple[Any, pd.DataFrame]:
    """A model, and the table in the form that it needs. Only crf's reading is timed."""
    kind = "Classifier" if classes else "Regressor"
    if model in _SETTINGS:
        make = getattr(crf, f"CompositeRandomForest{kind}")
        return make(random_state=seed, **_SETTINGS[model]), X
    if model == "Constant":
        return getattr(dummy, f"Dummy{kind}")(), X
    X = X.set_axis([f"x{column}" for column in range(X.shape[1])], axis=1)
    text = X.select_dtypes(exclude=["number", "bool"]).columns.tolist()
    if model in ("CatBoost", "careful CatBoost"):
        import catboost

        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        boosted = getattr(catboost, f"CatBoost{kind}")
        make = partial(boosted, cat_features=text, random_seed=seed, **quiet)
        made = make() if model == "CatBoost" else MeanOfFolds(make, classes, seed)
        return made, X.assign(**{name: X[name].fillna("?").astype(str) for name in text})
    if model == "ChimeraBoost":
        import chimeraboost

        options = {"cat_features": text or None, "thread_count": 1, "random_state": seed}
        return getattr(chimeraboost, f"ChimeraBoost{kind}")(**options), X
    if model == "LightGBM":
        made = getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1, random_state=seed)
        return made, X.astype(dict.fromkeys(text, "category"))
    made = getattr(ensemble, f"{model}{kind}")(random_state=seed)
    return made, pd.get_dummies(X, columns=text, dtype=float)


def class_scores(y: Any, shares: Any) -> dict[str, float]:
    areas = [roc_auc_score(y == label, shares[:, label]) for label in np.unique(y)]
    return {
        "accuracy": 100 * np.mean(shares.argmax(axis=1) == y),
        "AUC": 100 * np.mean(areas),
        "log loss": -np.mean(np.log(np.maximum(shares[np.arange(len(y)), y], 1e-3))),
    }


def run(name: str, model: str, seed: int) -> Iterator[dict[str, float]]:
    """The scores and times of each of three folds."""
    table, y = real_tables.load(name)
    classes = name in real_tables.CLASSIFICATION
    if classes:
        y = np.unique(y, return_inverse=True)[1]
    folds = (StratifiedKFold if classes else KFold)(3, shuffle=True, random_state=seed)
    for train, test in folds.split(y, y):
        estimator, X = prepare(model, table, classes, seed)
        X_train, X_test = X.iloc[train], X.iloc[test]
        start = time.perf_counter()
        estimator.fit(X_train, y[train])
        fitted = time.perf_counter()
        guess = estimator.predict_proba(X_test) if classes else estimator.predict(X_test)
        times = {"fit ms": fitted - start, "predict ms": time.perf_counter() - fitted}
        scores = class_scores(y[test], guess) if classes else {"R2": 100 * r2_score(y[test], guess)}
        yield scores | {key: 1000 * value for key, value in times.items()}


def report(results: pd.DataFrame) -> None:
    for suite, headline in (real_tables.CLASSIFICATION, "accuracy"), (real_tables.REGRESSION, "R2"):
        part = results[results["table"].isin(suite)].dropna(axis=1)
        if part.empty:
            continue
        by_table = part.set_index(["table", "model"]).unstack(sort=False)
        for measure in part.columns[2:]:
            tables.show(by_table[measure].rename_axis(measure), 3 if measure == "log loss" else 1)
        design = part["table"].isin(real_tables.DESIGN)
        for title, rows in ("all", part), ("design", part[design]), ("confirm", part[~design]):
            by_model = rows.drop(columns="table").groupby("model", sort=False)
            means = by_model.mean()
            for column in "fit ms", "predict ms":
                means[column] = by_model[column].agg(lambda times: np.exp(np.log(times).mean()))
            tables.show(means.rename_axis(f"{title} tables"), 3)
        if "crf" in by_table[headline]:
            _show_worst(by_table, headline)


def _show_worst(by_table: pd.DataFrame, headline: str) -> None:
    scores, times = by_table[headline], by_table["fit ms"]
    for peer in scores.columns.drop("crf"):
        lead, ratio = scores["crf"] - scores[peer], times["crf"] / times[peer]
        print(
            f"Against {peer}: ahead on {(lead > 0).sum()} of {len(lead)}; worst {headline} "
            f"{lead.min():+.1f} ({lead.idxmin()}); worst fit {ratio.max():.2f} times as long "
            f"({ratio.idxmax()})"
        )
    print()


def main() -> None:
    names = [*real_tables.CLASSIFICATION, *real_tables.REGRESSION]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("real-tables.jsonl"))
    parser.add_argument(
        "--models", nargs="+", choices=[*MODELS, *OPTIONAL_PEERS, *ABLATIONS], default=MODELS
    )
    parser.add_argument("--tables", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.out.touch()
    stored = [json.loads(line) for line in args.out.read_text().splitlines()]
    done = {(each["table"], each["model"]): each for each in stored if each["seed"] == args.seed}
    wanted = [(name, model) for name in args.tables for model in args.models]
    for name, model in wanted:
        if (name, model) not in done:
            means = pd.DataFrame(run(name, model, args.seed)).mean().to_dict()
            done[name, model] = {"table": name, "model": model, "seed": args.seed} | means
            with args.out.open("a") as file:
                print(json.dumps(done[name, model]), file=file)
    report(pd.DataFrame([done[key] for key in wanted]).drop(columns="seed"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
