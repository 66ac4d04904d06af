cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector

from .common cimport Members
from .nonzeros cimport Nonzeros
from .sampler cimport Sampler
from .vector cimport LANES, Block, BlockScores, Cloud, Cluster, ShapeScratch, Kernel, Plane

ctypedef const float* RowPointer

cdef const Kernel* choose_kernel(name) except NULL


@cython.final
cdef class Scorer:
    cdef:
        const Kernel* kernel
        Sampler sampler
        Nonzeros nonzeros  # None unless the matrix is sparse
        bint nominates  # its later nodes' candidates
        int64_t max_rows, work
        const uint8_t[::1] cancelled
        const int8_t[:, ::1] patterns  # (screened pairs, rows)
        float along_pattern  # the screened pair's separability there; 0 if chance could give it
        Cloud cloud
        double target_variance  # in the node, for a number
        double chance  # the trace per column that is expected of noise
        vector[int32_t] row_numbers
        vector[RowPointer] rows, packed_rows
        vector[float] weights, targets, packed
        vector[Cluster] clusters
        vector[Block] blocks
        vector[ShapeScratch] shapes
        # Lane k of run i is at place i * sampler.width + k, LANES places to an entry.
        vector[BlockScores] scores
        int64_t screened_place  # of the screened pair's own plane, or -1; its pattern's is the next

    cdef int score(self, const Members* node, bint draws, uint64_t* random) except -1 nogil
    cdef void gather(self, const int32_t* columns, int32_t n_columns, float* out) noexcept nogil
    cdef int sample(self, const Members* node, int64_t max_rows, uint64_t* random) except -1 nogil
    cdef int score_runs(self) except -1 nogil
    cdef int score_packed(self, int64_t first_block) except -1 nogil
    cdef void judge_pattern(self) noexcept nogil
    cdef void gather_pattern(self, int64_t lane) noexcept nogil
    cdef Plane plane(self, int64_t place) noexcept nogil
    cdef int spend(self, int64_t work) except -1 nogil
    cdef int poll(self) except -1

    cdef inline float separability(self, int64_t place) noexcept nogil:
        """Eq. 10, for the candidate at this place."""
        return self.scores[place // LANES].separability[place % LANES]
