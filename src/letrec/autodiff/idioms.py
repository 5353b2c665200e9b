"""Short runs of IR on shadows and tangents."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager

from letrec.analysis.moves import Path
from letrec.autodiff.leaves import map_leaves
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import Array
from letrec.primitives.aggregate import IS_NULL, MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import SAME_VIEW, real_views
from letrec.primitives.heap import GET_ITEM, LENGTH
from letrec.primitives.idioms import each, extents, zeros_like
from letrec.primitives.kernel import Fresh, Into, Reduce, emit_kernel, inline_body
from letrec.primitives.scalar import ADD, AND, CAST, DIVIDE, EQUAL, INVERT, NOT_EQUAL, OR


def shadow_name(value: Node) -> str | None:
    return value.name and f"d_{value.name}"


def add_shadow(graph: Graph, parameter: Node) -> Node:
    return graph.add_parameter(parameter.type, shadow_name(parameter))


def zero_like(builder: Builder, leaf: Node) -> Node:
    return zeros_like(builder, leaf) if isinstance(leaf.type, Array) else null(leaf.type)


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


@contextmanager
def each_item(b: Builder, items: Node) -> Iterator[tuple[Node, Node]]:
    """A loop over the indices and items of a list."""
    with each(b, b.emit(LENGTH, items)) as index:
        yield index, b.emit(GET_ITEM, items, index)


def when_present(b: Builder, value: Node) -> AbstractContextManager[None]:
    return b.when(b.emit(INVERT, b.emit(IS_NULL, value)))


def become_item(node: Apply, source: Node, index: int) -> None:
    """Turns a node into `source[index]`, so that those who use it need no change."""
    node.op, node.args, node.attr = TUPLE_GET, [source], index


def become_true(node: Apply) -> None:
    become_item(node, Builder.ahead_of(node).emit(MAKE_TUPLE, constant(True)), 0)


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
    builder = Builder.ahead_of(node)
    node.op, node.args = AND, [builder.emit(SAME_VIEW, *pair) for pair in (node.args, shadows)]


def shares_of_extreme(b: Builder, node: Apply, index: int) -> Node:
    """For a maximum or minimum: the share of each point in it, which is split among ties."""
    (shape, inputs, _), sink = node.attr.split(node.args), node.attr.sinks[index]
    values, best = emit_kernel(
        b, shape, inputs, [Fresh(), sink], lambda *x: [inline_body(b, node, x)[index]] * 2
    )

    def flag(value: Node, best: Node) -> list[Node]:
        return [b.emit(CAST, is_chosen(b, value, best), type=value.type)] * 2

    flags = emit_kernel(b, shape, [values, best], [Fresh(), Reduce(ADD, sink.axes)], flag)
    return emit_kernel(b, shape, flags, [Fresh()], lambda *x: [b.emit(DIVIDE, *x)])[0]


def alone(node: Apply, outputs: Callable[[Builder, Node], list[Node]]) -> tuple[Graph, list[int]]:
    """A function for a `jvp` that does what the node does, and the operands that it takes."""
    b = Builder(Graph(str(node.op), node.position), position=node.position)
    taken = [index for index, arg in enumerate(node.args) if arg.graph]
    args = [b.graph.add_parameter(a.type) if i in taken else a for i, a in enumerate(node.args)]
    made = b.emit(node.op, *args, attr=node.attr, type=node.type)
    result = b.emit(MAKE_TUPLE, b.emit(MAKE_TUPLE, *outputs(b, made)), constant(None))
    b.ret(result)
    b.graph.result_type = result.type
    return b.graph, taken
