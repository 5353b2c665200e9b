"""Which rule records each primitive."""

from functools import partial

from letrec.autodiff import forward
from letrec.autodiff.forward.duals import Pass, Rule
from letrec.autodiff.partials import ARITHMETIC
from letrec.autodiff.sparse import arrays, custom
from letrec.autodiff.sparse.recorder import Recorder, Term
from letrec.autodiff.sparse.terms import Terms, chain
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.primitives.array import MATMUL, MATMUL_ADD, SCATTER
from letrec.primitives.derivative import CUSTOM_JVP, CUSTOM_VJP
from letrec.primitives.fourier import FOURIER
from letrec.primitives.kernel import KERNEL, UPDATE

_MOST_TERMS = 12
"""Each operation is applied to every term, so a longer sum becomes a vertex."""


class Rules:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._sums: dict[Node, tuple[Terms, Apply | None]] = {}
        """The scalars that have no vertex yet: their terms, and the node that follows those."""
        self.table: dict[Primitive, Rule] = {}
        customs = partial(custom.custom, recorder, self.table)
        rules: dict[Primitive, Rule] = {
            **forward.RULES,
            **dict.fromkeys((KERNEL, UPDATE), partial(arrays.kernel, recorder)),
            **dict.fromkeys((MATMUL, MATMUL_ADD), partial(arrays.product, recorder)),
            **dict.fromkeys((CUSTOM_JVP, CUSTOM_VJP), customs),
            SCATTER: partial(arrays.scatter, recorder),
            FOURIER: partial(custom.transform, recorder),
        }
        self.table.update({op: partial(self._on_vertices, rule) for op, rule in rules.items()})
        self.table.update(dict.fromkeys(ARITHMETIC, self._arithmetic))

    def _on_vertices(self, rule: Rule, p: Pass, node: Apply) -> None:
        for arg in node.args:
            self._settle(p, arg)
        rule(p, node)

    def _settle(self, p: Pass, value: Node) -> None:
        """Gives a value its vertex, at its definition so that every use can share it."""
        if value in self._sums:
            assert value.graph
            terms, following = self._sums.pop(value)
            b = Builder(value.graph, following, p.builder.position)
            p.set_tangent(value, self._recorder.vertex(b, value.type, terms))

    def _terms(self, p: Pass, value: Node, region: Graph | None) -> Terms:
        if value in self._sums:
            terms = self._sums[value][0]
            # A loop would record the terms of an outer value at each trip.
            if value.graph is region and len(terms) <= _MOST_TERMS:
                return terms
            self._settle(p, value)
        return [Term(p.tangents[value])] if value in p.tangents else []

    def _arithmetic(self, p: Pass, node: Apply) -> None:
        if p.activity.is_active(node):
            operands = [self._terms(p, arg, node.graph) for arg in node.args]
            if terms := chain(p.builder, node, operands, lambda value: value):
                self._sums[node] = terms, p.builder.before
