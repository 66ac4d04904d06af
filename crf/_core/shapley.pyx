"""Shapley values of a forest's trees. kernel/shapley.h has the method."""
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from .common cimport Entry, as_bytes
from .vector cimport Node


cdef extern from "shapley.h" namespace "crf" nogil:
    ctypedef struct Value:
        pass

    cdef cppclass Game:
        const Node* nodes
        const int64_t* node_start
        const int64_t* entry_start
        const Value* entries
        const int32_t* players
        const float* background
        int64_t n_trees, n_rows, n_columns
        int32_t n_players, first_output, n_outputs
        bint quadrant
        void seat_players() except +

    cdef cppclass PairSums:
        vector[int64_t] keys
        vector[double] values
        void clear()

    cdef cppclass Sharer:
        bint with_pairs
        PairSums pairs
        void prepare(const Game*) except +
        int64_t add_tree(int64_t, const float*, double*) except +


cdef int64_t LEAVES_PER_POLL = 1 << 19


def node_depths(const Node[::1] nodes, const int64_t[::1] node_start):
    """The depth of the deepest node, and the summed depths of all. A root's is 1."""
    cdef vector[int64_t] depths = vector[int64_t](nodes.shape[0], 1)
    cdef int64_t tree, at, most = 0, total = 0
    for tree in range(node_start.shape[0] - 1):
        for at in range(node_start[tree], node_start[tree + 1]):
            most, total = max(most, depths[at]), total + depths[at]
            if nodes[at].left >= 0:
                depths[node_start[tree] + nodes[at].left] = depths[at] + 1
            if nodes[at].right >= 0:
                depths[node_start[tree] + nodes[at].right] = depths[at] + 1
    return most, total


@cython.final
cdef class Explainer:
    """Some trees against some background rows. Results are sums over both, for `outputs`."""
    cdef:
        Game game
        const Node[::1] nodes
        const int64_t[::1] node_start, entry_start
        const Entry[::1] entries
        const int32_t[::1] players
        const float[:, ::1] background

    def __init__(self, trees, leaves, players, n_players, outputs, background):
        self.nodes, self.node_start, self.players = trees.nodes, trees.node_start, players
        self.entries, self.entry_start, self.background = leaves.entries, leaves.starts, background
        self.game.nodes, self.game.node_start = &self.nodes[0], &self.node_start[0]
        self.game.entries = <const Value*>&self.entries[0]
        self.game.entry_start, self.game.players = &self.entry_start[0], &self.players[0]
        self.game.background = &self.background[0, 0]
        self.game.n_trees, self.game.quadrant = len(trees), trees.quadrant
        self.game.n_rows, self.game.n_columns = background.shape
        self.game.n_players = n_players
        self.game.first_output, self.game.n_outputs = outputs.start, len(outputs)
        with nogil:
            self.game.seat_players()

    def add(
        self, const float[:, ::1] rows, double[:, :, ::1] out, bint with_pairs,
        const uint8_t[::1] cancelled,
    ):
        """Add to `out[row, player]`. For each row, give the bytes of its pairs' keys and values."""
        cdef Sharer sharer
        cdef int64_t row, tree, work = 0
        found = []
        sharer.prepare(&self.game)
        sharer.with_pairs = with_pairs
        for row in range(rows.shape[0]):
            with nogil:
                sharer.pairs.clear()
                for tree in range(self.node_start.shape[0] - 1):
                    work += sharer.add_tree(tree, &rows[row, 0], &out[row, 0, 0])
                    if work > LEAVES_PER_POLL:
                        work = 0
                        with gil:
                            poll(cancelled[0])
            found.append((
                as_bytes(sharer.pairs.keys.data(), sharer.pairs.keys.size() * sizeof(int64_t)),
                as_bytes(sharer.pairs.values.data(), sharer.pairs.values.size() * sizeof(double)),
            ))
        return found


cdef int poll(bint cancelled) except -1:
    # Signals reach only the main thread, which sets the flag for the others.
    PyErr_CheckSignals()
    if cancelled:
        raise InterruptedError("The explanation was cancelled.")
    return 0
