"""Powers and roots. A result that is a float, such as `10.0 ** 3` or `cbrt(27)`, is exact."""

import math

from letrec.native.assembly import Value
from letrec.native.lowering.vector_math import coefficients
from letrec.native.lowering.vector_math.exponentials import exp_of_pair
from letrec.native.lowering.vector_math.floats import (
    bits_of,
    exact_product,
    format_of,
    fused,
    magnitude,
    muladd,
    nearest_whole,
    polynomial,
    two_to,
)
from letrec.native.lowering.vector_math.logarithms import is_regular, log_as_pair, split

_MOST_MULTIPLIED = 32


def power(x: Value, y: Value) -> Value:
    f, size = x.code, magnitude(x)
    log, log_low = log_as_pair(size)
    exponent, low = exact_product(log, y)
    result = f.variable(x.type, exp_of_pair(exponent, muladd(log_low, y, low)))
    with f.when((~(is_regular(x) & (magnitude(y) < math.inf))).any()):
        extreme = ((y < 0) ^ (size > 1)).select(x.like(math.inf), 0)
        extreme = (x.ne(x) | y.ne(y)).select(x + y, extreme)
        value = is_regular(size).select(result.value, extreme)
        value = (y.eq(0) | size.eq(1)).select(x.like(1), value)
        is_whole, half = y.intrinsic("trunc").eq(y), y * 0.5
        is_odd = is_whole & half.intrinsic("trunc").ne(half)
        value = (is_odd & (bits_of(x) < 0)).select(-value, value)
        result.value = (is_regular(-x) & ~is_whole).select(x.like(math.nan), value)
    return result.value


def is_multiplied_out(exponent: float | None) -> bool:
    """Whether `constant_power` takes this exponent."""
    return exponent is not None and abs(exponent) <= _MOST_MULTIPLIED and exponent % 0.5 == 0


def constant_power(x: Value, exponent: float) -> Value:
    count = int(exponent)
    if count == exponent:
        return _whole_power(x, count)
    x = x.eq(-math.inf).select(x.like(math.inf), x + 0.0)  # a power of -0 or -inf is not negative
    whole, root = _whole_power(x, count, roundings=1), x.intrinsic("sqrt")
    return whole * root if exponent > 0 else whole / root


def _whole_power(x: Value, count: int, roundings: int = 3) -> Value:
    """By squaring. If more than so many `roundings` would add up, they are carried along."""
    if count == 0:
        return x.like(1)
    base = x if count > 0 else x.like(1) / x
    steps = [square for bit in f"{abs(count):b}"[1:] for square in (True, False)[: int(bit) + 1]]
    result = base
    if (count - 1 if count > 0 else -2 * count - 1) <= roundings:
        for is_square in steps:
            result *= result if is_square else base
        return result
    low = base_low = x.like(0) if count > 0 else fused(-base, x, 1) * base
    for is_square in steps:
        factor, factor_low = (result, low) if is_square else (base, base_low)
        product, lost = exact_product(result, factor)
        result, low = product, muladd(low, factor, muladd(result, factor_low, lost))
    return (magnitude(low) < magnitude(result)).select(result + low, result)


def cbrt(x: Value) -> Value:
    """A rough root of the mantissa, and one step of Halley's method."""
    k, f = split(magnitude(x))
    thirds, whole = nearest_whole(k, 1 / 3)
    left = muladd(thirds, -3, k)

    def power_of(base: float) -> Value:
        return (left > 0).select(x.like(base), (left < 0).select(x.like(1 / base), 1))

    cube, root = (f + 1) * power_of(2), polynomial(f, coefficients.CBRT) * power_of(math.cbrt(2))
    square, lost = exact_product(root, root)
    residual = muladd(-lost, root, fused(-square, root, cube))
    root = muladd(root, residual / muladd(square + square, root, cube), root)
    return is_regular(magnitude(x)).select((root * two_to(whole, x)).intrinsic("copysign", x), x)


def hypot(x: Value, y: Value) -> Value:
    x, y, bias = magnitude(x), magnitude(y), format_of(x).bias
    size, limit, factor = x + y, 2.0 ** (bias * 3 // 8), 2.0 ** (bias * 3 // 4)

    def scale(down: float) -> Value:
        return (size > limit).select(x.like(down), (size < 1 / limit).select(x.like(1 / down), 1))

    a, b = x * (shrink := scale(1 / factor)), y * shrink
    # The larger is taken first, so that the order of the operands does not matter.
    a, b = (a > b).select(a, b), (a > b).select(b, a)
    length = muladd(a, a, b * b).intrinsic("sqrt") * scale(factor)
    return (x.eq(math.inf) | y.eq(math.inf)).select(x.like(math.inf), length)
