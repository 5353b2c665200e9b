"""The graph on which aliasing, activity and influence are all solved."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from letrec.analysis.moves import Location, Move, moves, whole
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph
from letrec.ir.types import Type
from letrec.primitives.array import VIEWS


class FlowGraph:
    """Where the leaves of the types that it `follows` go, unchanged or as views."""

    def __init__(self, follows: Callable[[Type], bool]) -> None:
        self._follows = follows
        self.onward: defaultdict[Location, list[Location]] = defaultdict(list)
        self.back: defaultdict[Location, list[Location]] = defaultdict(list)

    def follow(self, node: Apply, function: Graph) -> bool:
        """Adds a node of a function if it only passes values on, and says whether it does."""
        if node.op in VIEWS:
            self.link(whole(node.args[0]), whole(node), node.type)
        elif (passed := moves(node, function)) is not None:
            self.move(passed)
        else:
            return False
        return True

    def move(self, passed: Iterable[Move]) -> None:
        for move in passed:
            for taken, put, leaf in move.paths():
                if self._follows(leaf):
                    self.link((move.source, taken), (move.receiver, put), leaf)

    def link(self, source: Location, receiver: Location, leaf: Type | None = None) -> None:
        self.onward[source].append(receiver)
        self.back[receiver].append(source)

    def sources(self, locations: Iterable[Location]) -> set[Location]:
        """These locations, and all from which a value can come to one of them."""
        return set(reachable(locations, lambda at: self.back.get(at, ())))

    def destinations(self, locations: Iterable[Location]) -> set[Location]:
        return set(reachable(locations, lambda at: self.onward.get(at, ())))
