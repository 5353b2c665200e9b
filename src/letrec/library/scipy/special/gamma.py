"""The slopes of the gamma function and its kin, among them the distribution functions."""

import math
from typing import Any

from letrec.library.scipy.special.terms import (
    COMPLEX_SLOPES,
    SLOPES,
    by_differences,
    horner,
    inverse,
    like,
    sp,
)
from letrec.primitives.scalar import (
    ABSOLUTE,
    COS,
    EXP,
    FLOOR,
    GREATER,
    LESS,
    LOG,
    LOG1P,
    MAXIMUM,
    MINIMUM,
    POWER,
    RINT,
    SELECT,
    SIN,
    SQRT,
    TRUNC,
    Term,
)

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""B₂, B₄ and so on, from which the asymptotic series of log Γ and its derivatives are made."""
_SHIFT = 10
"""From here on those series are exact to rounding."""


def _trigamma(x: Term) -> Term:
    """By ψ'(x) = ψ'(x + 1) + 1 / x² and, below zero, by reflection. `zeta` is far slower."""
    start = SELECT(LESS(x, 0), 1 - x, x)
    r = 1 / (start + _SHIFT)
    value = r * (1 + r * (0.5 + r * horner(_BERNOULLI, r * r)))
    for step in reversed(range(_SHIFT)):
        value = value + (r := 1 / (start + step)) * r
    cosecant = math.pi / SIN(math.pi * (x - RINT(x)))
    return SELECT(LESS(x, 0), cosecant * cosecant - value, value)


def _digamma_rise(x: Term, by: Term) -> Term:
    """ψ(x + by) - ψ(x). For a short step, each term of the series has `by` factored out."""
    r, s = 1 / (x + _SHIFT), 1 / (x + by + _SHIFT)
    *lower, value = (0, *(b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)))
    at_r: Any = value
    quotient: Any = 0  # Horner's scheme for the divided difference between r² and s²
    for coefficient in reversed(lower):
        quotient, at_r = quotient * (s * s) + at_r, at_r * (r * r) + coefficient
    rise = LOG1P(by * r) + by * r * s * (0.5 + (r + s) * quotient)
    for step in reversed(range(_SHIFT)):
        rise = rise + by / (x + step) / (x + by + step)
    return SELECT(LESS(ABSOLUTE(by), x / 2), rise, sp.psi(x + by) - sp.psi(x))


def _reciprocal_slope(y: Term, x: Term) -> Term:
    """Of y = 1 / Γ(x). Reflection cancels the poles of ψ with the zeros of y."""
    reflected = sp.gamma(1 - x) * COS(math.pi * x) - y * sp.psi(1 - x)
    return SELECT(LESS(x, 0.5), reflected, -y * sp.psi(x))


def _binomial_slopes(y: Term, n: Term, k: Term) -> tuple[Term, Term]:
    def times_digamma(j: Term) -> Term:
        """y ψ(j + 1), for either lower index, by reflection where it has poles."""
        reflected = y * sp.psi(-j) + sp.beta(n + 1, -j) * COS(math.pi * j)
        return SELECT(LESS(j, -0.5), reflected, y * sp.psi(j + 1))

    rest = times_digamma(n - k)
    by_n = SELECT(LESS(n - k, -0.5), y * sp.psi(n + 1) - rest, y * _digamma_rise(n - k + 1, k))
    return by_n, rest - times_digamma(k)


def _gamma_density(a: Term, given: Term) -> Term:
    """xᵃ⁻¹ e⁻ˣ / Γ(a). For a large `a`, Stirling's series takes out the terms that would cancel."""
    x = MINIMUM(given, 1e300)
    log_ratio = SELECT(LESS(x, a / 2), LOG(x / a), LOG1P((x - a) / a))
    series = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]
    rest = horner(series, 1 / (a * a)) / a + LOG(2 * math.pi * a) / 2
    large = EXP((a - 1) * log_ratio - (x - a) - rest)
    root = EXP(-x / 2)
    small = POWER(MINIMUM(x, 1e4), a - 1) * root * root * sp.rgamma(a)
    return SELECT(GREATER(a, _SHIFT), large, small)


def _log_size(x: Term) -> Term:
    return MINIMUM(ABSOLUTE(LOG(x)), 700)


def _gamma_slopes(sign: int, lower: Term, a: Term, x: Term) -> tuple[Term, Term]:
    """Only the smaller tail has the digits for a difference. The other is asked at its zero."""
    is_lower = LESS(lower, 0.5)
    left, right = SELECT(is_lower, x, 0), SELECT(is_lower, math.inf, x)
    scale = MINIMUM(1 / (_log_size(x / (a + 1)) + 1 / SQRT(a + 1)), 128 * a)
    by_a = by_differences(lambda a: sp.gammainc(a, left) - sp.gammaincc(a, right), a, scale)
    return sign * by_a, sign * _gamma_density(a, x)


def _beta_slopes(sign: int, lower: Term, a: Term, b: Term, x: Term) -> tuple[Term, ...]:
    is_lower, n = LESS(lower, 0.5), a + b
    left, right = SELECT(is_lower, x, 0), SELECT(is_lower, 1, x)

    def tail(a: Term, b: Term) -> Any:
        return sp.betainc(a, b, left) - sp.betaincc(a, b, right)

    def scale(a: Term, b: Term, x: Term) -> Term:
        rate = _log_size(x * (n + 1) / (a + 1)) + SQRT((b + 1) / (a + 1) / (n + 1)) + 1 / n
        return MINIMUM(1 / rate, 128 * a)

    by_a = by_differences(lambda a: tail(a, b), a, scale(a, b, x))
    by_b = by_differences(lambda b: tail(a, b), b, scale(b, a, 1 - x))
    # As a quotient of gamma densities, it keeps its digits for large shapes.
    by_x = _gamma_density(a, n * x) / _gamma_density(n, n) * n * _gamma_density(b, n * (1 - x))
    return sign * by_a, sign * by_b, sign * by_x


def _student_slopes(y: Term, given: Term, t: Term) -> tuple[Term, Term]:
    df, sign = MINIMUM(given, 1e300), SELECT(LESS(t, 0), 1, -1)
    log = LOG1P(t * t / df)
    scale = 1 / (1 / df + MINIMUM(log * MINIMUM(log, 1), 700))
    by_df = sign * by_differences(lambda df: sp.stdtr(df, sign * t), df, scale)
    return by_df, EXP(-(df + 1) / 2 * log) * sp.poch(df / 2, 0.5) / SQRT(df * math.pi)


def _fisher(m: Term, n: Term, x: Term) -> Term:
    """The lower tail less a constant, from whichever end is the nearer."""
    upper = sp.betainc(n / 2, m / 2, n / (n + m * x))
    lower = sp.betainc(m / 2, n / 2, m * x / (n + m * x))
    return SELECT(LESS(m * x, n), lower, -upper)


def _zeta_slope(function: Any, s: Term, q: Any) -> Term:
    return by_differences(function, s, 1 / (1 / ABSOLUTE(s - 1) + 1 + _log_size(q)))


SLOPES.update(
    psi=lambda y, x: [_trigamma(x)],
    gammaln=lambda y, x: [sp.psi(x)],
    loggamma=lambda y, x: [sp.psi(x)],
    gamma=lambda y, x: [y * sp.psi(x)],
    rgamma=lambda y, x: [_reciprocal_slope(y, x)],
    gammasgn=lambda y, x: [0],
    beta=lambda y, a, b: (-y * _digamma_rise(a, b), -y * _digamma_rise(b, a)),
    betaln=lambda y, a, b: (-_digamma_rise(a, b), -_digamma_rise(b, a)),
    poch=lambda y, x, m: (y * _digamma_rise(x, m), y * sp.psi(x + m)),
    binom=_binomial_slopes,
    gammainc=lambda y, a, x: _gamma_slopes(1, y, a, x),
    gammaincc=lambda y, a, x: _gamma_slopes(-1, 1 - y, a, x),
    gammaincinv=inverse("gammainc"),
    gammainccinv=inverse("gammaincc"),
    betainc=lambda y, a, b, x: _beta_slopes(1, y, a, b, x),
    betaincc=lambda y, a, b, x: _beta_slopes(-1, 1 - y, a, b, x),
    betaincinv=inverse("betainc"),
    betainccinv=inverse("betaincc"),
    stdtr=_student_slopes,
    stdtrit=inverse("stdtr"),
    chdtr=like(lambda df, x: sp.gammainc(df / 2, x / 2)),
    chdtrc=like(lambda df, x: sp.gammaincc(df / 2, x / 2)),
    chdtri=inverse("chdtrc"),
    gdtr=like(lambda rate, a, x: sp.gammainc(a, rate * x)),
    gdtrc=like(lambda rate, a, x: sp.gammaincc(a, rate * x)),
    fdtr=like(_fisher),
    fdtrc=like(lambda m, n, x: -_fisher(m, n, x)),
    fdtri=inverse("fdtr"),
    pdtr=lambda y, k, mean: (0, -_gamma_density(FLOOR(k) + 1, mean)),
    pdtrc=lambda y, k, mean: (0, _gamma_density(FLOOR(k) + 1, mean)),
    bdtr=like(lambda k, n, p: sp.betaincc(FLOOR(k) + 1, TRUNC(n) - FLOOR(k), p)),
    bdtrc=like(lambda k, n, p: sp.betainc(FLOOR(k) + 1, TRUNC(n) - FLOOR(k), p)),
    nbdtr=like(lambda k, n, p: sp.betainc(TRUNC(n), TRUNC(k) + 1, p)),
    nbdtrc=like(lambda k, n, p: sp.betaincc(TRUNC(n), TRUNC(k) + 1, p)),
    _zeta=lambda y, s, q: (_zeta_slope(lambda s: sp._zeta(s, q), s, q), -s * sp._zeta(s + 1, q)),
    _riemann_zeta=lambda y, s: [_zeta_slope(sp.zetac, s, MAXIMUM(-s, 1))],
    zetac=lambda y, s: [_zeta_slope(sp.zetac, s, MAXIMUM(-s, 1))],
)
COMPLEX_SLOPES.update(gamma=lambda y, z: [y * sp.psi(z)], loggamma=lambda y, z: [sp.psi(z)])
