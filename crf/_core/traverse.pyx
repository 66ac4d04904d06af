"""Send rows down trees. Indices are trusted: crf/_tree.py checks them on loading."""
cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from .common cimport Node, Share, goes_right

cdef enum:
    FEWEST_IN_A_CROWD = 24
    DEEPEST_CROWD = 64  # bounds the recursion
    WIDE = 256  # columns; too few such rows fit in the cache to form crowds


cdef struct Walker:
    int32_t who, at  # a row in one tree, or a tree for one row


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
        self.walkers.resize(max(self.rows.shape[0], self.node_start.shape[0]))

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
        cdef int64_t i, stride = self.matrix.shape[1], n = self.n_walkers
        cdef Walker* walkers = self.walkers.data()
        cdef bint quadrant = self.quadrant
        cdef const Node* node
        cdef const float* row
        while n:
            for i in range(n):
                node = self.root + walkers[i].at
                row = data + walkers[i].who * stride
                walkers[i].at = (&node.left)[goes_right(node, row, quadrant)]
            n = retire(walkers, n, self.leaves)

    cdef void fan_out(self, int64_t row, int32_t* leaves) noexcept nogil:
        """Set `leaves[tree]` for one row, which walks all trees at once."""
        cdef const float* values = &self.matrix[row, 0]
        cdef const int64_t* start = &self.node_start[0]
        cdef Walker* walkers = self.walkers.data()
        cdef bint quadrant = self.quadrant
        cdef const Node* node
        cdef int64_t i, n = 0
        cdef int32_t tree
        for tree in range(self.node_start.shape[0] - 1):
            leaves[tree] = 0
            walkers[n] = Walker(tree, 0)
            n += start[tree + 1] > start[tree]
        while n:
            for i in range(n):
                node = &self.nodes[start[walkers[i].who] + walkers[i].at]
                walkers[i].at = (&node.left)[goes_right(node, values, quadrant)]
            n = retire(walkers, n, leaves)


cdef inline int64_t retire(Walker* walkers, int64_t n, int32_t* leaves) noexcept nogil:
    """Note the leaves reached, and close ranks. A loop of its own, so that steps never wait."""
    cdef int64_t i, kept = 0
    cdef Walker walker
    for i in range(n):
        walker = walkers[i]
        leaves[walker.who] = ~walker.at
        walkers[kept] = walker
        kept += walker.at >= 0
    return kept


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
    cdef int64_t n_trees = walk.node_start.shape[0] - 1
    cdef vector[int32_t] leaves = vector[int32_t](max(walk.matrix.shape[0], n_trees))
    cdef bint by_row = n_trees >= FEWEST_IN_A_CROWD and (
        walk.matrix.shape[1] >= WIDE or rows.shape[0] < FEWEST_IN_A_CROWD
    )
    cdef vector[int64_t] order
    cdef int64_t tree, i, row
    # Each earlier tree has one more leaf than it has nodes. Both orders give the same sums.
    with nogil:
        if by_row:
            # Rows that meet in the first tree take like paths in the others, which stay cached.
            walk.descend(0, leaves.data())
            for i in range(rows.shape[0]):
                order.push_back(<int64_t>leaves[rows[i]] << 32 | rows[i])
            sort(order.begin(), order.end())
            for i in range(rows.shape[0]):
                row = order[i] & 0x7FFFFFFF
                walk.fan_out(row, leaves.data())
                for tree in range(n_trees):
                    vote(
                        &share_start[walk.node_start[tree] + tree + leaves[tree]],
                        &shares[0], &out[row, 0],
                    )
        else:
            for tree in range(n_trees):
                walk.descend(tree, leaves.data())
                for i in range(rows.shape[0]):
                    row = rows[i]
                    vote(
                        &share_start[walk.node_start[tree] + tree + leaves[row]],
                        &shares[0], &out[row, 0],
                    )


cdef inline void vote(const int64_t* leaf, const Share* shares, double* out) noexcept nogil:
    cdef int64_t i
    for i in range(leaf[0], leaf[1]):
        out[shares[i].label] += shares[i].share
