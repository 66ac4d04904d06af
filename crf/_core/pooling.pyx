"""Passes over the sums of some consecutive pairs. crf/_importance/pooling.py has the method."""
cimport cython
from libc.stdint cimport int64_t

# The prior fades for a pair whose residual is more than this many standard errors, since a rare
# special pair is what users seek. A lower bar lets more pairs of noise stand out by luck.
cdef double STANDS_OUT = 4
# Small nodes are noisier than their weight says, so it fades only as fast as the weight adds up.
cdef double SURPRISE_PER_WEIGHT = 4


@cython.final
cdef class PairChunk:
    """The pairs from id `start` on, whose slots it walks without dividing.

    `sums` starts with each pair's weighted sums of 1, of a value and of its square, in `unit`s.
    """
    cdef:
        const int64_t[:, ::1] sums
        int64_t n_left, n_right, right_start, skip, start, diagonal, left, right
        double unit

    def __init__(self, space, start, sums, unit):
        """`sums` is (pairs, 3 or more), and `space` numbers the pairs."""
        self.n_left, self.n_right = space.n_left, space.n_right
        self.right_start, self.skip = space.right_start, space.skip
        self.start, self.sums, self.unit = start, sums, unit

    cdef inline void rewind(self) noexcept nogil:
        """Go to the two slots of the first pair."""
        self.diagonal, self.left = self.start // self.n_left, self.start % self.n_left
        self.right = (self.left + self.diagonal + self.skip) % self.n_right

    cdef inline void advance(self) noexcept nogil:
        """Go to the slots of the next id, which lie one further along the diagonal."""
        self.left += 1
        self.right = 0 if self.right + 1 == self.n_right else self.right + 1
        if self.left == self.n_left:
            self.diagonal, self.left = self.diagonal + 1, 0
            self.right = (self.diagonal + self.skip) % self.n_right

    def add_to_slots(self, const double[::1] effects, double[:, ::1] out):
        """Add to `out[slot]` its pairs' three sums, and their weights times partners' effects."""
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

    def estimate(
        self, const double[::1] effects, double mean, double variance, double prior, double[::1] out
    ):
        """Set `out` to each pair's two effects, and its residual as far as its weight goes."""
        cdef int64_t i
        cdef double weight, excess
        with nogil:
            self.rewind()
            for i in range(self.sums.shape[0]):
                out[i] = mean + effects[self.left] + effects[self.right_start + self.right]
                if self.sums[i, 0]:
                    weight = self.sums[i, 0] * self.unit
                    excess = self.sums[i, 1] * self.unit - weight * out[i]
                    out[i] += excess / (weight + prior * unsurprising(weight, excess, variance))
                self.advance()


cdef inline double unsurprising(double weight, double excess, double variance) noexcept nogil:
    """The share of the prior that is left: 1 / (1 + u**2)."""
    cdef double u = excess * excess / max(STANDS_OUT * STANDS_OUT * weight * variance, 1e-30)
    u = min(u, max(SURPRISE_PER_WEIGHT * weight, 1.0))
    return 1 / (1 + u * u)
