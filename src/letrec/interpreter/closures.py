"""Functions as values.

Functions that reach one another and capture the same values form a group with one environment.
A member is (group, index) and finds the others through the group, so no closure points at itself
and counting references frees them all. This is Relay's `RecClosure`, extended to mutual recursion.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from letrec.analysis.call_graph import closure_groups
from letrec.dataclass import dataclass
from letrec.interpreter.values import outward
from letrec.ir.control import CALL
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import named_graph


@dataclass(frozen=True, eq=False, repr=False)
class ClosureGroup:
    """Functions, and the values that they captured together."""

    functions: tuple[Graph, ...]
    captured: Mapping[Node, Any]

    def __repr__(self) -> str:
        return f"<group {', '.join(function.name for function in self.functions)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Closure:
    """A function with the values that it captured."""

    group: ClosureGroup
    index: int

    @property
    def function(self) -> Graph:
        return self.group.functions[self.index]

    @property
    def environment(self) -> dict[str, Any]:
        """The captured values by name. Those with no name of their own go by `name#position`."""
        named: dict[str, Any] = {}
        for position, (node, value) in enumerate(self.group.captured.items()):
            unique = node.name and node.name not in named
            name = node.name if node.name and unique else f"{node.name or ''}#{position}"
            named[name] = outward(value)
        return named

    def __repr__(self) -> str:
        # Names only: an environment can hold a chain of closures of any length.
        return f"<closure {self.function.name} of ({', '.join(self.environment)})>"


class RecursiveClosure(Closure):
    """The member at `index` of a `group` of functions that call themselves or each other."""

    def __repr__(self) -> str:
        place = f"{self.index} in {self.group!r}"
        return (
            f"<recursive closure {self.function.name} of ({', '.join(self.environment)}), {place}>"
        )


@dataclass(frozen=True)
class _Recipe:
    """How to make the closure of one function."""

    members: tuple[Graph, ...]
    index: int
    captured: tuple[Node, ...]
    cls: type[Closure]

    def make(self, frame: dict[Any, Any]) -> Closure:
        group = frame.get(self.members)
        # A loop may have given the captured nodes new values since the group was made.
        if not group or any(frame[node] is not value for node, value in group.captured.items()):
            values = MappingProxyType({node: frame[node] for node in self.captured})
            group = frame[self.members] = ClosureGroup(self.members, values)
        return self.cls(group, self.index)


class Captures:
    """Where the functions that `roots` reach make closures, and of what.

    A frame keeps each group that it runs in or has made, under the tuple of its functions.
    """

    def __init__(self, *roots: Graph) -> None:
        manager = Manager(*roots)
        self.functions = frozenset(manager.graphs)
        recipes = _recipes(manager)
        self.operands: dict[Apply, list[tuple[int, _Recipe]]] = {}
        for function in manager.graphs:
            for node in function.walk():
                for index, arg in enumerate(node.args):
                    if graph := named_graph(arg):
                        is_called = node.op is CALL and index == 0
                        if recipes[graph].captured or not is_called:
                            self.operands.setdefault(node, []).append((index, recipes[graph]))


def _recipes(manager: Manager) -> dict[Graph, _Recipe]:
    for graph in manager.graphs:
        manager.parent(graph)  # refuses ill-nested IR
    recipes: dict[Graph, _Recipe] = {}
    for members in map(tuple, closure_groups(manager)):
        captured = tuple(manager.captured(members[0]))
        cls = RecursiveClosure if manager.recursive(members[0]) else Closure
        recipes |= {f: _Recipe(members, index, captured, cls) for index, f in enumerate(members)}
    return recipes
