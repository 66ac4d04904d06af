"""What training shows of a date: the span of its rows, and the cycles that repeat within it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table
from .._data.times import CYCLES, FEWEST_CYCLES, Seconds, calendar, varying_parts

# Strays are so few dates, beyond a gap of so many usual ones. With more dates or a smaller gap, a
# real batch of rows would oftener be disowned.
_MOST_STRAYS, _WIDE_GAP = 2, 10


@dataclass
class Span:
    """A date's first and last moment in training, in seconds.

    A *stray* lies alone and far outside the other dates, as a mistyped year or a mark such as 9999
    does. It is no part of the span, and a row that has it is never a later one.
    """

    start: float
    end: float
    strays: Seconds

    @classmethod
    def learn(cls, seconds: Seconds) -> Span:
        dates = np.unique(seconds[~np.isnan(seconds)])
        if not len(dates):
            return cls(-math.inf, math.inf, dates)
        gaps = np.diff(dates)
        usual = np.quantile(gaps, 0.9, method="lower") if len(gaps) else 0
        batches = np.split(dates, 1 + np.flatnonzero(gaps > _WIDE_GAP * usual))
        real = [each for each in batches if len(each) > _MOST_STRAYS] or [max(batches, key=len)]
        start, end = float(real[0][0]), float(real[-1][-1])
        return cls(start, end, dates[dates > end])

    @property
    def length(self) -> float:
        return self.end - self.start

    def holds(self, seconds: Seconds) -> NDArray[np.bool_]:
        return (seconds >= self.start) & (seconds <= self.end)

    def are_mistyped(self, seconds: Seconds) -> NDArray[np.bool_]:
        """Whether each row has a stray date of its own. One that rows share is a mark, and data."""
        dates, counts = np.unique(seconds[~self.holds(seconds)], return_counts=True)
        return np.isin(seconds, dates[counts == 1])

    def is_later(self, seconds: Seconds) -> NDArray[np.bool_]:
        later = seconds > self.end
        return later & ~np.isin(seconds, self.strays) if len(self.strays) else later

    def places(self, seconds: Seconds) -> Seconds:
        """From 0 at the start to 1 at the end, and level beyond. A missing date is midway."""
        return np.where(np.isnan(seconds), 0.5, ((seconds - self.start) / self.length).clip(0, 1))

    def horizons(self, seconds: Seconds) -> Seconds:
        """How far each row is past the end, in lengths of the span; 0 unless it is later."""
        return np.where(self.is_later(seconds), (seconds - self.end) / self.length, 0)


@dataclass
class Calendar:
    """One date's span, and the standardised parts of its calendar that the model may use."""

    column: int
    span: Span
    parts: NDArray[np.int32]  # places in `CALENDAR`
    centres: NDArray[np.float64]
    factors: NDArray[np.float64]
    longest_cycle: (
        float  # that goes on past the end, in seconds; longer ones stay as they are there
    )

    @classmethod
    def learn(cls, table: Table, column: int, is_constrained: bool) -> Calendar:
        values, span = table.calendar(column), Span.learn(table.column(column))
        parts = varying_parts(values)
        parts = parts[span.length >= FEWEST_CYCLES * CYCLES[parts]]
        # A few dates, such as a survey's waves, may each fall on a weekday of their own.
        distinct = values[np.unique(table.column(column), return_index=True)[1]][:, parts] // 1
        n_values = np.array([len(np.unique(each)) for each in distinct.T])
        parts = parts[len(distinct) >= FEWEST_CYCLES * n_values]
        if is_constrained:  # neither a cycle nor a stray could keep the constraint
            parts, span = parts[:0], replace(span, strays=span.strays[:0])
        known = values[~np.isnan(values[:, 0])][:, parts]
        centres, deviations = np.zeros((2, 0))
        if len(parts):
            centres, deviations = known.mean(axis=0), known.std(axis=0)
        return cls(column, span, parts, centres, 1 / deviations, math.inf)

    def reaching(self, table: Table) -> Calendar:
        new = Span.learn(table.column(self.column))
        return replace(self, span=new) if self.span.end < new.end < math.inf else self

    def encode(self, table: Table) -> NDArray[np.float64]:
        """A missing date stands at the centre."""
        values = table.calendar(self.column)[:, self.parts]
        if self.stops.any():
            is_later = self.span.is_later(table.numbers[:, self.column])
            at_the_end = self.at_the_end(table.clocks[self.column])
            values = np.where(np.outer(is_later, self.stops), at_the_end, values)
        return np.nan_to_num((values - self.centres) * self.factors)

    @property
    def cycles(self) -> list[float]:
        """The lengths of those of its parts, from the longest, and then 0."""
        return np.unique(np.append(0.0, CYCLES[self.parts]))[::-1].tolist()

    @property
    def stops(self) -> NDArray[np.bool_]:
        """For each part, whether a later row keeps its value at the end of the span."""
        return CYCLES[self.parts] > self.longest_cycle

    def at_the_end(self, clock: str) -> NDArray[np.float64]:
        return calendar(np.array([self.span.end]), clock)[0, self.parts]
