"""Which nodes can run many times in one call, and how control leaves them."""

from collections.abc import Callable, Iterator

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.ir.components import reachable
from letrec.ir.control import EXIT, LOOP, REPEAT, RETURN
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import mentioned, named_graph, nodes_in, subtree


def repeated_nodes(entry: Graph) -> list[Apply]:
    """The nodes in a loop or a recursion, and in the functions that those call."""
    found: dict[Apply, None] = {}
    repeated: list[Graph] = []
    for group in call_groups(entry):
        if is_recursive(group):
            repeated += group
            continue
        for node in group[0].walk():
            owner = node.graph.owner if node.graph else None
            if owner and (owner.op is LOOP or owner in found):
                found[node] = None
                repeated += filter(None, map(named_graph, node.args))
    return [*found, *nodes_in(reachable(repeated, mentioned))]


def loops_around(value: Node) -> set[Apply]:
    loops, region = set(), value.graph
    while region and region.owner:
        if region.owner.op is LOOP:
            loops.add(region.owner)
        region = region.owner.graph
    return loops


def is_in_loop(node: Apply) -> bool:
    return bool(loops_around(node))


def doomed(graph: Graph, ends: Callable[[Apply], bool]) -> set[Apply]:
    """The nodes from which the only way on is by a terminator that `ends`, or to an exception."""
    found: set[Apply] = set()
    for last in graph.walk():
        if last.op.terminates and last not in found:
            node: Apply | None = last
            while node and all(map(ends, jumps_out(node))):
                found.update(subtree(node))
                node = node.prev
    return found


def jumps_out(node: Apply) -> Iterator[Apply]:
    """The jumps by which control can leave a node other than at its end."""
    inside = set(subtree(node))
    for step in subtree(node):
        if step.op is RETURN or (step.op in (EXIT, REPEAT) and step.attr not in inside):
            yield step
