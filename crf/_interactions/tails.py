"""Scores, which are minus the base-10 logarithms of p-values, past the smallest float."""

from __future__ import annotations

import math

from scipy.special import betainc, betaln, chdtrc, gammaln

_TINY = 1e-280


def chi_square_score(statistic: float, df: int) -> float:
    if (p := chdtrc(df, max(statistic, 0))) > _TINY:
        return abs(math.log10(p))
    x, half = statistic / 2, df / 2
    tail = (half - 1) * math.log(x) - x - gammaln(half) - math.log1p((1 - half) / x)
    return -tail / math.log(10)


def f_score(squares: float, df: int, rest: float, residual_df: float) -> float:
    """The F test of a sum of squares against the rest."""
    if residual_df < 0.5 or squares <= 0:
        return 0.0
    left, a, b = max(rest / (squares + max(rest, 0)), 1e-15), df / 2, residual_df / 2
    if (p := betainc(b, a, left)) > _TINY:
        return abs(math.log10(p))
    tail = b * math.log(left) + (a - 1) * math.log1p(-left) - math.log(b) - betaln(a, b)
    return -(tail - math.log1p((1 - a) * left / (b + 1) / (1 - left))) / math.log(10)


def shared_score(score: float, share: float) -> float:
    """Sidak's correction, for a test that has this share of the error rate."""
    if score > 15:
        return score + math.log10(share)
    p = 10.0**-score
    return 0.0 if p >= 1 else abs(math.log10(-math.expm1(math.log1p(-p) / share)))
