"""A table that has been read: numbers and text, by position."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass
class Table:
    """A table by position. Where a column is text, `numbers` holds zeros."""

    numbers: Any  # a 2-D array of any real dtype, or a CSR matrix; NaN is missing
    labels: list[str | int] | None = None
    text: dict[int, NDArray[np.object_]] = field(default_factory=dict)  # None is missing

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    def name(self, column: int) -> str | int:
        return column_name(self.labels, column)

    def take(self, rows: Any) -> Table:
        text = {column: values[rows] for column, values in self.text.items()}
        return Table(self.numbers[rows], self.labels, text)

    def infinite(self, column: int) -> ValueError:
        return ValueError(
            f"Column {self.name(column)!r} holds infinity. Replace it with a finite number, "
            "or with NaN to mark it as missing."
        )


def column_name(labels: list[str | int] | None, column: int) -> str | int:
    return f"x{column}" if labels is None else labels[column]


def as_floats(block: Any) -> NDArray[np.floating]:
    """Part of `Table.numbers` as a dense, aligned float32 or float64 array."""
    if sparse.issparse(block):
        block = block.toarray()
    return np.require(block, np.float32 if block.dtype == np.float32 else np.float64, "A")
