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

enum Origin { OPEN, ROW, BACK };
constexpr int TOGETHER = 128;  // background rows

// The first word holds the background row and, from bit 8, p * n_counts + q for p players from the
// row and q from the background. The others hold two bits for each seat.
template <int WORDS>
struct Walker {
    static constexpr int SEATS = 16 * (WORDS - 1), MOST = LIST_WORDS / WORDS;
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
constexpr int NARROW = 4, WIDE = 4 + MOST_SEATS / 16;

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

template <bool QUADRANT>
class Sharer {
    const Game game;
    const Play play;
    const Node* nodes;
    const int64_t* leaves;
    const float* background = nullptr;
    int n_others = 0;
    int64_t n_steps = 0;
    int32_t seated[MOST_SEATS], sides[TOGETHER];

    static float push(float value, float point, float normal) {
        return QUADRANT ? float(value - point > 0) : (value - point) * normal;
    }

    // Set `sides` for the background rows that the list holds, or for all where that is quicker.
    template <int WORDS>
    void find_sides(const Node node, const Walker<WORDS>* list, int n) {
        const float a = push(play.row[node.a], node.point_a, node.normal_a);
        const float b = push(play.row[node.b], node.point_b, node.normal_b);
        const float *as = background + node.a * game.stride,
                    *bs = background + node.b * game.stride;
        const auto find = [&](int other) {
            const float other_a = push(as[other], node.point_a, node.normal_a);
            const float other_b = push(bs[other], node.point_b, node.normal_b);
            sides[other] =
                (a > -b) | (other_b > -a) << 1 | (other_a > -b) << 2 | (other_a + other_b > 0) << 3;
        };
        const int padded = (n_others + LANES - 1) / LANES * LANES;
        if (n * LANES < padded)
            for (int i = 0; i < n; i++) find(list[i].other());
        else
            for (int other = 0; other < padded; other++) find(other);
    }

    // For each seat, the sum over the walkers of `weigh(walker)`: its lower half if the seat is
    // from the row, and minus its upper half if from the background.
    template <int WORDS, class Weigh>
    static void sum_by_seat(const Walker<WORDS>* list, int n, int n_seats, float* sums,
                            Weigh weigh) {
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

    template <int WORDS>
    void share(int32_t leaf, int n_seats, const Walker<WORDS>* list, int n) {
        const Value *first = game.entries + leaves[leaf], *last = game.entries + leaves[leaf + 1];
        // The weights of a count less some players from the row, and some from the background.
        const auto less = [&](int p, int q) {
            return game.weights + (2 - p) * game.n_counts + 2 - q;
        };
        const float *gain = less(1, 0), *loss = less(0, 1);
        float sums[Walker<WORDS>::SEATS];
        sum_by_seat(list, n, n_seats, sums, [=](const Walker<WORDS>& walker) {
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
            sum_by_seat(list, n, seat, sums, [&](const Walker<WORDS>& walker) {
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

    template <int WORDS>
    void split(const Node& node, int n_seats, const Walker<WORDS>* list, int n,
               Walker<WORDS>* room) {
        const int before = n_seats;
        uint32_t seats[2];
        Walker<WORDS> origins[2][3] = {}, steps[9];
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
        Walker<WORDS>*const rights = room, *const lefts = room + 2 * n;
        Walker<WORDS>*left = lefts, *right = rights;
        for (int i = 0; i < n; i++) {
            const Walker<WORDS>& from = list[i];
            const Move& move = moves[sides[from.other()] | from.origin(seats[0]) << 4 |
                                     from.origin(seats[1]) << 6];
            // All four ways are written, and the counts keep those that are real.
            const Walker<WORDS> here = from;
            left[0] = here + steps[move.ways[0][0]], left[1] = here + steps[move.ways[0][1]];
            right[0] = here + steps[move.ways[1][0]], right[1] = here + steps[move.ways[1][1]];
            left += move.n_ways[0], right += move.n_ways[1];
        }
        n_steps += n;
        visit(node.left, n_seats, lefts, int(left - lefts), left);
        visit(node.right, n_seats, rights, int(right - rights), right);
        for (int seat = before; seat < n_seats; seat++) play.seat_of[seated[seat]] = -1;
    }

    template <int WORDS>
    void visit(int32_t at, int n_seats, const Walker<WORDS>* list, int n, Walker<WORDS>* room) {
        const bool crowded = WORDS == NARROW && n_seats + 2 > Walker<NARROW>::SEATS;
        const int most = crowded ? Walker<WIDE>::MOST : Walker<WORDS>::MOST;
        for (; n > 0; list += most, n -= most) {
            const int some = n < most ? n : most;
            if (at < 0) {
                share(~at, n_seats, list, some);
            } else if (crowded) {
                auto* wide = reinterpret_cast<Walker<WIDE>*>(room);
                for (int i = 0; i < some; i++)
                    for (int k = 0; k < WIDE; k++)
                        wide[i].words[k] = k < WORDS ? list[i].words[k] : 0;
                split(nodes[at], n_seats, wide, some, wide + some);
            } else {
                split(nodes[at], n_seats, list, some, room);
            }
        }
    }

   public:
    Sharer(const Game* played, const Play* by, int64_t tree)
        : game(*played),
          play(*by),
          nodes(game.nodes + game.node_start[tree]),
          leaves(game.entry_start + game.node_start[tree] + tree) {}

    int64_t run() {
        auto* list = reinterpret_cast<Walker<NARROW>*>(play.lists);
        for (int64_t first = 0; first < game.n_rows; first += TOGETHER) {
            background = game.background + first;
            n_others = int(game.n_rows - first < TOGETHER ? game.n_rows - first : TOGETHER);
            for (int i = 0; i < n_others; i++) list[i] = {{uint32_t(i)}};
            visit(0, 0, list, n_others, list + n_others);
        }
        return n_steps;
    }
};

int64_t share(const Game* game, const Play* play, int64_t tree) {
    if (game->node_start[tree] == game->node_start[tree + 1]) return 0;
    return game->quadrant ? Sharer<true>(game, play, tree).run()
                          : Sharer<false>(game, play, tree).run();
}
