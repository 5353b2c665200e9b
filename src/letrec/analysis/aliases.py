"""Where each array, or a view of it, can go, and which arrays can change once they have gone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from letrec.analysis.buffers import Buffers
from letrec.analysis.moves import (
    Holder,
    Location,
    all_leaves,
    moves,
    slots_within,
    type_of,
    whole,
    with_slots,
)
from letrec.ir.components import reachable
from letrec.ir.control import IF
from letrec.ir.nodes import Apply, Graph
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import Array
from letrec.primitives import array
from letrec.primitives.derivative import GRADIENT, JVP
from letrec.primitives.host import may_write_arrays

_OUTSIDE: Location = Graph("outside"), ()
"""Stands for the memory of the caller, and whatever else the program did not allocate."""


def arrays_in(holders: Iterable[Holder]) -> Iterator[Location]:
    for holder in holders:
        for path, leaf in all_leaves(type_of(holder)).items():
            if isinstance(leaf, Array):
                yield holder, path


class Aliases:
    """The analysis of one call of `root`. Any two arrays that it is given may overlap."""

    def __init__(self, root: Graph) -> None:
        self.functions = functions(root)
        self.buffers = Buffers(self.functions)
        self.moved: list[tuple[Location, Location]] = []
        """The steps that an array takes unchanged."""
        self.exposed: list[Location] = list(arrays_in([root]))
        """Where code that is not analysed sees an array, or gives one."""
        self.crossings: dict[Apply, list[Location]] = {}
        """Those locations by the node that runs such code. The others are the root's own."""
        self._onward: defaultdict[Location, list[Location]] = defaultdict(list)
        self._back: defaultdict[Location, list[Location]] = defaultdict(list)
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
        return _OUTSIDE in self.written

    def sources(self, locations: Iterable[Location]) -> set[Location]:
        """These locations, and all from which an array can come to one of them."""
        return set(reachable(locations, self._back.__getitem__))

    def destinations(self, locations: Iterable[Location]) -> set[Location]:
        return set(reachable(locations, self._onward.__getitem__))

    def previous(self, location: Location) -> list[Location]:
        return self._back[location]

    def _link(self, source: Location, receiver: Location) -> None:
        self._onward[source].append(receiver)
        self._back[receiver].append(source)

    def _come_in(self, holders: Iterable[Holder]) -> None:
        for location in arrays_in(with_slots(holders)):
            self._link(_OUTSIDE, location)
            self.exposed.append(location)

    def _add(self, node: Apply, function: Graph) -> None:
        if (passed := moves(node, function)) is not None:
            for move in passed:
                for taken, put, leaf in move.paths():
                    if isinstance(leaf, Array):
                        self._link((move.source, taken), (move.receiver, put))
                        self.moved.append(((move.source, taken), (move.receiver, put)))
        elif node.op in array.VIEWS:
            self._link(whole(node.args[0]), whole(node))
        elif array.works_on_elements(node):
            targets = array.written_arrays(node)
            self._targets += [whole(a) for a in targets if not self.buffers.is_initialized(a)]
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
                self._link((arg, path), (parameter, path))
        for location in arrays_in([function, *(args[index] for index in node.attr)]):
            self._link(location, _OUTSIDE)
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
            self._targets += [_OUTSIDE, *self._shared]
        self.crossings[node] = list(arrays_in(with_slots(holders)))
        for location in self.crossings[node]:
            self._link(location, _OUTSIDE)
            if node.op.effect & Effect.WRITE:
                self._targets.append(location)
