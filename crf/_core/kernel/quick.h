// Splits that need no scoring by Eq. 9-10, over a type `V` of 8 floats. Include line.h first.
//
// Both functions take the cloud's rows as `gather` packs them: 2 * LANES columns side by side.

constexpr float QUICK_OFFSET = 1.f;  // the most, in standard deviations; more varies the trees more

// The purity of a split in each lane, on the scale of `best_line`'s; -1 where a side is too small.
// `is_left(i)` is 1 in the lanes that send the cloud's row i to the left, and otherwise 0.
template <class IsLeft>
inline V purity_of(const Cloud& cloud, IsLeft is_left, float min_rows) {
    // For classes, a fit sums the squares of their weights. For a number it sums the targets.
    V left(0.f), n_left(0.f), left_fit(0.f), right_fit(0.f);
    float n_rows = 0;
    for (int c = 0; c < cloud.n_clusters; c++) {
        const Cluster& cluster = cloud.clusters[c];
        const V share(cluster.share);
        V below(0.f), count(0.f), sum_below(0.f), sum(0.f);
        if (cloud.targets) {
            for (int i = cluster.start; i < cluster.stop; i++) {
                const V in = is_left(i), target(cloud.targets[i]);
                count += in, below += in * V(cloud.weights[i]);
                sum_below += in * target, sum += target;
            }
            left_fit += share * sum_below, right_fit += share * (sum - sum_below);
        } else {
            for (int i = cluster.start; i < cluster.stop; i++) {
                const V in = is_left(i);
                count += in, below += in * V(cloud.weights[i]);
            }
            const V in_left = share * below, in_right = share - in_left;
            left_fit += in_left * in_left, right_fit += in_right * in_right;
        }
        left += share * below, n_left += V(cluster.stands_for) * count;
        n_rows += cluster.stands_for * float(cluster.stop - cluster.start);
    }
    if (cloud.targets) left_fit = left_fit * left_fit, right_fit = right_fit * right_fit;
    const V one(1.f), least_share(1e-6f), least(min_rows - 0.5f);
    const V right = larger(one - left, least_share);
    const V purity = left_fit / larger(left, least_share) + right_fit / right;
    const V allowed = where_at_most(least, n_left, where_at_most(least, V(n_rows) - n_left, one));
    return allowed * purity + (allowed - one);
}

// The purest of 8 lines. Lane k is the pair of columns k and LANES + k. Its line's normal is the
// least-squares fit of the target on those two, and each byte of `offsets` moves one line off the
// rows' mean. For classes, the target is whether a row is in the cluster `chosen`.
Line quick_line(const Cloud* cloud, const float* packed, const int32_t* columns, int32_t chosen,
                uint64_t offsets, float min_rows) {
    const auto in_a = [=](int64_t i) { return load(packed + 2 * LANES * i); };
    const auto in_b = [=](int64_t i) { return load(packed + 2 * LANES * i + LANES); };

    // Values are taken relative to the first row, so that equal values cancel exactly.
    const V zero(0.f), one(1.f), tiny(NO_VARIANCE);
    V mean_a(0.f), mean_b(0.f), aa(0.f), bb(0.f), ab(0.f), ay(0.f), by(0.f);
    for (int c = 0; c < cloud->n_clusters; c++) {
        const Cluster& cluster = cloud->clusters[c];
        const float excess = (c == chosen) - cloud->clusters[chosen].share;
        for (int i = cluster.start; i < cluster.stop; i++) {
            const float share = cluster.share * cloud->weights[i];
            const V target(cloud->targets ? cluster.share * cloud->targets[i] : share * excess);
            const V a = in_a(i) - in_a(0), b = in_b(i) - in_b(0);
            const V part_a = V(share) * a, part_b = V(share) * b;
            mean_a += part_a, aa += part_a * a, ay += target * a;
            mean_b += part_b, bb += part_b * b, by += target * b;
            ab += part_a * b;
        }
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

    const auto is_left = [&](int i) {
        const V side = normal_a * (in_a(i) - point_a) + normal_b * (in_b(i) - point_b);
        return where_at_most(side, zero, one);
    };
    int best = 0;
    Line line = purest(purity_of(*cloud, is_left, min_rows), point_a, point_b, normal_a, normal_b,
                       normal_a * along_a / length, best);
    line.a = columns[best], line.b = columns[LANES + best];
    return line;
}

// The purest of the cuts of each column at its own value. Columns past `n_cuts` are repeats.
Line best_step(const Cloud* cloud, const float* packed, const int32_t* columns, const float* values,
               int32_t n_cuts, float min_rows) {
    const V zero(0.f), one(1.f);
    Line line{0, 0, -1};
    for (int first = 0; first < n_cuts; first += LANES) {
        const V cuts = load(values + first);
        const auto is_left = [&](int64_t i) {
            return where_at_most(load(packed + 2 * LANES * i + first), cuts, one);
        };
        int best = 0;
        Line cut = purest(purity_of(*cloud, is_left, min_rows), cuts, cuts, one, zero, one, best);
        cut.a = cut.b = columns[first + best];
        if (cut.purity > line.purity) line = cut;
    }
    return line;
}
