"""Make arrays from another process fit for compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np


def aligned(value: Any) -> Any:
    """`value`, with a copy of each array in it that is not in C order on an 8-byte boundary.

    Dask, and pickle's out-of-band buffers, leave arrays at any offset in a message. NumPy's own
    flag will not do, since it calls every packed record aligned. Pickle also keeps other orders.
    """
    if isinstance(value, np.ndarray):
        return value.copy() if value.ctypes.data % 8 or not value.flags.c_contiguous else value
    if type(value) is dict:
        return {key: aligned(each) for key, each in value.items()}
    return type(value)(map(aligned, value)) if type(value) in (list, tuple) else value
