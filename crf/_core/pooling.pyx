"""Passes over a stretch of pairs' pooled sums. crf/_importance/estimates.py explains them."""
cimport cython
from libc.stdint cimport int64_t

from .tally import POOLED_UNIT

# The columns' effects count as this many draws at a root. That prior fades for a pair whose
# residual is more than a few standard errors, since a rare special pair is what users seek.
cdef double PRIOR_DRAWS = 12
cdef double STANDS_OUT = 4
# Small nodes are noisier than their share says, so it fades only as fast as draws add up.
cdef double SURPRISE_PER_DRAW = 4


@cython.final
cdef class Stretch:
    """The pairs from id `start` on, whose slots it walks without dividing."""
    cdef:
        const int64_t[:, ::1] sums
        int64_t n_left, n_right, right_start, skip, start, diagonal, left, right
        double unit

    def __init__(self, space, start, sums):
        self.n_left, self.n_right = space.n_left, space.n_right
        self.right_start, self.skip = space.right_start, space.skip
        self.start, self.sums, self.unit = start, sums, POOLED_UNIT

    cdef inline void rewind(self) noexcept nogil:
        self.diagonal, self.left = self.start // self.n_left, self.start % self.n_left
        self.right = (self.left + self.diagonal + self.skip) % self.n_right

    cdef inline void advance(self) noexcept nogil:
        self.left += 1
        self.right = 0 if self.right + 1 == self.n_right else self.right + 1
        if self.left == self.n_left:
            self.diagonal, self.left = self.diagonal + 1, 0
            self.right = (self.diagonal + self.skip) % self.n_right

    def add_to_slots(self, const double[::1] effects, double[:, ::1] out):
        """Add to `out[slot]` its pairs' three sums, and their sizes times the partners' effects."""
        cdef int64_t i, k, a, b
        with nogil:
            self.rewind()
            for i in range(self.sums.shape[0]):
                if self.sums[i, 0]:
                    a, b = self.left, self.right_start + self.right
                    for k in range(3):
                        out[a, k] += self.sums[i, k] * self.unit
                        out[b, k] += self.sums[i, k] * self.unit
                    out[a, 3] += self.sums[i, 0] * self.unit * effects[b]
                    out[b, 3] += self.sums[i, 0] * self.unit * effects[a]
                self.advance()

    def estimate(self, const double[::1] effects, double mean, double variance, double[::1] out):
        """Each pair's two effects, and its residual as far as its evidence goes."""
        cdef int64_t i
        cdef double size, excess
        with nogil:
            self.rewind()
            for i in range(self.sums.shape[0]):
                out[i] = mean + effects[self.left] + effects[self.right_start + self.right]
                if self.sums[i, 0]:
                    size = self.sums[i, 0] * self.unit
                    excess = self.sums[i, 1] * self.unit - size * out[i]
                    out[i] += excess / (size + prior_draws(size, excess, variance))
                self.advance()


cdef inline double prior_draws(double size, double excess, double variance) noexcept nogil:
    cdef double surprise = excess * excess / max(STANDS_OUT * STANDS_OUT * size * variance, 1e-30)
    surprise = min(surprise, max(SURPRISE_PER_DRAW * size, 1.0))
    return PRIOR_DRAWS / (1 + surprise * surprise)


def all_prior_draws(
    const double[:] sizes, const double[:] excesses, double variance, double[::1] out
):
    cdef int64_t i
    for i in range(out.shape[0]):
        out[i] = prior_draws(sizes[i], excesses[i], variance)
