"""The chain rule on formulas. It is applied while compiling, so only results become vertices."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from letrec.autodiff.partials import Partials
from letrec.autodiff.sparse.recorder import Term, cast
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Apply, Constant, Node
from letrec.primitives.scalar import ADD, CAST, SELECT

Terms = list[Term]


def _merged(b: Builder, terms: Terms) -> Terms:
    found: dict[Node, Term] = {}
    for term in terms:
        if known := found.get(term.vertex):
            term = Term(term.vertex, b.emit(ADD, known.factor, term.factor))
        found[term.vertex] = term
    return list(found.values())


def _chosen(b: Builder, test: Node, left: Terms, right: Terms) -> Terms:
    """The terms of one side alone."""

    def choose(one: Term | None, other: Term | None) -> Term:
        if one and other:
            vertex, weights = one.vertex, (one.factor, other.factor)
            if vertex is not other.vertex:
                vertex = b.emit(SELECT, test, vertex, other.vertex)
            return Term(vertex, (one.weight or other.weight) and b.emit(SELECT, test, *weights))
        only = one or other
        assert only
        sides = only.vertex, null(only.vertex.type)
        return Term(b.emit(SELECT, test, *(sides if one else sides[::-1])), only.weight)

    shared = {term.vertex for term in left} & {term.vertex for term in right}
    order = {term.vertex: place for place, term in enumerate(left) if term.vertex in shared}
    sides = (sorted(side, key=lambda t: order.get(t.vertex, len(left))) for side in (left, right))
    return [choose(*pair) for pair in zip_longest(*sides)]


def chain(
    b: Builder, node: Apply, operands: Sequence[Terms], primal: Callable[[Node], Node]
) -> Terms:
    """The terms of a scalar operation, given those of its operands."""
    if node.op is CAST:
        return [
            Term(cast(b, t.vertex, node.type), t.weight and cast(b, t.weight, node.type))
            for t in operands[0]
        ]
    if node.op is SELECT:
        return _chosen(b, primal(node.args[0]), *operands[1:])
    partials, found = Partials(b, node, primal), []
    for index, terms in enumerate(operands):
        for term in terms:
            if weight := partials.times(index, term.factor, node.type):
                is_one = isinstance(weight, Constant) and weight.value == 1
                found.append(Term(term.vertex, None if is_one else weight))
    return _merged(b, found)
