"""Dividing a loop's body in two: what all trips of a strip can do at once, and what must follow.

The *serial* part holds what depends on the trip before, such as a running sum, and effects whose
order can be seen, such as an append. The rest is *parallel*, and runs first. Branches may be shared
between the two, but an inner loop or a call is wholly in one.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

from letrec.analysis.effects import Effects, is_read, place_read
from letrec.analysis.loops import CountedLoop, inductions, repeats
from letrec.analysis.moves import receivers
from letrec.analysis.repetition import doomed, jumps_out
from letrec.analysis.rounding import Rounding
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN, callee
from letrec.ir.nodes import Apply, Graph, Node, Result
from letrec.ir.primitive import Effect
from letrec.ir.traversal import ancestor_in, functions, producer, subtree
from letrec.ir.types import Array, Scalar
from letrec.primitives.array import LOAD, STORE
from letrec.vectorize.leaves import are_numbers

SHARED = (IF, BLOCK)


class Obstacle(Exception):
    """Why the trips of a loop cannot run at once, and the nodes of its body that are at fault."""

    def __init__(self, reason: str, *nodes: Apply) -> None:
        super().__init__(reason)
        self.reason, self.nodes = reason, nodes


def with_callees(node: Apply) -> Iterator[Apply]:
    """A node, those of its regions, and those of the functions that any of them calls."""
    own = list(subtree(node))
    yield from own
    called = (callee(step) for step in own if step.op is CALL)
    for function in functions(*filter(None, called)):
        yield from function.walk()


class LoopBody:
    """A counted loop whose `branch` holds nothing of a trip."""

    def __init__(self, counted: CountedLoop, effects: Effects, rounding: Rounding) -> None:
        self.effects, self.rounding = effects, rounding
        self.counted, self.loop = counted, counted.node
        self.graph = self.loop.regions[0]
        found = inductions(self.loop, repeats(self.loop))
        self.steps = {x: each.stride for x, each in found.items() if each.stride is not None}
        """What a trip adds to each variable that merely counts."""
        self.nodes = [n for top in self.nodes_of(self.graph) for n in subtree(top)]
        self.own: set[Node] = {*self.graph.parameters, *self.nodes}
        for node in self.nodes:
            self.own.update(node.results, *(region.parameters for region in node.regions))
        self.doomed = doomed(self.graph, self.leaves) & self.own
        """The nodes of a trip that is sure to be the last."""
        self.jumps: dict[Apply, list[Apply]] = {}
        """By their labels, those that stay in the loop."""
        for node in self.nodes:
            if node.op in (EXIT, REPEAT) and not self.leaves(node):
                self.jumps.setdefault(node.attr, []).append(node)
        self.carried = [x for x in self.graph.parameters if x not in self.steps]
        live = (node for node in (self.loop, *self.nodes) if node not in self.doomed)
        self.written = {place for node in live for place in effects.writes(node)}

    def nodes_of(self, graph: Graph) -> list[Apply]:
        return [node for node in graph.body if node is not self.counted.branch]

    def leaves(self, jump: Apply) -> bool:
        """Whether a jump goes out of the loop."""
        if jump.attr is self.loop:
            return jump.op is EXIT
        return jump.op is RETURN or jump.attr not in self.own


class Phases:
    """`serial` has nodes and values. It has those that are `forced`, and all that needs them."""

    def __init__(self, body: LoopBody, forced: Collection[Node]) -> None:
        self.body, self._forced = body, forced
        self.serial: set[Node] = {x for x in body.carried if x in forced}
        self._divide(body.graph)
        self.kept: set[Node] = set()
        """What the serial phase runs: its own nodes, the branches around them, and cheap values."""
        self.handed: dict[Node, None] = {}
        """The numbers that it takes from the parallel phase."""
        self._todo: list[Node] = []
        self._is_cheap: dict[Node, bool] = {}
        if self.nodes or self.serial:
            self._gather()

    @cached_property
    def nodes(self) -> list[Apply]:
        """The serial nodes."""
        return [node for node in self.body.nodes if node in self.serial]

    @cached_property
    def may_leave(self) -> bool:
        """Whether the serial phase may raise or leave the loop, in the middle of a strip."""
        steps = (step for node in self.nodes for step in with_callees(node))
        raises = any(Effect.RAISE in step.op.effect and step.op is not CALL for step in steps)
        return raises or not self.body.doomed.isdisjoint(self.nodes)

    @cached_property
    def can_be_dropped(self) -> bool:
        """Whether the serial phase has no effect before it is over."""
        live = (node for node in self.nodes if node not in self.body.doomed)
        return not any(Effect.WRITE in node.op.effect for node in live)

    def _divide(self, graph: Graph) -> None:
        serial = self.serial
        for node in self.body.nodes_of(graph):
            if node in serial:
                continue
            if node in self.body.doomed:
                return
            if node.op is EXIT or node.op is REPEAT:
                pairs = zip(node.args, receivers(node), strict=True)
                serial.update(to for x, to in pairs if x in serial and to not in self.body.steps)
            elif node.op in SHARED and node not in self._forced and serial.isdisjoint(node.args):
                for region in node.regions:
                    self._divide(region)
            elif node in self._forced or any(map(self._must_wait, subtree(node))):
                self._make_serial(node)

    def _must_wait(self, node: Apply) -> bool:
        if not self.serial.isdisjoint(node.args):
            return True
        if node in self.body.doomed or node.op in (CALL, LOAD, STORE):
            return False
        if is_read(node):
            return place_read(node.op, node.attr, node.args) in self.body.written
        return Effect.WRITE in node.op.effect

    def _make_serial(self, node: Apply) -> None:
        """Whatever a serial jump may skip is serial too."""
        for step in subtree(node):
            self.serial.update([step], step.results, *(r.parameters for r in step.regions))
        for label in {jump.attr for jump in jumps_out(node) if not self.body.leaves(jump)}:
            self.serial.update(() if label is self.body.loop else label.results)
            for region in label.regions:
                rest = ancestor_in(region, node)
                while rest:
                    if rest not in self.serial:
                        self._make_serial(rest)
                    rest = rest.next

    def _gather(self) -> None:
        body = self.body
        self._todo += *self.nodes, *body.jumps.get(body.loop, ())
        self._todo += (r for node in body.nodes for r in node.results if r in self.serial)
        while self._todo:
            value = self._todo.pop()
            if value in body.own and value not in self.kept and value not in self.handed:
                self._need(value)

    def _need(self, value: Node) -> None:
        source = producer(value)
        if source is None:
            self.kept.add(value)
        elif value in self.serial:
            self._keep(value, source)
        elif are_numbers(value.type) and not self._is_index(value):
            self.handed[value] = None
        elif source.op is CALL or source.op is LOOP:
            raise Obstacle("what it gives is needed in order, and is not a number", source)
        else:
            self._keep(value, source)

    def _keep(self, value: Node, source: Apply) -> None:
        self.kept.add(value)
        if isinstance(value, Result):
            self._todo.append(source)
            place = source.results.index(value)
            self._todo += (j.args[place] for j in self.body.jumps.get(source, ()) if j.op is EXIT)
            return
        assert source.graph
        self._todo += source.graph.owner or value, *self.body.jumps.get(source, ())
        if source.op is not EXIT or source in self.serial:
            self._todo += source.args

    def _is_index(self, value: Node) -> bool:
        """Whether it is quicker to work out again than to fetch, as it comes from no element."""
        if value not in self.body.own or value in self.body.graph.parameters:
            return True
        if value not in self._is_cheap:
            self._is_cheap[value] = (
                isinstance(value, Apply)
                and value.op not in (CALL, LOAD)
                and not (isinstance(value.type, Scalar) and value.type.is_float)
                and all(isinstance(a.type, Array) or self._is_index(a) for a in value.args)
            )
        return self._is_cheap[value]
