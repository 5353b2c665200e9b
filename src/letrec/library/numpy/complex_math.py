"""The ufuncs on complex numbers, as formulas in their parts.

Branch cuts and signed zeros follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
Like any body of a kernel, a formula chooses with `select`. Its choices never cut a smooth
function's derivative: a size is taken by flipping the sign, since `abs` has no slope at zero.
At infinities and NaNs the values are those of Annex G of the C standard, as NumPy's are.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    convert,
    from_parts,
    is_constant,
    parts,
    select,
    unrolled,
)
from letrec.library.numpy.dtypes import finfo, numpy_is_at_least
from letrec.library.registry import F, compile_time

FORMULAS: dict[np.ufunc, Callable[..., Any]] = {}

_STEP = 64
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


def _largest(x: Any) -> Any:
    return finfo(x.dtype).max


def _rotated(x_size: Any, y_size: Any, z: Any, spare: Any) -> Any:
    """`x_size * cos(z.imag)` and `y_size * sin(z.imag)`, for sizes that lack the factor `spare`."""
    x, y = parts(z)
    real, imag = x_size * np.cos(y) * spare, _scaled(y_size, np.sin(y)) * spare
    # Where there is no angle, a size that is exactly zero or infinite still decides a part.
    decides = ~np.isfinite(y) & ((x == 0) | np.isinf(x))
    real = select(decides & (x_size != 1), abs(x_size), real)
    return from_parts(real, select(decides & (y_size == 0), y_size, imag))


def _tamed(x: Any, reach: Any) -> Any:
    """`x` a step nearer to zero if its exponential may overflow, and the factor that this takes."""
    is_far = (reach > np.log(_largest(x)) - 1) & np.isfinite(x)
    return select(is_far, x - _STEP * _sign_of(x), x), select(
        is_far, math.exp(_STEP), convert(1, x.dtype)
    )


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
    real, imag = select(w == 0, a, a + b * ratio), select(w == 0, b, b - a * ratio)
    return from_parts(real * scale, imag * scale)


def _inverse(z: Any) -> Any:
    return select(z == 0, complex(math.nan, math.nan), 1 / z)


@on_complex(np.reciprocal)
def reciprocal(z: Any) -> Any:
    return 1 / z if numpy_is_at_least("2.6.0") else _inverse(z)


@on_complex(np.equal)
def equal(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return (a == c) & (b == d)


@on_complex(np.less)
def less(z: Any, w: Any) -> Any:
    """By the real parts, and then by the imaginary ones."""
    (a, b), (c, d) = parts(z), parts(w)
    return ((a < c) & (b == b) & (d == d)) | ((a == c) & (b < d))


@on_complex(np.less_equal)
def less_equal(z: Any, w: Any) -> Any:
    return less(z, w) | equal(z, w)


@on_complex(np.greater)
def greater(z: Any, w: Any) -> Any:
    return less(w, z)


@on_complex(np.greater_equal)
def greater_equal(z: Any, w: Any) -> Any:
    return less_equal(w, z)


@on_complex(np.not_equal)
def not_equal(z: Any, w: Any) -> Any:
    return ~equal(z, w)


@on_complex(np.isinf)
def isinf(z: Any) -> Any:
    return np.isinf(z.real) | np.isinf(z.imag)


@on_complex(np.isfinite)
def isfinite(z: Any) -> Any:
    return np.isfinite(z.real) & np.isfinite(z.imag)


@on_complex(np.rint)
def rint(z: Any) -> Any:
    return from_parts(np.rint(z.real), np.rint(z.imag))


@on_complex(np.absolute)
def absolute(z: Any) -> Any:
    return np.hypot(*parts(z))


def _is_huge(z: Any) -> Any:
    """Whether its modulus may overflow."""
    return (abs(z.real) > _largest(z.real) / 4) | (abs(z.imag) > _largest(z.real) / 4)


@on_complex(np.sign)
def sign(z: Any) -> Any:
    x, y = parts(z)
    size = absolute(z)
    axis = from_parts(select(np.isinf(x), np.sign(x), 0), select(np.isinf(y), np.sign(y), 0))
    along_axis = select(np.isinf(x) & np.isinf(y), complex(math.nan, math.nan), axis)
    return select(size == 0, 0, select(isinf(z), along_axis, from_parts(x / size, y / size)))


@on_complex(np.sqrt)
def sqrt(z: Any) -> Any:
    x, y = parts(z)
    shrink = select(_is_huge(z), convert(0.25, x.dtype), 1)
    size = absolute(from_parts(x * shrink, y * shrink))
    larger = np.sqrt(select(x < 0, -x, x) * shrink / 2 + size / 2) / np.sqrt(shrink)
    smaller, sign = y / (2 * select(larger == 0, 1, larger)), _sign_of(y)
    root = select(x < 0, from_parts(smaller * sign, larger * sign), from_parts(larger, smaller))
    return select(np.isinf(y), from_parts(abs(y), y), root)


@on_complex(np.exp)
def exp(z: Any) -> Any:
    x, spare = _tamed(z.real, z.real)
    size = np.exp(x)
    return _rotated(size, size, z, spare)


@on_complex(np.exp2)
def exp2(z: Any) -> Any:
    return exp(from_parts(z.real * math.log(2), z.imag * math.log(2)))


@on_complex(np.expm1)
def expm1(z: Any) -> Any:
    x, y = parts(z)
    return from_parts(np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y))


@on_complex(np.log)
def log(z: Any) -> Any:
    x, y = parts(z)
    shrink = select(_is_huge(z), convert(0.5, x.dtype), 1)
    size = absolute(from_parts(x * shrink, y * shrink))
    # Near the unit circle, rounding the modulus would lose the digits of its logarithm.
    larger, smaller = select(abs(x) > abs(y), x, y), select(abs(x) > abs(y), y, x)
    near = np.log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2
    far = np.log(size) + select(_is_huge(z), convert(math.log(2), x.dtype), 0)
    return from_parts(select(abs(size - 1) < 0.25, near, far), np.arctan2(y, x))


def _logarithm_to(base: float, z: Any) -> Any:
    x, y = parts(log(z))
    return from_parts(x / math.log(base), y / math.log(base))


@on_complex(np.log2)
def log2(z: Any) -> Any:
    return _logarithm_to(2.0, z)


@on_complex(np.log10)
def log10(z: Any) -> Any:
    return _logarithm_to(10.0, z)


@on_complex(np.log1p)
def log1p(z: Any) -> Any:
    return log(from_parts(z.real + 1, z.imag))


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
    return result if count >= 0 else reciprocal(result) if count == -1 else _inverse(result)


def _product_of_c(z: Any, w: Any) -> Any:
    """Unlike NumPy's own product, C's stays infinite if a factor is."""

    def direction(factor: Any) -> Any:
        x, y = parts(factor)
        axis = from_parts(np.isinf(x) * _sign_of(x), np.isinf(y) * _sign_of(y))
        return select(isinf(factor), axis, from_parts(select(x != x, 0, x), select(y != y, 0, y)))

    product, (x, y) = multiply(z, w), parts(multiply(direction(z), direction(w)))
    is_lost = np.isnan(product.real) & np.isnan(product.imag) & (isinf(z) | isinf(w))
    return select(is_lost, from_parts(x * math.inf, y * math.inf), product)


@on_complex(np.power, np.float_power)
def power(z: Any, w: Any) -> Any:
    c, d = parts(w)
    if is_constant((c, d)):
        if _whole(c, d) is not None:
            return _constant_power(z, _whole(c, d))
        if c == 0.5 and d == 0:
            return sqrt(z)
    is_whole = (d == 0) & (c == np.rint(c)) & (abs(c) < _MULTIPLIED_BELOW)
    whole = select(is_whole, np.rint(c), 0)
    count, square, product = convert(abs(whole), np.dtype(int)), z, convert(1, z.dtype)
    for bit in unrolled(_POWER_BITS):
        product = select(count >> bit & 1, multiply(product, square), product)
        square = multiply(square, square)
    product = select(whole < 0, _inverse(product), product)
    # For a whole exponent this factor is one, and carries the derivative by the exponent.
    regular = isfinite(z) & (z != 0) | ~is_whole
    rest = exp(_product_of_c(from_parts(c - whole, d), log(select(regular, z, 1))))
    result = select(is_whole, multiply(product, rest), rest)
    result = select((w == 1) & ~isfinite(z), z, result)
    return select((z == 0) & ~is_whole, select(c > 0, 0, _inverse(z)), result)


@on_complex(np.sinh)
def sinh(z: Any) -> Any:
    x, spare = _tamed(z.real, abs(z.real))
    return _rotated(np.sinh(x), np.cosh(x), z, spare)


@on_complex(np.cosh)
def cosh(z: Any) -> Any:
    x, spare = _tamed(z.real, abs(z.real))
    return _rotated(np.cosh(x), np.sinh(x), z, spare)


@on_complex(np.tanh)
def tanh(z: Any) -> Any:
    x, y = parts(z)
    real, imag = np.tanh(x), np.tan(y)
    product, secant = real * imag, 1 / np.cosh(x)
    scale = 1 + product * product
    real, imag = real * (1 + imag * imag) / scale, imag / scale * secant * secant
    is_lost = ~np.isfinite(y)
    real = select(is_lost & ((x == 0) | np.isinf(x)), np.tanh(x), real)
    return from_parts(
        real, select(is_lost & np.isinf(x) | (y == 0) & (x != x), 0 * _sign_of(y), imag)
    )


@on_complex(np.sin)
def sin(z: Any) -> Any:
    x, y = parts(_over_i(sinh(_times_i(z))))
    return from_parts(x, select(x != x, abs(y), y))


@on_complex(np.cos)
def cos(z: Any) -> Any:
    return cosh(_times_i(z))


@on_complex(np.tan)
def tan(z: Any) -> Any:
    return _over_i(tanh(_times_i(z)))


def _root(x: Any, y: Any) -> Any:
    return parts(sqrt(from_parts(x, y)))


def _log_of_twice(z: Any) -> Any:
    """The logarithm of twice the modulus, which the inverse functions approach far from zero."""
    return np.log(absolute(from_parts(z.real / 2, z.imag / 2))) + math.log(4)


@on_complex(np.arcsin)
def arcsin(z: Any) -> Any:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    near = from_parts(np.arctan2(x, a * c - b * d), np.arcsinh(a * d - b * c))
    far = from_parts(np.arctan2(x, abs(y)), _log_of_twice(z) * _sign_of(y))
    return select(_is_huge(z), far, select((x == 0) & (y != y), z, near))


@on_complex(np.arccos)
def arccos(z: Any) -> Any:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    angle = select((x == 0) & (y != y), math.pi / 2, 2 * np.arctan2(a, c))
    far = from_parts(np.arctan2(abs(y), x), -_log_of_twice(z) * _sign_of(y))
    return select(_is_huge(z), far, from_parts(angle, np.arcsinh(c * b - d * a)))


@on_complex(np.arccosh)
def arccosh(z: Any) -> Any:
    x, y = parts(z)
    (a, b), (c, d) = _root(x - 1, y), _root(x + 1, y)
    angle = select((x == 0) & (y != y), math.pi / 2, 2 * np.arctan2(b, c))
    far = from_parts(_log_of_twice(z), np.arctan2(y, x))
    return select(_is_huge(z), far, from_parts(np.arcsinh(a * c + b * d), angle))


@on_complex(np.arctanh)
def arctanh(z: Any) -> Any:
    sign, y = _sign_of(z.real), z.imag
    x = z.real * sign
    real = np.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4
    angle = np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    inverse = select(isinf(z), 0 * sign, _inverse(z * 0.25).real / 4)
    far = from_parts(inverse, select(y != y, y, _sign_of(y) * (math.pi / 2)))
    is_far = np.maximum(x, abs(y)) > np.sqrt(_largest(x)) / 4
    return select(
        is_far | isinf(z), far, from_parts(select((x == 0) & (y != y), x, real) * sign, angle)
    )


@on_complex(np.arcsinh)
def arcsinh(z: Any) -> Any:
    return _over_i(arcsin(_times_i(z)))


@on_complex(np.arctan)
def arctan(z: Any) -> Any:
    return _over_i(arctanh(_times_i(z)))
