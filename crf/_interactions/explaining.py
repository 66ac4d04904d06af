"""Tell the pairs that stand on their own from those that repeat a stronger one, or the scale."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .full import FullTest
from .null import Null
from .scales import better_scales

_MOST_STANDING = 100  # each holds a value for every row
_MOST_GIVEN = 3  # stronger pairs at once; more cost time as the cube of their cells
_LEAST_OVERLAP = 0.2  # of a pair's signal; a stronger pair that lends less is not tried


Pair = tuple[int, int]


def find_explanations(
    null: Null, test: FullTest, pairs: list[Pair], bar: float
) -> list[Pair | str | None]:
    """For each significant pair, strongest first, the pair or the scale that accounts for it.

    A pair is explained if, given the standing pairs that are most like it, it loses its
    significance and half of its score. Without the half, any pair near the bar would be. If it
    loses as much on a scale that fits the target better, that scale explains it instead.
    """
    scales = [(name, FullTest([fit])) for name, fit in better_scales(null)] if pairs else []
    standing: dict[Pair, NDArray[np.float32]] = {}
    found: dict[Pair, Pair | str] = {}
    for pair in pairs:
        patterns = null.patterns(*pair)
        result = test.run(patterns, [])
        if not result.score:
            continue
        needed = min(bar, result.score / 2)
        signal = (test.fitted(patterns, result) * np.sqrt(result.score)).astype(np.float32)
        overlaps = {other: abs(each @ signal) / result.score for other, each in standing.items()}
        likely = sorted(overlaps, key=overlaps.__getitem__, reverse=True)[:_MOST_GIVEN]
        likely = [other for other in likely if overlaps[other] > _LEAST_OVERLAP]
        if likely and test.run(patterns, [null.patterns(*each) for each in likely]).score < needed:
            found[pair] = likely[0]
        elif len(standing) < _MOST_STANDING:
            standing[pair] = signal
        for name, on_that_scale in scales:
            if on_that_scale.run(patterns, []).score < needed:
                found[pair] = name
    return list(map(found.get, pairs))
