"""A kernel reverses to one kernel over the same extents.

It reads the shadows of the outputs, works out again what it needs of the body, and adds into the
shadows of the inputs. An input that was broadcast is now a target with a short axis, and so sums.
"""

from collections.abc import Hashable, Iterable, Iterator

from letrec.analysis.footprints import Footprints
from letrec.analysis.moves import whole
from letrec.autodiff.idioms import is_chosen
from letrec.autodiff.reverse.rules.array import (
    allocate_shadow,
    is_zero,
    needs_copy,
    restore_contents,
)
from letrec.autodiff.reverse.rules.scalar import pull_back
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import subtree
from letrec.ir.types import NONE, Array, Type
from letrec.primitives.array import SLICE, ZEROS, written_arrays
from letrec.primitives.kernel import (
    KERNEL,
    PRODUCE,
    UPDATE,
    Fresh,
    Into,
    Kernel,
    Reduce,
    Sink,
    element_type,
    emit_kernel,
    outputs_of,
)
from letrec.primitives.scalar import (
    ADD,
    CAST,
    DIVIDE,
    MINIMUM,
    MULTIPLY,
    NEGATIVE,
    SELECT,
    SUBTRACT,
)
from letrec.transforms.fusion.definitions import is_copy, is_reread, spans
from letrec.transforms.rewriter import identity
from letrec.transforms.scalar_rules import number

_STORE = Into(add=False)
_STENCIL_REACH = _MOST_WRITERS = 8
_FEW_STEPS = 3


def _mirror(sweep: Sweep, node: Apply) -> None:
    extents = node.attr.split(node.args)[0]
    for sink, output in zip(node.attr.sinks, outputs_of(node), strict=True):
        if not isinstance(sink, Into) and isinstance(output.type, Array):
            reduced = sink.axes if isinstance(sink, Reduce) and sink.axes else ()
            shape = [constant(1) if axis in reduced else n for axis, n in enumerate(extents)]
            allocate_shadow(sweep, output, shape)


def _zero(array: Node) -> Node:
    return null(element_type(array.type))


def _is_near_zero(start: Node) -> bool:
    if isinstance(start, Apply) and start.op is MINIMUM:
        return any(map(_is_near_zero, start.args))
    if isinstance(start, Apply) and start.op is SELECT:
        return all(map(_is_near_zero, start.args[1:]))
    return isinstance(start, Constant) and 0 <= start.value <= _STENCIL_REACH


def _unsliced(array: Node) -> tuple[Node, Node]:
    """What an array was sliced from, and where along the last axis."""
    start: Node = constant(0)
    last = array.type.rank - 1 if isinstance(array.type, Array) else None
    while isinstance(array, Apply) and array.op is SLICE:
        start = array.args[1] if array.attr == last else start
        array = array.args[0]
    return array, start


def _has_gaps(array: Node) -> bool:
    """Whether a step of the last axis passes over elements."""
    if not (isinstance(array, Apply) and array.op is SLICE and isinstance(array.type, Array)):
        return False
    is_last, step = array.attr == array.type.rank - 1, number(array.args[3]) or 0
    return (is_last and step > 1) or _has_gaps(array.args[0])


def _shifted(arrays: Iterable[Node]) -> Iterator[Node]:
    """Those that start a few elements along from most other views of their array, as in a stencil.

    To add to both in one loop would stall it, since each load would straddle the last store.
    """
    groups: dict[Node, dict[Hashable, list[Node]]] = {}
    for array in arrays:
        root, start = _unsliced(array)
        if _is_near_zero(start):
            groups.setdefault(root, {}).setdefault(identity(start), []).append(array)
    for by_start in groups.values():
        for group in sorted(by_start.values(), key=len, reverse=True)[1:]:
            yield from group


class _Reversal:
    """Builds the reverse of one kernel: its body first, which says what operands it needs."""

    def __init__(self, sweep: Sweep, node: Apply) -> None:
        self.sweep = sweep
        self.node = node
        self.extents, inputs, _ = node.attr.split(node.args)
        *self.steps, self.produce = node.regions[0].body
        self.inputs: dict[Node, Node] = dict(zip(node.regions[0].parameters, inputs, strict=True))
        self.outputs = list(zip(node.attr.sinks, self.produce.args, outputs_of(node), strict=True))
        self.kept = {
            value: result
            for sink, value, result in self.outputs
            if isinstance(sink, Fresh) and not sweep.activity.may_change(result, node)
        }
        """The values of the body that can be read back from a result."""

        self.body = Builder(Graph(position=node.position), position=node.position)
        self.operands: dict[Node, Node] = {}
        self.primals: dict[Node, Node] = {}
        self.adjoints: dict[Node, Node] = {}
        self.copies: dict[Node, set[Node] | None] = {}

    def run(self) -> None:
        if self.lends_its_shadow():
            return
        overwritten = self.seed()
        for step in reversed(self.steps):
            if cotangent := self.adjoints.get(step):
                for operand, share in pull_back(
                    self.sweep, self.body, step, cotangent, self.primal
                ):
                    self.add(self.adjoints, operand, share)
        shares: dict[Node, Node] = {}
        for parameter, value in self.inputs.items():
            if parameter in self.adjoints:
                self.add(shares, value, self.adjoints[parameter])
        for target in list(filter(self.is_first_write, overwritten)):
            overwritten.remove(target)
            shares.pop(target, None)
        if shares or overwritten:
            self.emit(overwritten, shares)

    def is_first_write(self, target: Node) -> bool:
        """Whether a store replaces the zeros of a new array, whose cotangents go nowhere."""
        node, buffers = self.node, self.sweep.activity.buffers
        blank = buffers.base.get(target)
        if not (blank and blank.is_call(ZEROS) and blank.graph is node.graph):
            return False
        if buffers.escapes_before(target, node) or len(buffers.writers[blank]) > _MOST_WRITERS:
            return False
        footprints = Footprints(self.sweep.derivative.forward, thorough=False)
        return all(
            writer.graph is node.graph and not footprints.may_meet(target, node, other, writer)
            for writer in buffers.writers[blank]
            if buffers.order[writer] < buffers.order[node]
            for other in written_arrays(writer)
        )

    def was_read(self, target: Node) -> bool:
        """Whether an earlier node reads that new array, and so adds to its shadow afterwards."""
        bases, node = self.sweep.activity.buffers.base, self.node
        while node.prev and (node := node.prev) is not bases[target]:
            read = (array for step in subtree(node) for array in step.operands(Role.READ))
            if any(bases.get(array) is bases[target] for array in read):
                return True
        return False

    def lends_its_shadow(self) -> bool:
        """An array that is copied into a new one, as by `concatenate`, takes its place there."""
        if not is_copy(self.node):
            return False
        sweep, (source, target) = self.sweep, self.node.args[-2:]
        lends = (
            source.type is target.type
            and sweep.activity.has_shadow(target)
            and whole(source) not in sweep.activity.reshaped
            and self.covers(source)
            and self.is_first_write(target)
            and not self.was_read(target)
        )
        if lends:
            sweep.residuals.restored[sweep.shadow(source)] = sweep.restore_shadow(target)
        return lends

    def add(self, totals: dict[Node, Node], key: Node, amount: Node) -> None:
        totals[key] = self.body.emit(ADD, totals[key], amount) if key in totals else amount

    def read(self, operand: Node) -> Node:
        """An element of `operand`, a value of the reverse sweep, inside the new body."""
        if isinstance(operand, Constant) and not isinstance(operand.type, Array):
            return operand
        if operand not in self.operands:
            self.operands[operand] = self.body.graph.add_parameter(element_type(operand.type))
        return self.operands[operand]

    def primal(self, value: Node) -> Node:
        """What a value of the forward body was at this point."""
        if isinstance(value, Constant):
            return value
        if value not in self.primals:
            if value not in self.kept and len(self.copies_for(value) or ()) > 1:
                self.keep(value)
            if value in self.kept:
                found = self.read(self.sweep.restore(self.kept[value]))
            elif isinstance(value, Apply):
                args = map(self.primal, value.args)
                found = self.body.emit(value.op, *args, attr=value.attr, type=value.type)
            else:
                found = self.read(restore_contents(self.sweep, self.inputs[value], self.node))
            self.primals[value] = found
        return self.primals[value]

    def copies_for(self, value: Node) -> set[Node] | None:
        """The whole inputs that would have to be copied for it, if it is a weighted sum of such."""
        if isinstance(value, Constant) or value in self.primals:
            return set()
        if not isinstance(value, Apply):
            array = self.inputs[value]
            is_whole = isinstance(array.type, Array) and not is_reread(array, self.node)
            return {array} if is_whole and needs_copy(self.sweep, array, self.node) else set()
        if value not in self.copies:
            is_linear = value.op in (ADD, SUBTRACT, NEGATIVE, MULTIPLY)
            parts = list(map(self.copies_for, value.args)) if is_linear else [None]
            is_linear = None not in parts and not (value.op is MULTIPLY and all(parts))
            self.copies[value] = set().union(*filter(None, parts)) if is_linear else None
        return self.copies[value]

    def keep(self, value: Node) -> None:
        everything = Array(element_type(value.type).dtype, len(self.extents))
        self.kept[value] = self.add_output(Fresh(), value, everything)

    def seed(self) -> list[Node]:
        """Gives each output its cotangent. Returns the active targets that were stored into."""
        overwritten: list[Node] = []
        for sink, value, output in reversed(self.outputs):
            if output in overwritten or not self.sweep.activity.is_active(output):
                continue
            if sink == _STORE:
                overwritten.append(output)
            if not self.sweep.activity.is_active(value):
                continue
            if not isinstance(output.type, Array):
                cotangent = self.sweep.take_float(output)
            elif isinstance(sink, Into) or not is_zero(self.sweep, output):
                cotangent = self.sweep.restore_shadow(output)
            else:
                continue
            if cotangent and isinstance(sink, Reduce) and sink.op is not ADD:
                self.add(
                    self.adjoints, value, self.share_among_ties(sink, value, output, cotangent)
                )
            elif cotangent:
                self.add(self.adjoints, value, self.read(cotangent))
        return overwritten

    def add_output(self, sink: Sink, value: Node, type_: Type) -> Node:
        """Gives the forward kernel one more result, which nothing else sees."""
        kernel = self.node.attr
        self.node.attr = Kernel(kernel.rank, (*kernel.sinks, sink))
        self.produce.args.append(value)
        return self.node.add_result(type_)

    def share_among_ties(self, sink: Reduce, value: Node, result: Node, cotangent: Node) -> Node:
        """The cotangent of a maximum or minimum, split evenly among the elements that equal it."""
        sweep, element = self.sweep, element_type(value.type)
        if sweep.activity.may_change(result, self.node):
            result = self.add_output(sink, value, result.type)
        if isinstance(value, Apply) and value not in self.kept:
            # Worked out again it might round differently, and then equal nothing.
            self.keep(value)
        candidate = self.primal(value)
        candidates = next(outer for outer, inner in self.operands.items() if inner is candidate)
        best, builder = sweep.restore(result), sweep.reverse
        (ties,) = emit_kernel(
            builder,
            list(map(sweep.restore, self.extents)),
            [candidates, best],
            [Reduce(ADD, sink.axes)],
            lambda a, b: [builder.emit(CAST, is_chosen(builder, a, b), type=element)],
        )
        share = self.body.emit(DIVIDE, self.read(cotangent), self.read(ties))
        is_best = is_chosen(self.body, candidate, self.read(best))
        return self.body.emit(SELECT, is_best, share, null(element))

    def covers(self, array: Node) -> bool:
        """Whether this kernel is the first to add to a new shadow, and visits each element once."""
        shadow, buffers = self.sweep.shadow(array), self.sweep.activity.buffers
        if not is_zero(self.sweep, array) or buffers.base.get(array) is not array:
            return False
        return shadow.graph is self.node.graph and spans(self.node, array)

    def add_apart(self, array: Node, share: Node) -> None:
        sweep = self.sweep
        extents, target = list(map(sweep.restore, self.extents)), sweep.restore_shadow(array)
        emit_kernel(sweep.reverse, extents, [share], [Into(add=True)], lambda x: [x], [target])

    def emit(self, overwritten: list[Node], shares: dict[Node, Node]) -> None:
        sweep = self.sweep
        # Stores go first, since a target may also be an input under another name.
        writes = [
            (_STORE, sweep.restore_shadow(target), shares.pop(target, _zero(target)))
            for target in overwritten
        ]
        made: list[tuple[Sink, Node]] = []
        shifted = set(_shifted(shares))
        if len(self.steps) > _FEW_STEPS:  # a target with gaps would keep all of them scalar
            shifted.update(filter(_has_gaps, shares))
        # Neighbours with one weight have one share, and so one temporary.
        alike: dict[Node, list[Node]] = {}
        for value in sorted(shares, key=self.covers):
            if value in shifted:
                if shares[value] not in alike:
                    made.append((Fresh(), value))
                alike.setdefault(shares[value], []).append(value)
            elif not isinstance(value.type, Array):
                made.append((Reduce(ADD), value))
            elif self.covers(value):
                made.append((Fresh(), value))
            else:
                writes.append((Into(add=True), sweep.restore_shadow(value), shares[value]))

        self.body.emit(PRODUCE, *(share for _, _, share in writes), *(shares[v] for _, v in made))
        sinks = (*(sink for sink, _, _ in writes), *(sink for sink, _ in made))
        node = sweep.reverse.emit(
            UPDATE if writes else KERNEL,
            *map(sweep.restore, self.extents),
            *self.operands,
            *(target for _, target, _ in writes),
            attr=Kernel(len(self.extents), sinks),
            type=NONE,
        )
        node.regions += [self.body.graph]
        self.body.graph.owner = node
        # A shadow that this kernel makes whole must be there before anything adds to a view of it.
        apart = []
        for _, value in made:
            if value in shifted:
                everything = Array(element_type(value.type).dtype, len(self.extents))
                share = node.add_result(everything)
                apart += [(each, share) for each in alike[shares[value]]]
            elif isinstance(value.type, Array):
                sweep.residuals.restored[sweep.shadow(value)] = node.add_result(value.type)
            else:
                sweep.add_at(whole(value), node.add_result(element_type(value.type)))
        for value, share in apart:
            self.add_apart(value, share)


RULES = dict.fromkeys(
    (KERNEL, UPDATE), ReverseRule(_mirror, lambda sweep, node: _Reversal(sweep, node).run())
)
