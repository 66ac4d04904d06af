"""The features that a date has beside the time itself: its hour, weekday and place in the year."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table


@dataclass
class Calendar:
    """The parts of one column's calendar that varied in training, standardised."""

    column: int
    parts: NDArray[np.int32]  # places in `CALENDAR`
    centres: NDArray[np.float64]
    factors: NDArray[np.float64]

    @classmethod
    def learn(cls, table: Table, column: int) -> Calendar:
        values = table.calendar(column)
        known = values[~np.isnan(values[:, 0])]
        parts = np.flatnonzero(np.any(known != known[:1], axis=0)).astype(np.int32)
        return cls(column, parts, known[:, parts].mean(axis=0), 1 / known[:, parts].std(axis=0))

    def encode(self, table: Table) -> NDArray[np.float64]:
        """A missing date stands at the centre."""
        values = table.calendar(self.column)[:, self.parts]
        return np.nan_to_num((values - self.centres) * self.factors)
