# Sums over the rows of a node, and the segments that list them class by class.
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from .vector cimport Members, Segment


cdef inline double weight_of(const vector[Segment]& segments) noexcept nogil:
    """The sum of the segments' weights."""
    cdef double out = 0
    cdef size_t c
    for c in range(segments.size()):
        out += segments[c].weight
    return out


cdef inline double total(
    const Members* node, const int32_t* rows, int32_t n_rows, const float* values
) noexcept nogil:
    """The weighted sum of these rows' values."""
    cdef double out = 0, other = 0  # two sums, so that neither waits for the other
    cdef int32_t i, n_twos = n_rows // 2 if node.unweighted else 0
    for i in range(n_twos):
        out += values[rows[i]]
        other += values[rows[i + n_twos]]
    for i in range(2 * n_twos, n_rows):
        out += <double>node.weights[rows[i]] * values[rows[i]]
    return out + other


cdef inline double mean_of(const Members* node, const float* values) noexcept nogil:
    """The weighted mean, over the node's rows, of `values`, which has one for every row."""
    return total(node, node.rows + node.start, node.stop - node.start, values) / node.weight


cdef inline bint is_mixed(const Members* node) noexcept nogil:
    """Whether the rows' targets differ. They are sorted, so only the ends need be compared."""
    if node.targets:
        return node.targets[node.rows[node.start]] < node.targets[node.rows[node.stop - 1]]
    return node.n_segments > 1


cdef inline double weigh(
    const Members* node, const int32_t* first, const int32_t* last
) noexcept nogil:
    """The weight of the rows that are listed from `first` up to `last`."""
    cdef double out = 0
    cdef int64_t i
    if node.unweighted:
        return last - first
    for i in range(last - first):
        out += node.weights[first[i]]
    return out


cdef inline int extend(
    vector[Segment]& segments, const Members* node, int32_t label, const int32_t* first,
    const int32_t* last,
) except -1 nogil:
    """Add a segment for these rows, if there are any."""
    cdef int32_t start = 0 if segments.empty() else segments.back().stop
    cdef Segment* added
    if first < last:
        segments.emplace_back()
        added = &segments.back()
        added.start, added.stop, added.label = start, start + (last - first), label
        added.weight = weigh(node, first, last)
    return 0


cdef inline void relabel(Members* node, Segment* halves) noexcept nogil:
    """Make the rows above the node's mean one class, and the rest another, for Eq. 9-12."""
    cdef const int32_t* rows = node.rows
    cdef float lowest = node.targets[rows[node.start]]
    cdef float highest = node.targets[rows[node.stop - 1]], value
    cdef int32_t middle, cut = node.start, stop = node.stop
    node.segments, node.n_segments = halves, 2
    while cut < stop:
        middle = cut + (stop - cut) // 2
        value = node.targets[rows[middle]]
        # The ends keep their sides, however the mean rounds.
        if value == lowest or (value <= node.mean and value < highest):
            cut = middle + 1
        else:
            stop = middle
    halves[0] = Segment(node.start, cut, 0, weigh(node, rows + node.start, rows + cut))
    halves[1] = Segment(cut, node.stop, 1, weigh(node, rows + cut, rows + node.stop))


cdef inline void shift(vector[Segment]& segments, int32_t by) noexcept nogil:
    """Move the segments' places, once their rows are back in the tree's list."""
    cdef size_t i
    for i in range(segments.size()):
        segments[i].start += by
        segments[i].stop += by
