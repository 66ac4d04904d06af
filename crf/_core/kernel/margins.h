// What a pair's table of cells shows beyond its row and column effects, for 8 pairs at once.
#pragma once
#include "kernel.h"

namespace crf {

constexpr int BINS = 4;

// Each cell's summed residual and its variance, and each bin's score for the trend.
struct Cells {
    double residual[BINS][BINS][LANES], variance[BINS][BINS][LANES];
    double score_a[BINS], score_b[BINS][LANES];
};

struct Beyond {
    double chi_square[LANES], df[LANES], weight[LANES];  // the last is the summed variance
    double trend[LANES], trend_variance[LANES];  // of the residuals' sum with the scores' product
};

#define EACH_LANE for (int k = 0; k < LANES; k++)

// Taking the margins out exactly is what keeps correlated or lopsided columns honest. This is
// weighted least squares: rows are eliminated first, and then the columns one by one.
inline void beyond_margins(const Cells& cells, int n_a, int n_b, double empty, Beyond* result) {
    Beyond out = {};
    double system[BINS][BINS][LANES] = {}, totals[BINS][LANES] = {}, trends[BINS][LANES] = {};
    for (int i = 0; i < n_a; i++) {
        double r[BINS][LANES], v[BINS][LANES], row_r[LANES] = {}, row_v[LANES] = {};
        double row_t[LANES] = {}, per_row[LANES];
        for (int j = 0; j < n_b; j++) EACH_LANE {
                const double variance = cells.variance[i][j][k], used = variance > empty;
                const double score = cells.score_a[i] * cells.score_b[j][k];
                r[j][k] = cells.residual[i][j][k] * used, v[j][k] = variance * used;
                out.chi_square[k] += r[j][k] * r[j][k] / (v[j][k] + (1 - used));
                out.df[k] += used;
                out.trend[k] += score * r[j][k], out.trend_variance[k] += score * score * v[j][k];
                row_r[k] += r[j][k], row_v[k] += v[j][k], row_t[k] += score * v[j][k];
                totals[j][k] += r[j][k], trends[j][k] += score * v[j][k],
                    system[j][j][k] += v[j][k];
            }
        EACH_LANE {
            const double used = row_v[k] > 0;
            per_row[k] = used / (row_v[k] + (1 - used));
            out.chi_square[k] -= row_r[k] * row_r[k] * per_row[k];
            out.df[k] -= used, out.weight[k] += row_v[k];
            out.trend[k] -= row_t[k] * row_r[k] * per_row[k];
            out.trend_variance[k] -= row_t[k] * row_t[k] * per_row[k];
        }
        for (int j = 0; j < n_b - 1; j++) {
            EACH_LANE totals[j][k] -= v[j][k] * per_row[k] * row_r[k];
            EACH_LANE trends[j][k] -= v[j][k] * per_row[k] * row_t[k];
            for (int m = j; m < n_b - 1; m++)
                EACH_LANE system[j][m][k] -= v[j][k] * per_row[k] * v[m][k];
        }
    }
    for (int j = 0; j < n_b - 1; j++) {  // the last column's effect follows from the others
        double inverse[LANES];
        EACH_LANE {
            const double used = system[j][j][k] > empty / 100;
            inverse[k] = used / (system[j][j][k] * used + (1 - used));
            out.chi_square[k] -= totals[j][k] * totals[j][k] * inverse[k];
            out.df[k] -= used;
            out.trend[k] -= trends[j][k] * totals[j][k] * inverse[k];
            out.trend_variance[k] -= trends[j][k] * trends[j][k] * inverse[k];
        }
        for (int m = j + 1; m < n_b - 1; m++) {
            EACH_LANE totals[m][k] -= system[j][m][k] * inverse[k] * totals[j][k];
            EACH_LANE trends[m][k] -= system[j][m][k] * inverse[k] * trends[j][k];
            for (int q = m; q < n_b - 1; q++)
                EACH_LANE system[m][q][k] -= system[j][m][k] * inverse[k] * system[j][q][k];
        }
    }
    *result = out;
}

#undef EACH_LANE

}  // namespace crf
