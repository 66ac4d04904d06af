// Search for the best cut along a few directions, on all of a node's rows.
// It is plain scalar code with a fixed order of sums, so every instruction set gives the same bits.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernel.h"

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

// Histograms find the best direction and roughly where to cut it. Sorting the rows of the two
// bins beside that cut then finds the exact place.
class Cutter {
    static constexpr int AXES = 4, WAYS = AXES + 1;  // both planes' axes, and a line's normal
    static constexpr int BINS = 32;  // more cost time in each node, and save it in the sort
    static constexpr float REACH = 2.5f;  // of the bins, in standard deviations on each side

    // Of the impurity, which a cut between classes must leave at most. Exact cuts of less plain
    // rules cost the clean suite 0.3 points, since all trees then cut alike.
    static constexpr double MOST_LEFT = 0.1;

    // A class's `amount` is its weight. A number's is the weighted distance from the node's mean.
    struct Sum {
        double weight, amount;
    };
    struct Item {
        float at;
        int32_t index, channel;  // a channel is a class; a number has only one
    };
    // One side's weight, and the sum over channels of their squared amounts.
    struct Sides {
        double left_weight, left_squares, right_squares;
        double purity(double weight) const {
            const double least = 1e-9 * weight, right_weight = weight - left_weight;
            if (left_weight < least || right_weight < least) return -1;
            return left_squares / left_weight + right_squares / right_weight;
        }
    };

    Line ways[WAYS];
    float origin[WAYS], per_bin[WAYS];
    Sides cuts[WAYS][BINS];  // after each bin
    std::vector<Item> items;
    std::vector<double> left, totals;

    static float along(const Line& way, const float* row) {
        return way.normal_a * (row[way.a] - way.point_a) + way.normal_b * (row[way.b] - way.point_b);
    }
    static Sum sum_of(const Members& node, int32_t row) {
        const double weight = node.unweighted ? 1 : node.weights[row];
        return {weight, node.targets ? weight * (node.targets[row] - node.mean) : weight};
    }
    static int n_channels(const Members& node) { return node.targets ? 1 : node.n_segments; }
    static Segment channel(const Members& node, int c) {
        return node.targets ? Segment{node.start, node.stop, 0, 0} : node.segments[c];
    }
    int bin(int way, float at) const {
        const float place = (at - origin[way]) * per_bin[way];
        return int(std::min(BINS - 1.f, std::max(0.f, place)));
    }

    void aim(int way, const Line& line, float centre, float variance) {
        const float reach = REACH * std::sqrt(std::max(variance, 0.f));
        ways[way] = line, origin[way] = centre - reach;
        per_bin[way] = reach > 0 ? BINS / 2 / reach : 0;
    }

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

    void count(const Members& node) {
        std::fill(&cuts[0][0], &cuts[0][0] + WAYS * BINS, Sides{});
        totals.assign(n_channels(node), 0);
        for (int c = 0; c < n_channels(node); c++) {
            Sum sums[WAYS][BINS] = {};
            const Segment rows = channel(node, c);
            for (int32_t i = rows.start; i < rows.stop; i++) {
                const float* row = node.data + node.rows[i] * node.stride;
                const Sum own = sum_of(node, node.rows[i]);
                for (int way = 0; way < WAYS; way++) {
                    const float at = way < AXES ? row[ways[way].a] : along(ways[way], row);
                    Sum& sum = sums[way][bin(way, at)];
                    sum = {sum.weight + own.weight, sum.amount + own.amount};
                }
            }
            for (int k = 0; k < BINS; k++) totals[c] += sums[0][k].amount;
            for (int way = 0; way < WAYS; way++) {
                Sum below = {};
                for (int k = 0; k < BINS; k++) {
                    below.weight += sums[way][k].weight, below.amount += sums[way][k].amount;
                    cuts[way][k].left_weight += below.weight;
                    cuts[way][k].left_squares += below.amount * below.amount;
                    cuts[way][k].right_squares +=
                        (totals[c] - below.amount) * (totals[c] - below.amount);
                }
            }
        }
    }

    // The best threshold among the rows of bins `first` to `last`.
    float refine(const Members& node, int way, int first, int last) {
        items.resize(node.stop - node.start + 1);
        left.assign(totals.size(), 0);
        size_t n = 0;
        Sides sides = {};
        for (int c = 0; c < n_channels(node); c++) {
            const Segment rows = channel(node, c);
            Sum below = {};
            for (int32_t i = rows.start; i < rows.stop; i++) {
                const float at = along(ways[way], node.data + node.rows[i] * node.stride);
                const int k = bin(way, at);
                const Sum own = sum_of(node, node.rows[i]);
                const double is_below = k < first;
                below.weight += is_below * own.weight, below.amount += is_below * own.amount;
                items[n] = {at, i, c};
                n += (k >= first) & (k <= last);
            }
            left[c] = below.amount, sides.left_weight += below.weight;
            sides.left_squares += left[c] * left[c];
            sides.right_squares += (totals[c] - left[c]) * (totals[c] - left[c]);
        }
        // Columns of few values are common. Setting the ends aside leaves nothing of them to sort.
        float low = items[0].at, high = low;
        for (size_t j = 0; j < n; j++)
            low = std::min(low, items[j].at), high = std::max(high, items[j].at);
        const auto move_left = [&](const Item& item) {
            const Sum own = sum_of(node, node.rows[item.index]);
            double& before = left[item.channel];
            sides.left_weight += own.weight;
            sides.left_squares += own.amount * (own.amount + 2 * before);
            sides.right_squares += own.amount * (own.amount - 2 * (totals[item.channel] - before));
            before += own.amount;
        };
        size_t n_inner = 0;
        for (size_t j = 0; j < n; j++) {
            if (items[j].at == low) move_left(items[j]);
            else if (items[j].at < high) items[n_inner++] = items[j];
        }
        std::sort(items.begin(), items.begin() + n_inner, [](const Item& p, const Item& q) {
            return p.at < q.at || (p.at == q.at && p.index < q.index);
        });
        double best = -2;
        float threshold = low;
        for (size_t j = 0; j <= n_inner; j++) {
            const float next = j < n_inner ? items[j].at : high;
            if (next > low && sides.purity(node.weight) > best) {
                best = sides.purity(node.weight);
                threshold = (low + next) / 2 < next ? (low + next) / 2 : low;
            }
            if (j < n_inner) move_left(items[j]);
            low = next;
        }
        return threshold;
    }

   public:
    // The purest cut along the planes' axes or the normal of `line`. Negative purity: none.
    Line search(const Members& node, const Plane* planes, const Line& line) {
        aim(planes, line);
        count(node);
        int way = 0, first = 0;
        double best = -1;
        for (int w = 0; w < WAYS; w++)
            for (int k = 0; k + 1 < BINS; k++)
                if (const double purity = cuts[w][k].purity(node.weight); purity > best)
                    best = purity, way = w, first = k;
        if (!node.targets) {
            double before = 0;
            for (const double total : totals) before += total * total / node.weight;
            if (node.weight - best > MOST_LEFT * (node.weight - before)) best = -1;
        }
        Line found = ways[way];
        found.purity = best < 0 ? -1 : 1;
        if (best < 0) return found;
        int last = first + 1;  // the next bin that has rows
        while (last + 1 < BINS && cuts[way][last].left_weight == cuts[way][first].left_weight) last++;
        const float u = found.normal_a, v = found.normal_b;
        const float shift = refine(node, way, first, last) / (u * u + v * v);
        found.point_a += shift * u, found.point_b += shift * v;
        return found;
    }
};

}  // namespace crf
