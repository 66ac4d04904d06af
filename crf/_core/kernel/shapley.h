// Exact interventional Shapley values of trees that split on two columns.
//
// player  one of the user's columns, with all of its views
// fork    a point where a player's origin is still open and changes the side
// prong   one way on from a fork: 2 * fork if the player comes from the row, plus 1 if not
//
// A row and a background row walk down together, and fork as they go. Each leaf that they reach
// shares its value out among the players on its way. The walks advance a level at a time and no
// step branches on the data, which is several times faster than a recursion.
#pragma once
#include <algorithm>
#include <cstdint>
#include <vector>

#include "walk.h"

namespace crf {

struct Value {  // the layout of Entry in common.pxd
    int32_t output;
    float value;
};

// The trees and the background rows. Threads share it.
struct Game {
    const Node* nodes;
    const int64_t *node_start, *entry_start;
    const Value* entries;
    const int32_t* players;  // of each matrix column
    const float* background;
    int64_t n_trees, n_rows, n_columns;
    int32_t n_players, first_output, n_outputs;  // leaves add to no output before the first
    bool quadrant;

    // A player's seat is its place among the players on the way from the root.
    struct Seats {
        int32_t player[2], seat[2];
    };
    std::vector<Seats> seats;  // by node
    int32_t n_seats = 0;

    void seat_players() {
        seats.resize(node_start[n_trees]);
        std::vector<int32_t> seat_of(n_players, -1);
        for (int64_t tree = 0; tree < n_trees; tree++)
            if (node_start[tree + 1] > node_start[tree])
                seat_below(node_start[tree], 0, 0, seat_of);
    }

   private:
    void seat_below(int64_t root, int32_t at, int32_t taken, std::vector<int32_t>& seat_of) {
        if (at < 0) return;
        const Node& node = nodes[root + at];
        const int32_t a = players[node.a], b = players[node.b], before = taken;
        for (const int32_t player : {a, b})
            if (seat_of[player] < 0) seat_of[player] = taken++;
        seats[root + at] = {{a, b}, {seat_of[a], seat_of[b]}};
        n_seats = std::max(n_seats, taken);
        seat_below(root, node.left, taken, seat_of), seat_below(root, node.right, taken, seat_of);
        for (const int32_t player : {a, b})
            if (seat_of[player] >= before) seat_of[player] = -1;
    }
};

// What a walk does at a node, for each case of: the sides under the four choices of origin (4
// bits), the origins of the two players (2 bits each), and whether they are one player.
struct Moves {
    enum { OPEN, ROW, BACK };
    enum { LEFT, RIGHT, AGAIN };
    struct Move {
        uint8_t forks, player, to[2];
    } of[512] = {};

    Moves() {
        for (int key = 0; key < 512; key++) {
            const int a = key >> 4 & 3, b = key >> 6 & 3, same = key >> 8;
            // The side, if it is the same whichever way the open players go.
            const auto side = [=](int a, int b) {
                int seen = 0;
                for (int i : {ROW, BACK})
                    for (int j : {ROW, BACK})
                        if ((!a || a == i) && (!b || b == j) && (!same || i == j))
                            seen |= 1 << (key >> (2 * (i == BACK) + (j == BACK)) & 1);
                return uint8_t(seen == 3 ? AGAIN : seen >> 1);
            };
            const bool by_b =
                a || (!b && !same && side(OPEN, ROW) != AGAIN && side(OPEN, BACK) != AGAIN);
            if (side(a, b) != AGAIN) of[key] = {0, 0, {side(a, b), LEFT}};
            else if (by_b) of[key] = {1, 1, {side(a, ROW), side(a, BACK)}};
            else of[key] = {1, 0, {side(ROW, b), side(BACK, b)}};
        }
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

// One thread's walks.
class Sharer {
    static constexpr int TOGETHER = 25;     // background rows; their walks stay in the cache
    static constexpr int FEW_OUTPUTS = 16;  // with more, a leaf's own entries are the shorter list

    template <int WORDS>
    struct Walk {
        uint64_t origins[WORDS];   // two bits for each seat
        int32_t at, prong, count;  // `count` is p * n_counts + q, for p players from the row
        int32_t other;             // the background row
    };
    struct End {
        int32_t leaf, prong, count;
    };
    struct Fork {
        int32_t prong, player;
    };
    template <class T>
    static T* room(std::vector<T>& list, size_t size) {
        if (list.size() < size) list.resize(2 * size);
        return list.data();
    }

    const Game* game;
    const Moves moves;
    int n_counts;
    size_t n_ends, n_forks;
    std::vector<double> weights, totals;
    std::vector<uint64_t> levels[2];
    std::vector<End> ends;
    std::vector<Fork> forks, way;

    // p! q! / (p + q + 1)!, for a count less `fewer_p` and `fewer_q`. It is 0 below none.
    double weight(int count, int fewer_p, int fewer_q) const {
        return weights[count + (2 - fewer_p) * n_counts + 2 - fewer_q];
    }

    template <int WORDS>
    void walk(int64_t root, const float* row, int32_t first, int32_t last) {
        using Walker = Walk<WORDS>;
        const auto level = [&](int side, size_t size) {
            return reinterpret_cast<Walker*>(room(levels[side], size * sizeof(Walker) / 8));
        };
        const Node* nodes = game->nodes + root;
        const Game::Seats* seats = game->seats.data() + root;
        const float* background = game->background;
        const int64_t stride = game->n_columns;
        const bool quadrant = game->quadrant;
        const int32_t counts = n_counts;
        size_t n = 0, e = 0, f = 1;
        for (Walker* start = level(0, TOGETHER); first < last; first++)
            start[n++] = {{}, 0, 0, 0, first};
        for (int side = 0; n; side ^= 1) {
            const Walker *from = level(side, n), *stop = from + n;
            Walker* to = level(side ^ 1, 2 * n + 1);
            End* end = room(ends, e + 2 * n + 1);
            Fork* fork = room(forks, f + n + 1);
            for (n = 0; from < stop; from++) {
                const Walker here = *from;
                const Node& node = nodes[here.at];
                const Game::Seats& seat = seats[here.at];
                const float* other = background + here.other * stride;
                float a = row[node.a] - node.point_a, other_a = other[node.a] - node.point_a;
                float b = row[node.b] - node.point_b, other_b = other[node.b] - node.point_b;
                int key;
                if (quadrant) {
                    key = (a > 0) * 3 | (other_a > 0) * 12 | (b > 0) * 5 | (other_b > 0) * 10;
                } else {
                    a *= node.normal_a, other_a *= node.normal_a, b *= node.normal_b,
                        other_b *= node.normal_b;
                    key = (a + b > 0) | (a + other_b > 0) << 1 | (other_a + b > 0) << 2 |
                          (other_a + other_b > 0) << 3;
                }
                const auto word = [](uint32_t at) { return WORDS > 1 ? at / 32 : 0; };
                const auto origin = [&](uint32_t at) {
                    return int(here.origins[word(at)] >> at % 32 * 2 & 3);
                };
                key |= origin(seat.seat[0]) << 4 | origin(seat.seat[1]) << 6 |
                       (seat.seat[0] == seat.seat[1]) << 8;
                const Moves::Move move = moves.of[key];
                const int32_t links[] = {node.left, node.right, here.at};
                const uint32_t chosen = seat.seat[move.player];
                const int32_t does = move.forks, prong = 2 * int32_t(f);
                fork[f] = {here.prong, seat.player[move.player]};
                f += does;

                // Both ways are written to both lists, and the counts keep those that are real.
                Walker next = here;
                next.origins[word(chosen)] |= uint64_t(does * Moves::ROW) << chosen % 32 * 2;
                next.at = links[move.to[0]], next.count += does * counts;
                next.prong += does * (prong - here.prong);
                to[n] = next, end[e] = {~next.at, next.prong, next.count};
                n += next.at >= 0, e += next.at < 0;
                next = here;
                next.origins[word(chosen)] |= uint64_t(Moves::BACK) << chosen % 32 * 2;
                next.at = links[move.to[1]], next.count += 1, next.prong = prong + 1;
                to[n] = next, end[e] = {~next.at, next.prong, next.count};
                n += does & (next.at >= 0), e += does & (next.at < 0);
            }
        }
        n_ends = e, n_forks = f;
    }

    // Each prong sums what the leaves beyond it give a player from the row, and one from the other.
    template <int WIDTH>
    void share_by_prongs(const int64_t* leaves, double* out) {
        const int64_t width = WIDTH ? WIDTH : game->n_outputs;
        totals.assign(4 * n_forks * width, 0.0);
        double* sums = totals.data();
        for (const End *end = ends.data(), *stop = end + n_ends; end < stop; end++) {
            const double gain = weight(end->count, 1, 0), loss = weight(end->count, 0, 1);
            const Value* entry = game->entries + leaves[end->leaf];
            for (int64_t k = WIDTH == 1 ? 1 : leaves[end->leaf + 1] - leaves[end->leaf]; k--;
                 entry++) {
                double* own = sums + 2 * (end->prong * width +
                                          (WIDTH == 1 ? 0 : entry->output - game->first_output));
                own[0] += gain * entry->value, own[1] += loss * entry->value;
            }
        }
        for (size_t f = n_forks - 1; f > 0; f--) {
            const double *from_row = sums + 4 * f * width, *from_other = from_row + 2 * width;
            double *above = sums + 2 * forks[f].prong * width, *own = out + forks[f].player * width;
            for (int64_t k = 0; k < width; k++) own[k] += from_row[2 * k] - from_other[2 * k + 1];
            for (int64_t k = 0; k < 2 * width; k++) above[k] += from_row[k] + from_other[k];
        }
    }

    void share_by_leaves(const int64_t* leaves, double* out) {
        const int64_t width = game->n_outputs;
        for (const End *end = ends.data(), *stop = end + n_ends; end < stop; end++) {
            const Value *first = game->entries + leaves[end->leaf],
                        *last = game->entries + leaves[end->leaf + 1];
            const auto add = [&](double* sums, double part) {
                for (const Value* entry = first; entry < last; entry++)
                    sums[entry->output - game->first_output] += part * entry->value;
            };
            const int count = end->count;
            const double own[] = {weight(count, 1, 0), -weight(count, 0, 1)};
            const double joint[] = {weight(count, 2, 0), -weight(count, 1, 1), weight(count, 0, 2)};
            way.clear();
            for (int32_t prong = end->prong; prong; prong = forks[prong / 2].prong) {
                const int64_t player = forks[prong / 2].player;
                add(out + player * width, own[prong % 2]);
                if (!with_pairs) continue;
                for (const Fork& earlier : way) {
                    const int64_t other = earlier.player;
                    const int64_t key =
                        std::min(player, other) * game->n_players + std::max(player, other);
                    add(pairs.at(key, width), joint[prong % 2 + earlier.prong % 2]);
                }
                way.push_back({prong, int32_t(player)});
            }
        }
    }

   public:
    static constexpr int MOST_SEATS = 1024;
    bool with_pairs = false;
    PairSums pairs;

    void prepare(const Game* played) {
        game = played, n_counts = game->n_seats + 3;
        weights.assign(size_t(n_counts) * n_counts, 0.0);
        for (int p = 0; p <= game->n_seats; p++) {
            double* line = &weights[(p + 2) * n_counts + 2];
            for (int q = 0; q <= game->n_seats; q++)
                line[q] = q ? line[q - 1] * q / (p + q + 1) : 1.0 / (p + 1);
        }
    }

    // Add one tree's part for one row to `out`, which is (players, outputs), and to `pairs`.
    // Gives the number of leaves that were reached.
    int64_t add_tree(int64_t tree, const float* row, double* out) {
        const int64_t root = game->node_start[tree], *leaves = game->entry_start + root + tree;
        const int64_t n_nodes = game->node_start[tree + 1] - root;
        const bool single = game->n_outputs == 1 && leaves[n_nodes + 1] - leaves[0] == n_nodes + 1;
        int64_t reached = 0;
        for (int32_t first = 0; n_nodes && first < game->n_rows; first += TOGETHER) {
            const int32_t last = int32_t(std::min<int64_t>(first + TOGETHER, game->n_rows));
            if (game->n_seats <= 32) walk<1>(root, row, first, last);
            else if (game->n_seats <= 64) walk<2>(root, row, first, last);
            else walk<MOST_SEATS / 32>(root, row, first, last);
            if (with_pairs || game->n_outputs > FEW_OUTPUTS) share_by_leaves(leaves, out);
            else if (single) share_by_prongs<1>(leaves, out);
            else share_by_prongs<0>(leaves, out);
            reached += n_ends;
        }
        return reached;
    }
};

}  // namespace crf
