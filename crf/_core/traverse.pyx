"""Send rows down trees. Indices are trusted: crf/_tree.py checks them on loading."""
cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from .common cimport Node, Share, goes_right


cdef struct Walker:
    const float* row
    int32_t place, at


@cython.final
cdef class Walk:
    cdef:
        const Node[::1] nodes
        const int64_t[::1] node_start
        const float[:, ::1] matrix
        const int32_t[::1] rows
        bint quadrant
        vector[Walker] walkers

    def __init__(self, trees, matrix, rows):
        self.nodes = trees.nodes
        self.node_start = trees.node_start
        self.quadrant = trees.quadrant
        self.matrix = matrix
        self.rows = rows
        self.walkers.resize(self.rows.shape[0])

    cdef void descend(self, int64_t tree, int32_t* leaves) noexcept nogil:
        # All rows take one step, then those still inside the tree take the next. No step waits
        # for another and none branches, so the processor overlaps many of them.
        cdef Walker* walkers = self.walkers.data()
        cdef Walker walker
        cdef const Node* nodes
        cdef const Node* node
        cdef bint quadrant = self.quadrant
        cdef int64_t i, kept, n_active = self.rows.shape[0]
        for i in range(n_active):
            walkers[i] = Walker(&self.matrix[self.rows[i], 0], i, 0)
            leaves[i] = 0
        if self.node_start[tree + 1] == self.node_start[tree]:
            return
        nodes = &self.nodes[self.node_start[tree]]
        while n_active:
            kept = 0
            for i in range(n_active):
                walker = walkers[i]
                node = nodes + walker.at
                walker.at = (&node.left)[goes_right(node, walker.row, quadrant)]
                leaves[walker.place] = ~walker.at
                walkers[kept] = walker
                kept += walker.at >= 0
            n_active = kept


def find_leaves(trees, matrix, rows, int32_t[:, ::1] out):
    """Write the leaf number of `matrix[rows[i]]` into `out[tree, i]`."""
    cdef Walk walk = Walk(trees, matrix, rows)
    cdef int64_t tree
    with nogil:
        for tree in range(walk.node_start.shape[0] - 1):
            walk.descend(tree, &out[tree, 0])


def add_votes(trees, matrix, const int32_t[::1] rows, double[:, ::1] out):
    """Add the class shares of the leaves of `matrix[row]` to `out[row]`, tree by tree."""
    cdef Walk walk = Walk(trees, matrix, rows)
    cdef const int64_t[::1] share_start = trees.share_start
    cdef const Share[::1] shares = trees.shares
    cdef vector[int32_t] leaves = vector[int32_t](rows.shape[0])
    cdef const int64_t* start
    cdef int64_t tree, i, j
    with nogil:
        for tree in range(walk.node_start.shape[0] - 1):
            walk.descend(tree, leaves.data())
            # Each earlier tree has one more leaf than it has nodes.
            start = &share_start[walk.node_start[tree] + tree]
            for i in range(rows.shape[0]):
                for j in range(start[leaves[i]], start[leaves[i] + 1]):
                    out[rows[i], shares[j].label] += shares[j].share
