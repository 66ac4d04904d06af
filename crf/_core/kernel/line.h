// Choosing a line, over a type `V` of 8 floats. Include score.h first.

constexpr float WHITENING = 0.95f;  // under 1, so that collinear columns keep finite directions
constexpr float MAX_OFFSET = 1.5f;  // of a line from the split point, in standard deviations

// The line of the purest lane, but for its columns. `best` wins a tie, and is set to that lane.
inline Line purest(V purity, V point_a, V point_b, V normal_a, V normal_b, V part_a, int& best) {
    float table[6][LANES];
    purity.store(table[0]);
    point_a.store(table[1]);
    point_b.store(table[2]);
    normal_a.store(table[3]);
    normal_b.store(table[4]);
    part_a.store(table[5]);
    float most = table[0][best];
    for (int k = 0; k < LANES; k++) {
        best = table[0][k] > most ? k : best;
        most = table[0][k] > most ? table[0][k] : most;
    }
    return {0, 0, most, table[1][best], table[2][best], table[3][best], table[4][best], table[5][best]};
}

// The purest of 8 lines, 4 in each of two planes. Their directions are evenly spaced in the
// whitened plane and turned together by `turn` (0 to 1 steps). Each byte of `offsets` moves one
// line off the split point.
Line best_line(const Cloud* cloud, const Plane* planes, uint64_t offsets, float turn, float min_rows) {
    static const float SINE[LANES] = {0, .707107f, 1, .707107f, 0, .707107f, 1, .707107f};
    static const float COSINE[LANES] = {1, .707107f, 0, -.707107f, 1, .707107f, 0, -.707107f};
    static const float ON_AXES[LANES + 2] = {1, 1, 1, 0, 1, 1, 1, 0, 1, 1};
    const Plane &p = planes[0], &q = planes[1];
    const float t = turn * 0.414214f;  // tan(pi / 8): a rotation with no call to libm
    const V sine = load(SINE), cosine = load(COSINE), keep(1.f - t * t), swap(t + t);
    const V var_a = halves(p.var_a, q.var_a), var_b = halves(p.var_b, q.var_b);
    const V one(1.f), tiny(NO_VARIANCE);
    const V unit_a = inverse_root(var_a), unit_b = inverse_root(var_b);
    const V rho = halves(p.cov, q.cov) * unit_a * unit_b;
    const V along = (cosine * keep - sine * swap) / root(one + V(WHITENING) * rho);
    const V across = (sine * keep + cosine * swap) / root(one - V(WHITENING) * rho);
    V u = where_at_most(tiny, var_a, along + across), v = where_at_most(tiny, var_b, along - across);
    if (turn < 0.5f) {  // the two lines near the axes snap to them, which suits skewed columns
        u = u * load(ON_AXES);
        v = v * load(ON_AXES + 2);
    }

    const V length = larger(u * u + v * v, tiny);
    const V deviation = root(larger(length + (rho + rho) * u * v, V(0.f)));
    const V shift = (bytes(offsets) - V(127.5f)) * V(MAX_OFFSET / 128) * deviation / length;
    const V point_a = halves(p.point_a, q.point_a) + shift * u * (var_a * unit_a);
    const V point_b = halves(p.point_b, q.point_b) + shift * v * (var_b * unit_b);
    const V normal_a = u * unit_a, normal_b = v * unit_b;

    // For classes, `left_fit` sums the squares of their weights. For a number it sums the targets.
    V left(0.f), right(0.f), left_fit(0.f), right_fit(0.f), n_left(0.f), n_right(0.f);
    const auto side = [&](const float* row) {
        return normal_a * (halves(row[p.a], row[q.a]) - point_a) +
               normal_b * (halves(row[p.b], row[q.b]) - point_b);
    };
    for (int c = 0; c < cloud->n_clusters; c++) {
        const Cluster& cluster = cloud->clusters[c];
        const V share(cluster.share), zero(0.f);
        V below(0.f), count(0.f);
        if (cloud->targets) {
            // Both sides are summed alike, so that a split and its mirror image tie exactly.
            V above(0.f), sum_below(0.f), sum_above(0.f);
            for (int64_t i = cluster.start; i < cluster.stop; i++) {
                const V is_below = where_at_most(side(cloud->rows[i]), zero, one);
                const V weight(cloud->weights[i]), target(cloud->targets[i]);
                count += is_below;
                below += is_below * weight, above += (one - is_below) * weight;
                sum_below += is_below * target, sum_above += (one - is_below) * target;
            }
            left += share * below, right += share * above;
            left_fit += share * sum_below, right_fit += share * sum_above;
        } else {
            for (int64_t i = cluster.start; i < cluster.stop; i++) {
                const V at = side(cloud->rows[i]);
                below += where_at_most(at, zero, V(cloud->weights[i]));
                count += where_at_most(at, zero, one);
            }
            const V in_left = share * below, in_right = share * larger(one - below, zero);
            left += in_left, right += in_right;
            left_fit += in_left * in_left, right_fit += in_right * in_right;
        }
        n_left += V(cluster.stands_for) * count;
        n_right += V(cluster.stands_for) * (V(float(cluster.stop - cluster.start)) - count);
    }
    if (cloud->targets) left_fit = left_fit * left_fit, right_fit = right_fit * right_fit;
    const V purity = left_fit / larger(left, tiny) + right_fit / larger(right, tiny);
    const V least(min_rows - 0.5f);
    const V allowed = where_at_most(least, n_left, where_at_most(least, n_right, one));

    // Ties are common in small nodes; start the search anywhere so that no direction wins them.
    int best = int(offsets % LANES);
    Line line = purest(allowed * purity + (allowed - one), point_a, point_b, normal_a, normal_b,
                       u * u / length, best);
    line.a = planes[best / 4].a, line.b = planes[best / 4].b;
    return line;
}
