"""The pairs that the screen found to interact, each with the pattern of its interaction.

Eq. 9 compares class centres, and in an XOR or a product those coincide. Along the pair's pattern
they do not, so there the pair can compete for a node like any other candidate.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._additive.model import PairTable
from .._additive.terms import Terms
from .._core.scorer import PATTERN_UNIT
from .._data.table import Table
from .._encoding.matrix import Encoding
from .._parallel import map_in_threads


@dataclass
class ScreenedPairs:
    """A table's values are (bins, bins, folds): the pattern as fitted without each fold."""

    terms: Terms
    tables: list[PairTable]

    def patterns(
        self,
        encoding: Encoding,
        table: Table,
        matrix: NDArray[np.float32],
        folds: NDArray[np.int32],
        n_jobs: int | None,
    ) -> NDArray[np.int8]:
        """Of shape (pairs, rows). A row's value comes from the other folds, so chance adds none."""
        out = np.empty((len(self.tables), matrix.shape[0]), np.int8)

        def fill(at: int) -> None:
            each = self.tables[at]
            steps = np.round(each.values / PATTERN_UNIT).clip(-127, 127).astype(np.int8)
            out[at] = steps[*each.bins(self.terms, encoding.categories, table, matrix), folds]

        map_in_threads(fill, range(len(out)), matrix.shape[0], n_jobs)
        return out

    def features(self, encoding: Encoding) -> list[tuple[list[int], list[int]]]:
        """For each side of each pair, the encoded features among which a node picks one."""
        choices = self.terms.choices(encoding)
        return [(choices[each.terms[0]], choices[each.terms[1]]) for each in self.tables]

    def columns(self, encoding: Encoding) -> NDArray[np.int32]:
        """Of shape (pairs, 2): the user's columns."""
        return self.terms.sources(encoding)[np.array([each.terms for each in self.tables])]
