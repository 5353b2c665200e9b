"""What a loop need not copy of what it reads: elements that stay, and those that are put back.

A recurrence that reads its whole history and stores one element would copy that history each trip.
So the reverse sweep takes its stores back.
"""

from letrec.analysis.buffers import base
from letrec.analysis.moves import whole
from letrec.analysis.repetition import is_in_loop, loops_around, repeated_nodes
from letrec.autodiff.activity import Activity
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.primitives.array import LOAD, MATMUL, STORE
from letrec.primitives.host import may_write_arrays
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.lanes import LOAD_LANES

_LOADS = LOAD, LOAD_LANES


def is_only_stored_into(activity: Activity, array: Node, use: Apply) -> bool:
    """Whether all that may change a local array from `use` on are stores of single elements."""
    return all(node.op is STORE for node in activity.buffers.writers_after(array, use))


def _is_worth_undoing(activity: Activity, array: Node, use: Apply) -> bool:
    """No store runs more often than a read of many elements, or as often as a read of one."""
    buffers, loops = activity.buffers, loops_around(use)
    if not (loops and buffers.is_local(array) and activity.has_shadow(array)):
        return False
    writers = buffers.writers_after(array, use)
    is_rarer = set.__lt__ if use.op in _LOADS else set.__le__
    are_rarer = all(is_rarer(loops_around(node), loops) for node in writers)
    return bool(writers) and are_rarer and is_only_stored_into(activity, array, use)


def undone_arrays(activity: Activity, function: Graph) -> set[Node]:
    """Those whose stores are taken back. Nobody else sees them."""
    uses = (node for node in function.walk() if node.op in (KERNEL, UPDATE, MATMUL, *_LOADS))
    return {
        base(array)
        for use in uses
        for array in use.operands(Role.READ)
        if _is_worth_undoing(activity, array, use)
    }


def stable_loads(activity: Activity) -> set[Apply]:
    """Those that the reverse sweep may make again, all through the reverse of their regions."""
    flow = activity.flow
    versions = {**dict(zip(flow.passive, flow.passive, strict=True)), **flow.copies}
    nodes = [(node, original) for original, own in versions.items() for node in own.walk()]
    loads = [node for node, _ in nodes if node.op in _LOADS]
    if not loads or any(may_write_arrays(node) for node, _ in nodes):
        return set()
    # To keep each trip's array, for a few of its elements, could take far more than they do.
    repeated = set(repeated_nodes(activity.original))
    transient = flow.destinations(
        whole(value)
        for node, original in nodes
        if original.body.first in repeated or is_in_loop(node)
        for value in (node, *node.results)
        if activity.buffers.base.get(value) is value
    )

    def is_stable(load: Apply) -> bool:
        array = load.args[0]
        is_kept = not activity.may_change(array, load) and whole(array) not in transient
        return is_kept or _is_worth_undoing(activity, array, load)

    return set(filter(is_stable, loads))
