"""Accuracy, fit time and size on the large suite, beside LightGBM as a careful user runs it.

Each table is split 75/25 once. The score is R squared, or the share of the log loss that is
removed. Results are written as they come, and a run with the same --out goes on where it stopped.
"""

from __future__ import annotations

import argparse
import json
import pickle
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from . import large_tables, tables
from .measure import seconds
from .real import ABLATIONS, class_scores, prepare

MODELS = ["crf", "LightGBM"]


def tune_and_refit(model: Any, X: pd.DataFrame, y: Any, strata: Any) -> None:
    """Stop after 50 rounds without gain on 15% of the rows, and then fit again on all."""
    X_fit, X_stop, y_fit, y_stop = train_test_split(
        X, y, test_size=0.15, stratify=strata, random_state=0
    )
    model.set_params(learning_rate=0.05, num_leaves=63, n_estimators=5000)
    stop = lightgbm.early_stopping(50, verbose=False)
    model.fit(X_fit, y_fit, eval_set=[(X_stop, y_stop)], callbacks=[stop])
    model.set_params(n_estimators=model.best_iteration_).fit(X, y)


def score(model: Any, X: pd.DataFrame, y: Any) -> float:
    if not hasattr(model, "predict_proba"):
        return 100 * r2_score(y, model.predict(X))
    shares = np.bincount(y) / len(y)
    constant = -np.mean(np.log(shares[y]))
    return 100 * (1 - class_scores(y, model.predict_proba(X))["log loss"] / constant)


def run(name: str, model: str, seed: int) -> dict[str, float]:
    table, y = large_tables.load(name)
    classes = name in large_tables.CLASSIFICATION
    if classes:
        y = np.unique(y, return_inverse=True)[1]
    estimator, X = prepare(model, table, classes, seed)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.25, stratify=y if classes else None, random_state=seed
    )
    if model == "LightGBM":
        spent = seconds(lambda: tune_and_refit(estimator, X, y, y if classes else None))
    else:
        spent = seconds(lambda: estimator.fit(X, y))
    size = len(pickle.dumps(estimator)) / 1e6
    return {"rows": len(y), "score": score(estimator, X_test, y_test), "fit s": spent, "MB": size}


def report(results: pd.DataFrame) -> None:
    by_table = results.set_index(["table", "model"]).unstack(sort=False)
    for measure in "score", "fit s", "MB":
        tables.show(by_table[measure].rename_axis(measure))
    if "LightGBM" not in by_table["score"]:
        return
    tasks = {"classes": large_tables.CLASSIFICATION, "numbers": large_tables.REGRESSION}
    in_suite = by_table.index.isin(large_tables.SUITE)
    for title, rows in ("suite", in_suite), ("kept aside", ~in_suite):
        for task, names in tasks.items():
            part = by_table[rows & by_table.index.isin(names)]
            if part.empty:
                continue
            gaps = part["score"].sub(part["score", "LightGBM"], axis=0)
            times = part["fit s"].div(part["fit s", "LightGBM"], axis=0)
            summary = {
                "median gap": gaps.median(),
                "worst gap": gaps.min(),
                "time ratio": np.exp(np.log(times).mean()),
                "largest MB": part["MB"].max(),
            }
            tables.show(pd.DataFrame(summary).rename_axis(f"{title}, {task}"))


def main() -> None:
    names = [*large_tables.CLASSIFICATION, *large_tables.REGRESSION]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("large-tables.jsonl"))
    parser.add_argument("--models", nargs="+", choices=[*MODELS, *ABLATIONS], default=MODELS)
    parser.add_argument("--tables", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.out.touch()
    stored = [json.loads(line) for line in args.out.read_text().splitlines()]
    done = {(each["table"], each["model"]): each for each in stored if each["seed"] == args.seed}
    wanted = [(name, model) for name in args.tables for model in args.models]
    for name, model in wanted:
        if (name, model) not in done:
            key = {"table": name, "model": model, "seed": args.seed}
            done[name, model] = key | run(name, model, args.seed)
            with args.out.open("a") as file:
                print(json.dumps(done[name, model]), file=file)
    report(pd.DataFrame([done[key] for key in wanted]).drop(columns="seed"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
