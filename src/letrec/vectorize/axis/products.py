"""The products of a stack with one matrix are one product of matrices."""

from collections.abc import Sequence

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Node
from letrec.primitives import array as a
from letrec.primitives.idioms import copy_array, each, extents
from letrec.primitives.kernel import Reduce, emit_kernel
from letrec.primitives.scalar import ADD, AND, LESS, MULTIPLY
from letrec.transforms.fusion.definitions import has_one
from letrec.vectorize.axis.stacks import Axis, rank_of, stack_type


def product(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    b, (left, right) = axis.b, args[-2:]
    is_vector = has_one(node.args[-2], 0), has_one(node.args[-1], 1)
    if node.op is a.MATMUL_ADD:
        add_product(axis, args[0], (left, right), node.attr, is_vector)
        return []
    if rank_of(right) == 2 and is_vector[0]:
        return [b.emit(a.EXPAND, b.emit(a.MATMUL, _only(b, left, 1), right), attr=1)]
    if rank_of(left) == 2 and is_vector[1]:
        return [b.emit(a.EXPAND, b.emit(a.MATMUL, _only(b, right, 2), _flipped(b, left)), attr=2)]
    if all(is_vector):
        shape, factors = extents(b, left), [left, _flipped(b, right)]
        return emit_kernel(
            b, shape, factors, [Reduce(ADD, (2,))], lambda *x: [b.emit(MULTIPLY, *x)]
        )
    shape = [axis.count, extents(b, left)[-2], extents(b, right)[-1]]
    if rank_of(right) == 2:
        flat = _flat_shape(b, left)
        fits = b.emit(a.CAN_RESHAPE, left, *flat, attr=a.SPARES_A_COPY)
        (left,) = b.branch(fits, lambda: [left], lambda: [copy_array(b, left)])
        return [b.emit(a.RESHAPE, b.emit(a.MATMUL, b.emit(a.RESHAPE, left, *flat), right), *shape)]
    target = b.emit(a.ZEROS, *shape, type=stack_type(node.type))
    add_product(axis, target, (left, right), (), is_vector)
    return [target]


def add_product(
    axis: Axis,
    target: Node,
    factors: tuple[Node, Node],
    guards: Sequence[int] | None,
    is_vector: tuple[bool, bool],
) -> None:
    """`is_vector` says whether the left factor is known to be a row, and the right a column."""
    b, (left, right) = axis.b, factors
    if rank_of(left) == 2 and rank_of(right) == 3:
        target, left, right = (_flipped(b, x) for x in (target, right, left))
        guards, is_vector = tuple(sorted(1 - i for i in guards or ())), is_vector[::-1]

    def add_each(*operands: Node) -> None:
        with each(b, b.emit(a.EXTENT, operands[0], attr=0)) as index:
            own = (b.emit(a.INDEX, x, index, attr=0) if rank_of(x) == 3 else x for x in operands)
            b.emit(a.MATMUL_ADD, *own, attr=guards or None)

    if rank_of(left) == rank_of(right):
        return add_each(target, left, right)
    if is_vector[0]:
        b.emit(a.MATMUL_ADD, _only(b, target, 1), _only(b, left, 1), right, attr=guards or None)
        return None
    # Either of the first two axes may be the outer one in memory.
    stacks = b.branch(
        b.emit(LESS, *(b.emit(a.STRIDE, target, attr=i) for i in (0, 1))),
        lambda: [b.emit(a.TRANSPOSE, x, attr=(1, 0, 2)) for x in (target, left)],
        lambda: [target, left],
    )
    flat = [[x, *_flat_shape(b, x)] for x in stacks]

    def add_all() -> None:
        b.emit(a.MATMUL_ADD, *(b.emit(a.RESHAPE, *x) for x in flat), right, attr=guards or None)

    fits = b.emit(AND, *(b.emit(a.CAN_RESHAPE, *x, attr=a.SPARES_A_COPY) for x in flat))
    b.branch(fits, add_all, lambda: add_each(*stacks, right))
    return None


def _only(b: Builder, stack: Node, axis: int) -> Node:
    return b.emit(a.INDEX, stack, constant(0), attr=axis)


def _flipped(b: Builder, matrices: Node) -> Node:
    return b.emit(a.TRANSPOSE, matrices, attr=(1, 0) if rank_of(matrices) == 2 else (0, 2, 1))


def _flat_shape(b: Builder, stack: Node) -> list[Node]:
    count, rows, columns = extents(b, stack)
    return [b.emit(MULTIPLY, count, rows), columns]
