"""Short runs of IR that several passes write."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Record
from letrec.primitives.heap import GET_FIELD, NEW_RECORD, SET_FIELD
from letrec.primitives.scalar import ADD, LESS


class Variable:
    """A value that can be assigned wherever the builder goes. Scalar replacement makes it SSA."""

    def __init__(self, builder: Builder, first: Node) -> None:
        self._builder = builder
        self._record = builder.emit(NEW_RECORD, first, type=Record("variable", {"x": first.type}))

    @property
    def value(self) -> Node:
        return self._builder.emit(GET_FIELD, self._record, attr="x")

    @value.setter
    def value(self, value: Node) -> None:
        self._builder.emit(SET_FIELD, self._record, value, attr="x")


@contextmanager
def each(builder: Builder, count: Node, attr: str | None = None) -> Iterator[Node]:
    """A loop over the numbers below `count`."""
    with builder.loop([constant(0)]) as loop:
        (index,), loop.attr = builder.graph.parameters, attr
        builder.branch(builder.emit(LESS, index, count), tuple, lambda: builder.exit(loop))
        yield index
        builder.repeat(loop, [builder.apply(ADD, index, 1)])


def combine(builder: Builder, op: Primitive, first: bool | int, values: Iterable[Node]) -> Node:
    total: Node = constant(first)
    for value in values:
        total = builder.emit(op, total, value)
    return total
