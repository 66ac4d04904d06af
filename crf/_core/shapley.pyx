"""Shapley values of a forest's trees. kernel/shapley.h has the method."""
import numpy as np
from scipy.special import beta

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libcpp.vector cimport vector

from .common cimport Entry, as_bytes
from .scorer cimport choose_kernel
from .vector cimport LANES, WORDS_PER_LEVEL, Game, Kernel, Node, Play, Value


cdef extern from "pair_sums.h" namespace "crf" nogil:
    cdef cppclass PairSums:
        int64_t n_players, n_outputs
        vector[int64_t] keys
        vector[double] values
        void clear()

    double* pair_at "crf::PairSums::at"(void*, int32_t, int32_t) noexcept


cdef extern from "game.h" namespace "crf" nogil:
    enum:
        SEATS
        STEPS_PER_POLL

    cdef cppclass Trail:
        int (*poll)(const uint8_t*) except -1 nogil
        const uint8_t* cancelled
        int stopped
        void lend_to(Play*, int64_t, int64_t, int64_t) except +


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
        const Kernel* kernel
        int64_t n_players, deepest
        const Node[::1] nodes
        const int64_t[::1] node_start, entry_start
        const Entry[::1] entries
        const int32_t[::1] players
        const float[:, ::1] background, weights

    def __init__(self, trees, leaves, players, n_players, outputs, background, kernel):
        """`background` is (rows, features), and `players` has each feature's column."""
        self.kernel, self.n_players = choose_kernel(kernel), n_players
        self.nodes, self.node_start, self.players = trees.nodes, trees.node_start, players
        self.entries, self.entry_start = leaves.entries, leaves.starts
        self.deepest = node_depths(trees.nodes, trees.node_start)[0]
        padded = np.pad(background.T, [(0, 0), (0, LANES)])
        self.background = np.ascontiguousarray(padded)
        counts = np.arange(SEATS + 1) + 1
        self.weights = np.pad(beta(counts[:, None], counts), (2, 0)).astype(np.float32)

        self.game.nodes, self.game.node_start = &self.nodes[0], &self.node_start[0]
        self.game.entries = <const Value*>&self.entries[0]
        self.game.entry_start, self.game.players = &self.entry_start[0], &self.players[0]
        self.game.background, self.game.quadrant = &self.background[0, 0], trees.quadrant
        self.game.n_rows, self.game.stride = len(background), self.background.shape[1]
        self.game.weights, self.game.n_counts = &self.weights[0, 0], self.weights.shape[1]
        self.game.first_output, self.game.n_outputs = outputs.start, len(outputs)

    def add(
        self, const float[:, ::1] rows, double[:, :, ::1] out, bint with_pairs,
        const uint8_t[::1] cancelled,
    ):
        """Add to `out[row, player]`. For each row, give the bytes of its pairs' keys and values."""
        cdef:
            int64_t n_levels = min(self.deepest, <int64_t>SEATS)
            uint32_t[::1] lists = np.empty((n_levels + 3) * WORDS_PER_LEVEL, np.uint32)
            int32_t[::1] seat_of = np.full(self.n_players, -1, np.int32)
            PairSums pairs
            Trail trail
            Play play = Play(NULL, NULL, pair_at, NULL, &seat_of[0], &lists[0])
            int64_t row, tree, work = 0
        most_settled = min(self.n_players, 2 * self.deepest)
        trail.lend_to(&play, self.n_players, most_settled, self.game.n_outputs)
        trail.poll, trail.cancelled = poll, &cancelled[0]
        pairs.n_players, pairs.n_outputs = self.n_players, self.game.n_outputs
        if with_pairs:
            play.pairs = &pairs
        found = []
        for row in range(rows.shape[0]):
            play.row, play.values = &rows[row, 0], &out[row, 0, 0]
            with nogil:
                pairs.clear()
                for tree in range(self.node_start.shape[0] - 1):
                    work += self.kernel.share(&self.game, &play, tree)
                    pass_on(trail.stopped)
                    if work > STEPS_PER_POLL:
                        work = 0
                        poll(&cancelled[0])
            found.append((
                as_bytes(pairs.keys.data(), pairs.keys.size() * sizeof(int64_t)),
                as_bytes(pairs.values.data(), pairs.values.size() * sizeof(double)),
            ))
        return found


cdef int poll(const uint8_t* cancelled) except -1 with gil:
    """Raise if the user has asked to stop."""
    # Signals reach only the main thread, which sets the flag for the others.
    PyErr_CheckSignals()
    if cancelled[0]:
        raise InterruptedError("The explanation was cancelled.")
    return 0


cdef int pass_on(int status) except -1 nogil:
    """Raise the error that `poll` left, if it gave -1 to the kernel."""
    return status
