"""The slopes of the error function, the exponential integrals, and their kin."""

import math
from typing import Any

from letrec.library.scipy.special.terms import (
    COMPLEX_SLOPES,
    SLOPES,
    Complex,
    horner,
    inverse,
    like,
    sp,
)
from letrec.primitives.scalar import (
    ABSOLUTE,
    COS,
    COSH,
    EQUAL,
    ERF,
    EXP,
    GREATER,
    GREATER_EQUAL,
    LESS,
    LOG,
    MAXIMUM,
    SELECT,
    SIN,
    SINH,
    Term,
)

_ROOT_TWO, _ROOT_PI = math.sqrt(2), math.sqrt(math.pi)
_ROOT_TWO_PI = _ROOT_TWO * _ROOT_PI
_DAWSON = [0, *(-math.prod(range(1, 2 * k, 2)) / 2**k for k in range(1, 21))]
"""The slope of Dawson's integral in powers of 1 / x², exact to rounding from 8 on."""


def _mills_excess(x: Term) -> Any:
    """φ(x) / Φ(-x) - x, by Laplace's continued fraction, for x above 6."""
    fraction: Any = 0
    for depth in range(24, 0, -1):
        fraction = depth / (x + fraction)
    return fraction


def _log_normal_slope(y: Term, x: Term) -> list[Term]:
    return [SELECT(LESS(x, -6), _mills_excess(-x) - x, EXP(-x * x / 2 - y) / _ROOT_TWO_PI)]


def _scaled_complement_slope(y: Term, x: Term) -> list[Term]:
    far = -_ROOT_TWO * y * _mills_excess(_ROOT_TWO * x)
    return [SELECT(GREATER(x, 4.25), far, 2 * x * y - 2 / _ROOT_PI)]


def _dawson_slope(y: Term, x: Term) -> list[Term]:
    return [SELECT(GREATER(ABSOLUTE(x), 8), horner(_DAWSON, 1 / (x * x)), 1 - 2 * x * y)]


def _faddeeva_slope(y: Complex, z: Complex) -> list[Complex]:
    is_far = GREATER(SELECT(GREATER_EQUAL(z.imag, 0), z.size(), 0), 8)
    far: Complex = horner(_DAWSON, (inverse := z.inverse()) * inverse) * (2j / _ROOT_PI)
    return [far.where(is_far, z * y * -2 + 2j / _ROOT_PI)]


def _voigt(x: Term, sigma: Term, gamma: Term) -> Any:
    return sp.wofz(Complex(x, gamma) * (1 / (_ROOT_TWO * sigma))).real / (_ROOT_TWO_PI * sigma)


def _over_x(sine: Term, x: Term, sign: int) -> Term:
    series = horner([1 / math.factorial(2 * k + 1) for k in range(6)], sign * x * x)
    return SELECT(LESS(ABSOLUTE(x), 0.1), series, sine / x)


def _spence_slope(y: Term, x: Term) -> list[Term]:
    series = horner([-1 / k for k in range(1, 11)], 1 - x)
    return [SELECT(LESS(ABSOLUTE(1 - x), 0.01), series, LOG(x) / (1 - x))]


def _exponential_slopes(y: Term, n: Term, x: Term) -> tuple[int, Term]:
    return 0, SELECT(EQUAL(n, 0), -y * (1 + 1 / x), -sp.expn(MAXIMUM(n - 1, 0), x))


def _owen_slopes(y: Term, h: Term, a: Term) -> tuple[Term, Term]:
    by_h = -EXP(-h * h / 2) * ERF(a * h / _ROOT_TWO) / (2 * _ROOT_TWO_PI)
    return by_h, EXP(-h * h * (1 + a * a) / 2) / (2 * math.pi * (1 + a * a))


SLOPES.update(
    erfinv=lambda y, x: [_ROOT_PI / 2 * EXP(y * y)],
    erfcinv=lambda y, x: [-_ROOT_PI / 2 * EXP(y * y)],
    erfi=lambda y, x: [2 / _ROOT_PI * EXP(x * x)],
    erfcx=_scaled_complement_slope,
    dawsn=_dawson_slope,
    voigt_profile=like(_voigt),
    ndtri=lambda y, p: [_ROOT_TWO_PI * EXP(y * y / 2)],
    log_ndtr=_log_normal_slope,
    ndtri_exp=inverse("log_ndtr"),
    owens_t=_owen_slopes,
    fresnel=lambda y, x: [(SIN(math.pi / 2 * x * x), COS(math.pi / 2 * x * x))],
    exp1=lambda y, x: [-EXP(-x) / x],
    expi=lambda y, x: [EXP(x) / x],
    expn=_exponential_slopes,
    sici=lambda y, x: [(_over_x(SIN(x), x, -1), COS(x) / x)],
    shichi=lambda y, x: [(_over_x(SINH(x), x, 1), COSH(x) / x)],
    spence=_spence_slope,
)
COMPLEX_SLOPES.update(
    erf=lambda y, z: [(-z * z).exp() * (2 / _ROOT_PI)],
    erfc=lambda y, z: [(-z * z).exp() * (-2 / _ROOT_PI)],
    wofz=_faddeeva_slope,
    exp1=lambda y, z: [-(-z).exp() * z.inverse()],
    expi=lambda y, z: [z.exp() * z.inverse()],
)
