"""The cells of a sparse matrix that are not 0. A node copies out the few columns that it needs.

A split on a rare column parts few rows from the others, so such trees are long chains of large
nodes. Scoring thousands of random pairs in each would mostly read zeros, so the cells can also
nominate a node's candidates.
"""
cimport cython
from libc.string cimport memcpy

from .common cimport random_below, random_bits
from .vector cimport LANES, Cluster


@cython.final
cdef class Nonzeros:
    """The same cells twice: row by row, and column by column."""

    def __init__(self, matrix):
        """`matrix` is SciPy's CSR, of float32, with each row's columns in order."""
        cdef int64_t i, row, column, n_rows = matrix.shape[0], width = matrix.shape[1]
        cdef const int64_t[::1] starts = matrix.indptr.astype("i8")
        cdef const int32_t[::1] columns = matrix.indices.astype("i4")
        cdef const float[::1] values = matrix.data.astype("f4")
        cdef vector[int64_t] filled
        with nogil:
            self.moments.resize(width)
            self.laid_out.resize(2 * LANES * n_rows)
            self.row_starts.assign(&starts[0], &starts[0] + n_rows + 1)
            self.column_starts.resize(width + 1)
            for i in range(starts[n_rows]):
                self.by_row.push_back(Cell(columns[i], values[i]))
                self.column_starts[columns[i] + 1] += 1
            for column in range(width):
                self.column_starts[column + 1] += self.column_starts[column]
            filled = self.column_starts
            self.by_column.resize(starts[n_rows])
            for row in range(n_rows):
                for i in range(self.row_starts[row], self.row_starts[row + 1]):
                    column = self.by_row[i].at
                    self.by_column[filled[column]] = Cell(row, self.by_row[i].value)
                    filled[column] += 1

    cdef void nominate(
        self, const Cloud* cloud, const int32_t* rows, uint64_t* random, int32_t* columns
    ) noexcept nogil:
        """Give 2 * LANES columns that tell one of the cloud's classes from the others.

        The columns are dealt at random into as many groups. Each group gives the one that has the
        largest squared correlation with that class.
        """
        cdef int32_t chosen = random_below(random, cloud.n_clusters), c, group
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
        for group in range(2 * LANES):
            best[group], columns[group] = 0, 0
        for i in range(cloud.clusters[cloud.n_clusters - 1].stop):
            for k in range(self.row_starts[rows[i]], self.row_starts[rows[i] + 1]):
                sums = &self.moments[self.by_row[k].at]
                # The floor keeps rounding from making a constant column look good.
                variance = max(sums.squares - sums.total * sums.total, <float>1e-3 * sums.squares)
                fit = sums.cross * sums.cross / (variance + <float>1e-30)
                group = ((self.by_row[k].at + 1) * dealer >> 32) * (2 * LANES) >> 32
                if fit > best[group]:
                    best[group], columns[group] = fit, self.by_row[k].at
                sums[0] = Moments(0, 0, 0)

    cdef void gather(
        self, const int32_t* rows, int64_t n_rows, const int32_t* columns, float* out
    ) noexcept nogil:
        """Copy 2 * LANES columns of these rows side by side, as the kernel's `gather` does."""
        cdef int64_t i, lane, width = 2 * LANES
        for lane in range(width):
            self.lay_out(columns[lane], lane, width, rows, n_rows)
        for i in range(n_rows):
            memcpy(out + i * width, &self.laid_out[rows[i] * width], width * sizeof(float))
        for lane in range(width):
            self.wipe(columns[lane], lane, width, rows, n_rows)

    cdef void lay_out(
        self, int32_t column, int64_t lane, int64_t width, const int32_t* rows, int64_t n_rows
    ) noexcept nogil:
        """Set `laid_out[row * width + lane]` to the column's value, for at least these rows."""
        cdef int64_t k
        if self.is_full(column, n_rows):
            for k in range(n_rows):
                self.laid_out[rows[k] * width + lane] = self.value(rows[k], column)
        else:
            for k in range(self.column_starts[column], self.column_starts[column + 1]):
                self.laid_out[self.by_column[k].at * width + lane] = self.by_column[k].value

    cdef void wipe(
        self, int32_t column, int64_t lane, int64_t width, const int32_t* rows, int64_t n_rows
    ) noexcept nogil:
        """Undo `lay_out`."""
        cdef int64_t k
        if self.is_full(column, n_rows):
            for k in range(n_rows):
                self.laid_out[rows[k] * width + lane] = 0
        else:
            for k in range(self.column_starts[column], self.column_starts[column + 1]):
                self.laid_out[self.by_column[k].at * width + lane] = 0

    cdef bint is_full(self, int32_t column, int64_t n_rows) noexcept nogil:
        """Whether it is quicker to search so many rows for the column, at some 8 steps each."""
        return self.column_starts[column + 1] - self.column_starts[column] > 8 * n_rows

    cdef float value(self, int32_t row, int32_t column) noexcept nogil:
        """One cell, by bisection among its row's."""
        cdef int64_t low = self.row_starts[row], high = self.row_starts[row + 1], middle
        while low < high:
            middle = (low + high) // 2
            if self.by_row[middle].at == column:
                return self.by_row[middle].value
            if self.by_row[middle].at < column:
                low = middle + 1
            else:
                high = middle
        return 0
