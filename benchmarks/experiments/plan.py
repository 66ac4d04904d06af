"""Which runs make up each table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from .training import Cell, Method

NOISY = ["mnist-random*", "mnist-image*", "mnist-rotated-image*"]
DIGITS = ["mnist", *NOISY, "mnist-rotated*"]

# Dropout's rates before the first dense layer and before the later ones, as tuned below.
RATES = (0.2, 0.5)

METHODS = {
    "none": Method(),
    "dropout": Method((0, 0.5)),
    "dropconnect": Method(dense="dropconnect"),
    "concrete": Method(dense="concrete"),
    "paper": Method(masks={"recipe": "paper"}),
    "tuned dropout": Method(RATES),
    "tuned dropout + ours": Method(RATES, masks={}),
}
CONTROLS = {
    "tuned dropout + random": Method(RATES, masks={}, ranking="fixed_random"),
    "tuned dropout + magnitude": Method(RATES, masks={}, ranking="magnitude"),
    "tuned dropout + F": Method(RATES, masks={}, ranking="f_statistic"),
    "random, as paper": Method(masks={"recipe": "paper"}, ranking="random"),
}
ALL = METHODS | CONTROLS

RATE_TRIALS = {f"{rates}": Method(rates) for rates in product([0, 0.2, 0.4, 0.6], [0, 0.25, 0.5])}


def _trial(place: str = "first", ranking: str | None = None, **changes: object) -> Method:
    base = {"importance": "added", "kappa": 0.5, "prune": True}
    return Method(RATES, masks=base | changes, place=place, ranking=ranking)


MASK_TRIALS = {
    "added, first layer, pruned, kappa 0.5": _trial(),
    "kappa -0.5": _trial(kappa=-0.5),
    "pooled": _trial(importance="pooled"),
    "pooled, kappa 0": _trial(importance="pooled", kappa=0),
    "training only": _trial(prune=False),
    "training only, rescaled": _trial(prune=False, rescale=True),
    "all layers": _trial("all"),
    "later layers, training only, rescaled": _trial("later", prune=False, rescale=True),
    "smoothed over epochs": _trial(ranking="smoothed"),
    "keep-probability, training only": _trial(ranking="as_probability", prune=False),
    "without ordinary dropout": replace(_trial(), rates=(0, 0)),
}

Runs = Iterator[tuple[str, Cell]]


def _grid(base: Cell, network: str, data: list[str], methods: dict[str, Method]) -> Runs:
    for name, (label, method) in product(data, methods.items()):
        yield label, replace(base, network=network, data=name, method=method)


def tune_rates(base: Cell) -> Runs:
    return _grid(replace(base, scored_on="validation"), "DNN1", [*NOISY, "mnist"], RATE_TRIALS)


def tune_masks(base: Cell) -> Runs:
    return _grid(replace(base, scored_on="validation"), "DNN1", [*NOISY, "mnist"], MASK_TRIALS)


TABLES = {"tune-rates": tune_rates, "tune-masks": tune_masks}
