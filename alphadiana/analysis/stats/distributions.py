"""The beta and Student distributions. Importing SciPy's would add a third to the CPU time of
`aggregate` and `compare`; the tests hold these to its values."""

import itertools
import math
from functools import cache

_TINY = 1e-300


def beta_cdf(x: float, a: float, b: float) -> float:
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only below the mode
        return 1 - _lower_tail(1 - x, b, a)
    return _lower_tail(x, a, b)


def _lower_tail(x: float, a: float, b: float) -> float:
    """Evaluate the incomplete beta function's continued fraction, by Lentz's method."""
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in itertools.count(1):
        m = step // 2
        top = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = top * x / ((a + step - 1) * (a + step))
        upper = (1 + term / upper) or _TINY
        lower = 1 / ((1 + term * lower) or _TINY)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)


def beta_quantile(q: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    while high - low > 1e-13 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if beta_cdf(middle, a, b) < q else (low, middle)
    return high


def student_p_value(t: float, degrees: float) -> float:
    """Return the two-sided p-value of a t statistic."""
    return beta_cdf(degrees / (degrees + t * t), degrees / 2, 0.5)


@cache
def student_critical(degrees: float, level: float = 0.95) -> float:
    x = beta_quantile(level, 0.5, degrees / 2)
    return math.sqrt(degrees * x / (1 - x))
