"""Short runs of IR that several parts of differentiation write."""

from collections.abc import Callable, Mapping, Sequence

from letrec.analysis.moves import Path
from letrec.autodiff.leaves import map_leaves
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import IF, UNREACHABLE
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import NONE, Array, Tuple
from letrec.primitives.aggregate import IS_NULL, MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import EXTENT, LOAD, SAME_VIEW, STORE, ZEROS, real_views
from letrec.primitives.kernel import Fresh, Into, emit_kernel
from letrec.primitives.scalar import ADD, AND, EQUAL, LESS, NOT_EQUAL, OR


def shadow_name(value: Node) -> str | None:
    return value.name and f"d_{value.name}"


def add_shadow(graph: Graph, parameter: Node) -> Node:
    return graph.add_parameter(parameter.type, shadow_name(parameter))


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


def zero_like(builder: Builder, leaf: Node) -> Node:
    return zeros_like(builder, leaf) if isinstance(leaf.type, Array) else null(leaf.type)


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


def dense_copy(builder: Builder, shadow: Node, like: Node) -> Node:
    """A new array with the elements of `shadow`, which are zeros if it is `NULL`."""
    copy = zeros_like(builder, like)
    add_into(builder, copy, shadow, like)
    return copy


def add_into(builder: Builder, target: Node, source: Node, like: Node) -> None:
    """`target += source`. Each is `NULL` or has the shape of `like`, which has axes."""
    sources, targets = real_views(builder, source), real_views(builder, target)
    sinks = [Into(add=True)] * len(targets)
    emit_kernel(builder, extents(builder, like), sources, sinks, lambda *parts: parts, targets)


def items(builder: Builder, value: Node) -> list[Node]:
    assert isinstance(value.type, Tuple)
    return [builder.emit(TUPLE_GET, value, attr=index) for index in range(len(value.type.items))]


def become_item(node: Apply, source: Node, index: int) -> None:
    """Turns a node into `source[index]`, so that those who use it need no change."""
    node.op, node.args, node.attr = TUPLE_GET, [source], index


def become_true(node: Apply) -> None:
    assert node.graph
    become_item(node, Builder(node.graph, node, node.position).emit(MAKE_TUPLE, constant(True)), 0)


def count_up(builder: Builder, count: Node, body: Callable[[Node], object]) -> None:
    """`for index in range(count): body(index)`."""
    with builder.loop([constant(0)]) as loop:
        (index,) = builder.graph.parameters

        def step() -> None:
            body(index)
            builder.repeat(loop, [builder.emit(ADD, index, constant(1))])

        builder.branch(builder.emit(LESS, index, count), step, lambda: builder.exit(loop))
        builder.emit(UNREACHABLE)


def is_chosen(builder: Builder, element: Node, best: Node) -> Node:
    """Whether an element is the maximum or minimum. A NaN always is."""
    is_nan = builder.emit(NOT_EQUAL, element, element)
    return builder.emit(OR, builder.emit(EQUAL, element, best), is_nan)


def accumulate(builder: Builder, shadow: Node, adjoint: Mapping[Path, Node]) -> Node:
    """A shadow held by value, with `adjoint` added to its floats."""
    return map_leaves(
        builder, shadow, adjoint, lambda path, total: builder.emit(ADD, total, adjoint[path])
    )


def also_compare(node: Apply, shadows: Sequence[Node]) -> None:
    """Makes an `array.same` hold only if it does of the shadows or tangents too."""
    assert node.graph
    builder = Builder(node.graph, node, node.position)
    node.op, node.args = AND, [builder.emit(SAME_VIEW, *pair) for pair in (node.args, shadows)]
