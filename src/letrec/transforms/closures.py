"""Closure conversion: afterwards no function reads a value of another.

Closures that reach one another and capture the same values form a group with one environment. A
member names the others through its own environment, so no closure points at itself and counting
references frees them all. The pass looks at no primitive, and so runs before inference.
"""

from functools import cached_property

from letrec.analysis.call_graph import closure_groups
from letrec.dataclass import dataclass
from letrec.host.closures import Captured
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node, Parameter
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import mentioned, named_graph
from letrec.ir.types import ANY

ENVIRONMENT = Primitive("environment", lambda node: ANY)
"""`environment[group](*captured values)`."""
CAPTURED = Primitive("captured", lambda node: ANY)
"""`captured[index](environment)`."""
CLOSURE = Primitive("closure", lambda node: ANY)
"""`closure(function, environment)`. The function takes the environment as its first argument."""


@dataclass(eq=False, repr=False)
class Group:
    """Functions with one environment. `names` has the user's name for each value in it."""

    members: list[Graph]
    names: tuple[str | None, ...]

    @cached_property
    def environment_class(self) -> type[Captured]:
        return type("environment", (Captured,), {})

    def __repr__(self) -> str:
        return ", ".join(member.name for member in self.members)


def close(function: Graph) -> None:
    """Convert every closure that `function` reaches, in place."""
    if not any(mentioned(function)):
        return
    manager = Manager(function)
    manager.parent(function)  # refuses ill-nested IR
    conversion = _Conversion(manager)
    with manager.transaction(validate=False):
        for graph in manager.graphs if conversion.groups else ():
            conversion.convert(graph)


class _Conversion:
    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        self.groups: dict[Graph, Group] = {}
        self.slots: dict[Group, dict[Node, int]] = {}
        for members in closure_groups(manager):
            if values := manager.captured(members[0]):
                group = Group(members, tuple(value.name for value in values))
                self.slots[group] = {value: index for index, value in enumerate(values)}
                self.groups.update(dict.fromkeys(members, group))

    def convert(self, graph: Graph) -> None:
        manager, own = self.manager, self.groups.get(graph)
        nodes = list(graph.walk())
        slots = self.slots[own] if own else {}
        env = Parameter(graph, ANY, "env")
        if own:
            manager.set_parameters(graph, [env, *graph.parameters])
        reads: dict[Node, Apply] = {}

        def local(value: Node) -> Node:
            if value not in slots:
                return value
            if value not in reads:
                reads[value] = Apply(CAPTURED, [env], slots[value], ANY, graph.position)
                reads[value].name = value.name
                manager.insert(reads[value], graph, graph.body.first)
            return reads[value]

        for node in nodes:
            for index, arg in enumerate(node.args):
                target = named_graph(arg)
                if target and (group := self.groups.get(target)):
                    builder = manager.builder(node)
                    shared: Node = env
                    if group is not own:
                        values = map(local, self.slots[group])
                        shared = builder.emit(ENVIRONMENT, *values, attr=group)
                    manager.set_edge(node, index, builder.emit(CLOSURE, arg, shared))
                elif arg in slots:
                    manager.set_edge(node, index, local(arg))
