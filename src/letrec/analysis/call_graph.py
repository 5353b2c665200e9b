"""Who calls whom. Any mention of a function counts as a call, since its value may be called."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from letrec.ir.components import reachable, strongly_connected
from letrec.ir.control import CALL
from letrec.ir.manager import Manager
from letrec.ir.module import Module
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import IRError
from letrec.ir.traversal import mentioned
from letrec.primitives.derivative import REQUESTS

if TYPE_CHECKING:
    from letrec.ir.drawing import Drawing


def call_groups(*entries: Graph) -> list[list[Graph]]:
    """`CallGraph.components` of what functions reach, for a pass that keeps no manager."""
    return strongly_connected(entries, mentioned)


def is_recursive(group: list[Graph]) -> bool:
    """Whether a strongly connected component of functions has a cycle."""
    return len(group) > 1 or group[0] in mentioned(group[0])


def closure_groups(manager: Manager) -> list[list[Graph]]:
    """All functions, with those together that reach one another and capture the same values.

    A cycle alone does not make a group: a closure may call the function that defines it.
    """
    groups: dict[tuple[Graph, frozenset[Node]], list[Graph]] = {}
    for graph in manager.graphs:
        leader = (manager.recursive_group(graph) or (graph,))[0]
        groups.setdefault((leader, frozenset(manager.captured(graph))), []).append(graph)
    return list(groups.values())


class CallGraph:
    """A view of a manager's functions, so it is never out of date.

    Made from a `Module`, it has a `manager` of its own whose roots are the module's functions.
    """

    def __init__(self, program: Module | Manager) -> None:
        self._module = program if isinstance(program, Module) else Module()
        self.manager = program if isinstance(program, Manager) else Manager(*program.values())

    @property
    def functions(self) -> list[Graph]:
        return self.manager.graphs

    def callees(self, function: Graph) -> dict[Graph, int]:
        """The functions that `function` mentions, and how often."""
        return self.manager.graphs_used(function)

    def callers(self, function: Graph) -> dict[Graph, int]:
        """The functions that mention `function`, and how often."""
        return self.manager.graphs_using(function)

    def reference_count(self, function: Graph) -> int:
        return self.manager.graph_use_count(function)

    def calls(self, function: Graph) -> list[Apply]:
        """The `call` nodes whose callee is `function`."""
        uses = self.manager.graph_users(function)
        return [user for user, index in uses if user.op is CALL and index == 0]

    def only_called(self, function: Graph) -> bool:
        """Whether all who can reach `function` are known calls, so its signature may change."""
        known = len(self.calls(function)) == self.reference_count(function)
        return known and not self.manager.is_root(function)

    def entries(self) -> list[Graph]:
        """The functions that nothing outside their own recursive group mentions."""
        found: list[Graph] = []
        for component in self.components():
            members = set(component)
            if all(members.issuperset(self.callers(member)) for member in component):
                found += component
        return sorted(found, key={f: n for n, f in enumerate(self.functions)}.__getitem__)

    def is_recursive(self, function: Graph) -> bool:
        return self.manager.recursive(function)

    def is_self_recursive(self, function: Graph) -> bool:
        return function in self.callees(function)

    def is_mutually_recursive(self, function: Graph) -> bool:
        return len(self.manager.recursive_group(function)) > 1

    def components(self) -> list[list[Graph]]:
        """All functions in strongly connected components, each after the ones that it calls."""
        return strongly_connected(self.functions, self.callees)

    def recursive_groups(self) -> list[list[Graph]]:
        """The components that have a cycle."""
        return [group for group in self.components() if self.is_recursive(group[0])]

    def topological_order(self) -> list[Graph]:
        """All functions, callers first, with the members of a recursive group side by side."""
        return [function for component in reversed(self.components()) for function in component]

    def reaches_derivative(self, function: Graph) -> bool:
        """Whether `function`, or one that it reaches, holds a request for a derivative.

        Nested derivatives are expanded inside out: first those of a function where this is false.
        """
        return not REQUESTS.isdisjoint(self.manager.primitives_total(function))

    def add_call(self, before: Apply, function: Graph, *args: Node) -> Apply:
        """Call `function` ahead of the node `before`."""
        with self.manager.building(before) as builder:
            return builder.call(function, *args)

    def remove_call(self, call: Apply, replacement: Node | None = None) -> None:
        """Remove a call and its effects. Users of its value, if any, get `replacement`."""
        if call.op is not CALL:
            raise IRError(f"{call!r} is not a call")
        with self.manager.transaction():
            if replacement:
                self.manager.replace(call, replacement)
            self.manager.remove(call)

    def remove_function(self, *functions: Graph) -> None:
        """Remove functions that no other mentions. A dead recursive group goes as a whole."""
        removed = set(functions)
        for function in functions:
            if function not in self.manager:
                raise IRError(f"{function.name} is not in the call graph")
        kept = [root for root in self.manager.roots if root not in removed]
        needed = set(reachable(kept, self.callees))
        for function in functions:
            if function in needed:
                callers = ", ".join(c.name for c in self.callers(function) if c in needed)
                raise IRError(f"cannot remove {function.name}: it is used by {callers}")
        self._keep(kept)

    def remove_unreachable(self, entries: Iterable[Graph]) -> list[Graph]:
        """Remove the functions that `entries` do not reach, and give them."""
        before, entries = self.functions, list(entries)
        needed = set(reachable(entries, self.callees))
        self._keep([*(root for root in self.manager.roots if root in needed), *entries])
        return [function for function in before if function not in needed]

    def _keep(self, roots: list[Graph]) -> None:
        self.manager.keep_roots(roots)
        for name, function in list(self._module.items()):
            if function not in self.manager:
                del self._module[name]

    def __str__(self) -> str:
        name = self._names().__getitem__
        lines = []
        for function in self.topological_order():
            callees = self.callees(function).items()
            called = ", ".join(name(f) + (f" x{n}" if n > 1 else "") for f, n in callees)
            mark = " (recursive)" if self.is_recursive(function) else ""
            lines.append(name(function) + mark + (called and f" -> {called}"))
        return "\n".join(lines)

    def draw(self) -> "Drawing":
        """One box for each function, with each recursive group in a coloured cluster."""
        from letrec.ir.drawing import Drawing, digraph, group_colour, quoted

        names = self._names()
        ids = {function: f"f{number}" for number, function in enumerate(names)}
        lines: list[str] = []
        groups = 0
        for component in reversed(self.components()):
            boxes = [f"{ids[function]} [label={quoted(names[function])}]" for function in component]
            if self.is_recursive(component[0]):
                style = f'label="recursive" style=filled fillcolor={group_colour(groups)}'
                boxes = [f"subgraph cluster_{groups} {{", style, *boxes, "}"]
                groups += 1
            lines += boxes
        for function in names:
            for callee, count in self.callees(function).items():
                label = f" [label={count}]" if count > 1 else ""
                lines.append(f"{ids[function]} -> {ids[callee]}{label}")
        return Drawing(digraph(lines), str(self))

    def _names(self) -> dict[Graph, str]:
        from letrec.ir.printer import Printer

        printer = Printer()
        return {function: printer.function_name(function) for function in self.functions}

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return self.draw()._repr_mimebundle_()
