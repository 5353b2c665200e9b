"""Divides a trip in two, as decoupled software pipelining does (Ottoni et al., 2005).

The *serial* slice has all that depends on an earlier trip. The *replay* runs it in order, inside a
copy of the branches and loops around it. The other slice *hands* it the rest in queues.
"""

from collections.abc import Collection

from letrec.analysis.loops import inductions
from letrec.analysis.moves import receivers
from letrec.analysis.repetition import jumps_out, loops_around
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT
from letrec.ir.nodes import Apply, Node, Parameter
from letrec.ir.primitive import Effect
from letrec.ir.traversal import producer, subtree
from letrec.ir.types import Scalar
from letrec.parallel.trips import SharedTrip, Unshareable, around
from letrec.primitives.heap import GET_FIELD, LENGTH
from letrec.primitives.scalar import ADD_OVERFLOWS, MULTIPLY_OVERFLOWS, SUBTRACT_OVERFLOWS
from letrec.transforms.scalar_rules import is_overflow_check

BINDERS = frozenset({EXIT, REPEAT, LOOP, BLOCK})
OVERFLOW_TESTS = ADD_OVERFLOWS, SUBTRACT_OVERFLOWS, MULTIPLY_OVERFLOWS
_WAITS = "each trip waits for the one before"


class SerialSlice:
    """`serial` has nodes and values. From a node of `tails` on, all of the trip is serial."""

    def __init__(self, trip: SharedTrip, in_order: Collection[Apply] = ()) -> None:
        self.trip = trip
        self.serial: set[Node] = set(trip.carried)
        self.tails: set[Apply] = set()
        for node in in_order:
            self._add(node)
        size = -1
        while size != len(self.serial):
            size = len(self.serial)
            for node in trip.nodes:
                if node not in self.serial and not self.serial.isdisjoint(node.args):
                    self._infect(node)
        self.nodes = [node for node in trip.nodes if node in self.serial]
        if trip.counted.test in self.serial:
            raise Unshareable("its bound may change")
        for node in self.nodes:
            if node.op is CALL or (Effect.RAISE in node.op.effect and not is_overflow_check(node)):
                raise Unshareable(_WAITS, node)

    def _infect(self, node: Apply) -> None:
        if node.op in BINDERS:
            pairs = zip(node.args, receivers(node), strict=True)
            self.serial.update(
                to for x, to in pairs if x in self.serial and to not in self.trip.steps
            )
        else:
            self._add(node)

    def _add(self, node: Apply) -> None:
        """Whatever a serial jump may skip is serial too."""
        if node is self.trip.counted.branch:
            raise Unshareable(_WAITS, node)
        for step in subtree(node):
            self.serial.update([step], step.results, *(r.parameters for r in step.regions))
        for label in {jump.attr for jump in jumps_out(node)}:
            if label is self.trip.loop:
                self._add_tail(node)
            elif label not in self.serial:
                self._add(label)

    def _add_tail(self, node: Apply) -> None:
        self.tails.add(node)
        holders = [each for each in around(node) if each in self.trip.own]
        for loop in (each for each in holders if each.op is LOOP and each not in self.serial):
            self._add(loop)
        for rest in (node.next, *(holder.next for holder in holders)):
            self.tails.update(filter(None, [rest]))
            while rest:
                self.serial.update(
                    value
                    for step in subtree(rest)
                    for value in (
                        step,
                        *step.results,
                        *(x for r in step.regions for x in r.parameters),
                    )
                )
                rest = rest.next


class SliceRun:
    """It runs the `kept` nodes, binds the `bound` values, and takes the `handed` from queues."""

    def __init__(self, slice_: SerialSlice) -> None:
        self.trip, self.serial = trip, serial = slice_.trip, slice_.serial
        self.kept: set[Apply] = set()
        self.bound: set[Node] = {*serial, *trip.steps}
        self.handed: dict[Node, None] = {}
        self._is_cheap: dict[Node, bool] = {}
        self._todo: list[Apply] = []
        labels = (node for node in trip.nodes if not serial.isdisjoint(node.results))
        for node in (*slice_.nodes, *labels, *trip.jumps.get(trip.loop, ())):
            self._keep(node)
        while self._todo:
            self._visit(self._todo.pop())

    def _keep(self, node: Apply) -> None:
        if node in self.trip.own and node not in self.kept:
            self.kept.add(node)
            self._todo.append(node)

    def _visit(self, node: Apply) -> None:
        for other in (*around(node), *self.trip.jumps.get(node, ())):
            self._keep(other)
        if node is self.trip.counted.branch:
            return
        if node.op in BINDERS:
            pairs = zip(node.args, receivers(node), strict=True)
            needed = [x for x, to in pairs if to in self.bound and to not in self.trip.steps]
        else:
            needed = node.args
        for value in needed:
            self._need(value)

    def _need(self, value: Node) -> None:
        if value not in self.trip.own or value in self.bound or value in self.handed:
            return
        if isinstance(value, Parameter) and self._is_quick(value):
            loop = value.graph.owner
            assert loop
            self.bound.add(value)
            self._todo += loop, *self.trip.jumps.get(loop, ())
        elif isinstance(value, Apply) and self._is_quick(value):
            self._keep(value)
        else:
            self.handed[value] = None

    def _is_quick(self, value: Node) -> bool:
        """Whether to work it out again: it is an index or a test that needs no queue of its own."""
        if value not in self.trip.own or value in self.trip.steps:
            return True
        if value not in self._is_cheap:
            self._is_cheap[value] = self._examine(value)
        return self._is_cheap[value]

    def _examine(self, value: Node) -> bool:
        if isinstance(value, Parameter):
            loop = value.graph.owner
            assert loop
            found = inductions(loop, self.trip.jumps.get(loop, ())) if loop.op is LOOP else {}
            return value in found and found[value].stride is not None
        source = producer(value)
        assert source
        if (
            source is not value
            or source.op is IF
            or (isinstance(value.type, Scalar) and value.type.is_float)
        ):
            return False
        if source.op in (GET_FIELD, LENGTH):
            return source.args[0] not in self.trip.own
        loops = loops_around(value)
        is_at_hand = (self._is_quick(arg) or loops_around(arg) < loops for arg in source.args)
        return not source.op.effect and all(is_at_hand)
