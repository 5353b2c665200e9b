"""Walks over IR that need no manager."""

from collections.abc import Iterator

from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Constant, Graph, Node


def named_graph(node: Node) -> Graph | None:
    """The function that a constant names, if it is such a constant."""
    if type(node) is Constant and isinstance(node.value, Graph):
        return node.value
    return None


def mentioned(function: Graph) -> Iterator[Graph]:
    """The functions that the operands of `function` name, once for each mention."""
    for node in function.walk():
        for arg in node.args:
            if graph := named_graph(arg):
                yield graph


def functions(*roots: Graph) -> list[Graph]:
    """The roots and every function that they reach."""
    return reachable(roots, mentioned)


def subtree(node: Apply) -> Iterator[Apply]:
    """A node and every node of its regions, in source order."""
    yield node
    for region in node.regions:
        yield from region.walk()


def definitions(function: Graph) -> Iterator[Node]:
    """Every value that a function defines, in its regions too."""
    yield from function.parameters
    for node in function.walk():
        yield node
        yield from node.results
        for region in node.regions:
            yield from region.parameters
