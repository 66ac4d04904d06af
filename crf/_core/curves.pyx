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

    ctypedef struct Rows:
        float* scores
        float* gradients
        float* hessians
        int64_t n

    cdef cppclass Backfitter:
        double begin(const Rows&, const float*, float, bint)
        void update(const Term&, double) except +
        void end()


N_FOLDS = FOLDS
N_STEPS = STEPS

cdef enum:
    BLOCK_ROWS = 256  # stay in the cache while every curve reads them


def sweep(
    const uint16_t[:, ::1] codes, const int64_t[::1] starts, const double[::1] knots,
    double[:, :, ::1] values, double[:, ::1] lines, const double[:, ::1] variances,
    double[:, ::1] moments, float[:, ::1] scores, float[:, ::1] gradients, float[:, ::1] hessians,
    const float[:, ::1] weights, float dispersion, bint is_linear,
    const int64_t[::1] order, const double[::1] shares,
):
    """Update the intercept and then the terms in `order`, for one output.

    kernel/backfit.h explains the arrays. The terms that `knots` covers are curves. `values` holds
    the terms, and then their remainders. Each fits its share of the residuals that reach it.
    The gradients and Hessians are used up. Gives the intercept's step.
    """
    cdef Backfitter fitter
    cdef Term term
    cdef Rows rows = Rows(&scores[0, 0], &gradients[0, 0], &hessians[0, 0], scores.shape[0])
    cdef int64_t at, j
    cdef double intercept
    with nogil:
        intercept = fitter.begin(rows, &weights[0, 0], dispersion, is_linear)
        for at in range(order.shape[0]):
            j = order[at]
            term.codes = &codes[j, 0]
            term.knots = &knots[starts[j]] if starts[j] < knots.shape[0] else NULL
            term.size = starts[j + 1] - starts[j]
            term.values, term.remainder = &values[0, starts[j], 0], &values[1, starts[j], 0]
            term.line, term.variances = &lines[j, 0], &variances[j, 0]
            term.moments = &moments[j, 0]
            if term.size > 1:
                fitter.update(term, shares[j])
        fitter.end()
    return intercept


cdef inline void count_block(
    const float* edges, int64_t n_edges, const float* values, int64_t n, int32_t* counts
) noexcept nogil:
    """A binary search for many values in step, with no branch on them, so that none waits."""
    cdef int32_t half, left = n_edges + 1
    cdef int64_t i
    for i in range(n):
        counts[i] = 0
    while left > 1:
        half = left >> 1
        for i in range(n):
            counts[i] += half & -<int32_t>(edges[counts[i] + half - 1] < values[i])
        left -= half


def count_below(const float[::1] edges, const float[::1] values):
    """The number of edges below each value: `searchsorted`, but several times as fast."""
    out = np.empty(values.shape[0], np.int32)
    cdef int32_t[::1] counts = out
    with nogil:
        count_block(&edges[0], edges.shape[0], &values[0], values.shape[0], &counts[0])
    return out


# Where some rows lie on one curve: the interval, and how far through it, from 0 to 1.
cdef struct Places:
    int32_t intervals[BLOCK_ROWS]
    float fractions[BLOCK_ROWS]


cdef inline void locate(
    const float* column, int64_t stride, int64_t n, const float* knots, int64_t size, Places* out
) noexcept nogil:
    """A curve is level beyond its knots."""
    cdef float values[BLOCK_ROWS]
    cdef float widths[BLOCK_ROWS]
    cdef int64_t i
    for i in range(n):
        values[i] = column[i * stride]
    count_block(knots + 1, size - 2, values, n, out.intervals)
    for i in range(n):
        values[i] -= knots[out.intervals[i]]
        widths[i] = knots[out.intervals[i] + 1] - knots[out.intervals[i]]
    for i in range(n):
        out.fractions[i] = min(max(values[i] / widths[i], <float>0), <float>1)


def code_rows(
    const float[:, ::1] matrix, const int32_t[::1] columns, const int64_t[::1] starts,
    const float[::1] knots, uint16_t[:, :] out,
):
    """Set `out[curve, row]` to the row's place among the curve's knots."""
    cdef int64_t block, first, n, i, j, size, step, stride = matrix.shape[1]
    cdef Places at
    with nogil:
        for block in range((matrix.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            first = block * BLOCK_ROWS
            n = min(matrix.shape[0] - first, BLOCK_ROWS)
            for j in range(columns.shape[0]):
                size = starts[j + 1] - starts[j]
                locate(&matrix[first, columns[j]], stride, n, &knots[starts[j]], size, &at)
                for i in range(n):
                    step = <int>(at.fractions[i] * STEPS + 0.5)
                    out[j, first + i] = at.intervals[i] * STEPS + step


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
    cdef int64_t block, first, n, i, j, k, c, size, stride = matrix.shape[1]
    cdef Places at
    with nogil:
        for block in range((matrix.shape[0] + BLOCK_ROWS - 1) // BLOCK_ROWS):
            first = block * BLOCK_ROWS
            n = min(matrix.shape[0] - first, BLOCK_ROWS)
            for j in range(columns.shape[0]):
                size = starts[j + 1] - starts[j]
                locate(&matrix[first, columns[j]], stride, n, &knots[starts[j]], size, &at)
                for c in range(values.shape[1]):
                    for i in range(n):
                        k = starts[j] + at.intervals[i]
                        out[first + i, c] += values[k, c] + at.fractions[i] * (
                            values[k + 1, c] - values[k, c]
                        )
