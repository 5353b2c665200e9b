"""Forward mode: each active value travels with a tangent, and nothing is kept for later."""

from collections.abc import Sequence

from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments.entry import Arguments
from letrec.autodiff.forward import custom, kernel, rules
from letrec.autodiff.forward.duals import Duals
from letrec.autodiff.idioms import dense_copy
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import copy_function
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import NEVER, Array
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import Probe
from letrec.primitives.idioms import items
from letrec.primitives.scalar import CAST

RULES = rules.RULES | kernel.RULES | custom.RULES


def write_jvp(
    builder: Builder, function: Graph, indices: Sequence[int], args: Sequence[Node]
) -> None:
    if found := _push_forward(builder, function, indices, args):
        result, tangent = found
        pairs = zip(*(items(builder, items(builder, v)[0]) for v in (tangent, result)), strict=True)
        dense = [dense_copy(builder, t, x) if isinstance(t.type, Array) else t for t, x in pairs]
        builder.ret(builder.emit(MAKE_TUPLE, result, builder.emit(MAKE_TUPLE, *dense)))


def write_slope(
    builder: Builder, function: Graph, indices: Sequence[int], args: Sequence[Node]
) -> None:
    """The body of a `gradient` by one float."""
    one = constant(1, args[indices[0]].type)
    if found := _push_forward(builder, function, indices, [*args, one]):
        result, tangent = found
        slope = builder.emit(CAST, items(builder, tangent)[0], type=one.type)
        builder.ret(builder.emit(MAKE_TUPLE, result, builder.emit(MAKE_TUPLE, slope)))


def _push_forward(
    builder: Builder, function: Graph, indices: Sequence[int], args: Sequence[Node]
) -> Sequence[Node]:
    """The result and its tangent, unless the function never returns."""
    count = len(function.parameters)
    activity = Activity(function, indices, copy_function)
    if isinstance(indices, Probe):
        activity.admit_null_tangents()
        primals, given = args[:count], dict(zip(indices, args[count:], strict=True))
        tangents = [given.get(index) or null(x.type) for index, x in enumerate(primals)]
    else:
        activity.require_derivatives()
        arguments = Arguments(builder, activity, indices, args[:count])
        primals, tangents = arguments.primals(), arguments.shadows(args[count:])
    if function.result_type is NEVER:
        builder.call(function, *primals)
        builder.emit(UNREACHABLE)
        return ()

    found = Duals(activity, RULES).call(builder, primals, tangents)
    if not isinstance(indices, Probe):
        arguments.finish()
    return found
