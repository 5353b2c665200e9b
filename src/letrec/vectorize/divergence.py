"""How the values of a trip differ between lanes, and where the lanes part ways.

A value is *uniform* if it is the same in all lanes, *linear* if it moves by a constant step from
each to the next, and otherwise *varying*. A jump is *divergent* if only some lanes may take it.
"""

from letrec.analysis.moves import receivers
from letrec.analysis.repetition import is_in_loop
from letrec.ir.control import EXIT, IF, LOOP, REPEAT
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import INT, Scalar, same_representation
from letrec.primitives.array import LOAD, STORE, indices_of
from letrec.primitives.failure import CHECK
from letrec.primitives.scalar import Elementwise
from letrec.vectorize.phases import Obstacle
from letrec.vectorize.recursions import RECUR, RECURSION
from letrec.vectorize.trips import HAND_OVER, Trip


class Divergence:
    def __init__(self, trip: Trip) -> None:
        self._trip = trip
        self.nodes = list(trip.block.regions[0].walk())
        self._differing: set[Node] = set(trip.counters)
        self.divergent: set[tuple[Primitive, Apply]] = set()
        """The kinds of jump, and their labels, at which lanes wait for the others."""
        size = -1
        while size < (size := len(self._differing) + len(self.divergent)):
            for node in self.nodes:
                self._visit(node)
        self._steps = dict(trip.counters)
        for node in filter(self._differing.__contains__, self.nodes):
            self._find_step(node)
        if culprits := [trip.origins[node] for node in self.nodes if not self._fits(node)]:
            raise Obstacle("trips go through different objects", *culprits)

    def is_uniform(self, value: Node) -> bool:
        return value not in self._differing

    def step(self, value: Node) -> int | None:
        """Zero for a uniform value, and None for a varying one."""
        return 0 if self.is_uniform(value) else self._steps.get(value)

    def _find_step(self, node: Apply) -> None:
        is_int = isinstance(node.op, Elementwise) and same_representation(node.type, INT)
        if is_int and None not in map(self.step, node.args):
            step = self._trip.forms.step(node, self.step)
            if step and abs(step) < 2**31:
                self._steps[node] = step

    def divides(self, node: Apply) -> bool:
        return node.op is IF and not self.is_uniform(node.args[0])

    def is_masked(self, region: Graph) -> bool:
        """Whether lanes may be waiting for a region to end."""
        owner = region.owner
        if owner and owner.op is RECURSION:
            return True
        return owner is not None and (
            self.divides(owner) or not self.divergent.isdisjoint(((EXIT, owner), (REPEAT, owner)))
        )

    def may_be_masked(self, node: Apply) -> bool:
        """Whether some lanes may be waiting while a node runs."""
        region = node.graph
        while region and region.owner and not self.is_masked(region):
            region = region.owner.graph
        return region is not None and region.owner is not None

    def is_repeated(self, access: Apply) -> bool:
        """Whether an inner loop uses the same scattered elements in each of its trips."""
        trip, (*others, last) = self._trip, [0, *map(self.step, indices_of(access))]
        is_dense = last in (0, 1, -1) and all(step == 0 for step in others)
        is_known = all(x in trip.indices or trip.is_fixed(x) for x in indices_of(access))
        return is_known and not is_dense and trip.is_fixed(access.args[0]) and is_in_loop(access)

    def _visit(self, node: Apply) -> None:
        differing = self._differing
        if node.op is EXIT or node.op is REPEAT:
            if self._overtakes(node):
                self.divergent.add((node.op, node.attr))
            is_divergent = (node.op, node.attr) in self.divergent
        elif node.op is LOOP or node.op is RECURSION:
            is_divergent = False
        elif node.op is RECUR:
            bound = *node.attr.regions[0].parameters, *node.results
            passed = zip((*node.args, *node.attr.results), bound, strict=True)
            differing.update(to for value, to in passed if value in differing)
            return
        else:
            if not node.regions and not differing.isdisjoint(node.args):
                differing.update([node], node.results)
            return
        pairs = zip(node.args, receivers(node), strict=True)
        differing.update(to for value, to in pairs if is_divergent or value in differing)

    def _overtakes(self, jump: Apply) -> bool:
        """Whether the jump leaves a region whose end other lanes are waiting for."""
        region, label = jump.graph, jump.attr
        while region and region.owner and region.owner is not label:
            if self.is_masked(region):
                return True
            region = region.owner.graph
        return jump.op is EXIT and (self.divides(label) or (REPEAT, label) in self.divergent)

    def goes_by_lane(self, node: Apply) -> bool:
        """Whether it reads from objects that differ between lanes, which no vector can hold."""
        if isinstance(node.op, Elementwise) or node.op in (CHECK, HAND_OVER, RECUR):
            return False
        operands = node.args[:1] if node.op in (LOAD, STORE) else node.args
        return not (node.regions or node.op.terminates or self._differing.isdisjoint(operands))

    def _fits(self, node: Apply) -> bool:
        bound = [parameter for region in node.regions for parameter in region.parameters]
        merged = [value for value in (*node.results, *bound) if value in self._differing]
        if self.goes_by_lane(node):
            return node.op is not STORE and not merged
        return all(isinstance(value.type, Scalar) for value in merged)
