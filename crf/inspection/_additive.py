"""Shapley values of the main effects and the pair tables, which have closed forms."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._additive.model import AdditiveModel
from .._data.table import Table
from .._encoding.matrix import Encoding
from ._explanation import RowPairs

Rows = tuple[Table, NDArray[np.float32]]


def add_main_effects(
    effects: AdditiveModel,
    encoding: Encoding,
    weight: float,
    rows: Rows,
    background: Rows,
    values: NDArray[np.float64],
    row_pairs: list[RowPairs],
) -> None:
    """Add to the rows' `values` and, unless that list is empty, to their pairs."""
    fitted = slice(-len(effects.intercepts), None)
    parts = (effects.by_term(encoding, *each) for each in (rows, background))
    for (column, own), (_, usual) in zip(*parts, strict=True):
        values[:, column, fitted] += weight * (own - usual.mean(axis=0))

    sources = effects.terms.sources(encoding)
    for each in effects.tables:
        cells = weight * each.values.astype(np.float64)
        (i, j), (usual_i, usual_j) = (
            each.bins(effects.terms, encoding.categories, *some) for some in (rows, background)
        )
        # The table's mean with neither column known, with one, and with both.
        neither, both = cells[usual_i, usual_j].mean(axis=0), cells[i, j]
        only_a = np.einsum("ijk,j->ik", cells, np.bincount(usual_j, minlength=cells.shape[1]))[
            i
        ] / len(usual_j)
        only_b = np.einsum("ijk,i->jk", cells, np.bincount(usual_i, minlength=cells.shape[0]))[
            j
        ] / len(usual_i)
        together = both - only_a - only_b + neither
        a, b = sources[list(each.terms)].tolist()
        values[:, a, fitted] += only_a - neither + together / 2
        values[:, b, fitted] += only_b - neither + together / 2
        if a == b:
            continue
        key = min(a, b) * values.shape[1] + max(a, b)
        for row, (keys, sums) in enumerate(row_pairs):
            if key not in keys:
                keys, sums = row_pairs[row] = np.append(keys, key), np.pad(sums, [(0, 1), (0, 0)])
            sums[keys == key, fitted] += together[row]
