"""The slopes of the functions that are short formulas, which SciPy rounds with more care."""

import math
from typing import Any

from letrec.library.scipy.special.terms import (
    COMPLEX_SLOPES,
    SLOPES,
    Complex,
    horner,
    inverse,
    sp,
)
from letrec.primitives.scalar import (
    ABSOLUTE,
    EXP,
    GREATER,
    GUARDED_MULTIPLY,
    HYPOT,
    LESS,
    LOG,
    LOG1P,
    POWER,
    SELECT,
    SIGN,
    SIN,
    Term,
)

_DEGREE = math.pi / 180


def _relative_exponential_slope(x: Term) -> Term:
    series = horner([(k + 1) / math.factorial(k + 2) for k in range(12)], x)
    return SELECT(LESS(ABSOLUTE(x), 0.1), series, (EXP(x) * (1 - 1 / x) + 1 / x) / x)


def _box_cox_slopes(base: Term, log: Term, power: Term) -> tuple[Term, Term]:
    return POWER(base, power - 1), log * log * _relative_exponential_slope(power * log)


def _huber_slopes(y: Term, delta: Term, r: Term) -> tuple[Term, Term]:
    is_far = GREATER(ABSOLUTE(r), delta)
    return SELECT(is_far, ABSOLUTE(r) - delta, 0), SELECT(is_far, delta * SIGN(r), r)


def _pseudo_huber_slopes(y: Term, delta: Term, r: Term) -> tuple[Term, Term]:
    length = HYPOT(delta, r)
    excess = r * (r / (length + delta))
    far = delta * SIGN(r) / HYPOT(delta / r, 1)
    return excess * (excess / length), SELECT(GREATER(ABSOLUTE(r), delta), far, delta * r / length)


def _lambert_slope(w: Complex) -> Any:
    return (-w).exp() * (w + 1).inverse()


SLOPES.update(
    expm1=lambda y, x: [EXP(x)],
    log1p=lambda y, x: [1 / (1 + x)],
    cosm1=lambda y, x: [-SIN(x)],
    powm1=lambda y, x, n: (
        GUARDED_MULTIPLY(n, POWER(x, n - 1)),
        GUARDED_MULTIPLY(POWER(x, n), LOG(x)),
    ),
    exp2=lambda y, x: [y * math.log(2)],
    exp10=lambda y, x: [y * math.log(10)],
    cbrt=lambda y, x: [1 / (3 * y * y)],
    round=lambda y, x: [0],
    exprel=lambda y, x: [_relative_exponential_slope(x)],
    sindg=lambda y, x: [_DEGREE * sp.cosdg(x)],
    cosdg=lambda y, x: [-_DEGREE * sp.sindg(x)],
    tandg=lambda y, x: [_DEGREE * (1 + y * y)],
    cotdg=lambda y, x: [-_DEGREE * (1 + y * y)],
    radian=lambda y, *parts: (_DEGREE, _DEGREE / 60, _DEGREE / 3600),
    boxcox=lambda y, x, power: _box_cox_slopes(x, LOG(x), power),
    boxcox1p=lambda y, x, power: _box_cox_slopes(1 + x, LOG1P(x), power),
    inv_boxcox=inverse("boxcox", 0),
    inv_boxcox1p=inverse("boxcox1p", 0),
    huber=_huber_slopes,
    pseudo_huber=_pseudo_huber_slopes,
    kl_div=lambda y, p, q: (LOG(p / q), 1 - GUARDED_MULTIPLY(p, 1 / q)),
    wrightomega=lambda y, x: [SELECT(GREATER(y, 1), 1 - 1 / (1 + y), y / (1 + y))],
)
COMPLEX_SLOPES.update(
    expm1=lambda y, z: [z.exp()],
    log1p=lambda y, z: [(z + 1).inverse()],
    _lambertw=lambda w, z, branch, tolerance: (_lambert_slope(w), 0, 0),
)
