"""How often the 95% intervals of `pair_contrasts` hold the truth, beside a curved confounder."""

from __future__ import annotations

import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from crf.inspection import pair_contrasts

from . import tables

TARGETS = ["number", "two classes", "count", "ordered"]
DESIGNS = ["plain", "survey weights", "groups"]
SLOPES = np.array([0.3, 0.6, 0.1])


def study(target: str, design: str, seed: Any, n_rows: int = 900) -> tuple[Any, Any, Any]:
    """The slope of `a` differs among three levels of `b`. A number's noise is uneven."""
    rng, options = np.random.default_rng(seed), {}
    people = np.arange(n_rows) // (6 if design == "groups" else 1)
    b, z = rng.integers(3, size=n_rows)[people], rng.normal(size=n_rows)
    a = 0.5 * (z**2 - 1) + (rng.normal(size=n_rows)[people] + rng.normal(size=n_rows)) / 2
    a = a.clip(-3, 3)
    score = SLOPES[b] * a + 0.3 * b + np.abs(z) - np.sin(2 * z) / 2 - 1
    # A person's rows share their luck, but each row keeps the same distribution.
    shared = np.where(rng.random(n_rows) < 0.6, rng.random(n_rows)[people], rng.random(n_rows))
    if target == "number":
        y: Any = score + np.exp(a / 3) * (1 + b) * np.log(shared / (1 - shared)) / 2
    elif target == "count":
        y = rng.poisson(np.exp(score) * -np.log(shared))
    else:
        y = np.sum(
            shared[:, None]
            < expit(score[:, None] - [0, -1.5, 1][: 1 if target == "two classes" else 3]),
            axis=1,
        )
    if target == "ordered":
        y = pd.Series(pd.Categorical(y, ordered=True))
    if design == "groups":
        options["groups"] = people
    if design == "survey weights":
        options["sample_weight"] = np.exp(z / 3 + rng.normal(size=n_rows) / 2)
    options["task"] = {"number": "regression", "count": "count"}.get(target, "classification")
    return pd.DataFrame({"a": a, "b": np.array(list("pqr"))[b], "z": z}), y, options


def coverage(target: str, design: str, seed: int, n_runs: int) -> dict[str, float]:
    hits = []
    for run in range(n_runs):
        X, y, options = study(target, design, [seed, run])
        found, gaps = pair_contrasts(X, y, ("a", "b"), **options), SLOPES - SLOPES[0]
        of_slopes = (found["low"] < SLOPES) & (found["high"] > SLOPES)
        of_gaps = (found["difference_low"] < gaps) & (found["difference_high"] > gaps)
        hits.append([of_slopes.mean(), of_gaps[1:].mean()])
    return dict(zip(["slopes", "differences"], 100 * np.mean(hits, axis=0), strict=True))


def intervals(_: Path, seed: int) -> None:
    found = {case: coverage(*case, seed, 300) for case in product(TARGETS, DESIGNS)}
    tables.show(pd.DataFrame(found).T, 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables.main(__doc__, intervals)
