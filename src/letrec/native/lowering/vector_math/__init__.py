"""Elementwise primitives on any number of lanes, with the elementary functions as vector code.

LLVM would call the C library once per lane. These are within 4 ulp and have NumPy's special values.
A lane's result depends neither on the others nor on how many there are, so a kernel uses them in
its scalar loop too, and an element's result does not depend on where in the array it lies.
"""

from collections.abc import Callable, Sequence

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Primitive
from letrec.native.assembly import Code, Value, local
from letrec.native.lowering import scalars
from letrec.native.lowering.vector_math import (
    division,
    exponentials,
    logarithms,
    powers,
    trigonometry,
)
from letrec.primitives import scalar as ops

_FUNCTIONS: dict[Primitive, Callable[..., Value]] = {
    ops.EXP: exponentials.exp,
    ops.EXP2: exponentials.exp2,
    ops.EXPM1: exponentials.expm1,
    ops.SINH: exponentials.sinh,
    ops.COSH: exponentials.cosh,
    ops.TANH: exponentials.tanh,
    ops.ERF: exponentials.erf,
    ops.ERFC: exponentials.erfc,
    ops.LOG: logarithms.log,
    ops.LOG2: logarithms.log2,
    ops.LOG10: logarithms.log10,
    ops.LOG1P: logarithms.log1p,
    ops.ARCSINH: logarithms.arcsinh,
    ops.ARCCOSH: logarithms.arccosh,
    ops.ARCTANH: logarithms.arctanh,
    ops.POWER: powers.power,
    ops.CBRT: powers.cbrt,
    ops.HYPOT: powers.hypot,
    ops.SIN: trigonometry.sin,
    ops.COS: trigonometry.cos,
    ops.TAN: trigonometry.tan,
    ops.ARCSIN: trigonometry.arcsin,
    ops.ARCCOS: trigonometry.arccos,
    ops.ARCTAN: trigonometry.arctan,
    ops.ARCTAN2: trigonometry.arctan2,
}


def is_call(node: Apply, last: float | None) -> bool:
    """Whether `compute` calls a routine, given the last operand if that is a constant."""
    is_inline = node.op is ops.POWER and powers.is_multiplied_out(last)
    return node.op in _FUNCTIONS and scalars.dtype_of(node).kind == "f" and not is_inline


def compute(node: Apply, args: Sequence[Value]) -> Value:
    """Any elementwise node, on operands that all have the same number of lanes."""
    if node.attr is ops.AS_SCALAR:
        return scalars.compute(node, args)
    x, last = args[0], args[-1].number
    if not is_call(node, last):
        if node.op is ops.POWER and x.is_float and last is not None:
            return powers.constant_power(x, last)
        if division.gains(node.op, scalars.dtype_of(node), args[-1]):
            return division.divide(node.op, scalars.dtype_of(node), *args)
        return scalars.compute(node, args)
    name = f"{node.op.name}.{x.element}.{x.lanes}"

    @local(x.type, *[x.type] * len(args), attributes="noinline", name=name)
    def routine(f: Code, *operands: Value) -> None:
        f.ret(_FUNCTIONS[node.op](*operands))

    return routine(x.code, *args)


def in_one_lane(op: Primitive, x: Value) -> Value:
    """For scalar code. As a vector it makes its choices without branches."""

    @local(x.type, x.type, attributes="noinline memory(none) willreturn", name=f"{op}.{x.type}")
    def routine(f: Code, x: Value) -> None:
        f.ret(_FUNCTIONS[op](x.splat(2)).lane(0))

    return routine(x.code, x)
