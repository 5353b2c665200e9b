"""The flow graph of a derivative, with what each float is computed from and written into.

A tape's channel counts as an object, with a slot for each position of what is pushed on it.

A function with rules of its own is *passive*, and so are the rules: references pass through them,
and they may write, but nothing in them becomes active.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping

from letrec.analysis.effects import assigned_fields
from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.moves import (
    Holder,
    Location,
    Move,
    Path,
    Slot,
    accessed_slot,
    call_moves,
    filled_slots,
    slots,
    type_of,
    whole,
)
from letrec.autodiff.leaves import is_float, is_null, leaves
from letrec.ir.components import reachable
from letrec.ir.control import IF, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive, Role
from letrec.ir.traversal import functions
from letrec.ir.types import Array, Heap, Record, Scalar, Tuple, Type
from letrec.primitives.array import (
    CAN_RESHAPE,
    GATHER,
    LOAD,
    MATMUL,
    MATMUL_ADD,
    RESHAPE,
    SCATTER,
    STORE,
    VIEWS,
    ZEROS,
)
from letrec.primitives.cells import NEW_CELLS
from letrec.primitives.derivative import (
    ANCHOR,
    CUSTOM,
    CUSTOM_VJP,
    NEW_TAPE,
    PUSH,
    TAKE,
    TAPE,
    VARIES,
    Channel,
)
from letrec.primitives.fourier import FOURIER
from letrec.primitives.heap import LENGTH, NEW_LIST, NEW_RECORD
from letrec.primitives.kernel import KERNEL, UPDATE, Into, productions, readings
from letrec.primitives.lanes import ADD_LANES, LOAD_LANES, SPLAT, STORE_LANES, SUM_LANES
from letrec.primitives.replay import CALLS
from letrec.primitives.scalar import Elementwise


def locations(holder: Holder) -> Iterator[tuple[Location, Type]]:
    """Each location of a holder, with the type of the leaf there."""
    return (((holder, path), leaf) for path, leaf in leaves(type_of(holder)).items())


def paths_among(holder: Holder, chosen: Container[Location]) -> list[Path]:
    return [path for path in leaves(type_of(holder)) if (holder, path) in chosen]


def item_paths(type_: Type) -> list[Path]:
    """For a tuple, the path that each item has if it is a leaf."""
    assert isinstance(type_, Tuple)
    return [(type_.key, index, item.key) for index, item in enumerate(type_.items)]


def influence(location: Location, leaf: Type) -> Hashable:
    """What is active when this leaf is. Objects of one type have shadows or none has."""
    return leaf if isinstance(leaf, Heap) or leaf is TAPE else location


def callees(function: Graph) -> Iterator[Graph]:
    """The functions whose derivatives are part of this one's."""
    return filter(None, (callee(node) for node in function.walk() if node.op in CALLS))


class Flow(FlowGraph):
    """Of a set of functions, which are copies, keyed by their originals. It links references."""

    def __init__(self, copies: Mapping[Graph, Graph]) -> None:
        super().__init__(lambda leaf: bool(leaves(leaf)))
        self.copies = copies
        self.influences: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        """What becomes active with each location or type."""
        self.written_into: defaultdict[Hashable, list[Location]] = defaultdict(list)
        """The arrays and objects that each value is written into."""
        self.writes: list[Node] = []
        """The arrays and objects that some node changes."""
        self._writes_of: dict[Graph, list[Node]] = {}
        self.views: set[Primitive] = set()
        self.reshaped: list[Location] = []
        self.nulls: list[Location] = []
        self.opaque: list[Apply] = []
        """Nodes that give floats or references by no known rule."""
        self.pushed: dict[Channel, list[Slot]] = {}
        self._known_slots: set[Slot] = set()
        self.marked: list[Apply] = []
        self.custom: list[Apply] = []
        """The calls of functions with rules of their own."""
        self._used: defaultdict[Graph, dict[Slot, bool]] = defaultdict(dict)
        """The slots that each function uses, and whether it writes them."""
        self._runs: defaultdict[Graph, list[Graph]] = defaultdict(list)
        self._is_passive = False
        self._add_all(copies.values())
        rules = (graph for node in self.custom for graph in node.attr.split(node)[0])
        self.passive = functions(*rules)
        self._is_passive = True
        self._add_all(self.passive)
        self._is_passive = False
        self.assigned = set(map(Slot._make, assigned_fields([*copies.values(), *self.passive])))

    def _add_all(self, graphs: Iterable[Graph]) -> None:
        for function in graphs:
            first = len(self.writes)
            for node in function.walk():
                self._add(node, function)
            self._writes_of[function] = self.writes[first:]

    def written_by(self, graphs: Iterable[Graph]) -> list[Node]:
        return [x for f in reachable(graphs, self._runs.__getitem__) for x in self._writes_of[f]]

    def slots_used(self, graphs: Iterable[Graph]) -> set[Slot]:
        """The slots that some copies or passive functions read or write, with all that they run."""
        return {slot for f in reachable(graphs, self._runs.__getitem__) for slot in self._used[f]}

    def slots_written(self, graphs: Iterable[Graph]) -> set[Slot]:
        reached = reachable(graphs, self._runs.__getitem__)
        return {slot for f in reached for slot, writes in self._used[f].items() if writes}

    def add_slot(self, slot: Slot) -> Slot:
        """An object or tape needs a shadow if anything in it is active."""
        if slot not in self._known_slots:
            self._known_slots.add(slot)
            owner = TAPE if slot.owner.cls is Channel else slot.owner
            for location, leaf in locations(slot):
                self.influences[influence(location, leaf)].append(owner)
        return slot

    def _add(self, node: Apply, function: Graph) -> None:
        op, args = node.op, node.args
        for arg in filter(is_null, args):
            self.nulls += [location for location, _ in locations(arg)]
        if op in (RESHAPE, CAN_RESHAPE):
            self.reshaped.append(whole(args[0]))

        if op in CALLS:
            self._runs[function].append(target := self.callee(node))
            self.move(call_moves(node, target))
        elif self.follow(node, function) or op is LENGTH:
            self._note_access(node, function)
        elif isinstance(op, Elementwise):
            if op.partials:
                self._derive(args, node)
        elif op in (LOAD, MATMUL, FOURIER, GATHER, LOAD_LANES, SPLAT, SUM_LANES):
            self._derive(args, node)
        elif op in (STORE, MATMUL_ADD, SCATTER, STORE_LANES, ADD_LANES):
            self._write(args[1:], args[0])
        elif op in (KERNEL, UPDATE):
            self._add_kernel(node)
        elif op is PUSH:
            self.move(map(Move, args[1:], self._channel(node.attr, args[1:])))
        elif op is TAKE:
            self.move(map(Move, self._channel(node.attr, node.results), node.results))
        elif op is VARIES:
            self.marked += [node] if node.attr else []
        elif op is ANCHOR:
            for location, leaf in () if self._is_passive else locations(args[0]):
                self.influences[influence(location, leaf)].append(whole(node))
        elif op in CUSTOM:
            self._add_custom(node)
            self._runs[function] += node.attr.split(node)[0]
        elif op in (IF, ZEROS, NEW_CELLS, NEW_TAPE) or self._is_passive:
            pass
        elif any(leaves(value.type) for value in (node, *node.results)):
            self.opaque.append(node)

    def callee(self, call: Apply) -> Graph:
        """The copy of the function that `call` names."""
        original = callee(call)
        assert original, "differentiation needs first-order IR"
        return original if self._is_passive else self.copies[original]

    def _add_custom(self, node: Apply) -> None:
        (primal, *rules), operands, inputs = node.attr.split(node)
        was_passive, self._is_passive = self._is_passive, True
        self.move([*map(Move, operands, primal.parameters), Move(primal, node)])
        for rule in rules[::2]:
            self.move(map(Move, operands, rule.parameters))
            self.move([Move(rule, node, taken=(rule.result_type.key, 0))])
        if node.op is CUSTOM_VJP:
            *fixed, residual = rules[1].parameters[: node.attr.fixed + 1]
            self.move(map(Move, operands, fixed))
            self.move([Move(rules[0], residual, taken=(rules[0].result_type.key, 1))])
        self._is_passive = was_passive
        if not was_passive:
            self.custom.append(node)
            for value in inputs:
                self.influences[whole(value)] += [(node, at) for at in item_paths(node.type)[1:]]

    def _add_kernel(self, node: Apply) -> None:
        for value, parameter in readings(node):
            self._derive([value], parameter)
        for sink, value, destination in productions(node):
            (self._write if isinstance(sink, Into) else self._derive)([value], destination)

    def _note_access(self, node: Apply, function: Graph) -> None:
        if node.op in VIEWS:
            self.views.add(node.op)
        elif node.op is NEW_RECORD or node.op is NEW_LIST:
            for slot in filled_slots(node):
                self.add_slot(slot)
        elif node.op.has(Role.READ | Role.WRITTEN):
            slot, writes = self.add_slot(accessed_slot(node)), node.op.has(Role.WRITTEN)
            self._used[function][slot] = self._used[function].get(slot, False) or writes
            if writes:
                self._write(node.operands(Role.KEPT), node.args[0])

    def _channel(self, channel: Channel, values: Iterable[Node]) -> list[Slot]:
        if channel not in self.pushed:
            entry = Record(Channel, {str(i): value.type for i, value in enumerate(values)})
            self.pushed[channel] = list(map(self.add_slot, slots(entry)))
        return self.pushed[channel]

    def link(self, source: Location, receiver: Location, leaf: Type | None = None) -> None:
        if not self._is_passive:
            self.influences[source].append(receiver)
        if not isinstance(leaf, Scalar):
            super().link(source, receiver)

    def _derive(self, operands: Iterable[Node], result: Node) -> None:
        type_ = result.type
        varies = type_.is_float if isinstance(type_, Array) else is_float(type_)
        if varies and not self._is_passive:
            for operand in operands:
                self.influences[whole(operand)].append(whole(result))

    def _write(self, values: Iterable[Node], target: Node) -> None:
        self.writes.append(target)
        if self._is_passive:
            return
        for value in values:
            for location, leaf in locations(value):
                self.written_into[influence(location, leaf)].append(whole(target))
