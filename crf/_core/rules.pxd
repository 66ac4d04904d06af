from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from .common cimport Members
from .scorer cimport Scorer
from .vector cimport Line, Node, Plane


cdef extern from "cut.h" namespace "crf" nogil:
    cdef cppclass Cutter:
        Line search(const Members&, const Plane*, const Line&) except +


cdef struct Split:
    Node node
    float part_a  # column a's part of the credit for it


cdef class Rules:
    cdef:
        Scorer scorer
        bint quadrant, exact_cuts, searches
        bint tries_steps  # in the tree that is growing
        vector[int32_t] step_features
        vector[float] step_values
        Cutter cutter
        vector[int8_t] signs  # of the constraint on each column of the matrix; empty with none
        int64_t min_leaf
        float best  # the winner's separability
        float best_trace
        int64_t winner, runner_up, n_proposals, first_column
        vector[int64_t] tried
        vector[float] values, packed
        vector[int32_t] columns
        int32_t laid_out[4]  # of a sparse matrix: the column in each lane

    cdef int quickly(self, const Members* node, uint64_t* random, Split* split) except -1 nogil
    cdef const float* pack(self, const int32_t* columns, int32_t n_columns) except NULL nogil
    cdef int try_steps(self, Line* line, uint64_t* random) except -1 nogil
    cdef int rank(self) except -1 nogil
    cdef int propose(self, const Members* node, uint64_t* random, Split* split) except -1 nogil
    cdef int64_t next_best(self) except -2 nogil
    cdef bint at_point(self, int64_t place, Split* split) noexcept nogil
    cdef int by_line(
        self, const Members* node, int64_t place, int64_t other, uint64_t* random, Split* split
    ) except -1 nogil
    cdef void lay_out(self, const Members* node, Plane* planes) noexcept nogil
    cdef void wipe(self, const Members* node) noexcept nogil
    cdef int32_t lane_of(self, int32_t column) noexcept nogil
    cdef int32_t column_in(self, int32_t lane) noexcept nogil
    cdef void tidy(self, Line* line) noexcept nogil
    cdef int halve(self, const Members* node, int32_t column, Split* split) except -1 nogil
