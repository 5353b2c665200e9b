"""A kernel adds one statement for all its points, and a second kernel stores its weights."""

from collections.abc import Iterable, Sequence

from letrec.autodiff.forward.duals import Pass
from letrec.autodiff.idioms import shares_of_extreme
from letrec.autodiff.sparse.recorder import ONE, WEIGHT, WORD, Recorder, Strand, coefficient, part
from letrec.autodiff.sparse.terms import Contribution, Terms, cast, chain
from letrec.ir.builder import Builder, constant, null
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import INT, Array
from letrec.primitives.array import RESHAPE, STORE
from letrec.primitives.idioms import product
from letrec.primitives.kernel import (
    Fresh,
    Into,
    Reduce,
    element_type,
    emit_kernel,
    productions,
    readings,
)
from letrec.primitives.scalar import ADD, AND, GUARDED_MULTIPLY, MULTIPLY, NOT_EQUAL


class _Formula:
    """The body of a kernel with its partial derivatives, in a graph that never runs."""

    def __init__(self, p: Pass, node: Apply) -> None:
        self._b = b = Builder(Graph("partials"), position=node.position)
        self._inputs: dict[Node, Node] = {}
        self.terms: dict[Node, Terms] = {}
        """Of each value of the body. In place of a cell, each has an input of the kernel."""
        (body,), known = node.regions, dict[Node, Node]()
        for value, parameter in readings(node):
            known[parameter] = self._read(value)
            if value in p.tangents:
                self.terms[parameter] = [Contribution(value)]
        for step in list(body.body)[:-1]:
            b.position, args = step.position, [known.get(arg, arg) for arg in step.args]
            known[step] = b.emit(step.op, *args, attr=step.attr, type=step.type)
            if p.activity.is_active(step):
                operands = [self.terms.get(arg, []) for arg in step.args]
                self.terms[step] = chain(b, p.activity, step, operands, lambda x: known.get(x, x))

    def _read(self, value: Node) -> Node:
        if isinstance(value, Constant) and not isinstance(value.type, Array):
            return value
        self._inputs[parameter := self._b.graph.add_parameter(element_type(value.type))] = value
        return parameter

    def shared_out(self, terms: Terms, shares: Node) -> Terms:
        """Those of a maximum or minimum, to which only the points with a share contribute."""
        b, share = self._b, self._read(shares)
        counts = b.emit(NOT_EQUAL, share, null(share.type))
        return [
            Contribution(
                term.cell,
                b.emit(GUARDED_MULTIPLY, share, term.weight) if term.weight else share,
                b.emit(AND, counts, term.present) if term.present else counts,
            )
            for term in terms
        ]

    def _needed(self, values: Iterable[Node]) -> list[Node]:
        return reachable(values, lambda x: x.args if isinstance(x, Apply) else ())

    def inputs(self, values: Iterable[Node]) -> dict[Node, Node]:
        """The parameters that some values are computed from, and the operand that each reads."""
        return {x: self._inputs[x] for x in self._needed(values) if x in self._inputs}

    def write(self, b: Builder, values: Sequence[Node], given: Iterable[Node]) -> list[Node]:
        """Computes some values from what is `given` for their `inputs`."""
        known, needed = dict(zip(self.inputs(values), given, strict=True)), {*self._needed(values)}
        for step in (step for step in self._b.graph.body if step in needed):
            b.position, args = step.position, [known.get(arg, arg) for arg in step.args]
            known[step] = b.emit(step.op, *args, attr=step.attr, type=step.type)
        return [known.get(value, value) for value in values]


def _store_weights(
    b: Builder, recorder: Recorder, formula: _Formula, shape: Sequence[Node], terms: Terms
) -> dict[Node, tuple[Node, ...]]:
    """Gives the slot and step of each weight, and the place of each mask."""
    weights = list({t.weight: None for t in terms if t.weight and not coefficient(t.weight)})
    masks = list({term.present: None for term in terms if term.present})
    if not (weights or masks):
        return {}
    varying = [
        weight
        for weight in weights
        if any(isinstance(x.type, Array) for x in formula.inputs([weight]).values())
    ]
    uniform, points = [weight for weight in weights if weight not in varying], product(b, shape)
    words, slots = (b.apply(MULTIPLY, points, len(each)) for each in (masks, varying))
    trace, stream, word, slot = recorder.set_aside(b, words, b.apply(ADD, slots, len(uniform)))

    places, targets = dict[Node, tuple[Node, ...]](), []
    values = formula.write(b, uniform, formula.inputs(uniform).values())
    for weight, value in zip(uniform, values, strict=True):
        b.emit(STORE, stream, slot, cast(b, value, WEIGHT))
        places[weight], slot = (slot,), b.apply(ADD, slot, 1)
    for values, vector, start in ((varying, stream, slot), (masks, trace, word)):
        for value in values:
            targets.append(b.emit(RESHAPE, part(b, vector, start, points), *shape))
            places[value], start = (start, ONE), b.emit(ADD, start, points)

    def body(*elements: Node) -> list[Node]:
        found = formula.write(b, varying + masks, elements)
        return [cast(b, x, WEIGHT if i < len(varying) else WORD) for i, x in enumerate(found)]

    if targets:
        inputs = list(formula.inputs(varying + masks).values())
        emit_kernel(b, shape, inputs, [Into()] * len(targets), body, targets)
    return places


def kernel(recorder: Recorder, p: Pass, node: Apply) -> None:
    """All this comes first, since the kernel may overwrite what it reads."""
    b, shape = Builder.ahead_of(node), node.args[: node.attr.rank]
    outputs = enumerate(productions(node))
    if not (active := [(i, *each) for i, each in outputs if p.activity.is_active(each[2])]):
        return
    formula, sums = _Formula(p, node), []
    for index, sink, value, _ in active:
        terms = formula.terms.get(value, [])
        if isinstance(sink, Reduce) and sink.op is not ADD:
            terms = formula.shared_out(terms, shares_of_extreme(b, node, index))
        sums.append(terms)
    places = _store_weights(b, recorder, formula, shape, [term for each in sums for term in each])

    def strand(term: Contribution) -> Strand:
        cells = p.tangents[term.cell]
        cells = cells if isinstance(cells.type, Array) else cast(b, cells, INT)
        made = Strand(cells, coefficient(term.weight), *places.get(term.weight or ONE, ()))
        return made._replace(mask=places[term.present][0]) if term.present else made

    writes = []
    for (_, sink, _, output), terms in zip(active, sums, strict=True):
        strands = list(map(strand, terms))
        if isinstance(sink, Into):
            if strands or not sink.add:
                writes.append((p.tangent(output), sink.add, strands))
        elif isinstance(sink, Reduce) and sink.axes is None:
            total = recorder.new(b)
            recorder.assign_each(b, shape, total, [Strand(total), *strands])
            p.set_tangent(output, recorder.as_tangent(b, total, output.type))
        else:
            summed = () if isinstance(sink, Fresh) else sink.axes or ()
            kept = [constant(1) if axis in summed else n for axis, n in enumerate(shape)]
            p.set_tangent(output, cells := recorder.new_array(b, output.type, kept))
            recorder.assign_each(b, shape, cells, [Strand(cells)] * bool(summed) + strands)
    _write(b, recorder, shape, writes)


def _write(
    b: Builder,
    recorder: Recorder,
    shape: Sequence[Node],
    writes: list[tuple[Node, bool, list[Strand]]],
) -> None:
    """A target may be an input too, so all but one wait in new cells until the inputs are read."""
    for index, (target, adds, strands) in enumerate(writes[1:], 1):
        waiting = recorder.new_array(b, Array(float, len(shape)), shape)
        recorder.assign_each(b, shape, waiting, strands)
        writes[index] = target, adds, [Strand(waiting)]
    for target, adds, strands in writes:
        recorder.assign_each(b, shape, target, [Strand(target)] * adds + strands)
