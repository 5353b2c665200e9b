"""Division of integers through floats, since no vector unit divides integers."""

from typing import Any

import numpy as np

from letrec.ir.primitive import Primitive
from letrec.native.assembly import F64, I64, Value
from letrec.native.lowering import scalars
from letrec.primitives.scalar import FLOOR_DIVIDE, REMAINDER

_LIMIT = 1 << 50
"""A quotient of smaller numbers cannot round to a whole number that it is not."""
_SHIFTER, _SHIFTER_BITS = 1.5 * 2**52, 0x4338 << 48
"""With this added, a float holds a small integer in its low bits. AVX2 has no such conversion."""


def gains(op: Primitive, dtype: np.dtype[Any], divisor: Value) -> bool:
    """LLVM has shifts for a power of two, and vector products for a narrow constant."""
    if op not in (FLOOR_DIVIDE, REMAINDER) or dtype.kind not in "iu" or divisor.lanes == 1:
        return False
    constant = divisor.number
    return constant is None or (dtype.itemsize == 8 and int(constant).bit_count() > 1)


def divide(op: Primitive, dtype: np.dtype[Any], a: Value, b: Value) -> Value:
    is_signed = dtype.kind == "i"
    wide = [x.convert("sext" if is_signed else "zext", I64) for x in (a, b)]
    sizes = [x + _LIMIT if is_signed else x for x in wide]
    is_hard = (sizes[0] | sizes[1]).compare("uge", _LIMIT << is_signed) | b.eq(0)
    result = a.code.variable(a.type)
    with a.code.either(is_hard.any()) as otherwise:
        result.value = scalars.apply(op, dtype, a, b)
        otherwise()
        x, y = ((n + _SHIFTER_BITS).convert("bitcast", F64) - _SHIFTER for n in wide)
        shifted = (x / y).intrinsic("floor") + _SHIFTER
        quotient = (shifted.convert("bitcast", I64) - _SHIFTER_BITS).convert("trunc", a.element)
        result.value = quotient if op is FLOOR_DIVIDE else a - quotient * b
    return result.value
