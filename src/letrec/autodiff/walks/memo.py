"""A table from objects to numbers, for walks that must know an object when they meet it again.

It is ordinary IR over integers, so later derivatives pass over it. Each row of the array holds an
address and its number. Probing is linear, and the table is kept at most half full.
"""

from functools import cached_property

import numpy as np

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import INT, NONE, Array, Record, Type
from letrec.primitives.array import EXTENT, LOAD, STORE, ZEROS
from letrec.primitives.heap import ADDRESS, GET_FIELD, NEW_RECORD, SET_FIELD
from letrec.primitives.idioms import count_up
from letrec.primitives.scalar import ADD, AND, EQUAL, GREATER, MULTIPLY, OR, RIGHT_SHIFT, SUBTRACT

_ROWS = Array(np.int64, 2)
_GOLDEN = -0x61C8864680B583EB
"""2 ** 64 over the golden ratio, whose multiples spread nearby addresses."""


def _function(name: str, result: Type, *parameters: Type) -> tuple[Builder, list[Node]]:
    graph = Graph(f"memo.{name}")
    graph.result_type = result
    return Builder(graph), [graph.add_parameter(type_) for type_ in parameters]


def _new_rows(builder: Builder, count: Node) -> Node:
    return builder.emit(ZEROS, count, constant(2), type=_ROWS)


def _address(builder: Builder, key: Node) -> Node:
    return key if key.type is INT else builder.emit(ADDRESS, key)


def place_in(builder: Builder, items: Node, index: Node) -> Node:
    """A key for one place in a list. It is odd, and so no object's address."""
    mixed = builder.emit(
        ADD, builder.emit(ADDRESS, items), builder.apply(MULTIPLY, index, _GOLDEN * 2 % 2**63)
    )
    return builder.apply(OR, mixed, 1)


class MemoTables:
    """Writes the operations on such tables. An object that is not there has the number zero."""

    def __init__(self) -> None:
        self.type = Record("memo", {"rows": _ROWS, "count": INT})

    def new(self, builder: Builder) -> Node:
        rows = _new_rows(builder, constant(16))
        return builder.emit(NEW_RECORD, rows, constant(0), type=self.type)

    def get(self, builder: Builder, table: Node, key: Node) -> Node:
        rows = builder.emit(GET_FIELD, table, attr="rows")
        row = builder.call(self._probe, rows, _address(builder, key))
        return builder.apply(LOAD, rows, row, 1)

    def put(self, builder: Builder, table: Node, key: Node, number: Node) -> None:
        builder.call(self._put, table, _address(builder, key), number)

    @cached_property
    def _probe(self) -> Graph:
        """The row that has an address, or else the empty one where it belongs."""
        b, (rows, address) = _function("probe", INT, _ROWS, INT)
        mask = b.apply(SUBTRACT, b.emit(EXTENT, rows, attr=0), 1)
        with b.loop([b.apply(RIGHT_SHIFT, b.apply(MULTIPLY, address, _GOLDEN), 32)]) as loop:
            row = b.emit(AND, b.graph.parameters[0], mask)
            found = b.apply(LOAD, rows, row, 0)
            ends = b.emit(OR, b.emit(EQUAL, found, address), b.apply(EQUAL, found, 0))
            b.branch(ends, lambda: b.exit(loop, [row]))
            b.repeat(loop, [b.apply(ADD, row, 1)])
        b.ret(loop.results[0])
        return b.graph

    def _store(self, b: Builder, rows: Node, address: Node, number: Node) -> None:
        row = b.call(self._probe, rows, address)
        b.apply(STORE, rows, row, 0, address)
        b.apply(STORE, rows, row, 1, number)

    @cached_property
    def _put(self) -> Graph:
        b, (table, address, number) = _function("put", NONE, self.type, INT, INT)
        rows = b.emit(GET_FIELD, table, attr="rows")
        size, count = b.emit(EXTENT, rows, attr=0), b.emit(GET_FIELD, table, attr="count")
        self._store(b, rows, address, number)
        b.emit(SET_FIELD, table, b.apply(ADD, count, 1), attr="count")

        def grow() -> None:
            larger = _new_rows(b, b.apply(MULTIPLY, size, 4))
            count_up(
                b,
                size,
                lambda i: self._store(b, larger, *(b.apply(LOAD, rows, i, j) for j in (0, 1))),
            )
            b.emit(SET_FIELD, table, larger, attr="rows")

        b.branch(b.emit(GREATER, b.emit(ADD, count, count), size), grow)
        b.ret(constant(None))
        return b.graph
