"""Calls of ufuncs: which loop NumPy would choose, and what its body is."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Constant, Node
from letrec.ir.types import INT, NONE, Array, Origin, Scalar
from letrec.library import intrinsics
from letrec.library.numpy.assignment import spread_into
from letrec.locks import uninterrupted
from letrec.primitives import scalar as s
from letrec.primitives.integers import COMPARISONS
from letrec.primitives.scalar import ELEMENTWISE, Elementwise, kind_of
from letrec.semantics.elements import as_promoted, computable, elementwise, with_operands
from letrec.semantics.numbers import formula, mixed_arithmetic, negate, power

_ON_BOOLS = {s.ADD: s.OR, s.MULTIPLY: s.AND}
_EXACT_ON_INTEGERS = (s.FLOOR, s.CEIL, s.TRUNC)

_Body = Callable[[Sequence[Node], list[Scalar]], Node]
"""Writes a ufunc of real operands, given the types in which it takes them."""


def loop_dtypes(
    e: Context, ufunc: np.ufunc, values: Sequence[Node], dtype: Any
) -> tuple[np.dtype[Any], ...]:
    """The dtypes in which a ufunc takes these values, and that of its result."""
    given = [as_promoted(value) for value in values]
    compares = ELEMENTWISE.get(ufunc.__name__) in COMPARISONS
    if compares and all(np.dtype(type_).kind in "biu" for type_ in given):
        given = [np.dtype(type_) for type_ in given]  # Python's integers need not fit the other
    chosen: dict[str, Any] = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),)}
    )
    try:
        return ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **chosen)
    except TypeError:
        types = " and ".join(str(value.type) for value in values)
        result = "" if dtype is None else f" with the dtype {np.dtype(dtype)}"
        e.invalid(TypeError, f"`{ufunc.__name__}` does not take {types}{result}")


def _apply(
    e: Context, ufunc: np.ufunc, real: _Body, operands: Sequence[Node], dtype: Any = None
) -> Node:
    def apply(*values: Node) -> Node:
        *taken, result = loop_dtypes(e, ufunc, values, dtype)
        elements = [computable(e, type_) for type_ in taken]
        if taken[0].kind != "c":
            return real(values, elements)
        with uninterrupted():
            from letrec.library.numpy.complex_math import FORMULAS
        if ufunc not in FORMULAS:
            hint = "take `.real`, `.imag` or `abs` first"
            e.unsupported(f"`{ufunc.__name__}` of complex numbers is not supported", hint)
        return elementwise(e, values, elements, partial(e.call, FORMULAS[ufunc]), result)

    return with_operands(e, operands, apply)


def apply_ufunc(e: Context, op: Elementwise, *values: Node) -> Node:
    """An operator, of whose operands one is NumPy's or may be."""
    if all(isinstance(x.type, Scalar) and x.type.origin is not Origin.NUMPY for x in values):
        return mixed_arithmetic(e, op, *values)
    is_square = op is s.POWER and values[1].type is INT and e.known(values[1]) == 2
    if is_square and isinstance(values[0].type, Array) and values[0].type.dtype == np.bool_:
        return e.call(np.square, values[0])  # as in NumPy, whose `power` would give int64
    return _apply(e, getattr(np, op.name), partial(_primitive, e, op), values)


def _primitive(e: Context, op: Elementwise, values: Sequence[Node], elements: list[Scalar]) -> Node:
    dtypes = [element.dtype for element in elements]
    kind = dtypes[0].kind
    if len(set(dtypes)) > 1:
        return elementwise(e, values, elements, partial(_compare_signed_with_unsigned, e, op))
    if op is s.POWER:
        if kind == "f" and isinstance(values[0].type, Array) and e.known(values[1]) == 0.5:
            return elementwise(e, values[:1], elements[:1], partial(e.emit, s.SQRT))  # as in NumPy
        if kind == "i" and not (isinstance(values[1], Constant) and values[1].value >= 0):
            negative = e.call(np.any, e.call(np.less, values[1], 0))
            e.check(negate(e, negative), ValueError, "integers to negative powers are not allowed")
        return elementwise(e, values, elements, partial(power, e))
    if kind not in op.kinds and (op in _EXACT_ON_INTEGERS or op is s.ABSOLUTE):
        return elementwise(e, values, elements, lambda x: x)
    if op is s.FMOD and kind != "f":
        return elementwise(e, values, elements, partial(formula, e, _truncated_remainder))
    op = _ON_BOOLS.get(op, op) if kind == "b" else op
    if kind not in op.kinds:
        e.unsupported(f"`np.{op.name}` of {dtypes[0]} is not supported")
    return elementwise(e, values, elements, partial(e.emit, op))


def _truncated_remainder(a: s.Term, b: s.Term) -> s.Term:
    """The remainder that has the sign of `a`, from the one that has the sign of `b`."""
    floored = s.REMAINDER(a, b)
    differs = s.AND(s.NOT_EQUAL(floored, 0), s.XOR(s.LESS(a, 0), s.LESS(b, 0)))
    return s.SELECT(differs, floored - b, floored)


def _compare_signed_with_unsigned(e: Context, op: Elementwise, a: Node, b: Node) -> Node:
    # Where the signed one is negative, it is the smaller one whatever the other is.
    signed, stand_ins = (a, (0, 1)) if kind_of(a) == "i" else (b, (1, 0))
    by_sign = e.emit(op, *map(constant, stand_ins))
    by_value = e.emit(op, *(e.cast(x, Scalar(np.uint64)) for x in (a, b)))
    return e.emit(s.SELECT, formula(e, lambda x: s.LESS(x, 0), signed), by_sign, by_value)


def with_options(
    e: Context,
    ufunc: np.ufunc,
    args: Sequence[Node],
    compute: Callable[..., Node],
    out: Node | None = None,
    where: Node | None = None,
    dtype: Node | None = None,
) -> Node:
    """A call, given `compute(operands, dtype)`. `out` may follow the operands or be named."""
    if len(args) == ufunc.nin + 1 and (not out or out.type is NONE):
        args, out = args[:-1], args[-1]
    if len(args) != ufunc.nin:
        e.invalid(TypeError, f"`{ufunc.__name__}` takes {ufunc.nin} operands and at most one `out`")
    result = compute(args, dtype and e.literal(dtype, "a dtype"))
    if where:
        return e.call(spread_into, out or constant(None), result, where)
    return e.call(spread_into, out, result) if out and out.type is not NONE else result


def _call_primitive(
    op: Elementwise,
    e: Context,
    first: Node,
    second: Node | None = None,
    third: Node | None = None,
    /,
    *,
    out: Node | None = None,
    where: Node | None = None,
    dtype: Node | None = None,
) -> Node:
    """The operands are named so that `np.hypot(*v)` can take them from a vector."""
    ufunc, args = getattr(np, op.name), [arg for arg in (first, second, third) if arg]
    compute = partial(_apply, e, ufunc, partial(_primitive, e, op))
    return with_options(e, ufunc, args, compute, out, where, dtype)


for _op in ELEMENTWISE.values():
    if isinstance(_ufunc := getattr(np, _op.name, None), np.ufunc):
        rule(_ufunc)(partial(_call_primitive, _op))


@rule(intrinsics.call_formula)
def _call_formula(e: Context, ufunc: Node, function: Node, *args: Node, **options: Node) -> Node:
    def real(values: Sequence[Node], elements: list[Scalar]) -> Node:
        return elementwise(e, values, elements, partial(e.call, function))

    compute = partial(_apply, e, e.known(ufunc), real)
    return with_options(e, e.known(ufunc), args, compute, **options)
