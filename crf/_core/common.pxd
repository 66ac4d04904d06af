# Types and one-line rules that several modules share.
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint64_t


# What a leaf adds to one output; the layout of ENTRY in crf/_model/leaves.py.
cdef struct Entry:
    int32_t output
    float value


# The rows of one class in one node.
cdef struct Segment:
    int32_t start, stop, label
    double weight


# A node while it is being split. Its rows are sorted by class, or by their number.
cdef struct Members:
    const float* data
    int64_t stride
    const int32_t* rows
    const float* weights  # by row index
    bint unweighted  # every weight is 1
    const Segment* segments
    int32_t n_segments, start, stop
    double weight
    const float* targets  # by row index; null for classes
    double mean  # of the targets


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    # SplitMix64 (Steele, Lea and Flood, 2014).
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline double random_fraction(uint64_t* state) noexcept nogil:
    # 52 bits, so that the product with a bound never rounds up to the bound.
    return <int64_t>(random_bits(state) >> 12) * (1.0 / 4503599627370496.0)


cdef inline int64_t random_below(uint64_t* state, int64_t bound) noexcept nogil:
    return <int64_t>(random_fraction(state) * bound)


cdef inline bytes as_bytes(const void* data, size_t size):
    return PyBytes_FromStringAndSize(<const char*>data, size)
