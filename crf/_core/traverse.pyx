"""Send rows down trees. Indices are trusted: crf/_model/trees.py checks them on loading."""
cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np

from .common cimport Entry
from .scorer cimport choose_kernel
from .vector cimport (
    LANES, MOST_WALKERS, MASK_ROWS, Ground, Kernel, Node, Parted, Sides, RowMask, Walkers,
    list_rows, prefetch,
)

cdef enum:
    FEWEST_IN_A_MASK = 5  # on average; the rows of thinner masks pass a node sooner as a list
    FEWEST_IN_A_LIST = 12
    DEEPEST_LIST = 64  # bounds the recursion
    WIDE = 256  # columns; too few such rows fit in the cache to be listed together


@cython.final
cdef class Walk:
    """Rows go down a tree together, a node at a time, in the quickest way for their number.

    While a node has many of the rows, they are held as bit masks over neighbouring rows. Then they
    are held as a list. Once few are together, each walks alone.
    """
    cdef:
        const Kernel* kernel
        const Node[::1] nodes
        const int64_t[::1] node_start
        const float[:, ::1] matrix
        bint is_sparse  # then `matrix` is `spread_row`, which holds one row at a time
        float[:, ::1] spread_row
        const int64_t[::1] cell_starts
        const int32_t[::1] cell_columns
        const float[::1] cell_values
        const int32_t[::1] rows
        Ground ground
        Walkers walkers
        int32_t* leaves
        vector[int32_t] listed
        vector[float] by_column  # the matrix transposed, or empty
        int64_t column_step
        vector[RowMask] masks

    def __init__(self, trees, matrix, rows, kernel):
        """`matrix` is (rows, features), and `rows` lists those that are to go down."""
        self.kernel = choose_kernel(kernel)
        self.nodes = trees.nodes
        self.node_start = trees.node_start
        self.ground.quadrant = trees.quadrant
        self.is_sparse = not isinstance(matrix, np.ndarray)
        if self.is_sparse:
            self.cell_starts = matrix.indptr.astype("i8")
            self.cell_columns = matrix.indices.astype("i4")
            self.cell_values = matrix.data.astype("f4")
            matrix = self.spread_row = np.zeros((1, matrix.shape[1]), "f4")
        self.matrix = matrix
        self.rows = rows
        self.listed.resize(2 * self.rows.shape[0] + LANES)

    cdef int transpose(self) except -1 nogil:
        """A node reads two columns of many rows, which this puts side by side."""
        cdef int64_t n = self.matrix.shape[0], start, i, j
        if (n + MASK_ROWS) * self.matrix.shape[1] > INT32_MAX:
            return 0
        self.column_step = (n + MASK_ROWS - 1) // MASK_ROWS * MASK_ROWS
        self.by_column.resize(self.column_step * self.matrix.shape[1])
        if n == self.rows.shape[0] and not self.ground.quadrant:
            self.masks.resize((DEEPEST_LIST + 2) * (self.column_step // MASK_ROWS))
        for start in range(0, n, 16):
            for j in range(self.matrix.shape[1]):
                for i in range(start, min(start + 16, n)):
                    self.by_column[j * self.column_step + i] = self.matrix[i, j]
        return 0

    cdef void descend(self, int64_t tree, int32_t* leaves) noexcept nogil:
        """Set `leaves[row]` for each of the rows."""
        cdef int64_t start = self.node_start[tree], n = self.rows.shape[0]
        self.ground.nodes = &self.nodes[start]
        self.ground.data = &self.matrix[0, 0]
        self.ground.stride = self.matrix.shape[1]
        self.leaves = leaves
        cdef int32_t root = 0 if self.node_start[tree + 1] > start else ~0
        cdef int64_t i
        if self.masks.empty():
            memcpy(self.listed.data(), &self.rows[0], n * sizeof(int32_t))
            self.descend_list(root, 0, self.listed.data(), n)
        else:
            for i in range(self.column_step // MASK_ROWS):
                self.masks[i].first = i * MASK_ROWS
                self.masks[i].members = (1ULL << min(n - i * MASK_ROWS, MASK_ROWS)) - 1
            self.descend_masks(root, 0, self.masks.data(), self.column_step // MASK_ROWS, n)
        self.walk_all()

    cdef void descend_masks(
        self, int32_t at, int depth, RowMask* masks, int64_t n_masks, int64_t n_rows
    ) noexcept nogil:
        """Send these rows from node `at` to their leaves. It overwrites the masks and beyond."""
        if at < 0 or n_rows < max(FEWEST_IN_A_MASK * n_masks, 1) or depth == DEEPEST_LIST:
            list_rows(masks, n_masks, self.listed.data())
            self.descend_list(at, depth, self.listed.data(), n_rows)
            return
        cdef const Node* node = &self.ground.nodes[at]
        cdef RowMask* right = masks + n_masks
        cdef Sides ends = self.kernel.part_masks(
            node,
            &self.by_column[node.a * self.column_step],
            &self.by_column[node.b * self.column_step],
            masks,
            n_masks,
            Sides(masks, right, 0),
        )
        # The right side lies after the left, so it goes first and leaves its room free.
        self.descend_masks(node.right, depth + 1, right, ends.right - right, ends.n_right)
        self.descend_masks(node.left, depth + 1, masks, ends.left - masks, n_rows - ends.n_right)

    cdef void descend_list(self, int32_t at, int depth, int32_t* rows, int64_t n) noexcept nogil:
        """Send the `n` listed rows from node `at` to their leaves. It reorders the list."""
        cdef int32_t* spare = self.listed.data() + self.rows.shape[0]
        cdef Node node
        cdef Ground ground = self.ground
        cdef Parted ends
        cdef int64_t i
        if at < 0:
            for i in range(n):
                self.leaves[rows[i]] = ~at
        elif n < FEWEST_IN_A_LIST or depth == DEEPEST_LIST:
            for i in range(n):
                self.add_walker(rows[i], 0, at)
        else:
            node = ground.nodes[at]
            if not self.by_column.empty():
                ground.data, ground.stride = self.by_column.data(), 1
                node.a *= self.column_step
                node.b *= self.column_step
            ends = self.kernel.part(ground, &node, rows, n, Parted(rows, spare))
            memcpy(ends.left, spare, (ends.right - spare) * sizeof(int32_t))
            self.descend_list(node.left, depth + 1, rows, ends.left - rows)
            self.descend_list(node.right, depth + 1, ends.left, ends.right - spare)

    cdef void fan_out(self, int64_t row, int32_t* leaves) noexcept nogil:
        """Set `leaves[tree]` for one row, which walks many trees at once."""
        cdef const int64_t* start = &self.node_start[0]
        cdef int64_t tree, line
        self.ground.nodes = &self.nodes[0]
        self.ground.stride = 0
        self.leaves = leaves
        if self.is_sparse:
            self.ground.data = &self.matrix[0, 0]
            self.spread(row, 1)
        else:
            self.ground.data = &self.matrix[row, 0]
            for line in range(min(self.matrix.shape[1] // 16, 2 * self.node_start.shape[0])):
                prefetch(self.ground.data + 16 * line)
        for tree in range(self.node_start.shape[0] - 1):
            leaves[tree] = 0
            if start[tree + 1] > start[tree]:
                self.add_walker(tree, start[tree], start[tree])
        self.walk_all()
        if self.is_sparse:
            self.spread(row, 0)

    cdef void spread(self, int64_t row, float factor) noexcept nogil:
        """Write a sparse row's cells, times 1 or 0, in their places."""
        cdef int64_t k
        for k in range(self.cell_starts[row], self.cell_starts[row + 1]):
            self.spread_row[0, self.cell_columns[k]] = factor * self.cell_values[k]

    cdef inline void add_walker(self, int32_t who, int32_t root, int32_t at) noexcept nogil:
        """Queue one walk from node `at`. Many walk together, so that their cache misses overlap."""
        cdef int32_t n = self.walkers.n
        self.walkers.who[n], self.walkers.root[n], self.walkers.at[n] = who, root, at
        self.walkers.n = n + 1
        if n + 1 == MOST_WALKERS:
            self.walk_all()

    cdef inline void walk_all(self) noexcept nogil:
        """Finish the queued walks."""
        self.kernel.walk(self.ground, &self.walkers, self.leaves)
        self.walkers.n = 0


def find_leaves(trees, matrix, rows, int32_t[:, ::1] out, kernel):
    """Write the leaf number of each of the rows into `out[tree, row]`."""
    cdef Walk walk = Walk(trees, matrix, rows, kernel)
    cdef int64_t tree, i, n_trees = walk.node_start.shape[0] - 1
    cdef vector[int32_t] leaves = vector[int32_t](n_trees)
    with nogil:
        if walk.is_sparse:
            for i in range(walk.rows.shape[0]):
                walk.fan_out(walk.rows[i], leaves.data())
                for tree in range(n_trees):
                    out[tree, walk.rows[i]] = leaves[tree]
        else:
            for tree in range(n_trees):
                walk.descend(tree, &out[tree, 0])


def add_votes(trees, values, matrix, const int32_t[::1] rows, double[:, ::1] out, kernel):
    """Add the values of each of the rows' leaves to `out[row]`, tree by tree."""
    cdef Walk walk = Walk(trees, matrix, rows, kernel)
    cdef const int64_t[::1] entry_start = values.starts
    cdef const Entry[::1] entries = values.entries
    cdef int64_t n_trees = walk.node_start.shape[0] - 1
    cdef vector[int32_t] leaves = vector[int32_t](max(walk.matrix.shape[0], n_trees))
    cdef bint by_row = n_trees >= FEWEST_IN_A_LIST and walk.nodes.shape[0] <= INT32_MAX and (
        walk.matrix.shape[1] >= WIDE or rows.shape[0] < FEWEST_IN_A_LIST
    )
    cdef const int64_t* starts
    cdef Entry entry
    cdef int64_t tree, i, row, n_leaves
    # Each earlier tree has one more leaf than it has nodes. Both orders give the same sums.
    with nogil:
        if by_row or walk.is_sparse:
            for i in range(rows.shape[0]):
                row = rows[i]
                walk.fan_out(row, leaves.data())
                for tree in range(n_trees):
                    vote(
                        &entry_start[walk.node_start[tree] + tree + leaves[tree]],
                        &entries[0], &out[row, 0],
                    )
        else:
            if n_trees >= FEWEST_IN_A_LIST:
                walk.transpose()
            for tree in range(n_trees):
                walk.descend(tree, leaves.data())
                starts = &entry_start[walk.node_start[tree] + tree]
                n_leaves = walk.node_start[tree + 1] - walk.node_start[tree] + 1
                if starts[n_leaves] - starts[0] == n_leaves:
                    # Every leaf has one entry, as is usual, which saves a cache miss a row.
                    for i in range(rows.shape[0]):
                        entry = entries[starts[0] + leaves[rows[i]]]
                        out[rows[i], entry.output] += entry.value
                else:
                    for i in range(rows.shape[0]):
                        vote(starts + leaves[rows[i]], &entries[0], &out[rows[i], 0])


cdef inline void vote(const int64_t* leaf, const Entry* entries, double* out) noexcept nogil:
    """Add one leaf's values to a row's outputs. Its entries lie from `leaf[0]` to `leaf[1]`."""
    cdef int64_t i
    for i in range(leaf[0], leaf[1]):
        out[entries[i].output] += entries[i].value


def link_children(const uint8_t[::1] forks, const int64_t[::1] node_start, Node[::1] nodes):
    """Number the children of nodes that lie in preorder; false if these are no whole trees.

    Bit 0 of a node's `forks` says that its left child is a node too, and bit 1 its right.
    """
    cdef vector[int32_t*] waiting  # links that are still to be set
    cdef vector[uint8_t] is_node
    cdef int64_t tree, at
    cdef int32_t root, n_nodes, n_leaves
    for tree in range(node_start.shape[0] - 1):
        n_nodes = n_leaves = 0
        waiting.push_back(&root)
        is_node.push_back(node_start[tree + 1] > node_start[tree])
        while not waiting.empty():
            at = node_start[tree] + n_nodes
            waiting.back()[0] = n_nodes if is_node.back() else ~n_leaves
            waiting.pop_back()
            if not is_node.back():
                is_node.pop_back()
                n_leaves += 1
            elif at == node_start[tree + 1] or forks[at] > 3:
                return False
            else:
                is_node.pop_back()
                n_nodes += 1
                waiting.push_back(&nodes[at].right)
                waiting.push_back(&nodes[at].left)
                is_node.push_back(forks[at] & 2)
                is_node.push_back(forks[at] & 1)
        if node_start[tree] + n_nodes != node_start[tree + 1]:
            return False
    return True
