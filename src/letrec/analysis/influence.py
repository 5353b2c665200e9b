"""What each value of a function is computed from, ints too.

It works at any stage, also on the IR that inference gives, where derivatives still nest.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import cast

from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.moves import (
    Holder,
    Location,
    Move,
    all_leaves,
    leaf_at,
    leaves_in,
    slots_within,
    whole,
)
from letrec.dataclass import dataclass
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import Array, Scalar, Tuple, Type
from letrec.primitives.array import written_arrays
from letrec.primitives.derivative import CUSTOM, GRADIENT, JVP, PUSH, TAKE, Channel, Directions
from letrec.primitives.kernel import KERNEL, UPDATE, Into, productions, readings
from letrec.primitives.replay import RECORD
from letrec.primitives.scalar import REMAINDER, Elementwise

Edges = defaultdict[Location, list[Location]]


def kind_of(type_: Type) -> str:
    """NumPy's letter for a number or an array, with "i" for all ints and "f" for complex too."""
    kind = type_.dtype.kind if isinstance(type_, Scalar | Array) else ""
    return {"u": "i", "c": "f"}.get(kind, kind)


def numbers_in(holders: Iterable[Holder], kinds: str = "bif") -> Iterator[Location]:
    return (at for at, leaf in leaves_in(holders) if kind_of(leaf) and kind_of(leaf) in kinds)


@dataclass(frozen=True)
class _WrittenInto:
    """In a search: whatever is written into the array that is here, by any later name."""

    location: Location


class Influence(FlowGraph):
    """The edges of a function, and of all that it runs."""

    def __init__(self, function: Graph) -> None:
        super().__init__(lambda leaf: isinstance(leaf, Scalar | Array))
        self.function = function
        self.nodes = {graph: list(graph.walk()) for graph in functions(function)}
        self.all_nodes = [node for nodes in self.nodes.values() for node in nodes]
        self.operands: Edges = defaultdict(list)
        """What each is computed from in a way that has a slope."""
        self.steps: Edges = defaultdict(list)
        """What each is computed from in a way that has none, as by a comparison or a shift."""
        self.stored: Edges = defaultdict(list)
        """What is written into each array."""
        self._pushed: defaultdict[Channel, list[Apply]] = defaultdict(list)
        for node in (node for node in self.all_nodes if node.op is PUSH):
            self._pushed[node.attr].append(node)
        for graph, nodes in self.nodes.items():
            for node in nodes:
                self._add(node, graph)

    def value(self) -> list[Location]:
        """Of a result `(value, aux)`, the floats of the value, or the value if it is an int."""
        found: list[Location] = []
        for path, leaf in all_leaves(self.function.result_type).items():
            is_number = isinstance(leaf, Scalar) and len(path) == 3
            if path[1] == 0 and (is_number or kind_of(leaf) == "f"):
                found.append((self.function, path))
            elif path[1] == 0:
                found += numbers_in(slots_within([leaf]), "f")
        return found

    def slope_sources(
        self, targets: Iterable[Location], ends: Container[Holder] = ()
    ) -> set[Location]:
        """All that the targets have a slope by. The search does not go on from `ends`."""
        return self._search(targets, lambda at: at[0] not in ends, (self.operands,))

    def sources_of_kind(self, targets: Iterable[Location], kind: str) -> set[Location]:
        """The ints, or the bools, from which the targets are computed through no other kind."""
        return self._search(
            targets, lambda at: kind_of(leaf_at(at)) == kind, (self.operands, self.steps)
        )

    def float_sources(
        self, targets: Iterable[Location], ends: Container[Location] = ()
    ) -> set[Location]:
        """The floats from which the targets are computed, with a slope or without."""
        by = self.operands, self.steps
        return self._search(targets, lambda at: kind_of(leaf_at(at)) == "f" and at not in ends, by)

    def _search(
        self, start: Iterable[Location], admits: Callable[[Location], bool], by: Iterable[Edges]
    ) -> set[Location]:
        def before(vertex: Hashable) -> Iterator[Hashable]:
            if isinstance(vertex, _WrittenInto):
                yield from self.stored.get(vertex.location, ())
                yield from map(_WrittenInto, self.onward.get(vertex.location, ()))
            elif admits(at := cast(Location, vertex)):
                for edges in (self.back, *by):
                    yield from edges.get(at, ())
                if isinstance(leaf_at(at), Array):
                    yield _WrittenInto(at)

        found = reachable(list[Hashable](start), before)
        return {cast(Location, vertex) for vertex in found if not isinstance(vertex, _WrittenInto)}

    def _add(self, node: Apply, function: Graph) -> None:
        op, args = node.op, node.args
        if self.follow(node, function):
            return
        if isinstance(op, Elementwise):
            for arg in args:
                edges = self.operands if _has_slope(node, arg) else self.steps
                edges[whole(node)].append(whole(arg))
        elif op in (KERNEL, UPDATE):
            self._add_kernel(node)
        elif op is TAKE:
            for push in self._pushed[node.attr]:
                self.move(map(Move, push.args[1:], node.results))
        elif args and named_graph(args[0]):
            self._add_caller(node)
        elif not node.regions:
            read = [a for a in node.operands(Role.READ) if a not in node.operands(Role.INDEX)]
            read += [a for a in node.operands(Role.VALUE) if isinstance(a.type, Scalar)]
            given = list(numbers_in(read if op.roles else args))
            for target in written_arrays(node):
                self.stored[whole(target)] += given
            for location in numbers_in([node, *node.results], "bif" if op.roles else "f"):
                self.operands[location] += given

    def _add_kernel(self, node: Apply) -> None:
        for value, parameter in readings(node):
            self.operands[whole(parameter)].append(whole(value))
        for sink, value, output in productions(node):
            edges = self.stored if isinstance(sink, Into) else self.operands
            edges[whole(output)].append(whole(value))

    def _add_caller(self, node: Apply) -> None:
        """A derivative, a checkpoint, a replay, or a function with rules."""
        graphs = list(filter(None, map(named_graph, node.args)))
        args, function, pair = node.args[len(graphs) :], graphs[0], node.type
        for graph in graphs:
            self.move(map(Move, args, graph.parameters))
        if isinstance(node.attr, Directions):
            for location in numbers_in([node], "f"):
                self.operands[location] += numbers_in([function], "f")
            return
        if node.op not in (GRADIENT, JVP, RECORD) or not isinstance(pair, Tuple):
            self.move([Move(function, node)])
        else:
            self.move([Move(function, node, put=(pair.key, 0))])
        if not isinstance(pair, Tuple):
            return
        if node.op is RECORD:
            kept = (pair.key, 1, pair.items[1].key)
            self.move(Move(arg, node, put=(*kept, index)) for index, arg in enumerate(args))
        elif node.op in (GRADIENT, JVP):
            given = [at for at in numbers_in([function]) if at[1][1] == 0]
            given += numbers_in(args[len(function.parameters) :], "f")
            made = [at for at in numbers_in([node], "f") if at[1][1] == 1]
            for location in [*made, *numbers_in(slots_within(pair.items[1:]), "f")]:
                self.operands[location] += given
        elif node.op in CUSTOM:
            for location in numbers_in([node], "f"):
                self.operands[location] += map(whole, node.attr.split(node)[2])


def _has_slope(node: Apply, operand: Node) -> bool:
    """An int's remainder, as in a generator of random numbers, stands for no float's."""
    assert isinstance(node.op, Elementwise)
    if kind_of(node.type) == "i" and (node.op is REMAINDER or kind_of(operand.type) == "f"):
        return False
    return node.op.partials is not None and kind_of(node.type) != "b"
