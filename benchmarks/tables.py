"""The tables that the benchmarks use. docs/benchmarks.md says where to get the files."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import datasets
from sklearn.model_selection import RepeatedStratifiedKFold

FILES = [
    "dna",
    "glass",
    "ionosphere",
    "letter",
    "pima",
    "satellite",
    "shuttle",
    "sonar",
    "vehicle",
    "vowel",
]
BUNDLED = ["wine", "breast_cancer", "digits"]
SUITE = FILES + BUNDLED
GAMETES = {
    "two_way": {"P1", "P2"},
    "two_way_missing": {"M0P0", "M0P1"},
    "two_way_mixed": {"M0P0", "M0P1"},
}


def main(description: str | None, *parts: Callable[[Path, int], None]) -> None:
    """Run the parts that the command line names, or all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, default=Path("data"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    args = parser.parse_args()
    for name in args.only:
        print(f"== {name}", flush=True)
        by_name[name](args.data_dir, args.seed)


def read_csv(data_dir: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(data_dir / "tabular" / f"{name}.csv.gz")
    return frame.drop(columns="target"), frame["target"]


def numeric(data_dir: Path, name: str, most_rows: int | None = None) -> tuple[Any, Any]:
    """A set of the suite as arrays, in random order."""
    if name in BUNDLED:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    else:
        X, y = read_csv(data_dir, name)
    rows = np.random.default_rng(0).permutation(len(y))[:most_rows]
    return np.asarray(X, float)[rows], np.unique(np.asarray(y)[rows], return_inverse=True)[1]


def gametes(data_dir: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(data_dir / "gametes" / f"{name}.tsv.gz", sep="\t")
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def planted(n_rows: int, n_columns: int, seed: int) -> tuple[Any, Any, Any]:
    """Uniform columns with three interacting pairs and an additive decoy, and where each lies."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, n_columns))
    places = rng.permutation(n_columns)[:8].tolist()
    a, b, c, d, e, f, g, h = X[:, places].T
    squares = (-1.0) ** (np.floor(2 * e) + np.floor(2 * f))
    log_odds = 1.5 * np.sign(a * b) + 4.5 * c * d + 1.5 * squares + 3 * (g + h)
    names = "xor", "product", "checker", "additive"
    truth = {name: tuple(sorted(places[2 * k : 2 * k + 2])) for k, name in enumerate(names)}
    return pd.DataFrame(X).add_prefix("x"), (rng.random(n_rows) < expit(log_odds)) * 1, truth


def noisy(n_rows: int, seed: int) -> tuple[Any, Any]:
    """30 normal columns. The log-odds have five slopes, a curve, a product and an XOR."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 30))
    log_odds = X[:, :5] @ [0.8, -0.6, 0.5, 0.3, -0.2] + np.sin(2 * X[:, 5])
    log_odds += 0.8 * X[:, 6] * X[:, 7] + 0.7 * np.sign(X[:, 8] * X[:, 0])
    return X, rng.logistic(size=n_rows) < log_odds


def mixed(n_rows: int, seed: int) -> tuple[pd.DataFrame, Any]:
    """20 normal columns and four of text, and a signal with no noise yet.

    It has slopes, a curve, a product, an XOR, and a wave in three columns that only trees can fit.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 20))
    signal = X[:, :5] @ [0.8, -0.6, 0.5, 0.3, -0.2] + np.sin(2 * X[:, 5])
    signal += 0.8 * X[:, 6] * X[:, 7] + 0.7 * np.sign(X[:, 8] * X[:, 0])
    signal += np.sin(X[:, 9:12].sum(axis=1))
    table = pd.DataFrame(X).add_prefix("x")
    for n_levels in 3, 10, 50, 500:
        codes = rng.integers(n_levels, size=n_rows)
        table[f"text{n_levels}"] = pd.Series([f"level {k}" for k in range(n_levels)]).array[codes]
        signal += 0.4 * np.random.default_rng(n_levels).normal(size=n_levels)[codes]
    return table, signal


def folds(y: Any, seed: int = 0) -> Iterator[tuple[Any, Any]]:
    """Shuffled stratified 3-fold; three times over below 1,100 rows."""
    repeats = 3 if len(y) < 1100 else 1
    return RepeatedStratifiedKFold(n_splits=3, n_repeats=repeats, random_state=seed).split(y, y)


def show(frame: pd.DataFrame, digits: int = 2) -> None:
    print(frame.to_string(float_format=f"{{:.{digits}f}}".format), end="\n\n", flush=True)
