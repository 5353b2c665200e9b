"""The functions of `scipy.special` that are formulas in others, and so run as vector code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from letrec.library.intrinsics import convert, known, primitive, promoted, select, with_slope
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_floats, asarray
from letrec.library.numpy.dtypes import finfo
from letrec.library.numpy.elementwise import logaddexp
from letrec.library.numpy.shapes import at_least_1d, broadcast_arrays, drop_axes, some_axes
from letrec.library.registry import F
from letrec.primitives.scalar import ERF, ERFC

FORMULAS: dict[np.ufunc, Callable[..., Any]] = {}
"""The bodies of ufuncs, on real scalars."""


def formula_for(ufunc: np.ufunc) -> Callable[[F], F]:
    return lambda function: FORMULAS.setdefault(ufunc, function)  # type: ignore[return-value]


@formula_for(special.erf)
def erf(x: Any) -> Any:
    return primitive(ERF, None, x)


@formula_for(special.erfc)
def erfc(x: Any) -> Any:
    return primitive(ERFC, None, x)


@formula_for(special.ndtr)
def ndtr(x: Any) -> Any:
    return erfc(x * -math.sqrt(0.5)) / 2


def _zero_times_log(x: Any, y: Any = 0) -> Any:
    """`x * log(y)` where `x` is zero and the logarithm infinite."""
    steep = x * convert(-math.inf, x.dtype)
    return with_slope(convert(0, x.dtype), select(y == math.inf, -steep, steep))


def _times_log(x: Any, y: Any, log: Any) -> Any:
    return select((x == 0) & (y == y) & ~np.isfinite(log), _zero_times_log(x, y), x * log)


@formula_for(special.entr)
def entr(x: Any) -> Any:
    return select(x < 0, -math.inf, -xlogy(x, x))


def _log_ratio(x: Any, y: Any) -> Any:
    """The quotient would lose digits near one, and may leave the range of floats."""
    limits, ratio = finfo(x.dtype), x / y
    is_near, bound = (ratio > 0.5) & (ratio < 2), limits.max**0.25
    is_far = (ratio < 1 / bound) | (ratio > bound)
    log = np.log(select(is_far, x, ratio)) - np.log(select(is_far, y, 1))
    return select(is_near, np.log1p((x - y) / y), log)


@formula_for(special.rel_entr)
def rel_entr(x: Any, y: Any) -> Any:
    outside = select((x == 0) & (y >= 0), _zero_times_log(x), convert(math.inf, x.dtype))
    return select((x <= 0) & (y == y) | (y <= 0) & (x == x), outside, x * _log_ratio(x, y))


@formula_for(special.xlog1py)
def xlog1py(x: Any, y: Any) -> Any:
    return _times_log(x, y, np.log1p(y))


@formula_for(special.expit)
def expit(x: Any) -> Any:
    small = np.exp(select(x < 0, x, -x))
    return select(x < 0, small, 1) / (1 + small)


@formula_for(special.log_expit)
def log_expit(x: Any) -> Any:
    return -logaddexp(-x, convert(0, x.dtype))


@formula_for(special.logit)
def logit(p: Any) -> Any:
    # Near a half the quotient is close to one, and its logarithm would lose digits.
    centred = 2 * (p - 0.5)
    return select(abs(centred) < 0.3, np.log1p(centred) - np.log1p(-centred), np.log(p / (1 - p)))


@formula_for(special.xlogy)
def xlogy(x: Any, y: Any) -> Any:
    return _times_log(x, y, np.log(y))


def _finite_peak(x: Any, axis: Any) -> Any:
    peak = np.max(x, axis, None, True)
    return select(np.isfinite(peak), peak, 0)


@implements(special.logsumexp)
def logsumexp(a: ArrayLike, axis: Any = None, b: ArrayLike = None, keepdims: bool = False) -> Any:
    if b is not None:
        dtype = promoted(np.asarray(a), b if np.isscalar(b) else np.asarray(b), 1.0)
        a, b = broadcast_arrays(asarray(a, dtype), asarray(b, dtype))
    x = at_least_1d(as_floats(a))
    if x.size == 0:
        return np.sum(x, axis, None, None, keepdims) - math.inf
    peak = _finite_peak(x if b is None else select(b == 0, -math.inf, x), axis)
    # Taking a largest term out keeps the digits of a sum that is barely more than it.
    terms = select(x == peak, np.expm1(x - peak), np.exp(x - peak))
    if b is None:
        ones = np.sum(x == peak, axis, x.dtype, None, True)
        result = np.log1p(np.sum(terms, axis, None, None, True) + (ones - 1)) + peak
    else:
        # A weight of zero hides any term, and still has a slope where the term is finite.
        rest = np.sum(select((b == 0) & ~np.isfinite(terms), 0, b * terms), axis, None, None, True)
        top = np.sum(select(x == peak, b, 0), axis, None, None, True)
        split = np.log1p(rest / top) + np.log(top)
        result = select(abs(rest) < top, split, np.log(rest + top)) + peak
    return result if known(keepdims) else drop_axes(result, some_axes(axis, x.ndim))[()]


@implements(special.softmax)
def softmax(x: ArrayLike, axis: Any = None) -> Any:
    x = asarray(x)
    terms = np.exp(x - np.max(x, axis, None, True))
    return terms / np.sum(terms, axis, None, None, True)


@implements(special.log_softmax)
def log_softmax(x: ArrayLike, axis: Any = None) -> Any:
    x = asarray(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, None, None, True))
