"""Functions that rest on x = n ln 2 + r, where |r| <= ln 2 / 2 and exp x = 2^n exp r."""

from collections.abc import Callable

from letrec.native.assembly import F32, F64, Value
from letrec.native.lowering.vector_math import coefficients
from letrec.native.lowering.vector_math.floats import (
    LN2,
    at_least,
    at_most,
    even_and_odd,
    exact_product,
    exact_sum,
    format_of,
    fused,
    magnitude,
    muladd,
    nearest_whole,
    pieces,
    polynomial,
    two_to,
)

_LN2 = float(LN2)
_SHORT_LN2 = {
    F32: (0.693359375, -2.1219444005469057e-4),
    F64: (0.6931471803691238, 1.9082149292705877e-10),
}
"""The first part has so few bits that its product with any n is exact."""


def _reduce(x: Value) -> tuple[Value, Value]:
    n, whole = nearest_whole(x, 1 / _LN2)
    high, low = _SHORT_LN2[x.element]
    return whole, muladd(n, -low, muladd(n, -high, x))


def _near_zero(r: Value) -> Value:
    """exp r - 1."""
    return muladd(r * r, polynomial(r, coefficients.EXP), r)


def _doublings(x: Value) -> int:
    """So many take one to infinity, and so many halvings to zero."""
    form = format_of(x)
    return form.bias + form.mantissa_bits + 3


def _within(x: Value, limit: float) -> Value:
    return at_most(at_least(x, -limit), limit)


def _scales(n: Value, like: Value) -> tuple[Value, Value]:
    """Two factors of 2^n. Scaling in two steps reaches both the subnormals and infinity."""
    form = format_of(like)
    exponents = n + 2 * form.bias
    half = exponents.binary("lshr", 1)
    first, second = (
        (part << form.mantissa_bits).convert("bitcast", like.element)
        for part in (half, exponents - half)
    )
    return first, second


def _exponential(x: Value, unit: float, reduce: Callable[[Value], tuple[Value, Value]]) -> Value:
    """A product that underflows takes several times as long, so a plain zero needs none."""
    is_zero = x < -_doublings(x) * unit
    n, r = reduce(is_zero.select(x.like(0), at_most(x, _doublings(x) * unit)))
    first, second = _scales(n, r)
    return muladd(_near_zero(r), first, first) * is_zero.select(x.like(0), second)


def exp(x: Value) -> Value:
    return _exponential(x, _LN2, _reduce)


def exp2(x: Value) -> Value:
    def reduce(x: Value) -> tuple[Value, Value]:
        n, whole = nearest_whole(x, 1)
        return whole, (x - n) * _LN2

    return _exponential(x, 1, reduce)


def exp_of_pair(high: Value, low: Value) -> Value:
    """Only the last sum rounds noticeably, so a result that is a float comes out exactly."""
    limit = _doublings(high) * _LN2
    low, high = (magnitude(high) < limit).select(low, 0), _within(high, limit)
    n, whole = nearest_whole(high, 1 / _LN2)
    r, rest = (fused(n, -part, x) for part, x in zip(pieces(LN2, n), (high, low), strict=True))
    tail = r * r * polynomial(r, coefficients.EXP)
    head, lost = exact_sum(r.like(1), r)
    first, second = _scales(whole, r)
    return (head + muladd(rest, head + tail, lost + tail)) * first * second


def _unless_tiny(x: Value, result: Value) -> Value:
    """For a function with slope one at zero, whose formula would round a subnormal."""
    return (magnitude(x) < 4 * format_of(x).tiny).select(x, result)


def expm1(x: Value) -> Value:
    n, r = _reduce(at_most(at_least(x, -40), (format_of(x).bias + 1.25) * _LN2))
    half = two_to(n - 1, x)  # the whole may overflow where the result does not
    return _unless_tiny(x, muladd(_near_zero(r), half, half - 0.5) * 2)


def _hyperbolic(x: Value, is_sine: bool) -> Value:
    """By the addition theorem, from the functions at n ln 2 and at r."""
    n, r = _reduce(at_most(magnitude(x), (format_of(x).bias + 2.25) * _LN2))
    rising, falling = two_to(n - 2, x), two_to(n.like(-2) - n.intrinsic("smin", 64), x)
    same, other = rising + falling, rising - falling
    if is_sine:
        same, other = other, same
    square = r * r
    even, odd = even_and_odd(square, coefficients.EXP)
    sine = muladd(r * square, odd, r)
    return (same + muladd(other, sine, same * (square * even))) * 2


def sinh(x: Value) -> Value:
    return _unless_tiny(x, _hyperbolic(x, is_sine=True).intrinsic("copysign", x))


def cosh(x: Value) -> Value:
    return _hyperbolic(x, is_sine=False)


def tanh(x: Value) -> Value:
    n, r = _reduce(at_most(magnitude(x), 20) * 2)
    scale = two_to(n, x)
    less_one = muladd(_near_zero(r), scale, scale - 1)
    return (less_one / (less_one + 2)).intrinsic("copysign", x)


_ERF_IS_ONE = {F32: 4, F64: 6}
_ERFC_IS_ZERO = {F32: 10.25, F64: 27.3}
_POLE = {F32: 2, F64: 4}


def erf(x: Value) -> Value:
    size = at_most(magnitude(x), _ERF_IS_ONE[x.element])
    near = muladd(size, polynomial(size * size, coefficients.ERF), size)
    n, r = _reduce(polynomial(size - 1, coefficients.LOG_ERFC))
    scale = two_to(n, x)
    far = muladd(-_near_zero(r), scale, x.like(1) - scale)
    return (size > 1).select(far, near).intrinsic("copysign", x)


def erfc(x: Value) -> Value:
    """(1 + 2x) exp(x²) erfc x is nearly constant in t = (x - pole) / (x + pole).

    That is from Shepherd and Laframboise (1981). One division serves for both quotients, since
    each is then corrected by its residual.
    """
    size, pole = at_most(magnitude(x), _ERFC_IS_ZERO[x.element]), _POLE[x.element]
    shifted, linear = size + pole, muladd(size, 2, 1)
    inverse = x.like(1) / (shifted * linear)
    over_shifted, over_linear = inverse * linear, inverse * shifted
    t = muladd(over_shifted, -2 * pole, 1)
    t = muladd(fused(-t, size, fused(t + 1, -pole, size)), over_shifted, t)
    excess = polynomial(t, coefficients.SCALED_ERFC)
    rough = muladd(excess, over_linear, over_linear)
    residual = fused(rough * -2, size, 1) - rough + excess
    quotient = muladd(residual, over_linear, rough)
    square, lost = exact_product(size, -size)
    n, r = _reduce(square)
    first, second = _scales(n, x)
    result = muladd(_near_zero(r + lost), quotient, quotient) * first * second
    return (x < 0).select(x.like(2) - result, result)
