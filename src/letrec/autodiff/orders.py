"""Which functions are differentiated once, in reverse mode, and transformed in no other way."""

from collections.abc import Iterator

from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Graph
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import functions, named_graph, nodes_in
from letrec.primitives.derivative import GRADIENT
from letrec.primitives.parallel import IN_PIECES


def first_order(entry: Graph, *calls: Primitive) -> tuple[list[Graph], set[Graph]]:
    """The functions whose gradients are asked for, and those under them that qualify.

    It looks through these `calls` too.
    """
    nodes = nodes_in(functions(entry))
    callers = [
        node for node in nodes if node.op not in (CALL, IN_PIECES, *calls) and any(_graphs(node))
    ]
    roots = [graph for node in callers if node.op is GRADIENT for graph in _graphs(node)]
    under = set(nodes_in(reached := functions(*roots)))
    others = (node for node in callers if node.op is not GRADIENT or node in under)
    return roots, set(reached).difference(functions(*(g for n in others for g in _graphs(n))))


def _graphs(node: Apply) -> Iterator[Graph]:
    return filter(None, map(named_graph, node.args))
