"""Choose the interacting pairs that nodes are offered beside the ones they draw."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table
from .._data.targets import Target
from .._encoding.matrix import Encoding
from .._interactions import Interactions, scan_pairs
from .settings import Settings

_MOST_OFFERS = 32
_LEVEL = 0.05
# "auto" tests only inside these bounds, where the cost is near that of 100 trees or below.
_AUTO_FEWEST_ROWS = 200
_AUTO_MOST_ROWS = 4000
_AUTO_MOST_COLUMNS = 128
_AUTO_MOST_CLASSES = 3
_MOST_ROWS = 50_000


def choose_offers(
    settings: Settings,
    table: Table,
    target: Target,
    groups: list[NDArray[np.int32]],
    encoding: Encoding,
    seed: int,
) -> list[tuple[list[int], list[int]]]:
    """The views of the two sides of each significant pair."""
    if settings.split != "line" or not settings.interactions:
        return []
    y, order, owners = target.values, encoding.order, encoding.owners
    slopes = [
        ([a], [b])
        for a, b in encoding.slopes()
        if any(owners[c] in groups[0] and owners[d] in groups[-1] for c, d in ((a, b), (b, a)))
    ]
    auto = settings.interactions == "auto"
    cheap = (
        len(y) >= _AUTO_FEWEST_ROWS
        and table.shape[1] <= _AUTO_MOST_COLUMNS
        and np.count_nonzero(np.bincount(y)) <= _AUTO_MOST_CLASSES
    )
    if auto and not cheap:
        return slopes
    most = _AUTO_MOST_ROWS if auto else _MOST_ROWS
    if len(y) > most:
        rows = np.sort(np.random.default_rng(seed).choice(len(y), most, replace=False))
        table, y = table.take(rows), y[rows]
    found = [part.take(part.p_adjusted < _LEVEL) for part in scan_pairs(table, y, groups)]
    best = Interactions.strongest(found, _MOST_OFFERS)
    slots = np.zeros(table.shape[1], int)
    slots[order] = np.arange(len(order))
    views = encoding.views() or [[slot] for slot in range(len(order))]
    return slopes + [
        (views[a], views[b]) for a, b in zip(slots[best.a], slots[best.b], strict=True)
    ]
