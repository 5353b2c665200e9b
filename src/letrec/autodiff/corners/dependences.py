"""What each value of a differentiated function depends on, through calls, arrays and objects.

Activity asks only whether a value has a derivative. This also tells a copy from arithmetic, and
follows what passes through tests and indices.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.influence import Edges
from letrec.analysis.moves import (
    Holder,
    Location,
    all_leaves,
    receivers,
    type_of,
    whole,
    with_slots,
)
from letrec.ir.components import reachable
from letrec.ir.control import EXIT, IF, RETURN, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.types import Array, Scalar, Type
from letrec.primitives import scalar as op
from letrec.primitives.array import GATHER, LOAD, SCATTER, STORE, VIEWS, ZEROS
from letrec.primitives.derivative import CARRIER, REQUESTS
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, productions, readings
from letrec.primitives.replay import CALLS, RECORD, REPLAY

_ENTERING = CALLS | REQUESTS


def _leaf(at: Location) -> Type | None:
    return all_leaves(type_of(at[0])).get(at[1])


def holds_floats(at: Location) -> bool:
    return isinstance(leaf := _leaf(at), Scalar | Array) and leaf.is_float


def holds_ints(at: Location) -> bool:
    return isinstance(leaf := _leaf(at), Scalar | Array) and leaf.dtype.kind in "iu"


def _locations(holder: Holder) -> list[Location]:
    return [(holder, path) for path in all_leaves(type_of(holder))]


def arms_around(node: Apply) -> Iterator[Graph]:
    region = node.graph
    while region and region.owner:
        if region.owner.op is IF:
            yield region
        region = region.owner.graph


def conditions(node: Apply) -> list[Node]:
    """What decides whether a node runs, what it chooses, and where it writes."""
    found = [arm.owner.args[0] for arm in arms_around(node) if arm.owner]
    if node.op is op.SELECT:
        found.append(node.args[0])
    elif node.op.has(Role.WRITTEN) and node.op is not UPDATE:
        target = node.args[0]
        found += node.args[1:-1]
        found += target.args[1:] if isinstance(target, Apply) and target.op in VIEWS else []
    return found


class Dependences(FlowGraph):
    """Those of `function`, which is differentiated by the parameters at `indices`.

    A function with a rule of its own is not entered.
    """

    def __init__(self, function: Graph, indices: Collection[int]) -> None:
        super().__init__(lambda leaf: True)
        self.function = function
        self.computed: Edges = defaultdict(list)
        self.observed: Edges = defaultdict(list)
        """Dependences that carry no derivative."""
        self.sites: defaultdict[tuple[Location, Location], list[Apply]] = defaultdict(list)
        """The nodes that make each copy."""
        self.stored: set[Location] = set()
        """The arrays that are written, and which keep their values until then."""
        self._seeds = [function.parameters[index] for index in indices]
        self._writes: list[tuple[Node, Node, Apply]] = []
        self._nodes: set[Node] = set()
        for graph in reachable([function], self._entered):
            for node in graph.walk():
                self._nodes.add(node)
                self._site = node
                self._add(node, graph)
        origins = {target: self._origins(target) for _, target, _ in self._writes}
        for value, target, node in self._writes:
            self._site = node
            for origin in origins[target]:
                self.link(whole(value), origin)
                self.stored.add(origin)
                if not holds_floats(origin):  # as when a mask is turned into indices
                    self.observed[origin] += map(whole, conditions(node))

    @staticmethod
    def _entered(graph: Graph) -> Iterator[Graph]:
        return filter(None, (callee(node) for node in graph.walk() if node.op in _ENTERING))

    def _origins(self, array: Node) -> list[Location]:
        def behind(at: Location) -> list[Location]:
            return [source for source in self.copies(at) if isinstance(_leaf(source), Array)]

        return [at for at in reachable([whole(array)], behind) if not behind(at)]

    def link(self, source: Location, receiver: Location, leaf: Type | None = None) -> None:
        super().link(source, receiver)
        self.sites[source, receiver].append(self._site)

    def _add(self, node: Apply, function: Graph) -> None:
        primitive, args = node.op, node.args
        if primitive in (EXIT, RETURN):  # as where a scan leaves with the index that it has found
            for receiver in receivers(node) if primitive is EXIT else [function]:
                for at in filter(holds_ints, _locations(receiver)):
                    self.observed[at] += map(whole, conditions(node))
        if primitive in _ENTERING and (target := callee(node)):
            self._add_call(node, target)
        elif self.follow(node, function):
            return
        elif primitive in (LOAD, GATHER):
            self.link(whole(args[0]), whole(node))
        elif primitive in (STORE, SCATTER):
            self._writes.append((args[-1], args[0], node))
        elif primitive in (KERNEL, UPDATE):
            self._add_kernel(node)
        elif primitive in (op.SELECT, op.WITH_SLOPE) or (
            primitive is op.CAST and holds_floats(whole(node)) and holds_floats(whole(args[0]))
        ):
            for value in args[1:] or args:
                self.link(whole(value), whole(node))
            self.observed[whole(node)].append(whole(args[0]))
        elif primitive is IF:
            for at in (at for result in node.results for at in _locations(result)):
                self.observed[at].append(whole(args[0]))
        elif primitive is not op.STOP_GRADIENT and primitive is not ZEROS:
            is_smooth = getattr(primitive, "partials", True)
            operands = [at for arg in args for at in _locations(arg)]
            for at in _locations(node):
                (self.computed if is_smooth and holds_floats(at) else self.observed)[at] += operands

    def _add_call(self, node: Apply, target: Graph) -> None:
        for value, parameter in zip(node.args[1:], target.parameters, strict=False):
            for source, receiver in zip(_locations(value), _locations(parameter), strict=False):
                self.link(source, receiver)
        if node.op in CALLS or node.op in (REPLAY, CARRIER):
            for source, receiver in zip(_locations(target), _locations(node), strict=False):
                self.link(source, receiver)
            return
        if node.op is not RECORD:
            self._seeds += (target.parameters[index] for index in node.attr)
        operands = _locations(target) + [at for value in node.args[1:] for at in _locations(value)]
        for at in filter(holds_floats, _locations(node)):
            self.computed[at] += operands

    def _add_kernel(self, node: Apply) -> None:
        for value, parameter in readings(node):
            self.link(whole(value), whole(parameter))
        for sink, value, destination in productions(node):
            if sink == Into():
                self._writes.append((value, destination, node))
            elif sink == Fresh():
                self.link(whole(value), whole(destination))
            else:
                self.computed[whole(destination)].append(whole(value))

    def copies(self, at: Location) -> list[Location]:
        return self.back.get(at, [])

    def operands(self, at: Location) -> list[Location]:
        return self.copies(at) + self.computed.get(at, [])

    def causes(self, at: Location) -> list[Location]:
        return self.operands(at) + self.observed.get(at, [])

    def int_causes(self, at: Location) -> list[Location]:
        return list(filter(holds_ints, self.causes(at)))

    @cached_property
    def uses(self) -> Edges:
        """The inverse of `operands`."""
        uses: Edges = defaultdict(list)
        for at in {**self.back, **self.computed}:
            for source in self.operands(at):
                uses[source].append(at)
        return uses

    @cached_property
    def active(self) -> set[Location]:
        """The floats that vary with what this derivative, or one inside it, is taken by."""
        return set(reachable(self.seeds, lambda at: filter(holds_floats, self.uses[at])))

    @property
    def seeds(self) -> list[Location]:
        return [at for x in with_slots(self._seeds) for at in _locations(x) if holds_floats(at)]

    def varies(self, value: Node) -> bool:
        """Whether a float may have a derivative. One in a rule of the user's own may."""
        is_seen = value.graph is None or value.graph.body.last in self._nodes
        return not is_seen or whole(value) in self.active

    def results(self) -> list[Location]:
        """What is differentiated. The function returns `(value, aux)`."""
        return [at for at in _locations(self.function) if at[1][1:2] == (0,)]
