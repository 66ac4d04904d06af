// `gather` for narrow rows, which are read whole and shuffled. Include gather.h first.

// The first `width` columns are read in PARTS parts of 4, of which the last may overlap its
// neighbour. Each part's bytes are shuffled to the lanes that want them, with zeros in the others.
template <int PARTS>
void shuffle(const float* const* rows, int32_t n_rows, const int32_t* columns, int32_t width,
             float* out) {
    const auto start = [=](int part) { return part < PARTS - 1 ? 4 * part : width - 4; };
    __m256i orders[2][PARTS];
    for (int half = 0; half < 2; half++) {
        const __m256i wanted = _mm256_loadu_si256((const __m256i*)columns + half);
        for (int part = 0; part < PARTS; part++) {
            const __m256i place = _mm256_sub_epi32(wanted, _mm256_set1_epi32(start(part)));
            const __m256i outside = _mm256_or_si256(_mm256_cmpgt_epi32(place, _mm256_set1_epi32(3)),
                                                    _mm256_srai_epi32(place, 31));
            const __m256i first = _mm256_mullo_epi32(place, _mm256_set1_epi32(0x04040404));
            const __m256i bytes = _mm256_add_epi32(first, _mm256_set1_epi32(0x03020100));
            orders[half][part] = _mm256_or_si256(bytes, outside);
        }
    }
    for (int64_t i = 0; i < n_rows; i++) {
        __m256i a = _mm256_setzero_si256(), b = a;
        for (int part = 0; part < PARTS; part++) {
            const __m128i four = _mm_loadu_si128((const __m128i*)(rows[i] + start(part)));
            const __m256i twice = _mm256_broadcastsi128_si256(four);
            a = _mm256_or_si256(a, _mm256_shuffle_epi8(twice, orders[0][part]));
            b = _mm256_or_si256(b, _mm256_shuffle_epi8(twice, orders[1][part]));
        }
        _mm256_storeu_si256((__m256i*)out + 2 * i, a);
        _mm256_storeu_si256((__m256i*)out + 2 * i + 1, b);
    }
}

// Past 20 columns, picking the values one by one is about as fast.
void gather_any(const float* const* rows, int32_t n_rows, const int32_t* columns, int32_t n_columns,
                float* out) {
    int32_t width = 0;
    for (int k = 0; k < 2 * LANES; k++) width = columns[k] < width ? width : columns[k] + 1;
    if (width < 4 || width > 20) return gather(rows, n_rows, columns, n_columns, out);
    constexpr decltype(&shuffle<1>) by_parts[] = {shuffle<1>, shuffle<2>, shuffle<3>, shuffle<4>,
                                                  shuffle<5>};
    by_parts[(width - 1) / 4](rows, n_rows, columns, width, out);
}
