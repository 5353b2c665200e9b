"""The circular functions, from x = n π/2 + r where |r| <= π/4, and their inverses."""

import math

from letrec.native.assembly import F32, F64, Value
from letrec.native.lowering.scalars import libm_where
from letrec.native.lowering.vector_math import coefficients
from letrec.native.lowering.vector_math.floats import (
    PI,
    bits_of,
    fused,
    magnitude,
    muladd,
    nearest_whole,
    odd_series,
    pieces,
    polynomial,
)

_LARGEST_REDUCED = {F32: 2.0**20, F64: 2.0**40}
"""Three floats hold enough of π for angles up to this. Larger ones go to the C library."""


def _reduced(x: Value, is_careful: bool = False) -> tuple[Value, Value, Value]:
    """The integer n, and the sine and cosine of r. Being careful makes up for the rounding of r."""
    n, quadrant = nearest_whole(x, 2 / math.pi)
    first, second, third = pieces(-PI / 2, x, 3)
    rough = fused(n, first, x)
    r = fused(n, third, fused(n, second, rough))
    z = r * r
    odd, even = polynomial(z, coefficients.SINE), polynomial(z, coefficients.COSINE)
    if is_careful:
        lost = (z > 2.0**-8).select(fused(n, third, fused(n, second, rough - r)), 0)
        sine, cosine = r + muladd(r * z, odd, lost), muladd(z, even, -r * lost) + 1
    else:
        sine, cosine = muladd(r * z, odd, r), muladd(z, even, 1)
    return quadrant, x.eq(0).select(x, sine), cosine


def _unless_huge(x: Value, name: str, result: Value) -> Value:
    return libm_where(magnitude(x) > _LARGEST_REDUCED[x.element], result, name, x)


def _sine(x: Value, quarter_turns: int) -> Value:
    quadrant, sine, cosine = _reduced(x)
    quadrant += quarter_turns
    chosen = (quadrant & 1).eq(0).select(sine, cosine)
    return (quadrant & 2).eq(0).select(chosen, -chosen)


def sin(x: Value) -> Value:
    return _unless_huge(x, "sin", _sine(x, 0))


def cos(x: Value) -> Value:
    return _unless_huge(x, "cos", _sine(x, 1))


def tan(x: Value) -> Value:
    quadrant, sine, cosine = _reduced(x, is_careful=True)
    is_even = (quadrant & 1).eq(0)
    return _unless_huge(x, "tan", is_even.select(sine, -cosine) / is_even.select(cosine, sine))


def _turned(eighths: Value, angle: Value) -> Value:
    """The angle, and so many eighths of a turn."""
    high, low = pieces(PI / 4, angle)
    return muladd(eighths, high, muladd(eighths, low, angle))


def _arc(x: Value) -> tuple[Value, Value]:
    """Whether |x| is over a half, and there arccos |x|. Elsewhere the angle is arcsin |x|."""
    size = magnitude(x)
    is_far = size > 0.5
    z = is_far.select(muladd(size, -0.5, 0.5), size * size)
    return is_far, odd_series(
        is_far.select((z * 4).intrinsic("sqrt"), size), z, coefficients.ARCSIN
    )


def arcsin(x: Value) -> Value:
    is_far, angle = _arc(x)
    return is_far.select(_turned(x.like(2), -angle), angle).intrinsic("copysign", x)


def arccos(x: Value) -> Value:
    is_far, angle = _arc(x)
    angle = angle.intrinsic("copysign", x)
    eighths = is_far.select((x < 0).select(x.like(4), 0), 2)
    return _turned(eighths, is_far.select(angle, -angle))


def _first_quadrant(rise: Value, run: Value) -> tuple[Value, Value]:
    """The angle of a point, as eighths of a turn and a rest. A sum of the two must be finite."""
    is_steep = rise > run
    small, large = is_steep.select(run, rise), is_steep.select(rise, run)
    is_diagonal = small + small > large
    t = is_diagonal.select(small - large, small) / is_diagonal.select(small + large, large)
    t = is_steep.select(-t, t)
    eighths = is_diagonal.select(t.like(1), is_steep.select(t.like(2), 0))
    return eighths, odd_series(t, t * t, coefficients.ARCTAN)


def arctan(x: Value) -> Value:
    return _turned(*_first_quadrant(magnitude(x), x.like(1))).intrinsic("copysign", x)


def arctan2(y: Value, x: Value) -> Value:
    rise, run = magnitude(y), magnitude(x)
    is_level = rise.eq(run)  # which two zeros and two infinities are too
    scale = ((rise > 1) & (run > 1)).select(x.like(0.25), 1)
    eighths, rest = _first_quadrant(rise * scale, run * scale)
    eighths = (is_level & (rise > 0)).select(x.like(1), eighths)
    rest, is_left = is_level.select(x.like(0), rest), bits_of(x) < 0
    angle = _turned(is_left.select(x.like(4) - eighths, eighths), is_left.select(-rest, rest))
    return angle.intrinsic("copysign", y)
