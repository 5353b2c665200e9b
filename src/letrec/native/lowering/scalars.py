"""Elementwise operations with NumPy's results, on scalars and vectors alike.

Every one is total: where LLVM's instruction would trap or give poison, the operands are steered
round that case.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Scalar
from letrec.native.assembly import F64, I1, I32, I64, Code, Value, foreign, local
from letrec.native.fields import Field
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering import halves
from letrec.native.lowering.special import call_special
from letrec.native.lowering.unit import Unit, lowers
from letrec.primitives import scalar as ops
from letrec.primitives.scalar import Elementwise
from letrec.primitives.slopes import BLAME

Formula = Callable[..., Value]

_SINGLE = np.dtype(np.float32)


def dtype_of(value: Node) -> np.dtype[Any]:
    assert isinstance(value.type, Scalar)
    return value.type.dtype


def _bits(x: Value) -> int:
    return int(x.element[1:])


def _libm(name: str, *args: Value) -> Value:
    """`nobuiltin` keeps LLVM from trading the call for one that rounds differently."""
    attributes = "nobuiltin willreturn memory(none)"
    function = foreign(name, F64, *[F64] * len(args), attributes=attributes)
    f, wide = args[0].code, [arg.convert("fpext", F64) for arg in args]
    if args[0].lanes == 1:
        return function(f, *wide).convert("fptrunc", args[0].type)
    whole, lane = Field(0, wide[0].type), Field(0, F64)
    places = [f.reserve(whole.type) for _ in wide]
    for place, arg in zip(places, wide, strict=True):
        place[whole] = arg
    with f.range(0, 8 * args[0].lanes, 8) as offset:
        (places[0] + offset)[lane] = function(f, *((place + offset)[lane] for place in places))
    return places[0][whole].convert("fptrunc", args[0].element)


def libm_where(is_hard: Value, easy: Value, name: str, *args: Value) -> Value:
    """`easy`, but the C library's result in the rare lanes that are hard."""
    result = easy.code.variable(easy.type, easy)
    with easy.code.when(is_hard.any()):
        result.value = is_hard.select(_libm(name, *args), easy)
    return result.value


def _fmod(a: Value, b: Value) -> Value:
    """Exact wherever the quotient's whole part is a float. Rounding can make that one too large."""
    size, step = a.intrinsic("fabs"), b.intrinsic("fabs")
    count = (size / step).intrinsic("trunc")
    rest = (-count).intrinsic("fma", step, size)
    rest = (size < step).select(size, (rest < 0).select(rest + step, rest))
    is_hard = count >= 2.0 ** (52 if a.element == F64 else 23)
    return libm_where(is_hard, rest.intrinsic("copysign", a), "fmod", a, b)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest = _fmod(a, b)
    wrong_side = rest.ne(0) & ((b < 0) ^ (rest < 0))
    exact = (a - rest) / b
    exact = wrong_side.select(exact - 1, exact)
    floor = exact.intrinsic("floor")
    floor = (exact - floor > 0.5).select(floor + 1, floor)
    quotient = exact.ne(0).select(floor, a.like(0).intrinsic("copysign", a / b))
    remainder = rest.ne(0).select(
        wrong_side.select(rest + b, rest), a.like(0).intrinsic("copysign", b)
    )
    return b.eq(0).select(a / b, quotient), remainder


def _signed_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    if (size := int(b.number or 0)) > 0 and size.bit_count() == 1:
        return a >> size.bit_length() - 1, a & size - 1
    traps = b.eq(0) | b.eq(-1)
    divisor = traps.select(b.like(1), b)
    quotient, rest = a.binary("sdiv", divisor), a.binary("srem", divisor)
    wrong_side = rest.ne(0) & ((rest ^ divisor) < 0)
    floor = wrong_side.select(quotient - 1, quotient)
    return traps.select(a * b, floor), wrong_side.select(rest + divisor, rest)


def _unsigned_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    divisor = b.intrinsic("umax", 1)
    return b.ne(0).select(a.binary("udiv", divisor), 0), a.binary("urem", divisor)


def _product_error(a: Value, b: Value) -> Value:
    return a.intrinsic("fma", b, -(a * b))


def _whole_power(a: Value, exponent: int) -> Value:
    """Multiplied out in twice the precision, and so rounded correctly. The C library is within
    0.52 ulp here, so it can differ only near a tie, and there it is asked."""

    @local(F64, F64, name=f"power.{exponent}", attributes="nounwind memory(none)")
    def power(f: Code, a: Value) -> None:
        high, low = a, a.like(0)
        for bit in f"{exponent:b}"[1:]:
            high, low = high * high, _product_error(high, high) + high * low * 2
            if bit == "1":
                high, low = high * a, _product_error(high, a) + low * a
        rounded, size = high + low, a.intrinsic("fabs")
        is_clear = (rounded + (high - rounded + low) * 1.05).eq(rounded)
        is_easy = is_clear & (size > 2.0**-32) & (size < 2.0**32)
        f.ret(libm_where(~is_easy, rounded, "pow", a, a.like(exponent)))

    return power(a.code, a)


def _power(a: Value, b: Value) -> Value:
    if b.number in (1, 2):
        return a * a if b.number == 2 else a
    if a.type == F64 and b.number and b.number in range(3, 17):
        return _whole_power(a, int(b.number))
    if a.is_float:
        return _libm("pow", a, b)

    @local(a.type, a.type, a.type, name=f"power.{a.element}.{a.lanes}")
    def by_squaring(f: Code, a: Value, b: Value) -> None:
        result, base, bits = (f.variable(a.type, start) for start in (1, a, b))
        with f.loop() as done:
            f.leave_if(~bits.value.ne(0).any(), done)
            result.value *= (bits.value & 1).ne(0).select(base.value, 1)
            base.value *= base.value
            bits.value = bits.value.binary("lshr", 1)
        f.ret(result.value)

    return by_squaring(a.code, a, b)


def _shift(opcode: str) -> Formula:
    return lambda a, b: b.compare("ult", _bits(a)).select(a.binary(opcode, b), 0)


def _overflows(name: str) -> Formula:
    """The code generator of the first tier aborts at the intrinsic's form for vectors."""

    def test(a: Value, b: Value) -> Value:
        if a.type == a.element:
            pair = a.code.call(f"{{{a.type}, {I1}}}", f"@llvm.{name}.with.overflow", [a, b])
            return pair.unpack([a.type, I1])[1]
        if name == "sadd":
            return (((total := a + b) ^ a) & (total ^ b)).compare("slt", 0)
        if name == "ssub":
            return (((a - b) ^ a) & (a ^ b)).compare("slt", 0)
        flags = a.ne(a)
        for index in range(a.lanes):
            flags = flags.with_lane(index, test(a.lane(index), b.lane(index)))
        return flags

    return test


def with_guard(a: Value, b: Value) -> Value:
    product = a * b
    return (product.eq(product) | (a.ne(0) & b.ne(0))).select(product, 0)


def unless_nan(plain: Value, otherwise: Callable[[], Value]) -> Value:
    """A select would lengthen every chain of cotangents. The empty assembly keeps the branch."""
    f = plain.code
    done = f.label([plain.type])
    with f.when(plain.ne(plain).any()):
        f.do('call void asm sideeffect "", ""() memory(inaccessiblemem: readwrite)')
        f.jump(done, [otherwise()])
    f.jump(done, [plain])
    return f.place(done)[0]


def _guarded_multiply(a: Value, b: Value) -> Value:
    return with_guard(a, b) if a.code.is_compact else unless_nan(a * b, lambda: with_guard(a, b))


def _predicates(*names: str) -> dict[Primitive, Formula]:
    order = ops.LESS, ops.LESS_EQUAL, ops.GREATER, ops.GREATER_EQUAL
    return {
        op: lambda a, b, name=name: a.compare(name, b)
        for op, name in zip(order, names, strict=True)
    }


def _intrinsic(name: str) -> Formula:
    return lambda first, *others: first.intrinsic(name, *others)


_ANY: dict[Primitive, Formula] = {
    ops.ADD: Value.__add__,
    ops.SUBTRACT: Value.__sub__,
    ops.MULTIPLY: Value.__mul__,
    ops.NEGATIVE: Value.__neg__,
    ops.POWER: _power,
    ops.EQUAL: Value.eq,
    ops.NOT_EQUAL: Value.ne,
    ops.AND: Value.__and__,
    ops.OR: Value.__or__,
    ops.XOR: Value.__xor__,
    ops.INVERT: Value.__invert__,
    ops.LEFT_SHIFT: _shift("shl"),
    ops.SELECT: Value.select,
}
_FLOAT: dict[Primitive, Formula] = {
    **_ANY,
    **_predicates("olt", "ole", "ogt", "oge"),
    ops.DIVIDE: Value.__truediv__,
    ops.FLOOR_DIVIDE: lambda a, b: _float_divmod(a, b)[0],
    ops.REMAINDER: lambda a, b: _float_divmod(a, b)[1],
    ops.FMOD: _fmod,
    ops.ABSOLUTE: _intrinsic("fabs"),
    ops.SIGN: lambda x: (x > 0).select(x.like(1), (x < 0).select(x.like(-1), x.intrinsic("fabs"))),
    ops.MAXIMUM: lambda a, b: a.ne(a).select(a, (a > b).select(a, b)),
    ops.MINIMUM: lambda a, b: a.ne(a).select(a, (a < b).select(a, b)),
    ops.GUARDED_MULTIPLY: _guarded_multiply,
    ops.WITH_SLOPE: lambda x, _: x,
    ops.TILT: lambda x: x,
    ops.SIGN_BIT: lambda x: x.like(1).intrinsic("copysign", x) < 0,
    ops.STOP_GRADIENT: lambda x: x,
    ops.PRODUCT_ERROR: _product_error,
    ops.FLOOR: _intrinsic("floor"),
    ops.CEIL: _intrinsic("ceil"),
    ops.TRUNC: _intrinsic("trunc"),
    ops.RINT: _intrinsic("rint"),
    ops.SQRT: _intrinsic("sqrt"),
}
_SIGNED: dict[Primitive, Formula] = {
    **_ANY,
    **_predicates("slt", "sle", "sgt", "sge"),
    ops.FLOOR_DIVIDE: lambda a, b: _signed_divmod(a, b)[0],
    ops.REMAINDER: lambda a, b: _signed_divmod(a, b)[1],
    ops.ABSOLUTE: lambda x: (x < 0).select(-x, x),
    ops.SIGN: lambda x: x.intrinsic("smin", 1).intrinsic("smax", -1),
    ops.MAXIMUM: _intrinsic("smax"),
    ops.MINIMUM: _intrinsic("smin"),
    ops.RIGHT_SHIFT: lambda a, b: a >> b.intrinsic("umin", _bits(a) - 1),
    ops.ADD_OVERFLOWS: _overflows("sadd"),
    ops.SUBTRACT_OVERFLOWS: _overflows("ssub"),
    ops.MULTIPLY_OVERFLOWS: _overflows("smul"),
}
_UNSIGNED: dict[Primitive, Formula] = {
    **_ANY,
    **_predicates("ult", "ule", "ugt", "uge"),
    ops.FLOOR_DIVIDE: lambda a, b: _unsigned_divmod(a, b)[0],
    ops.REMAINDER: lambda a, b: _unsigned_divmod(a, b)[1],
    ops.ABSOLUTE: lambda x: x,
    ops.SIGN: lambda x: x.intrinsic("umin", 1),
    ops.MAXIMUM: _intrinsic("umax"),
    ops.MINIMUM: _intrinsic("umin"),
    ops.RIGHT_SHIFT: _shift("lshr"),
}
_BOOL = (
    _UNSIGNED | dict.fromkeys([ops.ADD, ops.MAXIMUM], _ANY[ops.OR]) | {ops.MINIMUM: _ANY[ops.AND]}
)
_FORMULAS = {"f": _FLOAT, "i": _SIGNED, "u": _UNSIGNED, "b": _BOOL}


def apply(op: Primitive, dtype: np.dtype[Any], *args: Value) -> Value:
    """An operation other than a cast, on operands of `dtype`."""
    if dtype == np.float16 and op is not ops.SELECT:
        result = apply(op, _SINGLE, *map(halves.widen, args))
        return cast(result, _SINGLE, dtype) if result.is_float else result
    if formula := _FORMULAS[dtype.kind].get(op):
        return formula(*args)
    assert isinstance(op, Elementwise) and op.libm
    return _libm(op.libm, *args)


def _truncate(x: Value, target: np.dtype[Any]) -> Value:
    """Out of range NumPy gives what the processor does. This is x86's answer, on any processor."""
    narrow = target.itemsize < 4 or target == np.int32
    limit = 1 << (31 if narrow else 63)
    whole = (x.intrinsic("fabs") < limit).select(
        x.convert("fptosi", I32 if narrow else I64), -limit
    )
    if target.kind == "u" and target.itemsize == 8:
        return ((x >= limit) & (x < 2 * limit)).select(x.convert("fptoui", I64), whole)
    return whole.convert("trunc", scalar_type(target))


def cast(x: Value, source: np.dtype[Any], target: np.dtype[Any]) -> Value:
    if source == target == np.float16:
        return x
    if source == np.float16:
        return cast(halves.widen(x), _SINGLE, target)
    if target == np.float16:
        return halves.narrow(cast(x, source, np.dtype(float)))
    element, widens = scalar_type(target), target.itemsize >= source.itemsize
    if target.kind == "b":
        return x.ne(0)
    if source.kind == "f":
        if target.kind == "f":
            return x.convert("fpext" if widens else "fptrunc", element)
        return _truncate(x, target)
    if target.kind == "f":
        return x.convert("sitofp" if source.kind == "i" else "uitofp", element)
    return x.convert(("sext" if source.kind == "i" else "zext") if widens else "trunc", element)


def compute(node: Apply, args: Sequence[Value]) -> Value:
    dtype = dtype_of(node.args[-1])
    if node.op is ops.CAST:
        return cast(args[0], dtype, dtype_of(node))
    if node.op is ops.SPECIAL:
        return call_special(node.attr.loop, args)[int(node.attr.index)]
    if node.op is BLAME:
        from letrec.native.lowering.slopes import blame

        return blame(node.attr, args)
    return apply(node.op, dtype, *args)


@lowers(*ops.ELEMENTWISE.values(), BLAME)
def elementwise(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    args = [word for (word,) in operands]
    if node.attr is ops.AS_VECTOR and args[0].is_float:
        from letrec.native.lowering.vector_math import in_one_lane

        return [in_one_lane(node.op, *args)]
    return [compute(node, args)]
