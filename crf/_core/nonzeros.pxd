cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from .vector cimport Cloud


cdef enum:
    PLANE_COLUMNS = 4  # those of a node's two best candidates


cdef struct Cell:
    int32_t at  # its column in a row's list, or its row in a column's
    float value


# One column's weighted sums over some rows: of x, of its square, and of x times the target.
cdef struct Moments:
    float total, squares, cross


@cython.final
cdef class Nonzeros:
    cdef:
        vector[Cell] by_row, by_column
        vector[int64_t] row_starts, column_starts
        vector[Moments] moments
        vector[float] laid_out  # some columns, side by side; all 0 between uses

    cdef void nominate(
        self, const Cloud* cloud, const int32_t* rows, uint64_t* random, int32_t* columns
    ) noexcept nogil
    cdef void gather(
        self, const int32_t* rows, int64_t n_rows, const int32_t* columns, float* out
    ) noexcept nogil
    cdef void lay_out(
        self, int32_t column, int64_t lane, int64_t width, const int32_t* rows, int64_t n_rows
    ) noexcept nogil
    cdef void wipe(
        self, int32_t column, int64_t lane, int64_t width, const int32_t* rows, int64_t n_rows
    ) noexcept nogil
    cdef bint is_full(self, int32_t column, int64_t n_rows) noexcept nogil
    cdef float value(self, int32_t row, int32_t column) noexcept nogil
