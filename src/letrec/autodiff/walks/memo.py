"""A table from objects to numbers, for walks that must know an object when they meet it again.

It is ordinary IR over integers, so later derivatives pass over it.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from letrec.infer.routines import routine
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import INT, Array, Record
from letrec.library.memo import GOLDEN, enter, look_up
from letrec.primitives.array import ZEROS
from letrec.primitives.heap import ADDRESS, APPEND, GET_ITEM, LENGTH, NEW_RECORD
from letrec.primitives.idioms import advance, assign, get
from letrec.primitives.scalar import ADD, GREATER, MULTIPLY, OR, SUBTRACT

_ROWS = Array(np.int64, 2)


def _address(builder: Builder, key: Node) -> Node:
    return key if key.type is INT else builder.emit(ADDRESS, key)


def place_in(builder: Builder, items: Node, index: Node) -> Node:
    """A key for one place in a list. It is odd, and so no object's address."""
    mixed = builder.emit(
        ADD, builder.emit(ADDRESS, items), builder.apply(MULTIPLY, index, GOLDEN * 2 % 2**63)
    )
    return builder.apply(OR, mixed, 1)


def numbered(b: Builder, items: Node, number: Node, otherwise: Callable[[], Node]) -> Node:
    """The item of a list that has this number, counted from one, or for zero `otherwise()`."""
    return b.branch(
        b.apply(GREATER, number, 0),
        lambda: [b.emit(GET_ITEM, items, b.apply(SUBTRACT, number, 1))],
        lambda: [otherwise()],
    )[0]


class MemoTables:
    """Writes the operations on such tables. An object that is not there has the number zero."""

    def __init__(self) -> None:
        self.type = Record("memo", {"rows": _ROWS, "count": INT})

    def new(self, builder: Builder) -> Node:
        rows = builder.emit(ZEROS, constant(16), constant(2), type=_ROWS)
        return builder.emit(NEW_RECORD, rows, constant(0), type=self.type)

    def get(self, builder: Builder, table: Node, key: Node) -> Node:
        return builder.call(self._look_up, get(builder, table, "rows"), _address(builder, key))

    def put(self, builder: Builder, table: Node, key: Node, number: Node) -> None:
        advance(builder, table, 1, "count")
        before = [get(builder, table, name) for name in self.type.fields]
        rows = builder.call(self._enter, *before, _address(builder, key), number)
        assign(builder, table, rows, "rows")

    def append(self, builder: Builder, table: Node, key: Node, items: Node, item: Node) -> None:
        """Adds an item to a list, and gives the key its number there, for `numbered`."""
        builder.emit(APPEND, items, item)
        self.put(builder, table, key, builder.emit(LENGTH, items))

    @cached_property
    def _look_up(self) -> Graph:
        return routine(look_up, _ROWS, INT)

    @cached_property
    def _enter(self) -> Graph:
        return routine(enter, _ROWS, INT, INT, INT)
