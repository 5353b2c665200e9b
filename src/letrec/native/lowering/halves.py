"""Conversions between the bits of a float16 and wider floats, on scalars and vectors alike."""

from letrec.native.assembly import F32, F64, I16, I32, I64, Value

_SIGN, _INFINITY, _NAN, _LEAST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400
_STEP = 2.0**-24
"""The spacing of subnormal numbers."""
_OVERFLOW = 65520.0


def widen(half: Value) -> Value:
    """The float32 that has the same value."""
    bits = half.convert("zext", I32)
    size = bits & _SIGN - 1
    bias = (size < _INFINITY).select(size.like(127 - 15), 255 - 31)
    subnormal = (size.convert("sitofp", F32) * _STEP).convert("bitcast", I32)
    wide = (size < _LEAST_NORMAL).select(subnormal, (size << 13) + (bias << 23))
    return (wide | (bits & _SIGN) << 16).convert("bitcast", F32)


def narrow(x: Value) -> Value:
    """The float16 nearest to a float64, or the even one at a tie."""
    assert x.element == F64
    size = x.intrinsic("fabs")
    bits = size.convert("bitcast", I64)
    normal = (bits + (bits >> 42 & 1) + (2**41 - 1) >> 42) - (1023 - 15 << 10)
    # A sum with 2**52 is rounded to a whole number, which is then in its lowest bits.
    subnormal = (size / _STEP + 2.0**52).convert("bitcast", I64) & _SIGN - 1
    finite = (size < _LEAST_NORMAL * _STEP).select(subnormal, normal)
    half = (size < _OVERFLOW).select(finite, x.eq(x).select(bits.like(_INFINITY), _NAN))
    return (half | x.convert("bitcast", I64) >> 48 & _SIGN).convert("trunc", I16)
