"""Short runs of IR that several passes write. A `Builder` knows only control flow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import IF
from letrec.ir.nodes import Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import NONE, Array, Record, Tuple
from letrec.primitives.aggregate import IS_NULL, TUPLE_GET
from letrec.primitives.array import EXTENT, LOAD, STORE, ZEROS, real_views
from letrec.primitives.heap import GET_FIELD, NEW_RECORD, SET_FIELD
from letrec.primitives.kernel import Fresh, Into, emit_kernel
from letrec.primitives.scalar import ADD, LESS, MULTIPLY

VALUE = "value"


def variable(builder: Builder, first: Node) -> Node:
    """A record with one field, which scalar replacement turns into SSA."""
    return builder.emit(NEW_RECORD, first, type=Record("variable", {VALUE: first.type}))


def get(builder: Builder, record: Node, name: str = VALUE) -> Node:
    return builder.emit(GET_FIELD, record, attr=name)


def assign(builder: Builder, record: Node, value: Node, name: str = VALUE) -> None:
    builder.emit(SET_FIELD, record, value, attr=name)


def advance(builder: Builder, record: Node, amount: Node | int, name: str = VALUE) -> Node:
    """Adds to a field, and gives what it was before."""
    before = get(builder, record, name)
    assign(builder, record, builder.apply(ADD, before, amount), name)
    return before


@contextmanager
def each(builder: Builder, count: Node, attr: str | None = None) -> Iterator[Node]:
    """A loop over the numbers below `count`."""
    with builder.loop([constant(0)]) as loop:
        (index,), loop.attr = builder.graph.parameters, attr
        builder.branch(builder.emit(LESS, index, count), tuple, lambda: builder.exit(loop))
        yield index
        builder.repeat(loop, [builder.apply(ADD, index, 1)])


def count_up(builder: Builder, count: Node, body: Callable[[Node], object]) -> None:
    with each(builder, count) as index:
        body(index)


def combine(builder: Builder, op: Primitive, first: bool | int, values: Iterable[Node]) -> Node:
    total: Node = constant(first)
    for value in values:
        total = builder.emit(op, total, value)
    return total


def product(builder: Builder, factors: Iterable[Node]) -> Node:
    return combine(builder, MULTIPLY, 1, factors)


def unless_null(builder: Builder, value: Node, body: Callable[[], Sequence[Node]]) -> list[Node]:
    """The values that `body` builds, or `NULL` for each if `value` is `NULL`."""
    node = builder.emit(IF, builder.emit(IS_NULL, value), type=NONE)
    absent, present = node.add_region(), node.add_region()
    with builder.inside(present):
        builder.exit(node, body())
    with builder.inside(absent):
        builder.exit(node, [null(result.type) for result in node.results])
    return list(node.results)


def extents(builder: Builder, array: Node) -> list[Node]:
    assert isinstance(array.type, Array)
    return [builder.emit(EXTENT, array, attr=axis) for axis in range(array.type.rank)]


def zeros_like(builder: Builder, array: Node) -> Node:
    return builder.emit(ZEROS, *extents(builder, array), type=array.type)


def copy_array(builder: Builder, array: Node) -> Node:
    shape, sources = extents(builder, array), real_views(builder, array)
    if shape and sources == [array]:
        return emit_kernel(builder, shape, [array], [Fresh()], lambda element: [element])[0]
    copy = zeros_like(builder, array)
    targets = real_views(builder, copy)
    if shape:
        emit_kernel(builder, shape, sources, [Into(), Into()], lambda *parts: parts, targets)
    else:
        for target, source in zip(targets, sources, strict=True):
            builder.emit(STORE, target, builder.emit(LOAD, source))
    return copy


def each_element(builder: Builder, arrays: Sequence[Node], body: Callable[..., object]) -> None:
    """Calls `body` with the address of an element of each array, one element after another."""

    def nest(shape: list[Node], indices: list[Node]) -> None:
        if shape:
            count_up(builder, shape[0], lambda index: nest(shape[1:], [*indices, index]))
        else:
            for views in zip(*(real_views(builder, array) for array in arrays), strict=True):
                body(*([view, *indices] for view in views))

    nest(extents(builder, arrays[0]), [])


def store_array(builder: Builder, target: Node, source: Node) -> None:
    if shape := extents(builder, target):
        sources, targets = real_views(builder, source), real_views(builder, target)
        emit_kernel(builder, shape, sources, [Into()] * len(targets), lambda *x: x, targets)
    else:
        each_element(
            builder, [target, source], lambda a, b: builder.emit(STORE, *a, builder.emit(LOAD, *b))
        )


def items(builder: Builder, value: Node) -> list[Node]:
    assert isinstance(value.type, Tuple)
    return [builder.emit(TUPLE_GET, value, attr=index) for index in range(len(value.type.items))]
