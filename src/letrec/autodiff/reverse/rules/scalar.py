"""Scalar arithmetic, by the formulas that its primitives carry."""

from collections.abc import Callable, Iterator

from letrec.autodiff.flow import whole
from letrec.autodiff.partials import Partials
from letrec.autodiff.reverse.sweep import Rule, Sweep
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.primitives.scalar import ABSORBING_MULTIPLY, ELEMENTWISE, GUARDED_MULTIPLY

_BESIDE_A_GUARD = {(GUARDED_MULTIPLY, 1), (ABSORBING_MULTIPLY, 0), (ABSORBING_MULTIPLY, 1)}
"""Operands that do not count where the other one is zero, even if the cotangent is NaN."""


def pull_back(
    sweep: Sweep, builder: Builder, node: Apply, cotangent: Node, primal: Callable[[Node], Node]
) -> Iterator[tuple[Node, Node]]:
    """Each active operand of a scalar operation, with its share of the cotangent."""
    partials = Partials(builder, node, GUARDED_MULTIPLY, primal)
    for index, operand in enumerate(node.args):
        keeps_guard = (node.op, index) in _BESIDE_A_GUARD
        partials.product = ABSORBING_MULTIPLY if keeps_guard else GUARDED_MULTIPLY
        is_active = sweep.activity.is_active_at(whole(operand))
        if is_active and (share := partials.times(index, cotangent, operand.type)):
            yield operand, share


def _reverse(sweep: Sweep, node: Apply) -> None:
    cotangent = sweep.take_float(node)
    assert cotangent
    for operand, share in pull_back(sweep, sweep.reverse, node, cotangent, sweep.restore):
        sweep.add_at(whole(operand), share)


RULES: dict[Primitive, Rule] = dict.fromkeys(ELEMENTWISE.values(), Rule(reverse=_reverse))
