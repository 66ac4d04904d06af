"""Fit the default forest to random tasks with a known truth, and list the worst first.

A task's regret is our loss less the best peer's, over the loss of a constant. The peers' losses are
stored, so only a task that is new needs LightGBM.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from crf import CompositeRandomForestClassifier, CompositeRandomForestRegressor

from .. import tables
from . import peers
from .edges import EDGES
from .tasks import Task, random_task

# The defaults are chosen on the first set. The second is only for the figures that we publish.
SETS = {
    "design": list(map(str, range(300))),
    "final": list(map(str, range(1000, 1300))),
    "edges": list(EDGES),
}


def run(name: str) -> dict[str, Any]:
    make: Callable[[], Task] = EDGES.get(name) or partial(random_task, int(name))
    task = make()
    kind = CompositeRandomForestClassifier if task.has_classes else CompositeRandomForestRegressor
    start = time.perf_counter()
    forest = kind(random_state=0).fit(task.X, task.y)
    spent = time.perf_counter() - start
    losses = peers.losses(name, task)
    best = min(peers.PEERS, key=losses.__getitem__)
    ours, theirs = task.loss_of(forest, task.X_new), losses[best]
    return task.about | {
        "fit s": spent,
        "best peer": best,
        "its loss": theirs / losses["constant"],
        "regret": (ours - theirs) / losses["constant"],
    }


def report(results: pd.DataFrame, n_shown: int) -> None:
    regrets = results["regret"]
    tables.show(results.sort_values("regret", ascending=False).head(n_shown))
    if "signal" in results:
        tables.show(regrets.groupby(results["signal"]).agg(["size", "mean", "max"]), 3)
    counts = ", ".join(f"over {bar} on {(regrets > bar).sum()}" for bar in (0.05, 0.1, 0.25))
    print(f"Of {len(regrets)} tasks we lead on {(regrets < 0).sum()}. The regret is {counts}.")
    print(f"Its mean is {regrets.mean():.3f}, and the fits took {results['fit s'].sum():.0f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="design")
    parser.add_argument("--tasks", nargs="+", metavar="TASK", help="seeds, or names of edge tasks")
    parser.add_argument("--show", type=int, default=30, help="how many of the worst to list")
    args = parser.parse_args()
    names = args.tasks or SETS[args.set]
    if unknown := [name for name in names if name not in EDGES and not name.isdigit()]:
        parser.error(f"{unknown[0]!r} is neither a seed nor one of: {', '.join(EDGES)}")
    report(pd.DataFrame(map(run, names), names).rename_axis("task"), args.show)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
