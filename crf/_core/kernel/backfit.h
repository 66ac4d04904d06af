// One step of fitting main effects: update one term from the residuals, in four folds at once.
//
// term   one column's function: a value for each category, or a curve through knots
// code   a row's category, or its place among the knots in STEPS-ths of an interval
#pragma once
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace crf {

constexpr int FOLDS = 4;
constexpr int STEPS = 16;

template <class T>
struct Folds {
    T x[FOLDS];
    Folds(T value = 0) : x{value, value, value, value} {}
    template <class U>
    explicit Folds(const Folds<U>& other) {
        for (int k = 0; k < FOLDS; k++) x[k] = T(other.x[k]);
    }
    double mean() const { return (x[0] + x[1] + x[2] + x[3]) / FOLDS; }
#define EACH_FOLD(op)                                              \
    friend Folds operator op(Folds a, const Folds& b) {            \
        for (int k = 0; k < FOLDS; k++) a.x[k] = a.x[k] op b.x[k]; \
        return a;                                                  \
    }                                                              \
    void operator op## = (const Folds& b) { *this = *this op b; }
    EACH_FOLD(+) EACH_FOLD(-) EACH_FOLD(*) EACH_FOLD(/)
#undef EACH_FOLD
};
using F = Folds<float>;
using D = Folds<double>;

struct Derivatives {
    F gradient, hessian;
};

// Each row's score, and its gradient and Hessian of the loss, as arrays of (n, FOLDS).
struct Rows {
    float *scores, *gradients, *hessians;
    int64_t n;
};

// A term's coefficients are a straight line and a remainder, each with a normal prior.
struct Term {
    const uint16_t* codes;
    const double* knots;      // standardised; null for categories
    int32_t size;             // knots or categories
    double* values;           // (size, FOLDS): the whole term
    double* remainder;        // (size, FOLDS)
    double* line;             // (FOLDS)
    const double* variances;  // of the two priors
    double* moments;  // for each prior, sums of squares and of degrees of freedom are added here
};

class Backfitter {
    std::vector<Derivatives> sums;
    // The last step, by code. It reaches the rows in the next pass over them, which saves a pass.
    std::vector<F> moves;
    const uint16_t* moved_codes;
    F *scores, *gradients, *hessians;
    int64_t n_rows;
    std::vector<D> descent, diagonal, beside, step, down, up;

    // Float32 sums restart this often, to bound their rounding.
    static constexpr int64_t CHUNK = 1 << 15;

    // Sum the rows' gradients and Hessians by code, and share them between the two nearest knots.
    void gather(const Term& term) {
        const int steps = term.knots ? STEPS : 1, n_codes = (term.size - 1) * steps + 1;
        for (auto* each : {&descent, &diagonal, &beside, &step}) each->assign(term.size + 1, D());
        for (int64_t from = 0; from < n_rows; from += CHUNK) {
            sums.assign(n_codes, Derivatives());
            Derivatives* out = sums.data();
            for (int64_t i = from, to = n_rows - from > CHUNK ? from + CHUNK : n_rows; i < to;
                 i++) {
                const F move = moves[moved_codes[i]], hessian = hessians[i];
                const F gradient = gradients[i] + hessian * move;
                Derivatives& sum = out[term.codes[i]];
                sum = {sum.gradient + gradient, sum.hessian + hessian};
                scores[i] += move, gradients[i] = gradient;
            }
            for (int k = 0; k < term.size; k++) {
                F g, g_next, h, h_next, h_both;
                for (int s = 0; s < (k + 1 < term.size ? steps : 1); s++) {
                    const Derivatives& sum = out[k * steps + s];
                    const float next = float(s) / STEPS, own = 1 - next;
                    g -= sum.gradient * own, g_next -= sum.gradient * next;
                    h += sum.hessian * (own * own), h_next += sum.hessian * (next * next);
                    h_both += sum.hessian * (own * next);
                }
                descent[k] += D(g), descent[k + 1] += D(g_next);
                diagonal[k] += D(h), diagonal[k + 1] += D(h_next), beside[k] += D(h_both);
            }
        }
    }

    // A Newton step for each category's value, under a normal prior about their mean.
    void solve_categories(const Term& term) {
        D* remainder = reinterpret_cast<D*>(term.remainder);
        const double precision = 1 / term.variances[1];
        D total(1e-30), centre;
        for (int k = 0; k < term.size; k++) {
            step[k] = (descent[k] - remainder[k] * precision) / (diagonal[k] + precision);
            remainder[k] += step[k];
            total += diagonal[k], centre += remainder[k] / term.size;
        }
        for (int k = 0; k < term.size; k++) {
            remainder[k] -= centre;  // the prior is about their mean; the intercept is free
            term.moments[2] += (remainder[k] * remainder[k]).mean();
            const D known = diagonal[k] / (diagonal[k] + precision);
            term.moments[3] += (known * (D(1) - diagonal[k] / total)).mean();
        }
    }

    // Row k of the Hessian matrix times the knots' positions, and its sum.
    D times_knots(const Term& term, int k) const {
        const double* x = term.knots;
        return diagonal[k] * x[k] + (k ? beside[k - 1] * x[k - 1] : D()) +
               (k + 1 < term.size ? beside[k] * x[k + 1] : D());
    }
    // The sum of row k of the tridiagonal Hessian.
    D row_sum(int k) const { return diagonal[k] + beside[k] + (k ? beside[k - 1] : D()); }

    // A Newton step for the curve's straight line, under its normal prior.
    void solve_line(const Term& term) {
        D total(1e-30), centre, g, h;
        for (int k = 0; k < term.size; k++) total += row_sum(k), centre += times_knots(term, k);
        centre /= total;
        for (int k = 0; k < term.size; k++) {
            g += descent[k] * (D(term.knots[k]) - centre);
            h += (times_knots(term, k) - centre * row_sum(k)) * (D(term.knots[k]) - centre);
        }
        D& line = *reinterpret_cast<D*>(term.line);
        const double precision = 1 / term.variances[0];
        const D change = (g - line * precision) / (h + precision);
        line += change;
        term.moments[0] += (line * line).mean();
        term.moments[1] += (h / (h + precision)).mean();
        for (int k = 0; k < term.size; k++) {
            step[k] = change * (D(term.knots[k]) - centre);
            descent[k] -= change * (times_knots(term, k) - centre * row_sum(k));
        }
    }

    // The remainder is a random walk along the knots, so its system has three diagonals.
    void solve_walk(const Term& term) {
        D* remainder = reinterpret_cast<D*>(term.remainder);
        const int last = term.size - 1;
        const double unit = last / 4.0, precision = unit / term.variances[1];
        const auto own = [&](int k) {
            return diagonal[k] + precision * ((k > 0) + (k < last) + 1e-9);
        };
        const auto next = [&](int k) { return beside[k] - precision; };
        down.resize(term.size), up.resize(term.size);
        for (int k = 0; k < last; k++) {
            const D tension = (remainder[k + 1] - remainder[k]) * precision;
            descent[k] += tension, descent[k + 1] -= tension;
        }
        down[0] = own(0), up[last] = own(last);
        for (int k = 1; k <= last; k++) {
            const D factor = next(k - 1) / down[k - 1];
            down[k] = own(k) - factor * next(k - 1);
            descent[k] -= factor * descent[k - 1];
            up[last - k] = own(last - k) - next(last - k) * next(last - k) / up[last - k + 1];
        }
        D change, df(-1);  // the constant is the intercept's
        for (int k = last; k >= 0; k--) {
            change = (descent[k] - next(k) * change) / down[k];
            step[k] += change, remainder[k] += change;
            const D inverse = D(1) / (down[k] + up[k] - own(k));
            df += inverse * diagonal[k];
            if (k < last) {
                df -= inverse * next(k) / up[k + 1] * beside[k] * 2;
                const D rise = remainder[k + 1] - remainder[k];
                term.moments[2] += (rise * rise).mean() * unit;
            }
        }
        term.moments[3] += df.mean() > 0 ? df.mean() : 0;
    }

   public:
    // Weigh the rows' derivatives in place, as `scaled_derivatives` in backfit.py does, and take the
    // intercept's step, whose mean this gives. `weights` are 0 in the fold that holds a row out.
    double begin(const Rows& rows, const float* weights, float dispersion, bool is_linear) {
        scores = reinterpret_cast<F*>(rows.scores), n_rows = rows.n;
        gradients = reinterpret_cast<F*>(rows.gradients);
        hessians = reinterpret_cast<F*>(rows.hessians);
        for (int64_t i = 0; i < n_rows * FOLDS && !is_linear; i++)
            rows.hessians[i] = std::max(rows.hessians[i], std::abs(rows.gradients[i]) / 4) + 1e-6f;
        D gradient, hessian(1);
        for (int64_t i = 0; i < n_rows; i++) {
            const F weight = reinterpret_cast<const F*>(weights)[i] * (1 / dispersion);
            gradients[i] *= weight, hessians[i] *= weight;
            gradient += D(gradients[i]), hessian += D(hessians[i]);
        }
        const D change = D() - gradient / hessian;
        for (int64_t i = 0; i < n_rows; i++)
            scores[i] += F(change), gradients[i] += hessians[i] * F(change);
        moved_codes = nullptr;
        return change.mean();
    }

    // Move the term to its best values given all others, fitting only `share` of the residuals.
    void update(const Term& term, double share) {
        if (!moved_codes) moves.assign(size_t(term.size) * STEPS, F()), moved_codes = term.codes;
        gather(term);
        for (D& each : descent) each *= share;
        if (!term.knots) solve_categories(term);
        if (term.knots) solve_line(term);
        if (term.knots && term.size > 2) solve_walk(term);

        const int steps = term.knots ? STEPS : 1;
        moves.resize(size_t(term.size) * steps);
        for (int k = 0; k < term.size; k++) {
            reinterpret_cast<D*>(term.values)[k] += step[k];
            const F here(step[k]), rise(step[k + 1] - step[k]);
            for (int s = 0; s < steps; s++) moves[k * steps + s] = here + rise * (float(s) / STEPS);
        }
        moved_codes = term.codes;
    }

    // Add the last term's step to the scores.
    void end() {
        for (int64_t i = 0; i < n_rows && moved_codes; i++) scores[i] += moves[moved_codes[i]];
    }
};

}  // namespace crf
