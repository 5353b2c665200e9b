"""Arrays whose stores the reverse sweep takes back, so that a loop need not copy what it reads.

A recurrence that reads its whole history and stores one element would copy that history each trip.
"""

from letrec.analysis.buffers import base
from letrec.autodiff.activity import Activity
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.primitives.array import MATMUL, STORE
from letrec.primitives.kernel import KERNEL, UPDATE


def _loops_around(node: Apply) -> set[Apply]:
    loops, region = set(), node.graph
    while region and region.owner:
        loops |= {region.owner} if region.owner.op is LOOP else set()
        region = region.owner.graph
    return loops


def is_only_stored_into(activity: Activity, array: Node, use: Apply) -> bool:
    """Whether all that may change a local array from `use` on are stores of single elements."""
    return all(node.op is STORE for node in activity.buffers.writers_after(array, use))


def undone_arrays(activity: Activity, function: Graph) -> set[Node]:
    """Nobody else sees them, and no store into them runs more often than the read does."""
    found, buffers = set(), activity.buffers
    for use in (node for node in function.walk() if node.op in (KERNEL, UPDATE, MATMUL)):
        for array in filter(buffers.is_local, use.operands(Role.READ)):
            if activity.has_shadow(array) and buffers.is_written_after(array, use):
                loops, writers = _loops_around(use), buffers.writers_after(array, use)
                are_rarer = all(_loops_around(node) <= loops for node in writers)
                if loops and are_rarer and is_only_stored_into(activity, array, use):
                    found.add(base(array))
    return found
