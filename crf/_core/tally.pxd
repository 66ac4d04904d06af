from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from .scorer cimport Scorer


# A run of draws at one node; the layout of DRAWS in crf/_importance/tally.py.
cdef struct Draws:
    int64_t first
    int32_t length
    float share  # the node's; 0 when it is too small to give evidence


# One pair in the tree that is being grown.
cdef struct Open:
    double ratios
    int32_t trials, draws  # a draw is no trial if the node has used a column up


cdef class Sums:
    cdef:
        int64_t start, stop
        int64_t[:, ::1] paper, pooled
        Open[::1] tree

    cdef void add(self, const Draws& draws, const float* values) noexcept nogil
    cdef void close(self, int64_t start, int64_t stop, double weight) noexcept nogil


cdef class Recorder:
    cdef:
        Sums sums, screened
        bint logging, skips_used_up
        int64_t max_bytes
        readonly int64_t n_bytes
        readonly int64_t node_means  # the fixed-point sum of what was taken off the evidence
        int64_t[:, ::1] alone
        vector[Draws] draws
        vector[float] values

    cdef void record_screened(
        self, Scorer scorer, double per_best, float share, double node_mean
    ) noexcept nogil
    cdef void close(self, double weight) noexcept nogil
    cdef void record_alone(self, Scorer scorer, double share, double node_mean) noexcept nogil
    cdef int record(self, Scorer scorer, float best, double share) except -1 nogil
