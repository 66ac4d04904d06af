"""Design matrices with a few entries in each row, and the algebra that regressions on them need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.sparse import csr_array

from .._core.cross import add_cross

_REDUNDANT = 1e-8  # a column that keeps less of its squares than this is made of the others
_BLOCK_ROWS = 4096

Matrix = NDArray[np.float64]


@dataclass
class Design:
    """Row `i` has `value[i]` in the columns `index[i]`, which rise."""

    index: NDArray[np.int32]
    value: NDArray[np.float32]
    width: int

    @classmethod
    def of_codes(cls, codes: NDArray[np.integer], values: Any = 1) -> Design:
        """An indicator for each code, times the rows' `values`."""
        value = np.empty((len(codes), 1), np.float32)
        value[:, 0] = values
        return cls(codes.astype(np.int32)[:, None], value, int(codes.max()) + 1)

    @classmethod
    def join(cls, parts: list[Design]) -> Design:
        starts = np.cumsum([0, *(part.width for part in parts)]).tolist()
        index = np.hstack([part.index + at for part, at in zip(parts, starts, strict=False)])
        return cls(index, np.hstack([part.value for part in parts]), starts[-1])

    def times(self, coefficients: Matrix) -> Matrix:
        return np.einsum("ij,ij->i", self.value, coefficients.take(self.index))

    def sums(self, values: Matrix) -> Matrix:
        return Design.of_codes(np.zeros(len(values), np.int32)).cross(self, [values])[0][0]

    def lengths(self, basis: Matrix) -> Matrix:
        """The squared length of each row times `basis`."""
        starts = np.arange(0, self.index.size + 1, self.index.shape[1])
        rows = csr_array(
            (self.value.ravel(), self.index.ravel(), starts), (len(self.index), self.width)
        )
        blocks = (
            rows[at : at + _BLOCK_ROWS] @ basis for at in range(0, len(self.index), _BLOCK_ROWS)
        )
        return np.concatenate([np.sum(block**2, axis=1) for block in blocks])

    def cross(self, other: Design, weights: list[Matrix]) -> list[Matrix]:
        """This design's transpose times the other, under each of some weights."""
        found: list[Matrix] = []
        for at in range(0, len(weights), 2):
            two, out = weights[at : at + 2], np.zeros((self.width, other.width, 2))
            arrays = self.index, self.value, other.index, other.value
            add_cross(*arrays, np.column_stack([two[0], two[-1]]), other is self, out)
            found += [np.ascontiguousarray(out[:, :, k]) for k in range(len(two))]
        return [each + np.triu(each, 1).T for each in found] if other is self else found


def whiten(gram: Matrix, sizes: Matrix) -> Matrix:
    """Combinations of some columns that are orthonormal and span them all.

    `sizes` are the columns' squares before anything was projected out of them.
    """
    units = 1 / np.sqrt(np.where(sizes > 0, sizes, np.inf))
    scaled = gram * units * units[:, None]
    if scaled.diagonal().max(initial=0) <= _REDUNDANT:
        return np.zeros((len(gram), 0))
    factor, pivots, rank, _ = lapack.dpstrf(scaled, tol=_REDUNDANT)
    out = np.zeros((len(gram), rank))
    out[pivots[:rank] - 1] = np.triu(lapack.dtrtri(factor[:rank, :rank])[0])
    return out * units[:, None]


def beyond_margins(places: tuple[NDArray[np.intp], ...], sizes: Matrix) -> Matrix:
    """The matrix that takes row and column effects off some cells' values, by least squares.

    `places` has each cell's row and column, and `sizes` its weight.
    """
    margins = np.hstack([np.equal.outer(each, np.unique(each)) for each in places]) * 1.0
    gram = margins.T * sizes @ margins
    margins = margins @ whiten(gram, gram.diagonal())
    return np.eye(len(sizes)) - margins @ margins.T * sizes
