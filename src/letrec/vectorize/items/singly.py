"""Running part of a function for one item after another, amid code that runs for all at once."""

from collections.abc import Callable, Mapping

from letrec.ir.builder import constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Node
from letrec.ir.traversal import subtree
from letrec.ir.types import Array, Scalar
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import CONTIGUOUS, WRITABLE
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import GET_ITEM
from letrec.primitives.host import turn_of
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.vectorize.axis.stacks import Axis, is_stack, item_of, set_item, stack_type
from letrec.vectorize.items.variation import Variation, free_values

_PATIENCE = 1 << 22
"""Trips of a loop after which the items give up: an earlier one may be about to raise."""


class Singly:
    """`value` gives what stands for a value outside the node, and `give_up` ends a graph.

    For a tape, `tapes` has the list of the items' own.
    """

    def __init__(
        self,
        variation: Variation,
        axis: Axis,
        value: Callable[[Node], Node],
        tapes: Mapping[Node, Node],
        give_up: Callable[[], None],
    ) -> None:
        self._variation, self._axis, self._b = variation, axis, axis.b
        self._value, self._tapes, self._give_up = value, tapes, give_up

    def run(self, node: Apply) -> dict[Node, Node]:
        """Gives the stacks of its results."""
        b, axis = self._b, self._axis
        results = [x for x in (node, *node.results) if isinstance(x.type, Array | Scalar)]
        stacks = {
            x: idioms.variable(
                b, null(stack_type(x.type)) if isinstance(x.type, Array) else axis.room_for(x)
            )
            for x in results
        }
        self._patience = idioms.variable(b, constant(_PATIENCE))
        with idioms.each(b, axis.count) as index:
            cloner = Cloner()
            cloner.values.update((x, self.of_item(x, index)) for x in free_values(node))
            cloner.copy_nodes([node], b.graph)
            for step in subtree(node):
                self._adapt(step, cloner.values[step])
            for result, stack in stacks.items():
                if isinstance(result.type, Array):
                    self._make_room(stack, index, result, cloner.values[result])
                set_item(b, idioms.get(b, stack), index, cloner.values[result])
        return {result: idioms.get(b, stack) for result, stack in stacks.items()}

    def of_item(self, value: Node, index: Node) -> Node:
        b, variation = self._b, self._variation
        if isinstance(value, Apply) and value in variation.deferred:
            args = [self.of_item(arg, index) for arg in value.args]
            return b.emit(value.op, *args, attr=value.attr, type=value.type)
        if value in self._tapes:
            return b.emit(GET_ITEM, self._tapes[value], index)
        found = self._value(value)
        if variation.is_linear(value):
            return b.emit(op.ADD, found, index)
        return item_of(b, found, index, value.type) if is_stack(found, value) else found

    def _give_up_if(self, test: Node) -> None:
        with self._b.when(test):
            self._give_up()

    def _adapt(self, original: Apply, copy: Node) -> None:
        """Where one item would raise, all give up."""
        assert isinstance(copy, Apply)
        b, graph = self._b, copy.graph
        if graph is None or (graph.owner and graph.owner.op in (KERNEL, UPDATE)):
            return
        if original in self._variation.doomed:
            for step in [copy, *(x for x in graph.body if x.order > copy.order)]:
                graph.body.remove(step)
            with b.inside(graph):
                self._give_up()
        elif copy.op is CHECK:
            with b.inside(graph, copy):
                self._give_up_if(b.emit(op.INVERT, copy.args[0]))
            graph.body.remove(copy)
        elif copy.op is LOOP:
            copy.attr = None if turn_of(copy) else copy.attr
            if self._variation.may_spin(original):
                with b.inside(copy.regions[0], copy.regions[0].body.first):
                    self._give_up_if(b.apply(op.LESS, idioms.advance(b, self._patience, -1), 0))
        elif turn_of(copy):
            graph.body.remove(copy)

    def _make_room(self, stack: Node, index: Node, original: Node, array: Node) -> None:
        """The first item's array tells the shape that all must have."""
        b = self._b
        with b.when(b.apply(op.EQUAL, index, 0)):
            idioms.assign(b, stack, self._axis.room_for(array))
        pairs = zip(
            idioms.extents(b, idioms.get(b, stack))[1:], idioms.extents(b, array), strict=True
        )
        tests = [b.emit(op.NOT_EQUAL, *pair) for pair in pairs]
        self._give_up_if(idioms.combine(b, op.OR, False, [b.emit(IS_NULL, array), *tests]))
        if self._variation.is_asked_for_layout(original):
            is_like_copy = b.emit(op.AND, b.emit(CONTIGUOUS, array), b.emit(WRITABLE, array))
            self._give_up_if(b.emit(op.INVERT, is_like_copy))
