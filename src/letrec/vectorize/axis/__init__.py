"""The table of rules for adding an axis: what an operation becomes when it runs for many items.

`vmap`, automatic batching, recursions at many points and blocks of tangents all use it. A rule is
given each operand either as it was, if all items share it, or as a stack. It gives the node's value
or its results as stacks. Extents are shared, and whatever is written to is a stack.
"""

from collections.abc import Callable, Sequence

from letrec.ir.builder import constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive, Role
from letrec.ir.types import Array
from letrec.primitives import array as a
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.fourier import FOURIER, Transform
from letrec.primitives.idioms import copy_array
from letrec.primitives.kernel import KERNEL, UPDATE, Into, emit_kernel
from letrec.primitives.scalar import ADD, Elementwise
from letrec.vectorize.axis.kernels import elementwise, kernel
from letrec.vectorize.axis.products import product
from letrec.vectorize.axis.rule_calls import SEALED, by_columns
from letrec.vectorize.axis.solves import foreign
from letrec.vectorize.axis.stacks import Axis, is_stack, rank_of, stack_type

Rule = Callable[[Axis, Apply, Sequence[Node]], list[Node]]

LAYOUT_TESTS = frozenset({a.CAN_RESHAPE, a.CONTIGUOUS, a.STRIDE, a.WRITABLE})
QUESTIONS = LAYOUT_TESTS | {a.EXTENT, IS_NULL}
"""All items of a stack give these one answer, so their rules give no stack."""


def add_axis(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    op, b = node.op, axis.b
    if isinstance(op, Elementwise):
        return elementwise(axis, node, args)
    if op not in (a.ZEROS, KERNEL, UPDATE) and not any(map(is_stack, args, node.args)):
        shared = axis.spread(b.emit(op, *args, attr=node.attr, type=node.type))
        return [shared if op in a.VIEWS or op is a.LOAD else copy_array(b, shared)]
    indices = node.operands(Role.INDEX)
    pairs = zip(args, node.args, strict=True)
    if any(original in indices and is_stack(given, original) for given, original in pairs):
        return _at_indices(axis, node, args)
    return RULES.get(op, Axis.by_items)(axis, node, args)


def _at_indices(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    """Each item has its own. A view is then a copy."""
    b, table = axis.b, args[0]
    assert isinstance(table.type, Array)
    is_row = node.op is a.INDEX and node.attr == 0 and table.type.rank == 2
    if is_row and not (is_stack(table, node.args[0]) or table.type.is_complex):
        return [b.emit(a.GATHER, *args, b.emit(a.EXTENT, table, attr=1), attr=a.Rows(0))]
    return axis.by_items(node, args)


def _zeros(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    return [axis.b.emit(a.ZEROS, axis.count, *args, attr=node.attr, type=stack_type(node.type))]


def _view(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    b, (base, *ints), attr = axis.b, args, node.attr
    if node.op is a.ARRANGE:
        ints = [constant(0), *(b.apply(ADD, place, 1) for place in ints)]
    elif node.op is a.RESHAPE or node.op is a.RESTRIDE:
        ints = [axis.count, *ints]
        attr = None if attr is None else ((0,), *(tuple(i + 1 for i in each) for each in attr))
    elif node.op is a.TRANSPOSE:
        attr = (0, *(i + 1 for i in attr))
    elif node.op in (a.INDEX, a.SLICE, a.EXPAND):
        attr += 1
    return [b.emit(node.op, base, *ints, attr=attr)]


def _column(axis: Axis, stack: Node, indices: Sequence[Node]) -> Node:
    for index in indices:
        stack = axis.b.emit(a.INDEX, stack, index, attr=1)
    return stack


def _load(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    return [copy_array(axis.b, _column(axis, args[0], args[1:]))]


def _store(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    column = _column(axis, args[0], args[1:-1])
    return emit_kernel(axis.b, [axis.count], args[-1:], [Into()], lambda x: [x], [column])


def _fourier(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    if rank_of(args[-1]):
        return axis.by_items(node, args)
    kind, along = node.attr
    return [axis.b.emit(FOURIER, *args, attr=Transform(kind, along + 1))]


RULES: dict[Primitive, Rule] = {
    **dict.fromkeys(a.VIEWS, _view),
    **dict.fromkeys((KERNEL, UPDATE), kernel),
    **dict.fromkeys((a.MATMUL, a.MATMUL_ADD), product),
    **dict.fromkeys(LAYOUT_TESTS, lambda axis, n, args: [axis.on_item(n, args, constant(0))]),
    a.EXTENT: lambda axis, node, args: [axis.b.emit(a.EXTENT, *args, attr=node.attr + 1)],
    IS_NULL: lambda axis, node, args: [axis.b.emit(IS_NULL, *args)],
    a.ZEROS: _zeros,
    a.LOAD: _load,
    a.STORE: _store,
    FOURIER: _fourier,
    FOREIGN: foreign,
    SEALED: by_columns,
}
"""Any other operation without regions goes by items."""
