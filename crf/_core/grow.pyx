"""Grow one tree, depth first (the paper's Algorithm 1)."""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from .common cimport Members, Row, Segment, Share, as_bytes
from .rules cimport Rules, Split
from .scorer cimport Scorer
from .tally cimport Recorder
from .vector cimport Node, goes_right, prefetch


# A node that waits its turn. Its segments are the last on the stack when that comes.
cdef struct Pending:
    int32_t n_segments, depth, parent, side


@cython.final
cdef class Grower:
    cdef:
        const float[:, ::1] matrix
        Rules rules
        Scorer scorer
        Recorder recorder
        int64_t max_depth, min_split
        uint64_t random
        double root_weight
        vector[Row] rows, left_rows, right_rows
        vector[Segment] segments, left_segments, right_segments
        vector[Pending] pending
        vector[Node] nodes
        vector[int64_t] leaf_stops
        vector[Share] shares
        vector[double] gains

    def __init__(self, matrix, Rules rules, Recorder recorder, max_depth, min_split):
        self.matrix = matrix
        self.rules = rules
        self.scorer = rules.scorer
        self.recorder = recorder
        self.max_depth = max_depth
        self.min_split = max(min_split, 2 * rules.min_leaf)

    def grow(
        self, const int32_t[::1] order, const int32_t[::1] labels, const float[::1] weights, seed
    ):
        """Grow a tree on the rows of positive weight; `order` lists all rows by class.

        Returns the bytes of its nodes, of where each leaf's shares stop, of the shares, and
        of each column's decrease in impurity.
        """
        self.random = seed
        with nogil:
            self.plant(order.shape[0], &order[0], &labels[0], &weights[0])
            while not self.pending.empty():
                self.step()
        return (
            as_bytes(self.nodes.data(), self.nodes.size() * sizeof(Node)),
            as_bytes(self.leaf_stops.data(), self.leaf_stops.size() * sizeof(int64_t)),
            as_bytes(self.shares.data(), self.shares.size() * sizeof(Share)),
            as_bytes(self.gains.data(), self.gains.size() * sizeof(double)),
        )

    cdef int plant(
        self, int64_t n, const int32_t* order, const int32_t* labels, const float* weights
    ) except -1 nogil:
        cdef int64_t i
        cdef int32_t at = 0
        cdef Row row
        cdef Segment* last
        self.nodes.clear()
        self.leaf_stops.clear()
        self.shares.clear()
        self.segments.clear()
        self.pending.clear()
        self.gains.clear()
        self.gains.resize(self.matrix.shape[1])
        self.rows.resize(n)
        self.left_rows.resize(n)
        self.right_rows.resize(n)
        self.root_weight = 0
        for i in range(n):
            row = Row(order[i], weights[order[i]])
            if row.weight > 0:
                if self.segments.empty() or self.segments.back().label != labels[row.index]:
                    self.segments.push_back(Segment(at, at, labels[row.index], 0))
                self.rows[at] = row
                at += 1
                last = &self.segments.back()
                last.stop = at
                last.weight += row.weight
                self.root_weight += row.weight
        self.pending.push_back(Pending(self.segments.size(), 0, -1, 0))
        return 0

    cdef int step(self) except -1 nogil:
        cdef Pending job = self.pending.back()
        cdef size_t below = self.segments.size() - job.n_segments
        cdef Members node
        cdef Split split
        cdef int32_t c, link
        self.pending.pop_back()
        node.data = &self.matrix[0, 0]
        node.stride = self.matrix.shape[1]
        node.rows = self.rows.data()
        node.segments = &self.segments[below]
        node.n_segments = job.n_segments
        node.start = node.segments[0].start
        node.stop = self.segments.back().stop
        node.weight = 0
        for c in range(node.n_segments):
            node.weight += node.segments[c].weight

        if (
            node.n_segments > 1
            and node.stop - node.start >= self.min_split
            and job.depth < self.max_depth
            and self.divide(&node, &split)
        ):
            link = self.nodes.size()
            self.nodes.push_back(split.node)
            self.recorder.record(self.scorer, self.rules.best, node.weight / self.root_weight)
            self.credit(&node, &split)
            self.segments.resize(below)
            self.queue(self.right_segments, Pending(0, job.depth + 1, link, 1))
            self.queue(self.left_segments, Pending(0, job.depth + 1, link, 0))
        else:
            link = ~<int32_t>self.leaf_stops.size()
            for c in range(node.n_segments):
                self.shares.push_back(
                    Share(node.segments[c].label, node.segments[c].weight / node.weight)
                )
            self.leaf_stops.push_back(self.shares.size())
            self.segments.resize(below)
        if job.depth and job.side:
            self.nodes[job.parent].right = link
        elif job.depth:
            self.nodes[job.parent].left = link
        return 0

    cdef int queue(self, const vector[Segment]& segments, Pending job) except -1 nogil:
        cdef size_t i
        for i in range(segments.size()):
            self.segments.push_back(segments[i])
        job.n_segments = segments.size()
        self.pending.push_back(job)
        return 0

    cdef int divide(self, const Members* node, Split* split) except -1 nogil:
        self.scorer.score(node, &self.random)
        self.rules.rank()
        while self.rules.propose(node, &self.random, split):
            if self.partition(node, split.node):
                return 1
        return 0

    cdef int partition(self, const Members* node, Node split) except -1 nogil:
        """Move the rows to their sides, keeping their order; 0 if a side would be too small."""
        cdef Row* left = self.left_rows.data()
        cdef Row* right = self.right_rows.data()
        cdef const float* ahead
        cdef bint quadrant = self.rules.quadrant
        cdef int32_t c, side, n_left = 0, n_right = 0, from_left, from_right
        cdef int64_t i
        cdef double left_weight, right_weight, moved
        cdef Row row
        self.scorer.spend(node.stop - node.start)
        self.left_segments.clear()
        self.right_segments.clear()
        for c in range(node.n_segments):
            from_left, from_right = n_left, n_right
            left_weight = right_weight = 0
            for i in range(node.segments[c].start, node.segments[c].stop):
                ahead = node.data + node.rows[min(i + 16, node.stop - 1)].index * node.stride
                prefetch(ahead + split.a)
                prefetch(ahead + split.b)
                row = node.rows[i]
                side = goes_right(&split, node.data + row.index * node.stride, quadrant)
                # Write both and keep one: a branch here would be a coin toss.
                left[n_left] = right[n_right] = row
                n_left += 1 - side
                n_right += side
                moved = row.weight * side
                right_weight += moved
                left_weight += row.weight - moved
            if n_left > from_left:
                self.left_segments.push_back(
                    Segment(from_left, n_left, node.segments[c].label, left_weight)
                )
            if n_right > from_right:
                self.right_segments.push_back(
                    Segment(from_right, n_right, node.segments[c].label, right_weight)
                )
        if min(n_left, n_right) < self.rules.min_leaf:
            return 0
        memcpy(&self.rows[node.start], left, n_left * sizeof(Row))
        memcpy(&self.rows[node.start + n_left], right, n_right * sizeof(Row))
        shift(self.left_segments, node.start)
        shift(self.right_segments, node.start + n_left)
        return 1

    cdef void credit(self, const Members* node, const Split* split) noexcept nogil:
        cdef double gain = max(
            purity(self.left_segments.data(), self.left_segments.size())
            + purity(self.right_segments.data(), self.right_segments.size())
            - purity(node.segments, node.n_segments),
            0.0,
        )
        self.gains[split.node.a] += gain * split.part_a
        self.gains[split.node.b] += gain * (1 - split.part_a)


cdef inline void shift(vector[Segment]& segments, int32_t by) noexcept nogil:
    cdef size_t i
    for i in range(segments.size()):
        segments[i].start += by
        segments[i].stop += by


cdef inline double purity(const Segment* segments, size_t n) noexcept nogil:
    """Weight times (1 - Gini impurity)."""
    cdef double total = 0, squares = 0
    cdef size_t i
    for i in range(n):
        total += segments[i].weight
        squares += segments[i].weight * segments[i].weight
    return squares / total
