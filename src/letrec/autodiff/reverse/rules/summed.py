"""A sum over independent trips does both sweeps at once, a *block* of trips at a time.

Threads share its pieces, each of which has a tape and *private* shadows of what the loop is given.
Those are added up in order, and the reverse sweep adds their total, times the sum's cotangent, to
the real shadows. The length of a piece follows from the program and the size of the shadows, so
the bits do not depend on the threads.
"""

from collections.abc import Mapping, Sequence

from letrec.analysis.moves import Location, Slot, slots, whole
from letrec.autodiff.idioms import become_item
from letrec.autodiff.leaves import is_float
from letrec.autodiff.partials import BLAMES
from letrec.autodiff.reverse.rules import control
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.autodiff.single_exit import endings
from letrec.autodiff.walks.places import Places, recursive_types
from letrec.autodiff.walks.traversals import PairWalk, Walk
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import BRIEF, CALL, REMAINDER
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import FLOAT, INT, Array, Heap, List, Record, Scalar, Type
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import (
    ARRANGE,
    INDEX,
    LOAD,
    RESTRIDE,
    SLICE,
    STORE,
    TRANSPOSE,
    real_views,
)
from letrec.primitives.derivative import NEW_TAPE
from letrec.primitives.heap import APPEND, GET_ITEM, LENGTH, NEW_LIST, NEW_RECORD
from letrec.primitives.idioms import (
    advance,
    each,
    extents,
    get,
    product,
    unless_null,
    variable,
    zeros_like,
)
from letrec.primitives.kernel import Into, emit_kernel
from letrec.primitives.parallel import PARALLEL, PIECE, QUEUE, QUEUE_ROOM, SUMMED, grain_of

_BLOCK_COST, _MOST_PIECES = 4000, 256
_COST_PER_FLOAT = 8
"""The work of the forward sweep that a piece must have for each float of its private shadows."""
_AS_FLOATS = 200
"""What an array or an object counts as, besides its contents."""


class _Size(Walk):
    name, rebuilds = "size", False

    def __init__(self, builder: Builder, wanted: Mapping[Location, Type]) -> None:
        super().__init__(builder, wanted)
        self.context["floats"] = variable(builder, constant(_AS_FLOATS // 2))

    def visit_leaf(self, location: Location, value: Node, *peers: Node) -> Node:
        b, is_array = self.builder, isinstance(value.type, Array)
        advance(b, self.context["floats"], 1 if is_float(value.type) else _AS_FLOATS)
        advance(b, self.context["floats"], product(b, extents(b, value)) if is_array else 0)
        return super().visit_leaf(location, value)


class _Zeros(Walk):
    name = "private"

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        if isinstance(value.type, Scalar):
            return null(value.type)
        return unless_null(self.builder, value, lambda: [zeros_like(self.builder, value)])[0]


class _AddScaled(PairWalk):
    name = "add_private"

    def run_with(self, factor: Node, holder: Node, target: Node, source: Node) -> None:
        self.context["factor"] = factor
        self.run(holder, target, source)

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        b, factor, (peer,) = self.builder, self.context["factor"], peers
        if isinstance(value.type, Scalar):
            return b.emit(op.ADD, value, _scaled(b, factor, peer))

        def add() -> list[Node]:
            targets, sources = real_views(b, value), real_views(b, peer)
            if shape := extents(b, value):
                sinks = [Into(add=True)] * len(targets)

                def scaled(factor: Node, *parts: Node) -> list[Node]:
                    return [_scaled(b, factor, part) for part in parts]

                emit_kernel(b, shape, [factor, *sources], sinks, scaled, targets)
            for target, source in () if shape else zip(targets, sources, strict=True):
                share = _scaled(b, factor, b.emit(LOAD, source))
                b.emit(STORE, target, b.emit(op.ADD, b.emit(LOAD, target), share))
            return []

        unless_null(b, value, add)
        return value

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        self.between(slots(heap), value, *peers)
        return value


def _scaled(b: Builder, factor: Node, amount: Node) -> Node:
    return b.emit(op.GUARDED_MULTIPLY, b.emit(op.CAST, factor, type=amount.type), amount)


def _leaves_c_order(node: Apply) -> bool:
    """Whether it is a view that may have other strides than a multiple of those of C order."""
    if node.op is SLICE and isinstance(node.type, Array) and node.type.rank > 1:
        step = node.args[-1]
        return bool(node.attr or not isinstance(step, Constant) or step.value != 1)
    return node.op in (TRANSPOSE, ARRANGE, RESTRIDE) or (node.op is INDEX and node.attr != 0)


class _Sum:
    """A piece gives a record of its queues, its private shadows, and the adjoints of floats."""

    def __init__(self, sweep: Sweep, node: Apply) -> None:
        activity, self.sweep, self.node, self.args = sweep.activity, sweep, node, node.args[1:]
        function = activity.flow.callee(node)
        self.grain, self.holders = grain_of(function), function.parameters[: len(self.args)]
        places = Places(self.holders, activity.flow.slots_used([function]).__contains__)

        def is_summed_into(at: Location, leaf: Type) -> bool:
            in_memory = isinstance(leaf, Array) or (is_float(leaf) and isinstance(at[0], Slot))
            return in_memory and activity.is_active_at(at)

        self.wanted = places.leading_to(is_summed_into)
        holding = {at[0] for at in self.wanted}
        summed_into = [index for index, holder in enumerate(self.holders) if holder in holding]
        self.private = [index for index in summed_into if index not in node.attr.by_rows]
        self.common = [index for index in summed_into if index in node.attr.by_rows]
        """One total serves all pieces, since each adds to other rows."""
        self.queues = range(2, 2 + node.attr.queues)

    def obstacle(self) -> str | None:
        """Private shadows repeat what is shared, so they must be finite, and are in C order."""
        heaps = {leaf for leaf in self.wanted.values() if isinstance(leaf, Heap)}
        if not heaps.isdisjoint(recursive_types(heaps)):
            return "a recursive structure is differentiated"
        flow, reshaped = (
            self.sweep.activity.flow,
            self.sweep.activity.reshaped.intersection(self.wanted),
        )
        views = (whole(x) for f in flow.copies.values() for x in f.walk() if _leaves_c_order(x))
        if reshaped and not reshaped.isdisjoint(flow.destinations(views)):
            return "a trip reshapes a view whose strides its gradient would not have"
        return None

    def _piece(self, block: int) -> tuple[Graph, Record]:
        """`(start, stop, *given, *shadows)`."""
        node, derivative = self.node, self.derivative
        b = Builder(
            Graph(f"{derivative.reverse.name}.piece", node.position), position=node.position
        )
        args: list[Node] = [
            b.emit(NEW_LIST, attr=QUEUE_ROOM, type=x.type)
            if i in self.queues
            else b.graph.add_parameter(x.type)
            for i, x in enumerate(self.holders)
        ]
        shadows: list[Node] = [null(arg.type) for arg in args]
        zeros = _Zeros(b, self.wanted)
        for index in derivative.shadowed:
            shadows[index] = b.graph.add_parameter(args[index].type)
            if index in self.private:
                shadows[index] = zeros.run(self.holders[index], shadows[index])
        tape, floats = b.emit(NEW_TAPE), derivative.parameter_floats
        with b.loop([args[0], *(null(leaf) for *_, leaf in floats)]) as loop:
            start, *totals = b.graph.parameters
            b.exit_if(b.emit(op.GREATER_EQUAL, start, args[1]), loop, totals)
            # The last block takes the trips that would be too few for the lanes.
            is_last = b.apply(op.LESS, b.emit(op.SUBTRACT, args[1], start), block + self.grain)
            stop = b.emit(op.SELECT, is_last, args[1], b.apply(op.ADD, start, block))
            operands = derivative.forward_args([start, stop, *args[2:]], shadows, tape)
            derivative.call_forward(b, operands)
            seed: dict[object, Node] = {
                p: constant(1, t) for p, t in derivative.result_floats.items()
            }
            found = derivative.call_reverse(b, tape, operands.__getitem__, seed)  # type: ignore[arg-type]
            shares = (found[index][path] for index, path, _ in floats)
            b.repeat(loop, [stop, *(b.emit(op.ADD, *p) for p in zip(totals, shares, strict=True))])
        parts = [
            *(args[i] for i in self.queues),
            *(shadows[i] for i in self.private),
            *loop.results,
        ]
        names = (f"{QUEUE if i < len(self.queues) else 'total'}{i}" for i in range(len(parts)))
        record = Record(PIECE, dict(zip(names, (part.type for part in parts), strict=True)))
        b.ret(b.emit(NEW_RECORD, *parts, type=record))
        b.graph.result_type = record
        return b.graph, record

    def _length(self, b: Builder, shadows: Sequence[Node]) -> Node:
        size = _Size(b, self.wanted)
        for index in self.private:
            size.run(self.holders[index], shadows[index])
        work = b.apply(op.MULTIPLY, get(b, size.context["floats"]), _COST_PER_FLOAT)
        trips = b.emit(op.SUBTRACT, self.args[1], self.args[0])
        cost = max(int(self.node.attr.cost), _COST_PER_FLOAT)
        least = (b.apply(op.FLOOR_DIVIDE, *pair) for pair in ((work, cost), (trips, _MOST_PIECES)))
        grains = b.apply(op.FLOOR_DIVIDE, b.emit(op.MAXIMUM, *least), self.grain)
        return b.apply(op.MULTIPLY, b.apply(op.ADD, grains, 1), self.grain)

    def mirror(self) -> None:
        sweep, node, (first, stop, *_) = self.sweep, self.node, self.args
        assert node.graph
        self.derivative = sweep.derivatives.of(sweep.activity.flow.callee(node))
        b, shadows = Builder(node.graph, node, node.position), list(map(sweep.shadow, self.args))
        piece, record = self._piece(
            (int(_BLOCK_COST / node.attr.cost / self.grain) + 1) * self.grain
        )
        for place in self.common:
            shadows[place] = _Zeros(b, self.wanted).run(self.holders[place], shadows[place])
        given = [*self.args[self.queues.stop :], *(shadows[i] for i in self.derivative.shadowed)]
        length, kept = self._length(b, shadows), list(record.fields.values())[len(self.queues) :]
        self.adder = _AddScaled(b, self.wanted)
        with b.loop([first, *map(null, kept)]) as waves:
            (start, *totals), waves.attr = b.graph.parameters, BRIEF
            b.exit_if(b.emit(op.GREATER_EQUAL, start, stop), waves, totals)
            wave = b.emit(PARALLEL, piece.constant(), start, stop, *given, length, attr=())
            reached, pieces = wave.add_result(INT), wave.add_result(List(record))
            with b.loop([constant(0), *totals]) as loop:
                (index, *totals), loop.attr = b.graph.parameters, REMAINDER
                b.exit_if(b.emit(op.GREATER_EQUAL, index, b.emit(LENGTH, pieces)), loop, totals)
                made = b.emit(GET_ITEM, pieces, index)
                is_first = b.emit(
                    op.AND, b.emit(op.EQUAL, start, first), b.apply(op.EQUAL, index, 0)
                )
                parts = [get(b, made, name) for name in record.fields]
                b.repeat(loop, [b.apply(op.ADD, index, 1), *self._join(b, is_first, totals, parts)])
            b.repeat(waves, [reached, *loop.results])
        self.totals = [*(shadows[index] for index in self.common), *waves.results]
        become_item(node, b.emit(MAKE_TUPLE, null(node.type)), 0)

    def _join(
        self, b: Builder, is_first: Node, totals: Sequence[Node], parts: list[Node]
    ) -> list[Node]:
        for place in self.queues:
            own = parts.pop(0)
            with each(b, b.emit(LENGTH, own), REMAINDER) as index:
                b.emit(APPEND, self.args[place], b.emit(GET_ITEM, own, index))

        def add() -> list[Node]:
            for index, total, part in zip(self.private, totals, parts, strict=False):
                self.adder.run_with(constant(1.0), self.holders[index], total, part)
            floats = list(zip(totals, parts, strict=True))[len(self.private) :]
            return [*totals[: len(self.private)], *(b.emit(op.ADD, *pair) for pair in floats)]

        return b.branch(is_first, lambda: parts, add)

    def reverse(self) -> None:
        sweep, b, floats = self.sweep, self.sweep.reverse, self.derivative.parameter_floats
        if not (cotangent := sweep.take_float(self.node)):
            return
        factor, totals = (
            b.emit(op.CAST, cotangent, type=FLOAT),
            list(map(sweep.restore, self.totals)),
        )
        indices = [*self.common, *self.private]
        shadows = [sweep.restore_shadow(self.args[index]) for index in indices]
        self.adder.builder = b
        for index, shadow, total in zip(indices, shadows, totals, strict=False):
            self.adder.run_with(factor, self.holders[index], shadow, total)
        for (index, path, _), total in zip(floats, totals[len(indices) :], strict=True):
            sweep.add(self.args[index], {path: _scaled(b, factor, total)})


def _mirror(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.is_active(node) and endings(sweep.activity.flow.callee(node)):
        fused = _Sum(sweep, node)
        obstacle = (
            "the source of a NaN or an infinity is sought" if BLAMES.get() else fused.obstacle()
        )
        if not obstacle:
            fused.mirror()
            sweep.pullbacks[node] = fused.reverse
            return
        node.attr.retract(obstacle)
    node.op, node.attr, call = CALL, None, control.RULES[CALL]
    call.mirror(sweep, node)
    sweep.pullbacks[node] = lambda: call.reverse(sweep, node)


RULES = {SUMMED: ReverseRule(_mirror, lambda sweep, node: sweep.pullbacks[node]())}
