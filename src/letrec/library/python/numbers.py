"""Python's numbers and the `math` module, where a few primitives and checks add up to them."""

import builtins
import math
import sys
from typing import Any

import numpy as np

from letrec.frontend.ops import Intrinsic
from letrec.library.intrinsics import as_index
from letrec.library.registry import implements, outlined

parse_number = Intrinsic("parse")
"""`(cls, text)`: `int` or `float` of a string."""
round_to_digits = Intrinsic("round")
"""`(number, ndigits)`."""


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


@implements(builtins.divmod)
def quotient_and_remainder(a: Any, b: Any, /) -> Any:
    return a.__divmod__(b) if _defines(a, "__divmod__") else (a // b, a % b)


def _defines(value: Any, method: str) -> bool:
    """Whether something other than a number or array has a special method."""
    return not isinstance(value, (int, float, np.generic, np.ndarray)) and hasattr(value, method)


@implements(builtins.round)
def rounded(number: Any, ndigits: Any = None) -> Any:
    if _defines(number, "__round__"):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is not None:
        return round_to_digits(number, as_index(ndigits))
    return int(np.rint(number)) if isinstance(number, (float, np.floating)) else as_index(number)


@implements(math.floor, method="__floor__", rounding=np.floor)
@implements(math.ceil, method="__ceil__", rounding=np.ceil)
@implements(math.trunc, method="__trunc__", rounding=float)
def _to_whole(method: str, rounding: Any, x: Any, /) -> Any:
    if _defines(x, method):
        return getattr(x, method)()
    if method != "__trunc__" and _defines(x, "__float__"):
        x = float(x)
    return int(rounding(x)) if isinstance(x, (float, np.floating)) else as_index(x)


@implements(math.isnan)
def isnan(x: Any, /) -> bool:
    return float(x) != float(x)


@implements(math.isinf)
def isinf(x: Any, /) -> bool:
    return abs(float(x)) == math.inf


@implements(math.isfinite)
def isfinite(x: Any, /) -> bool:
    return abs(float(x)) < math.inf


@implements(math.fabs)
def fabs(x: Any, /) -> float:
    return abs(float(x))


@implements(math.radians, factor=math.pi / 180)
@implements(math.degrees, factor=180 / math.pi)
def _in_other_unit(factor: float, x: Any, /) -> float:
    return float(x) * factor


@implements(math.factorial)
def factorial(n: Any, /) -> Any:
    if as_index(n) < 0:
        raise ValueError("factorial() not defined for negative values")
    return math.prod(range(2, n + 1))


@implements(math.gcd)
def gcd(*integers: Any) -> int:
    a = 0
    for integer in integers:
        b = abs(as_index(integer))
        while b:
            a, b = b, a % b
    return a


@implements(math.lcm)
def lcm(*integers: Any) -> int:
    a = 1
    for integer in integers:
        b = abs(as_index(integer))
        a = a // math.gcd(a, b) * b if a and b else 0
    return a


@implements(math.comb)
def comb(n: Any, k: Any, /) -> int:
    n, k, result = as_index(n), as_index(k), 1
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    for i in range(min(k, n - k)):
        # Dividing first keeps the product within the size of the result.
        common = math.gcd(result, i + 1)
        result = result // common * ((n - i) // ((i + 1) // common))
    return result if k <= n else 0


@implements(math.perm)
def perm(n: Any, k: Any = None, /) -> Any:
    return factorial(n) if k is None else 0 if comb(n, k) == 0 else comb(n, k) * factorial(k)


@implements(math.isqrt)
def isqrt(n: Any, /) -> int:
    root = int(math.sqrt(as_index(n)))
    while root > 0 and root > n // root:
        root -= 1
    return root + 1 if root + 1 <= n // (root + 1) else root


@implements(int.bit_length)
def bit_length(n: Any, /) -> int:
    length, rest = 0, abs(n)
    while rest:
        length, rest = length + 1, rest >> 1
    return length


@implements(float.is_integer)
def is_integer(x: Any, /) -> bool:
    return isfinite(x) and bool(np.floor(x) == x)


if sys.version_info >= (3, 12):
    implements(int.is_integer)(is_integer)


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = float(a), float(b)
    near = abs(x - y) <= max(rel_tol * max(abs(x), abs(y)), abs_tol)
    return x == y or (bool(near) and isfinite(x) and isfinite(y))


@implements(math.copysign, ufunc=np.copysign)
@implements(math.nextafter, ufunc=np.nextafter)
def _as_in_numpy(ufunc: Any, x: Any, y: Any, /) -> float:
    return float(ufunc(float(x), float(y)))


@implements(math.ulp)
def ulp(x: Any, /) -> float:
    size = abs(float(x))
    if not isfinite(size):
        return size
    return math.ldexp(1.0, max(math.frexp(size)[1] - 53, -1074) if size else -1074)


@implements(math.modf)
def modf(number: Any, /) -> Any:
    fraction, whole = np.modf(float(number))
    return float(fraction), float(whole)


@implements(math.remainder)
def remainder(number: Any, divisor: Any, /) -> float:
    x, size = float(number), abs(float(divisor))
    # The rest after an even multiple shows which way a tie goes.
    rest = math.fmod(x, 2 * size)
    step = size if x > 0 else -size
    if abs(rest) > size / 2:
        rest -= step
        if rest / step >= 0.5:
            rest -= step
    return rest


def _scaled(x: float, exponent: int) -> float:
    """`x * 2**exponent`, in steps that are each a float. Only the last of them can round."""
    exponent = min(max(exponent, -3000), 3000)
    steps = exponent // 1000 if exponent > 0 else -(-exponent // 1000)
    x *= 2.0 ** (exponent - 1000 * steps)
    for _ in range(abs(steps)):
        x *= 2.0**1000 if steps > 0 else 2.0**-1000
    return x


@implements(math.ldexp)
def ldexp(x: Any, i: Any, /) -> float:
    result = _scaled(float(x), as_index(i))
    if isfinite(x) and not isfinite(result):
        raise OverflowError("math range error")
    return result


@implements(math.frexp)
def frexp(number: Any, /) -> Any:
    x = float(number)
    if x == 0 or not isfinite(x):
        return x, 0
    exponent = math.floor(math.log2(abs(x))) + 1
    fraction = _scaled(x, -exponent)
    # Just below a power of two, the logarithm rounds up.
    return (2 * fraction, exponent - 1) if abs(fraction) < 0.5 else (fraction, exponent)


@implements(int.bit_count)
def bit_count(n: Any, /) -> int:
    count, rest = 0, abs(n)
    while rest:
        count, rest = count + 1, rest & rest - 1
    return count


@implements(builtins.pow)
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    return base**exp if mod is None else _power_modulo(as_index(base), as_index(exp), as_index(mod))


@outlined
def _power_modulo(base: int, exponent: int, modulus: int) -> int:
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = abs(modulus)
    base, result = base % size, 1 % size
    if exponent < 0:
        rest, inverse, other = size, 0, 1
        while base:
            rest, base, inverse, other = base, rest % base, other, inverse - rest // base * other
        if rest != 1:
            raise ValueError("base is not invertible for the given modulus")
        base, exponent = inverse % size, -exponent
    while exponent:
        if exponent & 1:
            result = result * base % size
        base, exponent = base * base % size, exponent >> 1
    return result % modulus
