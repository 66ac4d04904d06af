"""What a date's trend adds to a row's score, and to its uncertainty if it is a later row.

The trees and the main effects see a later row at the end of the training span. With u for a date's
place in that span and h for its horizon beyond, both in lengths of the span, the trend adds

    rise * (u - 1/2) + slope * reach * tanh(h / reach)

So the slope goes on nearly in full at first, and in all for its reach, which is at most one span.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table
from .._data.targets import TargetScale
from .._encoding.calendars import Calendar, Span

Floats = NDArray[np.float64]


@dataclass
class Trend:
    """Of one date that the model relies on. With two classes, only the second's score has one."""

    column: int
    span: Span
    rise: Floats  # per score: the straight line that was taken out of the target before the fit
    slope: Floats  # per score: what goes on past the end
    reach: float
    # A later row's 90% interval gains the half-width first * h**second, times its usual size.
    doubt: Floats
    low: float  # of a later row's number
    high: float
    cushion: float  # a number that is less above `low` gets that much less of the slope; may be 0
    share: float  # the rise's, of the variance that the model explains

    def scores(self, table: Table) -> Floats:
        """Of shape (rows, scores)."""
        line = np.outer(self.span.places(table.column(self.column)) - 0.5, self.rise)
        return line + self.onward(table)

    def onward(self, table: Table) -> Floats:
        """The part of those that the slope adds."""
        return damped(self.slope, self.reach, self.span.horizons(table.column(self.column)))


def damped(slope: Floats, reach: float, horizons: Floats) -> Floats:
    return np.outer(reach * np.tanh(horizons / reach), slope)


def add_trends(trends: list[Trend], table: Table, scores: NDArray[np.floating]) -> None:
    """Add to `scores`, which are (rows, outputs)."""
    for each in trends:
        scores[:, -len(each.slope) :] += each.scores(table)


def later_doubts(trends: list[Trend], calendars: list[Calendar], table: Table) -> Floats:
    """Of shape (rows, 1). Dates that run together share their errors, so the largest counts.

    The spans are the calendars', which a warm start may have moved.
    """
    doubts, spans = np.zeros(table.shape[0]), {each.column: each.span for each in calendars}
    for each in trends:
        horizons = spans[each.column].horizons(table.column(each.column))
        doubts = np.maximum(doubts, each.doubt[0] * horizons ** each.doubt[1])
    return doubts[:, None]


def with_later_bounds(
    scale: TargetScale, trends: list[Trend], table: Table, means: Floats | None = None
) -> TargetScale:
    """If any row is later, the scale with bounds of shape (rows, 1), which are wider for those.

    Given the rows' unclipped `means`, the bounds also hold back the slope of a row that lies near
    the floor. A shop's closed days, or a small town among cities, must not grow as the others do.
    """
    low, high, later = scale.low, scale.high, []
    for each in trends:
        if (is_later := each.span.is_later(table.column(each.column))[:, None]).any():
            low = np.where(is_later, np.minimum(low, each.low), low)
            high = np.where(is_later, np.maximum(high, each.high), high)
            later.append(each)
    for each in later:
        if each.cushion and means is not None:
            onward = scale.spread * each.onward(table)
            level = np.maximum(scale.restore(means.copy()) - onward, each.low)
            held_back = level + onward * np.minimum((level - each.low) / each.cushion, 1)
            held_back = np.clip(held_back, low, high)
            is_near = level < each.low + each.cushion
            low = np.where(is_near & (onward < 0), held_back, low)
            high = np.where(is_near & (onward > 0), held_back, high)
    return replace(scale, low=low, high=high) if later else scale
