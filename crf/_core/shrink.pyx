"""Hierarchical shrinkage (Agarwal et al., 2022) of trees' leaves, for three or more classes.

A leaf's value is the root's mean, plus each step on its path times N / (N + shrinkage), where N is
the weight of the step's parent. That is a blend of the means along the path, so a node adds only
the outputs that it holds.
"""
cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector

from .common cimport Entry, as_bytes, log
from .vector cimport Node

# A class's share is never taken below this part of its share in the whole table.
SHARE_FLOOR = 0.1
# A leaf lists at most this many classes, and none whose log-odds it moves by less than FAINT.
# Without the first a model of 150 classes has four times the entries, and without the second one of
# 26 clean classes takes three times the space.
cdef size_t MOST_ENTRIES = 16
cdef float FAINT = 0.01


cdef struct Visit:
    int32_t place, parent
    float sign  # 1 on the way down, -1 on the way back


@cython.final
cdef class Shrinker:
    """`priors` has the share of each class."""
    cdef:
        const Node[::1] nodes
        const double[::1] shrinkages
        size_t n_classes
        vector[float] per_floor, values, spare
        # Places are the nodes, and then the leaves. Each has a weight, and sums by class.
        vector[double] weights, blend, kept
        vector[int64_t] starts, stops, leaf_stops
        vector[Entry] sums, entries
        vector[Visit] visits
        readonly size_t n_shrinkages, n_values

    def __init__(self, shrinkages, priors):
        """`priors` has each class's share of the table."""
        self.shrinkages = shrinkages
        self.n_shrinkages = len(shrinkages)
        self.n_classes = self.n_values = len(priors)
        self.per_floor = [1 / (SHARE_FLOOR * max(prior, 1e-30)) for prior in priors]
        self.values.resize(self.n_values)

    def load(
        self, const Node[::1] nodes, const int64_t[::1] starts, const Entry[::1] entries,
        const float[::1] weights,
    ):
        """Take a tree, and sum its plain leaves up to the root."""
        cdef int64_t n = nodes.shape[0], place, i, side, child
        cdef vector[int64_t] seen = vector[int64_t](self.n_classes, -1)
        cdef Entry entry
        self.nodes = nodes
        with nogil:
            self.weights.resize(2 * n + 1)
            self.starts.resize(2 * n + 1)
            self.stops.resize(2 * n + 1)
            self.sums.clear()
            for place in range(2 * n, -1, -1):
                self.starts[place] = self.sums.size()
                if place >= n:
                    self.weights[place] = weights[place - n]
                    for i in range(starts[place - n], starts[place - n + 1]):
                        entry = entries[i]
                        self.sums.push_back(Entry(entry.output, entry.value * weights[place - n]))
                else:
                    self.weights[place] = 0
                    for side in range(2):
                        child = self.child(place, side)
                        self.weights[place] += self.weights[child]
                        for i in range(self.starts[child], self.stops[child]):
                            entry = self.sums[i]
                            if seen[entry.output] >= self.starts[place]:
                                self.sums[seen[entry.output]].value += entry.value
                            else:
                                seen[entry.output] = self.sums.size()
                                self.sums.push_back(entry)
                self.stops[place] = self.sums.size()
            self.kept.resize(n * self.n_shrinkages)
            self.blend.assign(self.n_classes * self.n_shrinkages, 0.0)
            self.visits.assign(<size_t>1, Visit(0, -1, 1))

    cdef inline int32_t child(self, int64_t place, int side) noexcept nogil:
        """The place of a node's left or right child. The leaves follow the nodes."""
        cdef int32_t link = self.nodes[place].right if side else self.nodes[place].left
        return link if link >= 0 else self.nodes.shape[0] + ~link

    cdef int64_t next_leaf(self) except -2 nogil:
        """Walk on to the next leaf, so that `blend` holds its shrunk means; -1 at the end."""
        cdef int64_t n = self.nodes.shape[0], i
        cdef size_t q, n_shrinkages = self.n_shrinkages
        cdef Visit visit
        cdef Entry entry
        cdef double weight, part
        while not self.visits.empty():
            visit = self.visits.back()
            self.visits.pop_back()
            weight = self.weights[visit.place]
            for q in range(n_shrinkages):
                part = self.kept[visit.parent * n_shrinkages + q] if visit.parent >= 0 else 1
                if visit.place < n:
                    if visit.sign > 0:
                        self.kept[visit.place * n_shrinkages + q] = (
                            weight / (weight + self.shrinkages[q]))
                    part -= self.kept[visit.place * n_shrinkages + q]
                part *= visit.sign / weight
                for i in range(self.starts[visit.place], self.stops[visit.place]):
                    entry = self.sums[i]
                    self.blend[q * self.n_classes + entry.output] += part * entry.value
            if visit.sign > 0:
                self.visits.push_back(Visit(visit.place, visit.parent, -1))
                if visit.place >= n:
                    return visit.place - n
                self.visits.push_back(Visit(self.child(visit.place, 1), visit.place, 1))
                self.visits.push_back(Visit(self.child(visit.place, 0), visit.place, 1))
        return -1

    cdef int evaluate(self, size_t shrinkage) except -1 nogil:
        """Set `values` to the leaf's log-odds against the whole table."""
        cdef const double* means = &self.blend[shrinkage * self.n_classes]
        cdef const float* per_floor = self.per_floor.data()
        cdef float* values = self.values.data()
        cdef size_t k, n = self.n_classes
        cdef float least = 0
        for k in range(n):
            values[k] = log(ratio(means[k], per_floor[k]))
        if n > MOST_ENTRIES:
            self.spare.clear()
            for k in range(n):
                if values[k] > FAINT:
                    self.spare.push_back(-values[k])
            if self.spare.size() > MOST_ENTRIES:
                nth_element(self.spare.begin(), self.spare.begin() + MOST_ENTRIES, self.spare.end())
                least = -self.spare[MOST_ENTRIES]
        for k in range(n):
            values[k] = values[k] - least if values[k] - least > FAINT else 0
        return 0

    def add_values(self, const int32_t[::1] leaves, float[:, :, ::1] out):
        """Add to `out[row, shrinkage]` the values of leaf `leaves[row]`."""
        cdef vector[int32_t] first = vector[int32_t](self.nodes.shape[0] + 1, -1)
        cdef vector[int32_t] after = vector[int32_t](leaves.shape[0])
        cdef int64_t row, leaf
        cdef size_t q, k
        with nogil:
            for row in range(leaves.shape[0]):
                after[row], first[leaves[row]] = first[leaves[row]], row
            leaf = self.next_leaf()
            while leaf >= 0:
                for q in range(self.n_shrinkages if first[leaf] >= 0 else 0):
                    self.evaluate(q)
                    row = first[leaf]
                    while row >= 0:
                        for k in range(self.n_values):
                            out[row, q, k] += self.values[k]
                        row = after[row]
                leaf = self.next_leaf()

    def keep_leaves(self, float gain):
        """Keep the tree's leaves at the first shrinkage, after those of the trees before."""
        cdef size_t k, before
        with nogil:
            while self.next_leaf() >= 0:
                self.evaluate(0)
                before = self.entries.size()
                for k in range(self.n_classes):
                    if self.values[k]:
                        self.entries.push_back(Entry(k, gain * self.values[k]))
                if self.entries.size() == before:  # prediction counts on an entry in every leaf
                    self.entries.push_back(Entry(0, 0))
                self.leaf_stops.push_back(self.entries.size())

    def leaves(self):
        """The bytes of each kept leaf's stop, and of the entries."""
        return (
            as_bytes(self.leaf_stops.data(), self.leaf_stops.size() * sizeof(int64_t)),
            as_bytes(self.entries.data(), self.entries.size() * sizeof(Entry)),
        )


cdef inline float ratio(double share, float per_floor) noexcept nogil:
    """1 + share / floor, whose logarithm is a leaf's score but for a constant."""
    cdef float value = <float>share * per_floor
    return <float>1 + (value if value > 0 else <float>0)
