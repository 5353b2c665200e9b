"""Which of the nodes that touch shadows have anything to do in the reverse sweep.

That sweep reads a shadow object only where it holds a float, so a write of other things need not
be undone. The exceptions are the shadows of the arguments, which are the gradient, and those that
are walked: what the pieces of a loop are given, and all shadows when there is a checkpoint.
"""

from letrec.analysis.moves import accessed_slot
from letrec.analysis.type_properties import heaps_within
from letrec.autodiff.activity import Activity
from letrec.ir.components import reachable
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Graph
from letrec.ir.primitive import Role
from letrec.primitives.heap import NEW_LIST, NEW_RECORD, field_of
from letrec.primitives.parallel import IN_PIECES
from letrec.primitives.replay import CHECKPOINT


def nodes_to_reverse(activity: Activity) -> set[Apply]:
    """Those that must be reversed even if none of their floats has an adjoint."""
    homes = {node: f for f in activity.flow.copies.values() for node in f.walk()}
    has_checkpoint = any(node.op is CHECKPOINT for node in homes)
    given = {*activity.varied.objects.values(), *activity.fixed.objects.values()}
    given.update(heaps_within(x.type for node in homes if node.op is IN_PIECES for x in node.args))

    def only_arranges(node: Apply) -> bool:
        if node.op in (NEW_RECORD, NEW_LIST):
            return not any(map(activity.floats, node.args))
        if has_checkpoint or not (node.op.has(Role.WRITTEN) and field_of(node)):
            return False
        slot = accessed_slot(node)
        return not activity.floats(slot) and slot.owner not in given

    touching = list(filter(activity.touches_shadows, homes))
    own = [node for node in touching if node.op is not CALL and not only_arranges(node)]
    calls: dict[Graph, list[Apply]] = {function: [] for function in homes.values()}
    for node in touching:
        if node.op is CALL:
            calls[activity.flow.callee(node)].append(node)
    # A function that is left out pushes nothing, so the tape stays in step.
    working = [*(homes[node] for node in own), *filter(activity.is_active, calls)]
    reached = reachable(working, lambda function: [homes[call] for call in calls[function]])
    return {*own, *(call for function in reached for call in calls[function])}
