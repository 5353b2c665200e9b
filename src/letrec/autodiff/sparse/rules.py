"""Which rule records each primitive, and those for scalars."""

from functools import partial

from letrec.autodiff import forward
from letrec.autodiff.forward.duals import Pass, Rule
from letrec.autodiff.partials import ARITHMETIC
from letrec.autodiff.sparse import arrays, custom, kernels
from letrec.autodiff.sparse.recorder import Recorder, coefficient
from letrec.autodiff.sparse.terms import Contribution, Terms, cast, chain
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import INT
from letrec.primitives.array import GATHER, LOAD, MATMUL, MATMUL_ADD, SCATTER, STORE, ZEROS
from letrec.primitives.cells import CELL
from letrec.primitives.derivative import CUSTOM_JVP, CUSTOM_VJP
from letrec.primitives.fourier import FOURIER
from letrec.primitives.kernel import KERNEL, UPDATE

_MOST_TERMS = 12
"""Each operation is applied to every term, so a longer sum gets a cell."""


class SparseRules:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._sums: dict[Node, tuple[Terms, Apply | None]] = {}
        """The scalars that have no cell yet: their terms, and the node that follows those."""
        self._cells: dict[tuple[Node, Graph | None], Node] = {}
        """The cell of each other scalar as an integer, by the region that has that."""
        self._writes = 0
        self._fleeting: dict[Node, int] = {}
        """The cells of elements that may be overwritten, and how many writes came before."""
        self.table: dict[Primitive, Rule] = {}
        customs = partial(custom.custom, recorder, self.table)
        rules: dict[Primitive, Rule] = {
            **forward.RULES,
            **dict.fromkeys((KERNEL, UPDATE), partial(kernels.kernel, recorder)),
            **dict.fromkeys((MATMUL, MATMUL_ADD), partial(arrays.matmul, recorder)),
            **dict.fromkeys((CUSTOM_JVP, CUSTOM_VJP), customs),
            ZEROS: partial(arrays.zeros, recorder),
            GATHER: partial(arrays.gather, recorder),
            SCATTER: partial(arrays.scatter, recorder),
            FOURIER: partial(custom.transform, recorder),
        }
        self.table.update({op: partial(self._on_cells, rule) for op, rule in rules.items()})
        self.table.update(dict.fromkeys(ARITHMETIC, self._arithmetic))
        self.table.update({LOAD: self._load, STORE: self._store})

    def _on_cells(self, rule: Rule, p: Pass, node: Apply) -> None:
        for arg in node.args:
            self._settle(p, arg)
        self._writes += Effect.WRITE in node.op.effect
        rule(p, node)

    def _settle(self, p: Pass, value: Node) -> None:
        """Gives a value its cell, at its definition so that every use can share it."""
        if value not in self._sums:
            return
        assert value.graph
        terms, following = self._sums.pop(value)
        b, (cell, weight, present) = Builder(value.graph, following, p.builder.position), terms[0]
        if len(terms) > 1 or coefficient(weight) != 1 or present or cell in self._fleeting:
            self._recorder.assign(b, cell := self._recorder.new(b), terms)
        self._cells[value, value.graph] = cell
        p.set_tangent(value, self._recorder.as_tangent(b, cell, value.type))

    def _terms(self, p: Pass, value: Node, region: Graph | None) -> Terms:
        if value in self._sums:
            terms = self._sums[value][0]
            is_current = all(
                self._fleeting.get(t.cell, self._writes) == self._writes for t in terms
            )
            # A loop would record the terms of an outer value at each trip.
            if value.graph is region and len(terms) <= _MOST_TERMS and is_current:
                return terms
            self._settle(p, value)
        if value not in p.tangents:
            return []
        if (value, region) not in self._cells:
            self._cells[value, region] = cast(p.builder, p.tangents[value], INT)
        return [Contribution(self._cells[value, region])]

    def _arithmetic(self, p: Pass, node: Apply) -> None:
        if p.activity.is_active(node):
            operands = [self._terms(p, arg, node.graph) for arg in node.args]
            if terms := chain(p.builder, p.activity, node, operands, lambda value: value):
                self._sums[node] = terms, p.builder.before

    def _load(self, p: Pass, node: Apply) -> None:
        array, *at = node.args
        if p.activity.is_active(node):
            cell = p.builder.emit(CELL, p.tangent(array), *at)
            if p.activity.may_change(array, node):
                self._fleeting[cell] = self._writes
            self._sums[node] = [Contribution(cell)], p.builder.before

    def _store(self, p: Pass, node: Apply) -> None:
        array, *at, value = node.args
        if p.activity.is_active(array):
            terms = self._terms(p, value, node.graph)
            self._recorder.assign(p.builder, p.builder.emit(CELL, p.tangent(array), *at), terms)
            self._writes += 1
