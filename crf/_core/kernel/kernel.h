// What the vector code takes and gives. Scoring is written once, in score.h.
//
// cluster  the rows of one class in one node
// cloud    all clusters of a node
// lane     one of the candidates (or lines) that a vector holds
// block    8 candidates whose columns lie side by side: lane k is the pair (a + k, b + k)
#pragma once
#include <cstdint>

#include "game.h"
#include "walk.h"

#if defined(__x86_64__) || defined(_M_X64)
#define CRF_X86 1
#endif

namespace crf {

// The rows of one class in one node.
struct Segment {
    int32_t start, stop, label;
    double weight;
};

// A node while it is being split. Its rows are sorted by class, or by their number.
struct Members {
    const float* data;
    int64_t stride;
    const int32_t* rows;
    const float* weights;  // by row index
    bool unweighted;       // every weight is 1
    const Segment* segments;
    int32_t n_segments, start, stop;
    double weight;
    const float* targets;  // by row index; null for classes
    double mean;           // of the targets
};

struct Cluster {
    int32_t start, stop;  // its range in Cloud::rows
    float weight;         // N(c) of Eq. 11
    float share;          // of the node's weight
    float stands_for;     // rows of the node per row listed here
};

struct Cloud {
    const float* const* rows;
    const float* weights;  // these sum to 1 within each cluster
    const float* targets;  // for a number: each row's weight times its distance from the mean
    const Cluster* clusters;
    int32_t n_clusters;
    float radius_prior;
    bool tames_spikes;  // score.h says how
    // Eq. 10 sums over the clusters (c, c + gap), for gap = first_gap, first_gap + gap_step, ...
    int32_t first_gap, gap_step;
};

struct Block {
    int32_t a, b;
};

// Room for one cluster's centre and radius, in one block.
struct ShapeScratch {
    float values[3 * LANES];
};

struct BlockScores {
    float separability[LANES];  // Eq. 10
    float trace[LANES];         // Pillai's trace: the variance that the classes explain, 0 to 2
    float alone_a[LANES], alone_b[LANES];  // the same for each column by itself, 0 to 1
    float point_a[LANES], point_b[LANES];  // Eq. 11
    float var_a[LANES], var_b[LANES], cov[LANES];
};

// One candidate's plane, as the scores describe it.
struct Plane {
    int32_t a, b;
    float point_a, point_b, var_a, var_b, cov;
};

struct Line {
    int32_t a, b;
    float purity;  // higher for less Gini impurity or squared error; negative if none is allowed
    float point_a, point_b, normal_a, normal_b;
    float part_a;  // how much of the direction is column a's, 0 to 1
};

struct Kernel {
    // Copy the columns of 8 unrelated pairs side by side, 2 * LANES values a row. Only the first
    // `n_columns` of those are sure to be set.
    void (*gather)(const float* const* rows, int32_t n_rows, const int32_t* columns,
                   int32_t n_columns, float* out);
    // The scratch has n_clusters * n_blocks entries.
    void (*score)(const Cloud*, const Block*, int32_t n_blocks, ShapeScratch*, BlockScores*);
    Line (*best_line)(const Cloud*, const Plane[2], uint64_t offsets, float turn, float min_rows);
    Line (*quick_line)(const Cloud*, const float* packed, const int32_t* columns, int32_t chosen,
                       uint64_t offsets, float min_rows);
    Line (*best_step)(const Cloud*, const float* packed, const int32_t* columns, const float* values,
                      int32_t n_cuts, float min_rows);
    // Sort rows to the two sides of one node.
    Parted (*part)(Ground, const Node*, const int32_t* rows, int32_t n_rows, Parted to);
    // The same for masks and a line, where `a` and `b` are the node's two columns.
    Sides (*part_masks)(const Node*, const float* a, const float* b, const RowMask*, int32_t, Sides to);
    // Take each walker to its leaf, and set `leaves[who]`.
    void (*walk)(Ground, Walkers*, int32_t* leaves);
    // Add some rows of a table, `width` vectors wide, to `out`.
    void (*sum_rows)(const float* table, int32_t width, const uint16_t* rows, int32_t n, double* out);
    // Add one tree's Shapley values for one row. Gives the number of steps that it took.
    int64_t (*share)(const Game*, const Play*, int64_t tree);
};

inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
    __builtin_prefetch(address);
#endif
}

// Null where the processor cannot run it.
const Kernel* portable_kernel();
const Kernel* avx2_kernel();
const Kernel* avx512_kernel();

}  // namespace crf
