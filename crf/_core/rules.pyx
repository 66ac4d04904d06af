"""Turn scored candidates into a split: the quadrant and line rules, and the last resort.

A small node may skip the scoring, and take a quick line instead. In any node, a cut at one of the
main effects' steps may be purer than the line.
"""
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memcpy
from libcpp.algorithm cimport find, nth_element

from .common cimport purity, random_below, random_bits, random_fraction
from .nonzeros cimport PLANE_COLUMNS
from .sampler cimport Run
from .vector cimport LANES, BlockScores, Cloud

# Candidates to try, best first, before falling back on single columns.
cdef int64_t MOST_TRIES = 8
# Each byte is a line's offset from the split point, which is at 127.5. These keep to the middle
# quarter of that range.
cdef uint64_t NEAR_BITS = 0x3F3F3F3F3F3F3F3FULL, NEAR_START = 0x6060606060606060ULL
# A cut is searched for only where it is plain to see. With lower bars a large fit takes twice as
# long and scores no better, since trees that all cut alike average out less noise.
cdef int64_t FEWEST_SEARCHED_ROWS = 128
cdef float SHARP_TRACE = 0.6  # times the Gini impurity, since a rare side can have little trace


@cython.final
cdef class Rules:
    def __init__(self, Scorer scorer, quadrant, min_leaf, columns, exact_cuts, signs, steps):
        """`columns` are the features of the last resort, and `signs` has one for each feature."""
        self.step_features, self.step_values = steps.features, steps.values
        self.scorer = scorer
        self.quadrant = quadrant
        self.min_leaf = min_leaf
        self.columns = columns
        self.exact_cuts = exact_cuts
        self.signs = signs

    cdef int quickly(self, const Members* node, uint64_t* random, Split* split) except -1 nogil:
        """The purest of some lines, each in a random pair's plane; false if none is allowed."""
        cdef const Cloud* cloud = &self.scorer.cloud
        cdef int32_t columns[2 * LANES]
        cdef int32_t row, chosen = 0
        self.scorer.sample(node, 0, random)
        if node.n_segments > 2:  # the lines aim at the class of a random row
            row = node.start + random_below(random, node.stop - node.start)
            while node.segments[chosen].stop <= row:
                chosen += 1
        self.scorer.sampler.draw_favoured(random, columns)
        cdef const float* packed = self.pack(columns, 2 * LANES)
        cdef Line best = self.scorer.kernel.quick_line(
            cloud, packed, columns, chosen, random_bits(random), self.min_leaf
        )
        if best.purity < 0:
            return 0
        self.tidy(&best)
        if self.tries_steps:
            self.try_steps(&best, random)
        take_line(best, split)
        return 1

    cdef const float* pack(self, const int32_t* columns, int32_t n_columns) except NULL nogil:
        """The scorer's `gather`, into a buffer of (its rows, 2 * LANES)."""
        cdef int64_t n_rows = self.scorer.clusters.back().stop
        if self.packed.size() < <size_t>(2 * LANES * n_rows):
            self.packed.resize(2 * LANES * n_rows)
        self.scorer.gather(columns, n_columns, self.packed.data())
        return self.packed.data()

    cdef int try_steps(self, Line* line, uint64_t* random) except -1 nogil:
        """Replace the line by any purer cut, among up to 2 * LANES steps from a random one on."""
        cdef int32_t columns[2 * LANES]
        cdef float values[2 * LANES]
        cdef int32_t k, n_steps = self.step_features.size(), at = random_below(random, n_steps)
        for k in range(2 * LANES):
            columns[k], values[k] = self.step_features[at], self.step_values[at]
            at = at + 1 if at + 1 < n_steps else 0
        cdef int32_t n_cuts = min(n_steps, 2 * LANES)
        cdef Line cut = self.scorer.kernel.best_step(
            &self.scorer.cloud, self.pack(columns, n_cuts), columns, values, n_cuts, self.min_leaf
        )
        if cut.purity > line.purity:
            line[0] = cut
        return 0

    cdef int rank(self) except -1 nogil:
        """Find the winner (Eq. 10), and a runner-up: the screened pair, or the largest trace."""
        cdef const Run* runs = self.scorer.sampler.runs.data()
        cdef const BlockScores* scores = self.scorer.scores.data()
        cdef size_t width = self.scorer.sampler.width
        cdef size_t i, place
        cdef int64_t winner = 0, first = -1, second = -1, screened = self.scorer.screened_place
        cdef float best = -1, first_trace = -1, second_trace = -1, value
        for i in range(<size_t>self.scorer.sampler.n_tried + (screened >= 0)):
            for place in range(i * width, i * width + runs[i].length):
                value = scores[place // LANES].separability[place % LANES]
                if value > best:
                    best, winner = value, place
                value = scores[place // LANES].trace[place % LANES]
                if value > second_trace:
                    if value > first_trace:
                        second_trace, second = first_trace, first
                        first_trace, first = value, place
                    else:
                        second_trace, second = value, place
        self.best = best
        self.best_trace = first_trace
        self.winner = winner
        self.runner_up = second if first == winner else first
        if self.scorer.along_pattern > best:
            self.best, self.winner = self.scorer.along_pattern, screened
            # The first cut of an XOR gains nothing, so any runner-up's line would be purer.
            self.runner_up = -1
        elif screened >= 0 and winner != screened and self.scorer.cloud.n_clusters == 2:
            # It is known to matter, so its lines are worth a try. Among more classes it may
            # matter to only a few, and the largest trace does better.
            self.runner_up = screened
        self.n_proposals = 0
        self.searches = self.exact_cuts
        self.tried.clear()
        return 0

    cdef int propose(self, const Members* node, uint64_t* random, Split* split) except -1 nogil:
        """Give the next split to try on this node; 0 when there is none left."""
        cdef int64_t place, other, n_columns = self.columns.size()
        while self.n_proposals < MOST_TRIES:
            self.n_proposals += 1
            place = other = self.winner if self.n_proposals == 1 else self.next_best()
            if self.n_proposals == 1 and self.runner_up >= 0:
                other = self.runner_up
            if place < 0:
                self.n_proposals = MOST_TRIES
            elif self.quadrant:
                if self.at_point(place, split):
                    return 1
            elif self.by_line(node, place, other, random, split):
                return 1

        if self.n_proposals == MOST_TRIES:
            self.first_column = random_below(random, n_columns)
        while self.n_proposals < MOST_TRIES + n_columns:
            self.n_proposals += 1
            if self.halve(
                node, self.columns[(self.first_column + self.n_proposals) % n_columns], split
            ):
                return 1
        return 0

    cdef int64_t next_best(self) except -2 nogil:
        """The untried candidate with the highest positive separability, or -1."""
        cdef const Run* runs = self.scorer.sampler.runs.data()
        cdef int64_t width = self.scorer.sampler.width
        cdef int64_t i, place, found = -1
        cdef float value, best = 0
        if self.tried.empty():
            self.tried.push_back(self.winner)
        for i in range(self.scorer.sampler.n_tried):
            for place in range(i * width, i * width + runs[i].length):
                value = self.scorer.scores[place // LANES].separability[place % LANES]
                if value > best and (
                    find(self.tried.begin(), self.tried.end(), place) == self.tried.end()
                ):
                    best, found = value, place
        self.tried.push_back(found)
        return found

    cdef bint at_point(self, int64_t place, Split* split) noexcept nogil:
        """The paper's split, at the point of Eq. 11; false for a constant pair."""
        cdef Plane plane = self.scorer.plane(place)
        split.node.a, split.node.b = plane.a, plane.b
        split.node.point_a, split.node.point_b = plane.point_a, plane.point_b
        split.node.normal_a = split.node.normal_b = 0
        split.part_a = 0.5 + 0.5 * (plane.var_a > 0) - 0.5 * (plane.var_b > 0)
        return plane.var_a > 0 or plane.var_b > 0

    cdef int by_line(
        self, const Members* node, int64_t place, int64_t other, uint64_t* random, Split* split
    ) except -1 nogil:
        """The purest of some lines in two candidates' planes; false if none is allowed."""
        cdef Plane planes[2]
        planes[0] = self.scorer.plane(place)
        planes[1] = self.scorer.plane(other)
        cdef uint64_t offsets = random_bits(random)
        cdef bint is_pattern = place == self.scorer.screened_place and self.runner_up < 0
        if is_pattern:
            # Purity cannot guide the first cut of a pattern, and one far out wastes the node.
            offsets = (offsets & NEAR_BITS) + NEAR_START
        self.lay_out(node, planes)
        cdef Line line = self.scorer.kernel.best_line(
            &self.scorer.cloud, planes, offsets, random_fraction(random), self.min_leaf
        )
        line.a, line.b = self.column_in(line.a), self.column_in(line.b)
        self.tidy(&line)
        cdef Line found
        cdef int64_t n_rows = node.stop - node.start
        found.purity = -1
        if self.searches and n_rows >= FEWEST_SEARCHED_ROWS and node.n_segments == 2 and (
            self.best_trace >= SHARP_TRACE * (1 - purity(node.segments, 2) / node.weight)
        ):
            self.searches = False  # should the cut be refused, drawn lines follow
            self.scorer.spend(n_rows)
            found = line
            found.a, found.b = self.lane_of(line.a), self.lane_of(line.b)
            found = self.cutter.search(node[0], planes, found)
        self.wipe(node)
        if found.purity >= 0:
            found.a, found.b = self.column_in(found.a), self.column_in(found.b)
            take_line(found, split)
            return 1
        if self.tries_steps and self.n_proposals == 1 and not is_pattern:
            self.try_steps(&line, random)
        take_line(line, split)
        return line.purity >= 0

    cdef void lay_out(self, const Members* node, Plane* planes) noexcept nogil:
        """On a sparse matrix, copy two planes' columns to `node.data`, and rename them as lanes."""
        cdef int32_t k, n_rows = node.stop - node.start
        if self.scorer.nonzeros is None:
            return
        self.laid_out[:] = [planes[0].a, planes[0].b, planes[1].a, planes[1].b]
        for k in range(PLANE_COLUMNS):
            self.scorer.nonzeros.lay_out(
                self.laid_out[k], k, PLANE_COLUMNS, node.rows + node.start, n_rows
            )
        for k in range(2):
            planes[k].a, planes[k].b = self.lane_of(planes[k].a), self.lane_of(planes[k].b)

    cdef void wipe(self, const Members* node) noexcept nogil:
        """Undo `lay_out`."""
        cdef int32_t k, n_rows = node.stop - node.start
        for k in range(0 if self.scorer.nonzeros is None else PLANE_COLUMNS):
            self.scorer.nonzeros.wipe(
                self.laid_out[k], k, PLANE_COLUMNS, node.rows + node.start, n_rows
            )

    cdef int32_t lane_of(self, int32_t column) noexcept nogil:
        """Where a column lies in a row of `node.data`. In a dense matrix, that is its number."""
        if self.scorer.nonzeros is None:
            return column
        return find(&self.laid_out[0], &self.laid_out[0] + PLANE_COLUMNS, column) - self.laid_out

    cdef int32_t column_in(self, int32_t lane) noexcept nogil:
        """The inverse of `lane_of`."""
        return lane if self.scorer.nonzeros is None else self.laid_out[lane]

    cdef void tidy(self, Line* line) noexcept nogil:
        """Round a line's normal, and turn it onto the nearer axis if its constraints conflict."""
        line.normal_a, line.normal_b = shortened(line.normal_a), shortened(line.normal_b)
        if self.signs.empty() or (
            self.signs[line.a] * self.signs[line.b] * <double>line.normal_a * line.normal_b >= 0
        ):
            return
        if line.part_a >= 0.5:
            line.normal_b, line.part_a = 0, 1
        else:
            line.normal_a, line.part_a = 0, 0

    cdef int halve(self, const Members* node, int32_t column, Split* split) except -1 nogil:
        """Cut one column just below or above its median, if both sides get enough rows."""
        cdef int64_t i, n = node.stop - node.start, n_below = 0, n_above = 0
        cdef float median, value, below = -INFINITY, above = INFINITY
        self.scorer.spend(n)
        self.values.resize(n)
        for i in range(n):
            if self.scorer.nonzeros is None:
                self.values[i] = node.data[node.rows[node.start + i] * node.stride + column]
            else:
                self.values[i] = self.scorer.nonzeros.value(node.rows[node.start + i], column)
        nth_element(self.values.begin(), self.values.begin() + n // 2, self.values.end())
        median = self.values[n // 2]
        for i in range(n):
            value = self.values[i]
            if value < median:
                n_below, below = n_below + 1, max(below, value)
            elif value > median:
                n_above, above = n_above + 1, min(above, value)
        if max(n_below, n_above) < self.min_leaf:
            return 0
        if n_below >= n_above:
            above = median
        else:
            below = median
        value = (below + above) / 2
        split.node.a = split.node.b = column
        split.node.point_a = split.node.point_b = value if value < above else below
        split.node.normal_a, split.node.normal_b = 1, 0
        split.part_a = 1
        return 1


cdef inline void take_line(const Line& line, Split* split) noexcept nogil:
    """Copy the kernel's line into a tree's node."""
    split.node.a, split.node.b = line.a, line.b
    split.node.point_a, split.node.point_b = line.point_a, line.point_b
    split.node.normal_a, split.node.normal_b = line.normal_a, line.normal_b
    split.part_a = line.part_a


cdef inline float shortened(float value) noexcept nogil:
    """Rounded to its upper 16 bits, which are all that a stored normal then needs."""
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    bits = (bits + 0x8000U) & 0xFFFF0000U
    memcpy(&value, &bits, 4)
    return value
