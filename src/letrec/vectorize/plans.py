"""Whether a loop's trips can run across lanes, how, and whether that pays."""

from collections.abc import Sequence
from functools import cached_property

from letrec.analysis.loops import CountedLoop
from letrec.analysis.repetition import is_in_loop
from letrec.dataclass import dataclass
from letrec.ir.control import EXIT, IF, LOOP, UNREACHABLE
from letrec.ir.nodes import Apply, Node
from letrec.primitives.array import LOAD
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import LENGTH
from letrec.primitives.scalar import SPECIAL
from letrec.vectorize import costs
from letrec.vectorize.choices import read_ahead
from letrec.vectorize.divergence import Divergence
from letrec.vectorize.memory import Accesses
from letrec.vectorize.phases import LoopBody, Obstacle, Phases
from letrec.vectorize.recurrences import RunningBest
from letrec.vectorize.recursions import RECUR
from letrec.vectorize.sweeps import Sweeps
from letrec.vectorize.trips import Trip

_MOST_ATTEMPTS = 8
_LANES = 8
"""With AVX2 that is two registers. A chain of slow steps has twice as many in flight."""
_HEAVY = 4.0
"""The cost of a trip from which gaps in the arrays, and lanes left over, no longer matter."""
_HANDING_OVER = 0.8


@dataclass
class StripPlan:
    trip: Trip
    divergence: Divergence
    memory: Accesses
    lanes: int
    has_records: bool
    reason: Obstacle | None
    """Why the first of what is serial is so, if that is not for the loop's own variables."""

    @cached_property
    def _parallel_cost(self) -> float:
        return costs.vector_cost(self.trip.block.regions[0], self.divergence)

    @property
    def cost(self) -> float:
        """Of a trip."""
        phases, body = self.trip.phases, self.trip.body
        if not phases.kept:
            return max(self._parallel_cost, _HANDING_OVER / self.lanes)
        nodes = [node for node in phases.nodes if node not in body.doomed]
        tops = [node for node in nodes if node.graph and node.graph.owner not in phases.serial]
        work = costs.ScalarCosts(body.doomed, {}).of(tops) + _HANDING_OVER * len(phases.handed)
        shared = [node for node in body.nodes if node in phases.kept and node not in phases.serial]
        work += sum(costs.BRANCH if node.op is IF else costs.cost_of(node) for node in shared)
        return self._parallel_cost + max(work, costs.latency(nodes, body.graph.parameters))

    @property
    def is_heavy(self) -> bool:
        return self._parallel_cost > _HEAVY

    @cached_property
    def is_idempotent(self) -> bool:
        """Whether trips may be made twice, as they read nothing that they write."""
        read = {node.args[0] for node in self.divergence.nodes if node.op is LOAD}
        writes_late = not (self.trip.phases.kept or self.memory.sweeps.arrays)
        return writes_late and read.isdisjoint(self.memory.written)

    @property
    def overlaps(self) -> bool:
        """Whether the last strip starts early, rather than leave some trips to the scalar loop."""
        return self.is_heavy or self.is_idempotent

    @property
    def fewest_trips(self) -> int:
        """Below this, the tests cost more than the vectors save."""
        return 16 * self.lanes if self.has_records else max(self.lanes, 16)

    @cached_property
    def dense(self) -> list[Apply]:
        """The accesses for which strips insist on adjacent elements, to spare them a branch."""
        return [node for node in self.memory.dense if not self.is_heavy or is_in_loop(node)]

    @cached_property
    def may_give_up(self) -> bool:
        nodes, memory = self.divergence.nodes, self.memory
        fails = any(node.op in (CHECK, UNREACHABLE, RECUR) for node in nodes)
        tests = bool(memory.hazards) or any(place for place in memory.apart)
        return fails or tests or self.trip.phases.may_leave

    @property
    def rounds_otherwise(self) -> bool:
        """Whether a trip in a lane may differ in its last bits from one in the scalar loop."""
        kinds = {node.op for node in self.divergence.nodes}
        return any(kind in (SPECIAL, RECUR) or getattr(kind, "libm", None) for kind in kinds)

    def may_spin(self, loop: Apply) -> bool:
        """Whether a later trip could go round this loop for ever, though it should never begin."""
        if (counted := CountedLoop.of(loop)) and counted.limit.is_call(LENGTH):
            return False
        is_masked = self.divergence.may_be_masked(loop)
        return self.may_give_up and (is_masked or (EXIT, loop) in self.divergence.divergent)


def plan(body: LoopBody, records: Sequence[RunningBest] = ()) -> StripPlan:
    """Whatever turns out not to fit the lanes becomes serial, and the rest is tried again."""
    forced: set[Node] = set(() if records else body.carried)
    first: Obstacle | None = None
    for _ in range(_MOST_ATTEMPTS):
        try:
            trip = Trip(Phases(body, forced), records)
            if not trip.is_fixed(trip.limit):
                raise Obstacle("its bound may change")
            read_ahead(trip)
            sweeps = Sweeps(trip, lanes := _lanes(trip))
            divergence = Divergence(trip)
            memory = Accesses(trip, divergence, sweeps, lanes)
            return StripPlan(trip, divergence, memory, lanes, bool(records), first)
        except Obstacle as obstacle:
            first = first or obstacle
            if forced.issuperset(obstacle.nodes):
                break
            forced.update(obstacle.nodes)
    assert first
    raise first


def _lanes(trip: Trip) -> int:
    nodes = trip.block.regions[0].walk()
    is_slow = any(node.op is LOOP or getattr(node.op, "libm", None) for node in nodes)
    # Every vector that lives across a call is spilled.
    recurses = any(node.op is RECUR for node in trip.block.regions[0].walk())
    return _LANES * (2 if is_slow and not recurses else 1)
