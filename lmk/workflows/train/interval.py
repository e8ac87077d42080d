"""Bounds that hold nine times in ten. Their constants were chosen with ``benchmarks/promise.py --validation``."""

import math

from torch import Tensor

_NEW = 20  # images, whose mean error is to lie within
_USUAL_SPREAD, _USUAL_WEIGHT = (
    0.5,
    3,
)  # the errors' coefficient of variation, and how many instances that belief is worth
_FLOOR = 0.1  # the model that is kept is not the one that was validated, nor are new images quite like the old
_SKEW = 1.5  # a few instances seldom include a gross failure, so the upper end lies further off
_FEW, _VIDEO = 3, 3  # further: over the number of training instances; a factor, since a video's later frames drift


def mean_error_interval(errors: Tensor, trained_on: int, is_video: bool) -> tuple[float, float]:
    """From the held-out instances' ``(n,)`` errors: Student's interval for the logarithm of their mean, widened."""
    from scipy.special import stdtrit  # slow to import

    errors = errors[errors.isfinite()].double()
    mean, count = float(errors.mean()), len(errors)
    if not mean > 0:
        return mean, mean
    freedom = count - 1 + _USUAL_WEIGHT
    variance = (float((errors / mean - 1).square().sum()) + _USUAL_WEIGHT * _USUAL_SPREAD**2) / freedom
    reach = float(stdtrit(freedom, 0.95)) * math.sqrt(variance * (1 / count + 1 / _NEW) + _FLOOR**2)
    drift = _VIDEO if is_video else 1
    return mean * math.exp(-reach) / drift**0.25, mean * math.exp(_SKEW * reach + _FEW / trained_on) * drift


def most_missed(missed: int, count: int) -> float:
    """The upper end of Clopper and Pearson's interval for the share.

    >>> round(most_missed(0, 60), 3), most_missed(2, 2)
    (0.049, 1.0)
    """
    from scipy.special import betaincinv

    return float(betaincinv(missed + 1, count - missed, 0.95)) if missed < count else 1.0
