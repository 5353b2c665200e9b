"""Parallel loops: the trips of a counted loop, in pieces that threads may share.

`trips` describes a loop, and `memory` what its trips read and write. `slices` divides the body into
a part that needs no other trip and a *serial* rest, such as a running sum. If `costs` show a gain,
`outlining` moves the first into a function, which queues what the second needs to follow in order.
"""

from itertools import takewhile

from letrec.ir.control import BRIEF, LOOP, REMAINDER
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions, named_graph


def parallelize(entry: Graph, is_native: bool = False) -> dict[Apply, str]:
    """Gives what became of each loop that was worth a look. The interpreter has one thread."""
    nodes = (node for function in functions(entry) for node in function.walk()) if is_native else ()
    if not any(map(has_work, nodes)):
        return {}
    from letrec.parallel.selection import parallelize_loops

    return parallelize_loops(entry)


def called(node: Apply) -> list[Graph]:
    """The functions that a node may run. Those of a call with rules follow the first."""
    return list(takewhile(bool, map(named_graph, node.args)))  # type: ignore[arg-type]


def has_work(node: Apply) -> bool:
    """Whether it is a loop whose trips do more than a little arithmetic."""
    if node.op is not LOOP or node.attr in (BRIEF, REMAINDER):
        return False
    steps = node.regions[0].walk()
    return any(
        n.op is LOOP or called(n) or n.op.extent or getattr(n.op, "libm", None) for n in steps
    )
