"""What all elementwise work shares: promotion, conversion, broadcasting, and one kernel for each.

An element is described by a `Scalar` even if it is complex, though no value has such a type.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from letrec.infer.classes import DTYPES, class_of
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Apply, Constant, Node, Result
from letrec.ir.traversal import producer
from letrec.ir.types import Array, Origin, Scalar
from letrec.library import intrinsics
from letrec.library.numpy.creation import as_operand
from letrec.primitives import scalar as s
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import EXTENT, IN_ORDER, ZEROS, Like
from letrec.primitives.kernel import KERNEL, Fresh, Into, Sink, emit_kernel
from letrec.primitives.scalar import kind_of
from letrec.semantics.numbers import as_scalar, formula
from letrec.semantics.parts import (
    dtype_of,
    is_complex,
    is_number,
    is_numeric,
    joined,
    part_type,
    parts,
    store,
)


def extents(e: Context, value: Node) -> list[Node]:
    rank = value.type.rank if isinstance(value.type, Array) else 0
    return [e.emit(EXTENT, value, attr=axis) for axis in range(rank)]


def broadcast(e: Context, values: Sequence[Node]) -> list[Node]:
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


def operand(e: Context, value: Node) -> Node:
    """A scalar, or an array with at least one axis."""
    if not is_numeric(value.type):
        e.invalid(TypeError, f"a number or an array is needed here, not {value.type}")
    return as_scalar(e, value)


def with_operands(e: Context, values: Sequence[Node], then: Callable[..., Node]) -> Node:
    """Call `then` with lists and tuples turned into arrays."""
    converted = [v if is_numeric(v.type) else e.call(as_operand, v) for v in values]
    return e.split_all(converted, lambda *members: then(*(operand(e, m) for m in members)))


def supported(e: Context, dtype: np.dtype[Any]) -> Scalar:
    if dtype not in DTYPES:
        e.unsupported(f"the dtype {dtype} is not supported", "convert to float32 or float64 first")
    return Scalar(dtype.str)


def computable(e: Context, dtype: np.dtype[Any]) -> Scalar:
    """The element of a dtype that arithmetic is done in. float16 is only stored and converted."""
    if dtype == np.float16:
        e.unsupported("arithmetic in float16 is not supported", "convert with `astype(np.float32)`")
    return supported(e, dtype)


def as_promoted(value: Node) -> Any:
    """A dtype or, for the Python numbers that adapt to the other operand, their class."""
    cls = class_of(value.type)
    return cls if cls in (int, float, complex) else dtype_of(value.type)


@rule(intrinsics.promoted)
def promoted(e: Context, *values: Node) -> Node:
    given = [
        as_promoted(value if isinstance(value.type, Array) else operand(e, value))
        for value in values
    ]
    return e.lift(np.result_type(*(d() if isinstance(d, type) else d for d in given)))


def to_element(e: Context, value: Node, element: Scalar) -> Node:
    """A scalar at another dtype. Python's numbers must fit, where NumPy's wrap."""
    source = value.type
    if element.dtype.kind == "c":
        pair = [*parts(e, value), constant(0.0)][:2]
        return joined(e, [e.cast(part, part_type(element.dtype)) for part in pair])
    if not isinstance(source, Scalar):
        return _complex_to_real(e, value, element)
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


def _complex_to_real(e: Context, value: Node, element: Scalar) -> Node:
    if element.dtype.kind == "b":
        return e.emit(s.OR, *(e.cast(part, element) for part in parts(e, value)))
    hint = "take `.real` or `abs` first, or make the destination complex"
    if class_of(value.type) is complex:
        e.invalid(TypeError, f"a complex number cannot be converted to {element}", hint)
    e.unsupported(f"converting complex numbers to {element} would drop their imaginary parts", hint)


def stored_element(e: Context, value: Node, element: Scalar) -> Node:
    """A scalar that is assigned to an element. There NumPy's must fit a signed dtype too."""
    narrows = element.dtype.kind == "i" and not np.can_cast(dtype_of(value.type), element.dtype)
    if narrows and not is_complex(value.type):
        value = e.call(int, value)
    return to_element(e, value, element)


def _loop_over(
    e: Context,
    shape: Sequence[Node],
    values: Sequence[Node],
    body: Callable[..., list[Node]],
    targets: Sequence[Node] = (),
) -> list[Node]:
    """A kernel, whose `body` takes whole elements. With no targets it makes one new array."""
    groups = [parts(e, value) for value in values]
    inputs = [part for group in groups for part in group]

    def compute(*scalars: Node) -> list[Node]:
        given = (v if isinstance(v, Constant) else x for v, x in zip(inputs, scalars, strict=True))
        results = body(*(joined(e, list(islice(given, len(group)))) for group in groups))
        # Inference has looked through the tuples, and a kernel holds only arithmetic.
        nodes = e.builder.graph.body
        for node in [node for node in nodes if node.op is MAKE_TUPLE]:
            nodes.remove(node)
        return results

    sinks: Sequence[Sink] = [Into()] * len(targets) if targets else [Fresh()]
    return emit_kernel(e.builder, shape, inputs, sinks, compute, targets)


def elementwise(
    e: Context,
    values: Sequence[Node],
    elements: Sequence[Scalar],
    body: Callable[..., Node],
    result: np.dtype[Any] | None = None,
) -> Node:
    """`body` over the values, each converted to its element type first.

    The dtype of the `result` need only be given if it may be complex.
    """
    converted = []
    for value, element in zip(values, elements, strict=True):
        if is_complex(value.type) and element.dtype.kind not in "bc":
            _complex_to_real(e, value, element)
        converted.append(to_element(e, value, element) if is_number(value.type) else value)

    def compute(*scalars: Node) -> list[Node]:
        value = body(*map(partial(to_element, e), scalars, elements))
        return [e.cast(part, Scalar(dtype_of(part.type))) for part in parts(e, value)]

    if not (shape := broadcast(e, converted)):
        return joined(e, compute(*converted))
    if result is None or result.kind != "c":
        return in_order(Like.OPERANDS, e, _loop_over(e, shape, converted, compute)[0], *values)
    array = in_order(
        Like.OPERANDS, e, e.emit(ZEROS, *shape, type=Array(result, len(shape))), *values
    )
    _loop_over(e, shape, converted, compute, parts(e, array))
    return array


def _may_have_order(value: Node) -> bool:
    return value.type.rank > 1 if isinstance(value.type, Array) else not is_number(value.type)


@rule(intrinsics.in_order, like=Like.ORIGINALS)
@rule(intrinsics.in_order_of_operands, like=Like.OPERANDS)
@rule(intrinsics.in_fortran_order_if, like=Like.FORTRAN)
def in_order(like: Like, e: Context, new: Node, *models: Node) -> Node:
    if not (isinstance(new.type, Array) and new.type.rank > 1):
        return new
    if isinstance(new, Apply) and new.op is IN_ORDER and isinstance(new.args[0], Result):
        new = new.args[0]  # a kernel's, whose first mark is now unused
    voters = dict.fromkeys(filter(_may_have_order, models))
    source = producer(new)
    if not voters and source and source.op in (KERNEL, ZEROS):
        return new
    return e.emit(IN_ORDER, new, *voters, attr=like)


@rule(intrinsics.fill)
def _fill(e: Context, target: Node, source: Node) -> None:
    assert isinstance(target.type, Array)
    element, source = target.type.element, operand(e, source)
    if not isinstance(source.type, Array):
        source = to_element(e, source, element)
    elif source.type.rank > target.type.rank:
        e.fail(ValueError, "the value has more axes than the array that it goes into")
    elif source.type.is_complex and element.dtype.kind not in "bc":
        _complex_to_real(e, source, element)

    def converted(x: Node) -> list[Node]:
        return parts(e, to_element(e, x, element))

    if target.type.rank == 0:
        store(e, target, source)
    else:
        _loop_over(e, extents(e, target), [source], converted, parts(e, target))


@rule(intrinsics.fill_each)
def _fill_each(e: Context, targets: Node, function: Node, *sources: Node) -> None:
    def body(*scalars: Node) -> list[Node]:
        return [part for item in e.unpack(e.call(function, *scalars)) for part in parts(e, item)]

    views = [view for target in e.unpack(targets) for view in parts(e, target)]
    _loop_over(e, extents(e, views[0]), sources, body, views)


@rule(intrinsics.convert)
def convert(e: Context, value: Node, dtype: Node) -> Node:
    element = supported(e, e.literal(dtype, "a dtype"))
    return elementwise(e, [operand(e, value)], [element], lambda x: x, element.dtype)


@rule(intrinsics.stored_as)
def _stored_as(e: Context, value: Node, dtype: Node) -> Node:
    return stored_element(e, operand(e, value), supported(e, e.literal(dtype, "a dtype")))


@rule(intrinsics.select)
def _select(e: Context, condition: Node, x: Node, y: Node) -> Node:
    def choose(test: Node, a: Node, b: Node) -> Node:
        pairs = zip(parts(e, a), parts(e, b), strict=True)
        return joined(e, [e.emit(s.SELECT, test, *pair) for pair in pairs])

    element = supported(e, e.known(promoted(e, x, y)))
    values = [operand(e, value) for value in (condition, x, y)]
    return elementwise(e, values, [Scalar(bool), element, element], choose, element.dtype)


@rule(intrinsics.from_parts)
def _from_parts(e: Context, real: Node, imag: Node) -> Node:
    dtype = np.promote_types(e.known(promoted(e, real, imag)), np.complex64)
    values = [operand(e, real), operand(e, imag)]
    return elementwise(e, values, [part_type(dtype)] * 2, lambda *pair: joined(e, pair), dtype)


def _construct_scalar(dtype: np.dtype[Any], e: Context, value: Node, /) -> Node:
    return with_operands(e, [value], lambda x: convert(e, x, e.lift(dtype)))


for _dtype in DTYPES:
    rule(np.dtype(_dtype.str).type)(partial(_construct_scalar, _dtype))
