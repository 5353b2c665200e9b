"""Running calls on constants at compile time, in the reference interpreter."""

from typing import TYPE_CHECKING

from letrec.ir import control
from letrec.ir.builder import constant
from letrec.ir.nodes import NULL, Apply, Constant, Node
from letrec.ir.primitive import Primitive
from letrec.ir.rewrite import rule
from letrec.ir.types import Scalar, Static
from letrec.primitives import aggregate, array, failure, heap, integers, kernel, scalar
from letrec.transforms.rewriter import Simplifier

if TYPE_CHECKING:
    from letrec.interpreter import Step

STEPS = 2_000
MEMORY = 1 << 16

_SELF_CONTAINED = frozenset(
    op
    for family in (control, aggregate, array, failure, heap, integers, kernel, scalar)
    for op in vars(family).values()
    if isinstance(op, Primitive) and op is not heap.ADDRESS
)
"""What touches nothing but its operands. A call on constants can write only what it made."""


def _is_plain(value: Node) -> bool:
    plain = isinstance(value.type, Scalar | Static)
    return plain and isinstance(value, Constant) and value.value is not NULL


@rule(control.CALL)
def fold_calls(node: Apply, simplifier: Simplifier) -> Node | None:
    """A call on constants that gives a number within the budget is that number.

    One that raises is left to raise at run time, in its turn.
    """
    function, manager = control.callee(node), simplifier.manager
    if not (function and isinstance(node.type, Scalar) and all(map(_is_plain, node.args[1:]))):
        return None
    if not manager.primitives_total(function) <= _SELF_CONTAINED:
        return None
    from letrec.interpreter import evaluate

    try:
        return constant(evaluate(node, steps=STEPS, memory=MEMORY, hook=_stop_at_raise), node.type)
    except Exception:  # out of budget, or a failed check of any class
        return None


@rule(integers.WIDE)
def fold_wide(node: Apply, simplifier: Simplifier) -> Node | None:
    values = [arg.value for arg in node.args if isinstance(arg, Constant)]
    if len(values) < len(node.args) or not node.op.meaning:
        return None
    number, fits = node.op.meaning(node, *values)
    return simplifier.manager.builder(node).apply(aggregate.MAKE_TUPLE, int(number), bool(fits))


def _stop_at_raise(step: "Step") -> None:
    """Making a user's exception runs its constructor, which is an effect."""
    if step.node.op is control.RAISE:
        raise RuntimeError("the call raises")
