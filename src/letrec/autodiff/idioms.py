"""Short runs of IR that several parts of differentiation write."""

from collections.abc import Callable, Mapping, Sequence

from letrec.autodiff.leaves import Path, map_leaves
from letrec.ir.builder import Builder, null
from letrec.ir.control import IF
from letrec.ir.nodes import Node
from letrec.ir.types import NONE, Array
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import EXTENT, LOAD, STORE, ZEROS, real_views
from letrec.primitives.kernel import Fresh, Into, emit_kernel
from letrec.primitives.scalar import ADD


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


def accumulate(builder: Builder, shadow: Node, adjoint: Mapping[Path, Node]) -> Node:
    """A shadow held by value, with `adjoint` added to its floats."""
    return map_leaves(
        builder, shadow, adjoint, lambda path, total: builder.emit(ADD, total, adjoint[path])
    )
