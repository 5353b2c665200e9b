"""Elementwise functions that are formulas in others. Each becomes one loop."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from letrec.host.custom import stop_gradient
from letrec.library import registry
from letrec.library.intrinsics import (
    call_formula,
    convert,
    promoted,
    select,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_math import on_complex
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.dtypes import BOOL, FLOAT, finfo
from letrec.library.registry import F

_LOG_2 = math.log(2)
_SHIFT = 200.0
"""A scaling by so many bits takes a float well away from overflow and from the subnormals."""


def _call_formula(
    ufunc: Any,
    function: Any,
    caller: Any,
    first: Any,
    second: Any = None,
    third: Any = None,
    /,
    *,
    out: Any = None,
    where: Any = None,
    dtype: Any = None,
) -> Any:
    options = {"out": out, "where": where, "dtype": dtype}
    given = {name: value for name, value in options.items() if value}
    return caller.call(
        call_formula, ufunc, function, *filter(None, (first, second, third)), **given
    )


def formula_for(*ufuncs: Any) -> Callable[[F], F]:
    """Register a function of real scalars as a ufunc.

    Its operands arrive in the dtypes of the loop that NumPy would choose. It becomes the body of a
    kernel, so it may branch only on what is known while compiling, and otherwise uses `select`.
    """

    def register(function: F) -> F:
        for ufunc in ufuncs:
            registry.implements(ufunc, is_rule=True)(partial(_call_formula, ufunc, function))
        return function

    return register


@on_complex(np.positive)
@formula_for(np.positive, np.conjugate)
def positive(x: Any) -> Any:
    return x


@on_complex(np.square)
@formula_for(np.square)
def square(x: Any) -> Any:
    return x * x


@formula_for(np.reciprocal)
def reciprocal(x: Any) -> Any:
    return 1 / x if x.dtype.kind == "f" else select(abs(x) == 1, x, 0)


@formula_for(np.fabs)
def fabs(x: Any) -> Any:
    return abs(x)


@formula_for(np.float_power)
def float_power(base: Any, exponent: Any) -> Any:
    return np.power(base, exponent)


@on_complex(np.isnan)
@formula_for(np.isnan)
def isnan(x: Any) -> Any:
    return x != x


@formula_for(np.isinf)
def isinf(x: Any) -> Any:
    return abs(x) == math.inf


@formula_for(np.isfinite)
def isfinite(x: Any) -> Any:
    return abs(x) < math.inf


@implements(np.isposinf)
def isposinf(x: ArrayLike) -> Any:
    return np.isinf(x) & ~np.signbit(np.multiply(x, 1.0))


@implements(np.isneginf)
def isneginf(x: ArrayLike) -> Any:
    return np.isinf(x) & np.signbit(np.multiply(x, 1.0))


@formula_for(np.copysign)
def copysign(size: Any, sign: Any) -> Any:
    size = select(np.signbit(size), -size, size)  # `abs` has no slope at zero
    return select(np.signbit(sign), -size, size)


@formula_for(np.nextafter)
def nextafter(x: Any, toward: Any) -> Any:
    # Just over half a unit in the last place rounds to the neighbour (Rump and others, 2009).
    # Small numbers are scaled up first, so that this step does not underflow.
    limits = finfo(x.dtype)
    half, direction = limits.eps / 2, select(toward > x, convert(1, x.dtype), -1)
    scale = select(abs(x) < limits.tiny / half, 1 / half, 1)
    normal = (x * scale + direction * (half * (1 + limits.eps) * abs(x * scale))) / scale
    small = x + direction * limits.smallest_subnormal
    finite = select(abs(x) < 2 * limits.tiny, copysign(small, select(x == 0, small, x)), normal)
    moved = select(isinf(x), -direction * limits.max, finite)
    return select((x == toward) | (toward != toward), toward, moved)


@formula_for(np.spacing)
def spacing(x: Any) -> Any:
    return nextafter(x, select(x < 0, -math.inf, convert(math.inf, x.dtype))) - x


@formula_for(np.ldexp)
def ldexp(x: Any, exponent: Any) -> Any:
    # In three steps, since the whole power may overflow where the result does not.
    whole = np.minimum(np.maximum(convert(exponent, FLOAT), -3000), 3000)
    third = np.trunc(whole / 3)
    step, last = np.exp2(third), np.exp2(whole - 2 * third)
    return convert(convert(x, FLOAT) * step * step * last, x.dtype)


@implements(np.frexp)
def frexp(x: ArrayLike, /) -> Any:
    x = np.copysign(x, x)
    value, is_plain = convert(x, FLOAT), np.isfinite(x) & (x != 0)
    is_large = abs(value) > 1
    scaled = select(is_plain, value, 1.0) * select(is_large, 2.0**-_SHIFT, 2.0**_SHIFT)
    # Rump's "unit in the first place": the rounding leaves just the leading bit.
    spread = stop_gradient(abs(scaled)) * (2.0**52 + 1)
    power = 2 * (spread - spread * (1 - 2.0**-53))
    mantissa = select(is_plain, scaled / power, value)
    exponent = select(is_plain, np.rint(np.log2(power)) + select(is_large, _SHIFT, -_SHIFT), 0.0)
    return convert(mantissa, x.dtype), convert(exponent, np.dtype(np.intc))


@implements(np.modf)
def modf(x: ArrayLike, /) -> Any:
    x = np.copysign(x, x)
    whole = np.trunc(x)
    # A fraction of zero has the sign of `x` too, and `copysign` would turn its slope round.
    fraction = select(np.signbit(x), -(whole - x), x - whole)
    return select(np.isinf(x), np.copysign(0, whole), fraction), whole


@implements(np.fix)
def fix(x: ArrayLike) -> Any:
    return np.trunc(x)


@formula_for(np.bitwise_count)
def bitwise_count(x: Any) -> Any:
    bits = np.uint64(select(x < 0, -np.int64(x), np.int64(x)))
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        bits = (bits & mask) + (bits >> width & mask)
    return np.uint8(bits * 0x0101010101010101 >> 56)


@implements(np.gcd)
def gcd(x1: ArrayLike, x2: ArrayLike, /) -> Any:
    if promoted(x1, x2).kind not in ("i", "u"):
        raise TypeError("`gcd` and `lcm` take integers")
    a, b = abs(x1 | x2 & np.False_), abs(x2 | x1 & np.False_)
    while np.any(b):
        a, b = select(b == 0, a, b), a % b
    return a


@implements(np.lcm)
def lcm(x1: ArrayLike, x2: ArrayLike, /) -> Any:
    return abs(x1 // gcd(x1, x2) * x2)


@formula_for(np.heaviside)
def heaviside(x: Any, at_zero: Any) -> Any:
    return select(x == 0, at_zero, np.maximum(np.sign(x), 0))


@formula_for(np.fmax)
def fmax(a: Any, b: Any) -> Any:
    return select(a != a, b, select(b != b, a, np.maximum(a, b)))


@formula_for(np.fmin)
def fmin(a: Any, b: Any) -> Any:
    return select(a != a, b, select(b != b, a, np.minimum(a, b)))


@on_complex(np.logical_not)
@formula_for(np.logical_not)
def logical_not(x: Any) -> Any:
    return ~convert(x, BOOL)


@on_complex(np.logical_and)
@formula_for(np.logical_and)
def logical_and(a: Any, b: Any) -> Any:
    return convert(a, BOOL) & convert(b, BOOL)


@on_complex(np.logical_or)
@formula_for(np.logical_or)
def logical_or(a: Any, b: Any) -> Any:
    return convert(a, BOOL) | convert(b, BOOL)


@on_complex(np.logical_xor)
@formula_for(np.logical_xor)
def logical_xor(a: Any, b: Any) -> Any:
    return convert(a, BOOL) ^ convert(b, BOOL)


@formula_for(np.radians, np.deg2rad)
def radians(x: Any) -> Any:
    return x * (math.pi / 180)


@formula_for(np.degrees, np.rad2deg)
def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


def _top_and_gap(a: Any, b: Any) -> Any:
    top, bottom = select(a > b, a, b), select(a > b, b, a)
    # Equal infinities would otherwise give NaN.
    return top, select(isinf(top) & (top == bottom), 0, bottom - top)


@formula_for(np.logaddexp)
def logaddexp(a: Any, b: Any) -> Any:
    top, gap = _top_and_gap(a, b)
    return top + np.log1p(np.exp(gap))


@formula_for(np.logaddexp2)
def logaddexp2(a: Any, b: Any) -> Any:
    top, gap = _top_and_gap(a, b)
    return top + np.log1p(np.exp2(gap)) / _LOG_2


@implements(np.divmod, np.ndarray.__divmod__)
def quotient_and_remainder(a: ArrayLike, b: ArrayLike, /) -> Any:
    return np.floor_divide(a, b), np.remainder(a, b)


@implements(np.sinc)
def sinc(x: ArrayLike) -> Any:
    angle = math.pi * asarray(x)
    square = angle * angle
    # Near zero the quotient's derivatives cancel, and the series is as exact.
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    return select(abs(square) < 1e-4, series, np.sin(angle) / angle)
