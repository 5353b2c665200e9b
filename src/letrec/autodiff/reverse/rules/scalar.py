"""Scalar arithmetic, by the formulas that its primitives carry."""

from collections.abc import Callable, Iterator
from operator import attrgetter

from letrec.analysis.moves import whole
from letrec.analysis.repetition import is_in_loop
from letrec.autodiff.partials import ARITHMETIC, Partials
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Vector
from letrec.primitives.scalar import AS_VECTOR, COS, COSH, SIN, SINH, Elementwise

_TWINS: dict[Primitive, Elementwise] = {SIN: COS, COS: SIN, SINH: COSH, COSH: SINH}
_NEARBY = 200
"""Nodes. The search stops there, so that it does not grow with the length of the function."""


def pull_back(
    sweep: Sweep, builder: Builder, node: Apply, cotangent: Node, primal: Callable[[Node], Node]
) -> Iterator[tuple[Node, Node]]:
    """Each active operand of a scalar operation, with its share of the cotangent."""
    partials = Partials(builder, node, primal)
    if builder is sweep.reverse and (twin := _twin(sweep, node)):
        partials.known[_TWINS[node.op]] = twin
    for index, operand in enumerate(node.args):
        is_active = sweep.activity.is_active_at(whole(operand))
        if is_active and (share := partials.share(index, cotangent, operand.type)):
            yield operand, share


def _twin(sweep: Sweep, node: Apply) -> Node | None:
    """The cosine beside a sine, say, in the forward sweep. It is saved in place of the angle.

    In a loop or a call, scalar code gets one if the program has none. Its latency then overlaps
    the sine's, and a slope need not have the bits of `math`.
    """
    if not (kind := _TWINS.get(node.op)):
        return None
    assert node.graph
    for following in attrgetter("next"), attrgetter("prev"):
        other = node
        for _ in range(_NEARBY):
            other = following(other) or other
            if other.op is kind and other.args == node.args:
                return other
    is_taped = sweep.derivative.forward is not sweep.activity.function or is_in_loop(node)
    if isinstance(node.type, Vector) or not is_taped:
        return None
    return Builder.ahead_of(node).emit(kind, *node.args, attr=AS_VECTOR)


def _reverse(sweep: Sweep, node: Apply) -> None:
    cotangent = sweep.take_float(node)
    assert cotangent
    for operand, share in pull_back(sweep, sweep.reverse, node, cotangent, sweep.restore):
        sweep.add_at(whole(operand), share)


RULES: dict[Primitive, ReverseRule] = dict.fromkeys(ARITHMETIC, ReverseRule(reverse=_reverse))
