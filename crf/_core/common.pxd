# Types and one-line rules that several modules share.
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int8_t, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .vector cimport Members, Node, Segment


# What a leaf adds to one output; the layout of ENTRY in crf/_model/leaves.py.
cdef struct Entry:
    int32_t output
    float value


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    """64 random bits, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline double random_fraction(uint64_t* state) noexcept nogil:
    """Uniform on [0, 1). With 52 bits, its product with a bound never rounds up to that."""
    return <int64_t>(random_bits(state) >> 12) * (1.0 / 4503599627370496.0)


cdef inline int64_t random_below(uint64_t* state, int64_t bound) noexcept nogil:
    """Uniform on 0, ..., bound - 1."""
    return <int64_t>(random_fraction(state) * bound)


cdef inline bytes as_bytes(const void* data, size_t size):
    """A copy that outlives the C++ vector, and that NumPy can view."""
    return PyBytes_FromStringAndSize(<const char*>data, size)


cdef inline float log(float x) noexcept nogil:
    """To about 1e-6. Unlike the C library's, it is the same everywhere and can be vectorised."""
    cdef uint32_t bits
    memcpy(&bits, &x, 4)
    cdef int32_t exponent = <int32_t>(bits - 0x3F3504F3U) >> 23  # leaves x between 0.71 and 1.41
    bits -= <uint32_t>exponent << 23
    memcpy(&x, &bits, 4)
    cdef float t = (x - <float>1) / (x + <float>1), square = t * t
    t *= <float>2 + square * (<float>0.6666667 + square * (<float>0.4 + square * <float>0.29))
    return t + <float>exponent * <float>0.69314718


cdef inline double purity(const Segment* segments, size_t n) noexcept nogil:
    """The weight of these classes, times 1 - their Gini impurity."""
    cdef double weight = 0, squares = 0
    cdef size_t i
    for i in range(n):
        weight += segments[i].weight
        squares += segments[i].weight * segments[i].weight
    return squares / weight


cdef inline int rising_side(const Node* node, const int8_t* signs) noexcept nogil:
    """1 if constraints want the right child higher, -1 if the left, and 0 if the split is free."""
    cdef float lean = signs[node.a] * node.normal_a + signs[node.b] * node.normal_b
    return <int>(lean > 0) - <int>(lean < 0)
