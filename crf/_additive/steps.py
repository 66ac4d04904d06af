"""Find which terms matter, and the values at which their effects jump.

A curve rounds off a threshold, such as an age of 65, and so does a mean of random lines. So each
term's partial residuals are searched for steps, by binary segmentation (Scott and Knott, 1974). The
best cut is a step if it is significant. It is *sharp* if it also fits clearly better than a
parabola in the ranks, and then both of its sides are searched once more. A category is a step if it
differs significantly from all others.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.steps import StepFinder
from .._data.targets import Target
from .._parallel import count_threads, map_in_threads
from .backfit import N_FOLDS, FoldedFit, scaled_derivatives
from .bins import Binned

# The code is a category, or lies midway between two codes of a number. The gain is the step's
# chi-square, and the share is that of the rows on its smaller side.
STEP = np.dtype(
    [(name, "i4") for name in ("fold", "term", "is_sharp")]
    + [(name, "f4") for name in ("code", "gain", "share")]
)


@dataclass
class Steps:
    """What the rows show without each fold and then, under the number `N_FOLDS`, with all."""

    strengths: NDArray[np.float64]  # (folds + 1, terms): chi-squares, less what chance gives
    found: NDArray[np.void]


def find_steps(
    binned: Binned, fit: FoldedFit, target: Target, weights: NDArray[np.float32], n_jobs: int | None
) -> Steps:
    terms, strengths = binned.terms, np.zeros((N_FOLDS + 1, len(binned.terms)))
    rows = scaled_derivatives(target, fit.out_of_fold(), weights, n_jobs)[0]
    arrays = binned.codes, terms.starts, len(terms.features), np.ascontiguousarray(fit.values)

    def search(some: NDArray[np.int64]) -> bytes:
        return StepFinder(rows, fit.folds).search(*arrays, some, strengths)

    parts = np.array_split(np.arange(len(terms), dtype=np.int64), count_threads(n_jobs))
    found = b"".join(map_in_threads(search, parts, len(target), n_jobs))
    return Steps(strengths, np.frombuffer(found, STEP))
