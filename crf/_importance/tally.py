"""Keep the forest's record of its draws: as sums per pair, or as logs while those are smaller."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._core.alignment import aligned
from .._core.scorer import KERNEL_LANES
from .._core.tally import Sums, add_evidence

DRAWS = np.dtype([("first", "i8"), ("length", "i4"), ("share", "f4")])
BYTES_PER_PAIR = 56
MAX_BYTES = 2**31  # when sums and logs would both pass this, the forest keeps neither
HEAVIEST_TREE = 2.0**20  # what the fixed-point sums have room for
_CHUNK_PAIRS = 2**17

Log = tuple[NDArray[np.void], NDArray[np.float32], float]  # one tree's draws, values and weight


@dataclass
class Tally:
    """`paper` and `pooled` are the sums of `Sums`, or empty; `logs` are trees not yet in them."""

    n_pairs: int
    paper: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 4), np.int64))
    pooled: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    logs: list[Log] = field(default_factory=list)
    logged_bytes: int = 0
    node_means: int = 0  # the nodes' mean evidence, which `pooled` lacks, summed over all draws
    is_dropped: bool = False  # by `without_importances`

    @property
    def can_sum(self) -> bool:
        return self.n_pairs * BYTES_PER_PAIR <= MAX_BYTES

    @property
    def is_complete(self) -> bool:
        return self.can_sum or self.logged_bytes <= MAX_BYTES

    def open_sums(self) -> Sums:
        """The sums to add to, which first take in any logs."""
        if not len(self.paper):
            self.paper = np.zeros((self.n_pairs, 4), np.int64)
            self.pooled = np.zeros((self.n_pairs, 3), np.int64)
        sums = Sums(0, self.paper, self.pooled)
        for draws, values, weight in self.logs:
            sums.replay(draws, _places(draws), values, weight)
        self.logs, self.logged_bytes = [], 0
        return sums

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
        self.node_means += other.node_means
        self.logs += aligned(other.logs)
        self.logged_bytes += other.logged_bytes
        self._settle()

    def _settle(self) -> None:
        has_outgrown = self.can_sum and self.logged_bytes > self.n_pairs * BYTES_PER_PAIR
        if not self.is_complete:
            self.logs = []
        elif self.logs and (len(self.paper) or has_outgrown):
            self.open_sums()


class TallyReader:
    """Gives a tally's sums a chunk of pairs at a time, so that no array holds all pairs."""

    def __init__(self, tally: Tally) -> None:
        if tally.is_dropped:
            raise ValueError(
                "This forest is a copy from without_importances(), and has no record of pairs. "
                "Ask the forest that it was made from, or fit again."
            )
        if not tally.is_complete:
            raise ValueError(
                f"This forest kept no importances: its draws among {tally.n_pairs:,} pairs passed "
                f"the limit of {MAX_BYTES >> 30} GiB. Fit it with fewer trees, a lower max_depth "
                "or max_pairs, or fewer columns."
            )
        self._tally = tally
        self.starts = range(0, tally.n_pairs, _CHUNK_PAIRS)
        # Each log in the order of its ids, and the runs of it that touch each chunk.
        self._logs = []
        edges = np.array([*self.starts, tally.n_pairs])
        for draws, values, weight in tally.logs:
            order = np.argsort(draws["first"], kind="stable")
            ids = draws["first"][order]
            spans = np.searchsorted(ids, [edges[:-1] - KERNEL_LANES, edges[1:]]).T
            self._logs.append((draws[order], _places(draws)[order], values, weight, spans))

    def pooled(self, start: int) -> NDArray[np.int64]:
        sums = self._stored(self._tally.pooled, start)
        for draws, places, values, _, spans in self._logs:
            some = slice(*spans[start // self.starts.step].tolist())
            add_evidence(draws[some], places[some], values, start, sums)
        return sums

    def paper(self, start: int) -> NDArray[np.int64]:
        paper, pooled = (
            self._stored(each, start) for each in (self._tally.paper, self._tally.pooled)
        )
        sums = Sums(start, paper, pooled)
        for draws, places, values, weight, spans in self._logs:
            some = slice(*spans[start // self.starts.step].tolist())
            sums.replay(draws[some], places[some], values, weight)
        return paper

    def _stored(self, sums: NDArray[np.int64], start: int) -> NDArray[np.int64]:
        stop = min(start + self.starts.step, self._tally.n_pairs)
        if len(sums):
            return np.array(sums[start:stop])
        return np.zeros((stop - start, sums.shape[1]), np.int64)


def _places(draws: NDArray[np.void]) -> NDArray[np.int64]:
    """Where each run's values start in its log: its ratios, and then its evidence if it has any."""
    sizes = draws["length"].astype(np.int64) * (1 + (draws["share"] != 0))
    return np.cumsum(sizes) - sizes
