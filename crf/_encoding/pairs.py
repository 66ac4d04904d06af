"""Which pairs exist (Eq. 8), and how they are numbered. The list of pairs is never built."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

MAX_CANDIDATES = 2**24


@dataclass
class PairSpace:
    """Pairs of slots. Id `d * n_left + i` joins left slot `i` to right slot `i + d + skip`.

    With two sides the right slots follow the left. With one, both sides are the same slots and
    `skip` is 1; the ids then stop halfway through the diagonals, where the pairs would repeat.
    """

    n_left: int
    n_right: int
    one_group: bool
    places: NDArray[np.int32]  # each slot's row or column in the user's matrix of importances

    @property
    def n_pairs(self) -> int:
        if self.one_group:
            return max(1, self.n_left * (self.n_left - 1) // 2)  # a lone column pairs with itself
        return self.n_left * self.n_right

    @property
    def right_start(self) -> int:
        return 0 if self.one_group else self.n_left

    @property
    def skip(self) -> int:
        return int(self.one_group)

    def slots(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The two slots of each id."""
        diagonal, left = np.divmod(ids, self.n_left)
        return left, self.right_start + (left + diagonal + self.skip) % self.n_right

    def ids(self, left: NDArray[np.integer], right: NDArray[np.integer]) -> NDArray[np.int64]:
        """The id of each pair of slots."""
        left, right = left.astype(np.int64), right.astype(np.int64) - self.right_start
        ids = (right - left - self.skip) % self.n_right * self.n_left + left
        if not self.one_group:
            return ids
        return np.minimum(ids, (left - right - self.skip) % self.n_right * self.n_left + right)

    def n_candidates(self, max_pairs: str | float | None) -> int:
        if max_pairs is None:
            count = self.n_pairs
        elif isinstance(max_pairs, str):
            count = (
                math.isqrt(self.n_pairs) if max_pairs == "sqrt" else int(math.log2(self.n_pairs))
            )
        elif isinstance(max_pairs, Integral):
            count = min(int(max_pairs), self.n_pairs)
        else:
            count = int(max_pairs * self.n_pairs)
        if count > MAX_CANDIDATES:
            raise ValueError(
                f"max_pairs={max_pairs!r} asks for {count:,} candidates at every node; the limit "
                f"is {MAX_CANDIDATES:,}. Use 'sqrt' or a smaller count."
            )
        return max(1, count)


def shuffle_sides(
    sides: list[NDArray[np.int32]], seed: int, keys: NDArray[np.uint64] | None = None
) -> tuple[PairSpace, NDArray[np.int32]]:
    """The pair space and each slot's column. Shuffled, so that neighbours gain nothing.

    Given a random key for each column, the slots are in the order of those.
    """
    rng = np.random.default_rng(seed)
    places = [rng.permutation(len(group)).astype(np.int32) for group in sides]
    if keys is not None:
        by_side = zip(sides, places, strict=True)
        places = [at[np.argsort(keys[group[at]], kind="stable")] for group, at in by_side]
    order = np.concatenate([group[at] for group, at in zip(sides, places, strict=True)])
    return PairSpace(len(sides[0]), len(sides[-1]), len(sides) == 1, np.concatenate(places)), order
