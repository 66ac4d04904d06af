"""Collect activations on a fair, bounded sample of rows, in one pass over batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._capture import Activations
from ._importances import row_targets

Batch = tuple[Any, NDArray[Any]]

_PROBE_ROWS = 500
_MOST_STREAMED_ROWS = 50_000  # of a loader with no length, which may never end


@dataclass
class Seen:
    activations: Activations
    y: NDArray[Any]
    probes: list[Batch]  # a few of the batches, to judge new masks by


def map_inputs(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply `function` to each array of a model's input: one, or a tuple, list or dict."""
    if isinstance(x, Mapping):
        return {key: map_inputs(function, value) for key, value in x.items()}
    if isinstance(x, tuple | list):
        return getattr(x, "_make", type(x))(map_inputs(function, value) for value in x)
    return None if x is None else function(x)


def first_array(x: Any) -> Any:
    """The main one of a model's inputs or outputs."""
    if isinstance(x, Mapping):
        return first_array(x.get("logits", list(x.values())))
    return first_array(x[0]) if isinstance(x, tuple | list) else x


def take_rows(x: Any, rows: NDArray[np.intp]) -> Any:
    return map_inputs(lambda values: values[rows], x)


def array_batches(
    x: Any, y: NDArray[Any], most: int | None, size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    lengths: set[int] = set()
    map_inputs(lambda values: lengths.add(len(values)), x)
    if lengths != {len(y)}:
        raise ValueError(f"The inputs have {sorted(lengths)} rows, but y has {len(y)}.")
    rows = np.sort(rng.permutation(len(y))[:most])
    for start in range(0, len(rows), size):
        yield take_rows(x, rows[start : start + size]), y[rows[start : start + size]]


def loader_batches(
    batches: Iterable[Any],
    unpack: Callable[[Any], Any],
    to_numpy: Callable[[Any], NDArray[Any]],
    sized: bool,
) -> Iterator[Batch]:
    n_rows = 0
    for x, y in map(unpack, batches):
        yield x, to_numpy(y)
        n_rows += len(y)
        if not sized and n_rows >= _MOST_STREAMED_ROWS:
            return


def split_batch(batch: Any, most_items: int = 3) -> tuple[Any, Any]:
    if isinstance(batch, Mapping) and "labels" in batch:
        return {key: value for key, value in batch.items() if key != "labels"}, batch["labels"]
    if not isinstance(batch, tuple | list) or not 2 <= len(batch) <= most_items:
        size = f" of {len(batch)} items" if isinstance(batch, tuple | list | Mapping) else ""
        raise ValueError(
            f"Give inputs and labels, or an iterable of (inputs, labels) batches. A batch is a "
            f"{type(batch).__name__}{size}: say which parts are which with unpack=, a function "
            "from a batch to (inputs, labels)."
        )
    return batch[0], batch[1]


def peek(batches: Iterator[Batch]) -> tuple[Any, Iterator[Batch]]:
    """The inputs of the first few rows, and all of the batches again."""
    for x, y in batches:
        return take_rows(x, np.arange(len(y))[:2]), chain([(x, y)], batches)
    raise ValueError("The data holds no rows.")


def collect(
    batches: Iterable[Batch],
    capture: Callable[[Any, int], Activations],
    most: int | None,
    rng: np.random.Generator,
) -> Seen:
    """Run `capture(x, n_rows)` on the rows that may be among the `most` with the lowest
    random keys. So data sorted by class is sampled fairly, and most of it is never run."""
    kept: list[list[NDArray[Any]]] = []  # each entry: keys, labels, then inputs and outputs
    names: list[str] = []
    probes: list[tuple[float, Batch]] = []
    limit, n_kept = 1.0, 0
    for x, y in batches:
        labels = row_targets(y)
        keys = rng.random(len(labels))
        probes = sorted([*probes, (keys[0], (x, labels))], key=lambda probe: probe[0])
        del probes[-(-_PROBE_ROWS // max(len(probe[1][1]) for probe in probes)) :]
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
    activations = {name: (sides[2 * i], sides[2 * i + 1]) for i, name in enumerate(names)}
    return Seen(activations, labels, [batch for _, batch in probes])


def _lowest(kept: list[list[NDArray[Any]]], most: int | None) -> list[NDArray[Any]]:
    joined = [np.concatenate(parts) for parts in zip(*kept, strict=True)]
    rows = np.sort(np.argsort(joined[0])[:most])
    return joined if len(rows) == len(joined[0]) else [array[rows] for array in joined]
