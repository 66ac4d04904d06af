"""Sum residuals in the cells of every pair of binned columns, and test each table.

A column's bins are 0 to 3, or LEFT_OUT. Bin 0 should be its commonest: those rows are never read,
since their sums follow from the others'. For that to be exact, values are whole numbers.
"""
cimport cython
from libc.math cimport M_PI, erfc, exp, lgamma, log, log1p, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libcpp.vector cimport vector

from .scorer cimport choose_kernel
from .vector cimport LANES, Kernel


cdef extern from "margins.h" namespace "crf" nogil:
    enum:
        BINS

    ctypedef struct Cells:
        double residual[4][4][8]
        double variance[4][4][8]
        double score_a[4]
        double score_b[4][8]

    ctypedef struct Beyond:
        double chi_square[8]
        double df[8]
        double weight[8]
        double trend[8]
        double trend_variance[8]

    void beyond_margins(const Cells&, int, int, double, Beyond*)


cdef enum:
    CHUNK = 1024  # rows
    ALL_BINS = 5
    MOST_WIDTH = 96  # 3 kinds of sum for 4 bins of 8 columns

N_BINS = LEFT_OUT = BINS
CHUNK_ROWS = CHUNK
CHUNK_SUM = 2**24  # the most that the values of one chunk may add up to, whatever their signs


cdef inline double guarded(double own, double usual) noexcept nogil:
    """A low variance may have missed the rare large values, so it leans on the usual."""
    return max(own, (own + 2 * usual) / 3)


@cython.final
cdef class CellTest:
    """Tests of some left columns against any right columns.

    `values` is (rows, 2): residuals and their variances. A third column, of their hessians,
    is needed where those are not the variances. `units` turns each back from whole numbers.
    """
    cdef:
        const Kernel* kernel
        const float[:, ::1] values
        const double[::1] units
        const double[:, ::1] scores
        int64_t n_left, n_chunks, n_sums
        double empty, usual_ratio
        vector[uint16_t] rows
        vector[int64_t] starts  # in `rows`, by chunk, column and bin
        vector[int32_t] n_bins
        vector[double] margins  # by column, bin and kind of sum
        vector[float] table
        vector[double] sums  # by column, bin, and place in a row of `table`

    def __init__(self, const uint8_t[:, ::1] bins, scores, values, units, empty, kernel):
        """`bins` is (left columns, rows), and `values` is (rows, sums). Each bin's rows are listed
        once here, since every right column will read them.
        """
        cdef int64_t chunk, a, i, s, stop
        cdef int64_t at[5]
        cdef int c
        self.kernel = choose_kernel(kernel)
        self.values, self.units, self.scores, self.empty = values, units, scores, empty
        self.n_left, self.n_sums = bins.shape[0], self.values.shape[1]
        self.n_chunks = (bins.shape[1] + CHUNK - 1) // CHUNK
        if self.n_sums == 3:
            totals = values.sum(axis=0, dtype=float) * units
            self.usual_ratio = totals[1] / (totals[2] + 1e-300)
        with nogil:
            self.rows.resize(self.n_left * bins.shape[1])
            self.n_bins.resize(self.n_left, 1)
            self.margins.resize(self.n_left * ALL_BINS * self.n_sums)
            self.starts.push_back(0)
            for chunk in range(self.n_chunks):
                stop = min((chunk + 1) * CHUNK, bins.shape[1])
                for a in range(self.n_left):
                    at[:] = [0, 0, 0, 0, 0]
                    for i in range(chunk * CHUNK, stop):
                        at[bins[a, i]] += 1
                    for c in range(ALL_BINS):
                        if at[c] and c < BINS:
                            self.n_bins[a] = max(self.n_bins[a], c + 1)
                        i, at[c] = at[c], self.starts.back()
                        self.starts.push_back(at[c] + i)
                    for i in range(chunk * CHUNK, stop):
                        c = bins[a, i]
                        self.rows[at[c]] = i - chunk * CHUNK
                        at[c] += 1
                        for s in range(self.n_sums):
                            self.margins[(a * ALL_BINS + c) * self.n_sums + s] += self.values[i, s]

    def add(self, const uint8_t[:, ::1] bins, const double[:, ::1] scores, double[:, :, ::1] out):
        """Add to `out[:, left, right]` the chi-square and degrees of freedom of the cells, the
        same for the trend, and the information in the cells.
        """
        cdef int64_t group, first, a, n_lanes
        cdef int top
        cdef double totals[96]
        with nogil:
            self.table.resize(CHUNK * MOST_WIDTH)
            for group in range((bins.shape[0] + LANES - 1) // LANES):
                first = group * LANES
                n_lanes = min(<int64_t>LANES, bins.shape[0] - first)
                top = self.sum_cells(&bins[first, 0], n_lanes, totals)
                for a in range(self.n_left if top else 0):
                    self.test(a, top, totals, scores, first, n_lanes, out)

    cdef int sum_cells(self, const uint8_t* bins, int64_t n_lanes, double* totals) except -1 nogil:
        """Fill `sums` for 8 right columns, and give their highest bin."""
        cdef int64_t n_rows = self.values.shape[0], chunk, a, i, k, s, at
        cdef uint8_t top = 0
        cdef int c
        for i in range(n_lanes * n_rows):
            top = max(top, bins[i])
        cdef int64_t n_sums = self.n_sums, width = top * n_sums * LANES, start, stop
        cdef int32_t own[8]
        cdef float* cell
        cdef float value
        self.sums.assign(self.n_left * ALL_BINS * width, 0.0)
        for k in range(width):
            totals[k] = 0
        for chunk in range(self.n_chunks if top else 0):
            cell, start, stop = self.table.data(), chunk * CHUNK, min((chunk + 1) * CHUNK, n_rows)
            for i in range(start, stop):
                for k in range(LANES):
                    own[k] = bins[min(k, n_lanes - 1) * n_rows + i]
                for c in range(1, top + 1):
                    for s in range(n_sums):
                        value = self.values[i, s]
                        for k in range(LANES):
                            cell[k] = value if own[k] == c else 0
                        cell += LANES
            # The first left column's bins list each of the chunk's rows once.
            self.kernel.sum_rows(
                self.table.data(), top * n_sums, &self.rows[start * self.n_left], stop - start,
                totals,
            )
            for a in range(self.n_left):
                for c in range(1, ALL_BINS):
                    at = (chunk * self.n_left + a) * ALL_BINS + c
                    if self.starts[at + 1] > self.starts[at]:
                        self.kernel.sum_rows(
                            self.table.data(), top * n_sums, &self.rows[self.starts[at]],
                            self.starts[at + 1] - self.starts[at],
                            &self.sums[(a * ALL_BINS + c) * width],
                        )
        return top

    cdef inline void test(
        self, int64_t a, int top, const double* totals, const double[:, ::1] scores,
        int64_t first, int64_t n_lanes, double[:, :, ::1] out,
    ) noexcept nogil:
        """Test left column `a` against `n_lanes` right ones, from their cells' sums, into `out`."""
        cdef int64_t n_sums = self.n_sums, step = n_sums * LANES, width = top * step
        cdef int n_a = self.n_bins[a], n_b = min(top + 1, <int>BINS)
        cdef double* sums = &self.sums[a * ALL_BINS * width]
        cdef const double* cell
        cdef double implied[24]
        cdef double ratio
        cdef int64_t i, j, k, s
        cdef Cells cells
        cdef Beyond beyond
        for k in range(width):
            sums[k] = totals[k] - sums[width + k] - sums[2 * width + k] - sums[3 * width + k]
            sums[k] -= sums[4 * width + k]
        for i in range(n_a):
            cells.score_a[i] = self.scores[a, i]
            for s in range(n_sums):
                for k in range(LANES):
                    implied[s * LANES + k] = self.margins[(a * ALL_BINS + i) * n_sums + s]
            for j in range(top):
                for k in range(step):
                    implied[k] -= sums[i * width + j * step + k]
            for j in range(n_b):
                cell = &sums[i * width + (j - 1) * step] if j else &implied[0]
                for k in range(LANES):
                    cells.residual[i][j][k] = cell[k] * self.units[0]
                    cells.variance[i][j][k] = cell[LANES + k] * self.units[1]
                # The cell's mean is residual / Hessian, with variance / Hessian squared.
                for k in range(LANES if n_sums == 3 else 0):
                    ratio = cell[2 * LANES + k] * self.units[2]
                    cells.variance[i][j][k] = guarded(
                        cells.variance[i][j][k], ratio * self.usual_ratio
                    )
                    ratio /= cells.variance[i][j][k] + 1e-300
                    cells.residual[i][j][k] *= ratio
                    cells.variance[i][j][k] *= ratio * ratio
        for j in range(n_b):
            for k in range(LANES):
                cells.score_b[j][k] = scores[first + min(k, n_lanes - 1), j]
        beyond_margins(cells, n_a, n_b, self.empty, &beyond)
        for k in range(n_lanes):
            out[0, a, first + k] += max(beyond.chi_square[k], 0.0)
            out[1, a, first + k] += beyond.df[k]
            out[4, a, first + k] += beyond.weight[k]
            if beyond.df[k] > 0 and beyond.trend_variance[k] > self.empty:
                out[2, a, first + k] += beyond.trend[k] * beyond.trend[k] / beyond.trend_variance[k]
                out[3, a, first + k] += 1


cdef inline double log_tail(double statistic, int df) noexcept nogil:
    """The logarithm of a chi-square's p-value. It goes on past the smallest float."""
    cdef double x = statistic / 2, half = df / 2.0, term, total = 0, k = 0
    if df < 1 or x <= 0:
        return 0
    if x > 650:
        return (half - 1) * log(x) - x - lgamma(half) - log1p(max((1 - half) / x, -0.99))
    term = exp(-x)
    if df % 2:
        total, term, k = erfc(sqrt(x)), term * 2 * sqrt(x / M_PI), 0.5
    while k < half:
        total += term
        k += 1
        term *= x / k
    return min(log(total), 0.0)


def combine(const double[:, ::1] sums, double[::1] out):
    """Set `out` to -log10 of each pair's p-value, from the first four rows of `CellTest.add`.

    The cells and the trend each accept inside a symmetric convex set, so Sidak's correction for
    taking the better of the two holds however they are correlated.
    """
    cdef int64_t i
    cdef double least
    with nogil:
        for i in range(out.shape[0]):
            least = log_tail(sums[0, i], <int>sums[1, i])
            if sums[3, i] > 0:
                least = min(least, log_tail(sums[2, i], <int>sums[3, i]))
                least += log(2 - exp(least))
            out[i] = 0 - min(least, 0.0) / log(10.0)
