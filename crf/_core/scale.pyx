"""Centre, scale and reorder columns into the float32 matrix, in one pass."""
from libc.math cimport copysign, fabs, isinf, isnan, log
from libc.stdint cimport int32_t, int64_t

from .vector cimport prefetch

ctypedef fused Number:
    float
    double

# Beyond this many scales a value grows as its logarithm, so that float32 can square it.
cdef double FAR = 2.0 ** 20
TAIL = FAR


def scale_rows(
    const Number[:, :] values, const int32_t[::1] columns, const double[:, ::1] scales,
    float[:, ::1] out,
):
    """Set `out[:, j]` to `(values[:, columns[j]] * unit - centre) * gain`, and NaN to 0.

    `scales[j]` is (unit, centre, gain). Returns a column that holds an infinity, or -1.
    """
    cdef int64_t i, j, infinite = -1, per_line = 64 // sizeof(Number)
    cdef double value, z
    cdef bint by_rows = values.strides[1] == sizeof(Number)
    with nogil:
        for i in range(values.shape[0]):
            if by_rows and i + 1 < values.shape[0]:
                # The processor cannot foresee reads in shuffled order.
                for j in range(values.shape[1] // per_line):
                    prefetch(&values[i + 1, j * per_line])
            for j in range(columns.shape[0]):
                value = values[i, columns[j]]
                z = (value * scales[j, 0] - scales[j, 1]) * scales[j, 2]
                if not fabs(z) <= FAR:
                    if isinf(value):
                        infinite = columns[j]
                    z = 0 if isnan(z) else copysign(FAR * (1 + log(min(fabs(z), 1e300) / FAR)), z)
                out[i, j] = <float>z
    return infinite
