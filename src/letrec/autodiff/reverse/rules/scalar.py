"""Scalar arithmetic, by the formulas that its primitives carry."""

from collections.abc import Callable, Iterator

from letrec.analysis.moves import whole
from letrec.autodiff.partials import ARITHMETIC, Partials
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive


def pull_back(
    sweep: Sweep, builder: Builder, node: Apply, cotangent: Node, primal: Callable[[Node], Node]
) -> Iterator[tuple[Node, Node]]:
    """Each active operand of a scalar operation, with its share of the cotangent."""
    partials = Partials(builder, node, primal)
    for index, operand in enumerate(node.args):
        is_active = sweep.activity.is_active_at(whole(operand))
        if is_active and (share := partials.share(index, cotangent, operand.type)):
            yield operand, share


def _reverse(sweep: Sweep, node: Apply) -> None:
    cotangent = sweep.take_float(node)
    assert cotangent
    for operand, share in pull_back(sweep, sweep.reverse, node, cotangent, sweep.restore):
        sweep.add_at(whole(operand), share)


RULES: dict[Primitive, ReverseRule] = dict.fromkeys(ARITHMETIC, ReverseRule(reverse=_reverse))
