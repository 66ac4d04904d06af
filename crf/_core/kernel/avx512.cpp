// Packing, and scoring two blocks at a time, in AVX-512. All else is the AVX2 kernel's.
#include "kernel.h"

#ifndef CRF_X86
const crf::Kernel* crf::avx512_kernel() { return nullptr; }
#else
#if __GNUC__ == 12  // it warns of its own header's deliberately undefined vectors
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#ifdef _MSC_VER
#include <windows.h>
#endif

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC target("avx512f")
#endif

namespace crf {
namespace {

struct V {
    __m512 x;
    V(__m512 lanes) : x(lanes) {}
    explicit V(float value) : x(_mm512_set1_ps(value)) {}
    void store(float* to) const { _mm512_storeu_ps(to, x); }
};

inline V load(const float* from) { return _mm512_loadu_ps(from); }
inline V operator+(V a, V b) { return _mm512_add_ps(a.x, b.x); }
inline V operator-(V a, V b) { return _mm512_sub_ps(a.x, b.x); }
inline V operator*(V a, V b) { return _mm512_mul_ps(a.x, b.x); }
inline V operator/(V a, V b) { return _mm512_div_ps(a.x, b.x); }
inline void operator+=(V& a, V b) { a = a + b; }
inline V root(V a) { return _mm512_sqrt_ps(a.x); }
inline V larger(V a, V b) { return _mm512_max_ps(a.x, b.x); }
inline V where_at_most(V a, V b, V then) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a.x, b.x, _CMP_LE_OQ), then.x);
}

// Halves move as doubles, since the forms for floats would need AVX-512DQ too.
constexpr int BLOCKS = 2;
inline V join(const float* first, const float* second) {
    const __m512d low = _mm512_castpd256_pd512(_mm256_castps_pd(_mm256_loadu_ps(first)));
    return _mm512_castpd_ps(_mm512_insertf64x4(low, _mm256_castps_pd(_mm256_loadu_ps(second)), 1));
}
inline void split(V a, float* first, float* second) {
    _mm256_storeu_ps(first, _mm512_castps512_ps256(a.x));
    _mm256_storeu_ps(second, _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(a.x), 1)));
}

#include "score.h"

// Narrow rows are read whole and shuffled, which is faster than picking their values one by one.
template <int PARTS>
void shuffle(const float* const* rows, int32_t n_rows, __m512i columns, int32_t width, float* out) {
    __mmask16 from[PARTS];
    for (int k = 0; k < PARTS; k++)
        from[k] = _mm512_cmpeq_epi32_mask(_mm512_srli_epi32(columns, 4), _mm512_set1_epi32(k));
    const __mmask16 last = __mmask16(0xffff >> (16 * PARTS - width));
    for (int64_t i = 0; i < n_rows; i++) {
        const float* row = rows[i];
        __m512 picked =
            _mm512_permutexvar_ps(columns, _mm512_maskz_loadu_ps(last, row + 16 * (PARTS - 1)));
        for (int k = 0; k < PARTS - 1; k++)
            picked = _mm512_mask_permutexvar_ps(picked, from[k], columns, load(row + 16 * k).x);
        _mm512_storeu_ps(out + 16 * i, picked);
    }
}

// Copy 16 columns of each row side by side. A narrow row is read whole and shuffled.
void gather(const float* const* rows, int32_t n_rows, const int32_t* columns, int32_t n_columns,
            float* out) {
    static const auto one_by_one = avx2_kernel()->gather;
    const __m512i all = _mm512_loadu_si512(columns);
    const int32_t width = _mm512_reduce_max_epi32(all) + 1;
    if (width <= 16) return shuffle<1>(rows, n_rows, all, width, out);
    if (width <= 32) return shuffle<2>(rows, n_rows, all, width, out);
    if (width <= 48) return shuffle<3>(rows, n_rows, all, width, out);
    if (width <= 64) return shuffle<4>(rows, n_rows, all, width, out);
    one_by_one(rows, n_rows, columns, n_columns, out);
}

}  // namespace
}  // namespace crf

#if defined(__clang__)
#pragma clang attribute pop
#elif defined(__GNUC__)
#pragma GCC pop_options
#endif

const crf::Kernel* crf::avx512_kernel() {
#ifdef _MSC_VER
    if (!IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)) return nullptr;
#else
    if (!__builtin_cpu_supports("avx512f")) return nullptr;
#endif
    static const Kernel* const avx2 = avx2_kernel();
    if (!avx2) return nullptr;
    const auto score_any = [](const Cloud* cloud, const Block* blocks, int32_t n_blocks,
                              ShapeScratch* scratch, BlockScores* out) {
        const int32_t even = n_blocks - n_blocks % BLOCKS;
        if (even) score(cloud, blocks, even, scratch, out);
        if (even < n_blocks) avx2->score(cloud, blocks + even, 1, scratch, out + even);
    };
    static const Kernel kernel = [&] {
        Kernel own = *avx2;
        own.gather = gather, own.score = score_any;
        return own;
    }();
    return &kernel;
}
#endif
