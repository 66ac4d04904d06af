"""The interaction test: power, false alarms, and peers."""

from __future__ import annotations

import warnings
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap
from interpret.glassbox import ExplainableBoostingClassifier
from interpret.utils import measure_interactions
from sklearn.ensemble import GradientBoostingClassifier

from crf.inspection import interaction_scores

from . import tables
from .measure import cost, seconds
from .nulls import NULLS

PLANTED = ["xor", "product", "checker"]


def _positions(scores: pd.DataFrame) -> list[tuple[int, int]]:
    return [(int(a[1:]), int(b[1:])) for a, b in scores.iloc[:, :2].to_numpy()]


def power(folder: Path, seed: int) -> None:
    for n_columns in 20, 100, 1000:
        wins = 0
        for k in range(seed, seed + 10):
            X, y, truth = tables.planted(folder, 2000, n_columns, k)
            scores = interaction_scores(X, y, top=50)
            found = _positions(scores[scores["p_adjusted"] < 0.05])
            wins += (
                set(found[:3]) == {truth[name] for name in PLANTED}
                and truth["additive"] not in found
            )
        print(f"{n_columns} columns: three pairs lead, decoy not flagged, in {wins} of 10")
    for name, pair in tables.GAMETES.items():
        best = interaction_scores(*tables.gametes(folder, name)).iloc[0]
        print(f"{name}: true pair first: {set(best.iloc[:2]) == pair}")


def false_alarms(_: Path, seed: int) -> None:
    for name, make in NULLS.items():
        runs = (make(np.random.default_rng([seed, k]), 2000, 20) for k in range(200))
        flagged = sum(interaction_scores(X, y, top=1)["p_adjusted"][0] < 0.05 for X, y in runs)
        print(f"{name}: {flagged / 2}% of 200 runs flag a pair", flush=True)


def _fast(X: Any, y: Any) -> list[tuple[int, int]]:
    main_effects = ExplainableBoostingClassifier(interactions=0, outer_bags=1, n_jobs=1).fit(X, y)
    return [tuple(sorted(pair)) for pair, _ in measure_interactions(X, y, init_score=main_effects)]


def _shap(X: Any, y: Any) -> list[tuple[int, int]]:
    model = GradientBoostingClassifier(max_depth=5, random_state=0).fit(X, y)
    strength = np.abs(shap.TreeExplainer(model).shap_interaction_values(X[:300])).mean(axis=0)
    return sorted(combinations(range(X.shape[1]), 2), key=lambda pair: -strength[pair])


def _timed_ranks(method: Any, X: Any, y: Any, truth: Any) -> dict[str, float]:
    ranking: list[tuple[int, int]] = []
    spent = seconds(lambda: ranking.extend(method(X, y)))
    return {name: ranking.index(pair) + 1 for name, pair in truth.items()} | {"seconds": spent}


def peers(folder: Path, seed: int) -> None:
    """Median ranks and times over three tables of 100 columns."""
    methods = {
        "crf": lambda X, y: _positions(interaction_scores(X, y)),
        "FAST": _fast,
        "shap": _shap,
    }
    sets = [tables.planted(folder, 2000, 100, seed + k) for k in range(3)]
    rows = {
        name: pd.DataFrame([_timed_ranks(method, *s) for s in sets]).median()
        for name, method in methods.items()
    }
    tables.show(pd.DataFrame(rows).T)


def wide(folder: Path, seed: int) -> None:
    X, y, _ = tables.planted(folder, 2000, 5000, seed)
    print(
        "2,000 x 5,000, all pairs: {:.0f} s, peak {:.0f} MB".format(
            *cost(partial(interaction_scores, X, y))
        )
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables.main(__doc__, power, false_alarms, peers, wide)
