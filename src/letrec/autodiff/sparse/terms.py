"""The chain rule on formulas. It is applied while compiling, so only results need cells."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from letrec.autodiff.activity import Activity
from letrec.autodiff.partials import Partials
from letrec.ir.builder import Builder, constant, null
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Type
from letrec.primitives.kernel import element_type
from letrec.primitives.scalar import (
    ADD,
    AND,
    CAST,
    EQUAL,
    INVERT,
    MULTIPLY,
    OR,
    SELECT,
    TILT,
    Elementwise,
)


class Contribution(NamedTuple):
    """A cell, and the partial derivative by it. None stands for one."""

    cell: Node
    weight: Node | None = None
    present: Node | None = None
    """Whether the term counts, unless it always does. Where it does not, its weight is zero."""


Terms = list[Contribution]


def cast(b: Builder, value: Node, type_: Type) -> Node:
    if isinstance(value, Constant):
        return constant(value.value, type_)
    return value if value.type.key == type_.key else b.emit(CAST, value, type=type_)


def _merged(partials: Partials, terms: Terms) -> Terms:
    found: dict[Node, Contribution] = {}
    for term in terms:
        if known := found.get(term.cell):
            assert known.weight and term.weight
            one, other = known.present, term.present
            present = partials.apply(OR, one, other) if one and other else None
            term = Contribution(term.cell, partials.apply(ADD, known.weight, term.weight), present)
        found[term.cell] = term
    return list(found.values())


def _is_switch(activity: Activity, test: Node) -> bool:
    """Whether the formula itself computes a test from what is differentiated."""

    def operands(value: Node) -> Sequence[Node]:
        return value.args if isinstance(value, Apply) and isinstance(value.op, Elementwise) else ()

    return any(map(activity.is_active, reachable([test], operands)))


def _side(b: Builder, test: Node, terms: Terms, others: Terms) -> Terms:
    """The terms of one side of a choice. Those that both sides have are always present."""
    shared = {term.cell for term in others if not term.present}

    def chosen(term: Contribution) -> Contribution:
        if term.present:
            return term._replace(present=b.emit(AND, test, term.present))
        return term if term.cell in shared else term._replace(present=test)

    return list(map(chosen, terms))


def _tilted(b: Builder, weight: Node | None, type_: Type) -> Node:
    """A zero would hide an infinite weight before it. This is too small for any to magnify."""
    limits, weight = np.finfo(element_type(type_).dtype), weight or constant(1, type_)
    least = constant(limits.smallest_normal * np.sqrt(limits.eps), type_)
    size = b.emit(ADD, least, b.emit(MULTIPLY, weight, null(type_)))
    return b.emit(SELECT, b.emit(EQUAL, weight, null(type_)), weight, size)


def chain(
    b: Builder,
    activity: Activity,
    node: Apply,
    operands: Sequence[Terms],
    primal: Callable[[Node], Node],
) -> Terms:
    """The terms of a scalar operation, given those of its operands."""
    if node.op is CAST:
        return [t._replace(weight=t.weight and cast(b, t.weight, node.type)) for t in operands[0]]
    if node.op is TILT:
        return [term._replace(weight=_tilted(b, term.weight, node.type)) for term in operands[0]]
    # An upwind scheme switches at every call, so both its sides are kept and its trace stays.
    if node.op is SELECT and not (all(operands[1:]) and _is_switch(activity, node.args[0])):
        test, (_, left, right) = primal(node.args[0]), operands
        operands = [], _side(b, test, left, right), _side(b, b.emit(INVERT, test), right, left)
    partials, found = Partials(b, node, primal), []
    for index, terms in enumerate(operands):
        for term in terms:
            if weight := partials.times(index, term.weight or constant(1, node.type), node.type):
                found.append(term._replace(weight=weight))
    return _merged(partials, found)
