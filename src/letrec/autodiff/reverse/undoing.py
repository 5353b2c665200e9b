"""Arrays whose stores the reverse sweep takes back, so that a loop need not copy what it reads.

A recurrence that reads its whole history and stores one element would copy that history each trip.
"""

from letrec.analysis.buffers import base
from letrec.autodiff.activity import Activity
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.primitives.array import LOAD, MATMUL, STORE
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.lanes import LOAD_LANES

LOADS = LOAD, LOAD_LANES


def _loops_around(node: Apply) -> set[Apply]:
    loops, region = set(), node.graph
    while region and region.owner:
        loops |= {region.owner} if region.owner.op is LOOP else set()
        region = region.owner.graph
    return loops


def is_only_stored_into(activity: Activity, array: Node, use: Apply) -> bool:
    """Whether all that may change a local array from `use` on are stores of single elements."""
    return all(node.op is STORE for node in activity.buffers.writers_after(array, use))


def _is_worth_undoing(activity: Activity, array: Node, use: Apply) -> bool:
    """No store runs more often than a read of many elements, or as often as a read of one."""
    buffers = activity.buffers
    if not (buffers.is_local(array) and activity.has_shadow(array)):
        return False
    loops, writers = _loops_around(use), buffers.writers_after(array, use)
    is_rarer = set.__lt__ if use.op in LOADS else set.__le__
    are_rarer = all(is_rarer(_loops_around(node), loops) for node in writers)
    return bool(loops and writers) and are_rarer and is_only_stored_into(activity, array, use)


def can_load_again(activity: Activity, undone: set[Node], load: Apply) -> bool:
    """Whether the element is what it was, all through the reverse of the load's region."""
    array = load.args[0]
    if base(array) in undone and _is_worth_undoing(activity, array, load):
        return True
    return not activity.may_change(array, load)


def undone_arrays(activity: Activity, function: Graph) -> set[Node]:
    """Nobody else sees them."""
    uses = (node for node in function.walk() if node.op in (KERNEL, UPDATE, MATMUL, *LOADS))
    return {
        base(array)
        for use in uses
        for array in use.operands(Role.READ)
        if _is_worth_undoing(activity, array, use)
    }
