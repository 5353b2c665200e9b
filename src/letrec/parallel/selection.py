"""Choosing the loops that threads may share: in each nest, the outermost that can gain."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

from letrec.analysis.buffers import base
from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.ranges import Ranges
from letrec.analysis.repetition import repeated_nodes
from letrec.analysis.type_properties import heaps_within
from letrec.ir.components import reachable
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import functions, mentioned, producer
from letrec.ir.types import Array, Heap
from letrec.parallel import has_work
from letrec.parallel.costs import HANDING_OVER, Costs
from letrec.parallel.memory import TripMemory
from letrec.parallel.outlining import outline
from letrec.parallel.preparation import hoist_written_fields, merge_limits
from letrec.parallel.queues import drop_unread_queues
from letrec.parallel.slices import SerialSlice, SliceRun
from letrec.parallel.tallies import may_overflow
from letrec.parallel.trips import SharedTrip, Unshareable
from letrec.primitives.host import CALL_HOST
from letrec.primitives.parallel import IN_PIECES, PARALLEL
from letrec.transforms.simplify import simplify

_LEAST_COST, _LEAST_IF_REPEATED, _LEAST_RATIO = 40, 100, 20
_FEW_TRIPS, _LEAST_IF_FEW = 16, 500
"""So few trips of a loop that is run again and again must cost this much, to repay a call."""


def parallelize_loops(entry: Graph) -> dict[Apply, str]:
    drop_unread_queues(entry)
    selection = Selection(entry, {})

    def plan(trip: SharedTrip) -> Callable[[], None]:
        return partial(outline, *selection.slices(trip))

    return selection.transform(functions(entry), plan)


class Selection:
    def __init__(self, entry: Graph, verdicts: dict[Apply, str]) -> None:
        self.entry, self.costs = entry, Costs()
        self.verdicts = verdicts
        self._ranges: dict[Graph, Ranges] = {}

    @cached_property
    def repeated(self) -> set[Apply]:
        return set(repeated_nodes(self.entry))

    @cached_property
    def _seen(self) -> set[Heap]:
        """The types of the objects that Python may have."""
        nodes = (node for function in functions(self.entry) for node in function.walk())
        crossing = (x for node in nodes if node.op is CALL_HOST for x in (node, *node.args))
        return set(heaps_within(value.type for value in (*self.entry.parameters, *crossing)))

    def transform(
        self,
        homes: Iterable[Graph],
        plan: Callable[[SharedTrip], Callable[[], None]],
        is_wanted: Callable[[Apply], bool] = bool,
    ) -> dict[Apply, str]:
        """`plan` gives what rewrites a loop, or raises an `Unshareable`."""
        rewrites, inside = [], set[Node | Graph]()
        for function in self._callers_first(set(homes)):
            for loop in list(filter(has_work, function.walk())) if function not in inside else ():
                try:
                    if loop not in inside and is_wanted(loop):
                        rewrites.append(plan(trip := self._prepared(loop, function)))
                        inside.update(trip.nodes, trip.callees)
                        self.verdicts[loop] = "runs in parallel"
                except Unshareable as obstacle:
                    self.retract(loop, str(obstacle))
        for rewrite in rewrites:
            rewrite()
        if rewrites:
            simplify(self.entry)
        return self.verdicts

    def _prepared(self, loop: Apply, home: Graph) -> SharedTrip:
        """The quick tests come first, since most loops fail one."""
        merge_limits(loop)
        trip = SharedTrip(loop, home)
        if self.costs.of(trip.nodes, trip) < self._least_cost(trip):
            raise Unshareable("a trip does too little")
        trip.require_no_host()
        while hoist_written_fields(trip):
            trip = SharedTrip(loop, home)
        return trip

    def _least_cost(self, trip: SharedTrip) -> int:
        return _LEAST_IF_REPEATED if trip.loop in self.repeated else _LEAST_COST

    def _has_few_trips(self, trip: SharedTrip) -> bool:
        """Whether the tests on the way to it show so."""
        if trip.home not in self._ranges:
            self._ranges[trip.home] = Ranges(trip.home)
        ranges, counted = self._ranges[trip.home], trip.counted
        spare = ranges.form(counted.start) + _FEW_TRIPS - ranges.form(counted.limit)
        return ranges.proves(spare, counted.branch)

    def retract(self, loop: Apply, reason: str) -> None:
        self.verdicts[loop] = f"not parallel: {reason}"

    def _callers_first(self, homes: set[Graph]) -> Iterator[Graph]:
        """Not those of a recursion or a piece, which mostly have short loops and many calls."""
        nodes = (node for function in homes for node in function.walk())
        pieces = [node.args[0].value for node in nodes if node.op in (PARALLEL, IN_PIECES)]  # type: ignore[attr-defined]
        homes = homes.difference(reachable(pieces, mentioned))
        for group in reversed(call_groups(self.entry)):
            yield from () if is_recursive(group) else homes.intersection(group)

    def slices(
        self, trip: SharedTrip, in_turn: bool = False
    ) -> tuple[SerialSlice, SliceRun, TripMemory]:
        slice_, memory = SerialSlice(trip), TripMemory(trip, self._seen, in_turn)
        if memory.in_order:
            slice_ = SerialSlice(trip, memory.in_order)
        if any(base(x) in memory.totals for node in slice_.nodes for x in node.args):
            return self.slices(trip)
        memory.require_late_reads_safe(slice_.serial)
        if memory.is_seen and (test := may_overflow(slice_)):
            raise Unshareable("an int may overflow after later trips have written", test)
        replay = SliceRun(slice_)
        _require_steady_head(replay, memory)
        shared = self.costs.of((node for node in trip.nodes if node not in slice_.serial), trip)
        if trip.loop in self.repeated and shared < _LEAST_IF_FEW and self._has_few_trips(trip):
            raise Unshareable("it is short")
        waiting = self.costs.of(slice_.nodes, trip)
        added = HANDING_OVER * sum(self.costs.frequency(value, trip) for value in replay.handed)
        if shared < max(self._least_cost(trip), 4 * waiting, _LEAST_RATIO * added):
            heaviest = max(slice_.nodes, key=lambda n: self.costs.of([n], trip), default=None)
            raise Unshareable("too much of a trip has to keep its order", heaviest)
        return slice_, replay, memory


def _require_steady_head(replay: SliceRun, memory: TripMemory) -> None:
    """It runs once more for each piece, beside the trip that it belongs to."""
    trip = replay.trip
    for node in trip.counted.head:
        reads_array = node.op.effect and any(isinstance(x.type, Array) for x in node.args)
        if node.op is CALL or Effect.WRITE in node.op.effect or (memory.rows and reads_array):
            raise Unshareable("its bound may change", node)
        if node in replay.serial or node in replay.handed:
            raise Unshareable("a trip starts before the loop's test", node)

    def operands(value: Node) -> list[Node]:
        return source.args if value in trip.own and (source := producer(value)) else []

    if any(x in trip.body.parameters for x in reachable([trip.counted.limit], operands)):
        raise Unshareable("its bound may change")
