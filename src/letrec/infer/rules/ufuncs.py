"""NumPy's elementwise operations: promotion, broadcasting, and one kernel for each."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from letrec.infer.calls import Caller, rule
from letrec.infer.classes import DTYPES
from letrec.infer.rules.numbers import COMPARISONS, as_scalar, formula, kind_of, power
from letrec.ir.builder import constant
from letrec.ir.nodes import Constant, Graph, Node
from letrec.ir.types import NONE, Array, Origin, Scalar
from letrec.library import intrinsics
from letrec.library.arrays.assignment import spread_into
from letrec.library.arrays.creation import as_operand
from letrec.primitives import scalar as s
from letrec.primitives.aggregate import MAKE_TUPLE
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


def stored_element(e: Caller, value: Node, element: Scalar) -> Node:
    """A scalar that is assigned to an element. There NumPy's must fit a signed dtype too."""
    assert isinstance(value.type, Scalar)
    if element.dtype.kind == "i" and not np.can_cast(value.type.dtype, element.dtype):
        value = e.call(int, value)
    return to_element(e, value, element)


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


def _loop(e: Caller, ufunc: np.ufunc, values: Sequence[Node], exact: bool = False) -> list[Scalar]:
    """The types in which a ufunc takes these values. If `exact`, Python's integers keep theirs."""
    given = [_as_promoted(value) for value in values]
    if exact and all(np.dtype(dtype).kind in "biu" for dtype in given):
        given = [np.dtype(dtype) for dtype in given]
    try:
        dtypes = ufunc.resolve_dtypes((*given, None))[:-1]
    except TypeError:
        types = " and ".join(str(value.type) for value in values)
        e.invalid(TypeError, f"`{ufunc.__name__}` does not take {types}")
    return [supported(e, dtype) for dtype in dtypes]


def _apply(e: Caller, op: Elementwise, *values: Node) -> Node:
    elements = _loop(e, getattr(np, op.name), values, exact=op in COMPARISONS)
    dtypes = [element.dtype for element in elements]
    kind = dtypes[0].kind
    if len(set(dtypes)) > 1:
        return elementwise(e, values, elements, partial(_compare_signed_with_unsigned, e, op))
    if op is s.POWER:
        if kind == "f" and isinstance(values[0].type, Array) and e.known(values[1]) == 0.5:
            return elementwise(e, values[:1], elements[:1], partial(e.emit, s.SQRT))  # as in NumPy
        if kind == "i" and not (isinstance(values[1], Constant) and values[1].value >= 0):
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


def _with_out(
    e: Caller, ufunc: np.ufunc, args: Sequence[Node], out: Node | None, apply: Callable[..., Node]
) -> Node:
    """A call of a ufunc, whose `out` may follow the operands or be named."""
    if out and out.type is NONE:
        out = None
    if len(args) == ufunc.nin + 1 and not out:
        args, out = args[:-1], args[-1]
    if len(args) != ufunc.nin:
        e.invalid(TypeError, f"`{ufunc.__name__}` takes {ufunc.nin} operands and at most one `out`")
    result = with_operands(e, args, apply)
    return e.call(spread_into, out, result) if out else result


def _call_ufunc(op: Elementwise, e: Caller, *args: Node, out: Node | None = None) -> Node:
    return _with_out(e, getattr(np, op.name), args, out, partial(_apply, e, op))


for _op in ELEMENTWISE.values():
    if isinstance(_ufunc := getattr(np, _op.name, None), np.ufunc):
        rule(_ufunc)(partial(_call_ufunc, _op))


@rule(intrinsics.call_formula)
def _call_formula(e: Caller, ufunc: Node, function: Node, out: Node, *args: Node) -> Node:
    def body(outer: Graph, *scalars: Node) -> Node:
        result = e.call(function, *scalars)
        if (graph := e.builder.graph) is not outer:
            # Inference has looked through the tuples, and a kernel holds only arithmetic.
            for node in [node for node in graph.body if node.op is MAKE_TUPLE]:
                graph.body.remove(node)
        return result

    def apply(*values: Node) -> Node:
        elements = _loop(e, e.known(ufunc), values)
        return elementwise(e, values, elements, partial(body, e.builder.graph))

    return _with_out(e, e.known(ufunc), args, out, apply)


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


@rule(intrinsics.stored_as)
def _stored_as(e: Caller, value: Node, dtype: Node) -> Node:
    return stored_element(e, operand(e, value), supported(e, e.literal(dtype, "a dtype")))


def positive(e: Caller, x: Node, /) -> Node:
    return e.call(np.positive, x)


@rule(intrinsics.select)
def _select(e: Caller, condition: Node, x: Node, y: Node) -> Node:
    element = supported(e, e.known(promoted(e, x, y)))
    values = [operand(e, value) for value in (condition, x, y)]
    return elementwise(e, values, [Scalar(bool), element, element], partial(e.emit, s.SELECT))


def _construct_scalar(dtype: np.dtype[Any], e: Caller, value: Node, /) -> Node:
    return with_operands(e, [value], lambda x: convert(e, x, e.lift(dtype)))


for _dtype in DTYPES:
    rule(np.dtype(_dtype.str).type)(partial(_construct_scalar, _dtype))
