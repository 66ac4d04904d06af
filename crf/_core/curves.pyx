"""Main effects: functions of one column, as curves through knots or as values of categories."""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

import numpy as np


cdef extern from "backfit.h" namespace "crf" nogil:
    enum:
        FOLDS
        STEPS

    ctypedef struct Term:
        const uint16_t* codes
        const double* knots
        int32_t size
        double* values
        double* remainder
        double* line
        const double* variances
        double* moments

    cdef cppclass Backfitter:
        void update(const Term&, float*, float*, int64_t) except +


N_FOLDS = FOLDS
N_STEPS = STEPS

cdef enum:
    BLOCK_ROWS = 256  # stay in the cache while every curve reads them


def sweep(
    const uint16_t[:, ::1] codes, const int64_t[::1] starts, const double[::1] knots,
    double[:, :, ::1] values, double[:, ::1] lines, const double[:, ::1] variances,
    double[:, ::1] moments, float[:, :, ::1] derivatives, float[:, ::1] scores,
):
    """Update each term once, for one output. kernel/backfit.h explains the arrays.

    The terms that `knots` covers are curves. `values` holds the terms, and then their remainders.
    """
    cdef Backfitter fitter
    cdef Term term
    cdef int64_t j
    with nogil:
        # From the last, so that the indicator of missing values comes before its number. Those
        # rows stand at the median, and the curve would otherwise grow a spike there for them.
        for j in range(codes.shape[0] - 1, -1, -1):
            term.codes = &codes[j, 0]
            term.knots = &knots[starts[j]] if starts[j] < knots.shape[0] else NULL
            term.size = starts[j + 1] - starts[j]
            term.values, term.remainder = &values[0, starts[j], 0], &values[1, starts[j], 0]
            term.line, term.variances = &lines[j, 0], &variances[j, 0]
            term.moments = &moments[j, 0]
            fitter.update(term, &derivatives[0, 0, 0], &scores[0, 0], codes.shape[1])


cdef inline int64_t interval(const float* knots, int64_t size, float value) noexcept nogil:
    """Counting is faster than searching, with so few knots."""
    cdef int32_t count = 0
    cdef int64_t k
    for k in range(1, size - 1):
        count += value >= knots[k]
    return count


cdef inline float fraction(const float* ends, float value) noexcept nogil:
    """How far `value` lies from `ends[0]` to `ends[1]`. A curve is level beyond its knots."""
    return min(max((value - ends[0]) / (ends[1] - ends[0]), <float>0), <float>1)


def code_rows(
    const float[:, ::1] matrix, const int32_t[::1] columns, const int64_t[::1] starts,
    const float[::1] knots, uint16_t[:, ::1] out,
):
    """Set `out[curve, row]` to the row's place among the curve's knots."""
    cdef int64_t block, i, j, k
    cdef const float* own
    cdef float value
    with nogil:
        for block in range((matrix.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            for j in range(columns.shape[0]):
                own = &knots[starts[j]]
                for i in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, matrix.shape[0])):
                    value = matrix[i, columns[j]]
                    k = interval(own, starts[j + 1] - starts[j], value)
                    out[j, i] = k * STEPS + <int>(fraction(own + k, value) * STEPS + 0.5)


def even_bins(const Py_ssize_t[::1] counts, int n_bins):
    """The bin of each of some ordered values, from their counts.

    Bins are as even as ties allow: each aims at an equal share of the rows that are left. With no
    more values than bins, each value has its own.
    """
    out = np.zeros(counts.shape[0], np.uint8)
    cdef uint8_t[::1] bins = out
    cdef int64_t i, rows_left = 0, n_values = 0, filled = 0
    cdef int current = 0
    cdef double aim
    for i in range(counts.shape[0]):
        rows_left += counts[i]
        n_values += counts[i] > 0
    for i in range(counts.shape[0]):
        if counts[i] and filled and current + 1 < n_bins:
            aim = <double>rows_left / (n_bins - current)
            if n_values <= n_bins or fabs(filled - aim) <= fabs(filled + counts[i] - aim):
                current, rows_left, filled = current + 1, rows_left - filled, 0
        bins[i] = current
        filled += counts[i]
    return out


def add_curves(
    const float[:, ::1] matrix, const int32_t[::1] columns, const int64_t[::1] starts,
    const float[::1] knots, const double[:, ::1] values, double[:, :] out,
):
    """Add every curve's values, which are (knots, outputs), to `out[row]`."""
    cdef int64_t block, i, j, k, c
    cdef float value
    cdef double part
    with nogil:
        for block in range((matrix.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            for j in range(columns.shape[0]):
                for i in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, matrix.shape[0])):
                    value = matrix[i, columns[j]]
                    k = starts[j] + interval(&knots[starts[j]], starts[j + 1] - starts[j], value)
                    part = fraction(&knots[k], value)
                    for c in range(values.shape[1]):
                        out[i, c] += values[k, c] + part * (values[k + 1, c] - values[k, c])
