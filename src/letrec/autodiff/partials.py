"""Writes out the partial derivatives that scalar primitives carry, for both modes."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np

from letrec.errors import CompileError
from letrec.host.slopes import COLUMNS, Site
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Scalar, Type, Vector
from letrec.primitives.lanes import SPLAT
from letrec.primitives.scalar import (
    ABSOLUTE,
    ADD,
    CAST,
    DIVIDE,
    ELEMENTWISE,
    GUARDED_MULTIPLY,
    MULTIPLY,
    NEGATIVE,
    POWER,
    SELECT,
    SPECIAL,
    TILT,
    Elementwise,
    Formula,
    Term,
)
from letrec.primitives.slopes import BLAME

ARITHMETIC = (*ELEMENTWISE.values(), BLAME)
BLAMES: ContextVar[bool] = ContextVar("blames", default=False)
"""Whether the program that is being differentiated looks for slopes that are not finite."""

_MINUS_THE_RESULT = -Term(None, (-1,))


def _is_constant(node: Node, value: float) -> bool:
    return isinstance(node, Constant) and bool(node.value == value)


def _is_ordinary(node: Node) -> bool:
    """Whether this is a constant by which an ordinary product is a guarded one."""
    return isinstance(node, Constant) and math.isfinite(node.value) and bool(node.value)


class Partials:
    """The partial derivatives of one node. `primal` gives the values that they read."""

    def __init__(self, builder: Builder, node: Apply, primal: Callable[[Node], Node]) -> None:
        assert isinstance(node.op, Elementwise)
        self.builder = builder
        self.node = node
        self.formulas = node.op.derivative(node.attr)
        self.primal = primal
        self.known: dict[Elementwise, Node] = {}
        """Other functions of the node's operand, where the forward sweep has them."""
        self.written: dict[Formula, Node] = {}

    def times(self, index: int, amount: Node, type_: Type) -> Node | None:
        """`amount` times the partial by one operand, as a `type_`. None stands for zero."""
        if isinstance(formula := self.formulas[index], str):
            hint = "pass that argument through `letrec.stop_gradient`, or write a `custom_jvp`"
            raise CompileError(formula, self.node.position, hint)
        if self.node.op is not CAST:
            share = self.scale(amount, formula)
            can_fail = isinstance(formula, Term) and formula.op is not SELECT
            return self._watched(share) if share and can_fail and BLAMES.get() else share
        same = amount.type.key == type_.key
        return amount if same else self.builder.emit(CAST, amount, type=type_)

    def share(self, index: int, cotangent: Node, type_: Type) -> Node | None:
        """The same in reverse mode."""
        if self.node.op is DIVIDE and index == 1:
            # All quotients by one divisor share its reciprocal. That comes last, since the first
            # product has the size of the function's value, and so stays in range.
            share = self.scale(cotangent, _MINUS_THE_RESULT)
            share = share and self.scale(share, self.formulas[0])  # type: ignore[arg-type]
            return self._watched(share) if share and BLAMES.get() else share
        if self.node.op is not TILT:
            return self.times(index, cotangent, type_)
        # Clipped, two of opposite signs would cancel.
        size = self.apply(ADD, self.apply(ABSOLUTE, cotangent), constant(1, cotangent.type))
        return self.apply(DIVIDE, cotangent, size)

    def _watched(self, share: Node) -> Node:
        node = self.node
        # A factor that is not finite stands for an operation that has no slope here.
        args = [x for x in node.args if not isinstance(x, Constant) or np.isfinite(x.value).all()]
        operands = [self.primal(arg) for arg in args[: COLUMNS - 1]]
        name = node.attr.loop.name if node.op is SPECIAL else node.op.name.removeprefix("guarded_")
        site = Site(name if args == node.args else "", len(operands), node.position)
        return self._emit(BLAME, [share, *operands], site)

    def value(self, formula: Formula) -> Node:
        if not isinstance(formula, Term):
            return constant(formula, self.node.type)
        if formula.op is None:
            return self.primal([*self.node.args, self.node][formula.args[0]])
        if formula.op in self.known:
            return self.primal(self.known[formula.op])
        if formula not in self.written:
            args = map(self.value, formula.args)
            self.written[formula] = self.apply(formula.op, *args, attr=formula.attr)
        return self.written[formula]

    def apply(self, op: Elementwise, *args: Node, attr: Any = None) -> Node:
        known = [arg.value for arg in args if isinstance(arg, Constant)]
        if len(known) == len(args) and op.meaning:
            with np.errstate(all="ignore"):
                value = op.meaning(Apply(op, (), attr, self.node.type), *known)
            return constant(value, Scalar(value.dtype))
        if op is GUARDED_MULTIPLY and any(map(_is_ordinary, args)):
            op = MULTIPLY
        if op in (MULTIPLY, POWER) and _is_constant(args[1], 1):
            return args[0]
        if op is MULTIPLY and _is_constant(args[0], 1):
            return args[1]
        if op is MULTIPLY and _is_constant(args[1], -1):
            return self.apply(NEGATIVE, args[0])
        return self._emit(op, args, attr)

    def _emit(self, op: Elementwise, args: Sequence[Node], attr: Any) -> Node:
        """A block of tangents shares one partial derivative."""
        lanes = max(arg.type.lanes for arg in args if isinstance(arg.type, Scalar))

        def spread(x: Node) -> Node:
            assert isinstance(x.type, Scalar)
            fits = x.type.lanes == lanes or isinstance(x, Constant) or x.type.dtype == bool
            return x if fits else self.builder.emit(SPLAT, x, type=Vector(x.type.dtype, lanes))

        return self.builder.emit(op, *map(spread, args), attr=attr)

    def scale(self, amount: Node, slope: Formula) -> Node | None:
        if isinstance(slope, Term) and slope.op is SELECT:
            # A choice routes the amount, so that an infinite one stays out of the other side.
            test, *choices = slope.args
            scaled = [self.scale(amount, choice) or null(amount.type) for choice in choices]
            return self.apply(SELECT, self.value(test), *scaled)
        factor = self.value(slope)
        return None if _is_constant(factor, 0) else self.apply(GUARDED_MULTIPLY, amount, factor)


def tangent_of(b: Builder, node: Apply, tangents: Mapping[Node, Node], type_: Type) -> Node | None:
    """That of a scalar operation, from those of its operands. None stands for zero."""
    partials = Partials(b, node, lambda value: value)
    varied = [(index, tangents[arg]) for index, arg in enumerate(node.args) if arg in tangents]
    if node.op is TILT and varied:
        return b.emit(MULTIPLY, varied[0][1], constant(0, varied[0][1].type))
    terms = list(filter(None, (partials.times(*each, type_) for each in varied)))
    return reduce(partial(b.emit, ADD), terms) if terms else None
