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


cdef int64_t STEPS_PER_POLL = 1 << 21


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
        self.kernel, self.n_players = choose_kernel(kernel), n_players
        self.nodes, self.node_start, self.players = trees.nodes, trees.node_start, players
        self.entries, self.entry_start = leaves.entries, leaves.starts
        self.deepest = node_depths(trees.nodes, trees.node_start)[0]
        padded = np.pad(background.T, [(0, 0), (0, LANES)])
        self.background = np.ascontiguousarray(padded)
        counts = np.arange(min(n_players, 2 * self.deepest) + 1) + 1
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
            uint32_t[::1] lists = np.empty((self.deepest + 3) * WORDS_PER_LEVEL, np.uint32)
            int32_t[::1] seat_of = np.full(self.n_players, -1, np.int32)
            PairSums pairs
            Play play = Play(NULL, NULL, pair_at, NULL, &seat_of[0], &lists[0])
            int64_t row, tree, work = 0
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
                    if work > STEPS_PER_POLL:
                        work = 0
                        with gil:
                            poll(cancelled[0])
            found.append((
                as_bytes(pairs.keys.data(), pairs.keys.size() * sizeof(int64_t)),
                as_bytes(pairs.values.data(), pairs.values.size() * sizeof(double)),
            ))
        return found


cdef int poll(bint cancelled) except -1:
    # Signals reach only the main thread, which sets the flag for the others.
    PyErr_CheckSignals()
    if cancelled:
        raise InterruptedError("The explanation was cancelled.")
    return 0
