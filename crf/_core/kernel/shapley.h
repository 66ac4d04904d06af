// Exact interventional Shapley values of trees that split on two columns, over a type `V` of 8
// floats.
//
// player  one of the user's columns, with all of its encoded features
// origin  whether a player takes its value from the row or from the background, or is still open
// seat    a player's place among the players on the way from the root
// walker  the row and one background row, with the origins that have brought them this far
//
// A walker forks where an open origin changes its side. Each leaf that it reaches shares its value
// out among the players that it has settled. A node handles its whole list of walkers in one loop
// that never branches on the data, which is many times faster than following each in turn.
//
// That needs room in each walker for every player on the way, and a call for each level. Far down a
// tree there is room for neither, so there the walkers are followed in turn after all.

enum Origin { OPEN, ROW, BACK };
constexpr int TOGETHER = 128;  // background rows

// The first word holds the background row and, from bit 8, p * n_counts + q for p players from the
// row and q from the background. The others hold two bits for each seat.
struct Walker {
    static constexpr int WORDS = 1 + SEATS / 16, MOST = LIST_WORDS / WORDS;
    uint32_t words[WORDS];

    uint32_t other() const { return words[0] & 255; }
    uint32_t count() const { return words[0] >> 8; }
    uint32_t origin(uint32_t seat) const { return words[1 + seat / 16] >> seat % 16 * 2 & 3; }
    Walker operator+(const Walker& step) const {
        Walker sum;
        for (int k = 0; k < WORDS; k += 4) add_four(words + k, step.words + k, sum.words + k);
        return sum;
    }
};

// What a walker settles to go to each side, as 3 * a's origin + b's. A side has two ways at most.
struct Move {
    uint8_t ways[2][2], n_ways[2], unused[2];
};

struct Tables {
    // By the sides under the four choices of origin (4 bits), the origins so far (2 bits each),
    // and whether the node's two columns are one player.
    Move moves[512] = {};
    // By the origins of four seats: 1 for each from the row, then -1 for each from the background.
    alignas(32) float signs[256][LANES] = {};

    constexpr Tables() {
        for (int key = 0; key < 512; key++) settle(key, OPEN, OPEN);
        for (int four = 0; four < 256; four++)
            for (int k = 0; k < 4; k++) {
                signs[four][k] = float(four >> 2 * k & ROW);
                signs[four][4 + k] = -float(four >> 2 * k >> 1 & 1);
            }
    }

    // Which sides can still be reached, as two bits.
    static constexpr int reach(int key, int a, int b) {
        int sides = 0;
        for (int i = ROW; i <= BACK; i++)
            for (int j = ROW; j <= BACK; j++)
                if ((!a || a == i) && (!b || b == j) && (key < 256 || i == j))
                    sides |= 1 << (key >> (2 * (i == BACK) + (j == BACK)) & 1);
        return sides;
    }

    // List the fewest choices of origins that decide the side, for the case that `key` codes.
    constexpr void settle(int key, int new_a, int new_b) {
        const int a = (key >> 4 & 3) | new_a, b = (key >> 6 & 3) | new_b, sides = reach(key, a, b);
        Move& move = moves[key];
        if (sides < 3) {
            if (sides) move.ways[sides / 2][move.n_ways[sides / 2]++] = uint8_t(3 * new_a + new_b);
            return;
        }
        const bool by_b = a || (key < 256 && reach(key, a, ROW) < 3 && reach(key, a, BACK) < 3);
        for (int origin = ROW; origin <= BACK; origin++)
            settle(key, by_b ? new_a : origin, by_b ? origin : new_b);
    }
};
constexpr Tables TABLES;

// One column's part of a row's distance from the split.
template <bool QUADRANT>
float push(float value, float point, float normal) {
    return QUADRANT ? float(value - point > 0) : (value - point) * normal;
}

// The side under each choice of origins, given the row's pushes and a background row's.
inline int four_sides(float a, float b, float other_a, float other_b) {
    return (a > -b) | (other_b > -a) << 1 | (other_a > -b) << 2 | (other_a + other_b > 0) << 3;
}

// Takes one walker from a node to all of its leaves, with no recursion. A player is paid once, on
// the way back, for all the leaves that were reached while it was settled. So a node costs the same
// at any depth.
template <bool QUADRANT>
class Follower {
    const Game& game;
    const Play& play;
    const Node* const nodes;
    const int64_t* const leaves;
    uint8_t* const origins = play.trail->origins.data();
    Trail::Settled* const settled = play.trail->settled.data();
    const int n_kinds = Trail::FOR_PLAYERS + (play.pairs ? Trail::FOR_PAIRS : 0);
    int32_t n_settled = 0;

    // The running sum, for each output, of one kind at a place on the trail.
    double* sums(int64_t place, int kind) const {
        return play.trail->sums.data() + (place * n_kinds + kind) * game.n_outputs;
    }

    // Add the leaf's values, times their Shapley weights, to the sums of the last settled player.
    void add_leaf(int32_t leaf) {
        const double p = settled[n_settled].p, q = settled[n_settled].q;
        // The weight with one player fewer follows from the weight itself, and so on for two.
        const double scaled = settled[n_settled].weight * (p + q + 1);
        const double gain = p ? scaled / p : 0, loss = q ? scaled / q : 0;
        double shares[Trail::FOR_PLAYERS + Trail::FOR_PAIRS] = {gain, -loss};
        if (play.pairs) {
            shares[2] = p > 1 ? gain * (p + q) / (p - 1) : 0;
            shares[3] = q ? -gain * (p + q) / q : 0;
            shares[4] = q > 1 ? loss * (p + q) / (q - 1) : 0;
        }
        for (int kind = 0; kind < n_kinds; kind++) {
            double* own = sums(n_settled, kind);
            for (int64_t at = leaves[leaf]; at < leaves[leaf + 1]; at++) {
                const Value& entry = game.entries[at];
                own[entry.output - game.first_output] += shares[kind] * entry.value;
            }
        }
    }

    void add(const double* from, double* to) const {
        for (int32_t output = 0; output < game.n_outputs; output++) to[output] += from[output];
    }

    // Pay and reopen all but the first `n_kept` players.
    void go_back(int32_t n_kept) {
        for (; n_settled > n_kept; n_settled--) {
            const int32_t player = settled[n_settled].player, is_back = origins[player] == BACK;
            add(sums(n_settled, is_back), play.values + int64_t(player) * game.n_outputs);
            for (int32_t earlier = 1; play.pairs && earlier < n_settled; earlier++) {
                const int32_t partner = settled[earlier].player;
                const int kind = Trail::FOR_PLAYERS + is_back + (origins[partner] == BACK);
                add(sums(n_settled, kind), play.pair_at(play.pairs, partner, player));
            }
            double *own = sums(n_settled, 0), *before = sums(n_settled - 1, 0);
            for (int k = 0; k < n_kinds * game.n_outputs; k++) before[k] += own[k], own[k] = 0;
            origins[player] = OPEN;
        }
    }

   public:
    Follower(const Game& played, const Play& by, const Node* tree, const int64_t* starts)
        : game(played), play(by), nodes(tree), leaves(starts) {}

    // Take a player's value from the row or the background, and update the Shapley weight.
    void settle(int32_t player, int origin) {
        if (origin == OPEN) return;
        const Trail::Settled last = settled[n_settled];
        const int32_t p = last.p + (origin == ROW), q = last.q + (origin == BACK);
        const double factor = double(origin == ROW ? p : q) / (p + q + 1);
        settled[++n_settled] = {player, p, q, last.weight * factor};
        origins[player] = uint8_t(origin);
    }

    // `other` is the background row's first value. Gives the number of steps.
    int64_t run(int32_t at, const float* other) {
        Trail& trail = *play.trail;
        Trail::Fork* const forks = trail.forks.data();
        for (int64_t n_steps = 1, n_forks = 0;; n_steps++) {
            if (n_steps % STEPS_PER_POLL == 0 && (trail.stopped = trail.poll(trail.cancelled)))
                return go_back(0), n_steps;
            if (at < 0) {
                add_leaf(~at);
                if (!n_forks) return go_back(0), n_steps;
            } else {
                const Node& node = nodes[at];
                const int key = four_sides(
                    push<QUADRANT>(play.row[node.a], node.point_a, node.normal_a),
                    push<QUADRANT>(play.row[node.b], node.point_b, node.normal_b),
                    push<QUADRANT>(other[node.a * game.stride], node.point_a, node.normal_a),
                    push<QUADRANT>(other[node.b * game.stride], node.point_b, node.normal_b));
                // At most nodes of a sparse table, all four choices go the same way.
                if (key == 0 || key == 15) {
                    at = key ? node.right : node.left;
                    continue;
                }
                const int32_t a = game.players[node.a], b = game.players[node.b];
                const Move& move =
                    TABLES.moves[key | origins[a] << 4 | origins[b] << 6 | (a == b) << 8];
                for (uint8_t side = 0; side < 2; side++)
                    for (int k = 0; k < move.n_ways[side]; k++)
                        forks[n_forks++] = {at, n_settled, side, move.ways[side][k]};
            }
            const Trail::Fork fork = forks[--n_forks];
            const Node& node = nodes[fork.node];
            go_back(fork.n_settled);
            settle(game.players[node.a], fork.way / 3), settle(game.players[node.b], fork.way % 3);
            at = fork.side ? node.right : node.left;
        }
    }
};

template <bool QUADRANT>
class Sharer {
    const Game game;
    const Play play;
    const Node* nodes;
    const int64_t* leaves;
    const float* background = nullptr;
    int n_others = 0;
    int64_t n_steps = 0;
    int32_t seated[SEATS], sides[TOGETHER];

    // Set `sides` for the background rows that the list holds, or for all where that is quicker.
    void find_sides(const Node node, const Walker* list, int n) {
        const float a = push<QUADRANT>(play.row[node.a], node.point_a, node.normal_a);
        const float b = push<QUADRANT>(play.row[node.b], node.point_b, node.normal_b);
        const float *as = background + node.a * game.stride,
                    *bs = background + node.b * game.stride;
        const auto find = [&](int other) {
            const float other_a = push<QUADRANT>(as[other], node.point_a, node.normal_a);
            const float other_b = push<QUADRANT>(bs[other], node.point_b, node.normal_b);
            sides[other] = four_sides(a, b, other_a, other_b);
        };
        const int padded = (n_others + LANES - 1) / LANES * LANES;
        if (n * LANES < padded)
            for (int i = 0; i < n; i++) find(list[i].other());
        else
            for (int other = 0; other < padded; other++) find(other);
    }

    // For each seat, the sum over the walkers of `weigh(walker)`: its lower half if the seat is
    // from the row, and minus its upper half if from the background.
    template <class Weigh>
    static void sum_by_seat(const Walker* list, int n, int n_seats, float* sums, Weigh weigh) {
        for (int first = 0; first < n_seats; first += 16) {
            V parts[] = {V(0.f), V(0.f), V(0.f), V(0.f)};
            for (int i = 0; i < n; i++) {
                const V weights = weigh(list[i]);
                const uint32_t word = list[i].words[1 + first / 16];
                for (int k = 0; k < 4; k++)
                    parts[k] += weights * load(TABLES.signs[word >> 8 * k & 255]);
            }
            float lanes[4][LANES];
            for (int k = 0; k < 4; k++) {
                parts[k].store(lanes[k]);
                for (int j = 0; j < 4; j++) sums[first + 4 * k + j] = lanes[k][j] + lanes[k][4 + j];
            }
        }
    }

    // Pay the seated players their shares of a leaf, for the `n` walkers that reached it.
    void share(int32_t leaf, int n_seats, const Walker* list, int n) {
        const Value *first = game.entries + leaves[leaf], *last = game.entries + leaves[leaf + 1];
        // The weights of a count less some players from the row, and some from the background.
        const auto less = [&](int p, int q) {
            return game.weights + (2 - p) * game.n_counts + 2 - q;
        };
        const float *gain = less(1, 0), *loss = less(0, 1);
        float sums[SEATS];
        sum_by_seat(list, n, n_seats, sums, [=](const Walker& walker) {
            return halves(gain[walker.count()], loss[walker.count()]);
        });
        for (const Value* entry = first; entry < last; entry++) {
            double* own = play.values + (entry->output - game.first_output);
            const double value = entry->value;
            for (int seat = 0; seat < n_seats; seat++)
                own[int64_t(seated[seat]) * game.n_outputs] += sums[seat] * value;
        }

        const float* joint[] = {less(2, 0), less(2, 0), less(1, 1), less(0, 2)};
        for (int seat = 1; play.pairs && seat < n_seats; seat++) {
            uint32_t settled = 0;
            for (int i = 0; i < n; i++) settled |= list[i].origin(seat);
            if (!settled) continue;
            sum_by_seat(list, n, seat, sums, [&](const Walker& walker) {
                static const float SIGN[] = {0, 1, -1};
                const uint32_t origin = walker.origin(seat), count = walker.count();
                return V(SIGN[origin]) * halves(joint[origin][count], joint[origin + 1][count]);
            });
            for (int earlier = 0; earlier < seat; earlier++) {
                if (sums[earlier] == 0) continue;
                double* own = play.pair_at(play.pairs, seated[earlier], seated[seat]);
                for (const Value* entry = first; entry < last; entry++)
                    own[entry->output - game.first_output] += double(sums[earlier]) * entry->value;
            }
        }
    }

    // Seat the node's two players, and send each walker to every side that it can reach.
    void split(const Node& node, int level, int n_seats, const Walker* list, int n, Walker* room) {
        const int before = n_seats;
        uint32_t seats[2];
        Walker origins[2][3] = {}, steps[9];
        for (int k = 0; k < 2; k++) {
            const int32_t player = game.players[k ? node.b : node.a], seat = play.seat_of[player];
            seats[k] = play.seat_of[player] = seat < 0 ? n_seats : seat;
            seated[seats[k]] = player, n_seats += seat < 0;
            for (uint32_t origin = ROW; origin <= BACK; origin++) {
                origins[k][origin].words[0] = (origin == ROW ? game.n_counts : 1) << 8;
                origins[k][origin].words[1 + seats[k] / 16] = origin << seats[k] % 16 * 2;
            }
        }
        find_sides(node, list, n);
        for (int k = 0; k < 9; k++) steps[k] = origins[0][k / 3] + origins[1][k % 3];

        const Move* moves = TABLES.moves + 256 * (seats[0] == seats[1]);
        Walker *const rights = room, *const lefts = room + 2 * n;
        Walker *left = lefts, *right = rights;
        for (int i = 0; i < n; i++) {
            const Walker& from = list[i];
            const Move& move = moves[sides[from.other()] | from.origin(seats[0]) << 4 |
                                     from.origin(seats[1]) << 6];
            // All four ways are written, and the counts keep those that are real.
            const Walker here = from;
            left[0] = here + steps[move.ways[0][0]], left[1] = here + steps[move.ways[0][1]];
            right[0] = here + steps[move.ways[1][0]], right[1] = here + steps[move.ways[1][1]];
            left += move.n_ways[0], right += move.n_ways[1];
        }
        n_steps += n;
        visit(node.left, level + 1, n_seats, lefts, int(left - lefts), left);
        visit(node.right, level + 1, n_seats, rights, int(right - rights), right);
        for (int seat = before; seat < n_seats; seat++) play.seat_of[seated[seat]] = -1;
    }

    // Take `n` walkers through the subtree at `at`.
    void visit(int32_t at, int level, int n_seats, const Walker* list, int n, Walker* room) {
        if (at >= 0 && (n_seats + 2 > SEATS || level == SEATS)) return follow(at, n_seats, list, n);
        for (; n > 0; list += Walker::MOST, n -= Walker::MOST) {
            const int some = n < Walker::MOST ? n : Walker::MOST;
            if (at < 0)
                share(~at, n_seats, list, some);
            else
                split(nodes[at], level, n_seats, list, some, room);
        }
    }

    // With no seat left, each walker goes on alone.
    void follow(int32_t at, int n_seats, const Walker* list, int n) {
        Follower<QUADRANT> follower(game, play, nodes, leaves);
        for (int i = 0; i < n && !play.trail->stopped; i++) {
            for (int seat = 0; seat < n_seats; seat++)
                follower.settle(seated[seat], list[i].origin(seat));
            n_steps += follower.run(at, background + list[i].other());
        }
    }

   public:
    Sharer(const Game* played, const Play* by, int64_t tree)
        : game(*played),
          play(*by),
          nodes(game.nodes + game.node_start[tree]),
          leaves(game.entry_start + game.node_start[tree] + tree) {}

    // Share one tree's output against all background rows. Gives the number of steps.
    int64_t run() {
        auto* list = reinterpret_cast<Walker*>(play.lists);
        for (int64_t first = 0; first < game.n_rows; first += TOGETHER) {
            background = game.background + first;
            n_others = int(game.n_rows - first < TOGETHER ? game.n_rows - first : TOGETHER);
            for (int i = 0; i < n_others; i++) list[i] = {{uint32_t(i)}};
            visit(0, 0, 0, list, n_others, list + n_others);
        }
        return n_steps;
    }
};

// Add one tree's Shapley values for one row to `play`.
int64_t share(const Game* game, const Play* play, int64_t tree) {
    if (game->node_start[tree] == game->node_start[tree + 1]) return 0;
    return game->quadrant ? Sharer<true>(game, play, tree).run()
                          : Sharer<false>(game, play, tree).run();
}
