"""Weighted cross products of two designs that have a few entries in each row."""
from libc.stdint cimport int32_t, int64_t


def add_cross(
    const int32_t[:, ::1] left_index, const float[:, ::1] left_value,
    const int32_t[:, ::1] right_index, const float[:, ::1] right_value,
    const double[:, ::1] weights, bint upper, double[:, :, ::1] out,
):
    """Add to `out[i, j, k]` the sum of column i times column j times weight k, for two weights.

    `upper` is for a design with itself, and leaves out the entries below the diagonal.
    """
    cdef int64_t row, i, j, at, n_left = left_index.shape[1], n_right = right_index.shape[1]
    cdef int64_t n_paired = 0 if upper else n_left - n_left % 2
    cdef double value
    cdef double gains[4]
    cdef double* line
    cdef double* next_line
    cdef const int32_t* index
    cdef const float* values
    with nogil:
        for row in range(weights.shape[0]):
            index, values = &right_index[row, 0], &right_value[row, 0]
            i = 0
            while i < n_left:
                line = &out[left_index[row, i], 0, 0]
                gains[0] = left_value[row, i] * weights[row, 0]
                gains[1] = left_value[row, i] * weights[row, 1]
                if i < n_paired:  # two entries share one reading of the right row
                    i += 1
                    next_line = &out[left_index[row, i], 0, 0]
                    gains[2] = left_value[row, i] * weights[row, 0]
                    gains[3] = left_value[row, i] * weights[row, 1]
                    for j in range(n_right):
                        at, value = 2 * <int64_t>index[j], values[j]
                        add(line + at, gains[0] * value, gains[1] * value)
                        add(next_line + at, gains[2] * value, gains[3] * value)
                else:
                    for j in range(i if upper else 0, n_right):
                        at, value = 2 * <int64_t>index[j], values[j]
                        add(line + at, gains[0] * value, gains[1] * value)
                i += 1


cdef inline void add(double* cell, double first, double second) noexcept nogil:
    """Add to a cell's two sums at once, which the compiler makes one vector step."""
    cell[0], cell[1] = cell[0] + first, cell[1] + second
