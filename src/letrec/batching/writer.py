"""Writing IR in an imperative style. Its variables are records, which promotion turns into SSA."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Record, Tuple
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import EXTENT, GATHER, RESHAPE, SLICE, Rows
from letrec.primitives.heap import APPEND, GET_FIELD, GET_ITEM, LENGTH, NEW_RECORD, SET_FIELD
from letrec.primitives.kernel import Fresh, Into, element_type, emit_kernel
from letrec.primitives.scalar import ADD, CAST, GREATER_EQUAL, MULTIPLY, as_scalar

_VALUE = "value"


class Writer(Builder):
    @contextmanager
    def each(self, count: Node) -> Iterator[Node]:
        """A loop over the numbers below `count`."""
        with self.loop([constant(0)]) as loop:
            (index,) = self.graph.parameters
            with self.when(self.emit(GREATER_EQUAL, index, count)):
                self.exit(loop)
            yield index
            self.repeat(loop, [self.apply(ADD, index, 1)])

    def variable(self, first: Node) -> Node:
        return self.emit(NEW_RECORD, first, type=Record("variable", {_VALUE: first.type}))

    def get(self, record: Node, name: str = _VALUE) -> Node:
        return self.emit(GET_FIELD, record, attr=name)

    def set(self, record: Node, value: Node, name: str = _VALUE) -> None:
        self.emit(SET_FIELD, record, value, attr=name)

    def advance(self, record: Node, amount: Node | int, name: str = _VALUE) -> Node:
        """Adds to a field, and gives what it was before."""
        before = self.get(record, name)
        self.set(record, self.apply(ADD, before, amount), name)
        return before

    def combine(self, op: Primitive, first: bool | int, values: Iterable[Node]) -> Node:
        total: Node = constant(first)
        for value in values:
            total = self.emit(op, total, value)
        return total

    def product(self, factors: Sequence[Node]) -> Node:
        return self.combine(MULTIPLY, 1, factors)

    def items(self, value: Node) -> list[Node]:
        assert isinstance(value.type, Tuple)
        return [self.emit(TUPLE_GET, value, attr=i) for i in range(len(value.type.items))]

    def row(self, rows: Node, index: Node) -> list[Node]:
        """An item of a list of tuples."""
        return self.items(self.emit(GET_ITEM, rows, index))

    def add_row(self, rows: Node, items: Sequence[Node]) -> Node:
        """Appends to a list of tuples, and gives the index."""
        index = self.emit(LENGTH, rows)
        self.emit(APPEND, rows, self.emit(MAKE_TUPLE, *items))
        return index

    def window(self, arena: Node, offset: Node, shape: Sequence[Node]) -> Node:
        """The array that lies in an arena at an offset."""
        flat = self.emit(SLICE, arena, offset, self.product(shape), constant(1), attr=0)
        return flat if len(shape) == 1 else self.emit(RESHAPE, flat, *shape)

    def gather(self, table: Node, indices: Node) -> Node:
        return self.emit(GATHER, table, indices, self.emit(EXTENT, table, attr=1), attr=Rows(0))

    def on_rows(self, node: Apply, args: Sequence[Node], count: Node, exact: bool = True) -> Node:
        """What a scalar operation gives for each of `count` rows. Some operands are vectors."""
        type_ = element_type(node.type) if node.op is CAST else None
        attr = as_scalar(node) if exact else node.attr
        step = partial(self.emit, node.op, attr=attr, type=type_)
        return emit_kernel(self, [count], args, [Fresh()], lambda *x: [step(*x)])[0]

    def copy(self, shape: Sequence[Node], source: Node) -> Node:
        return emit_kernel(self, shape, [source], [Fresh()], lambda x: [x])[0]

    def copy_into(self, target: Node, shape: Sequence[Node], source: Node) -> None:
        emit_kernel(self, shape, [source], [Into()], lambda x: [x], [target])
