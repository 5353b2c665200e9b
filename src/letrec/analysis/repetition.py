"""Which nodes can run many times in one call."""

from letrec.ir.components import reachable, strongly_connected
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import mentioned, named_graph


def repeated_nodes(entry: Graph) -> list[Apply]:
    """The nodes in a loop or a recursion, and in the functions that those call."""
    found: dict[Apply, None] = {}
    repeated: list[Graph] = []
    for group in strongly_connected([entry], mentioned):
        if len(group) > 1 or group[0] in mentioned(group[0]):
            repeated += group
            continue
        for node in group[0].walk():
            owner = node.graph.owner if node.graph else None
            if owner and (owner.op is LOOP or owner in found):
                found[node] = None
                repeated += filter(None, map(named_graph, node.args))
    return [*found, *(n for graph in reachable(repeated, mentioned) for n in graph.walk())]
