"""Run one table of experiments. Finished runs are stored as they come, and not run again."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import torch
from tqdm import tqdm

from . import data
from .plan import TABLES
from .results import DEFAULT_PATH, append, read
from .training import Cell, run


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.experiments", description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data-dir", type=Path, action="append", required=True, help="repeatable")
    parser.add_argument("--results", type=Path, default=DEFAULT_PATH)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--epochs", type=int, default=Cell.epochs)
    parser.add_argument("--decay-every", type=int, default=Cell.decay_every)
    parser.add_argument("--train-rows", type=int, help="default: all")
    parser.add_argument("--only", nargs="+", help="run only these data sets")
    parser.add_argument("--methods", nargs="+", help="run only the rows with these labels")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--alexnet", type=Path, help="a state dict with CNN3's starting weights")
    args = parser.parse_args(argv)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)  # the momentum of masked weights decays into slow denormals

    bases = [
        Cell(
            "",
            "",
            seed=seed,
            train_rows=args.train_rows,
            epochs=args.epochs,
            decay_every=args.decay_every,
        )
        for seed in args.seeds
    ]
    runs = [each for base in bases for each in TABLES[args.table](base)]
    runs = [each for each in runs if not args.methods or each[0] in args.methods]
    absent = set()
    for label, cell in tqdm([each for each in runs if not args.only or each[1].data in args.only]):
        path = data.source(tuple(args.data_dir), cell.data)
        if path is None:
            absent.add(cell.data)
            continue
        settings = json.loads(json.dumps(asdict(cell)))
        done = [record for record in read(args.results) if record["cell"] == settings]
        if not any((record["table"], record["label"]) == (args.table, label) for record in done):
            outcome = done[0] if done else run(cell, path, args.alexnet)
            append(args.results, outcome | {"table": args.table, "label": label, "cell": settings})
    if absent:
        print(f"Not run, for want of data: {', '.join(sorted(absent))}")


if __name__ == "__main__":
    main()
