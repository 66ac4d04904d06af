"""Sum what each draw of a pair showed: Eq. 12's ratios, and the evidence for pooling.

Sums over trees are fixed-point integers, so they do not depend on who grew which tree.
"""
cimport cython

import numpy as np

from .common cimport as_bytes
from .sampler cimport Run
from .vector cimport LANES, BlockScores, prefetch

# Tree weights reach 2**20, which leaves room for 2**18 trees.
cdef double PAPER_ONE = 2.0 ** 24
cdef double POOLED_ONE = 2.0 ** 32
PAPER_UNIT = 1 / PAPER_ONE
POOLED_UNIT = 1 / POOLED_ONE

cdef float NO_TRIAL = -1  # in the place of a ratio

# Smaller nodes are most of the draws, yet would hardly move a mean weighted by size.
cdef double SMALLEST_SHARE = 1.0 / 64
SMALLEST_POOLED_SHARE = SMALLEST_SHARE
# Evidence is taken relative to its node's mean, which varies more than pairs do, if this many
# candidates pin that mean down.
cdef int64_t FEWEST_FOR_A_MEAN = 16


@cython.final
cdef class Sums:
    """Adds to the sums of the pairs from id `start` on.

    Both arrays hold each pair's weighted sums of 1, of a value and of its square. In `paper` the
    value is 1 - Eq. 12, once for each tree that drew the pair, and the weight is the tree's. A
    fourth column counts the draws. In `pooled` it is each draw's evidence, weighted by the node's
    share of the rows.
    """

    def __init__(self, start, paper, pooled):
        """`paper` is (pairs, 4), and `pooled` is (pairs, 3)."""
        self.paper = paper
        self.pooled = pooled
        self.start = start
        self.stop = start + self.paper.shape[0]
        # From NumPy, which asks for huge pages: draws land all over this array.
        fields = [("ratios", "f8"), ("trials", "i4"), ("draws", "i4")]
        self.tree = np.zeros(self.paper.shape[0], fields)

    cdef void add(self, const Draws& draws, const float* values) noexcept nogil:
        """Add one run of draws. `values` has their ratios, and then any evidence."""
        cdef Open* tree = &self.tree[0]
        cdef int64_t* pooled = &self.pooled[0, 0]
        cdef int64_t i, first = draws.first - self.start
        cdef int64_t start = max(first, 0), stop = min(first + draws.length, self.stop - self.start)
        cdef double share = draws.share * POOLED_ONE, value
        for i in range(start, stop):
            tree[i].ratios += max(values[i - first], <float>0)
            tree[i].trials += values[i - first] >= 0
            tree[i].draws += 1
        for i in range(start, stop if share else start):
            value = values[draws.length + i - first]
            pooled[3 * i] += <int64_t>share
            pooled[3 * i + 1] += <int64_t>(share * value)
            pooled[3 * i + 2] += <int64_t>(share * value * value)

    cdef void close(self, int64_t start, int64_t stop, double weight) noexcept nogil:
        """End a tree for the ids from `start` to `stop`: add its Eq. 12 to their sums."""
        cdef int64_t i
        cdef double shortfall
        cdef Open* tree = &self.tree[0]
        cdef int64_t* paper = &self.paper[0, 0]
        cdef int64_t whole = <int64_t>(weight * PAPER_ONE + 0.5)
        weight *= PAPER_ONE
        for i in range(max(start, self.start) - self.start, min(stop, self.stop) - self.start):
            # Eq. 12. A pair that the tree never drew counts 1: it falls short by nothing.
            shortfall = (tree[i].trials - tree[i].ratios) / max(tree[i].trials, 1)
            paper[4 * i] += whole * (tree[i].trials > 0)
            paper[4 * i + 1] += <int64_t>(weight * shortfall + 0.5)
            paper[4 * i + 2] += <int64_t>(weight * shortfall * shortfall + 0.5)
            paper[4 * i + 3] += tree[i].draws
            tree[i].ratios = tree[i].trials = tree[i].draws = 0

    def replay(
        self, const Draws[::1] draws, const int64_t[::1] places, const float[::1] values,
        double weight,
    ):
        """Add some of one tree's log. `places` says where each run's values start."""
        cdef int64_t i
        with nogil:
            for i in range(draws.shape[0]):
                self.add(draws[i], &values[places[i]])
            for i in range(draws.shape[0]):
                self.close(draws[i].first, draws[i].first + draws[i].length, weight)


def add_evidence(
    const Draws[::1] draws, const int64_t[::1] places, const float[::1] values, int64_t start,
    int64_t[:, ::1] pooled,
):
    """Like `Sums.replay`, for the pooled sums alone."""
    cdef int64_t i, k, at
    cdef double share, value
    with nogil:
        for i in range(draws.shape[0]):
            share = draws[i].share * POOLED_ONE
            for k in range(draws[i].length if share else 0):
                at = draws[i].first + k - start
                if 0 <= at < pooled.shape[0]:
                    value = values[places[i] + draws[i].length + k]
                    pooled[at, 0] += <int64_t>share
                    pooled[at, 1] += <int64_t>(share * value)
                    pooled[at, 2] += <int64_t>(share * value * value)


@cython.final
cdef class Recorder:
    """Sends each split node's draws to a log of `max_bytes` in all, until it is given sums.

    The screened pairs, which nodes try beside their draws, have the sums `screened` to themselves.
    `alone` sums the share, and the share times the evidence, of each matrix column by itself.

    Below a split on a yes-or-no column, that column is constant and cannot compete. Eq. 12 would
    then rank the most decisive columns last. With `skips_used_up`, such a draw is no trial of its
    pair, except at the root: a column that is constant there is of no use, and its pair scores 0.
    """

    def __init__(self, Sums screened, max_bytes, alone, skips_used_up):
        """`alone` is (features, 2)."""
        self.skips_used_up = skips_used_up
        self.screened = screened
        self.alone = alone
        self.logging = True
        self.max_bytes = max_bytes

    cdef int record(self, Scorer scorer, float best, double share) except -1 nogil:
        """Note each drawn pair's ratio to the `best` (Eq. 12) and, in a node with a large `share`
        of the rows, its evidence.
        """
        cdef const Run* runs = scorer.sampler.runs.data()
        cdef const BlockScores* scores
        cdef size_t i, k, lane, ahead, n_values, n_runs = scorer.sampler.n_drawn
        cdef double per_best = 1.0 / best if best > 0 else 0
        cdef float values[16]
        cdef Draws draws
        cdef float if_used_up = NO_TRIAL if share < 1 else 0
        draws.share = share if share >= SMALLEST_SHARE and scorer.chance < 0.5 else 0
        cdef double node_mean = 0
        if draws.share and scorer.sampler.n_candidates >= FEWEST_FOR_A_MEAN:
            node_mean = mean_evidence(scorer)
            self.node_means += <int64_t>(
                POOLED_ONE * draws.share * scorer.sampler.n_candidates * node_mean
            )
        if draws.share:
            self.record_alone(scorer, draws.share * POOLED_ONE, node_mean / 2)
        if scorer.screened_place >= 0:
            self.record_screened(scorer, per_best, draws.share, node_mean)
        for i in range(n_runs):
            if not self.logging and scorer.sampler.width > 1 and i + 8 < n_runs:
                for k in range(3):
                    ahead = runs[i + 8].first + k * (runs[i + 8].length - 1) // 2
                    prefetch(&self.sums.tree[ahead])
                    if draws.share:
                        prefetch(&self.sums.pooled[ahead, 0])
            scores = &scorer.scores[i * scorer.sampler.width // LANES]
            lane = i * scorer.sampler.width % LANES
            draws.first = runs[i].first
            n_values = draws.length = runs[i].length
            for k in range(n_values):
                values[k] = <float>(scores.separability[lane + k] * per_best)
                if self.skips_used_up and is_used_up(scores, lane + k):
                    values[k] = if_used_up
            if draws.share:
                for k in range(lane, lane + draws.length):
                    values[n_values] = evidence(scores, k, scorer.chance) - node_mean
                    n_values += 1
            if not self.logging:
                self.sums.add(draws, values)
                continue
            self.n_bytes += sizeof(Draws) + n_values * sizeof(float)
            if self.n_bytes <= self.max_bytes:
                self.draws.push_back(draws)
                for k in range(n_values):
                    self.values.push_back(values[k])
        return 0

    cdef void record_screened(
        self, Scorer scorer, double per_best, float share, double node_mean
    ) noexcept nogil:
        """The pair counts with the better of its two planes."""
        cdef int64_t place = scorer.screened_place
        cdef float values[2]
        cdef bint skips = is_used_up(&scorer.scores[place // LANES], place % LANES)
        if scorer.along_pattern > scorer.separability(place):
            place += 1
        values[0] = NO_TRIAL if skips else <float>(scorer.separability(place) * per_best)
        if share:
            values[1] = evidence(&scorer.scores[place // LANES], place % LANES, scorer.chance)
            values[1] -= node_mean
        self.screened.add(Draws(scorer.sampler.screened, 1, share), values)

    cdef void record_alone(self, Scorer scorer, double share, double node_mean) noexcept nogil:
        """Add each drawn feature's own evidence, which tells what a pair adds to its columns."""
        cdef const BlockScores* scores
        cdef const Run* run
        cdef size_t i, k, lane, width = scorer.sampler.width
        cdef double chance = scorer.chance, gain = share / (1 - chance), a, b
        for i in range(<size_t>scorer.sampler.n_drawn):
            run, scores = &scorer.sampler.runs[i], &scorer.scores[i * width // LANES]
            for k in range(<size_t>run.length):
                lane = i * width % LANES + k
                a = scores.alone_a[lane] - chance * (scores.var_a[lane] > 0)
                b = scores.alone_b[lane] - chance * (scores.var_b[lane] > 0)
                self.alone[run.a + k, 0] += <int64_t>share
                self.alone[run.b + k, 0] += <int64_t>share
                self.alone[run.a + k, 1] += <int64_t>(gain * a - share * node_mean)
                self.alone[run.b + k, 1] += <int64_t>(gain * b - share * node_mean)

    cdef void close(self, double weight) noexcept nogil:
        """End the tree, which has this weight in Eq. 13."""
        if not self.logging:
            self.sums.close(self.sums.start, self.sums.stop, weight)
        self.screened.close(self.screened.start, self.screened.stop, weight)

    def send_to(self, Sums sums):
        """Stop logging."""
        self.sums, self.logging = sums, False

    def close_tree(self, double weight):
        """End the tree in the sums."""
        with nogil:
            self.close(weight)

    def take_log(self):
        """The bytes of the draws and values logged since the last call."""
        log = (
            as_bytes(self.draws.data(), self.draws.size() * sizeof(Draws)),
            as_bytes(self.values.data(), self.values.size() * sizeof(float)),
        )
        self.draws.clear()
        self.values.clear()
        return log


cdef inline bint is_used_up(const BlockScores* scores, size_t k) noexcept nogil:
    """Whether either column of lane `k` is constant in the node."""
    return min(scores.var_a[k], scores.var_b[k]) == 0


cdef inline double evidence(const BlockScores* scores, size_t k, double chance) noexcept nogil:
    """The trace beyond what noise would explain, as in an adjusted R squared."""
    cdef int rank = <int>(scores.var_a[k] > 0) + <int>(scores.var_b[k] > 0)
    return (scores.trace[k] - chance * rank) / (1 - chance)


cdef double mean_evidence(Scorer scorer) noexcept nogil:
    """The mean over the node's drawn pairs."""
    cdef size_t i, place, width = scorer.sampler.width
    cdef double total = 0
    for i in range(<size_t>scorer.sampler.n_drawn):
        for place in range(i * width, i * width + scorer.sampler.runs[i].length):
            total += evidence(&scorer.scores[place // LANES], place % LANES, scorer.chance)
    return total / scorer.sampler.n_candidates
