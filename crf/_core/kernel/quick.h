// A quick line for a small node, over a type `V` of 8 floats. Include line.h first.
//
// Each lane is a pair of columns, and has one line. Its normal is the least-squares fit of the
// target on the two columns, and it passes near the rows' mean. The purest line wins.

constexpr float QUICK_OFFSET = 1.f;  // the most, in standard deviations; more varies the trees more

// Of the weight, each row's share, and that times its distance from the mean of the target. For
// classes, the target is whether the row is in the segment `chosen`.
inline void weigh(const Members& node, int32_t chosen, float* shares, float* excess) {
    const int32_t n = node.stop - node.start, *rows = node.rows + node.start;
    const float per_weight = float(1 / node.weight);
    const int32_t first = node.segments[chosen].start - node.start;
    const int32_t last = node.segments[chosen].stop - node.start;
    const float mean = float(node.targets ? node.mean : node.segments[chosen].weight / node.weight);
    for (int i = 0; i < n; i++) {
        const float target = node.targets ? node.targets[rows[i]] : (i >= first) & (i < last);
        shares[i] = node.unweighted ? per_weight : node.weights[rows[i]] * per_weight;
        excess[i] = shares[i] * (target - mean);
    }
}

// `packed` has the node's rows as `gather` lays them out.
Line quick_line(const Members* node, const float* packed, const int32_t* columns, int32_t chosen,
                uint64_t offsets, float min_rows) {
    const int32_t n = node->stop - node->start;
    float shares[MOST_QUICK_ROWS], excess[MOST_QUICK_ROWS];
    weigh(*node, chosen, shares, excess);
    const auto in_a = [=](int i) { return load(packed + 2 * LANES * i); };
    const auto in_b = [=](int i) { return load(packed + 2 * LANES * i + LANES); };

    // Values are taken relative to the first row, so that equal values cancel exactly.
    const V zero(0.f), one(1.f), tiny(NO_VARIANCE);
    V mean_a(0.f), mean_b(0.f), aa(0.f), bb(0.f), ab(0.f), ay(0.f), by(0.f);
    for (int i = 1; i < n; i++) {
        const V a = in_a(i) - in_a(0), b = in_b(i) - in_b(0);
        const V part_a = V(shares[i]) * a, part_b = V(shares[i]) * b;
        mean_a += part_a, aa += part_a * a, ay += V(excess[i]) * a;
        mean_b += part_b, bb += part_b * b, by += V(excess[i]) * b;
        ab += part_a * b;
    }
    const V var_a = aa - mean_a * mean_a, var_b = bb - mean_b * mean_b, cov = ab - mean_a * mean_b;
    const V per_a = where_at_most(tiny, var_a, one / larger(var_a, tiny));
    const V per_b = where_at_most(tiny, var_b, one / larger(var_b, tiny));
    const V normal_a = (ay - V(WHITENING) * cov * (by * per_b)) * per_a;
    const V normal_b = (by - V(WHITENING) * cov * (ay * per_a)) * per_b;

    const V along_a = normal_a * var_a, along_b = normal_b * var_b;
    const V length = larger(normal_a * along_a + normal_b * along_b, tiny);
    const V deviation = root(larger(length + (cov + cov) * normal_a * normal_b, zero));
    const V shift = (bytes(offsets) - V(127.5f)) * V(QUICK_OFFSET / 128) * deviation / length;
    const V point_a = in_a(0) + mean_a + shift * along_a;
    const V point_b = in_b(0) + mean_b + shift * along_b;

    // As in `best_line`, the fits are the squares of the classes' weights or of the targets' sum.
    V left(0.f), n_left(0.f), left_fit(0.f), right_fit(0.f);
    const auto is_left = [&](int i) {
        const V side = normal_a * (in_a(i) - point_a) + normal_b * (in_b(i) - point_b);
        return where_at_most(side, zero, one);
    };
    if (node->targets) {
        for (int i = 0; i < n; i++) {
            const V in = is_left(i);
            n_left += in, left += in * V(shares[i]), left_fit += in * V(excess[i]);
        }
        right_fit = left_fit = left_fit * left_fit;
    } else {
        for (int c = 0; c < node->n_segments; c++) {
            const Segment& segment = node->segments[c];
            V below(0.f);
            for (int i = segment.start - node->start; i < segment.stop - node->start; i++) {
                const V in = is_left(i);
                n_left += in, below += in * V(shares[i]);
            }
            const V above = V(float(segment.weight / node->weight)) - below;
            left += below, left_fit += below * below, right_fit += above * above;
        }
    }
    const V least_share(1e-6f), least(min_rows - 0.5f);
    const V right = larger(one - left, least_share);
    const V purity = left_fit / larger(left, least_share) + right_fit / right;
    const V allowed = where_at_most(least, n_left, where_at_most(least, V(float(n)) - n_left, one));
    int best = 0;
    Line line = purest(allowed * purity + (allowed - one), point_a, point_b, normal_a, normal_b,
                       normal_a * along_a / length, best);
    line.a = columns[best], line.b = columns[LANES + best];
    return line;
}
