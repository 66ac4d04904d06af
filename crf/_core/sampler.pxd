from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector


# Candidates with consecutive ids, whose columns are (a + k, b + k) for k < length.
cdef struct Run:
    int64_t first
    int32_t length, a, b


cdef class Sampler:
    cdef:
        int64_t n_pairs, n_left, n_right, right_start, skip
        int64_t n_candidates
        double per_left
        readonly int32_t width  # of the runs of this draw
        int32_t drawn_width
        bint has_features
        # The features of each slot, and then those of each side of each screened pair.
        vector[int32_t] features, feature_start
        int32_t first_screened, n_screened
        vector[int64_t] taken
        vector[Run] runs, listed  # of this draw; and every pair, if they are few
        vector[int64_t] last_draw  # for each listed pair, the number of the last draw that took it
        int64_t n_draws
        const int32_t[:, ::1] favoured  # for each side: features, as often as their chances say
        int32_t n_drawn  # runs that were drawn among the pairs
        int32_t n_tried  # drawn or nominated; the two planes of a screened pair may follow these
        int32_t screened  # that pair's number, or -1

    cdef int draw(self, uint64_t* random) except -1 nogil
    cdef int adopt(self, const int32_t* columns, uint64_t* random) except -1 nogil
    cdef int offer_screened(self, uint64_t* random) except -1 nogil
    cdef int draw_listed(self, uint64_t* random) except -1 nogil
    cdef int draw_cells(self, uint64_t* random) except -1 nogil
    cdef int add_screened(self, uint64_t* random) except -1 nogil
    cdef void draw_favoured(self, uint64_t* random, int32_t* columns) noexcept nogil
    cdef bint take(self, int64_t cell) noexcept nogil
    cdef int add(self, int64_t first, int64_t length, uint64_t* random) except -1 nogil
    cdef int32_t feature(self, int32_t slot, uint64_t* random) noexcept nogil
