"""Which runs make up each table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from .training import Cell, Method

NOISY = ["mnist-random*", "mnist-image*", "mnist-rotated-image*"]
DIGITS = ["mnist", *NOISY, "mnist-rotated*"]

# Dropout's rates before the first dense layer and before the later ones, as tuned below.
RATES = (0.4, 0)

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
}
ALL = METHODS | CONTROLS | {"random, as paper": Method(masks={"recipe": "paper"}, ranking="random")}
ALL["dropout + ours"] = replace(METHODS["dropout"], masks={})
OURS = ["tuned dropout", "tuned dropout + ours"]

RATE_TRIALS = {f"{rates}": Method(rates) for rates in product([0, 0.2, 0.4, 0.6], [0, 0.25, 0.5])}

Runs = Iterator[tuple[str, Cell]]


def _grid(base: Cell, network: str, data: list[str], methods: dict[str, Method]) -> Runs:
    for name, (label, method) in product(data, methods.items()):
        yield label, replace(base, network=network, data=name, method=method)


def _named(*names: str) -> dict[str, Method]:
    return {name: ALL[name] for name in names}


def tune_rates(base: Cell) -> Runs:
    return _grid(replace(base, scored_on="validation"), "DNN1", [*NOISY, "mnist"], RATE_TRIALS)


def dnn1(base: Cell) -> Runs:
    """Fig. 3a, and Fig. 3b from its MNIST runs."""
    return _grid(base, "DNN1", DIGITS, METHODS | CONTROLS | _named("dropout + ours"))


def cnn1(base: Cell) -> Runs:
    """The MNIST columns of Table 1."""
    return _grid(base, "CNN1", DIGITS[:4], METHODS)


def cnn2(base: Cell) -> Runs:
    return _grid(base, "CNN2", ["fashion-mnist", "svhn"], METHODS)


def cifar(base: Cell) -> Runs:
    """The CIFAR-10 column of Table 1, on all 50,000 training rows."""
    methods = _named("none", "dropout", "paper", "dropout + ours")
    return _grid(replace(base, train_rows=None), "CNN2", ["cifar-10"], methods)


def cnn3(base: Cell) -> Runs:
    return _grid(base, "CNN3", ["grozi-120", "grocery-products"], METHODS)


def published(base: Cell) -> Runs:
    """The published MNIST variants, in place of our reconstructions."""
    for network in "DNN1", "CNN1":
        yield from _grid(base, network, [name.rstrip("*") for name in DIGITS[1:]], METHODS)


def clean(base: Cell) -> Runs:
    """What the masks cost where there is no noise to remove."""
    return _grid(base, "DNN1", ["fashion-mnist", "satellite", "letter"], _named(*OURS))


def pairs(base: Cell) -> Runs:
    """Whether pairs can beat a one-column filter where they should."""
    return _grid(base, "DNN1", ["interference"], _named(*OURS, "tuned dropout + F"))


def full(base: Cell) -> Runs:
    """Where the paper reports its largest gain, on all 12,000 training rows."""
    methods = _named("none", "dropout", "paper", "random, as paper", *OURS)
    return _grid(replace(base, train_rows=None), "DNN1", ["mnist-rotated-image*"], methods)


def ablations(base: Cell) -> Runs:
    """Why the paper's recipe loses. Its forests have 20 trees here, to be quick."""
    small = {"recipe": "paper", "forest": {"n_estimators": 20}}
    methods = _named("none", "dropout") | {
        "paper": Method(masks=small),
        "output layer unmasked": Method(masks=small, place="hidden"),
        "rescaled": Method(masks=small | {"rescale": True}),
        "first mask held": Method(masks=small, ranking="fixed"),
        "random masks": Method(masks=small, ranking="random"),
    }
    yield from _grid(base, "DNN1", ["mnist-rotated-image*"], methods)
    kept = {
        f"{name}, mask kept at test time": methods[name] for name in ("paper", "first mask held")
    }
    yield from _grid(
        replace(base, scored_on="test, masked"), "DNN1", ["mnist-rotated-image*"], kept
    )


def kappa(base: Cell) -> Runs:
    """Table A.2."""
    for (name, method), value in product(_named("paper", OURS[1]).items(), [0, 0.5, 1, 1.5, 2]):
        swept = replace(method, masks={**(method.masks or {}), "kappa": value})
        yield from _grid(base, "DNN1", DIGITS, {f"{name}, kappa {value}": swept})


def sizes(base: Cell) -> Runs:
    """Fig. 3c: from a sixth of the training rows to all of them."""
    for sixths in 1, 2, 3, 4, 6:
        sized = replace(base, train_rows=(base.train_rows or 60_000) * sixths // 6)
        yield from _grid(sized, "CNN1", ["mnist"], _named("dropout", "paper", *OURS))


TABLES = {
    table.__name__.replace("_", "-"): table
    for table in (
        tune_rates,
        dnn1,
        cnn1,
        cnn2,
        cifar,
        cnn3,
        published,
        clean,
        pairs,
        full,
        ablations,
        kappa,
        sizes,
    )
}
