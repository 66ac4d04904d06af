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
    cdef int64_t row, i, j
    cdef double first, second, value
    cdef double* line
    cdef double* cell
    cdef const int32_t* index
    cdef const float* values
    with nogil:
        for row in range(weights.shape[0]):
            index, values = &right_index[row, 0], &right_value[row, 0]
            for i in range(left_index.shape[1]):
                first = left_value[row, i] * weights[row, 0]
                second = left_value[row, i] * weights[row, 1]
                line = &out[left_index[row, i], 0, 0]
                for j in range(i if upper else 0, right_index.shape[1]):
                    cell, value = line + 2 * index[j], values[j]
                    cell[0] += first * value
                    cell[1] += second * value
