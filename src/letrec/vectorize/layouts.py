"""Tests of how an array lies in memory, and of where an index falls in it."""

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import INT, Array, same_representation
from letrec.primitives import scalar as op
from letrec.primitives.array import EXTENT, STRIDE
from letrec.primitives.idioms import combine


def index_and_size(test: Node) -> tuple[Node, Node] | None:
    """Two `int`s, if the test holds wherever `0 <= index < size`. A bounds check is unsigned."""

    def signed(value: Node) -> Node:
        is_cast = isinstance(value, Apply) and value.op is op.CAST
        return value.args[0] if is_cast and value.type.dtype == "uint64" else value  # type: ignore[attr-defined]

    if not (isinstance(test, Apply) and test.op is op.LESS):
        return None
    index, size = map(signed, test.args)
    if isinstance(size, Constant) and size.type.dtype == "uint64" and size.value < 2**63:  # type: ignore[attr-defined]
        size = constant(int(size.value))
    return (index, size) if all(same_representation(x.type, INT) for x in (index, size)) else None


def unless_negative(index: Node) -> tuple[Node, Node | None]:
    """An index as it was written, and what is added to it if it is negative."""
    if isinstance(index, Apply) and index.op is op.SELECT:
        test, wrapped, plain = index.args
        if isinstance(test, Apply) and test.op is op.LESS and test.args[0] is plain:
            is_sign = isinstance(test.args[1], Constant) and test.args[1].value == 0
            if is_sign and isinstance(wrapped, Apply) and wrapped.op is op.ADD:
                terms = wrapped.args
                return (plain, terms[terms[0] is plain]) if plain in terms else (index, None)
    return index, None


def is_dense(b: Builder, array: Node) -> Node:
    """Whether the elements along the last axis are adjacent."""
    assert isinstance(array.type, Array)
    stride = b.emit(STRIDE, array, attr=array.type.rank - 1)
    return b.apply(op.EQUAL, stride, array.type.dtype.itemsize)


def are_distinct(b: Builder, array: Node) -> Node:
    """Whether no two elements share memory, as in any slice of an array in C or Fortran order."""
    assert isinstance(array.type, Array)
    axes = []
    for axis in range(array.type.rank):
        last = b.apply(op.SUBTRACT, b.emit(EXTENT, array, attr=axis), 1)
        axes.append((last, b.emit(op.ABSOLUTE, b.emit(STRIDE, array, attr=axis))))
    orders = []
    for order in (axes, axes[::-1])[: len(axes)]:
        span: Node = constant(array.type.dtype.itemsize)
        tests = []
        for last, stride in order:
            tests.append(
                b.emit(op.OR, b.apply(op.LESS, last, 1), b.emit(op.LESS_EQUAL, span, stride))
            )
            span = b.emit(op.ADD, span, b.emit(op.MULTIPLY, last, stride))
        orders.append(combine(b, op.AND, True, tests))
    return combine(b, op.OR, False, orders)
