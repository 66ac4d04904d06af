// Send 8 rows at a time down the trees.

inline __m256i load(const int32_t* from) { return _mm256_loadu_si256((const __m256i*)from); }

// Store the lanes in `set` side by side. The rest of the 8 places are overwritten too.
inline void store_some(int32_t* to, __m256i lanes, int set) {
    _mm256_storeu_si256((__m256i*)to, _mm256_permutevar8x32_epi32(lanes, load(MEMBERS.of[set])));
}

// One of the 16-byte halves of 8 nodes, as a vector for each of its four fields.
inline void transpose(const Node* nodes, const int32_t* at, int half, __m256* fields) {
    __m256 x[4];
    for (int k = 0; k < 4; k++)
        x[k] = _mm256_loadu2_m128((const float*)(nodes + at[k + 4]) + 4 * half,
                                  (const float*)(nodes + at[k]) + 4 * half);
    const __m256 low01 = _mm256_unpacklo_ps(x[0], x[1]), low23 = _mm256_unpacklo_ps(x[2], x[3]);
    const __m256 high01 = _mm256_unpackhi_ps(x[0], x[1]), high23 = _mm256_unpackhi_ps(x[2], x[3]);
    fields[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    fields[1] = _mm256_shuffle_ps(low01, low23, 0xee);
    fields[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    fields[3] = _mm256_shuffle_ps(high01, high23, 0xee);
}

// `goes_right` for 8 rows' values, with the fields of their nodes in the order of `Node`.
inline __m256 go_right(V value_a, V value_b, const __m256* fields, bool quadrant) {
    const V a = value_a - fields[2], b = value_b - fields[3];
    const V side = quadrant ? larger(a, b) : V(fields[4]) * a + V(fields[5]) * b;
    return _mm256_cmp_ps(side.x, _mm256_setzero_ps(), _CMP_GT_OQ);
}

// `part_one_by_one`, 8 rows at a time. BY_COLUMN is for a transposed matrix.
template <bool BY_COLUMN>
Parted part_rows(Ground ground, const Node* node, const int32_t* rows, int32_t n, Parted to) {
    const float *a = ground.data + node->a, *b = ground.data + node->b;
    __m256 fields[6];
    for (int k = 0; k < 6; k++) fields[k] = _mm256_broadcast_ss((const float*)node + k);
    int32_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        int64_t at[LANES];
        for (int k = 0; k < LANES; k++) at[k] = rows[i + k] * (BY_COLUMN ? 1 : ground.stride);
        const __m256i some = load(rows + i);
        const int right =
            _mm256_movemask_ps(go_right(pick(a, at), pick(b, at), fields, ground.quadrant));
        store_some(to.left, some, 255 - right);
        store_some(to.right, some, right);
        to.left += LANES - MEMBERS.count[right];
        to.right += MEMBERS.count[right];
    }
    return part_one_by_one(ground, node, rows + i, n - i, to);
}

Parted part(Ground ground, const Node* node, const int32_t* rows, int32_t n, Parted to) {
    if (ground.stride == 1) return part_rows<true>(ground, node, rows, n, to);
    return part_rows<false>(ground, node, rows, n, to);
}

// `walk_one_by_one`, 8 walkers at a time.
void walk(Ground ground, Walkers* walkers, int32_t* leaves) {
    int32_t *who = walkers->who, *root = walkers->root, *at = walkers->at;
    int32_t arrived[MOST_WALKERS + LANES], children[MOST_WALKERS + LANES], n_arrived = 0;
    for (int32_t n = walkers->n, kept; n; n = kept) {
        for (int k = 0; k < LANES; k++) who[n + k] = at[n + k] = 0;  // idle lanes stay in bounds
        for (int32_t i = 0; i < n; i += LANES) {
            __m256 fields[8];
            transpose(ground.nodes, at + i, 0, fields);
            transpose(ground.nodes, at + i, 1, fields + 4);
            int64_t a[LANES], b[LANES];
            for (int k = 0; k < LANES; k++) {
                a[k] = who[i + k] * ground.stride + ground.nodes[at[i + k]].a;
                b[k] = who[i + k] * ground.stride + ground.nodes[at[i + k]].b;
            }
            const __m256 right =
                go_right(pick(ground.data, a), pick(ground.data, b), fields, ground.quadrant);
            _mm256_storeu_ps((float*)(at + i), _mm256_blendv_ps(fields[6], fields[7], right));
        }
        kept = 0;
        for (int32_t i = 0; i < n; i += LANES) {
            const __m256i child = load(at + i), names = load(who + i), roots = load(root + i);
            const int busy = n - i < LANES ? (1 << (n - i)) - 1 : 255;
            const int done = _mm256_movemask_ps(_mm256_castsi256_ps(child)) & busy;
            store_some(arrived + n_arrived, names, done);
            store_some(children + n_arrived, child, done);
            store_some(who + kept, names, busy - done);
            store_some(root + kept, roots, busy - done);
            store_some(at + kept, _mm256_add_epi32(roots, child), busy - done);
            n_arrived += MEMBERS.count[done];
            kept += MEMBERS.count[busy - done];
        }
    }
    for (int32_t i = 0; i < n_arrived; i++) leaves[arrived[i]] = ~children[i];
}
