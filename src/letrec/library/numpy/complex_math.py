"""The ufuncs on complex numbers, as formulas in their parts.

Branch cuts and signed zeros follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
Like any body of a kernel, a formula chooses with `select`. Its choices never cut a smooth
function's derivative: a size is taken by flipping the sign, since `abs` has no slope at zero.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.library.intrinsics import convert, from_parts, is_constant, parts, select, unrolled
from letrec.library.registry import F, compile_time

FORMULAS: dict[np.ufunc, Callable[..., Any]] = {}

_POWER_BITS = 7
_MULTIPLIED_BELOW = 100
"""NumPy raises to whole powers smaller than this by multiplying."""


def on_complex(*ufuncs: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        FORMULAS.update(dict.fromkeys(ufuncs, function))
        return function

    return register


def _sign_of(x: Any) -> Any:
    """One or minus one, for zeros too."""
    return select(np.signbit(x), -1, convert(1, x.dtype))


def _scaled(size: Any, direction: Any) -> Any:
    """A product in which a direction of zero outweighs an infinite size."""
    return select((direction == 0) & ~np.isfinite(size), direction, size * direction)


def _times_i(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(-y, x)


def _over_i(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(y, -x)


@on_complex(np.add)
def add(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return from_parts(a + c, b + d)


@on_complex(np.subtract)
def subtract(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return from_parts(a - c, b - d)


@on_complex(np.negative)
def negative(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(-x, -y)


@on_complex(np.conjugate)
def conjugate(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(x, -y)


@on_complex(np.multiply)
def multiply(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return from_parts(a * c - b * d, a * d + b * c)


@on_complex(np.divide)
def divide(z: Any, w: Any) -> Any:
    """Smith's method: both are turned until the divisor's real part is its larger one."""
    turn = abs(w.real) < abs(w.imag)
    (a, b), (c, d) = parts(select(turn, _over_i(z), z)), parts(select(turn, _over_i(w), w))
    ratio = d / select(c == 0, 1, c)
    scale = 1 / select(c == 0, d * d, c + d * ratio)
    return from_parts((a + b * ratio) * scale, (b - a * ratio) * scale)


@on_complex(np.equal)
def equal(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return (a == c) & (b == d)


@on_complex(np.not_equal)
def not_equal(z: Any, w: Any) -> Any:
    return ~equal(z, w)


@on_complex(np.isinf)
def is_infinite(z: Any) -> Any:
    return np.isinf(z.real) | np.isinf(z.imag)


@on_complex(np.isfinite)
def is_finite(z: Any) -> Any:
    return np.isfinite(z.real) & np.isfinite(z.imag)


@on_complex(np.rint)
def nearest_integer(z: Any) -> Any:
    return from_parts(np.rint(z.real), np.rint(z.imag))


@on_complex(np.absolute)
def modulus(z: Any) -> Any:
    """Like `hypot`, which is a call of the C library and has no slope of zero at the origin."""
    x, y = parts(z)
    larger, smaller = select(abs(x) > abs(y), x, y), select(abs(x) > abs(y), y, x)
    ratio = smaller / select(larger == 0, 1, larger)
    return select(is_infinite(z), math.inf, abs(larger) * np.sqrt(1 + ratio * ratio))


@on_complex(np.sign)
def direction(z: Any) -> Any:
    x, y = parts(z)
    size = modulus(z)
    along_axis = from_parts(np.sign(x) * np.isinf(x), np.sign(y) * np.isinf(y))
    return select(size == 0, 0, select(is_infinite(z), along_axis, from_parts(x / size, y / size)))


@on_complex(np.sqrt)
def square_root(z: Any) -> Any:
    x, y = parts(z)
    larger = np.sqrt(select(x < 0, -x, x) / 2 + modulus(z) / 2)
    smaller, sign = y / (2 * select(larger == 0, 1, larger)), _sign_of(y)
    return select(x < 0, from_parts(smaller * sign, larger * sign), from_parts(larger, smaller))


@on_complex(np.exp)
def exponential(z: Any) -> Any:
    x, y = parts(z)
    size = np.exp(x)
    return from_parts(size * np.cos(y), _scaled(size, np.sin(y)))


@on_complex(np.exp2)
def power_of_two(z: Any) -> Any:
    return exponential(from_parts(z.real * math.log(2), z.imag * math.log(2)))


@on_complex(np.expm1)
def exponential_less_one(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y))


@on_complex(np.log)
def logarithm(z: Any) -> Any:
    x, y = parts(z)
    size = modulus(z)
    # Near the unit circle, rounding the modulus would lose the digits of its logarithm.
    larger, smaller = select(abs(x) > abs(y), x, y), select(abs(x) > abs(y), y, x)
    near = np.log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2
    return from_parts(select(abs(size - 1) < 0.25, near, np.log(size)), np.arctan2(y, x))


def _logarithm_to(base: float, z: Any) -> Any:
    x, y = parts(logarithm(z))
    return from_parts(x / math.log(base), y / math.log(base))


@on_complex(np.log2)
def binary_logarithm(z: Any) -> Any:
    return _logarithm_to(2.0, z)


@on_complex(np.log10)
def decimal_logarithm(z: Any) -> Any:
    return _logarithm_to(10.0, z)


@on_complex(np.log1p)
def logarithm_of_one_plus(z: Any) -> Any:
    return logarithm(from_parts(z.real + 1, z.imag))


@compile_time
def _whole(real: Any, imag: Any) -> Any:
    return int(real) if imag == 0 and abs(real) < _MULTIPLIED_BELOW and real % 1 == 0 else None


@compile_time
def _bits_after_first(count: int) -> tuple[bool, ...]:
    return tuple(digit == "1" for digit in f"{abs(count):b}"[1:])


def _constant_power(z: Any, count: int) -> Any:
    result = convert(1, z.dtype) if count == 0 else z
    for bit in _bits_after_first(count):
        result = multiply(result, result)
        result = multiply(result, z) if bit else result
    return 1 / result if count < 0 else result


@on_complex(np.power, np.float_power)
def power(z: Any, w: Any) -> Any:
    c, d = parts(w)
    if is_constant((c, d)):
        if _whole(c, d) is not None:
            return _constant_power(z, _whole(c, d))
        if c == 0.5 and d == 0:
            return square_root(z)
    is_whole = (d == 0) & (c == np.rint(c)) & (abs(c) < _MULTIPLIED_BELOW)
    whole = select(is_whole, np.rint(c), 0)
    count, square, product = convert(abs(whole), np.dtype(int)), z, convert(1, z.dtype)
    for bit in unrolled(_POWER_BITS):
        product = select(count >> bit & 1, multiply(product, square), product)
        square = multiply(square, square)
    product = select(whole < 0, 1 / product, product)
    # For a whole exponent this factor is one, and carries the derivative by the exponent.
    regular = is_finite(z) & (z != 0) | ~is_whole
    rest = exponential(multiply(from_parts(c - whole, d), logarithm(select(regular, z, 1))))
    result = select(is_whole, multiply(product, rest), rest)
    return select((z == 0) & ~is_whole & (c > 0), 0, result)


@on_complex(np.sinh)
def sinh(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(np.sinh(x) * np.cos(y), _scaled(np.cosh(x), np.sin(y)))


@on_complex(np.cosh)
def cosh(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(np.cosh(x) * np.cos(y), _scaled(np.sinh(x), np.sin(y)))


@on_complex(np.tanh)
def tanh(z: Any) -> Any:
    x, y = parts(z)
    real, imag = np.tanh(x), np.tan(y)
    product, secant = real * imag, 1 / np.cosh(x)
    scale = 1 + product * product
    return from_parts(real * (1 + imag * imag) / scale, imag / scale * secant * secant)


@on_complex(np.sin)
def sin(z: Any) -> Any:
    return _over_i(sinh(_times_i(z)))


@on_complex(np.cos)
def cos(z: Any) -> Any:
    return cosh(_times_i(z))


@on_complex(np.tan)
def tan(z: Any) -> Any:
    return _over_i(tanh(_times_i(z)))


def _root(x: Any, y: Any) -> Any:
    return parts(square_root(from_parts(x, y)))


@on_complex(np.arcsin)
def arcsin(z: Any) -> Any:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return from_parts(np.arctan2(x, a * c - b * d), np.arcsinh(a * d - b * c))


@on_complex(np.arccos)
def arccos(z: Any) -> Any:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return from_parts(2 * np.arctan2(a, c), np.arcsinh(c * b - d * a))


@on_complex(np.arccosh)
def arccosh(z: Any) -> Any:
    x, y = parts(z)
    (a, b), (c, d) = _root(x - 1, y), _root(x + 1, y)
    return from_parts(np.arcsinh(a * c + b * d), 2 * np.arctan2(b, c))


@on_complex(np.arctanh)
def arctanh(z: Any) -> Any:
    sign, y = _sign_of(z.real), z.imag
    x = z.real * sign
    real = np.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4
    angle = np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    far = from_parts(0 * sign, _sign_of(y) * (math.pi / 2))
    return select(is_infinite(z), far, from_parts(real * sign, angle))


@on_complex(np.arcsinh)
def arcsinh(z: Any) -> Any:
    return _over_i(arcsin(_times_i(z)))


@on_complex(np.arctan)
def arctan(z: Any) -> Any:
    return _over_i(arctanh(_times_i(z)))
