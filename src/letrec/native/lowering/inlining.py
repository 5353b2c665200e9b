"""Where counting, allocating and appending are not worth writing out in place.

Each such site is a few branches, and in array code they add up to a third of what LLVM does. A call
costs a nanosecond more, which counts for nothing beside a kernel, or in code that runs once.
"""

from letrec.ir.control import LOOP
from letrec.ir.nodes import Graph
from letrec.primitives.array import GATHER, MATMUL, MATMUL_ADD, SCATTER, ZEROS
from letrec.primitives.kernel import KERNEL, UPDATE

_ARRAY_WORK = frozenset({GATHER, KERNEL, MATMUL, MATMUL_ADD, SCATTER, UPDATE, ZEROS})


def compact_regions(function: Graph, runs_once: bool) -> set[Graph]:
    """The function's body and its regions, those that run once or no oftener than array work."""
    found = {function} if runs_once or _has_array_work(function) else set()
    for node in function.walk():
        inherits = node.op is not LOOP and node.graph in found
        found.update(region for region in node.regions if inherits or _has_array_work(region))
    return found


def _has_array_work(region: Graph) -> bool:
    return any(node.op in _ARRAY_WORK for node in region.body)
