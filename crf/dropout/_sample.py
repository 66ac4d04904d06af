"""Collect activations on a fair, bounded sample of rows, in one pass over batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from ._importances import class_labels

Activations = dict[str, tuple[NDArray[np.floating], NDArray[np.floating]]]


def map_inputs(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply `function` to each array of a model's input: one, or a tuple, list or dict."""
    if isinstance(x, Mapping):
        return {key: map_inputs(function, value) for key, value in x.items()}
    if isinstance(x, tuple | list):
        return type(x)(map_inputs(function, value) for value in x)
    return function(x)


def take_rows(x: Any, rows: NDArray[np.intp]) -> Any:
    return map_inputs(lambda values: values[rows], x)


def array_batches(
    x: Any, y: NDArray[Any], most: int | None, size: int, rng: np.random.Generator
) -> Iterator[tuple[Any, NDArray[Any]]]:
    labels = class_labels(y)
    lengths: set[int] = set()
    map_inputs(lambda values: lengths.add(len(values)), x)
    if lengths != {len(labels)}:
        raise ValueError(f"The inputs have {sorted(lengths)} rows, but y has {len(labels)}.")
    rows = np.sort(rng.permutation(len(labels))[:most])
    for start in range(0, len(rows), size):
        yield take_rows(x, rows[start : start + size]), labels[rows[start : start + size]]


def split_batch(batch: Any) -> tuple[Any, Any]:
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise ValueError("Give inputs and labels, or an iterable of (inputs, labels) batches.")
    return batch[0], batch[1]


def collect(
    batches: Iterable[tuple[Any, NDArray[Any]]],
    capture: Callable[[Any, int], Activations],
    most: int | None,
    rng: np.random.Generator,
) -> tuple[Activations, NDArray[Any]]:
    """Run `capture(x, n_rows)` on the rows that may be among the `most` with the lowest
    random keys. So data sorted by class is sampled fairly, and most of it is never run."""
    kept: list[list[NDArray[Any]]] = []  # each entry: keys, labels, then inputs and outputs
    names: list[str] = []
    limit, n_kept = 1.0, 0
    for x, y in batches:
        labels = class_labels(y)
        keys = rng.random(len(labels))
        if not len(rows := np.flatnonzero(keys <= limit)):
            continue
        seen = capture(x if len(rows) == len(keys) else take_rows(x, rows), len(rows))
        names = list(seen)
        kept.append([keys[rows], labels[rows], *(side for name in names for side in seen[name])])
        n_kept += len(rows)
        if most and n_kept > 1.5 * most:
            kept, n_kept = [_lowest(kept, most)], most
            limit = kept[0][0].max()
    if not kept:
        raise ValueError("The data holds no rows.")
    _, labels, *sides = _lowest(kept, most)
    return {name: (sides[2 * i], sides[2 * i + 1]) for i, name in enumerate(names)}, labels


def _lowest(kept: list[list[NDArray[Any]]], most: int | None) -> list[NDArray[Any]]:
    joined = [np.concatenate(parts) for parts in zip(*kept, strict=True)]
    rows = np.sort(np.argsort(joined[0])[:most])
    return joined if len(rows) == len(joined[0]) else [array[rows] for array in joined]


def per_unit(values: NDArray[Any], unit_axis: int, n_rows: int, layer: str) -> NDArray[Any]:
    """Average over positions (pixels, time steps), leaving (rows, units)."""
    if values.ndim < 2 or len(values) != n_rows:
        raise ValueError(
            f"Layer {layer!r} saw shape {values.shape} for {n_rows} labels. Its first axis must "
            "be the batch, so that each row has one label."
        )
    others = tuple(axis for axis in range(1, values.ndim) if axis != unit_axis % values.ndim)
    return values.mean(axis=others)  # always a copy, which in-place activations cannot change


def probabilities(logits: NDArray[Any]) -> NDArray[Any]:
    """The activation of a model's last layer, when the loss applies it."""
    with np.errstate(invalid="ignore"):  # non-finite values are refused later, by layer
        return softmax(logits, axis=1) if logits.shape[1] > 1 else expit(logits)


def check_calls(calls: Mapping[str, int]) -> None:
    for name, count in calls.items():
        if count != 1:
            how = "never called" if count == 0 else f"called {count} times"
            raise ValueError(
                f"Layer {name!r} was {how} in a forward pass in evaluation mode; a masked layer "
                "must run exactly once. Leave it out with layers=."
            )
