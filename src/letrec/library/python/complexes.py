"""Python's complex numbers, as pairs of floats, and `cmath`."""

import cmath
import math
import sys
from typing import Any

import numpy as np

from letrec.library.intrinsics import fixed, is_complex, pair, primitive
from letrec.library.registry import implements, outlined
from letrec.primitives.scalar import DIVIDE

_FOLLOWS_C = sys.version_info >= (3, 14)
"""Whether arithmetic is that of C99's Annex G.

There a real operand has no imaginary part, not even a zero, and an infinity is not lost to NaN.
"""


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, complex))


@implements(complex)
def as_complex(real: Any = 0.0, imag: Any = None) -> Any:
    if imag is None:
        return pair(float(real.real), float(real.imag)) if is_complex(real) else complex(real, 0.0)
    if is_complex(real) or is_complex(imag):
        return complex(real) + complex(imag) * 1j
    return pair(float(real), float(imag))


@implements(complex.__pos__)
def positive(z: Any) -> Any:
    return z


@implements(int.real, float.real, int.conjugate, float.conjugate)
def real_part(x: Any) -> Any:
    return +x


@implements(int.imag, float.imag)
def imaginary_part(x: Any) -> Any:
    return 0.0 if isinstance(x, float) else 0


@implements(complex.conjugate)
def conjugate(z: Any) -> Any:
    return pair(z.real, -z.imag)


@implements(complex.__neg__)
def negated(z: Any) -> Any:
    return pair(-z.real, -z.imag)


@implements(complex.__abs__)
def modulus(z: Any) -> float:
    size = float(np.hypot(z.real, z.imag))  # the C library's, as in CPython
    if size == math.inf and isfinite(z):
        raise OverflowError("absolute value too large")
    return size


@implements(complex.__bool__)
def is_nonzero(z: Any) -> bool:
    return z.real != 0 or z.imag != 0


@implements(complex.__eq__)
def equal(z: Any, w: Any) -> Any:
    return bool(z.real == w.real and z.imag == w.imag) if _is_number(w) else NotImplemented


def _stays_real(w: Any) -> bool:
    return _FOLLOWS_C and not isinstance(w, complex)


@implements(complex.__add__, complex.__radd__)
def add(z: Any, w: Any) -> Any:
    if not _is_number(w):
        return NotImplemented
    return complex(z.real + w.real, z.imag if _stays_real(w) else z.imag + w.imag)


@implements(complex.__sub__)
def subtract(z: Any, w: Any) -> Any:
    return complex(z.real - w.real, z.imag - w.imag) if _is_number(w) else NotImplemented


@implements(complex.__rsub__)
def subtract_from(z: Any, w: Any) -> Any:
    if not _is_number(w):
        return NotImplemented
    return complex(w.real - z.real, -z.imag if _stays_real(w) else w.imag - z.imag)


def _product(a: float, b: float, c: float, d: float) -> Any:
    return pair(a * c - b * d, a * d + b * c)


def _is_lost(z: Any) -> bool:
    return _FOLLOWS_C and math.isnan(z.real) & math.isnan(z.imag)


def _fixed(z: Any) -> Any:
    return pair(fixed(z.real), fixed(z.imag)) if is_complex(z) else fixed(z)


def _direction(z: Any) -> tuple[float, float]:
    """The parts of a finite number that points as an infinite one does."""
    return math.copysign(math.isinf(z.real), z.real), math.copysign(math.isinf(z.imag), z.imag)


def _scaled(z: Any, factor: float) -> Any:
    return pair(z.real * factor, z.imag * factor)


def _as_factor(z: Any) -> tuple[float, float]:
    if isinf(z):
        return _direction(z)
    return 0.0 if math.isnan(z.real) else z.real, 0.0 if math.isnan(z.imag) else z.imag


@outlined
def _infinite_product(z: Any, w: Any) -> Any:
    """A product that came out as NaN in both parts."""
    overflowed = isinf(_scaled(z, w.real)) or isinf(_scaled(z, w.imag))
    if isinf(z) or isinf(w) or overflowed:
        return _scaled(_product(*_as_factor(z), *_as_factor(w)), math.inf)
    return pair(math.nan, math.nan)


@implements(complex.__mul__, complex.__rmul__)
def multiply(z: Any, w: Any) -> Any:
    if not _is_number(w):
        return NotImplemented
    if _stays_real(w):
        return _scaled(z, float(w))
    product = _product(z.real, z.imag, float(w.real), float(w.imag))
    return _infinite_product(_fixed(z), _fixed(complex(w))) if _is_lost(product) else product


@outlined
def _extreme_quotient(z: Any, w: Any) -> Any:
    """A quotient that came out as NaN in both parts."""
    if isinf(z) and isfinite(w):
        return _scaled(_product(*_direction(z), w.real, -w.imag), math.inf)
    if isinf(w) and isfinite(z):
        x, y = _direction(w)
        return _scaled(pair(x, -y) * z, 0.0)
    return pair(math.nan, math.nan)


def _quotient(z: Any, w: Any) -> Any:
    """Smith's method, which does not overflow where the quotient would not."""
    a, b, c, d = float(z.real), float(z.imag), w.real, w.imag
    if c == 0 and d == 0:
        raise ZeroDivisionError("complex division by zero")
    if abs(c) < abs(d):
        ratio = primitive(DIVIDE, None, c, d)
        real = a * ratio if _stays_real(z) else a * ratio + b
        imag, scale = -a if _stays_real(z) else b * ratio - a, c * ratio + d
    else:
        ratio = primitive(DIVIDE, None, d, c)
        real = a if _stays_real(z) else a + b * ratio
        imag, scale = -a * ratio if _stays_real(z) else b - a * ratio, c + d * ratio
    quotient = pair(primitive(DIVIDE, None, real, scale), primitive(DIVIDE, None, imag, scale))
    return _extreme_quotient(_fixed(z), _fixed(w)) if _is_lost(quotient) else quotient


@implements(complex.__truediv__)
def divide(z: Any, w: Any) -> Any:
    if not _is_number(w):
        return NotImplemented
    return (
        pair(z.real / float(w), z.imag / float(w)) if _stays_real(w) else _quotient(z, complex(w))
    )


@implements(complex.__rtruediv__)
def divide_into(z: Any, w: Any) -> Any:
    return _quotient(w, z) if _is_number(w) else NotImplemented


@implements(complex.__pow__)
def power(z: Any, w: Any) -> Any:
    if not _is_number(w):
        return NotImplemented
    if isinstance(w, int) and abs(w) <= 100:
        result, count = 1 + 0j, abs(w)
        while count:
            result, z, count = result * z if count & 1 else result, z * z, count >> 1
        result = result if w >= 0 else (1 + 0j) / result
        if isinf(result):
            raise OverflowError("complex exponentiation")
        return result
    if z:
        return exp(w * log(z))
    if w.imag != 0 or w.real < 0:
        raise ZeroDivisionError("zero to a negative or complex power")
    return z * 1 if w == 1 else z * z if w == 2 else complex(w == 0)  # these have derivatives


@implements(complex.__rpow__)
def power_of(z: Any, w: Any) -> Any:
    return complex(w) ** z if _is_number(w) else NotImplemented


@implements(cmath.phase)
def phase(z: Any, /) -> float:
    return math.atan2(z.imag, z.real)


@implements(cmath.polar)
def polar(z: Any, /) -> Any:
    return abs(complex(z)), phase(z)


@implements(cmath.rect)
def rect(r: Any, phi: Any, /) -> Any:
    return complex(r * math.cos(phi), r * math.sin(phi))


@implements(cmath.exp)
def exp(z: Any, /) -> Any:
    return rect(math.exp(z.real), z.imag)


@implements(cmath.log)
def log(z: Any, base: Any = None, /) -> Any:
    return pair(math.log(abs(z)), phase(z)) if base is None else log(z) / log(base)


@implements(cmath.sqrt)
def sqrt(z: Any, /) -> Any:
    if not z:
        return complex(math.sqrt(z.real + 0.0), math.sqrt(z.imag))  # with infinite slopes
    larger = math.sqrt(abs(z.real) / 2 + abs(z) / 2)
    sign = math.copysign(1.0, z.imag)
    smaller = z.imag * sign / (2 * larger)
    return complex(larger, sign * smaller) if z.real >= 0 else complex(smaller, sign * larger)


@implements(cmath.cosh)
def cosh(z: Any, /) -> Any:
    return pair(math.cosh(z.real) * math.cos(z.imag), math.sinh(z.real) * math.sin(z.imag))


@implements(cmath.sinh)
def sinh(z: Any, /) -> Any:
    return pair(math.sinh(z.real) * math.cos(z.imag), math.cosh(z.real) * math.sin(z.imag))


@implements(cmath.cos)
def cos(z: Any, /) -> Any:
    return cosh(complex(-float(z.imag), z.real))


@implements(cmath.tanh)
def tanh(z: Any, /) -> Any:
    """Kahan's form, which neither overflows nor cancels."""
    real, imag = math.tanh(z.real), math.tan(z.imag)
    secant = 1 / math.cosh(z.real) if abs(z.real) < 700 else 0.0
    scale = 1 + (real * imag) ** 2
    return pair(real * (1 + imag * imag) / scale, imag / scale * secant * secant)


@implements(cmath.log10)
def log10(z: Any, /) -> Any:
    return log(z) / math.log(10)


@implements(cmath.acos)
def acos(z: Any, /) -> Any:
    below, above = sqrt(complex(1 - z.real, -float(z.imag))), sqrt(complex(1 + z.real, z.imag))
    imag = math.asinh(above.real * below.imag - above.imag * below.real)
    return pair(2 * math.atan2(below.real, above.real), imag)


@implements(cmath.acosh)
def acosh(z: Any, /) -> Any:
    below, above = sqrt(complex(z.real - 1, z.imag)), sqrt(complex(z.real + 1, z.imag))
    real = math.asinh(below.real * above.real + below.imag * above.imag)
    return pair(real, 2 * math.atan2(below.imag, above.real))


@implements(cmath.asinh)
def asinh(z: Any, /) -> Any:
    a, b = sqrt(complex(1 + z.imag, -float(z.real))), sqrt(complex(1 - z.imag, z.real))
    real = math.asinh(a.real * b.imag - b.real * a.imag)
    return pair(real, math.atan2(z.imag, a.real * b.real - a.imag * b.imag))


@implements(cmath.atanh)
def atanh(z: Any, /) -> Any:
    sign = math.copysign(1.0, z.real)
    x, y = sign * z.real, sign * z.imag
    if x == 1 and y == 0:
        raise ValueError("math domain error")
    real = math.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    return complex(sign * real, sign * math.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


@implements(cmath.sin, hyperbolic=sinh)
@implements(cmath.tan, hyperbolic=tanh)
@implements(cmath.asin, hyperbolic=asinh)
@implements(cmath.atan, hyperbolic=atanh)
def _circular(hyperbolic: Any, z: Any, /) -> Any:
    """`hyperbolic(i z) / i`, which keeps the signs of zeros."""
    result = hyperbolic(complex(-float(z.imag), z.real))
    return pair(result.imag, -result.real)


@implements(cmath.isnan)
def isnan(z: Any, /) -> bool:
    return math.isnan(z.real) or math.isnan(z.imag)


@implements(cmath.isinf)
def isinf(z: Any, /) -> bool:
    return math.isinf(z.real) or math.isinf(z.imag)


@implements(cmath.isfinite)
def isfinite(z: Any, /) -> bool:
    return math.isfinite(z.real) and math.isfinite(z.imag)


@implements(cmath.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b) or (bool(near) and isfinite(a) and isfinite(b))
