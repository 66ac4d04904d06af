"""The cells of a sparse matrix that are not 0, from which a node finds its candidates.

A split on a rare column parts few rows from the others, so such trees are long chains of large
nodes. Scoring thousands of random pairs in each would mostly read zeros.
"""
cimport cython

from .common cimport random_below, random_bits
from .vector cimport LANES, Cluster


@cython.final
cdef class Nonzeros:
    """`cells` has their places in the flattened matrix, in order."""

    def __init__(self, const float[:, ::1] matrix, const int64_t[::1] cells):
        cdef int64_t i, row, column, n_rows = matrix.shape[0], width = matrix.shape[1]
        cdef vector[int64_t] filled
        with nogil:
            self.moments.resize(width)
            self.plane.resize(2 * n_rows)
            self.row_starts.resize(n_rows + 1)
            self.column_starts.resize(width + 1)
            for i in range(cells.shape[0]):
                row, column = cells[i] // width, cells[i] % width
                self.by_row.push_back(Cell(column, matrix[row, column]))
                self.row_starts[row + 1] += 1
                self.column_starts[column + 1] += 1
            for row in range(n_rows):
                self.row_starts[row + 1] += self.row_starts[row]
            for column in range(width):
                self.column_starts[column + 1] += self.column_starts[column]
            filled = self.column_starts
            self.by_column.resize(cells.shape[0])
            for row in range(n_rows):
                for i in range(self.row_starts[row], self.row_starts[row + 1]):
                    column = self.by_row[i].at
                    self.by_column[filled[column]] = Cell(row, self.by_row[i].value)
                    filled[column] += 1

    cdef void nominate(
        self, const Cloud* cloud, const int32_t* rows, uint64_t* random, int32_t* columns
    ) noexcept nogil:
        """Give 2 * LANES columns that tell one of the cloud's classes from the others.

        The columns are dealt at random into as many lots. Each lot gives the one that has the
        largest squared correlation with that class.
        """
        cdef int32_t chosen = random_below(random, cloud.n_clusters), c, lot
        cdef const Cluster* cluster
        cdef Moments* sums
        cdef int64_t i, k
        cdef float weight, target, part
        for c in range(cloud.n_clusters):
            cluster = &cloud.clusters[c]
            target = (c == chosen) - cloud.clusters[chosen].share
            for i in range(cluster.start, cluster.stop):
                weight = cluster.share * cloud.weights[i]
                for k in range(self.row_starts[rows[i]], self.row_starts[rows[i] + 1]):
                    sums, part = &self.moments[self.by_row[k].at], weight * self.by_row[k].value
                    sums.total += part
                    sums.squares += part * self.by_row[k].value
                    sums.cross += part * target

        cdef float best[2 * LANES]
        cdef float fit, variance
        cdef uint64_t dealer = random_bits(random) | 1
        for lot in range(2 * LANES):
            best[lot], columns[lot] = 0, 0
        for i in range(cloud.clusters[cloud.n_clusters - 1].stop):
            for k in range(self.row_starts[rows[i]], self.row_starts[rows[i] + 1]):
                sums = &self.moments[self.by_row[k].at]
                # The floor keeps rounding from making a constant column look good.
                variance = max(sums.squares - sums.total * sums.total, <float>1e-3 * sums.squares)
                fit = sums.cross * sums.cross / (variance + <float>1e-30)
                lot = ((self.by_row[k].at + 1) * dealer >> 32) * (2 * LANES) >> 32
                if fit > best[lot]:
                    best[lot], columns[lot] = fit, self.by_row[k].at
                sums[0] = Moments(0, 0, 0)

    cdef void lay_out(self, int32_t a, int32_t b, float factor) noexcept nogil:
        """Copy two columns into `plane` with a factor of 1, or wipe them from it with 0."""
        cdef int64_t k
        for k in range(self.column_starts[a], self.column_starts[a + 1]):
            self.plane[2 * <int64_t>self.by_column[k].at] = factor * self.by_column[k].value
        for k in range(self.column_starts[b], self.column_starts[b + 1]):
            self.plane[2 * <int64_t>self.by_column[k].at + 1] = factor * self.by_column[k].value
