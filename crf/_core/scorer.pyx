"""Score a node's candidates (Eq. 9-11): lay its rows out for the kernel, and run it."""
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.string cimport memcpy

import os

from .common cimport Segment, random_below, random_fraction
from .sampler cimport Run
from .vector cimport LANES, avx2_kernel, avx512_kernel, portable_kernel

cdef enum:
    FEWEST_ROWS_PER_CLASS = 8  # in a sampled node
    SPARSE_FACTOR = 8  # times the rows, for a draw to meet a rare column's values; more cost time
    MOST_GAPS = 64  # a sampled Eq. 10 compares each class with about this many others
    MOST_SHAPES = 4096  # bounds the scratch of one kernel call
    WORK_PER_POLL = 1 << 22  # row visits: some tens of milliseconds

KERNEL_LANES = LANES

# Patterns are held in bytes, as multiples of this part of a standard deviation.
cdef float PER_PATTERN_STEP = 1.0 / 16
PATTERN_UNIT = PER_PATTERN_STEP
# A pattern counts where it is this many standard deviations past chance. With a lower bar its pair
# wins small nodes by luck, and gets credit for them; with a higher one, faint patterns go unused.
cdef double BEYOND_CHANCE = 2


def kernel_names():
    """The kernels that this processor can run, slowest first."""
    return [name for name in ("portable", "avx2", "avx512") if named_kernel(name) != NULL]


def forced_kernel():
    """The name of the kernel that the user asks for, if any."""
    return os.environ.get("CRF_KERNEL")


cdef const Kernel* named_kernel(str name):
    """That kernel's functions; NULL if this processor cannot run them."""
    if name == "avx512":
        return avx512_kernel()
    return avx2_kernel() if name == "avx2" else portable_kernel()


cdef const Kernel* choose_kernel(name) except NULL:
    """The named kernel, or else the fastest."""
    name = name or kernel_names().pop()
    if name not in kernel_names():
        raise ValueError(f"CRF_KERNEL must be one of {kernel_names()}; got {name!r}.")
    return named_kernel(name)


@cython.final
cdef class Scorer:
    def __init__(self, Sampler sampler, Nonzeros nonzeros, patterns, plan, cancelled):
        """`patterns` is (screened pairs, rows). Another thread may set `cancelled[0]`."""
        self.kernel = choose_kernel(plan.kernel)
        self.sampler = sampler
        self.nonzeros = nonzeros
        self.nominates = plan.nominates
        self.patterns = patterns
        self.cloud.radius_prior = plan.radius_prior
        self.cloud.tames_spikes = not plan.quadrant
        self.max_rows = plan.max_node_samples or 0
        self.cancelled = cancelled

    cdef int score(self, const Members* node, bint draws, uint64_t* random) except -1 nogil:
        """Score a draw of candidates, or else those that a sparse matrix's `nonzeros` nominate."""
        cdef int32_t columns[2 * LANES]
        if draws:
            self.sampler.draw(random)
            self.sample(node, self.max_rows * (SPARSE_FACTOR if self.nominates else 1), random)
        else:
            self.sample(node, self.max_rows, random)
            self.nonzeros.nominate(&self.cloud, self.row_numbers.data(), random, columns)
            self.sampler.adopt(columns, random)
        cdef int64_t n_places = self.sampler.n_tried * self.sampler.width
        self.screened_place = -1
        if self.sampler.screened >= 0:
            self.screened_place = n_places
            n_places += 2
        self.scores.resize((n_places + LANES - 1) // LANES)
        if self.sampler.width == LANES and self.nonzeros is None:
            self.score_runs()
            if self.screened_place >= 0:
                self.score_packed(self.sampler.n_drawn)
        else:
            self.score_packed(0)
        self.judge_pattern()
        return 0

    cdef void judge_pattern(self) noexcept nogil:
        """Set `along_pattern`, if the classes explain more of the pattern than chance would."""
        cdef int64_t place = self.screened_place + 1
        self.along_pattern = 0
        if self.screened_place < 0:
            return
        # By chance, the explained share is about a chi-square over its degrees of freedom.
        cdef double deviation = self.chance * sqrt(2.0 / (self.cloud.n_clusters - 1))
        cdef double explained = self.scores[place // LANES].alone_a[place % LANES]
        if explained > self.chance + BEYOND_CHANCE * deviation:
            self.along_pattern = self.separability(place)

    cdef int sample(self, const Members* node, int64_t max_rows, uint64_t* random) except -1 nogil:
        """List the rows to score: all, or an even spread through each large class."""
        cdef int64_t quota = node.stop - node.start
        if 0 < max_rows < quota:
            quota = max(max_rows // node.n_segments, <int64_t>FEWEST_ROWS_PER_CLASS)
        cdef size_t most = min(quota * node.n_segments, <int64_t>(node.stop - node.start))
        if self.rows.size() < most:
            self.rows.resize(most)
            self.row_numbers.resize(most)
            self.weights.resize(most)
            self.targets.resize(most)
        self.clusters.resize(node.n_segments)

        cdef RowPointer* rows = self.rows.data()
        cdef int32_t* row_numbers = self.row_numbers.data()
        cdef float* weights = self.weights.data()
        cdef float* targets = self.targets.data()
        cdef const Segment* segment
        cdef Cluster* cluster
        cdef const float* data = node.data
        cdef int64_t c, i, pick, size, count, at = 0, stride = node.stride
        cdef double total, squares, step
        cdef float weight, distance, spread
        self.chance = self.target_variance = 0
        for c in range(node.n_segments):
            segment = &node.segments[c]
            size = segment.stop - segment.start
            count = min(size, quota)
            step = 1 if count == size else <double>size / count
            if count == size:
                memcpy(row_numbers + at, node.rows + segment.start, count * sizeof(int32_t))
            else:
                for i in range(count):
                    pick = min(<int64_t>((i + random_fraction(random)) * step), size - 1)
                    row_numbers[at + i] = node.rows[segment.start + pick]
            if node.unweighted:
                total = squares = count
                weight = 1 / total
                for i in range(at, at + count):
                    rows[i], weights[i] = data + row_numbers[i] * stride, weight
            else:
                total = squares = 0
                for i in range(at, at + count):
                    rows[i] = data + row_numbers[i] * stride
                    weights[i] = node.weights[row_numbers[i]]
                    total += weights[i]
                    squares += <double>weights[i] * weights[i]
                for i in range(at, at + count):
                    weights[i] = <float>(weights[i] * (1 / total))
            if node.targets:
                spread = 0
                for i in range(at, at + count):
                    distance = <float>(node.targets[row_numbers[i]] - node.mean)
                    targets[i] = distance * weights[i]
                    spread += distance * targets[i]
                self.target_variance += spread * segment.weight / node.weight
            cluster = &self.clusters[c]
            cluster.start = at
            cluster.stop = at = at + count
            cluster.weight = segment.weight
            cluster.share = segment.weight / node.weight
            cluster.stands_for = step
            self.chance += cluster.share * (1 - cluster.share) * squares / (total * total)

        self.cloud.rows = rows
        self.cloud.weights = weights
        self.cloud.targets = targets if node.targets else NULL
        self.cloud.clusters = self.clusters.data()
        self.cloud.n_clusters = node.n_segments
        self.cloud.first_gap = self.cloud.gap_step = 1
        if self.max_rows and node.n_segments > MOST_GAPS:
            self.cloud.gap_step = (node.n_segments + MOST_GAPS - 1) // MOST_GAPS
            self.cloud.first_gap += random_below(random, self.cloud.gap_step)
        return 0

    cdef int score_runs(self) except -1 nogil:
        """Score runs of neighbouring pairs where they lie in the matrix, which saves a copy."""
        cdef const Run* runs = self.sampler.runs.data()
        cdef int64_t n_runs = self.sampler.n_drawn
        cdef int64_t work = block_work(&self.cloud)
        cdef int64_t step = max(
            1, min(MOST_SHAPES // self.cloud.n_clusters, WORK_PER_POLL // work, n_runs)
        )
        cdef int64_t i, count
        self.blocks.resize(n_runs)
        for i in range(n_runs):
            self.blocks[i].a = runs[i].a
            self.blocks[i].b = runs[i].b
        if self.shapes.size() < <size_t>(step * self.cloud.n_clusters):
            self.shapes.resize(step * self.cloud.n_clusters)
        i = 0
        while i < n_runs:
            count = min(step, n_runs - i)
            self.kernel.score(
                &self.cloud, &self.blocks[i], count, self.shapes.data(), &self.scores[i]
            )
            self.spend(count * work)
            i += count
        return 0

    cdef int score_packed(self, int64_t first_block) except -1 nogil:
        """Score the blocks from `first_block` on, each in a copy of its columns.

        A block is one run of neighbouring pairs, or else LANES runs of one pair each.
        """
        cdef const Run* runs = self.sampler.runs.data()
        cdef int64_t n_long = self.sampler.n_drawn if self.sampler.width == LANES else 0
        cdef int64_t last_run = self.sampler.runs.size() - 1, n_blocks = self.scores.size()
        cdef int64_t n_rows = self.clusters.back().stop
        cdef int64_t i, k, run
        if self.packed_rows.size() < <size_t>n_rows:
            self.packed.resize(n_rows * 2 * LANES)
            self.packed_rows.resize(n_rows)
            for i in range(n_rows):
                self.packed_rows[i] = &self.packed[i * 2 * LANES]
        if self.shapes.size() < self.clusters.size():
            self.shapes.resize(self.clusters.size())

        cdef Cloud packed = self.cloud
        cdef Block block
        cdef int32_t columns[2 * LANES]
        packed.rows = self.packed_rows.data()
        block.a = 0
        block.b = LANES
        for i in range(first_block, n_blocks):
            for k in range(LANES):
                if i < n_long:
                    columns[k], columns[LANES + k] = runs[i].a + k, runs[i].b + k
                else:
                    run = min(n_long + (i - n_long) * LANES + k, last_run)
                    columns[k], columns[LANES + k] = runs[run].a, runs[run].b
            self.gather(columns, 2 * LANES, self.packed.data())
            if self.screened_place >= 0 and i == n_blocks - 1:
                self.gather_pattern((last_run - n_long) % LANES)
            self.kernel.score(&packed, &block, 1, self.shapes.data(), &self.scores[i])
            self.spend(block_work(&packed))
        return 0

    cdef void gather(self, const int32_t* columns, int32_t n_columns, float* out) noexcept nogil:
        """Copy the sampled rows' first `n_columns` of these 2 * LANES columns side by side."""
        cdef int64_t n_rows = self.clusters.back().stop
        if self.nonzeros is None:
            self.kernel.gather(self.cloud.rows, n_rows, columns, n_columns, out)
        else:
            self.nonzeros.gather(self.row_numbers.data(), n_rows, columns, out)

    cdef void gather_pattern(self, int64_t lane) noexcept nogil:
        """Put the screened pair's pattern on the first axis of this lane."""
        cdef const int8_t* pattern = &self.patterns[self.sampler.screened, 0]
        cdef const int32_t* row_numbers = self.row_numbers.data()
        cdef float* out = &self.packed[lane]
        cdef int64_t i
        for i in range(self.clusters.back().stop):
            out[i * 2 * LANES] = pattern[row_numbers[i]] * PER_PATTERN_STEP

    cdef Plane plane(self, int64_t place) noexcept nogil:
        """A scored candidate's two features, its split point (Eq. 11) and its covariance."""
        cdef const BlockScores* scores = &self.scores[place // LANES]
        cdef int k = place % LANES
        cdef bint in_runs = self.sampler.width == LANES
        cdef const Run* run = &self.sampler.runs[place // LANES if in_runs else place]
        cdef Plane plane
        plane.a = run.a + k * in_runs
        plane.b = run.b + k * in_runs
        plane.point_a = scores.point_a[k]
        plane.point_b = scores.point_b[k]
        plane.var_a = scores.var_a[k]
        plane.var_b = scores.var_b[k]
        plane.cov = scores.cov[k]
        return plane

    cdef int spend(self, int64_t work) except -1 nogil:
        """Count work done, and now and then see whether the user wants to stop."""
        self.work += work
        if self.work >= WORK_PER_POLL:
            self.work = 0
            with gil:
                self.poll()
        return 0

    cdef int poll(self) except -1:
        """Raise if the user has asked to stop."""
        # Signals reach only the main thread, which sets the flag for the others.
        PyErr_CheckSignals()
        if self.cancelled[0]:
            raise InterruptedError("The fit was cancelled.")
        return 0


cdef inline int64_t block_work(const Cloud* cloud) noexcept nogil:
    """What scoring one block costs: a visit to each row, and to each two classes."""
    cdef int64_t n = cloud.n_clusters
    return cloud.clusters[n - 1].stop + n * n // cloud.gap_step
