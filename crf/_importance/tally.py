"""Keep the forest's record of its draws: as sums per pair, or as logs while those are smaller."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._core.alignment import aligned
from .._core.tally import Sums

DRAWS = np.dtype([("first", "i8"), ("length", "i4"), ("share", "f4")])
BYTES_PER_PAIR = 48
MAX_BYTES = 2**31  # when sums and logs would both pass this, the forest keeps neither
HEAVIEST_TREE = 2.0**20  # what the fixed-point sums have room for
_CHUNK_PAIRS = 2**17

Log = tuple[NDArray[np.void], NDArray[np.float32], float]  # one tree's draws, values and weight


@dataclass
class Tally:
    """`paper` and `pooled` are the sums of `Sums`, or empty; `logs` are trees not yet in them."""

    n_pairs: int
    paper: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    pooled: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    logs: list[Log] = field(default_factory=list)
    logged_bytes: int = 0
    levels: int = 0  # the nodes' mean evidence, which `pooled` lacks, summed over all draws

    @property
    def can_sum(self) -> bool:
        return self.n_pairs * BYTES_PER_PAIR <= MAX_BYTES

    @property
    def is_complete(self) -> bool:
        return self.can_sum or self.logged_bytes <= MAX_BYTES

    def open_sums(self) -> Sums:
        self._allocate()
        return Sums(0, self.paper, self.pooled)

    def add_log(self, draws: bytes, values: bytes, weight: float, n_bytes: int) -> None:
        self.logs.append((np.frombuffer(draws, DRAWS), np.frombuffer(values, np.float32), weight))
        self.logged_bytes += n_bytes
        self._settle()

    def absorb(self, other: Tally) -> None:
        """Add `other`, whose arrays may be taken over."""
        if not len(self.paper):
            self.paper = np.require(aligned(other.paper), requirements="W")
            self.pooled = np.require(aligned(other.pooled), requirements="W")
        elif len(other.paper):
            self.paper += other.paper
            self.pooled += other.pooled
        self.levels += other.levels
        self.logs += aligned(other.logs)
        self.logged_bytes += other.logged_bytes
        self._settle()

    def chunks(self) -> Iterator[tuple[int, NDArray[np.int64], NDArray[np.int64]]]:
        """The first id and the two sums of each stretch of pairs."""
        if not self.is_complete:
            raise ValueError(
                f"This forest kept no importances: its draws among {self.n_pairs:,} pairs passed "
                f"the limit of {MAX_BYTES >> 30} GiB. Fit it with fewer trees, a lower max_depth "
                "or max_pairs, or fewer columns."
            )
        step = _CHUNK_PAIRS * (8 if self.logs else 1)  # each stretch reads all logs
        for start in range(0, self.n_pairs, step):
            paper, pooled = np.zeros((2, min(step, self.n_pairs - start), 3), np.int64)
            if len(self.paper):
                paper += self.paper[start : start + step]
                pooled += self.pooled[start : start + step]
            if self.logs:
                self._replay(Sums(start, paper, pooled))
            # Always the same cuts, since they decide how later float sums round.
            for at in range(0, len(paper), _CHUNK_PAIRS):
                yield start + at, paper[at : at + _CHUNK_PAIRS], pooled[at : at + _CHUNK_PAIRS]

    def _allocate(self) -> None:
        if not len(self.paper):
            self.paper = np.zeros((self.n_pairs, 3), np.int64)
            self.pooled = np.zeros((self.n_pairs, 3), np.int64)

    def _replay(self, sums: Sums) -> None:
        for log in self.logs:
            sums.replay(*log)

    def _settle(self) -> None:
        if not self.is_complete:
            self.logs = []
        elif self.can_sum and self.logged_bytes > self.n_pairs * BYTES_PER_PAIR:
            self._replay(self.open_sums())
            self.logs, self.logged_bytes = [], 0
