"""Scalar arithmetic, by the formulas that its primitives carry. Kernel bodies use them too."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from letrec.autodiff.flow import whole
from letrec.autodiff.sweep import Rule, Sweep
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Scalar
from letrec.primitives.scalar import (
    CAST,
    ELEMENTWISE,
    GUARDED_MULTIPLY,
    MULTIPLY,
    NEGATIVE,
    POWER,
    SELECT,
    Elementwise,
    Formula,
    Term,
)


def _is_constant(node: Node, value: float) -> bool:
    return isinstance(node, Constant) and bool(node.value == value)


def _is_ordinary(node: Node) -> bool:
    """Whether this is a constant by which an ordinary product is a guarded one."""
    return isinstance(node, Constant) and math.isfinite(node.value) and bool(node.value)


class _Partials:
    """Writes the partial derivatives of one node. `primal` restores the values they read."""

    def __init__(self, builder: Builder, node: Apply, primal: Callable[[Node], Node]) -> None:
        self.builder = builder
        self.node = node
        self.primal = primal
        self.written: dict[Formula, Node] = {}

    def value(self, formula: Formula) -> Node:
        if not isinstance(formula, Term):
            return constant(formula, self.node.type)
        if formula.op is None:
            return self.primal([*self.node.args, self.node][formula.args[0]])
        if formula not in self.written:
            self.written[formula] = self.apply(formula.op, *map(self.value, formula.args))
        return self.written[formula]

    def apply(self, op: Elementwise, *args: Node) -> Node:
        known = [arg.value for arg in args if isinstance(arg, Constant)]
        if len(known) == len(args) and op.meaning:
            with np.errstate(all="ignore"):
                value = op.meaning(self.node, *known)
            return constant(value, Scalar(value.dtype))
        if op is GUARDED_MULTIPLY and any(map(_is_ordinary, args)):
            op = MULTIPLY
        if op in (MULTIPLY, POWER) and _is_constant(args[1], 1):
            return args[0]
        if op is MULTIPLY and _is_constant(args[0], 1):
            return args[1]
        if op is MULTIPLY and _is_constant(args[1], -1):
            return self.apply(NEGATIVE, args[0])
        return self.builder.emit(op, *args)

    def scale(self, cotangent: Node, partial: Formula) -> Node | None:
        """`cotangent * partial`, or None for zero."""
        if isinstance(partial, Term) and partial.op is SELECT:
            # A choice routes the cotangent, so that an infinite one stays out of the other side.
            test, *choices = partial.args
            scaled = [self.scale(cotangent, choice) or null(cotangent.type) for choice in choices]
            return self.apply(SELECT, self.value(test), *scaled)
        factor = self.value(partial)
        return None if _is_constant(factor, 0) else self.apply(GUARDED_MULTIPLY, cotangent, factor)


def pull_back(
    sweep: Sweep, builder: Builder, node: Apply, cotangent: Node, primal: Callable[[Node], Node]
) -> Iterator[tuple[Node, Node]]:
    """Each active operand of a scalar operation, with its share of the cotangent."""
    assert isinstance(node.op, Elementwise)
    partials = _Partials(builder, node, primal)
    for operand, partial in zip(node.args, node.op.derivative(), strict=True):
        if not sweep.activity.is_active_at(whole(operand)):
            continue
        if node.op is CAST:
            same = operand.type.key == cotangent.type.key
            yield operand, cotangent if same else builder.emit(CAST, cotangent, type=operand.type)
        elif share := partials.scale(cotangent, partial):
            yield operand, share


def _reverse(sweep: Sweep, node: Apply) -> None:
    cotangent = sweep.take_float(node)
    assert cotangent
    for operand, share in pull_back(sweep, sweep.reverse, node, cotangent, sweep.restore):
        sweep.add_at(whole(operand), share)


RULES: dict[Primitive, Rule] = dict.fromkeys(ELEMENTWISE.values(), Rule(reverse=_reverse))
