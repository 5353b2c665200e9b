"""Where values go: the graph on which activity and aliasing are solved.

A location is one leaf of a node, of a function's result, or of a slot. A slot is a field of every
object of one heap type, or one position of everything pushed on a tape's channel. Calls join their
arguments to the callee's parameters, with no regard to the call site.

A function with rules of its own is *passive*, and so are the rules: references pass through them,
and they may write, but nothing in them becomes active.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from letrec.analysis.moves import Path, receivers
from letrec.autodiff.leaves import is_float, is_null, leaves
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, EXIT, IF, LOOP, REPEAT, RETURN, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import functions
from letrec.ir.types import ITEM, Heap, Scalar, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE, RETAG, TUPLE_GET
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
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    NEW_RECORD,
    POP,
    SET_FIELD,
    SET_ITEM,
)
from letrec.primitives.kernel import KERNEL, UPDATE, Into
from letrec.primitives.lanes import ADD_LANES, LOAD_LANES, SPLAT, STORE_LANES, SUM_LANES
from letrec.primitives.replay import CALLS
from letrec.primitives.scalar import Elementwise


class Slot(NamedTuple):
    owner: Heap | Channel
    name: str | int
    type: Type


Holder = Node | Graph | Slot
Location = tuple[Holder, Path]


def type_of(holder: Holder) -> Type:
    return holder.result_type if isinstance(holder, Graph) else holder.type


def locations(holder: Holder) -> Iterator[tuple[Location, Type]]:
    """Each location of a holder, with the type of the leaf there."""
    return (((holder, path), leaf) for path, leaf in leaves(type_of(holder)).items())


def whole(node: Node) -> Location:
    """The location of a node that is itself a leaf."""
    return node, (node.type.key,)


def item_paths(type_: Type) -> list[Path]:
    """For a tuple, the path that each item has if it is a leaf."""
    assert isinstance(type_, Tuple)
    return [(type_.key, index, item.key) for index, item in enumerate(type_.items)]


def influence(location: Location, leaf: Type) -> Hashable:
    """What is active when this leaf is. Objects of one type have shadows or none has."""
    return leaf if isinstance(leaf, Heap) or leaf is TAPE else location


def slots(heap: Heap) -> list[Slot]:
    return [Slot(heap, name, type_) for name, type_ in heap.fields.items()]


def accessed_slot(node: Apply) -> Slot:
    """The slot that an operation on a record or list reads or writes."""
    heap, name = node.args[0].type, node.attr if node.op in (GET_FIELD, SET_FIELD) else ITEM
    assert isinstance(heap, Heap)
    return Slot(heap, name, heap.fields[name])


def filled_slots(node: Apply) -> list[Slot]:
    """The slot that each operand of a new record or list goes into."""
    assert isinstance(node.type, Heap)
    return slots(node.type) * (1 if node.op is NEW_RECORD else len(node.args))


def destinations(kernel: Apply) -> list[Node]:
    """For each sink of a kernel, the target that it writes or the result that it makes."""
    targets, results = iter(kernel.attr.split(kernel.args)[2]), iter(kernel.results)
    return [next(targets if isinstance(sink, Into) else results) for sink in kernel.attr.sinks]


def callees(function: Graph) -> Iterator[Graph]:
    """The functions whose derivatives are part of this one's."""
    return filter(None, (callee(node) for node in function.walk() if node.op in CALLS))


class Flow:
    """The edges of a set of functions, which are copies, keyed by their originals."""

    def __init__(self, copies: Mapping[Graph, Graph]) -> None:
        self.copies = copies
        self.influences: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        """What becomes active with each location or type."""
        self.written_into: defaultdict[Hashable, list[Location]] = defaultdict(list)
        """The arrays and objects that each value is written into."""
        self.aliases: defaultdict[Location, list[Location]] = defaultdict(list)
        """Where each reference, or a view of it, is passed on to. `origins` is the inverse."""
        self.origins: defaultdict[Location, list[Location]] = defaultdict(list)
        self.writes: list[Node] = []
        """The arrays and objects that some node changes."""
        self.passive_writes: list[Node] = []
        self.assigned: set[Slot] = set()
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

    def _add_all(self, graphs: Iterable[Graph]) -> None:
        for function in graphs:
            for node in function.walk():
                self._add(node, function)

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
            owner = slot.owner if isinstance(slot.owner, Heap) else TAPE
            for location, leaf in locations(slot):
                self.influences[influence(location, leaf)].append(owner)
        return slot

    def _add(self, node: Apply, function: Graph) -> None:
        op, args = node.op, node.args
        for arg in filter(is_null, args):
            self.nulls += [location for location, _ in locations(arg)]
        if op in (RESHAPE, CAN_RESHAPE):
            self.reshaped.append(whole(args[0]))

        if isinstance(op, Elementwise):
            if op.partials:
                self._derive(args, node)
        elif op in (LOAD, MATMUL, GATHER, LOAD_LANES, SPLAT, SUM_LANES):
            self._derive(args, node)
        elif op in (STORE, MATMUL_ADD, SCATTER, STORE_LANES, ADD_LANES):
            self._write(args[1:], args[0])
        elif op in (KERNEL, UPDATE):
            self._add_kernel(node)
        elif op in VIEWS:
            self.views.add(op)
            self._link(whole(args[0]), whole(node), node.type)
        elif op is MAKE_TUPLE:
            for index, arg in enumerate(args):
                for path, leaf in leaves(arg.type).items():
                    self._link((arg, path), (node, (node.type.key, index, *path)), leaf)
        elif op is TUPLE_GET:
            self._move_item(args[0], node.attr, node)
        elif op is RETAG:
            self._move(args, [node])
        elif op in (NEW_RECORD, NEW_LIST):
            self._move(args, map(self.add_slot, filled_slots(node)))
        elif op in (GET_FIELD, GET_ITEM, POP, SET_FIELD, SET_ITEM, APPEND):
            self._add_access(node, function, self.add_slot(accessed_slot(node)))
        elif op is LENGTH:
            self._used[function].setdefault(accessed_slot(node), False)
        elif op is PUSH:
            self._move(args[1:], self._channel(node.attr, args[1:]))
        elif op is TAKE:
            self._move(self._channel(node.attr, node.results), node.results)
        elif op in CALLS:
            target = self.callee(node)
            self._runs[function].append(target)
            self._move(args[1:], target.parameters)
            self._move([target], [node])
        elif op is VARIES:
            self.marked += [node] if node.attr else []
        elif op is ANCHOR:
            for location, leaf in () if self._is_passive else locations(args[0]):
                self.influences[influence(location, leaf)].append(whole(node))
        elif op in CUSTOM:
            self._add_custom(node)
            self._runs[function] += node.attr.split(node)[0]
        elif op is RETURN:
            self._move(args, [function])
        elif op in (EXIT, REPEAT, LOOP, BLOCK):
            self._move(args, receivers(node))
        elif op in (IF, ZEROS, NEW_TAPE) or self._is_passive:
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
        self._move(operands, primal.parameters)
        self._move([primal], [node])
        for rule in rules[::2]:
            self._move(operands, rule.parameters[: len(operands)])
            self._move_item(rule, 0, node)
        if node.op is CUSTOM_VJP:
            *fixed, residual = rules[1].parameters[: node.attr.fixed + 1]
            self._move(operands[: len(fixed)], fixed)
            self._move_item(rules[0], 1, residual)
        self._is_passive = was_passive
        if not was_passive:
            self.custom.append(node)
            for value in inputs:
                self.influences[whole(value)] += [(node, at) for at in item_paths(node.type)[1:]]

    def _add_kernel(self, node: Apply) -> None:
        (body,) = node.regions
        assert body.terminator
        for value, parameter in zip(node.attr.split(node.args)[1], body.parameters, strict=True):
            self._derive([value], parameter)
        outputs = zip(node.attr.sinks, body.terminator.args, destinations(node), strict=True)
        for sink, value, destination in outputs:
            (self._write if isinstance(sink, Into) else self._derive)([value], destination)

    def _add_access(self, node: Apply, function: Graph, slot: Slot) -> None:
        self._used[function].setdefault(slot, False)
        stored = node.args[-1:] if node.op in (SET_FIELD, SET_ITEM, APPEND) else []
        if stored:
            self._move(stored, [slot])
        else:
            self._move([slot], [node])
        if stored or node.op is POP:
            self._write(stored, node.args[0])
            self.assigned.add(slot)
            self._used[function][slot] = True

    def _channel(self, channel: Channel, values: Iterable[Node]) -> list[Slot]:
        if channel not in self.pushed:
            found = [Slot(channel, index, value.type) for index, value in enumerate(values)]
            self.pushed[channel] = list(map(self.add_slot, found))
        return self.pushed[channel]

    def _move(self, sources: Iterable[Holder], targets: Iterable[Holder]) -> None:
        for source, receiver in zip(sources, targets, strict=True):
            kept = leaves(type_of(receiver))
            for path, leaf in leaves(type_of(source)).items():
                if path in kept:
                    self._link((source, path), (receiver, path), leaf)

    def _move_item(self, source: Holder, index: int, receiver: Node) -> None:
        for path, leaf in leaves(receiver.type).items():
            self._link((source, (type_of(source).key, index, *path)), (receiver, path), leaf)

    def _link(self, source: Location, receiver: Location, leaf: Type) -> None:
        if not self._is_passive:
            self.influences[source].append(receiver)
        if not isinstance(leaf, Scalar):
            self.aliases[source].append(receiver)
            self.origins[receiver].append(source)

    def _derive(self, operands: Iterable[Node], result: Node) -> None:
        if is_float(getattr(result.type, "element", result.type)) and not self._is_passive:
            for operand in operands:
                self.influences[whole(operand)].append(whole(result))

    def _write(self, values: Iterable[Node], target: Node) -> None:
        self.writes.append(target)
        if self._is_passive:
            self.passive_writes.append(target)
            return
        for value in values:
            for location, leaf in locations(value):
                self.written_into[influence(location, leaf)].append(whole(target))
