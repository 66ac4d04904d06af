"""Main effects: functions of one column, as curves through knots or as values of categories."""
from libc.stdint cimport int32_t, int64_t, uint16_t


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
        double* evidence

    cdef cppclass Backfitter:
        void update(const Term&, float*, float*, int64_t) except +


N_FOLDS = FOLDS
N_STEPS = STEPS

cdef enum:
    BLOCK_ROWS = 256  # stay in the cache while every curve reads them


def sweep(
    const uint16_t[:, ::1] codes, const int64_t[::1] starts, const double[::1] knots,
    double[:, :, ::1] values, double[:, ::1] lines, const double[:, ::1] variances,
    double[:, ::1] evidence, float[:, :, ::1] derivatives, float[:, ::1] scores,
):
    """Update each term once, for one output. kernel/backfit.h explains the arrays.

    The terms that `knots` covers are curves. `values` holds the terms, and then their remainders.
    """
    cdef Backfitter fitter
    cdef Term term
    cdef int64_t j
    with nogil:
        for j in range(codes.shape[0]):
            term.codes = &codes[j, 0]
            term.knots = &knots[starts[j]] if starts[j] < knots.shape[0] else NULL
            term.size = starts[j + 1] - starts[j]
            term.values, term.remainder = &values[0, starts[j], 0], &values[1, starts[j], 0]
            term.line, term.variances = &lines[j, 0], &variances[j, 0]
            term.evidence = &evidence[j, 0]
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
