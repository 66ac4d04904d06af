"""Hierarchical shrinkage of a tree that has one score: a number, or the second of two classes.

`shrink.pyx` has the method. With one score, it takes one pass up the tree and one down.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t
from libcpp.vector cimport vector

from .common cimport Entry, log, rising_side
from .vector cimport Node


cdef struct Mean:
    double weight, value, baseline


cdef inline int64_t place_of(int32_t link, int64_t n_nodes) noexcept nogil:
    """Places are the nodes, and then the leaves."""
    return link if link >= 0 else n_nodes + ~link


cdef void average_upwards(const Node* nodes, int64_t n, Mean* means) noexcept nogil:
    """Set the `n` nodes' weights and means from those of the n + 1 leaves that follow them."""
    cdef int64_t at
    cdef Mean left, right
    cdef double part
    for at in range(n - 1, -1, -1):
        left, right = means[place_of(nodes[at].left, n)], means[place_of(nodes[at].right, n)]
        means[at].weight = left.weight + right.weight
        part = right.weight / means[at].weight
        means[at].value = left.value + part * (right.value - left.value)
        means[at].baseline = left.baseline + part * (right.baseline - left.baseline)


cdef void shrink_downwards(
    const Node* nodes, int64_t n, const Mean* means, double shrinkage, Mean* shrunk
) noexcept nogil:
    """child = parent + (child's mean - parent's mean) / (1 + shrinkage / parent's weight)."""
    cdef int64_t at, side, child
    cdef double kept
    shrunk[0] = means[0]
    for at in range(n):
        if shrinkage < 0:
            kept = means[at].weight >= -shrinkage
        else:
            kept = means[at].weight / (means[at].weight + shrinkage)
        for side in range(2):
            child = place_of(nodes[at].right if side else nodes[at].left, n)
            shrunk[child].value = shrunk[at].value + kept * (means[child].value - means[at].value)
            shrunk[child].baseline = shrunk[at].baseline + kept * (
                means[child].baseline - means[at].baseline
            )


def shrink_means(
    const Node[::1] nodes, const int64_t[::1] node_start, const int64_t[::1] starts,
    const Entry[::1] entries, int32_t output, const float[::1] weights, const float[::1] baselines,
    const double[::1] shrinkages, const float[::1] floors, float[:, :, ::1] out,
):
    """Set `out[shrinkage, 0]` to the leaves' scores, and `out[shrinkage, 1]` to their baselines.

    A negative shrinkage prunes instead: a node lighter than it keeps none of its step, and any
    other all of it.

    `floors` has no value for plain means, one for their logarithm, and two for log-odds.
    """
    cdef int64_t tree, n, first, at, i, q
    cdef const Node* own
    cdef vector[Mean] means, shrunk
    with nogil:
        for tree in range(node_start.shape[0] - 1):
            own, n = &nodes[node_start[tree]], node_start[tree + 1] - node_start[tree]
            first = node_start[tree] + tree  # of its leaves
            means.resize(2 * n + 1)
            shrunk.resize(2 * n + 1)
            for at in range(n + 1):
                means[n + at] = Mean(weights[first + at], 0, baselines[first + at])
                for i in range(starts[first + at], starts[first + at + 1]):
                    means[n + at].value += entries[i].value * (entries[i].output == output)
            average_upwards(own, n, means.data())
            for q in range(shrinkages.shape[0]):
                shrink_downwards(own, n, means.data(), shrinkages[q], shrunk.data())
                for at in range(n + 1):
                    out[q, 0, first + at] = shrunk[n + at].value
                    out[q, 1, first + at] = shrunk[n + at].baseline
                apply_link(&out[q, 0, first], n + 1, &floors[0], floors.shape[0])


cdef void apply_link(float* values, int64_t n, const float* floors, int n_floors) noexcept nogil:
    """In place: nothing, log(v + floor), or log-odds with a floor under either share."""
    cdef int64_t i
    cdef float zero = 0, one = 1, first = floors[0] if n_floors else 0, second, offset
    if n_floors == 1:
        for i in range(n):
            values[i] = log(max(values[i], zero) + first)
    elif n_floors == 2:
        second = floors[1]
        offset = log(first) - log(second)  # to log-odds against the whole table
        for i in range(n):
            values[i] = offset + log(
                (max(values[i], zero) + second) / (max(one - values[i], zero) + first)
            )


def bound_leaves(
    const Node[::1] nodes, const float[::1] weights, const int8_t[::1] signs, float[::1] values
):
    """Clip the leaves' values so that the tree obeys the sign of each column, exactly.

    The two sides of a constrained split get ranges that meet midway between their means.
    """
    cdef int64_t n = nodes.shape[0], at, left, right
    cdef vector[Mean] means = vector[Mean](2 * n + 1)
    cdef vector[float] low = vector[float](2 * n + 1, -INFINITY)
    cdef vector[float] high = vector[float](2 * n + 1, INFINITY)
    cdef float middle
    cdef int side
    with nogil:
        for at in range(n + 1):
            means[n + at] = Mean(weights[at], values[at], 0)
        average_upwards(&nodes[0], n, means.data())
        for at in range(n):
            left, right = place_of(nodes[at].left, n), place_of(nodes[at].right, n)
            low[left] = low[right] = low[at]
            high[left] = high[right] = high[at]
            middle = <float>((means[left].value + means[right].value) / 2)
            middle = min(max(middle, low[at]), high[at])
            side = rising_side(&nodes[at], &signs[0])
            if side > 0:
                high[left] = low[right] = middle
            elif side < 0:
                low[left] = high[right] = middle
        for at in range(n + 1):
            values[at] = min(max(values[at], low[n + at]), high[n + at])
