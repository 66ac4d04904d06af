"""Send rows down trees. Indices are trusted: crf/_tree.py checks them on loading."""
cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from .common cimport Node, Share, goes_right

cdef enum:
    FEWEST_IN_A_CROWD = 24
    DEEPEST_CROWD = 64  # bounds the recursion


cdef struct Walker:
    int32_t row, at


@cython.final
cdef class Walk:
    """Rows go down in crowds, a node at a time; once few are together, each walks alone.

    Neither loop branches on the data, so the processor overlaps many rows.
    """
    cdef:
        const Node[::1] nodes
        const int64_t[::1] node_start
        const float[:, ::1] matrix
        const int32_t[::1] rows
        bint quadrant
        const Node* root
        int32_t* leaves
        vector[int32_t] crowds
        vector[Walker] walkers
        int64_t n_walkers

    def __init__(self, trees, matrix, rows):
        self.nodes = trees.nodes
        self.node_start = trees.node_start
        self.quadrant = trees.quadrant
        self.matrix = matrix
        self.rows = rows
        self.crowds.resize(2 * self.rows.shape[0])
        self.walkers.resize(self.rows.shape[0])

    cdef void descend(self, int64_t tree, int32_t* leaves) noexcept nogil:
        """Set `leaves[row]` for each of the rows."""
        cdef int64_t n = self.rows.shape[0]
        cdef int32_t first = ~0
        if self.node_start[tree + 1] > self.node_start[tree]:
            self.root = &self.nodes[self.node_start[tree]]
            first = 0
        self.leaves = leaves
        self.n_walkers = 0
        self.lead(first, 0, &self.rows[0], n, self.crowds.data(), self.crowds.data() + n)
        self.walk_alone()

    cdef void lead(
        self, int32_t at, int depth, const int32_t* rows, int64_t n, int32_t* to, int32_t* spare
    ) noexcept nogil:
        cdef const float* data = &self.matrix[0, 0]
        cdef int64_t i, side, stride = self.matrix.shape[1], low = 0, high = n - 1
        cdef bint quadrant = self.quadrant
        cdef int32_t row
        cdef Node node
        if at < 0:
            for i in range(n):
                self.leaves[rows[i]] = ~at
        elif n < FEWEST_IN_A_CROWD or depth == DEEPEST_CROWD:
            for i in range(n):
                self.walkers[self.n_walkers + i] = Walker(rows[i], at)
            self.n_walkers += n
        else:
            node = self.root[at]
            for i in range(n):
                row = rows[i]
                side = goes_right(&node, data + row * stride, quadrant)
                to[low] = to[high] = row
                low += 1 - side
                high -= side
            self.lead(node.left, depth + 1, to, low, spare, to)
            self.lead(node.right, depth + 1, to + low, n - low, spare + low, to + low)

    cdef void walk_alone(self) noexcept nogil:
        cdef const float* data = &self.matrix[0, 0]
        cdef int64_t i, kept, stride = self.matrix.shape[1], n = self.n_walkers
        cdef Walker* walkers = self.walkers.data()
        cdef int32_t* leaves = self.leaves
        cdef bint quadrant = self.quadrant
        cdef const Node* node
        cdef int32_t row, at
        while n:
            kept = 0
            for i in range(n):
                row = walkers[i].row
                node = self.root + walkers[i].at
                at = (&node.left)[goes_right(node, data + row * stride, quadrant)]
                leaves[row] = ~at
                walkers[kept] = Walker(row, at)
                kept += at >= 0
            n = kept


def find_leaves(trees, matrix, rows, int32_t[:, ::1] out):
    """Write the leaf number of each of the rows into `out[tree, row]`."""
    cdef Walk walk = Walk(trees, matrix, rows)
    cdef int64_t tree
    with nogil:
        for tree in range(walk.node_start.shape[0] - 1):
            walk.descend(tree, &out[tree, 0])


def add_votes(trees, matrix, const int32_t[::1] rows, double[:, ::1] out):
    """Add the class shares of each of the rows' leaves to `out[row]`, tree by tree."""
    cdef Walk walk = Walk(trees, matrix, rows)
    cdef const int64_t[::1] share_start = trees.share_start
    cdef const Share[::1] shares = trees.shares
    cdef vector[int32_t] leaves = vector[int32_t](walk.matrix.shape[0])
    cdef const int64_t* start
    cdef int64_t tree, i, j, row
    with nogil:
        for tree in range(walk.node_start.shape[0] - 1):
            walk.descend(tree, leaves.data())
            # Each earlier tree has one more leaf than it has nodes.
            start = &share_start[walk.node_start[tree] + tree]
            for i in range(rows.shape[0]):
                row = rows[i]
                for j in range(start[leaves[row]], start[leaves[row] + 1]):
                    out[row, shares[j].label] += shares[j].share
