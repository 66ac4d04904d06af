"""Read dense pieces of the encoded matrix, which in a fit on a sparse table is SciPy's CSR."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix = Any  # (rows, encoded features), of float32: an array or a `csr_array`

_BLOCK_CELLS = 2**20  # stay in the cache
# A narrower or fuller matrix gains less from a list of its cells, which each worker must hold.
_SPARSE_COLUMNS, _SPARSE_SHARE = 256, 1 / 32


def is_mostly_zeros(matrix: Matrix) -> bool:
    """Whether nearly all cells are 0, which stands for their column's median, in some 100 rows."""
    some = matrix[:: -(-matrix.shape[0] // 100)]
    n_rows, width = some.shape
    return width >= _SPARSE_COLUMNS and (some != 0).sum() < _SPARSE_SHARE * n_rows * width


def dense_columns(matrix: Matrix, features: Any) -> NDArray[np.float32]:
    """A copy, of shape (rows, features)."""
    if sparse.issparse(matrix):
        return matrix[:, features].toarray()
    return matrix.take(features, axis=1)


def dense_blocks(
    matrix: Matrix, features: NDArray[np.int32]
) -> Iterator[tuple[slice, NDArray[np.float32], NDArray[np.int32]]]:
    """Some rows, a dense block that has their `features`, and where those lie in it."""
    if not sparse.issparse(matrix):
        yield slice(None), matrix, features
        return
    chosen, step = matrix[:, features], max(_BLOCK_CELLS // max(len(features), 1), 1)
    for start in range(0, matrix.shape[0], step):
        rows = slice(start, start + step)
        yield rows, chosen[rows].toarray(), np.arange(len(features), dtype=np.int32)
