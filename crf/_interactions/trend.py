"""The screen's test of one product term, on the rows' own standardised values.

For columns a and b, let z be their product less its weighted regression on 1, a and b. The
statistic is (sum of z r)**2 / (sum of z**2 v), with the residuals r and their variances v. Both
sums expand into moments of a and b, which two matrix products give for all pairs at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cells import Residuals

_CHUNK_ROWS = 4096
_EMPTY = 1e-3


def trend_statistics(
    left: NDArray[np.float32], right: NDArray[np.float32], part: Residuals
) -> NDArray[np.float64]:
    """Of shape (left, right): each product's chi-square, less what 1, a and b explain of it."""
    hessians = part.variances if part.hessians is None else part.hessians
    columns = np.array([part.residuals, hessians, part.variances], np.float32)
    # Sums of a weight times a power of a and of b, for the weights r, h and v.
    h, v = (
        _moments(left, right, columns[1], 2),
        None if part.hessians is None else _moments(left, right, columns[2], 2),
    )
    r = _moments(left, right, columns[0], 1)

    # The product's regression on 1, a and b, weighted by Hessian.
    total = h[0][0] + 1e-30
    mean_a, mean_b, mean_ab = h[1][0] / total, h[0][1] / total, h[1][1] / total
    aa, bb = h[2][0] - total * mean_a**2 + _EMPTY, h[0][2] - total * mean_b**2 + _EMPTY
    ab = h[1][1] - total * mean_a * mean_b
    with_a, with_b = h[2][1] - total * mean_a * mean_ab, h[1][2] - total * mean_b * mean_ab
    determinant = np.maximum(aa * bb - ab**2, 1e-6 * aa * bb)
    on_a, on_b = (
        (with_a * bb - with_b * ab) / determinant,
        (with_b * aa - with_a * ab) / determinant,
    )
    constant = mean_ab - on_a * mean_a - on_b * mean_b
    terms: list[tuple[Any, int, int]] = [
        (1.0, 1, 1),
        (-constant, 0, 0),
        (-on_a, 1, 0),
        (-on_b, 0, 1),
    ]

    def squares(m: list[list[NDArray[np.float64]]]) -> NDArray[np.float64]:
        return np.sum(
            np.broadcast_arrays(
                *(c * d * m[i + k][j + n] for c, i, j in terms for d, k, n in terms)
            ),
            axis=0,
        )

    score = sum(c * r[i][j] for c, i, j in terms)
    variance = squares(h)
    if v is not None:  # guarded as the cells' are
        own = squares(v)
        variance = np.maximum(own, (own + 2 * variance * v[0][0] / total) / 3)
    return score**2 / np.where(variance > _EMPTY + 1e-4 * h[2][2], variance, np.inf)


def _moments(
    left: NDArray[np.float32], right: NDArray[np.float32], weights: NDArray[np.float32], degree: int
) -> list[list[NDArray[np.float64]]]:
    """`[i][j]` is the sum of weight * a**i * b**j, in a shape that broadcasts to (left, right)."""
    n_left, n_right = len(left), len(right)
    sums = np.zeros((1 + degree * n_left, 1 + degree * n_right))
    for start in range(0, len(weights), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        ones = np.ones((1, len(weights[rows])), np.float32)
        a, b = (
            np.vstack([ones, side[:, rows], side[:, rows] ** 2][: degree + 1])
            for side in (left, right)
        )
        sums += (a * weights[rows]) @ b.T
    return [
        np.split(row, [1, 1 + n_right][:degree], axis=1)
        for row in np.split(sums, [1, 1 + n_left][:degree])
    ]
