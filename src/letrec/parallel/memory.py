"""What the trips of a loop read and write of the memory that is *outer*: older than the trip.

A trip may write what it has made, and its own rows of outer arrays. Any other write is serial, and
is allowed only where a failure would hide it, since that cuts the serial part short.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import cast

from letrec.analysis.buffers import Buffers, base
from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.moves import Holder, Location, Move, all_leaves, slots, type_of, whole
from letrec.analysis.type_properties import TypeProperties
from letrec.ir.components import reachable
from letrec.ir.control import LOOP, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import Array, Heap, Record, Tuple, Type
from letrec.parallel import called
from letrec.parallel.rows import RowAccess, RowFinder
from letrec.parallel.totals import Additions
from letrec.parallel.trips import SharedTrip, Unshareable, around
from letrec.primitives.derivative import CLAIMS, CUSTOM_VJP, DIRECTION, PUSH, TAKE, TAPE
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    POP,
    SET_FIELD,
    SET_ITEM,
    field_of,
)
from letrec.primitives.mapping import own_rows
from letrec.primitives.parallel import PARALLEL

_SHARED = "trips write to the same array or object"
_LONGEST_ROUTE = 3

Route = tuple[int | str, ...]
"""The items and fields by which a value leads to another."""


def _is_memory(type_: Type) -> bool:
    return isinstance(type_, Array | Heap) or type_ in (TAPE, CLAIMS)


def _locations(holders: Iterable[Holder]) -> Iterator[Location]:
    for holder in holders:
        leaves = all_leaves(type_of(holder)).items()
        yield from ((holder, path) for path, leaf in leaves if _is_memory(leaf))


def _operands(node: Apply, role: Role) -> list[Node]:
    found = node.args if node.op is FOREIGN else node.operands(role)
    return [value for value in found if _is_memory(value.type)]


class TripMemory:
    """Objects of the `seen` types may be Python's. `in_order` has the nodes that must be serial.

    Pieces that are made `in_turn` may also add to the `totals` themselves.
    """

    def __init__(self, trip: SharedTrip, seen: set[Heap], in_turn: bool = False) -> None:
        self._trip, self._seen, self._flow = trip, seen, FlowGraph(_is_memory)
        self._parts: defaultdict[Location, list[Location]] = defaultdict(list)
        for node in trip.nodes:
            self._follow(node, trip.home)
        for function in trip.callees:
            for node in function.walk():
                self._follow(node, function)
        writes = [(node, x) for node in trip.all_nodes for x in _operands(node, Role.WRITTEN)]
        inside = set(trip.all_nodes)
        blocks = self._flow.sources(whole(x) for _, x in writes if own_rows(x) in inside)
        self.filled = [x for x in trip.given if not blocks.isdisjoint(_locations([x]))]
        """The results of a `vmap`, of which each trip has a block of rows."""
        writes = [(node, target) for node, target in writes if own_rows(target) not in inside]
        self._reads = [(node, x) for node in trip.all_nodes for x in _operands(node, Role.READ)]
        written = self._flow.sources(whole(target) for _, target in writes)
        self._changing = self._flow.destinations(written)

        finder, arrays = RowFinder(trip), [x for x in trip.given if isinstance(x.type, Array)]
        found = (
            (x, finder.rows_of(x) or finder.blocks_of(x)) for x in arrays if whole(x) in written
        )
        self.rows: dict[Node, RowAccess] = {array: rows for array, rows in found if rows}
        others = (x for x in arrays if in_turn and whole(x) in written and x not in self.rows)
        self.totals = list(filter(self._is_total, others))
        apart = {*self.rows, *self.totals}
        roots = [*(x for x in trip.given if x not in apart), *trip.carried]
        self._outer = self._reached_from(roots)
        self.in_order: set[Apply] = set()
        self._in_order_only: set[Location] = set()
        for node, target in writes:
            if whole(target) in self._outer:
                self._keep_in_order(node, target)

        self.held: list[tuple[Node, Route]] = []
        """The arrays in given objects, which like the given ones are tested for overlap."""
        self.is_seen = not all(map(self._is_new, self.rows))
        """Whether the rows that trips have written may outlast a failure."""
        if self.is_seen:
            self._find_held([x for x in roots if x not in arrays])

    def _find_held(self, roots: list[Node]) -> None:
        used, lost = set(map(field_of, self._trip.all_nodes)), []

        def routes(type_: Type, route: Route) -> Iterator[Route | None]:
            """None stands for arrays that no fixed route leads to."""
            if isinstance(type_, Array):
                yield route
            elif isinstance(type_, Tuple):
                for index, item in enumerate(type_.items):
                    yield from routes(item, (*route, index))
            elif isinstance(type_, Record) and len(route) < _LONGEST_ROUTE:
                for name, field in type_.fields.items():
                    yield from routes(field, (*route, name)) if (type_, name) in used else ()
            elif TypeProperties().holds_array(type_):
                yield None

        for root in roots:
            found = list(routes(root.type, ())) if root in self._trip.given else [None]
            self.held += [(root, route) for route in found if route]
            lost += [root] if None in found else []
        hidden = self._reached_from(lost)
        for node, value in self._reads:
            if isinstance(value.type, Array) and whole(value) in hidden:
                raise Unshareable("an array that it writes may overlap one in a container", node)

    def _reached_from(self, values: Iterable[Node]) -> set[Location]:
        """Where these values can go, and all that is read out of the objects among them."""
        onward, parts = self._flow.onward, self._parts
        return set(reachable(_locations(values), lambda at: (*onward.get(at, ()), *parts[at])))

    def _follow(self, node: Apply, function: Graph) -> None:
        if node.op in (PUSH, TAKE):
            for index, value in enumerate(node.results or node.args[1:]):
                for _, path in _locations([value]):
                    ends = (value, path), (node.attr, (index, *path))
                    self._flow.link(*(ends if node.op is PUSH else ends[::-1]))
        elif node.op is PARALLEL and (piece := callee(node)):
            given, pieces = map(Move, node.args[1:], piece.parameters), node.results[-1].type
            assert isinstance(pieces, Heap), "only the pieces of a gradient are made this early"
            self._flow.move([*given, Move(piece, *slots(pieces))])
        elif not self._flow.follow(node, function) and (called(node) or node.op is DIRECTION):
            self._follow_rules(node)
        if node.op in (GET_FIELD, GET_ITEM, POP):
            self._parts[whole(node.args[0])] += _locations([node])

    def _follow_rules(self, node: Apply) -> None:
        """Of a call with rules, or a derivative. Any part of a result may be one of an operand."""
        graphs = called(node)
        given = node.args[len(graphs) :]
        count = node.attr.fixed if node.op is CUSTOM_VJP else 0
        for place, graph in enumerate(graphs):
            is_backward = node.op is CUSTOM_VJP and place == 2
            self._flow.move(map(Move, given[:count] if is_backward else given, graph.parameters))
        residuals = graphs[2].parameters[count : count + 1] if node.op is CUSTOM_VJP else []
        for source in _locations(graphs or given):
            for receiver in _locations([node, *residuals]):
                self._flow.link(source, receiver)

    @cached_property
    def _buffers(self) -> Buffers:
        return Buffers([self._trip.home])

    def _is_new(self, array: Node) -> bool:
        """Whether its function has made it, and has so far given it no name but its views'."""
        return not self._buffers.escapes_before(array, self._trip.loop)

    def _is_total(self, array: Node) -> bool:
        names = [x for x in (*self._trip.given, *self._trip.loop.args) if base(x) is array]
        is_alone = names == [array] and cast(Array, array.type).rank > 0 and self._is_new(array)
        return is_alone and Additions(self._trip, array).are_all_uses()

    def _keep_in_order(self, write: Apply, target: Node) -> None:
        trip = self._trip
        if write not in trip.own or write.op is FOREIGN:
            raise Unshareable(_SHARED, write)
        if isinstance(target.type, Array):
            origins = self._flow.sources([whole(target)])
            given = [x for x in trip.given if whole(x) in origins and self._is_new(x)]
            names = [x for x in trip.given if base(x) in map(base, given)]
            others = (x for x in (*trip.given, *trip.carried) if x not in names)
            if whole(target) in self._reached_from(others) or not self.rows.keys().isdisjoint(
                names
            ):
                raise Unshareable(_SHARED, write)
            views = self._flow.destinations([*origins, *map(whole, names)])
            readers = [node for node, value in self._reads if whole(value) in views]
            self._in_order_only |= views
        elif (
            write.op in (APPEND, SET_ITEM, SET_FIELD)
            and target.type not in self._seen
            and target in trip.given
        ):
            readers = [
                node
                for node, value in self._reads
                if value.type is target.type
                and whole(value) in self._outer
                and (write.op is not SET_FIELD or field_of(node) == field_of(write))
                and (write.op is not SET_ITEM or node.op is not LENGTH)
            ]
            self._in_order_only.add(whole(target))
        else:
            raise Unshareable(_SHARED, write)
        if stray := next((node for node in readers if node not in trip.own), None):
            raise Unshareable("a trip reads what another writes", stray)
        self.in_order.update([write], readers)

    def require_late_reads_safe(self, serial: set[Node]) -> None:
        """A serial node runs after the rest of its trip, and of other trips."""
        trip = self._trip
        for place, node in enumerate(trip.nodes):
            if node not in serial:
                continue
            for value in _operands(node, Role.WRITTEN):
                if whole(value) not in self._outer:
                    raise Unshareable("what a trip makes depends on the trip before", node)
            for value in _operands(node, Role.READ):
                if whole(value) not in self._in_order_only:
                    self._require_unchanged(value, node, place, serial)

    def _require_unchanged(self, value: Node, read: Apply, place: int, serial: set[Node]) -> None:
        trip = self._trip
        if whole(value) in self._flow.destinations(map(whole, self.rows)):
            raise Unshareable("a trip may read what another writes", read)
        if isinstance(value.type, Array) and whole(value) in self._outer:
            is_apart = (self._is_new(x) and base(x) is not base(value) for x in self.rows)
            if not all(is_apart) or (self.rows and base(value) in trip.own):
                raise Unshareable("a trip may read what another writes", read)
        if whole(value) in self._changing:
            loops = [n for n in around(read) if n.op is LOOP and n in trip.own]
            later = trip.nodes[trip.nodes.index(loops[-1]) if loops else place :]
            if any(_may_write(node) for node in later if node not in serial):
                raise Unshareable("what is needed in order is overwritten first", read)


def _may_write(node: Apply) -> bool:
    called = functions(*filter(None, map(named_graph, node.args)))
    steps = (node, *(step for function in called for step in function.walk()))
    return any(_operands(step, Role.WRITTEN) for step in steps)
