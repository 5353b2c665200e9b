"""Running the nodes of a segment, for one task or for a batch of them at once.

In a batch, a value that differs between tasks has a first axis more, along the tasks.
"""

from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Constant, Node
from letrec.primitives.array import VIEWS
from letrec.primitives.kernel import KERNEL, UPDATE, emit_kernel, inline_body
from letrec.vectorize.axis import add_axis
from letrec.vectorize.axis.stacks import Axis, is_stack, made_by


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
            results = emit_kernel(
                w, extents, inputs, node.attr.sinks, lambda *x: inline_body(w, node, x), targets
            )
            self.values.update(zip(node.results, results, strict=True))
        else:
            self.values[node] = w.emit(node.op, *args, attr=node.attr, type=node.type)


class Batch(OneTask):
    """All `count` tasks share the operands in `values`, and have their own of those in `rows`."""

    def __init__(
        self, w: Builder, values: dict[Node, Node], rows: dict[Node, Node], count: Node
    ) -> None:
        super().__init__(w, values | rows)
        self._axis = Axis(w, count, is_exact=False)  # all follows from products, which round freely

    def run(self, node: Apply) -> None:
        args = list(map(self.value, node.args))
        if node.op in VIEWS and not any(map(is_stack, args, node.args)):
            super().run(node)
        else:
            self.w.position = node.position
            stacks = add_axis(self._axis, node, args)
            self.values.update(zip(made_by(node), stacks, strict=False))
