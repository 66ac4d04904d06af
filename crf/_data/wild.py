"""Tell a typing error in a numeric target from a large value that is real."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import NDArray

from .table import Table

_FEWEST_TO_JUDGE = 30  # rows; fewer show nothing of the tail
_GAP = 10  # a wild value is at least this many times as far from the median as all others
# A heavy tail has wide gaps of its own. It passes this many times their mean once in 8,000 tables.
_TAIL_GAPS = 9
_TAIL_ROWS = 20  # more judge the tail more steadily, but from further in
_LONE = 3  # distinct values. More are a kind of row, unless they lie past the next gap.
_VAST_GAP = 1000


def clip_wild(
    values: NDArray[np.float64], weights: NDArray[np.float64], table: Table, name: str
) -> NDArray[np.float64]:
    """Move the wild values into the range of the others, and say so."""
    wild = find_wild(values, weights, table)
    if not wild.any():
        return values
    tame = values[~wild & (weights > 0)]
    warnings.warn(
        f"{name} has {wild.sum():,} value(s) far beyond all others, such as {values[wild][0]:g} in "
        f"row {wild.argmax()}, that no column explains. They are taken for errors, and clipped to "
        f"the range from {tame.min():g} to {tame.max():g}. To keep them, set clip_targets=False.",
        UserWarning,
        stacklevel=4,
    )
    return np.where(wild, np.clip(values, tame.min(), tame.max()), values)


def find_wild(
    values: NDArray[np.float64], weights: NDArray[np.float64], table: Table
) -> NDArray[np.bool_]:
    """Up to one row in 200: those past a gap that the tail does not lead one to expect."""
    kept, none = weights > 0, np.zeros(len(values), bool)
    if kept.sum() < _FEWEST_TO_JUDGE:
        return none
    # A rate over a short exposure is large by nature, and does little harm.
    relative = weights / weights.max()
    distances = np.abs(values - np.quantile(values[kept], 0.5, method="lower"))
    distances *= np.minimum(relative / relative[kept].mean(), 1)
    logs = np.log(np.unique(distances[distances > 0])[::-1])
    most = max(kept.sum() // 200, 1) + 1
    gaps = -np.diff(logs[: most + _TAIL_ROWS + 2])
    for at in np.flatnonzero(gaps[:most] > np.log(_GAP))[::-1].tolist():
        # The k-th gap of a Pareto tail is its index over k (Hill, 1975).
        below = (gaps * np.arange(1, len(gaps) + 1))[at + 1 :][:_TAIL_ROWS]
        expected = below.mean() / (at + 1) if len(below) else 0
        least = max(_TAIL_GAPS * expected, np.log(_GAP if at < _LONE else _VAST_GAP))
        far = distances > np.exp(logs[at] - gaps[at] / 2)
        if (
            gaps[at] > least
            and far.sum() <= most * (1 + 4 * (at == 0))
            and not _is_explained(far, table)
        ):
            return far
    return none


def _is_explained(far: NDArray[np.bool_], table: Table) -> bool:
    """Whether a column, or two if the rows are several, nearly singles these rows out."""
    n_far = int(far.sum())
    if n_far < 2:
        return False
    narrowest: list[NDArray[np.bool_]] = []
    for column in range(table.shape[1]):
        if column in table.text:
            codes = table.text[column].codes
            # Names that differ in each row single out any rows at all.
            inside = np.isin(codes, codes[far]) | (len(np.unique(codes[far])) > n_far / 2)
        else:
            cells = np.nan_to_num(table.column(column), nan=np.inf)
            inside = (cells >= cells[far].min()) & (cells <= cells[far].max())
        narrowest = sorted([*narrowest, inside], key=np.count_nonzero)[: 1 + (n_far > _LONE + 1)]
    alike = np.flatnonzero(np.all(narrowest, axis=0))
    return len(alike) <= 2 * n_far and not _are_copies(table.take(far))


def _are_copies(table: Table) -> bool:
    """One error that a join repeated singles itself out too. Rows of a few categories do not."""
    numbers = np.array([table.column(column) for column in range(table.shape[1])])
    are_same = np.array_equal(numbers, numbers[:, :1].repeat(numbers.shape[1], 1), equal_nan=True)
    return are_same and bool(np.any(np.nan_to_num(numbers) % 1))
