"""What a date's trend adds to a row's score, and to its uncertainty if it is a later row.

The trees and the main effects see a later row at the end of the training span. With u for a date's
place in that span and h for its horizon beyond, both in lengths of the span, the trend adds

    rise * (u - 1/2) + slope * tanh(h)

So the slope goes on nearly in full at first, and never for longer than the span itself.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table
from .._data.targets import TargetScale
from .._encoding.calendars import Span

Floats = NDArray[np.float64]


@dataclass
class Trend:
    """Of one date that the model relies on. With two classes, only the second's score has one."""

    column: int
    span: Span
    rise: Floats  # per score: the straight line that was taken out of the target before the fit
    slope: Floats  # per score: what goes on past the end
    # A later row's 90% interval gains the half-width first * h**second, times its usual size.
    doubt: Floats
    low: float  # of a later row's number
    high: float
    share: float  # the rise's, of the variance that the model explains

    def scores(self, table: Table) -> Floats:
        """Of shape (rows, scores)."""
        seconds = table.column(self.column)
        line = np.outer(self.span.places(seconds) - 0.5, self.rise)
        return line + np.outer(np.tanh(self.span.horizons(seconds)), self.slope)


def add_trends(trends: list[Trend], table: Table, scores: NDArray[np.floating]) -> None:
    """Add to `scores`, which are (rows, outputs)."""
    for each in trends:
        scores[:, -len(each.slope) :] += each.scores(table)


def later_doubts(trends: list[Trend], table: Table) -> Floats:
    """Of shape (rows, 1). Dates that run together share their errors, so the largest counts."""
    doubts = np.zeros(table.shape[0])
    for each in trends:
        horizons = each.span.horizons(table.column(each.column))
        doubts = np.maximum(doubts, each.doubt[0] * horizons ** each.doubt[1])
    return doubts[:, None]


def with_later_bounds(scale: TargetScale, trends: list[Trend], table: Table) -> TargetScale:
    """If any row is later, the scale with bounds of shape (rows, 1), which are wider for those."""
    low, high = scale.low, scale.high
    for each in trends:
        if (is_later := each.span.is_later(table.column(each.column))[:, None]).any():
            low = np.where(is_later, np.minimum(low, each.low), low)
            high = np.where(is_later, np.maximum(high, each.high), high)
    return scale if low is scale.low else replace(scale, low=low, high=high)
