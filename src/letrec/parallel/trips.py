"""What one trip of a counted loop consists of, and whether any thread could make it."""

from collections.abc import Iterator
from functools import cached_property

from letrec.analysis.loops import CountedLoop, inductions, repeats
from letrec.errors import ROUTINE
from letrec.ir.control import CALL, EXIT, RAISE, REPEAT, RETURN
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import functions
from letrec.ir.types import STR, Handle, Heap
from letrec.parallel import called
from letrec.primitives.depth import DEEPEN, SURFACE
from letrec.primitives.derivative import (
    ANCHOR,
    CARRIER,
    CUSTOM,
    DIRECTION,
    GRADIENT,
    JVP,
    NEW_CLAIMS,
    NEW_TAPE,
    REQUIRE_TREE,
    VARIES,
    Probe,
)
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.host import CALL_HOST, turn_of
from letrec.primitives.memory import HEAP_BYTES, TAPE_LIMIT
from letrec.primitives.parallel import PARALLEL
from letrec.primitives.slopes import BLAME

_HARMLESS = frozenset(
    {CALL, PARALLEL, RAISE, DEEPEN, SURFACE, NEW_TAPE, NEW_CLAIMS, FOREIGN, HEAP_BYTES, TAPE_LIMIT}
)
"""Their roles do not say so, but they touch only their operands and their thread's context."""
_OF_DERIVATIVES = CUSTOM | {VARIES, ANCHOR, DIRECTION, CARRIER, REQUIRE_TREE}


class Unshareable(Exception):
    """Why the trips of a loop cannot be shared among threads."""

    def __init__(self, reason: str, node: Apply | None = None) -> None:
        at = node.position if node else None
        super().__init__(f"{reason} (line {at.line})" if at and at.function != ROUTINE else reason)


def around(node: Apply) -> Iterator[Apply]:
    """The constructs that hold a node, the innermost first."""
    while node.graph and node.graph.owner:
        yield (node := node.graph.owner)


class SharedTrip:
    """The `nodes` are those of the loop's body, but for the arm by which it ends."""

    def __init__(self, loop: Apply, home: Graph) -> None:
        if not (counted := CountedLoop.of(loop)):
            raise Unshareable("the number of trips is not known ahead")
        self.loop, self.home, self.counted, self.body = loop, home, counted, loop.regions[0]
        ending = set(counted.branch.regions[1].walk())
        self.nodes = [node for node in self.body.walk() if node not in ending]
        self.own: set[Node] = {*self.body.parameters, *self.nodes}
        for node in self.nodes:
            self.own.update(node.results, *(region.parameters for region in node.regions))
        found = inductions(loop, repeats(loop))
        self.steps = {x: each.stride for x, each in found.items() if each.stride is not None}
        """What a trip adds to each variable that merely counts."""
        self.carried = [x for x in self.body.parameters if x not in self.steps]
        self.jumps: dict[Apply, list[Apply]] = {}
        for node in self.nodes:
            if node.op in (EXIT, REPEAT, RETURN):
                if node.attr not in self.own and (node.op, node.attr) != (REPEAT, loop):
                    raise Unshareable("a trip may leave the loop", node)
                self.jumps.setdefault(node.attr, []).append(node)
        if (counted.most_trips or 2) < 2:
            raise Unshareable("it is short")

    @property
    def ends(self) -> tuple[Node, Node]:
        """Of the trips that are left, as a trip starts."""
        return self.counted.counter, self.counted.limit

    @cached_property
    def given(self) -> list[Node]:
        """The values from outside that a trip uses."""
        used = (arg for node in self.nodes for arg in node.args)
        return list(dict.fromkeys(arg for arg in used if arg.graph and arg not in self.own))

    @cached_property
    def callees(self) -> list[Graph]:
        """All the functions that a trip can reach."""
        return functions(*(function for node in self.nodes for function in called(node)))

    @cached_property
    def all_nodes(self) -> list[Apply]:
        return [*self.nodes, *(node for function in self.callees for node in function.walk())]

    def is_fixed(self, value: Node) -> bool:
        """Whether it is worked out from what is given, and with no look at memory."""
        if value not in self.own:
            return True
        is_pure = isinstance(value, Apply) and not value.op.effect and not value.regions
        return is_pure and all(map(self.is_fixed, value.args))  # type: ignore[attr-defined]

    def require_no_host(self) -> None:
        """A worker has no way to Python."""
        for node in (self.loop, *self.all_nodes):
            if node.op is CALL_HOST:
                raise Unshareable("a trip goes back to CPython", node)
            for type_ in (arg.type for arg in node.args):
                if isinstance(type_, Handle):
                    raise Unshareable("a trip draws random numbers", node)
            first = node.args[0].type if node.args and node.op.roles and not node.regions else None
            is_watched = isinstance(first, Heap) and first.volatile and node.op.effect
            if turn_of(node) or (is_watched and Effect.ALLOCATE not in node.op.effect):
                raise Unshareable("Python may see or change its objects while it runs", node)
            if not _is_understood(node):
                raise Unshareable(f"a trip has a step (`{node.op}`) that must keep its order", node)


def _is_understood(node: Apply) -> bool:
    op = node.op
    reads_text = op.effect is Effect.READ and any(arg.type is STR for arg in node.args)
    if op in (GRADIENT, JVP):
        return type(node.attr) in (tuple, Probe)
    if op in _HARMLESS or op in _OF_DERIVATIVES or reads_text or not op.effect:
        return op is not BLAME  # which writes to one log
    return op.roles is not None and (Effect.WRITE not in op.effect or op.has(Role.WRITTEN))
