"""Python's numbers and the `math` module, where a few primitives and checks add up to them."""

import builtins
import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import as_index, refuse
from letrec.library.registry import implements


def integer_power(base: int, exponent: int) -> Any:
    if exponent < 0:
        return float(base) ** float(exponent)
    result = 1
    while True:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent == 0:
            return result
        base *= base


def shifted_left(value: int, count: int) -> int:
    if count < 0:
        raise ValueError("negative shift count")
    result = int(np.left_shift(value, count))
    if result >> count != value:
        raise OverflowError("the integer does not fit in 64 bits")
    return result


@implements(builtins.divmod)
def quotient_and_remainder(a: Any, b: Any, /) -> Any:
    return a // b, a % b


@implements(builtins.round)
def rounded(number: Any, ndigits: Any = None) -> Any:
    if ndigits is not None:
        refuse("`round` to a number of digits")
    return int(np.rint(number)) if isinstance(number, (float, np.floating)) else as_index(number)


@implements(math.floor)
def floor(x: Any, /) -> Any:
    return int(np.floor(x)) if isinstance(x, (float, np.floating)) else as_index(x)


@implements(math.ceil)
def ceil(x: Any, /) -> Any:
    return int(np.ceil(x)) if isinstance(x, (float, np.floating)) else as_index(x)


@implements(math.trunc)
def trunc(x: Any, /) -> Any:
    return int(x)


@implements(math.isnan)
def is_nan(x: Any, /) -> bool:
    return float(x) != float(x)


@implements(math.isinf)
def is_infinite(x: Any, /) -> bool:
    return abs(float(x)) == math.inf


@implements(math.isfinite)
def is_finite(x: Any, /) -> bool:
    return abs(float(x)) < math.inf


@implements(math.fabs)
def magnitude(x: Any, /) -> float:
    return abs(float(x))


@implements(math.radians)
def radians(x: Any, /) -> float:
    return float(x) * (math.pi / 180)


@implements(math.degrees)
def degrees(x: Any, /) -> float:
    return float(x) * (180 / math.pi)


@implements(math.hypot)
def hypotenuse(*coordinates: Any) -> float:
    length = 0.0
    for x in coordinates:
        # The test keeps the slope of the other coordinates where the first ones are zero.
        length = float(np.hypot(length, float(x))) if length != 0 else abs(float(x))
    return length


@implements(math.dist)
def distance(p: Any, q: Any, /) -> float:
    length = 0.0
    for a, b in zip(p, q, strict=True):
        length = hypotenuse(length, a - b)
    return length


@implements(math.factorial)
def factorial(n: Any, /) -> Any:
    if as_index(n) < 0:
        raise ValueError("factorial() not defined for negative values")
    return math.prod(range(2, n + 1))


@implements(math.gcd)
def greatest_common_divisor(*integers: Any) -> int:
    a = 0
    for integer in integers:
        b = abs(as_index(integer))
        while b:
            a, b = b, a % b
    return a
