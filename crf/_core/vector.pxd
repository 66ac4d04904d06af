# The vector kernel's interface; kernel/kernel.h explains each field.
from libc.stdint cimport int32_t, uint64_t


cdef extern from "kernel.h" namespace "crf" nogil:
    enum:
        LANES

    ctypedef struct Cluster:
        int32_t start, stop
        float weight, share, stands_for

    ctypedef struct Cloud:
        const float** rows
        const float* weights
        const Cluster* clusters
        int32_t n_clusters
        float radius_prior
        int32_t first_gap, gap_step

    ctypedef struct Block:
        int32_t a, b

    ctypedef struct ClusterShape:
        pass

    ctypedef struct BlockScores:
        float separability[8]
        float trace[8]
        float point_a[8]
        float point_b[8]
        float var_a[8]
        float var_b[8]
        float cov[8]

    ctypedef struct Plane:
        int32_t a, b
        float point_a, point_b, var_a, var_b, cov

    ctypedef struct Line:
        int32_t a, b
        float purity, point_a, point_b, normal_a, normal_b, part_a

    ctypedef struct Kernel:
        void gather(const float**, int32_t, const int32_t*, float*) noexcept nogil
        void score(
            const Cloud*, const Block*, int32_t, ClusterShape*, BlockScores*
        ) noexcept nogil
        Line best_line(const Cloud*, const Plane*, uint64_t, float, float) noexcept nogil

    void prefetch(const void* address) noexcept
    const Kernel* portable_kernel()
    const Kernel* avx2_kernel()
