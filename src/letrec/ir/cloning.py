"""Copying and inlining.

A closure reads the values of the function around it, so a copy of that function needs copies of
its closures: its whole scope. Functions outside the scope are shared.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from letrec.ir.control import BLOCK, CALL, EXIT, RETURN, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect, IRError, Primitive
from letrec.ir.traversal import named_graph
from letrec.ir.types import EXCEPTION, NONE


def outlined(name: str, loop: Apply) -> Graph:
    """A function for the trips of a loop, which tracebacks do not show."""
    return Graph(name, loop.position and replace(loop.position, is_outlined=True))


class Cloner:
    """Copies bodies. `values` and `graphs` map originals to copies, and may be seeded."""

    def __init__(self, functions: Iterable[Graph] = ()) -> None:
        self.values: dict[Node, Node] = {}
        self.graphs: dict[Graph, Graph] = {}
        for function in functions:
            self.graphs[function] = Graph(function.name, function.position)
            self.graphs[function].result_type = function.result_type

    def copy(self, pairs: Iterable[tuple[Graph, Graph]]) -> None:
        """Give each target the parameters and nodes of its source, after any that it has."""
        self._copy([(source.parameters, source.body, target) for source, target in pairs])

    def copy_nodes(self, nodes: Iterable[Apply], target: Graph) -> list[Apply]:
        """Add copies of these nodes to the end of a graph. Gives them, and all that they hold."""
        return self._copy([((), nodes, target)])

    def _copy(self, todo: list[tuple[Iterable[Node], Iterable[Apply], Graph]]) -> list[Apply]:
        values, copies = self.values, []
        for parameters, nodes, target in todo:
            for parameter in parameters:
                if parameter not in values:
                    values[parameter] = target.add_parameter(parameter.type, parameter.name)
            for node in nodes:
                values[node] = copy = Apply(node.op, node.args, node.attr, node.type, node.position)
                copy.name = node.name
                for result in node.results:
                    values[result] = copy.add_result(result.type, result.name)
                for region in node.regions:
                    todo.append((region.parameters, region.body, copy.add_region(region.name)))
                target.body.insert(copy)
                copies.append(copy)
        # Operands come last: a closure may be copied before a value that it captures.
        for copy in copies:
            copy.args = [values.get(arg) or self._outer(arg) for arg in copy.args]
            if isinstance(copy.attr, Apply):
                copy.attr = values.get(copy.attr, copy.attr)
        return copies

    def _outer(self, value: Node) -> Node:
        graph = named_graph(value) if self.graphs else None
        return Constant(self.graphs[graph], value.type) if graph in self.graphs else value


def copy_function(function: Graph) -> Graph:
    """A copy of a function without closures. It calls what the original calls, the original too."""
    copy = Graph(function.name, function.position)
    copy.result_type = function.result_type
    Cloner().copy([(function, copy)])
    return copy


def clone(manager: Manager, function: Graph) -> Graph:
    """A copy of a function and of its scope. Where the original calls itself, so does the copy.

    The copy is managed once something mentions it.
    """
    cloner = Cloner(manager.scope(function))
    cloner.copy(cloner.graphs.items())
    return cloner.graphs[function]


@cache
def _raises(op: Primitive) -> bool:
    return Effect.RAISE in op.effect


def inline(manager: Manager, call: Apply) -> Apply:
    """Replace a call by a `block` that holds a copy of the callee, and give that block.

    The block binds the arguments to the parameters, and each `return` becomes an exit from it.
    A recursive callee is unrolled once.
    """
    function = callee(call) if call.op is CALL else None
    if function is None or call not in manager or not call.graph:
        raise IRError(f"{call!r} is not a managed call of a known function")
    block = Apply(BLOCK, call.args[1:], type=NONE, position=call.position)
    body, result = block.add_region(), block.add_result(call.type, call.name)
    cloner = Cloner(graph for graph in manager.scope(function) if graph is not function)
    cloner.copy([(function, body), *cloner.graphs.items()])
    called_at = call.position and call.position.as_call_of(function.position)
    for node in body.walk():
        if node.op is RETURN:
            node.op, node.attr = EXIT, block
        elif node.position and (_raises(node.op) or node.type is EXCEPTION):
            node.position = node.position.called_from(called_at)
    with manager.transaction():
        manager.insert(block, call.graph, call)
        manager.redirect(call, result)
        manager.remove(call)
    return block
