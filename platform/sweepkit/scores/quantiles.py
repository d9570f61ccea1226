"""Two quantile functions. SciPy's take longer to import than an interval takes to compute."""

import math

import numpy as np

TAIL = 0.025  # on each side of a 95% interval
NORMAL = 1.959964  # the normal distribution's quantile at 1 - TAIL


def beta_quantile(share: float, a: float, b: float) -> float:
    """Integrated over the logit, where the density is smooth for every a and b."""
    reach = 12 * math.sqrt(1 / a + 1 / b + 1 / a**2 + 1 / b**2)
    logits = math.log(a / b) + np.linspace(-reach, reach, 2001)
    logs = a * logits - (a + b) * np.logaddexp(0, logits)
    density = np.exp(logs - logs.max())
    below = (density.cumsum() - density / 2) / density.sum()
    return float(np.exp(-np.logaddexp(0, -np.interp(share, below, logits))))


def student_quantile(freedom: float) -> float:
    """Student's t at 1 - TAIL."""
    return math.sqrt(freedom * (1 / beta_quantile(2 * TAIL, freedom / 2, 0.5) - 1))
