"""Functions that rest on x = 2^k (1 + f), where 1 + f is within a factor of √2 of one.

With s = f / (2 + f), log(1 + f) is 2 artanh s.
"""

import math
from fractions import Fraction

from letrec.native.assembly import Value
from letrec.native.lowering.vector_math import coefficients
from letrec.native.lowering.vector_math.floats import (
    LN2,
    LN10,
    Pair,
    bits_of,
    exact_product,
    exact_sum,
    format_of,
    fused,
    magnitude,
    muladd,
    pieces,
    polynomial,
)

_HUGE = 2.0**28
"""Beyond this, adding one to a square changes nothing."""


def _split_normal(x: Value) -> tuple[Value, Value, Value]:
    """The floats k and f, and the integer k plus the bias."""
    form, least = format_of(x), bits_of(x.like(math.sqrt(0.5)))
    width = form.mantissa_bits
    moved = bits_of(x) + (bits_of(x.like(1)) - least)
    biased, whole = moved.binary("lshr", width), x.like(2.0**width)
    k = (biased | bits_of(whole)).convert("bitcast", x.element) - (2.0**width + form.bias)
    return k, ((moved & (1 << width) - 1) + least).convert("bitcast", x.element) - 1, biased


def split(x: Value) -> tuple[Value, Value]:
    """The floats k and f, for a positive and finite x."""
    f, form = x.code, format_of(x)
    k, fraction = (f.variable(x.type, part) for part in _split_normal(x)[:2])
    with f.when((is_subnormal := x < form.tiny).any()):
        more, scaled, _ = _split_normal(x * 2.0**form.mantissa_bits)
        k.value = is_subnormal.select(more - form.mantissa_bits, k.value)
        fraction.value = is_subnormal.select(scaled, fraction.value)
    return k.value, fraction.value


def is_regular(x: Value) -> Value:
    return (x > 0) & (x < math.inf)


def _assembled(k: Value, f: Value, log_of_base: Fraction = Fraction(1)) -> Value:
    """The small terms are added first, so that a whole power of the base comes out exactly."""
    s, half_square = f / (f + 2), f * f * 0.5
    z = s * s
    series = muladd(z + z, polynomial(z, coefficients.ARTANH), half_square)
    small = muladd(s, series, -half_square)
    per_f, per_k = pieces(1 / log_of_base, f), pieces(LN2 / log_of_base, f)
    if log_of_base == 1:
        return muladd(k, per_k[0], f + muladd(k, per_k[1], small))
    small = muladd(f, per_f[1], small * per_f[0])
    small = muladd(k, per_k[1], small) if per_k[1] else small
    return fused(k, per_k[0], fused(f, per_f[0], small))


def _at_the_ends(x: Value, result: Value) -> Value:
    mended = x.code.variable(x.type, result)
    with x.code.when((~is_regular(x)).any()):
        special = x.eq(0).select(x.like(-math.inf), (x < 0).select(x.like(math.nan), x))
        mended.value = is_regular(x).select(result, special)
    return mended.value


def log(x: Value) -> Value:
    return _at_the_ends(x, _assembled(*split(x)))


def log2(x: Value) -> Value:
    return _at_the_ends(x, _assembled(*split(x), LN2))


def log10(x: Value) -> Value:
    return _at_the_ends(x, _assembled(*split(x), LN10))


def log_as_pair(x: Value) -> Pair:
    """With a dozen more bits than a float has, for a positive and finite x."""
    k, f = split(x)
    inverse = f.like(1) / (f + 2)
    s = f * inverse
    s_low = fused(-s, f, muladd(s, -2, f)) * inverse
    z, z_low = exact_product(s, s)
    cube, cube_low = exact_product(z, s)
    third, third_low = pieces(Fraction(1, 3), x)
    factor, factor_low = exact_sum(
        x.like(third), muladd(z, polynomial(z, coefficients.LONG_ARTANH), third_low)
    )
    tail, low = exact_product(cube, factor)
    low = muladd(muladd(z_low, s, cube_low), factor, muladd(cube, factor_low, low))
    low += muladd(s_low, muladd(z, z, z), s_low)  # by the slope of artanh
    artanh, artanh_low = exact_sum(s, tail)
    ln2, ln2_low = pieces(LN2, x)
    whole, whole_low = exact_product(k, ln2)
    total, total_low = exact_sum(whole, artanh + artanh)
    return total, muladd(low + artanh_low, 2, total_low + muladd(k, ln2_low, whole_low))


def _log_of_one_plus(x: Value, doubled: Value | None = None) -> Value:
    """log(1 + x), and ln 2 more where `doubled` holds."""
    form, rounded = format_of(x), x + 1
    k, f, biased = _split_normal(rounded)
    # This is 2^-k, or zero where that is too small to matter.
    exponent = (biased.like(2 * form.bias) - biased).intrinsic("smax", 0)
    scale = (exponent << form.mantissa_bits).convert("bitcast", x.element)
    k = k if doubled is None else doubled.select(k + 1, k)
    return _at_the_ends(rounded, _assembled(k, muladd(x - (rounded - 1), scale, f)))


def log1p(x: Value) -> Value:
    return x.eq(0).select(x, _log_of_one_plus(x))


def arcsinh(x: Value) -> Value:
    size = magnitude(x)
    excess = muladd(size, size / (muladd(size, size, 1).intrinsic("sqrt") + 1), size)
    is_huge = size > _HUGE
    return _log_of_one_plus(is_huge.select(size - 1, excess), is_huge).intrinsic("copysign", x)


def arccosh(x: Value) -> Value:
    t = (x < 1).select(x.like(math.nan), x - 1)
    is_huge = x > _HUGE
    return _log_of_one_plus(is_huge.select(t, t + muladd(t, t, t + t).intrinsic("sqrt")), is_huge)


def arctanh(x: Value) -> Value:
    size = (magnitude(x) > 1).select(x.like(math.nan), magnitude(x))
    return (_log_of_one_plus((size + size) / (x.like(1) - size)) * 0.5).intrinsic("copysign", x)
