"""Running the nodes of a segment, for one task or for a batch of them at once.

In a batch, a value that differs between tasks has a first axis more, along the tasks.
"""

from collections.abc import Sequence

from letrec.batching.ledger import dtype_of, rank_of
from letrec.batching.products import matrix_position
from letrec.batching.rows import broadcast, gather_rows, on_rows
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Array
from letrec.primitives import array, idioms
from letrec.primitives.kernel import (
    KERNEL,
    UPDATE,
    Into,
    Reduce,
    Sink,
    emit_kernel,
    inline_body,
)
from letrec.primitives.scalar import Elementwise


class OneTask:
    """`values` has the segment's operands, and gains what its nodes give."""

    def __init__(self, w: Builder, values: dict[Node, Node]) -> None:
        self.w, self.values = w, values

    def value(self, value: Node) -> Node:
        if isinstance(value, Apply) and value not in self.values:  # a view
            self.run(value)
        return value if isinstance(value, Constant) else self.values[value]

    def run(self, node: Apply) -> None:
        w, args = self.w, list(map(self.value, node.args))
        w.position = node.position
        if node.op is KERNEL or node.op is UPDATE:
            extents, inputs, targets = node.attr.split(args)
            self._kernel(node, extents, inputs, node.attr.sinks, targets)
        else:
            self.values[node] = w.emit(node.op, *args, attr=node.attr, type=node.type)

    def _kernel(
        self,
        node: Apply,
        extents: Sequence[Node],
        inputs: Sequence[Node],
        sinks: Sequence[Sink],
        targets: Sequence[Node],
    ) -> None:
        w = self.w
        results = emit_kernel(
            w, extents, inputs, sinks, lambda *x: inline_body(w, node, x), targets
        )
        self.values.update(zip(node.results, results, strict=True))


class Batch(OneTask):
    """All `count` tasks share the operands in `values`, and have their own of those in `rows`."""

    def __init__(
        self, w: Builder, values: dict[Node, Node], rows: dict[Node, Node], count: Node
    ) -> None:
        super().__init__(w, values | rows)
        self.count, self.has_rows = count, set(rows)

    def run(self, node: Apply) -> None:
        w, op, args = self.w, node.op, list(map(self.value, node.args))
        if op in array.VIEWS and self.has_rows.isdisjoint(node.args):
            super().run(node)
            return
        w.position = node.position
        self.has_rows.update((node, *node.results))
        if op is KERNEL or op is UPDATE:
            self._wider_kernel(node, args)
        elif op is array.STORE:
            column = args[0]
            for index in args[1:-1]:
                column = w.emit(array.INDEX, column, index, attr=1)
            emit_kernel(w, [self.count], args[-1:], [Into()], lambda x: [x], [column])
        else:
            self.values[node] = self._one_value(node, args)

    def _one_value(self, node: Apply, args: list[Node]) -> Node:
        w, op = self.w, node.op
        if isinstance(op, Elementwise):
            return on_rows(w, node, args, self.count)
        if op is array.ZEROS:
            return w.emit(op, self.count, *args, type=Array(dtype_of(node), 1 + len(args)))
        if op is array.MATMUL:
            return self._product(node, args)
        if op is array.LOAD:
            return self._elements(node, args)
        if op is array.INDEX and node.args[0] not in self.has_rows:
            return gather_rows(w, *args)
        if op is array.RESHAPE:
            return w.emit(op, args[0], self.count, *args[1:])
        if op is array.TRANSPOSE:
            return w.emit(op, args[0], attr=(0, *(axis + 1 for axis in node.attr)))
        return w.emit(op, *args, attr=node.attr + 1)

    def _product(self, node: Apply, args: list[Node]) -> Node:
        """`W v` for each row `v` is `V W'`, and `v W` is `V W`."""
        w, position = self.w, matrix_position(node)
        assert position is not None
        matrix, vectors, axis = args[position], args[1 - position], 2 - position
        if node.args[1 - position] not in self.has_rows:
            shape = [self.count, *(w.emit(array.EXTENT, vectors, attr=i) for i in (0, 1))]
            vectors = broadcast(w, shape, vectors)
        if position == 0:
            matrix = w.emit(array.TRANSPOSE, matrix, attr=(1, 0))
        rows = w.emit(array.INDEX, vectors, constant(0), attr=axis)
        return w.emit(array.EXPAND, w.emit(array.MATMUL, rows, matrix), attr=axis)

    def _elements(self, node: Apply, args: list[Node]) -> Node:
        w = self.w
        found = w.emit(array.ZEROS, self.count, type=Array(dtype_of(node), 1))
        with idioms.each(w, self.count) as row:
            indices = [
                w.emit(array.LOAD, index, row) if original in self.has_rows else index
                for original, index in zip(node.args[1:], args[1:], strict=True)
            ]
            w.emit(array.STORE, found, row, w.emit(array.LOAD, args[0], row, *indices))
        return found

    def _wider_kernel(self, node: Apply, args: list[Node]) -> None:
        w, rank = self.w, node.attr.rank
        for position, original in enumerate(node.args[rank:], rank):
            while original in self.has_rows and rank_of(args[position]) <= rank:
                args[position] = w.emit(array.EXPAND, args[position], attr=1)
        sinks = [
            Reduce(sink.op, tuple(a + 1 for a in (range(rank) if sink.axes is None else sink.axes)))
            if isinstance(sink, Reduce)
            else sink
            for sink in node.attr.sinks
        ]
        extents, inputs, targets = node.attr.split(args)
        self._kernel(node, [self.count, *extents], inputs, sinks, targets)
        for result in node.results:
            while rank_of(self.values[result]) > 1 + rank_of(result):
                self.values[result] = w.emit(array.INDEX, self.values[result], constant(0), attr=1)
