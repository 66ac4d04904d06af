"""Measure how much of a model's residuals a table over two binned columns could explain."""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t
from libcpp.vector cimport vector


cdef extern from "backfit.h" namespace "crf" nogil:
    cdef cppclass Four "crf::F":
        float x[4]
        Four operator+(const Four&)
        Four operator*(const Four&)


def measure_tables(
    const uint16_t[:, ::1] bins, const int32_t[::1] sizes, const int32_t[:, ::1] pairs,
    const float[:, ::1] rows, double[:, ::1] out,
):
    """Add four values for each pair to `out`.

    A row of `pairs` has two rows of `bins`, and then 1 if the table is to be a slope along the
    second's bins for each of the first's, or 0 if it is to have a value for each cell. A slope's
    bins lie evenly from -1 to 1.

    `rows` has each row's gradient, hessian, squared gradient and 1, under a dispersion of 1.
    The values are the excess of the cells' chi-square over what their rows give one by one, the
    variance of that by chance, the fall in deviance that a shrunk table should bring, and the
    excess that a variance of 1 between cells would give.
    """
    cdef const Four* own = <const Four*>&rows[0, 0]
    cdef vector[Four] cells, factors
    cdef float x
    cdef Four* sums
    cdef const uint16_t* a
    cdef const uint16_t* b
    cdef int64_t pair, i, at, width, n_cells, n_used
    cdef float* cell
    cdef double excess, chance, total, gain, per_hessian, known
    with nogil:
        for pair in range(pairs.shape[0]):
            a, b = &bins[pairs[pair, 0], 0], &bins[pairs[pair, 1], 0]
            # A column with itself has only a diagonal, and a slope one sum for each of a's bins.
            width = sizes[pairs[pair, 1]] * (a != b and not pairs[pair, 2])
            n_cells = max(width, <int64_t>1) * sizes[pairs[pair, 0]]
            cells.clear()
            cells.resize(n_cells)
            sums = cells.data()
            if pairs[pair, 2]:
                factors.resize(sizes[pairs[pair, 1]])
                for i in range(sizes[pairs[pair, 1]]):
                    x = <float>(2 * i) / (sizes[pairs[pair, 1]] - 1) - 1
                    factors[i].x[0], factors[i].x[3] = x, 1
                    factors[i].x[1] = factors[i].x[2] = x * x
                for i in range(rows.shape[0]):
                    sums[a[i]] = sums[a[i]] + own[i] * factors[b[i]]
            else:
                for i in range(rows.shape[0]):
                    at = a[i] * width + b[i]
                    sums[at] = sums[at] + own[i]
            n_used = 0
            for i in range(n_cells):
                sums[n_used] = sums[i]
                n_used += sums[i].x[3] > 1
            excess = chance = total = gain = 0
            for i in range(n_used):
                cell = sums[i].x
                # The 1 keeps a cell of nearly certain rows from outweighing the others.
                per_hessian = 1 / (cell[1] + 1.0)
                excess += (cell[0] * cell[0] - cell[2]) * per_hessian
                chance += 2 * (cell[2] * per_hessian) ** 2 * (1 - 1 / cell[3])
                total += cell[1] * cell[1] * per_hessian * (1 - 1 / cell[3])
            for i in range(n_used if excess > 2 * sqrt(chance) else 0):
                known = sums[i].x[1] * excess / total
                gain += known * known / (known + 1)
            out[pair, 0] += excess
            out[pair, 1] += chance
            out[pair, 2] += gain
            out[pair, 3] += total
