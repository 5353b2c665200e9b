"""Arrays that a loop makes anew on each trip, and hands to the next one only to be read.

Their shadows would be zeros on the tape, one for each trip. Instead the reversed loop makes them,
and carries them back as it does the adjoints of floats.
"""

from letrec.analysis.buffers import base, escapes
from letrec.analysis.moves import whole
from letrec.autodiff.activity import Activity
from letrec.autodiff.single_exit import endings
from letrec.ir.control import REPEAT
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array


def carried_arrays(activity: Activity, loop: Apply) -> dict[Node, Node]:
    """Each such variable, with its next value: a new array, or another such variable.

    So to add up a shadow costs no more than to make its array did.
    """
    (body,) = loop.regions
    jumps = endings(body)
    again = next((jump for jump in jumps if jump.op is REPEAT), None)
    found: dict[Node, Node] = {
        variable: value
        for variable, value in zip(body.parameters, again.args if again else (), strict=False)
        if isinstance(variable.type, Array)
        and variable.type.rank > 0
        and activity.has_shadow(value)
        and not activity.may_be_null(variable)
        and not activity.is_changeable(whole(variable), variable.type)
    }
    if not (found and again):
        return {}
    others = (node for node in body.walk() if escapes(node) and node not in jumps)
    lost = {base(arg) for node in others for arg in node.args}
    lost |= {base(arg) for jump in jumps for arg in jump.args if base(arg) is not arg}

    def is_new(value: Node) -> bool:
        return activity.buffers.base.get(value) is value and value.graph is again.graph

    def starts_new(variable: Node) -> bool:
        for _ in found:
            variable = found.get(variable, variable)
        return is_new(variable)

    while True:
        pairs = zip(body.parameters, again.args, strict=True)
        lost |= {value for variable, value in pairs if variable not in found}
        kept = {
            variable: value
            for variable, value in found.items()
            if lost.isdisjoint((variable, value))
            and again.args.count(value) == 1
            and starts_new(variable)
        }
        if kept == found:
            return found
        found = kept
