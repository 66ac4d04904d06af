// Nodes, and how rows pass them. No loop branches on the data, so the processor overlaps many rows.
#pragma once
#include <cstdint>

namespace crf {

constexpr int LANES = 8;
constexpr int MOST_WALKERS = 256;  // so few set off while their rows are still in the cache

// A split; the layout of NODE in crf/_model/trees.py. 32 bytes, so that two fill a cache line.
struct Node {
    int32_t a, b;
    float point_a, point_b, normal_a, normal_b;
    int32_t left, right;  // a later node of the tree, or ~leaf
};

struct Ground {
    const Node* nodes;
    const float* data;
    int64_t stride;  // 0 when all walkers carry the same row
    bool quadrant;
};

// Where the next row of each side goes. The left may overwrite the rows that are being read.
struct Parted {
    int32_t *left, *right;
};

// Each is a row in one tree, or a tree for one row. `root` and `at` count from Ground::nodes.
struct Walkers {
    int32_t n, who[MOST_WALKERS + LANES], root[MOST_WALKERS + LANES], at[MOST_WALKERS + LANES];
};

// Some of MASK_ROWS neighbouring rows: bit k of `members` stands for row `first + k`.
constexpr int MASK_ROWS = 32;
struct RowMask {
    int32_t first;
    uint32_t members;
};

// As `Parted`, for masks. `n_right` counts rows.
struct Sides {
    RowMask *left, *right;
    int32_t n_right;
};

// For each set of 8 lanes, its members in order.
struct LaneSets {
    int32_t of[256][LANES] = {};
    uint8_t count[256] = {};
    constexpr LaneSets() {
        for (int set = 0; set < 256; set++)
            for (int k = 0; k < LANES; k++)
                if (set >> k & 1) of[set][count[set]++] = k;
    }
};
alignas(32) inline constexpr LaneSets MEMBERS;

// List the masks' rows. Up to LANES places past the last are overwritten too.
inline void list_rows(const RowMask* masks, int32_t n, int32_t* __restrict rows) {
    for (int32_t i = 0; i < n; i++)
        for (int part = 0; part < MASK_ROWS; part += LANES) {
            const int32_t set = masks[i].members >> part & 255, first = masks[i].first + part;
            for (int k = 0; k < LANES; k++) rows[k] = first + MEMBERS.of[set][k];
            rows += MEMBERS.count[set];
        }
}

// The side of one row: of the line or, as in the paper, of the point's lower left quadrant.
inline bool goes_right(const Node* node, const float* row, bool quadrant) {
    const float a = row[node->a] - node->point_a, b = row[node->b] - node->point_b;
    return quadrant ? (a > 0) | (b > 0) : node->normal_a * a + node->normal_b * b > 0;
}

// Deal `n` listed rows to the two sides of a node, in their order.
inline Parted part_one_by_one(Ground ground, const Node* node, const int32_t* rows, int32_t n,
                              Parted to) {
    const Node split = *node;
    for (int32_t i = 0; i < n; i++) {
        const int32_t row = *to.left = *to.right = rows[i];
        const bool right = goes_right(&split, ground.data + row * ground.stride, ground.quadrant);
        to.left += !right;
        to.right += right;
    }
    return to;
}

// Move every walker down to its leaf, a level at a time, and set `leaves[who]`.
inline void walk_one_by_one(Ground ground, Walkers* walkers, int32_t* leaves) {
    int32_t *who = walkers->who, *root = walkers->root, *at = walkers->at;
    for (int32_t n = walkers->n, kept; n; n = kept) {
        for (int32_t i = 0; i < n; i++) {
            const Node* node = ground.nodes + at[i];
            const float* row = ground.data + who[i] * ground.stride;
            const int32_t children[] = {node->left, node->right};
            at[i] = children[goes_right(node, row, ground.quadrant)];
        }
        // Close ranks in a loop of its own, so that steps never wait.
        kept = 0;
        for (int32_t i = 0; i < n; i++) {
            const int32_t child = at[i];
            leaves[who[kept] = who[i]] = ~child;
            at[kept] = (root[kept] = root[i]) + child;
            kept += child >= 0;
        }
    }
}

}  // namespace crf
