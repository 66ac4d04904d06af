// Scoring, over a type `V` that the including file defines. It holds `BLOCKS` blocks, 1 or 2.
// Lanes never mix and every sum runs in row order, so all instruction sets give the same bits.

constexpr float RADIUS_FLOOR = 1e-6f;  // of the node's spread
// Of the root mean square distance. Normal columns have 0.8 or more, and so keep their radii. A lower
// value lets rare indicators win more nodes by luck.
constexpr float LEAST_RADIUS = 0.7f;
constexpr float NO_VARIANCE = 1e-30f;  // squares of smaller spreads are lost to underflow
constexpr int CHUNK = 512;             // sums restart this often, to bound float32 rounding
constexpr int AHEAD = 2 * BLOCKS;      // blocks between those scored and those fetched

// 1 / sqrt(variance), or 0 for a constant column.
inline V inverse_root(V variance) {
    return where_at_most(V(NO_VARIANCE), variance, V(1.f) / root(larger(variance, V(NO_VARIANCE))));
}

// A vector's blocks, as columns of a row and as fields of the scores.
inline V in_a(const float* row, const Block* blocks) {
    return join(row + blocks[0].a, row + blocks[BLOCKS - 1].a);
}
inline V in_b(const float* row, const Block* blocks) {
    return join(row + blocks[0].b, row + blocks[BLOCKS - 1].b);
}
#define GET(field) join(out[0].field, out[BLOCKS - 1].field)
#define SET(field, value) split(value, out[0].field, out[BLOCKS - 1].field)

struct Shape {
    float centre_a[BLOCKS * LANES], centre_b[BLOCKS * LANES], radius[BLOCKS * LANES];
};
static_assert(sizeof(Shape) == BLOCKS * sizeof(ShapeScratch));

// Centre and radius (Eq. 9) of one cluster; its variances are added to `out`.
// Values are taken relative to a row, so that equal values cancel exactly.
template <bool FETCH>
inline void measure(const Cloud& cloud, const Cluster& cluster, const Block* blocks, Shape& shape,
                    BlockScores* out) {
    const float* first = cloud.rows[cluster.start];
    const V first_a = in_a(first, blocks), first_b = in_b(first, blocks);
    V mean_a(0.f), mean_b(0.f), radius(0.f);
    if (cluster.stop - cluster.start > 1) {
        for (int64_t from = cluster.start + 1; from < cluster.stop; from += CHUNK) {
            const int64_t to = cluster.stop - from > CHUNK ? from + CHUNK : cluster.stop;
            V sum_a(0.f), sum_b(0.f);
            for (int64_t i = from; i < to; i++) {
                const V weight(cloud.weights[i]);
                sum_a += weight * (in_a(cloud.rows[i], blocks) - first_a);
                sum_b += weight * (in_b(cloud.rows[i], blocks) - first_b);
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
                const V a = in_a(cloud.rows[i], blocks) - first_a - mean_a;
                const V b = in_b(cloud.rows[i], blocks) - first_b - mean_b;
                // The square roots leave time to fetch later blocks.
                for (int k = AHEAD; FETCH && k < AHEAD + BLOCKS; k++) {
                    prefetch(cloud.rows[i] + blocks[k].a);
                    prefetch(cloud.rows[i] + blocks[k].a + LANES - 1);
                    prefetch(cloud.rows[i] + blocks[k].b);
                    prefetch(cloud.rows[i] + blocks[k].b + LANES - 1);
                }
                const V a2 = a * a, b2 = b * b;
                distance += weight * root(a2 + b2);
                aa += weight * a2;
                bb += weight * b2;
                ab += weight * (a * b);
            }
            radius += distance;
            SET(var_a, GET(var_a) + share * aa);
            SET(var_b, GET(var_b) + share * bb);
            SET(cov, GET(cov) + share * ab);
        }
    }
    (first_a - in_a(cloud.rows[0], blocks) + mean_a).store(shape.centre_a);
    (first_b - in_b(cloud.rows[0], blocks) + mean_b).store(shape.centre_b);
    radius.store(shape.radius);
}

// Add the variance between the clusters to that within them, and take Pillai's trace.
inline void explain(const Cloud& cloud, const Shape* shapes, BlockScores* out) {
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
    const V var_a = GET(var_a) + aa, var_b = GET(var_b) + bb, cov = GET(cov) + ab;
    const V unit_a = inverse_root(var_a), unit_b = inverse_root(var_b);
    const V rho = V(0.999f) * cov * unit_a * unit_b;  // under 1, for collinear columns
    const V alone_a = aa * unit_a * unit_a, alone_b = bb * unit_b * unit_b;
    const V trace = alone_a + alone_b - (rho + rho) * ab * unit_a * unit_b;
    SET(alone_a, alone_a);
    SET(alone_b, alone_b);
    SET(trace, trace / larger(V(1.f) - rho * rho, V(1e-3f)));
    SET(var_a, where_at_most(V(NO_VARIANCE), var_a, var_a));
    SET(var_b, where_at_most(V(NO_VARIANCE), var_b, var_b));
    SET(cov, cov);
}

// Eq. 9-11, from the clusters' shapes.
inline void separate(const Cloud& cloud, const Block* blocks, Shape* shapes, BlockScores* out) {
    const V variance = GET(var_a) + GET(var_b);
    const V spread = root(larger(variance, V(NO_VARIANCE)));
    V mass(0.f), point_a(0.f), point_b(0.f), total(0.f), mean_radius(0.f);
    for (int c = 0; c < cloud.n_clusters; c++) {
        const Cluster& cluster = cloud.clusters[c];
        const float per_row = 1.f / (cluster.weight + cloud.radius_prior);
        const V radius = larger(load(shapes[c].radius) * V(cluster.weight * per_row) +
                                    spread * V(cloud.radius_prior * per_row),
                                spread * V(RADIUS_FLOOR));
        radius.store(shapes[c].radius);
        const V m = V(cluster.share) / radius;
        mass += m, mean_radius += V(cluster.share) * radius;
        point_a += m * load(shapes[c].centre_a);
        point_b += m * load(shapes[c].centre_b);
    }
    SET(point_a, in_a(cloud.rows[0], blocks) + point_a / mass);
    SET(point_b, in_b(cloud.rows[0], blocks) + point_b / mass);
    for (int gap = cloud.first_gap; gap < cloud.n_clusters; gap += cloud.gap_step) {
        V sum(0.f);
        for (int c = gap; c < cloud.n_clusters; c++) {
            const Shape &one = shapes[c], &other = shapes[c - gap];
            const V a = load(one.centre_a) - load(other.centre_a);
            const V b = load(one.centre_b) - load(other.centre_b);
            sum += root(a * a + b * b) / (load(one.radius) + load(other.radius));
        }
        total += sum;
    }
    if (cloud.tames_spikes) {
        // Where a few rows make all the spread, as with a rare indicator, the mean distances of
        // Eq. 9 are next to nothing, and one row's class gives a high score. So all radii are
        // scaled until their mean is not far below the root mean square distance.
        const V between = GET(var_a) * GET(alone_a) + GET(var_b) * GET(alone_b);
        const V distance = root(larger(variance - between, V(0.f)));
        total = total * (mean_radius / larger(mean_radius, distance * V(LEAST_RADIUS)));
    }
    SET(separability, where_at_most(V(NO_VARIANCE), variance, total));
}

// `n_blocks` is a multiple of BLOCKS.
void score(const Cloud* cloud, const Block* blocks, int32_t n_blocks, ShapeScratch* scratch,
           BlockScores* out) {
    const int64_t n_clusters = cloud->n_clusters;
    const auto shapes = [=](int j) { return reinterpret_cast<Shape*>(scratch + j * n_clusters); };
    for (int j = 0; j < n_blocks; j++)
        for (int k = 0; k < LANES; k++) out[j].var_a[k] = out[j].var_b[k] = out[j].cov[k] = 0.f;
    // Cluster by cluster, so that its rows stay in the cache for all blocks.
    for (int c = 0; c < n_clusters; c++)
        for (int j = 0; j < n_blocks; j += BLOCKS) {
            if (j + AHEAD < n_blocks)
                measure<true>(*cloud, cloud->clusters[c], blocks + j, shapes(j)[c], out + j);
            else
                measure<false>(*cloud, cloud->clusters[c], blocks + j, shapes(j)[c], out + j);
        }
    for (int j = 0; j < n_blocks; j += BLOCKS) explain(*cloud, shapes(j), out + j);
    for (int j = 0; j < n_blocks; j += BLOCKS) separate(*cloud, blocks + j, shapes(j), out + j);
}

#undef GET
#undef SET
