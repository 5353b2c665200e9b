"""Solves and determinants under a derivative, which are calls with rules of their own.

A derivative needs those rules after the axis is added. Meanwhile each call is *sealed*: it is one
operation that only reads, and no pass sees its graphs.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from letrec.ir.components import reachable
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.traversal import functions, mentioned, named_graph, nodes_in
from letrec.ir.types import Tuple
from letrec.primitives import array as a
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.derivative import CUSTOM
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.idioms import copy_array, extents
from letrec.primitives.scalar import MULTIPLY
from letrec.transforms.scalar_rules import is_overflow_check
from letrec.vectorize.axis.stacks import Axis


class _Seal(NamedTuple):
    op: Primitive
    attr: Any
    graphs: tuple[Node, ...]


SEALED = Primitive("sealed", lambda node: node.type, effect=Effect.READ | Effect.ALLOCATE)


def can_seal(node: Apply) -> bool:
    """Under `np.errstate` even these may raise, and a block would do so too early."""
    if not (node.op in CUSTOM and node.attr.is_total):
        return False
    steps = nodes_in(functions(node.attr.split(node)[0][0]))
    raises = (x for x in steps if Effect.RAISE in x.op.effect and x.op not in (CALL, FOREIGN))
    return all(map(_is_size_limit, raises))


def _is_size_limit(node: Apply) -> bool:
    return is_overflow_check(node) or (node.op is CHECK and node.attr.cls is OverflowError)


def called_from(nodes: Sequence[Apply]) -> list[Graph]:
    """The functions that some nodes reach, other than through calls that can be sealed."""

    def named(steps: Sequence[Apply] | Iterator[Apply]) -> list[Graph]:
        found = (named_graph(arg) for step in steps if not can_seal(step) for arg in step.args)
        return list(filter(None, found))

    return reachable(named(nodes), lambda function: named(function.walk()))


def seal(root: Graph) -> None:
    for node in list(filter(can_seal, nodes_in([root, *called_from(list(root.walk()))]))):
        count = len(node.attr.split(node)[0])
        node.attr = _Seal(node.op, node.attr, tuple(node.args[:count]))
        node.op, node.args = SEALED, node.args[count:]


def unseal(root: Graph) -> None:
    def opened(function: Graph) -> Iterator[Graph]:
        for node in (node for node in function.walk() if node.op is SEALED):
            node.op, node.attr, graphs = node.attr
            node.args = [*graphs, *node.args]
        return mentioned(function)

    reachable([root], opened)


def takes_columns(node: Apply, varies: Callable[[Node], bool]) -> bool:
    """Whether it is a solve in which only the right-hand side differs between items."""
    if not (node.op is SEALED and node.attr.attr.is_by_columns):
        return False
    *fixed, matrix, side, leaf, last = node.args
    is_plain = node.attr.attr.leaves == 2 and last is side and leaf is matrix
    return is_plain and varies(side) and not any(map(varies, (*fixed, matrix)))


def by_columns(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    b, (*fixed, matrix, stack, _, _) = axis.b, args
    count, rows, columns = extents(b, stack)
    dense = copy_array(b, b.emit(a.TRANSPOSE, stack, attr=(0, 2, 1)))
    sides = b.emit(a.RESHAPE, dense, b.emit(MULTIPLY, count, columns), rows)
    operands = matrix, b.emit(a.TRANSPOSE, sides, attr=(1, 0))
    both = b.emit(SEALED, *fixed, *operands, *operands, attr=node.attr, type=node.type)
    # Derivatives pass only through the second of the value and its leaf.
    dense = copy_array(b, b.emit(a.TRANSPOSE, b.emit(TUPLE_GET, both, attr=1), attr=(1, 0)))
    found = b.emit(a.TRANSPOSE, b.emit(a.RESHAPE, dense, count, columns, rows), attr=(0, 2, 1))
    assert isinstance(node.type, Tuple)
    return [b.emit(MAKE_TUPLE, found, found, attr=node.type.kind)]
