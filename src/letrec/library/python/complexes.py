"""Python's complex numbers, as pairs of floats, and `cmath`."""

import cmath
import math
from typing import Any

from letrec.library.intrinsics import is_complex, pair
from letrec.library.registry import implements


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, complex))


@implements(complex)
def as_complex(real: Any = 0.0, imag: Any = None) -> Any:
    if imag is None:
        return pair(float(real.real), float(real.imag)) if is_complex(real) else complex(real, 0.0)
    if is_complex(real) or is_complex(imag):
        return complex(real) + complex(imag) * 1j
    return pair(float(real), float(imag))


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


@implements(complex.__pos__)
def same(z: Any) -> Any:
    return z


@implements(complex.__abs__)
def modulus(z: Any) -> float:
    return math.hypot(z.real, z.imag)


@implements(complex.__bool__)
def is_nonzero(z: Any) -> bool:
    return z.real != 0 or z.imag != 0


@implements(complex.__eq__)
def equal(z: Any, w: Any) -> Any:
    return bool(z.real == w.real and z.imag == w.imag) if _is_number(w) else NotImplemented


@implements(complex.__add__, complex.__radd__)
def add(z: Any, w: Any) -> Any:
    return complex(z.real + w.real, z.imag + w.imag) if _is_number(w) else NotImplemented


@implements(complex.__sub__)
def subtract(z: Any, w: Any) -> Any:
    return complex(z.real - w.real, z.imag - w.imag) if _is_number(w) else NotImplemented


@implements(complex.__rsub__)
def subtract_from(z: Any, w: Any) -> Any:
    return complex(w) - z if _is_number(w) else NotImplemented


@implements(complex.__mul__, complex.__rmul__)
def multiply(z: Any, w: Any) -> Any:
    if not _is_number(w):
        return NotImplemented
    return complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


@implements(complex.__truediv__)
def divide(z: Any, w: Any) -> Any:
    """Smith's method, which does not overflow where the quotient would not."""
    if not _is_number(w):
        return NotImplemented
    a, b, c, d = z.real, z.imag, float(w.real), float(w.imag)
    if abs(c) < abs(d):
        a, b, c, d = b, -a, d, -c
    ratio = d / c
    scale = c + d * ratio
    return pair((a + b * ratio) / scale, (b - a * ratio) / scale)


@implements(complex.__rtruediv__)
def divide_into(z: Any, w: Any) -> Any:
    return complex(w) / z if _is_number(w) else NotImplemented


@implements(complex.__pow__)
def power(z: Any, w: Any) -> Any:
    if not _is_number(w):
        return NotImplemented
    if isinstance(w, int) and abs(w) <= 100:
        result, count = 1 + 0j, abs(w)
        while count:
            result, z, count = result * z if count & 1 else result, z * z, count >> 1
        return result if w >= 0 else 1 / result
    if z:
        return exp(w * log(z))
    if w.imag != 0 or w.real < 0:
        raise ZeroDivisionError("zero to a negative or complex power")
    return complex(w == 0)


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
        return complex(0, z.imag)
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


def _turned(function: Any, z: Any) -> Any:
    """`function(i z) / i`, which keeps the signs of zeros."""
    result = function(complex(-float(z.imag), z.real))
    return pair(result.imag, -result.real)


@implements(cmath.sin)
def sin(z: Any, /) -> Any:
    return _turned(sinh, z)


@implements(cmath.tanh)
def tanh(z: Any, /) -> Any:
    """Kahan's form, which neither overflows nor cancels."""
    real, imag = math.tanh(z.real), math.tan(z.imag)
    secant = 1 / math.cosh(z.real) if abs(z.real) < 700 else 0.0
    scale = 1 + (real * imag) ** 2
    return pair(real * (1 + imag * imag) / scale, imag / scale * secant * secant)


@implements(cmath.tan)
def tan(z: Any, /) -> Any:
    return _turned(tanh, z)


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


@implements(cmath.asin)
def asin(z: Any, /) -> Any:
    return _turned(asinh, z)


@implements(cmath.atanh)
def atanh(z: Any, /) -> Any:
    sign = math.copysign(1.0, z.real)
    x, y = sign * z.real, sign * z.imag
    if x == 1 and y == 0:
        raise ValueError("math domain error")
    real = math.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    return complex(sign * real, sign * math.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


@implements(cmath.atan)
def atan(z: Any, /) -> Any:
    return _turned(atanh, z)


@implements(cmath.isnan)
def is_nan(z: Any, /) -> bool:
    return math.isnan(z.real) or math.isnan(z.imag)


@implements(cmath.isinf)
def is_infinite(z: Any, /) -> bool:
    return math.isinf(z.real) or math.isinf(z.imag)


@implements(cmath.isfinite)
def is_finite(z: Any, /) -> bool:
    return math.isfinite(z.real) and math.isfinite(z.imag)


@implements(cmath.isclose)
def is_close(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b) or (bool(near) and is_finite(a) and is_finite(b))
