"""IR for the tables and arenas of batching, whose first axis has a row for each task."""

from collections.abc import Sequence

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Node
from letrec.primitives import idioms
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import RESHAPE, SLICE
from letrec.primitives.heap import APPEND, GET_ITEM, LENGTH
from letrec.primitives.kernel import Fresh, Into, emit_kernel


def read_row(w: Builder, rows: Node, index: Node) -> list[Node]:
    """An item of a list of tuples."""
    return idioms.items(w, w.emit(GET_ITEM, rows, index))


def add_row(w: Builder, rows: Node, items: Sequence[Node]) -> Node:
    """Appends to a list of tuples, and gives the index."""
    index = w.emit(LENGTH, rows)
    w.emit(APPEND, rows, w.emit(MAKE_TUPLE, *items))
    return index


def window(w: Builder, arena: Node, offset: Node, shape: Sequence[Node]) -> Node:
    """The array that lies in an arena at an offset."""
    flat = w.emit(SLICE, arena, offset, idioms.product(w, shape), constant(1), attr=0)
    return flat if len(shape) == 1 else w.emit(RESHAPE, flat, *shape)


def broadcast(w: Builder, shape: Sequence[Node], source: Node) -> Node:
    return emit_kernel(w, shape, [source], [Fresh()], lambda x: [x])[0]


def copy_into(w: Builder, target: Node, shape: Sequence[Node], source: Node) -> None:
    emit_kernel(w, shape, [source], [Into()], lambda x: [x], [target])
