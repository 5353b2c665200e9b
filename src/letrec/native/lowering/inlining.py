"""Where counting, allocating and appending are not worth writing out in place.

Each such site is a few branches, and in a model's code they add up to a third of what LLVM does. A
call costs under a nanosecond more, which is nothing beside a product or in code that runs once.
Beside a small kernel it would show.
"""

from letrec.ir.control import LOOP
from letrec.ir.nodes import Graph
from letrec.primitives.array import GATHER, MATMUL, MATMUL_ADD, SCATTER

_SLOW = frozenset({GATHER, MATMUL, MATMUL_ADD, SCATTER})


def compact_regions(function: Graph, runs_once: bool) -> set[Graph]:
    """Of a function's body and regions, those that run once or no more often than a slow node."""
    found = {function} if runs_once or _has_slow_node(function) else set()
    for node in function.walk():
        inherits = node.op is not LOOP and node.graph in found
        found.update(region for region in node.regions if inherits or _has_slow_node(region))
    return found


def _has_slow_node(region: Graph) -> bool:
    return any(node.op in _SLOW for node in region.body)
