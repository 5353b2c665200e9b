"""Walks over IR that need no manager."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Constant, Graph, Node, Result
from letrec.ir.types import CODE


def named_graph(node: Node) -> Graph | None:
    """The function that a constant names, if it is such a constant."""
    if type(node) is Constant and isinstance(node.value, Graph):
        return node.value
    return None


def mentioned(function: Graph) -> Iterator[Graph]:
    """The functions that the operands of `function` name, once for each mention."""
    # Each pass asks this of the whole program, so it keeps out of arithmetic and of kernels.
    todo = [function.body.first]
    while todo:
        node = todo.pop()
        while node is not None:
            if not (op := node.op).is_arithmetic:
                for arg in node.args:
                    if type(arg) is Constant and arg.type is CODE and isinstance(arg.value, Graph):
                        yield arg.value
                if node.regions and not op.extent:
                    todo.append(node.next)
                    todo += [region.body.first for region in reversed(node.regions)]
                    break
            node = node.next


def functions(*roots: Graph) -> list[Graph]:
    """The roots and every function that they reach."""
    return reachable(roots, mentioned)


def nodes_in(graphs: Iterable[Graph]) -> Iterator[Apply]:
    """Every node of these graphs and of their regions."""
    return chain.from_iterable(map(Graph.walk, graphs))


def substitute(graphs: Iterable[Graph], replaced: Mapping[Node, Node]) -> None:
    """Use new values in place of old ones, in graphs that no manager holds.

    A new value may itself be replaced. One without a name takes that of the old.
    """

    def latest(value: Node) -> Node:
        while new := replaced.get(value):
            new.name, value = new.name or value.name, new
        return value

    for node in nodes_in(graphs):
        node.args = list(map(latest, node.args))


def subtree(node: Apply) -> Iterator[Apply]:
    """A node and every node of its regions, in source order."""
    return chain((node,), nodes_in(node.regions)) if node.regions else iter((node,))


def walk_scopes(function: Graph, visit: Callable[[Graph], Iterator[Graph]]) -> None:
    """Visits a function, and each region when a visit yields it, without recursion."""
    scopes = [visit(function)]
    while scopes:
        if region := next(scopes[-1], None):
            scopes.append(visit(region))
        else:
            scopes.pop()


def definitions(function: Graph) -> Iterator[Node]:
    """Every value that a function defines, in its regions too."""
    yield from function.parameters
    for node in function.walk():
        yield node
        yield from node.results
        for region in node.regions:
            yield from region.parameters


def producer(value: Node) -> Apply | None:
    """The node whose running gives `value`: itself, or the source of a result."""
    if type(value) is Apply:
        return value
    return value.source if type(value) is Result else None


def ancestor_in(graph: Graph | None, node: Apply) -> Apply | None:
    """The node of `graph` that is `node` or holds it in a region, at any depth."""
    found: Apply | None = node
    while found and found.graph is not graph:
        found = found.graph.owner if found.graph else None
    return found


def visible(value: Node, user: Apply) -> bool:
    """Whether `value` is a constant, or is defined in the function of `user` and in scope there."""
    if value.graph is None:
        return isinstance(value, Constant)
    place, source = ancestor_in(value.graph, user), producer(value)
    return place is not None and (source is None or source.order < place.order)
