"""Time and memory of one call."""

from __future__ import annotations

import ctypes
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The least of some wall-clock times."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def cost(work: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the megabytes by which resident memory peaked above its start. Linux only."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # or freed pages would be reused and go uncounted
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    return seconds(work), _status("VmHWM") - before


def _status(key: str) -> float:
    return (
        int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    )
