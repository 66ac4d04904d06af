// Search for the best cut along a few directions, on all of a node's rows.
// It is plain scalar code with a fixed order of sums, so every instruction set gives the same bits.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernel.h"

namespace crf {

// Histograms find the best direction and roughly where to cut it. Sorting the rows of the two
// bins beside that cut then finds the exact place.
//
// It takes a number, or two classes as 0 and 1, whose Gini impurity is twice their squared error.
class Cutter {
    static constexpr int AXES = 4, WAYS = AXES + 1;  // both planes' axes, and a line's normal
    static constexpr int BINS = 32;  // more cost time in each node, and save it in the sort
    static constexpr float REACH = 2.5f;  // of the bins, in standard deviations on each side

    // Of the impurity, which a cut between classes must remove at least. Exact cuts of less plain
    // rules slow a large fit and score no better, since all trees then cut alike.
    static constexpr double LEAST_REMOVED = 0.9;
    // Of what a slope explains, which a cut of a number must reach. Less searches more nodes in vain.
    static constexpr double STEP_SHARE = 0.95;
    // The first of so many parts of the rows mostly shows that no cut will. A smaller one seldom can.
    static constexpr int TURNS = 4;

    // Some rows' weight, and their weighted distance from the node's mean.
    struct Sum {
        double weight, excess;
        void operator+=(const Sum& other) { weight += other.weight, excess += other.excess; }
        // The fall in squared error, if these rows go left; negative if a side would be empty.
        double gain(double whole) const {
            const double least = 1e-9 * whole, right = whole - weight;
            return weight < least || right < least ? -1 : excess * excess * whole / (weight * right);
        }
    };
    struct Cut {
        double gain;
        int way, bin;
    };

    struct Item {
        float at;
        int32_t index;
    };

    Line ways[WAYS];
    float origin[WAYS], per_bin[WAYS];
    float first_bin = 0, last_bin = BINS - 1;  // as constants, they would be compiled to branches
    Sum in_bin[WAYS][BINS], below[WAYS][BINS];  // each bin's rows; and those up to and including it
    std::vector<Item> items;

    // A row's signed distance from a line.
    static float along(const Line& way, const float* row) {
        return way.normal_a * (row[way.a] - way.point_a) + way.normal_b * (row[way.b] - way.point_b);
    }
    static double second_share(const Members& node) { return node.segments[1].weight / node.weight; }
    // One row's weight, and its weighted distance from the node's mean.
    static Sum sum_of(const Members& node, int32_t index) {
        const int32_t row = node.rows[index];
        const double weight = node.unweighted ? 1 : node.weights[row];
        if (node.targets) return {weight, weight * (node.targets[row] - node.mean)};
        return {weight, weight * ((index >= node.segments[1].start) - second_share(node))};
    }
    // The bin of a position along one direction. The outer bins take all that lies beyond.
    int bin(int way, float at) const {
        const float place = (at - origin[way]) * per_bin[way];
        return int(std::min(last_bin, std::max(first_bin, place)));
    }

    // Lay one direction's bins about its centre.
    void aim(int way, const Line& line, float centre, float variance) {
        const float reach = REACH * std::sqrt(std::max(variance, 0.f));
        ways[way] = line, origin[way] = centre - reach;
        per_bin[way] = reach > 0 ? BINS / 2 / reach : 0;
    }

    // Set the five directions: the axes of both planes, and across the line.
    void aim(const Plane* planes, const Line& line) {
        for (int k = 0; k < 2; k++) {
            const Plane& p = planes[k];
            aim(2 * k, {p.a, p.b, 0, 0, 0, 1, 0, 1}, p.point_a, p.var_a);
            aim(2 * k + 1, {p.b, p.a, 0, 0, 0, 1, 0, 1}, p.point_b, p.var_b);
        }
        const Plane& p = planes[line.a != planes[0].a || line.b != planes[0].b];
        const float u = line.normal_a, v = line.normal_b;
        const float centre = u * (p.point_a - line.point_a) + v * (p.point_b - line.point_b);
        aim(AXES, line, centre, u * u * p.var_a + v * v * p.var_b + 2 * u * v * p.cov);
    }

    // Add every TURNS-th row to the bins, from the `turn`-th on.
    void count(const Members& node, int turn) {
        for (int64_t i = node.start + turn; i < node.stop; i += TURNS) {
            const float* row = node.data + node.rows[i] * node.stride;
            int bins[WAYS];
            for (int way = 0; way < AXES; way++) bins[way] = bin(way, row[ways[way].a]);
            bins[AXES] = bin(AXES, along(ways[AXES], row));
            const Sum own = sum_of(node, i);
            for (int way = 0; way < WAYS; way++) in_bin[way][bins[way]] += own;
        }
    }

    // Of the rows that were counted: the best cut, as its way and its last bin on the left.
    Cut best_cut() {
        Cut best{-1, 0, 0};
        for (int way = 0; way < WAYS; way++) {
            below[way][0] = in_bin[way][0];
            for (int k = 1; k < BINS; k++) (below[way][k] = below[way][k - 1]) += in_bin[way][k];
            const Sum all = below[way][BINS - 1];
            const double mean = all.excess / all.weight;
            for (int k = 0; k + 1 < BINS; k++) {
                const Sum left{below[way][k].weight, below[way][k].excess - mean * below[way][k].weight};
                if (const double gain = left.gain(all.weight); gain > best.gain) best = {gain, way, k};
            }
        }
        return best;
    }

    // Whether a cut leaves too much impurity between two classes, in the rows counted so far.
    // More rows can only add to it.
    bool is_hopeless(const Members& node, const Cut& cut) const {
        const Sum all = below[0][BINS - 1];
        const double second = all.excess + all.weight * second_share(node);
        const double left_over = second * (1 - second / all.weight) - std::max(cut.gain, 0.0);
        return left_over > (1 - LEAST_REMOVED) * node.segments[0].weight * second_share(node);
    }

    // Whether a number rises so evenly along the cut's way that a slope fits it better than the cut.
    // Any cut will then do. The two cases lie far apart: on evenly spread rows, a slope explains at
    // most 3/4 of a step, and a cut 3/4 of a slope. On a column of two values they tie.
    bool is_slope(const Cut& cut) const {
        const Sum all = below[cut.way][BINS - 1];
        double total = 0, squares = 0, cross = 0;
        for (int k = 0; k < BINS; k++) {
            const Sum& own = in_bin[cut.way][k];
            total += own.weight * k, squares += own.weight * k * k, cross += own.excess * k;
        }
        cross -= total * all.excess / all.weight, squares -= total * total / all.weight;
        return cross * cross * STEP_SHARE > cut.gain * squares;
    }

    // The best threshold among the rows of bins `first` to `last`.
    float refine(const Members& node, int way, int first, int last) {
        items.resize(node.stop - node.start + 1);
        size_t n = 0;
        for (int32_t i = node.start; i < node.stop; i++) {
            const float at = along(ways[way], node.data + node.rows[i] * node.stride);
            const int k = bin(way, at);
            items[n] = {at, i};
            n += (k >= first) & (k <= last);
        }
        Sum left = first ? below[way][first - 1] : Sum{};
        // Columns of few values are common. Setting the ends aside leaves nothing of them to sort.
        float low = items[0].at, high = low;
        for (size_t j = 0; j < n; j++)
            low = std::min(low, items[j].at), high = std::max(high, items[j].at);
        size_t n_inner = 0;
        for (size_t j = 0; j < n; j++) {
            if (items[j].at == low) left += sum_of(node, items[j].index);
            else if (items[j].at < high) items[n_inner++] = items[j];
        }
        std::sort(items.begin(), items.begin() + n_inner, [](const Item& p, const Item& q) {
            return p.at < q.at || (p.at == q.at && p.index < q.index);
        });
        double best = -2;
        float threshold = low;
        for (size_t j = 0; j <= n_inner; j++) {
            const float next = j < n_inner ? items[j].at : high;
            if (next > low && left.gain(node.weight) > best) {
                best = left.gain(node.weight);
                threshold = (low + next) / 2 < next ? (low + next) / 2 : low;
            }
            if (j < n_inner) left += sum_of(node, items[j].index);
            low = next;
        }
        return threshold;
    }

   public:
    // The purest cut along the planes' axes or the normal of `line`. Negative purity: none.
    Line search(const Members& node, const Plane* planes, const Line& line) {
        aim(planes, line);
        std::fill(&in_bin[0][0], &in_bin[0][0] + WAYS * BINS, Sum{});
        Line found = line;
        found.purity = -1;
        count(node, 0);
        if (node.targets ? is_slope(best_cut()) : is_hopeless(node, best_cut())) return found;
        for (int turn = 1; turn < TURNS; turn++) count(node, turn);
        const Cut best = best_cut();
        if (best.gain < 0 || (!node.targets && is_hopeless(node, best))) return found;

        const int way = best.way, first = best.bin;
        found = ways[way];
        found.purity = 1;
        int last = first + 1;  // the next bin that has rows
        while (last + 1 < BINS && below[way][last].weight == below[way][first].weight) last++;
        const float u = found.normal_a, v = found.normal_b;
        const float shift = refine(node, way, first, last) / (u * u + v * v);
        found.point_a += shift * u, found.point_b += shift * v;
        return found;
    }
};

}  // namespace crf
