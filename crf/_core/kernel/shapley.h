// Exact interventional Shapley values of trees that split on two columns.
//
// player  one of the user's columns, with all of its views
// crowd   the background rows that reach a node together, as bits
//
// A row and the background walk down together. Where a player's origin is still open and changes
// the side, the walk branches: the player comes from the row in one branch, and from the
// background in the other. Each leaf then shares its value out among the players on its way.
#pragma once
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "walk.h"

namespace crf {

constexpr int CROWD = 128;

struct Crowd {
    uint64_t low = 0, high = 0;
    explicit operator bool() const { return low | high; }
    Crowd operator&(Crowd other) const { return {low & other.low, high & other.high}; }
    Crowd operator|(Crowd other) const { return {low | other.low, high | other.high}; }
    Crowd operator^(Crowd other) const { return {low ^ other.low, high ^ other.high}; }
    Crowd operator~() const { return {~low, ~high}; }
    void add(int row, bool is_in) { (row < 64 ? low : high) |= uint64_t(is_in) << row % 64; }
    int size() const {
        const auto nibbles = [](uint64_t x) {
            x -= x >> 1 & 0x5555555555555555;
            return (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
        };
        const uint64_t x = nibbles(low) + nibbles(high), half = 0x0f0f0f0f0f0f0f0f;
        return int(((x & half) + (x >> 4 & half)) * 0x0101010101010101 >> 56);
    }
};

struct Value {  // the layout of Entry in common.pxd
    int32_t output;
    float value;
};

// The trees and at most CROWD background rows. Threads share it.
struct Background {
    const Node* nodes;
    const int64_t *node_start, *entry_start;
    const Value* entries;
    const int32_t* players;  // of each matrix column
    bool quadrant;
    int32_t n_players, n_outputs, n_rows;
    std::vector<float> sorted;  // by column
    std::vector<Crowd> lowest;  // by column: the rows with its 0, 1, 2... lowest values
    std::vector<Crowd> right;   // by node

    void learn(const float* rows, int64_t n_columns, int64_t n_nodes) {
        sorted.resize(n_columns * n_rows), lowest.resize(n_columns * (n_rows + 1));
        std::vector<int> order(n_rows);
        for (int64_t c = 0; c < n_columns; c++) {
            const auto value = [=](int row) { return rows[row * n_columns + c]; };
            std::iota(order.begin(), order.end(), 0);
            std::sort(order.begin(), order.end(), [=](int i, int j) { return value(i) < value(j); });
            Crowd* sets = &lowest[c * (n_rows + 1)];
            for (int k = 0; k < n_rows; k++) {
                sorted[c * n_rows + k] = value(order[k]);
                (sets[k + 1] = sets[k]).add(order[k], true);
            }
        }
        right.resize(n_nodes);
        for (int64_t at = 0; at < n_nodes; at++)
            for (int row = 0; row < n_rows; row++)
                right[at].add(row, goes_right(nodes + at, rows + row * n_columns, quadrant));
    }

    // The rows that go right with their own value of one column, and `other` from the node's
    // second column. The side rises or falls with that value, so a search finds them.
    Crowd right_with(int32_t column, float point, float normal, float other, float other_normal) const {
        if (quadrant && other > 0) return ~Crowd();
        const float gain = quadrant ? 1.f : normal, rest = quadrant ? 0.f : other_normal * other;
        const float *first = &sorted[int64_t(column) * n_rows], *at = first;
        const auto is_before = [=](float value) { return (gain * (value - point) + rest > 0) == (gain < 0); };
        for (int n = n_rows; n > 1; n -= n / 2) at += is_before(at[n / 2 - 1]) * (n / 2);
        const Crowd before = lowest[int64_t(column) * (n_rows + 1) + (at - first) + is_before(*at)];
        return gain < 0 ? before : ~before;
    }
};

// Sums by pair and output, for the few pairs that one row meets.
class PairSums {
    std::vector<int32_t> places = std::vector<int32_t>(256, -1);

    int32_t& place(int64_t key) {
        size_t at = uint64_t(key) * 0x9E3779B97F4A7C15 >> 32;
        while (places[at &= places.size() - 1] >= 0 && keys[places[at]] != key) at++;
        return places[at];
    }

   public:
    std::vector<int64_t> keys;
    std::vector<double> values;

    void clear() { std::fill(places.begin(), places.end(), -1), keys.clear(), values.clear(); }
    double* at(int64_t key, int64_t width) {
        int32_t found = place(key);
        if (found < 0) {
            found = place(key) = int32_t(keys.size());
            keys.push_back(key), values.resize(values.size() + width);
            if (2 * keys.size() > places.size()) {
                places.assign(4 * places.size(), -1);
                for (size_t k = 0; k < keys.size(); k++) place(keys[k]) = int32_t(k);
            }
        }
        return &values[found * width];
    }
};

// One thread's walk.
class Sharer {
    enum Origin : int8_t { OPEN, ROW, BACK };
    struct Sides {  // who goes right, by the origins of the node's columns a and b
        Crowd row_row, row_back, back_row;
        int64_t visit = -1;
    };
    const Background* back;
    const Node* nodes;
    const Crowd* right;
    const int64_t* leaves;
    const float* row;
    double* out;
    int64_t visit = 0;
    std::vector<Sides> sides;
    std::vector<Origin> origins;
    std::vector<int32_t> own, borrowed;  // the players from the row, and from the background
    int p = 0, q = 0, n_weights = 0;
    std::vector<double> weights;

    // i! j! / (i + j + 1)!
    double weight(int i, int j) const { return i < 0 || j < 0 ? 0 : weights[i * n_weights + j]; }

    void share(int64_t leaf, int n_rows) {
        const double gain = n_rows * weight(p - 1, q), loss = n_rows * weight(p, q - 1);
        const int64_t width = back->n_outputs;
        const Value *first = back->entries + leaves[leaf], *last = back->entries + leaves[leaf + 1];
        for (const Value* entry = first; entry < last; entry++) {
            double* column = out + entry->output;
            const double more = gain * entry->value, less = loss * entry->value;
            for (int i = 0; i < p; i++) column[own[i] * width] += more;
            for (int i = 0; i < q; i++) column[borrowed[i] * width] -= less;
        }
        if (!with_pairs) return;
        const double parts[] = {weight(p - 2, q), -weight(p - 1, q - 1), weight(p, q - 2)};
        for (int i = 1; i < p + q; i++)
            for (int j = 0; j < i; j++) {
                const int64_t a = i < p ? own[i] : borrowed[i - p], b = j < p ? own[j] : borrowed[j - p];
                double* sums = pairs.at(std::min(a, b) * back->n_players + std::max(a, b), width);
                const double part = n_rows * parts[(i >= p) + (j >= p)];
                for (const Value* entry = first; entry < last; entry++) sums[entry->output] += part * entry->value;
            }
    }

    template <class FromRow, class FromBack>
    void branch(int32_t player, FromRow from_row, FromBack from_back) {
        origins[player] = ROW, own[p++] = player;
        from_row();
        origins[player] = BACK, p--, borrowed[q++] = player;
        from_back();
        origins[player] = OPEN, q--;
    }

    void pass(const Node& node, Crowd crowd, Crowd to_right) {
        if (const Crowd some = crowd & ~to_right) descend(node.left, some);
        if (const Crowd some = crowd & to_right) descend(node.right, some);
    }

    // The side depends on this one player alone.
    void settle(const Node& node, int32_t player, Crowd crowd, Crowd if_row, Crowd if_back) {
        if (origins[player] != OPEN) return pass(node, crowd, origins[player] == ROW ? if_row : if_back);
        pass(node, crowd & ~(if_row ^ if_back), if_row);
        if (const Crowd some = crowd & (if_row ^ if_back))
            branch(player, [&] { pass(node, some, if_row); }, [&] { pass(node, some, if_back); });
    }

    void descend(int32_t at, Crowd crowd) {
        if (at < 0) return share(~at, crowd.size());
        const Node& node = nodes[at];
        Sides& to = sides[at];
        if (to.visit != visit) {
            const float a = row[node.a] - node.point_a, b = row[node.b] - node.point_b;
            to = {goes_right(&node, row, back->quadrant) ? ~Crowd() : Crowd(),
                  back->right_with(node.b, node.point_b, node.normal_b, a, node.normal_a),
                  back->right_with(node.a, node.point_a, node.normal_a, b, node.normal_b), visit};
        }
        const int32_t a = back->players[node.a], b = back->players[node.b];
        if (a == b) return settle(node, a, crowd, to.row_row, right[at]);
        const auto from_row = [&](Crowd some) { settle(node, b, some, to.row_row, to.row_back); };
        const auto from_back = [&](Crowd some) { settle(node, b, some, to.back_row, right[at]); };
        if (origins[a] != OPEN) return origins[a] == ROW ? from_row(crowd) : from_back(crowd);
        if (origins[b] == ROW) return settle(node, a, crowd, to.row_row, to.back_row);
        if (origins[b] == BACK) return settle(node, a, crowd, to.row_back, right[at]);
        const Crowd sways = crowd & ((to.row_row ^ to.back_row) | (to.row_back ^ right[at]));
        from_row(crowd & ~sways);
        if (sways) branch(a, [&] { from_row(sways); }, [&] { from_back(sways); });
    }

   public:
    bool with_pairs = false;
    PairSums pairs;

    // No walk has more than `most_players` on its way.
    void prepare(const Background* background, int most_players) {
        back = background, n_weights = most_players + 1;
        origins.assign(back->n_players, OPEN), own.resize(n_weights), borrowed.resize(n_weights);
        weights.resize(size_t(n_weights) * n_weights);
        for (int i = 0; i < n_weights; i++)
            for (int j = 0; j < n_weights; j++)
                weights[i * n_weights + j] = j ? weight(i, j - 1) * j / (i + j + 1) : 1.0 / (i + 1);
    }

    // Add one tree's part for one row to `values`, which is (players, outputs), and to `pairs`.
    void add_tree(int64_t tree, const float* values_of_row, double* values) {
        const int64_t start = back->node_start[tree], n_nodes = back->node_start[tree + 1] - start;
        nodes = back->nodes + start, right = back->right.data() + start;
        leaves = back->entry_start + start + tree;
        row = values_of_row, out = values, visit++;
        if (sides.size() < size_t(n_nodes)) sides.resize(n_nodes);
        if (n_nodes) descend(0, back->lowest[back->n_rows]);
    }
};

}  // namespace crf
