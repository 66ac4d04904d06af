"""Draw a node's candidate pairs.

slot  a place in the shuffled order of the user's columns
feature  a column of the matrix that stands for a slot; a text column has several
id    a pair's number, along the diagonals of the pair matrix (crf/_encoding/pairs.py), so that
      consecutive ids have their columns side by side
"""
cimport cython
from libc.string cimport memcpy, memset

import numpy as np

from .common cimport random_below, random_bits
from .vector cimport LANES

# With fewer pairs the same ones would meet in every run, and Eq. 12 compares rivals.
cdef int64_t FEWEST_PAIRS_FOR_RUNS = 4096
# Each node tries one of the screened pairs, but no pair is tried in more than one node of so many.
# With fewer, the first levels of a tree use the pair up, and Eq. 12 hears mostly of later ones.
# With more, the trees learn less of it, and too few of them try it to rank it.
cdef int32_t FEWEST_TURNS = 2


@cython.final
cdef class Sampler:
    def __init__(self, space, n_candidates, features=(), screened=(), favoured=None):
        """`features` lists each slot's, and `screened` those of each side of a screened pair.
        `favoured` is (2, turns): the features that quick lines draw.
        """
        self.favoured = favoured
        self.n_pairs = space.n_pairs
        self.n_left = space.n_left
        self.per_left = 1 / <double>self.n_left
        self.n_right = space.n_right
        self.right_start = space.right_start
        self.skip = space.skip
        self.n_candidates = n_candidates
        self.has_features = len(features) > 0
        self.first_screened, self.n_screened = len(features), len(screened)
        self.feature_start.push_back(0)
        for choices in [*features, *[side for pair in screened for side in pair]]:
            for column in choices:
                self.features.push_back(column)
            self.feature_start.push_back(self.features.size())
        in_runs = (
            not self.has_features
            and self.n_pairs >= FEWEST_PAIRS_FOR_RUNS
            and min(self.n_left, self.n_right, self.n_candidates) >= 2 * LANES
            and self.n_candidates + LANES <= self.n_pairs
        )
        self.width = self.drawn_width = LANES if in_runs else 1
        self.taken.resize(4 << int(n_candidates // self.width).bit_length())
        if self.n_pairs < FEWEST_PAIRS_FOR_RUNS:
            for pair, (a, b) in enumerate(zip(*space.slots(np.arange(self.n_pairs)))):
                self.listed.push_back(Run(pair, 1, a, b))
            self.last_draw.resize(self.n_pairs)

    cdef int draw(self, uint64_t* random) except -1 nogil:
        """Fill `runs` with `n_candidates` distinct pairs, each equally likely, as Eq. 12 needs."""
        self.width = self.drawn_width
        if self.listed.empty():
            self.draw_cells(random)
        else:
            self.draw_listed(random)
        self.n_drawn = self.runs.size()
        return self.offer_screened(random)

    cdef int adopt(self, const int32_t* columns, uint64_t* random) except -1 nogil:
        """Take LANES pairs of these columns in the place of a draw."""
        cdef int32_t k
        self.width, self.n_drawn = 1, 0
        self.runs.resize(LANES)
        for k in range(LANES):
            self.runs[k] = Run(-1, 1, columns[k], columns[LANES + k])
        return self.offer_screened(random)

    cdef int offer_screened(self, uint64_t* random) except -1 nogil:
        """Close a draw, with one of the screened pairs if it is the turn of any."""
        self.n_tried = self.runs.size()
        self.screened = -1
        cdef int64_t turn
        if self.n_screened:
            turn = random_below(random, max(self.n_screened, FEWEST_TURNS))
            if turn < self.n_screened:
                self.screened = turn
                self.add_screened(random)
        return 0

    cdef int draw_listed(self, uint64_t* random) except -1 nogil:
        """Floyd's algorithm, among pairs that are few enough to list."""
        cdef uint64_t state = random[0]  # a copy, which can stay in a register
        cdef int64_t origin = random_below(&state, self.n_pairs), last, pair
        cdef int64_t* last_draw = self.last_draw.data()
        self.n_draws += 1
        self.runs.resize(self.n_candidates)
        cdef Run* run = self.runs.data()
        for last in range(self.n_pairs - self.n_candidates, self.n_pairs):
            pair = random_below(&state, last + 1)
            pair += (last - pair) * (last_draw[pair] == self.n_draws)
            last_draw[pair] = self.n_draws
            pair += origin
            run[0] = self.listed[pair - self.n_pairs * (pair >= self.n_pairs)]
            if self.has_features:
                run.a = self.feature(run.a, &state)
                run.b = self.feature(run.b, &state)
            run += 1
        random[0] = state
        return 0

    cdef int draw_cells(self, uint64_t* random) except -1 nogil:
        """Draw among pairs that are too many to list."""
        # Cells of `width` ids are laid round the circle of ids from a random origin,
        # which makes every pair equally likely. Floyd's algorithm picks distinct cells.
        cdef int64_t n_cells = self.n_pairs // self.width
        cdef int64_t origin = random_below(random, self.n_pairs)
        cdef int64_t wanted = self.n_candidates
        cdef int64_t last, cell
        self.runs.clear()
        memset(self.taken.data(), 0, self.taken.size() * sizeof(int64_t))
        for last in range(n_cells - (wanted + self.width - 1) // self.width, n_cells):
            cell = random_below(random, last + 1)
            if not self.take(cell):
                cell = last
                self.take(cell)
            self.add(origin + cell * self.width, min(wanted, self.width), random)
            wanted -= self.width
        return 0

    cdef int add_screened(self, uint64_t* random) except -1 nogil:
        """Append the screened pair twice. The second's first axis will be its pattern."""
        cdef Run run
        run.first, run.length = -1, 1
        run.a = self.feature(self.first_screened + 2 * self.screened, random)
        run.b = self.feature(self.first_screened + 2 * self.screened + 1, random)
        self.runs.push_back(run)
        if random_bits(random) & 1:
            run.b = run.a
        self.runs.push_back(run)
        return 0

    cdef void draw_favoured(self, uint64_t* random, int32_t* columns) noexcept nogil:
        """Give LANES neighbours in the left side's list of features, and as many in the right's.

        A screened pair takes the first lane, as it joins every draw.
        """
        cdef int64_t side, start
        cdef int32_t slot
        for side in range(2):
            start = random_below(random, self.favoured.shape[1] - LANES + 1)
            memcpy(columns + side * LANES, &self.favoured[side, start], LANES * sizeof(int32_t))
        if self.n_screened:
            slot = self.first_screened + 2 * random_below(random, self.n_screened)
            columns[0], columns[LANES] = self.feature(slot, random), self.feature(slot + 1, random)

    cdef bint take(self, int64_t cell) noexcept nogil:
        """Enter a cell in the hash set of this draw; false if it was there."""
        cdef size_t mask = self.taken.size() - 1
        cdef size_t at = cell & mask
        while self.taken[at]:
            if self.taken[at] == cell + 1:
                return False
            at = (at + 1) & mask
        self.taken[at] = cell + 1
        return True

    cdef int add(self, int64_t first, int64_t length, uint64_t* random) except -1 nogil:
        """Append ids as runs, cutting them where the ids or the slots wrap round."""
        cdef Run* run
        cdef int64_t diagonal, left, right
        while length:
            first -= self.n_pairs * (first >= self.n_pairs)
            # Divisions would be most of the cost of a small node.
            diagonal = <int64_t>(first * self.per_left)
            diagonal += (diagonal + 1) * self.n_left <= first
            diagonal -= diagonal * self.n_left > first
            left = first - diagonal * self.n_left
            right = left + diagonal + self.skip
            if self.n_left > self.n_right:
                right %= self.n_right
            right -= self.n_right * (right >= self.n_right)
            self.runs.emplace_back()  # filled in place: a copy would wait for its fields' stores
            run = &self.runs.back()
            run.first = first
            run.length = length
            if length > 1:
                run.length = min(
                    length, self.n_left - left, self.n_right - right, self.n_pairs - first
                )
            run.a, run.b = left, self.right_start + right
            if self.has_features:
                run.a = self.feature(run.a, random)
                run.b = self.feature(run.b, random)
            first += run.length
            length -= run.length
        return 0

    cdef int32_t feature(self, int32_t slot, uint64_t* random) noexcept nogil:
        """One of the slot's encoded features, at random."""
        cdef int32_t start = self.feature_start[slot], count = self.feature_start[slot + 1] - start
        return self.features[start + <int32_t>((random_bits(random) >> 32) * <uint64_t>count >> 32)]

    def candidates(self, uint64_t seed):
        """One draw, as (id, column, column) tuples."""
        self.draw(&seed)
        return [
            (self.runs[i].first + k, self.runs[i].a + k, self.runs[i].b + k)
            for i in range(self.n_drawn)
            for k in range(self.runs[i].length)
        ]
