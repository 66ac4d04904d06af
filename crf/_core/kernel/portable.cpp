// The kernel in plain C++. Compilers turn these loops into SSE2 or NEON.
#include <bitset>
#include <cmath>

#include "kernel.h"

namespace crf {
namespace {

#define EACH_LANE(value)                            \
    V out;                                          \
    for (int k = 0; k < LANES; k++) out.x[k] = value; \
    return out

struct V {
    float x[LANES];
    V() = default;
    explicit V(float value) {
        for (int k = 0; k < LANES; k++) x[k] = value;
    }
    void store(float* to) const {
        for (int k = 0; k < LANES; k++) to[k] = x[k];
    }
};

inline V load(const float* from) { EACH_LANE(from[k]); }
inline V pick(const float* from, const int32_t* at) { EACH_LANE(from[at[k]]); }
inline V halves(float low, float high) { EACH_LANE(k < LANES / 2 ? low : high); }
inline V bytes(uint64_t bits) { EACH_LANE(float((bits >> (8 * k)) & 255)); }
inline V operator+(V a, V b) { EACH_LANE(a.x[k] + b.x[k]); }
inline V operator-(V a, V b) { EACH_LANE(a.x[k] - b.x[k]); }
inline V operator*(V a, V b) { EACH_LANE(a.x[k] * b.x[k]); }
inline V operator/(V a, V b) { EACH_LANE(a.x[k] / b.x[k]); }
inline void operator+=(V& a, V b) { a = a + b; }
inline V root(V a) { EACH_LANE(std::sqrt(a.x[k])); }
inline V larger(V a, V b) { EACH_LANE(a.x[k] > b.x[k] ? a.x[k] : b.x[k]); }
inline V where_at_most(V a, V b, V then) { EACH_LANE(a.x[k] <= b.x[k] ? then.x[k] : 0.f); }
inline uint32_t are_positive(V a) {  // a bit for each lane
    uint32_t bits = 0;
    for (int k = 0; k < LANES; k++) bits |= uint32_t(a.x[k] > 0) << k;
    return bits;
}
inline int count_bits(uint32_t bits) { return int(std::bitset<32>(bits).count()); }

inline void add_four(const uint32_t* a, const uint32_t* b, uint32_t* sum) {
    for (int k = 0; k < 4; k++) sum[k] = a[k] + b[k];
}

constexpr int BLOCKS = 1;
inline V join(const float* block, const float*) { return load(block); }
inline void split(V a, float* block, float*) { a.store(block); }

#include "gather.h"
#include "score.h"
#include "line.h"
#include "quick.h"
#include "rows.h"
#include "shapley.h"
#include "masks.h"

const Kernel KERNEL = {gather, score, best_line, quick_line, best_step,
                       part_one_by_one, part_masks, walk_one_by_one, sum_rows, share};

}  // namespace

const Kernel* portable_kernel() { return &KERNEL; }

}  // namespace crf
