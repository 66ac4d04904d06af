// What the Shapley walk of shapley.h takes and gives.
#pragma once
#include <cstdint>
#include <vector>

#include "walk.h"

namespace crf {

// What fits a walker of four words. Lists of walkers go no more levels down a tree than this,
// which bounds their memory and the depth of the calls.
constexpr int SEATS = 48;
constexpr int LIST_WORDS = 4096;  // of the walkers that pass a node at once; they stay in the cache
constexpr int WORDS_PER_LEVEL = 4 * LIST_WORDS + 1024;  // each side may get them twice
constexpr int64_t STEPS_PER_POLL = 1 << 21;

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

struct Trail;

// One thread's row, its sums and its scratch.
struct Play {
    const float* row;
    double* values;  // (players, outputs)
    // The sums of two players, for each output. Null if they are not wanted.
    double* (*pair_at)(void* pairs, int32_t, int32_t);
    void* pairs;
    int32_t* seat_of;  // each player's, and -1 between trees
    uint32_t* lists;   // WORDS_PER_LEVEL for each level that lists reach, and three more
    Trail* trail;
};

// The scratch for following one walker alone. It is on the heap, so a tree may have any depth.
struct Trail {
    struct Settled {
        int32_t player, p, q;  // p from the row and q from the background, up to this player
        double weight;         // p! q! / (p + q + 1)!
    };
    struct Fork {  // a way that is still to be taken
        int32_t node, n_settled;
        uint8_t side, way;
    };
    // What a leaf gives to a player from the row and to one from the background, and then to a pair
    // with none, one or both of its players from the background.
    static constexpr int FOR_PLAYERS = 2, FOR_PAIRS = 3;

    std::vector<uint8_t> origins;  // of each player
    std::vector<Settled> settled;  // in the order of the walk, after an entry for none
    std::vector<Fork> forks;
    std::vector<double> sums;  // (settled, kinds of share, outputs): of the leaves since each

    // One walker can fork for hours, so it asks now and then whether to stop. Non-zero says so.
    int (*poll)(const uint8_t* cancelled) = nullptr;
    const uint8_t* cancelled = nullptr;
    int stopped = 0;

    // Size this scratch for one row's game, and hand it to `play`.
    void lend_to(Play* play, int64_t n_players, int64_t most_settled, int64_t n_outputs) {
        origins.resize(n_players), settled.resize(most_settled + 1, {-1, 0, 0, 1.0});
        forks.resize(4 * settled.size());  // each of a node's ways, at most 4, settles a player
        sums.resize(settled.size() * (FOR_PLAYERS + FOR_PAIRS) * n_outputs);
        play->trail = this;
    }
};

}  // namespace crf
