"""Helpers for checking a stored model, whose indices compiled code will trust."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"The stored forest is corrupt: bad {what}.")


def is_array(value: Any, dtype: Any, ndim: int) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == ndim
        and value.flags.c_contiguous
    )


def within(indices: NDArray[np.integer], size: int) -> bool:
    return bool(np.all((indices >= 0) & (indices < size)))


def are_starts(starts: Any, end: int, least_step: int) -> bool:
    return (
        is_array(starts, np.int64, 1)
        and len(starts) > 1
        and (starts[0], starts[-1]) == (0, end)
        and within(starts, end + 1)
        and bool(np.all(np.diff(starts) >= least_step))
    )
