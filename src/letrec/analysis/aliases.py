"""Where each array, or a view of it, can go, and which arrays can change once they have gone."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from letrec.analysis.buffers import Buffers
from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.moves import (
    Holder,
    Location,
    call_moves,
    leaves_in,
    slots_within,
    whole,
    with_slots,
)
from letrec.ir.control import CALL, IF, callee
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import Array, Type
from letrec.primitives import array
from letrec.primitives.derivative import GRADIENT, JVP
from letrec.primitives.host import may_write_arrays
from letrec.primitives.parallel import IN_PIECES
from letrec.primitives.scalar import Elementwise

OUTSIDE: Location = Graph("outside"), ()
"""Stands for the memory of the caller, and whatever else the program did not allocate."""


def arrays_in(holders: Iterable[Holder]) -> Iterator[Location]:
    return (at for at, leaf in leaves_in(holders) if isinstance(leaf, Array))


class Aliases(FlowGraph):
    """The analysis of one call of `root`. Any two arrays that it is given may overlap."""

    def __init__(self, root: Graph) -> None:
        super().__init__(lambda leaf: isinstance(leaf, Array))
        self._root = root
        self.functions = functions(root)
        self.buffers = Buffers(self.functions)
        self.moved: list[tuple[Location, Location]] = []
        """The steps that an array takes unchanged."""
        self.exposed: list[Location] = list(arrays_in([root]))
        """Where code that is not analysed sees an array, or gives one."""
        self.crossings: dict[Apply, list[Location]] = {}
        """Those locations by the node that runs such code. The others are the root's own."""
        self._targets: list[Location] = []
        self._come_in(root.parameters)
        self._shared = list(arrays_in(slots_within(p.type for p in root.parameters)))
        for function in self.functions:
            for node in function.walk():
                self._add(node, function)
        self.written = self.sources(self._targets)
        """Where an array is that may go on to be written, other than by the code that made it."""
        self.unstable = self.destinations(self.written)
        """Every place where such an array may be."""

    @property
    def writes_outside(self) -> bool:
        """Whether an array that the root is given may be written."""
        return OUTSIDE in self.written

    def link(self, source: Location, receiver: Location, leaf: Type | None = None) -> None:
        super().link(source, receiver)
        is_view = isinstance(receiver[0], Apply) and receiver[0].op in array.VIEWS
        if leaf and not is_view:
            self.moved.append((source, receiver))

    def may_overlap(self, a: Node, b: Node) -> bool:
        """Whether two arrays are of one *alias class*: they may come from one allocation."""
        if self._is_public(a) and self._is_public(b):
            return True
        return not self.sources([whole(a)]).isdisjoint(self.sources([whole(b)]))

    def may_change_elsewhere(self, array: Node) -> bool:
        """Whether a function that is called, or code that is not analysed, may write an array."""
        return whole(array) in self.unstable or self._is_public(array)

    def _is_public(self, array: Node) -> bool:
        return isinstance(array, Constant) or whole(array) in self._public

    @cached_property
    def _public(self) -> set[Location]:
        """Where an array may be that other code can see before the call is over."""
        seen = [at for at in self.exposed if at[0] is not self._root]
        constants = [at for at in self.onward if isinstance(at[0], Constant)]
        return self.destinations(self.sources(seen + constants))

    def _come_in(self, holders: Iterable[Holder]) -> None:
        for location in arrays_in(with_slots(holders)):
            self.link(OUTSIDE, location)
            self.exposed.append(location)

    def _add(self, node: Apply, function: Graph) -> None:
        if isinstance(node.op, Elementwise):
            return
        if self.follow(node, function):
            # A function that is passed on as a value may be called with anything.
            passed = filter(None, map(named_graph, node.args[node.op is CALL :]))
            self._come_in(parameter for graph in passed for parameter in graph.parameters)
            return
        if array.works_on_elements(node):
            targets = array.written_arrays(node)
            self._targets += [whole(a) for a in targets if not self.buffers.is_initialized(a)]
        elif node.op is IN_PIECES and (piece := callee(node)):
            self.move(call_moves(node, piece))
        elif node.op in (GRADIENT, JVP):
            self._add_derivative(node)
        elif node.op is not IF and (not node.op.roles or node.op.has(Role.KEPT) or node.results):
            self._add_unknown(node)

    def _add_derivative(self, node: Apply) -> None:
        """It is a call, whose derivatives may share with the arguments what holds no floats."""
        function, args = named_graph(node.args[0]), node.args[1:]
        assert function
        for arg, parameter in zip(args, function.parameters, strict=False):
            for _, path in arrays_in([arg]):
                self.link((arg, path), (parameter, path))
        for location in arrays_in([function, *(args[index] for index in node.attr)]):
            self.link(location, OUTSIDE)
        ends: list[Holder] = [function, *function.parameters, *args]
        self.exposed += arrays_in(ends)
        self.crossings[node] = list(arrays_in(with_slots([node, *ends])))
        self._come_in([node])

    def _add_unknown(self, node: Apply) -> None:
        """It may give back any array that it can reach, and write it if it writes at all."""
        holders: list[Holder] = [node, *node.results, *node.args]
        for function in filter(None, map(named_graph, node.args)):
            holders += [function, *function.parameters]
        self._come_in(holders)
        if may_write_arrays(node):
            self._targets += [OUTSIDE, *self._shared]
        self.crossings[node] = list(arrays_in(with_slots(holders)))
        for location in self.crossings[node]:
            self.link(location, OUTSIDE)
            if node.op.effect & Effect.WRITE:
                self._targets.append(location)
