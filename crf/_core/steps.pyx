"""Measure how much each term matters, and find the values at which its effect jumps.

Everything comes from the term's *partial residuals*: the rows' residuals with its own effect put
back. They are summed for each code. With G, H and V the sums of the residuals, of their Hessians
and of their variances, a contrast x over the codes has the chi-square

    (sum of x G)**2 / (sum of x**2 V),  where x is centred under the weights H

The contrasts of several scores add up. crf/_additive/steps.py has the method.
"""
cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t
from libcpp.vector cimport vector

from .common cimport as_bytes


cdef extern from "backfit.h" namespace "crf" nogil:
    enum:
        FOLDS
        STEPS

    cdef cppclass Four "crf::F":
        float x[4]
        Four operator+(const Four&)


# A step's chi-square must pass its degrees of freedom by this many times their root, and a sharp
# one's must pass a parabola's by a third of that. With a lower bar the trees cut alike at places
# that are only noise, and with a higher they miss faint rules.
cdef double BEYOND_CHANCE = 12


# The layout of STEP in crf/_additive/steps.py.
cdef struct Step:
    int32_t fold, term, is_sharp
    float code, gain, share


cdef struct Sums:
    double g, h, v


@cython.final
cdef class StepFinder:
    """`rows` is (scores, rows, 4): each row's gradient, Hessian and squared gradient, and 1."""
    cdef:
        const float[:, :, ::1] rows
        const int32_t[::1] folds
        int64_t n_scores, n_codes
        double bar
        vector[Four] by_fold  # (scores, codes, folds)
        vector[int32_t] codes  # those that have rows
        vector[Sums] sums  # (scores, codes that have rows), without one fold
        vector[double] gains, sizes
        vector[Step] steps

    def __init__(self, rows, folds):
        """`rows` is (scores, rows, 4), from `scaled_derivatives`, and `folds` has each row's."""
        self.rows, self.folds, self.n_scores = rows, folds, len(rows)
        self.bar = BEYOND_CHANCE * sqrt(<double>self.n_scores)

    def search(
        self, const uint16_t[:, ::1] codes, const int64_t[::1] starts, int64_t n_curves,
        const double[:, :, ::1] values, const int64_t[::1] terms, double[:, ::1] strengths,
    ):
        """Set `strengths[fold, term]` for these terms, and give the bytes of their steps.

        `values` is (scores, knots and categories, folds). Each fold is left out in turn, and
        then, under the number after the last, none is.
        """
        cdef int64_t i, term, per_knot
        cdef int32_t fold
        with nogil:
            for i in range(terms.shape[0]):
                term = terms[i]
                per_knot = STEPS if term < n_curves else 1
                self.count(&codes[term, 0], (starts[term + 1] - starts[term] - 1) * per_knot + 1)
                for fold in range(FOLDS + 1):
                    self.leave_out(fold, values, starts[term], per_knot)
                    if term < n_curves:
                        strengths[fold, term] = self.cut(fold, term, 0, self.codes.size(), 0)
                    else:
                        strengths[fold, term] = self.part_categories(fold, term)
        return as_bytes(self.steps.data(), self.steps.size() * sizeof(Step))

    cdef int count(self, const uint16_t* codes, int64_t n_codes) except -1 nogil:
        """Sum the rows by score, code and fold."""
        cdef const Four* rows
        cdef Four* cells
        cdef int64_t score, i, at
        self.n_codes = n_codes
        self.by_fold.clear()
        self.by_fold.resize(self.n_scores * n_codes * FOLDS)
        for score in range(self.n_scores):
            rows = <const Four*>&self.rows[score, 0, 0]
            cells = &self.by_fold[score * n_codes * FOLDS]
            for i in range(self.rows.shape[1]):
                at = codes[i] * FOLDS + self.folds[i]
                cells[at] = cells[at] + rows[i]
        self.codes.clear()
        for i in range(n_codes):
            cells = &self.by_fold[i * FOLDS]
            if cells[0].x[3] + cells[1].x[3] + cells[2].x[3] + cells[3].x[3]:
                self.codes.push_back(i)
        return 0

    cdef int leave_out(
        self, int32_t fold, const double[:, :, ::1] values, int64_t start, int64_t per_knot
    ) except -1 nogil:
        """Set `sums` from the other folds, with the effect of the fit that lacked this one."""
        cdef int64_t score, i, k, code, n = self.codes.size()
        cdef const double* knot
        cdef double effect, part
        cdef const Four* cells
        cdef Four cell
        self.sums.resize(self.n_scores * n)
        self.sizes.resize(n)
        for score in range(self.n_scores):
            for i in range(n):
                code = self.codes[i]
                cells = &self.by_fold[(score * self.n_codes + code) * FOLDS]
                cell = cells[(fold + 1) % FOLDS]
                for k in range(2, FOLDS + (fold == FOLDS)):
                    cell = cell + cells[(fold + k) % FOLDS]
                k = code // STEPS if per_knot > 1 else code
                knot, part = &values[score, start + k, 0], (code - k * per_knot) / <double>STEPS
                effect = of_fold(knot, fold)
                if part:
                    effect += part * (of_fold(knot + FOLDS, fold) - effect)
                # Half of the variance is the rows' own squares, so that one outlier is no step.
                self.sums[score * n + i] = Sums(
                    cell.x[1] * effect - cell.x[0], cell.x[1], (cell.x[1] + cell.x[2]) / 2
                )
                self.sizes[i] = cell.x[3]
        return 0

    cdef Sums total(self, int64_t score, int64_t start, int64_t stop) noexcept nogil:
        """One score's sums over these codes."""
        cdef const Sums* sums = &self.sums[score * self.codes.size()]
        cdef Sums out = Sums(0, 1e-30, 0)
        cdef int64_t i
        for i in range(start, stop):
            out = Sums(out.g + sums[i].g, out.h + sums[i].h, out.v + sums[i].v)
        return out

    cdef double parabola(self, int64_t start, int64_t stop) noexcept nogil:
        """The chi-square of a parabola in the ranks of these codes, less its degrees of freedom."""
        cdef const Sums* sums
        cdef Sums both, slope, bend
        cdef int64_t score, i
        cdef double below, width, x, excess, out = 0
        for score in range(self.n_scores):
            sums, both = &self.sums[score * self.codes.size()], self.total(score, start, stop)
            slope = bend = Sums(0, 0, 1)
            below = -1
            for i in range(start, stop):
                # Legendre's first two polynomials, each as its mean over the code's own ranks.
                width, excess = sums[i].h * (2 / both.h), sums[i].g - sums[i].h * (both.g / both.h)
                x, below = below + width / 2, below + width
                slope.g, slope.v = slope.g + x * excess, slope.v + x * x * sums[i].v
                x = x * x + width * width * (1.0 / 12) - 1.0 / 3
                bend.g, bend.v = bend.g + x * excess, bend.v + x * x * sums[i].v
            out += slope.g * slope.g / slope.v - 1
            if stop - start > 3:  # or it would fit any step
                out += bend.g * bend.g / bend.v - 1
        return out

    cdef double cut(
        self, int32_t fold, int32_t term, int64_t start, int64_t stop, int depth
    ) except -1 nogil:
        """Record the steps among these codes, and give their chi-square or a parabola's."""
        cdef const Sums* sums
        cdef Sums left, both
        cdef int64_t score, i, best = start
        self.gains.assign(<size_t>stop, <double>-self.n_scores)
        for score in range(self.n_scores):
            sums, left = &self.sums[score * self.codes.size()], Sums(0, 0, 0)
            both = self.total(score, start, stop)
            for i in range(start, stop - 1):
                left = Sums(left.g + sums[i].g, left.h + sums[i].h, left.v + sums[i].v)
                self.gains[i] += contrast(left, both)
        for i in range(start, stop - 1):
            if self.gains[i] > self.gains[best]:
                best = i
        cdef double gain = self.gains[best]
        if gain < self.bar:
            return 0 if depth else max(self.parabola(start, stop), 0.0)
        cdef double smooth = self.parabola(start, stop)
        cdef bint is_sharp = gain > smooth + self.bar / 3
        cdef double code = (self.codes[best] + self.codes[best + 1]) / 2.0
        self.record(fold, term, code, gain, 0, best + 1, is_sharp)
        if is_sharp and not depth:
            gain += self.cut(fold, term, start, best + 1, depth + 1)
            gain += self.cut(fold, term, best + 1, stop, depth + 1)
        return max(gain, smooth)

    cdef double part_categories(self, int32_t fold, int32_t term) except -1 nogil:
        """Record each category that differs from the others, and give the chi-square of all."""
        cdef int64_t score, i, n = self.codes.size()
        cdef double out = 0
        cdef Sums both
        self.gains.assign(<size_t>n, <double>-self.n_scores)
        for score in range(self.n_scores):
            both = self.total(score, 0, n)
            for i in range(n):
                self.gains[i] += contrast(self.sums[score * n + i], both)
        for i in range(n):
            out += self.gains[i] * (n - 1) / n
            if self.gains[i] >= self.bar:
                self.record(fold, term, self.codes[i], self.gains[i], i, i + 1, False)
        return max(out, 0.0)

    cdef int record(
        self, int32_t fold, int32_t term, double code, double gain, size_t start, size_t stop,
        bint is_sharp,
    ) except -1 nogil:
        """Note a step that parts the codes from `start` to `stop` from the others."""
        cdef double inside = 0, outside = 0
        cdef size_t i
        for i in range(self.sizes.size()):
            if start <= i < stop:
                inside += self.sizes[i]
            else:
                outside += self.sizes[i]
        cdef double share = min(inside, outside) / (inside + outside)
        self.steps.push_back(Step(fold, term, is_sharp, code, gain, share))
        return 0


cdef inline double of_fold(const double* by_fold, int32_t fold) noexcept nogil:
    """One fold's value or, for the fold after the last, the mean of all four."""
    if fold < FOLDS:
        return by_fold[fold]
    return (by_fold[0] + by_fold[1] + by_fold[2] + by_fold[3]) / FOLDS


cdef inline double contrast(Sums some, Sums both) noexcept nogil:
    """The chi-square of some rows against the rest. The 1 tames rows that are nearly certain."""
    cdef double share = some.h / both.h, excess = some.g - share * both.g
    return excess * excess / ((1 - share) ** 2 * some.v + share * share * (both.v - some.v) + 1)
