// The kernel in AVX2. Only the code between the pragmas uses it, so the module loads anywhere.
#include "kernel.h"

#ifndef CRF_X86
const crf::Kernel* crf::avx2_kernel() { return nullptr; }
#else
#include <immintrin.h>
#ifdef _MSC_VER
#include <windows.h>
#endif

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC target("avx2")
#endif

namespace crf {
namespace {

struct V {
    __m256 x;
    V(__m256 lanes) : x(lanes) {}
    explicit V(float value) : x(_mm256_set1_ps(value)) {}
    void store(float* to) const { _mm256_storeu_ps(to, x); }
};

inline V load(const float* from) { return _mm256_loadu_ps(from); }
// Not the gather instruction, which is slower than this on many processors.
template <class Index>
inline V pick(const float* from, const Index* at) {
    const __m256 p01 = _mm256_blend_ps(V(from[at[0]]).x, V(from[at[1]]).x, 0x02);
    const __m256 p23 = _mm256_blend_ps(V(from[at[2]]).x, V(from[at[3]]).x, 0x08);
    const __m256 p45 = _mm256_blend_ps(V(from[at[4]]).x, V(from[at[5]]).x, 0x20);
    const __m256 p67 = _mm256_blend_ps(V(from[at[6]]).x, V(from[at[7]]).x, 0x80);
    return _mm256_blend_ps(_mm256_blend_ps(p01, p23, 0x0c), _mm256_blend_ps(p45, p67, 0xc0), 0xf0);
}
inline V halves(float low, float high) { return _mm256_blend_ps(V(low).x, V(high).x, 0xf0); }
inline V bytes(uint64_t bits) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(int64_t(bits))));
}
inline V operator+(V a, V b) { return _mm256_add_ps(a.x, b.x); }
inline V operator-(V a, V b) { return _mm256_sub_ps(a.x, b.x); }
inline V operator*(V a, V b) { return _mm256_mul_ps(a.x, b.x); }
inline V operator/(V a, V b) { return _mm256_div_ps(a.x, b.x); }
inline void operator+=(V& a, V b) { a = a + b; }
inline V root(V a) { return _mm256_sqrt_ps(a.x); }
inline V larger(V a, V b) { return _mm256_max_ps(a.x, b.x); }
inline V where_at_most(V a, V b, V then) {
    return _mm256_and_ps(_mm256_cmp_ps(a.x, b.x, _CMP_LE_OQ), then.x);
}
inline uint32_t are_positive(V a) {  // a bit for each lane
    return _mm256_movemask_ps(_mm256_cmp_ps(a.x, _mm256_setzero_ps(), _CMP_GT_OQ));
}
inline int count_bits(uint32_t bits) { return _mm_popcnt_u32(bits); }

inline void add_four(const uint32_t* a, const uint32_t* b, uint32_t* sum) {
    const __m128i both = _mm_add_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(a)),
                                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(b)));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(sum), both);
}

constexpr int BLOCKS = 1;
inline V join(const float* block, const float*) { return load(block); }
inline void split(V a, float* block, float*) { a.store(block); }

#include "gather.h"
#include "gather_avx2.h"
#include "score.h"
#include "line.h"
#include "quick.h"
#include "rows.h"
#include "shapley.h"
#include "masks.h"
#include "walk_avx2.h"

const Kernel KERNEL = {gather_any, score, best_line, quick_line, best_step,
                       part, part_masks, walk, sum_rows, share};

}  // namespace
}  // namespace crf

#if defined(__clang__)
#pragma clang attribute pop
#elif defined(__GNUC__)
#pragma GCC pop_options
#endif

const crf::Kernel* crf::avx2_kernel() {
#ifdef _MSC_VER
    return IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE) ? &KERNEL : nullptr;
#else
    return __builtin_cpu_supports("avx2") ? &KERNEL : nullptr;
#endif
}
#endif
