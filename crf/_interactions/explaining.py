"""Tell the pairs that stand on their own from those that echo a stronger one, or the scale."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .full import FullTest
from .null import Null
from .scales import better_scales
from .scores import Scores

_MOST_STANDING = 100  # each holds a value for every row
_MOST_GIVEN = 3  # stronger pairs at once; more cost time as the cube of their cells
_LEAST_ECHO = 0.2  # of a pair's signal; a stronger pair that lends less is not tried


def find_explanations(
    null: Null, test: FullTest, pairs: Scores, bar: float
) -> list[int | str | None]:
    """For each significant pair, strongest first, the place of the one that accounts for it.

    A pair is explained if, given the standing pairs that are most like it, it loses its
    significance and half of its score. Without the half, any pair near the bar would be. If it
    loses as much on a scale that fits the target better, it has the name of that scale instead.
    """
    standing: dict[int, NDArray[np.float32]] = {}
    found: list[int | str | None] = [None] * len(pairs)
    for at in range(len(pairs) if len(pairs) > 1 else 0):
        patterns = null.patterns(pairs.a[at], pairs.b[at])
        result = test.run(patterns, [])
        if not result.score:
            continue
        signal = (test.fitted(patterns, result) * np.sqrt(result.score)).astype(np.float32)
        echoes = {place: abs(each @ signal) / result.score for place, each in standing.items()}
        likely = sorted(echoes, key=echoes.__getitem__, reverse=True)[:_MOST_GIVEN]
        likely = [place for place in likely if echoes[place] > _LEAST_ECHO]
        given = [null.patterns(pairs.a[place], pairs.b[place]) for place in likely]
        if given and test.run(patterns, given).score < min(bar, result.score / 2):
            found[at] = likely[0]
        elif len(standing) < _MOST_STANDING:
            standing[at] = signal
    for name, fit in better_scales(null) if len(pairs) else ():
        on_that_scale = FullTest([fit])
        for at, score in enumerate(pairs.scores):
            result = on_that_scale.run(null.patterns(pairs.a[at], pairs.b[at]), [])
            if result.score < min(bar, score / 2):
                found[at] = name
    return found
