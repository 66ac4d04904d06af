// The kernel, over a type `V` of 8 floats that the including file defines.
// Lanes never mix and every sum runs in row order, so all instruction sets give the same bits.

constexpr float RADIUS_FLOOR = 1e-6f;  // of the node's spread
constexpr float NO_VARIANCE = 1e-30f;  // squares of smaller spreads are lost to underflow
constexpr int CHUNK = 512;             // sums restart this often, to bound float32 rounding
constexpr float WHITENING = 0.95f;     // under 1, so that collinear columns keep finite directions
constexpr float MAX_OFFSET = 1.5f;     // of a line from the split point, in standard deviations

inline V inverse_root(V variance) {
    return where_at_most(V(NO_VARIANCE), variance, V(1.f) / root(larger(variance, V(NO_VARIANCE))));
}

void gather(const float* const* rows, int32_t n_rows, const int32_t* columns, float* out) {
    for (int half = 0; half < 2; half++) {
        int32_t at[LANES];
        for (int k = 0; k < LANES; k++) at[k] = columns[half * LANES + k];
        for (int64_t i = 0; i < n_rows; i++) pick(rows[i], at).store(out + (2 * i + half) * LANES);
    }
}

// Centre and radius (Eq. 9) of one cluster; its variances are added to `out`.
// Values are taken relative to a row, so that equal values cancel exactly.
template <bool WIDE>
inline void measure(const Cloud& cloud, const Cluster& cluster, Block block, Block next,
                    ClusterShape& shape, BlockScores& out) {
    const float* first = cloud.rows[cluster.start];
    const V first_a = load(first + block.a), first_b = load(first + block.b);
    V mean_a(0.f), mean_b(0.f), radius(0.f);
    if (cluster.stop - cluster.start > 1) {
        for (int64_t from = cluster.start + 1; from < cluster.stop; from += CHUNK) {
            const int64_t to = cluster.stop - from > CHUNK ? from + CHUNK : cluster.stop;
            V sum_a(0.f), sum_b(0.f);
            for (int64_t i = from; i < to; i++) {
                const V weight(cloud.weights[i]);
                sum_a += weight * (load(cloud.rows[i] + block.a) - first_a);
                sum_b += weight * (load(cloud.rows[i] + block.b) - first_b);
            }
            mean_a += sum_a;
            mean_b += sum_b;
        }
        const V share(cluster.share);
        for (int64_t from = cluster.start; from < cluster.stop; from += CHUNK) {
            const int64_t to = cluster.stop - from > CHUNK ? from + CHUNK : cluster.stop;
            V distance(0.f), aa(0.f), bb(0.f), ab(0.f);
            for (int64_t i = from; i < to; i++) {
                const V weight(cloud.weights[i]);
                const V a = load(cloud.rows[i] + block.a) - first_a - mean_a;
                const V b = load(cloud.rows[i] + block.b) - first_b - mean_b;
                if (WIDE) {  // the square roots leave time to fetch the next block
                    prefetch(cloud.rows[i] + next.a);
                    prefetch(cloud.rows[i] + next.a + LANES - 1);
                    prefetch(cloud.rows[i] + next.b);
                    prefetch(cloud.rows[i] + next.b + LANES - 1);
                }
                const V a2 = a * a, b2 = b * b;
                distance += weight * root(a2 + b2);
                aa += weight * a2;
                bb += weight * b2;
                ab += weight * (a * b);
            }
            radius += distance;
            (load(out.var_a) + share * aa).store(out.var_a);
            (load(out.var_b) + share * bb).store(out.var_b);
            (load(out.cov) + share * ab).store(out.cov);
        }
    }
    (first_a - load(cloud.rows[0] + block.a) + mean_a).store(shape.centre_a);
    (first_b - load(cloud.rows[0] + block.b) + mean_b).store(shape.centre_b);
    radius.store(shape.radius);
}

// Add the variance between the clusters to that within them, and take Pillai's trace.
inline void explain(const Cloud& cloud, const ClusterShape* shapes, BlockScores& out) {
    V mean_a(0.f), mean_b(0.f), aa(0.f), bb(0.f), ab(0.f);
    for (int c = 0; c < cloud.n_clusters; c++) {
        const V share(cloud.clusters[c].share);
        mean_a += share * load(shapes[c].centre_a);
        mean_b += share * load(shapes[c].centre_b);
    }
    for (int c = 0; c < cloud.n_clusters; c++) {
        const V share(cloud.clusters[c].share);
        const V a = load(shapes[c].centre_a) - mean_a, b = load(shapes[c].centre_b) - mean_b;
        aa += share * a * a;
        bb += share * b * b;
        ab += share * a * b;
    }
    const V var_a = load(out.var_a) + aa, var_b = load(out.var_b) + bb, cov = load(out.cov) + ab;
    const V unit_a = inverse_root(var_a), unit_b = inverse_root(var_b);
    const V rho = V(0.999f) * cov * unit_a * unit_b;  // under 1, for collinear columns
    const V trace = aa * unit_a * unit_a + bb * unit_b * unit_b - (rho + rho) * ab * unit_a * unit_b;
    (trace / larger(V(1.f) - rho * rho, V(1e-3f))).store(out.trace);
    where_at_most(V(NO_VARIANCE), var_a, var_a).store(out.var_a);
    where_at_most(V(NO_VARIANCE), var_b, var_b).store(out.var_b);
    cov.store(out.cov);
}

// Eq. 9-11, from the clusters' shapes.
inline void separate(const Cloud& cloud, Block block, ClusterShape* shapes, BlockScores& out) {
    const V variance = load(out.var_a) + load(out.var_b);
    const V spread = root(larger(variance, V(NO_VARIANCE)));
    V mass(0.f), point_a(0.f), point_b(0.f), total(0.f);
    for (int c = 0; c < cloud.n_clusters; c++) {
        const Cluster& cluster = cloud.clusters[c];
        const float per_row = 1.f / (cluster.weight + cloud.radius_prior);
        const V radius = larger(load(shapes[c].radius) * V(cluster.weight * per_row) +
                                    spread * V(cloud.radius_prior * per_row),
                                spread * V(RADIUS_FLOOR));
        radius.store(shapes[c].radius);
        const V m = V(cluster.share) / radius;
        mass += m;
        point_a += m * load(shapes[c].centre_a);
        point_b += m * load(shapes[c].centre_b);
    }
    (load(cloud.rows[0] + block.a) + point_a / mass).store(out.point_a);
    (load(cloud.rows[0] + block.b) + point_b / mass).store(out.point_b);
    for (int gap = cloud.first_gap; gap < cloud.n_clusters; gap += cloud.gap_step) {
        V sum(0.f);
        for (int c = gap; c < cloud.n_clusters; c++) {
            const ClusterShape &one = shapes[c], &other = shapes[c - gap];
            const V a = load(one.centre_a) - load(other.centre_a);
            const V b = load(one.centre_b) - load(other.centre_b);
            sum += root(a * a + b * b) / (load(one.radius) + load(other.radius));
        }
        total += sum;
    }
    where_at_most(V(NO_VARIANCE), variance, total).store(out.separability);
}

void score(const Cloud* cloud, const Block* blocks, int32_t n_blocks, ClusterShape* shapes,
           BlockScores* out) {
    const int64_t n_clusters = cloud->n_clusters;
    for (int j = 0; j < n_blocks; j++) {
        V(0.f).store(out[j].var_a);
        V(0.f).store(out[j].var_b);
        V(0.f).store(out[j].cov);
    }
    // Cluster by cluster, so that its rows stay in the cache for all blocks.
    for (int c = 0; c < n_clusters; c++)
        for (int j = 0; j < n_blocks; j++) {
            const Cluster& cluster = cloud->clusters[c];
            ClusterShape& shape = shapes[j * n_clusters + c];
            if (j + 2 < n_blocks)
                measure<true>(*cloud, cluster, blocks[j], blocks[j + 2], shape, out[j]);
            else
                measure<false>(*cloud, cluster, blocks[j], blocks[j], shape, out[j]);
        }
    for (int j = 0; j < n_blocks; j++) explain(*cloud, shapes + j * n_clusters, out[j]);
    for (int j = 0; j < n_blocks; j++) separate(*cloud, blocks[j], shapes + j * n_clusters, out[j]);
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

    V left(0.f), right(0.f), left_squares(0.f), right_squares(0.f), n_left(0.f), n_right(0.f);
    for (int c = 0; c < cloud->n_clusters; c++) {
        const Cluster& cluster = cloud->clusters[c];
        V below(0.f), count(0.f);
        for (int64_t i = cluster.start; i < cluster.stop; i++) {
            const float* row = cloud->rows[i];
            const V side = normal_a * (halves(row[p.a], row[q.a]) - point_a) +
                           normal_b * (halves(row[p.b], row[q.b]) - point_b);
            below += where_at_most(side, V(0.f), V(cloud->weights[i]));
            count += where_at_most(side, V(0.f), one);
        }
        const V in_left = V(cluster.share) * below;
        const V in_right = V(cluster.share) * larger(one - below, V(0.f));
        left += in_left;
        right += in_right;
        left_squares += in_left * in_left;
        right_squares += in_right * in_right;
        n_left += V(cluster.stands_for) * count;
        n_right += V(cluster.stands_for) * (V(float(cluster.stop - cluster.start)) - count);
    }
    const V purity = left_squares / larger(left, tiny) + right_squares / larger(right, tiny);
    const V least(min_rows - 0.5f);
    const V allowed = where_at_most(least, n_left, where_at_most(least, n_right, one));

    float table[6][LANES];
    (allowed * purity + (allowed - one)).store(table[0]);
    point_a.store(table[1]);
    point_b.store(table[2]);
    normal_a.store(table[3]);
    normal_b.store(table[4]);
    (u * u / length).store(table[5]);
    // Ties are common in small nodes; start the search anywhere so that no direction wins them.
    int best = int(offsets % LANES);
    for (int k = 0; k < LANES; k++) best = table[0][k] > table[0][best] ? k : best;
    return {planes[best / 4].a, planes[best / 4].b, table[0][best], table[1][best],
            table[2][best],     table[3][best],     table[4][best], table[5][best]};
}
