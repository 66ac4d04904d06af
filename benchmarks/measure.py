"""Time and memory of one call, and the time of one square root."""

from __future__ import annotations

import ctypes
import re
import subprocess
import tempfile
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


def seconds_per_root() -> float:
    """In x86's widest vectors. NumPy's own are narrower, which would flatter our kernel."""
    source = """
        float x[4096];
        void roots(int n) {
            while (n--) for (int i = 0; i < 4096; i++) x[i] = __builtin_sqrtf(x[i] + 1);
        }
    """
    flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-fno-math-errno", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/roots.so"
        command = ["cc", *flags, "-shared", "-o", library, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        roots = ctypes.CDLL(library).roots
        return seconds(lambda: roots(100_000), 5) / (4096 * 100_000)


def _status(key: str) -> float:
    return (
        int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    )
