# The vector kernel's interface; kernel.h, walk.h and game.h in kernel/ explain each field.
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t


cdef extern from "kernel.h" namespace "crf" nogil:
    enum:
        LANES
        MOST_WALKERS
        MASK_ROWS
        WORDS_PER_LEVEL

    ctypedef struct Node:
        int32_t a, b
        float point_a, point_b, normal_a, normal_b
        int32_t left, right

    ctypedef struct Ground:
        const Node* nodes
        const float* data
        int64_t stride
        bint quadrant

    ctypedef struct Parted:
        int32_t* left
        int32_t* right

    ctypedef struct RowMask:
        int32_t first
        uint32_t members

    ctypedef struct Sides:
        RowMask* left
        RowMask* right
        int32_t n_right

    ctypedef struct Walkers:
        int32_t n
        int32_t[MOST_WALKERS + LANES] who, root, at

    ctypedef struct Segment:
        int32_t start, stop, label
        double weight

    ctypedef struct Members:
        const float* data
        int64_t stride
        const int32_t* rows
        const float* weights
        bint unweighted
        const Segment* segments
        int32_t n_segments, start, stop
        double weight
        const float* targets
        double mean

    ctypedef struct Cluster:
        int32_t start, stop
        float weight, share, stands_for

    ctypedef struct Cloud:
        const float** rows
        const float* weights
        const float* targets
        const Cluster* clusters
        int32_t n_clusters
        float radius_prior
        bint tames_spikes
        int32_t first_gap, gap_step

    ctypedef struct Block:
        int32_t a, b

    ctypedef struct ShapeScratch:
        pass

    ctypedef struct BlockScores:
        float separability[8]
        float trace[8]
        float alone_a[8]
        float alone_b[8]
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

    ctypedef struct Value:
        pass

    ctypedef struct Game:
        const Node* nodes
        const int64_t* node_start
        const int64_t* entry_start
        const Value* entries
        const int32_t* players
        const float* background
        int64_t n_rows, stride
        const float* weights
        int32_t n_counts, first_output, n_outputs
        bint quadrant

    ctypedef struct Play:
        const float* row
        double* values
        double* (*pair_at)(void*, int32_t, int32_t) noexcept nogil
        void* pairs
        int32_t* seat_of
        uint32_t* lists

    ctypedef struct Kernel:
        void gather(const float**, int32_t, const int32_t*, int32_t, float*) noexcept nogil
        void score(
            const Cloud*, const Block*, int32_t, ShapeScratch*, BlockScores*
        ) noexcept nogil
        Line best_line(const Cloud*, const Plane*, uint64_t, float, float) noexcept nogil
        Line quick_line(
            const Cloud*, const float*, const int32_t*, int32_t, uint64_t, float
        ) noexcept nogil
        Line best_step(
            const Cloud*, const float*, const int32_t*, const float*, int32_t, float
        ) noexcept nogil
        Parted part(Ground, const Node*, const int32_t*, int32_t, Parted) noexcept nogil
        Sides part_masks(
            const Node*, const float*, const float*, const RowMask*, int32_t, Sides
        ) noexcept nogil
        void walk(Ground, Walkers*, int32_t*) noexcept nogil
        void sum_rows(const float*, int32_t, const uint16_t*, int32_t, double*) noexcept nogil
        int64_t share(const Game*, const Play*, int64_t) except + nogil

    void list_rows(const RowMask*, int32_t, int32_t*) noexcept
    void prefetch(const void* address) noexcept
    const Kernel* portable_kernel()
    const Kernel* avx2_kernel()
    const Kernel* avx512_kernel()
