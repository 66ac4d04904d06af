// What the Shapley walk of shapley.h takes and gives.
#pragma once
#include <cstdint>

#include "walk.h"

namespace crf {

constexpr int MOST_SEATS = 1024;
constexpr int LIST_WORDS = 4096;  // of the walkers that pass a node at once; they stay in the cache
constexpr int WORDS_PER_LEVEL = 4 * LIST_WORDS + 1024;  // each side may get them twice

struct Value {  // the layout of Entry in common.pxd
    int32_t output;
    float value;
};

// The trees and the background rows. Threads share it.
struct Game {
    const Node* nodes;
    const int64_t *node_start, *entry_start;
    const Value* entries;
    const int32_t* players;   // of each matrix column
    const float* background;  // a matrix column's rows lie together, padded to whole vectors
    int64_t n_rows, stride;
    const float* weights;  // p! q! / (p + q + 1)! at (p + 2) * n_counts + q + 2, and 0 before
    int32_t n_counts, first_output, n_outputs;  // leaves add to no output before the first
    bool quadrant;
};

// One thread's row, its sums and its scratch.
struct Play {
    const float* row;
    double* values;  // (players, outputs)
    // The sums of two players, for each output. Null if they are not wanted.
    double* (*pair_at)(void* pairs, int32_t, int32_t);
    void* pairs;
    int32_t* seat_of;  // each player's, and -1 between trees
    uint32_t* lists;   // WORDS_PER_LEVEL for each level of the deepest tree, and three more
};

}  // namespace crf
