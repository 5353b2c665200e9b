"""`scipy.special`."""

import math
from typing import Any

import numpy as np
from scipy import special

from letrec.library.intrinsics import convert, known, primitive, promoted, select, unrolled
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_floats, asarray
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.numpy.elementwise import formula_for, log_add_exp
from letrec.library.numpy.reductions import largest, total
from letrec.library.numpy.shapes import at_least_1d, broadcast_arrays, drop_axes, some_axes
from letrec.primitives.scalar import ERF, ERFC

_STIRLING_FROM = 10
_STIRLING = tuple(float(special.bernoulli(16)[n]) / (n * (n - 1)) for n in range(2, 17, 2))
_STIRLING_SLOPES = tuple((2 * n + 1) * term for n, term in enumerate(_STIRLING))
_AROUND_TWO = (1 - np.euler_gamma, *((-1) ** k * float(special.zetac(k)) / k for k in range(2, 27)))
"""The Taylor coefficients of log Γ(2 + z) / z, enough of them for |z| ≤ 1/2."""


@formula_for(special.erf)
def error_function(x: Any) -> Any:
    return primitive(ERF, None, x)


@formula_for(special.erfc)
def error_complement(x: Any) -> Any:
    return primitive(ERFC, None, x)


@formula_for(special.ndtr)
def normal_distribution(x: Any) -> Any:
    return error_complement(x * -math.sqrt(0.5)) / 2


@formula_for(special.entr)
def entropy_term(x: Any) -> Any:
    return select(x < 0, -math.inf, -x_log_y(x, x))


@formula_for(special.rel_entr)
def relative_entropy_term(x: Any, y: Any) -> Any:
    outside = select((x == 0) & (y >= 0), 0, convert(math.inf, x.dtype))
    return select((x <= 0) & (y == y) | (y <= 0) & (x == x), outside, x * np.log(x / y))


@formula_for(special.xlog1py)
def x_log_1_plus_y(x: Any, y: Any) -> Any:
    log = np.log1p(y)
    return select((x == 0) & (y == y) & ~np.isfinite(log), 0, x * log)


@formula_for(special.expit)
def logistic(x: Any) -> Any:
    small = np.exp(select(x < 0, x, -x))
    return select(x < 0, small, 1) / (1 + small)


@formula_for(special.log_expit)
def log_logistic(x: Any) -> Any:
    return -log_add_exp(-x, convert(0, x.dtype))


@formula_for(special.logit)
def log_odds(p: Any) -> Any:
    # Near a half the quotient is close to one, and its logarithm would lose digits.
    centred = 2 * (p - 0.5)
    return select(abs(centred) < 0.3, np.log1p(centred) - np.log1p(-centred), np.log(p / (1 - p)))


@formula_for(special.xlogy)
def x_log_y(x: Any, y: Any) -> Any:
    log = np.log(y)
    return select((x == 0) & (y == y) & ~np.isfinite(log), 0, x * log)


def _horner(coefficients: Any, x: Any) -> Any:
    value = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = value * x + coefficient
    return value


def _log_gamma_of_positive(x: Any) -> Any:
    # Γ(x + 1) = x Γ(x) carries the series around two to every small x.
    whole = np.rint(x)
    z = x - whole
    factors = np.float64(1)
    for step in unrolled(_STIRLING_FROM)[2:]:
        factors = select(whole > step, factors * (z + step), factors)
    below_two = select(whole < 2, np.log1p(z), 0) + select(whole < 1, np.log(x), 0)
    small = z * _horner(_AROUND_TWO, z) + np.log(factors) - below_two
    correction = _horner(_STIRLING, 1 / (x * x)) / x
    large = (x - 0.5) * (np.log(x) - 1) + (math.log(2 * math.pi) - 1) / 2 + correction
    return select(x < _STIRLING_FROM, small, large)


@formula_for(special.gammaln)
def log_gamma(given: Any) -> Any:
    x = convert(given, FLOAT)
    value = _log_gamma_of_positive(abs(x))
    reflected = math.log(math.pi) - np.log(abs(np.sin(math.pi * (x - np.rint(x))))) - np.log(-x)
    return convert(select(np.isinf(x), x, select(x < 0, reflected - value, value)), given.dtype)


@formula_for(special.digamma)
def digamma(given: Any) -> Any:
    """Stirling's series, reached by ψ(x + 1) = ψ(x) + 1 / x and, from below zero, by reflection."""
    x = convert(given, FLOAT)
    start = select(x < 0, 1 - x, x)
    far = start + _STIRLING_FROM
    value = np.log(far) - 0.5 / far - _horner(_STIRLING_SLOPES, 1 / (far * far)) / (far * far)
    for step in unrolled(_STIRLING_FROM):
        value = value - 1 / (start + step if step else start)
    turn = x - np.rint(x)
    reflected = select(turn == 0, math.nan, value - math.pi / np.tan(math.pi * turn))
    return convert(select(x < 0, reflected, value), given.dtype)


@formula_for(special.betaln)
def log_beta(a: Any, b: Any) -> Any:
    x, y = convert(a, FLOAT), convert(b, FLOAT)
    return convert(log_gamma(x) + log_gamma(y) - log_gamma(x + y), a.dtype)


def _finite_peak(x: Any, axis: Any) -> Any:
    peak = largest(x, axis, None, True)
    return select(np.isfinite(peak), peak, 0)


@implements(special.logsumexp)
def log_sum_exp(a: ArrayLike, axis: Any = None, b: ArrayLike = None, keepdims: bool = False) -> Any:
    if b is not None:
        dtype = promoted(np.asarray(a), b if np.isscalar(b) else np.asarray(b), 1.0)
        a, b = broadcast_arrays(asarray(a, dtype), asarray(b, dtype))
        a = select(b == 0, -math.inf, a)
    x = at_least_1d(as_floats(a))
    if x.size == 0:
        return total(x, axis, None, None, keepdims) - math.inf
    peak = _finite_peak(x, axis)
    terms = np.exp(x - peak)
    if b is None:
        # Taking a largest term out keeps the digits of a sum that is barely more than it.
        others = total(select(x == peak, np.expm1(x - peak), terms), axis, None, None, True)
        ones = total(x == peak, axis, x.dtype, None, True)
        result = np.log1p(others + (ones - 1)) + peak
    else:
        result = np.log(total(b * terms, axis, None, None, True)) + peak
    return result if known(keepdims) else drop_axes(result, some_axes(axis, x.ndim))[()]


@implements(special.softmax)
def softmax(x: ArrayLike, axis: Any = None) -> Any:
    x = asarray(x)
    terms = np.exp(x - largest(x, axis, None, True))
    return terms / total(terms, axis, None, None, True)


@implements(special.log_softmax)
def log_softmax(x: ArrayLike, axis: Any = None) -> Any:
    x = asarray(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - np.log(total(np.exp(shifted), axis, None, None, True))
