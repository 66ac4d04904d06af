"""Write the tables, and draw Fig. 3a-c, from the stored runs."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import t

from .plan import NOISY, OURS, TABLES
from .results import DEFAULT_PATH, read
from .training import Cell

TITLES = {
    "dnn1": "DNN1 (Fig. 3a)",
    "cnn1": "CNN1 (Table 1)",
    "cnn2": "CNN2 (Table 1)",
    "cifar": "CNN2 on CIFAR-10 (Table 1)",
    "cnn3": "CNN3 (Table 1)",
    "published": "The published MNIST variants",
    "clean": "DNN1 on clean data",
    "pairs": "DNN1 on a table made for pairs",
    "full": "DNN1 on all training rows",
    "ablations": "The paper's recipe, one change at a time",
    "kappa": "Kappa, with DNN1 (Table A.2)",
    "sizes": "Training rows, with CNN1 (Fig. 3c)",
    "tune-rates": "Choosing dropout's rates (first dense layer, later ones), on validation data",
}


def load(path: Path) -> pd.DataFrame:
    return pd.DataFrame([record | record["cell"] for record in read(path)])


def interval(values: Any) -> str:
    """The mean, and half the width of its 95% t interval."""
    if len(values) < 2:
        return f"{np.mean(values):.1f}" if len(values) else "not run"
    half = t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):.1f} ± {half:.1f}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line).replace("*", "\\*") + " |" for line in lines)


def table(name: str, runs: pd.DataFrame) -> str:
    """One table at one scale, with a column for each cell of the plan, run or not."""
    plan = list(TABLES[name](Cell("", "")))
    if name == "sizes":
        columns = {f"{rows:,.0f} rows": part for rows, part in runs.groupby("train_rows")}
    else:
        prefix = "{0} " * (len({cell.network for _, cell in plan}) > 1)
        columns = {
            (prefix + "{1}").format(c.network, c.data): runs[
                (runs["network"] == c.network) & (runs["data"] == c.data)
            ]
            for _, c in plan
        }
    rows = [
        [label, *(interval(part["accuracy"][part["label"] == label]) for part in columns.values())]
        for label in dict.fromkeys(label for label, _ in plan)
    ]
    return _markdown(["Method", *columns], rows)


def margins(runs: pd.DataFrame) -> str:
    """Our masks against each rival with the same dropout, on the noisy variants, seed by seed."""
    scores = runs[runs["data"].isin(NOISY)].pivot_table(
        "accuracy", ["seed", "data"], "label", sort=False
    )
    rivals = [label for label in scores if label.startswith("tuned") and label != OURS[1]]
    duels = [(OURS[1], rival) for rival in rivals]
    rows = []
    for ours, rival in [*duels, ("dropout + ours", "dropout")]:
        if ours in scores and rival in scores:
            sums = (scores[ours] - scores[rival]).groupby("seed").sum(min_count=len(NOISY))
            rows.append([ours, rival, interval(sums.dropna() / len(NOISY))])
    return _markdown(["Method", "Rival", "Points gained, mean of the noisy variants"], rows)


def tables(runs: pd.DataFrame) -> str:
    parts = []
    for name, title in TITLES.items():
        parts.append(f"## {title}")
        own = runs[runs["table"] == name]
        if own.empty:
            parts.append("Not run.")
        scale = ["epochs", "decay_every"] + ["train_rows"] * (name != "sizes")
        for (epochs, decay, *_), part in own.groupby(scale, dropna=False):
            most = part["train_rows"].max()
            size = f"--train-rows {most:.0f} " if pd.notna(most) else ""
            seeds = " ".join(map(str, sorted(set(part["seed"]))))
            parts.append(f"`{name} --epochs {epochs} --decay-every {decay} {size}--seeds {seeds}`")
            parts.append(table(name, part))
            if name in ("dnn1", "cnn1") and OURS[1] in set(part["label"][part["data"].isin(NOISY)]):
                parts.append(margins(part))
    return "\n\n".join(parts) + "\n"


def figure(runs: pd.DataFrame) -> Figure:
    drawn = Figure(figsize=(12, 8), layout="constrained")
    axes = drawn.subplot_mosaic("aa;bc")
    dnn1, sizes = runs[runs["table"] == "dnn1"], runs[runs["table"] == "sizes"]
    if len(dnn1):
        scores = dnn1.pivot_table("accuracy", "data", "label", sort=False)
        (100 - scores).plot.bar(ax=axes["a"], rot=0, width=0.85, colormap="tab20")
        axes["a"].legend(ncols=2, frameon=False)
        masked = dnn1[(dnn1["data"] == "mnist") & dnn1["label"].isin(["paper", OURS[1]])]
        for label, part in masked.groupby("label"):
            layers = list(part["dropped"].iloc[0])
            for number, layer in enumerate(layers, start=1 + (label == "paper")):
                shares = np.mean([run[layer] for run in part["dropped"]], axis=0)
                axes["b"].plot(
                    range(1, len(shares) + 1),
                    100 * shares,
                    ".-",
                    label=f"{label}, dense layer {number}",
                )
        axes["b"].set_ylim(0, 1.1 * axes["b"].get_ylim()[1])
        axes["b"].legend(frameon=False)
    if len(sizes):
        sizes.pivot_table("accuracy", "train_rows", "label", sort=False).plot(
            ax=axes["c"], marker="."
        )
        axes["c"].legend(frameon=False)
    axes["a"].set(title="(a) DNN1; * marks a reconstruction", xlabel="", ylabel="Test error (%)")
    axes["b"].set(title="(b) DNN1 on MNIST", xlabel="Epoch", ylabel="Connections dropped (%)")
    axes["c"].set(title="(c) CNN1 on MNIST", xlabel="Training rows", ylabel="Test accuracy (%)")
    return drawn


HEAD = """# Experiment results

Written by `python -m benchmarks.experiments.report` from `benchmarks/experiments/results.jsonl`.
[Experiments](experiments.md) gives the method and the conclusions. Cells are accuracy in percent,
± a 95% interval where there are several seeds. A \\* marks our reconstruction of a data set. Above
each table are its arguments to `python -m benchmarks.experiments`.

![Fig. 3a-c](images/figure3.png)

"""


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=DEFAULT_PATH)
    parser.add_argument("--out", type=Path, default=Path("docs"))
    args = parser.parse_args(argv)
    runs = load(args.results)
    (args.out / "images").mkdir(parents=True, exist_ok=True)
    figure(runs).savefig(args.out / "images" / "figure3.png", dpi=80)
    (args.out / "experiment-results.md").write_text(HEAD + tables(runs), encoding="utf-8")


if __name__ == "__main__":
    main()
