"""NumPy's elementwise operations: promotion, broadcasting, and one kernel for each."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from letrec.infer.calls import Caller, rule
from letrec.infer.classes import DTYPES
from letrec.infer.rules.numbers import COMPARISONS, as_scalar, formula, kind_of, power
from letrec.ir.builder import constant
from letrec.ir.nodes import Constant, Node
from letrec.ir.types import Array, Origin, Scalar
from letrec.library import intrinsics
from letrec.library.creation import as_operand
from letrec.library.indexing import update
from letrec.primitives import scalar as s
from letrec.primitives.array import EXTENT
from letrec.primitives.kernel import Fresh, emit_kernel
from letrec.primitives.scalar import ELEMENTWISE, Elementwise

_ON_BOOLS = {s.ADD: s.OR, s.MULTIPLY: s.AND}
_EXACT_ON_INTEGERS = (s.FLOOR, s.CEIL, s.TRUNC)


def extents(e: Caller, value: Node) -> list[Node]:
    rank = value.type.rank if isinstance(value.type, Array) else 0
    return [e.emit(EXTENT, value, attr=axis) for axis in range(rank)]


def broadcast(e: Caller, values: Sequence[Node]) -> list[Node]:
    """The extents that values broadcast to."""
    shape: list[Node] = []
    for value in dict.fromkeys(values):
        short, shape = sorted((extents(e, value), shape), key=len)
        for back, a in enumerate(reversed(short), 1):
            b = shape[-back]
            fits = formula(
                e, lambda a, b: s.OR(s.EQUAL(a, b), s.OR(s.EQUAL(a, 1), s.EQUAL(b, 1))), a, b
            )
            message = "operands could not be broadcast together: an axis has extents {} and {}"
            e.check(fits, ValueError, message, a, b)
            shape[-back] = formula(e, lambda a, b: s.SELECT(s.EQUAL(a, 1), b, a), a, b)
    return shape


def operand(e: Caller, value: Node) -> Node:
    """A scalar, or an array with at least one axis."""
    if not isinstance(value.type, Scalar | Array):
        e.invalid(TypeError, f"a number or an array is needed here, not {value.type}")
    return as_scalar(e, value)


def with_operands(e: Caller, values: Sequence[Node], then: Callable[..., Node]) -> Node:
    """Call `then` with lists and tuples turned into arrays."""
    converted = [v if isinstance(v.type, Scalar | Array) else e.call(as_operand, v) for v in values]
    return e.split_all(converted, lambda *members: then(*(operand(e, m) for m in members)))


def supported(e: Caller, dtype: np.dtype[Any]) -> Scalar:
    if dtype not in DTYPES:
        e.unsupported(f"the dtype {dtype} is not supported", "convert to float32 or float64 first")
    return Scalar(dtype.str)


def to_element(e: Caller, value: Node, element: Scalar) -> Node:
    """A scalar at another dtype. Python's numbers must fit, where NumPy's wrap."""
    source = value.type
    assert isinstance(source, Scalar)
    if source.origin is Origin.PYTHON and element.dtype.kind in "iu" and kind_of(value) != "b":
        value = e.call(int, value)
        if element.dtype != np.int64:
            limits = np.iinfo(element.dtype)
            low, high = limits.min, min(limits.max, 2**63 - 1)
            fits = formula(
                e, lambda x: s.AND(s.GREATER_EQUAL(x, low), s.LESS_EQUAL(x, high)), value
            )
            e.check(fits, OverflowError, f"Python integer {{}} out of bounds for {element}", value)
    return e.cast(value, element)


def elementwise(
    e: Caller, values: Sequence[Node], elements: Sequence[Scalar], body: Callable[..., Node]
) -> Node:
    """`body` over the values, each converted to its element type first."""
    values = [
        to_element(e, value, element) if isinstance(value.type, Scalar) else value
        for value, element in zip(values, elements, strict=True)
    ]

    def compute(*scalars: Node) -> list[Node]:
        given = [v if isinstance(v, Constant) else x for v, x in zip(values, scalars, strict=True)]
        result = body(*map(e.cast, given, elements))
        assert isinstance(result.type, Scalar)
        return [e.cast(result, Scalar(result.type.dtype))]

    shape = broadcast(e, values)
    return (
        emit_kernel(e.builder, shape, values, [Fresh()], compute)[0]
        if shape
        else compute(*values)[0]
    )


def _as_promoted(value: Node) -> Any:
    """A dtype or, for the Python numbers that adapt to the other operand, their class."""
    type_ = value.type
    assert isinstance(type_, Scalar | Array)
    weak = isinstance(type_, Scalar) and type_.origin is Origin.PYTHON
    return {"i": int, "f": float}.get(type_.dtype.kind if weak else "", type_.dtype)


def apply_ufunc(e: Caller, op: Elementwise, *values: Node) -> Node:
    return with_operands(e, values, partial(_apply, e, op))


def _apply(e: Caller, op: Elementwise, *values: Node) -> Node:
    given = [_as_promoted(value) for value in values]
    if op in COMPARISONS and all(np.dtype(dtype).kind in "biu" for dtype in given):
        given = [
            np.dtype(dtype) for dtype in given
        ]  # integers compare exactly, whatever their size
    try:
        dtypes = getattr(np, op.name).resolve_dtypes((*given, None))[:-1]
    except TypeError:
        types = " and ".join(str(value.type) for value in values)
        e.invalid(TypeError, f"`np.{op.name}` does not take {types}")
    elements = [supported(e, dtype) for dtype in dtypes]
    kind = dtypes[0].kind
    if len(set(dtypes)) > 1:
        return elementwise(e, values, elements, partial(_compare_signed_with_unsigned, e, op))
    if op is s.POWER:
        if kind == "i":
            negative = e.call(np.any, e.call(np.less, values[1], 0))
            e.check(e.negate(negative), ValueError, "integers to negative powers are not allowed")
        return elementwise(e, values, elements, partial(power, e))
    if kind not in op.kinds and (op in _EXACT_ON_INTEGERS or op is s.ABSOLUTE):
        return elementwise(e, values, elements, lambda x: x)
    op = _ON_BOOLS.get(op, op) if kind == "b" else op
    if kind not in op.kinds:
        e.unsupported(f"`np.{op.name}` of {dtypes[0]} is not supported")
    return elementwise(e, values, elements, partial(e.emit, op))


def _compare_signed_with_unsigned(e: Caller, op: Elementwise, a: Node, b: Node) -> Node:
    # Where the signed one is negative, it is the smaller one whatever the other is.
    signed, stand_ins = (a, (0, 1)) if kind_of(a) == "i" else (b, (1, 0))
    by_sign = e.emit(op, *map(constant, stand_ins))
    by_value = e.emit(op, *(e.cast(x, Scalar(np.uint64)) for x in (a, b)))
    return e.emit(s.SELECT, formula(e, lambda x: s.LESS(x, 0), signed), by_sign, by_value)


def _call_ufunc(op: Elementwise, e: Caller, *args: Node, out: Node | None = None) -> Node:
    if len(args) == op.arity + 1:
        args, out = args[:-1], args[-1]
    if len(args) != op.arity:
        e.invalid(TypeError, f"`np.{op.name}` takes {op.arity} arguments")
    result = apply_ufunc(e, op, *args)
    return e.call(update, out, result) if out and isinstance(out.type, Array) else result


for _op in ELEMENTWISE.values():
    if isinstance(_ufunc := getattr(np, _op.name, None), np.ufunc):
        rule(_ufunc)(partial(_call_ufunc, _op))


@rule(intrinsics.promoted)
def promoted(e: Caller, *values: Node) -> Node:
    given = [
        _as_promoted(value if isinstance(value.type, Array) else operand(e, value))
        for value in values
    ]
    return e.lift(np.result_type(*(d() if isinstance(d, type) else d for d in given)))


@rule(intrinsics.convert)
def convert(e: Caller, value: Node, dtype: Node) -> Node:
    element = supported(e, e.literal(dtype, "a dtype"))
    return elementwise(e, [operand(e, value)], [element], lambda x: x)


@rule(np.positive)
def positive(e: Caller, x: Node, /) -> Node:
    return with_operands(e, [x], lambda x: convert(e, x, promoted(e, x)))


@rule(intrinsics.select)
def _select(e: Caller, condition: Node, x: Node, y: Node) -> Node:
    element = supported(e, e.known(promoted(e, x, y)))
    values = [operand(e, value) for value in (condition, x, y)]
    return elementwise(e, values, [Scalar(bool), element, element], partial(e.emit, s.SELECT))


def _construct_scalar(dtype: np.dtype[Any], e: Caller, value: Node, /) -> Node:
    return with_operands(e, [value], lambda x: convert(e, x, e.lift(dtype)))


for _dtype in DTYPES:
    rule(np.dtype(_dtype.str).type)(partial(_construct_scalar, _dtype))
