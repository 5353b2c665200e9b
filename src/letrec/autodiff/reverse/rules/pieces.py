"""Threads share the *pieces* of a loop, each of which has a tape and private shadows of its own.

Those are added up in order, and the length of a piece follows from the program and the sizes of its
data, so the bits do not depend on the threads. A loop too short for two pieces is a plain call.

In general a piece keeps its tape until the reverse sweep has found the cotangents of what it left.
All terms of a sum have the same one. So there a piece does both sweeps at once, a *block* of trips
at a time, and the reverse sweep only scales the total.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from letrec.analysis.moves import Location, slots
from letrec.autodiff.flow import locations
from letrec.autodiff.idioms import add_into, become_item
from letrec.autodiff.partials import BLAMES
from letrec.autodiff.reverse.privates import Adder, Privates, Zeros, scaled
from letrec.autodiff.reverse.rules import control
from letrec.autodiff.reverse.sweep import Adjoint, ReverseRule, Sweep
from letrec.autodiff.single_exit import endings
from letrec.autodiff.walks.places import Places
from letrec.autodiff.walks.traversals import OnceWalk, StateCopier
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import BRIEF, CALL, REMAINDER
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import FLOAT, INT, Array, List, Record, Type, Vector
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import IS_NULL, MAKE_TUPLE
from letrec.primitives.derivative import CUSTOM_VJP, NEW_TAPE
from letrec.primitives.heap import APPEND, GET_ITEM, LENGTH, NEW_LIST, NEW_RECORD, SET_ITEM
from letrec.primitives.host import CALL_HOST
from letrec.primitives.idioms import assign, combine, each, extents, get, product, zeros_like
from letrec.primitives.parallel import (
    IN_PIECES,
    PARALLEL,
    PIECE,
    QUEUE_ROOM,
    ParallelJob,
    RowsOfTrip,
    Stage,
    grain_of,
)
from letrec.primitives.replay import CHECKPOINT

_BLOCK_WORK, _PIECE_WORK, _WORK_PER_FLOAT = 8000.0, 40_000.0, 16.0
"""Of the forward sweep: for a block, for a piece, and for each float of its private shadows."""
_MOST_PIECES, _IF_UNSURE, _WORK_PER_SQUARE = 256.0, 32.0, 2500.0
"""Each piece costs a little, and so does the wait for the last, so their number follows a root."""
_GAIN_OF_LANES = 3.0
_MOST_FLOATS, _IF_LARGE = float(8 << 20), 4.0
"""What the private shadows of pieces that wait for their reverse may take, unless they are few."""


class _Holding(OnceWalk):
    """Copies objects, and so keeps alive what is in them now."""

    name = "hold"


def _give(b: Builder, parts: dict[str, Node]) -> Record:
    record = Record(PIECE, {name: part.type for name, part in parts.items()})
    b.ret(b.emit(NEW_RECORD, *parts.values(), type=record))
    b.graph.result_type = record
    return record


def _named(prefix: str, parts: Sequence[Node]) -> dict[str, Node]:
    return {f"{prefix}{index}": part for index, part in enumerate(parts)}


def _parts(b: Builder, made: Node, prefix: str) -> list[Node]:
    assert isinstance(made.type, Record)
    return [get(b, made, name) for name in made.type.fields if name.startswith(prefix)]


def _added(b: Builder, totals: Sequence[Node], shares: Sequence[Node]) -> list[Node]:
    return [b.emit(op.ADD, *pair) for pair in zip(totals, shares, strict=True)]


@contextmanager
def _folding(b: Builder, items: Node, first: Sequence[Node]) -> Iterator[tuple[Node, list[Node]]]:
    """A loop over a list. It changes the values that go round in place, and ends with the last."""
    with b.loop([constant(0), *first]) as loop:
        (index, *values), loop.attr = list[Node](b.graph.parameters), REMAINDER
        b.exit_if(b.emit(op.GREATER_EQUAL, index, b.emit(LENGTH, items)), loop, values)
        yield b.emit(GET_ITEM, items, index), values
        b.repeat(loop, [b.apply(op.ADD, index, 1), *values])
    values[:] = loop.results


class _Loop:
    """A subclass says how to `split` the loop, and how to reverse that."""

    def __init__(self, sweep: Sweep, node: Apply) -> None:
        self.sweep, self.node, self.how, self.args = sweep, node, node.attr, node.args[1:]
        self.function, self.privates = (
            sweep.activity.flow.callee(node),
            Privates(sweep.activity, node),
        )
        self.grain, self.holders = grain_of(self.function), self.privates.holders
        self.queues = range(2, self.how.given.start)
        self.has_segments = any(
            step.op is CHECKPOINT for step in nodes_in(functions(self.function))
        )

    def obstacle(self) -> str | None:
        if BLAMES.get():
            return "the source of a NaN or an infinity is sought"
        activity, nodes = self.sweep.activity, list(nodes_in(functions(self.function)))
        if any(node.op is CALL_HOST for node in nodes):
            return "a derivative in a trip goes back to CPython"
        for node in (node for node in nodes if node.op is CUSTOM_VJP):
            backward = node.attr.split(node)[0][2]
            seen = activity.flow.slots_used([backward]) if backward in activity.flow.passive else ()
            captured = Places(backward.parameters[: node.attr.live], seen.__contains__).leaves
            if any(activity.is_changeable(*pair) for pair in captured.items()):
                return "a backward rule reads what has to be put back for it"
        return self.privates.obstacle()

    def split(self, b: Builder, shadows: list[Node], length: Node) -> tuple[Node, list[Node]]:
        """Gives whether it has made the trips, and what the reverse sweep will need."""
        raise NotImplementedError

    def reverse_split(self, b: Builder, kept: list[Node], adjoint: Adjoint) -> list[Node]:
        """Adds to the real shadows, and gives the adjoints of the floats."""
        raise NotImplementedError

    def _in_grains(self, b: Builder, trips: Node) -> Node:
        whole = b.emit(op.CAST, b.apply(op.MINIMUM, trips, 2.0**60), type=INT)
        grains = b.apply(op.ADD, b.apply(op.FLOOR_DIVIDE, whole, self.grain), 1)
        return b.apply(op.MULTIPLY, grains, self.grain)

    def _length(self, b: Builder, trips: Node, shadows: Sequence[Node]) -> Node:
        totals = (product(b, [constant(2), *extents(b, self.args[i])]) for i in self.how.totals)
        size = combine(b, op.ADD, 0, [self.privates.size(b, shadows), *totals])
        size, trips = (b.emit(op.CAST, x, type=FLOAT) for x in (size, trips))
        has_lanes = any(isinstance(node.type, Vector) for node in self.function.walk())
        work = b.emit(op.MULTIPLY, trips, self.args[-1])
        work = b.apply(op.DIVIDE, work, _GAIN_OF_LANES) if has_lanes else work
        root = b.emit(op.SQRT, b.apply(op.DIVIDE, work, _WORK_PER_SQUARE))
        count = b.emit(op.MINIMUM, b.apply(op.DIVIDE, work, _PIECE_WORK), root)
        if self.how.may_be_long:
            count = b.apply(op.MAXIMUM, count, _IF_UNSURE)
        bounds = [
            constant(_MOST_PIECES),
            b.emit(op.DIVIDE, work, b.apply(op.MULTIPLY, size, _WORK_PER_FLOAT)),
        ]
        if not self.how.is_sum:
            bounds.append(b.apply(op.MAXIMUM, b.apply(op.DIVIDE, _MOST_FLOATS, size), _IF_LARGE))
        for bound in bounds:
            count = b.emit(op.MINIMUM, count, bound)
        even = b.apply(op.MAXIMUM, b.apply(op.AND, b.emit(op.CAST, count, type=INT), -2), 1)
        share = b.emit(
            op.DIVIDE, b.apply(op.SUBTRACT, trips, 1.0), b.emit(op.CAST, even, type=FLOAT)
        )
        return self._in_grains(b, share)

    def mirror(self) -> None:
        sweep, node = self.sweep, self.node
        self.derivative = derivative = sweep.derivatives.of(self.function)
        b, self.shadows = Builder.ahead_of(node), list(map(sweep.shadow, self.args))
        trips = b.emit(op.SUBTRACT, self.args[1], self.args[0])
        length, self.is_split = self._length(b, trips, self.shadows), None
        if self.how.is_sum and not self.how.is_in_loop:
            _, self.kept = self.split(b, self.shadows, length)
        else:
            # The first run of a checkpoint has no tape, and its pieces would never be reversed.
            has_tape = b.emit(op.INVERT, b.emit(IS_NULL, sweep.forward_tape))
            with b.block() as done:
                with b.when(b.emit(op.AND, has_tape, b.emit(op.LESS, length, trips))):
                    is_split, kept = self.split(b, self.shadows, length)
                    b.exit_if(is_split, done, [constant(True), *kept])
                args = derivative.forward_args(self.args, self.shadows, sweep.forward_tape)
                derivative.call_forward(b, args)
                b.exit(done, [constant(False), *(null(x.type) for x in kept)])
            self.is_split, *self.kept = list[Node](done.results)
        become_item(node, b.emit(MAKE_TUPLE, null(node.type)), 0)

    def reverse(self) -> None:
        sweep, b, adjoint = self.sweep, self.sweep.reverse, self.sweep.take(self.node)

        def split() -> list[Node]:
            return self.reverse_split(b, list(map(sweep.restore, self.kept)), adjoint)

        def plain() -> list[Node]:
            return self._call_reverse(b, sweep.reverse_tape, adjoint)

        shares = b.branch(sweep.restore(self.is_split), split, plain) if self.is_split else split()
        for (index, path, _), share in zip(self.derivative.parameter_floats, shares, strict=True):
            sweep.add(self.args[index], {path: share})

    def _call_reverse(self, b: Builder, tape: Node, adjoint: Adjoint) -> list[Node]:
        """A piece does not call itself, so it has no invariants."""
        found = self.derivative.call_reverse(b, tape, self.args.__getitem__, adjoint)
        return [found[index][path] for index, path, _ in self.derivative.parameter_floats]

    def _no_floats(self) -> list[Node]:
        return [null(leaf) for *_, leaf in self.derivative.parameter_floats]

    def _new_function(self, suffix: str) -> Builder:
        name = f"{self.derivative.reverse.name}.{suffix}"
        return Builder(Graph(name, self.function.position), position=self.node.position)

    def _start_piece(self) -> tuple[Builder, list[Node], list[Node]]:
        """`(start, stop, *operands)`. Gives its arguments and its shadows, with new queues."""
        b, shadowed, given = self._new_function("piece"), self.derivative.shadowed, self.how.given

        def own(index: int) -> Node:
            type_ = self.holders[index].type
            if index in self.queues:
                return b.emit(NEW_LIST, attr=QUEUE_ROOM, type=type_)
            return b.graph.add_parameter(type_) if index < given.stop else null(type_)

        indices = range(len(self.holders))
        args = list(map(own, indices))
        shadows = [own(i) if i in shadowed else null(args[i].type) for i in indices]
        return b, args, self.privates.zeros(b, shadows, self.privates.own)

    def _operands(self, shadows: Sequence[Node]) -> list[Node]:
        shadowed = (shadows[i] for i in self.derivative.shadowed if i in self.how.given)
        return [*(self.args[i] for i in self.how.given), *shadowed]

    def _add_to_real(
        self, adder: Adder, indices: Sequence[int], totals: Sequence[Node], *factor: Node
    ) -> None:
        for index, total in zip(indices, totals, strict=True):
            adder.add(self.holders[index], self.sweep.restore(self.shadows[index]), total, *factor)


class _Sum(_Loop):
    def _piece(self) -> tuple[Graph, Record]:
        """Its last parameter is the length of a block."""
        (b, args, shadows), derivative = self._start_piece(), self.derivative
        block, tape = b.graph.add_parameter(INT), b.emit(NEW_TAPE)
        seeds: Adjoint = {at: constant(1, leaf) for at, leaf in derivative.result_floats.items()}
        with b.loop([args[0], *self._no_floats()]) as loop:
            start, *totals = b.graph.parameters
            b.exit_if(b.emit(op.GREATER_EQUAL, start, args[1]), loop, totals)
            # The last block takes the trips that would be too few for the lanes.
            left = b.emit(op.SUBTRACT, args[1], start)
            is_last = b.emit(op.LESS, left, b.apply(op.ADD, block, self.grain))
            stop = b.emit(op.SELECT, is_last, args[1], b.emit(op.ADD, start, block))
            operands = derivative.forward_args([start, stop, *args[2:]], shadows, tape)
            derivative.call_forward(b, operands)
            b.repeat(loop, [stop, *_added(b, totals, self._call_reverse(b, tape, seeds))])
        parts = _named("queue", [args[i] for i in self.queues])
        parts |= _named("total", [*(shadows[i] for i in self.privates.own), *loop.results])
        return b.graph, _give(b, parts)

    def _rewinds_shared_objects(self) -> bool:
        """A checkpoint puts state back in place. To a shared array it writes the bytes it has."""
        return self.has_segments and self.privates.has_changing_objects()

    def split(self, b: Builder, shadows: list[Node], length: Node) -> tuple[Node, list[Node]]:
        (piece, record), (first, stop, *_), own = self._piece(), self.args, self.privates.own
        shadows = self.privates.zeros(b, shadows, self.privates.common)
        block = self._in_grains(b, b.apply(op.DIVIDE, _BLOCK_WORK, self.args[-1]))
        operands, adder = [*self._operands(shadows), block, length], Adder(b, self.privates.wanted)

        def add(totals: Sequence[Node], parts: Sequence[Node]) -> list[Node]:
            for index, total, part in zip(own, totals, parts, strict=False):
                adder.add(self.holders[index], total, part)
            return [*totals[: len(own)], *_added(b, totals[len(own) :], parts[len(own) :])]

        types = list(record.fields.values())[len(self.queues) :]
        with b.loop([first, constant(True), *map(null, types)]) as waves:
            (start, *values), waves.attr = list[Node](b.graph.parameters), BRIEF
            b.exit_if(b.emit(op.GREATER_EQUAL, start, stop), waves, values[1:])
            job = ParallelJob(may_share=not self._rewinds_shared_objects())
            wave = b.emit(PARALLEL, piece.constant(), start, stop, *operands, attr=job)
            reached, pieces = wave.add_result(INT), wave.add_result(List(record))
            with _folding(b, pieces, values) as (made, values):
                for place, queue in zip(self.queues, _parts(b, made, "queue"), strict=True):
                    with _folding(b, queue, ()) as (item, _):
                        b.emit(APPEND, self.args[place], item)
                (is_first, *totals), parts = values, _parts(b, made, "total")
                totals = b.branch(is_first, lambda: parts, lambda: add(totals, parts))
                values[:] = constant(False), *totals
            b.repeat(waves, [reached, *values])
        return constant(True), [*(shadows[i] for i in self.privates.common), *waves.results]

    def reverse_split(self, b: Builder, kept: list[Node], adjoint: Adjoint) -> list[Node]:
        if not adjoint:
            return self._no_floats()
        factor = b.emit(op.CAST, *adjoint.values(), type=FLOAT)
        indices, adder = [*self.privates.common, *self.privates.own], Adder(b, self.privates.wanted)
        self._add_to_real(adder, indices, kept[: len(indices)], factor)
        return [scaled(b, total, factor) for total in kept[len(indices) :]]


class _Taped(_Loop):
    """What a piece has made is its own until it is reversed, and its references count for nothing.

    So the replay gets copies of what is in its queues, and the caller holds all that it was given.
    """

    def __init__(self, sweep: Sweep, node: Apply) -> None:
        super().__init__(sweep, node)
        types = {index: self.holders[index].type for index in self.queues}
        self.slots = {i: slots(heap)[0] for i, heap in types.items() if isinstance(heap, List)}
        items = dict(found for slot in self.slots.values() for found in locations(slot))
        self.arrays = {at: leaf for at, leaf in items.items() if isinstance(leaf, Array)}
        self.active: dict[Location, Type] = {
            at: leaf for at, leaf in items.items() if sweep.activity.is_active_at(at)
        }
        self.active_totals = [
            i for i in self.how.totals if sweep.activity.has_shadow(self.holders[i])
        ]
        self.shadowed = [i for i in self.queues if sweep.activity.has_shadow(self.holders[i])]

    def obstacle(self) -> str | None:
        activity, given = self.sweep.activity, self.privates.places.leaves
        origins = activity.flow.sources(self.arrays).intersection(given)
        is_written = not activity.written.isdisjoint(self.arrays)
        if is_written or any(activity.is_changeable(at, given[at]) for at in origins):
            return "under a gradient, an array that a trip leaves must not be written afterwards"
        return super().obstacle()

    def _piece(self) -> tuple[Graph, Record]:
        b, args, shadows = self._start_piece()
        for index in self.active_totals:
            shadows[index] = zeros_like(b, args[index])
        tape = b.emit(NEW_TAPE)
        self.derivative.call_forward(b, self.derivative.forward_args(args, shadows, tape))
        parts = _named("queue", [args[i] for i in self.queues]) | {"tape": tape}
        parts |= _named("shadow", [shadows[i] for i in self.shadowed])
        parts |= _named("seed", [shadows[i] for i in self.active_totals])
        parts |= _named("offset", [constant(0) for _ in self.shadowed])
        return b.graph, _give(b, parts | _named("total", [shadows[i] for i in self.privates.own]))

    def split(self, b: Builder, shadows: list[Node], length: Node) -> tuple[Node, list[Node]]:
        (piece, record), privates = self._piece(), self.privates
        passed, owners = (
            privates.zeros(b, shadows, privates.common),
            b.emit(NEW_LIST, type=List(INT)),
        )
        tests = self.args[self.how.given.stop : -1]
        attr = self._job(Stage.FORWARD, self.how.rows)
        operands = [*self.args[:2], *self._operands(passed), *tests, owners, length]
        job = b.emit(PARALLEL, piece.constant(), *operands, attr=attr)
        reached, pieces = job.add_result(INT), job.add_result(List(record))
        with _folding(b, pieces, ()) as (made, _):
            self._join(b, made, shadows)
        walk = _Holding(b, privates.places.leading_to(privates.may_lose_parts))
        pairs = ((i, x) for i in self.how.given for x in (self.args[i], passed[i]) if x.graph)
        held = b.emit(MAKE_TUPLE, *(walk.run(self.holders[i], x) for i, x in pairs))
        kept = [pieces, owners, held, *(passed[i] for i in privates.common)]
        return b.emit(op.EQUAL, reached, self.args[1]), kept

    def _job(self, stage: Stage, rows: tuple[RowsOfTrip, ...] = ()) -> ParallelJob:
        in_turn, together = bool(self.how.totals), self.grain * self.has_segments
        return ParallelJob(rows, stage, in_turn=in_turn, cut_together=together)

    def _join(self, b: Builder, made: Node, shadows: Sequence[Node]) -> None:
        copier, zeros = StateCopier(b, self.arrays), Zeros(b, self.active)
        for index, queue in zip(self.queues, _parts(b, made, "queue"), strict=True):
            with _folding(b, queue, ()) as (item, _):
                b.emit(APPEND, self.args[index], copier.run(self.slots[index], item))
        for place, index in enumerate(self.shadowed):
            assign(b, made, b.emit(LENGTH, shadows[index]), f"offset{place}")
            with _folding(b, get(b, made, f"shadow{place}"), ()) as (item, _):
                b.emit(APPEND, shadows[index], zeros.run(self.slots[index], item))

    def _reverse_piece(self, pieces: Type) -> tuple[Graph, Record]:
        """`(index, index + 1, pieces, *the real shadows of the queues and the totals)`."""
        b = self._new_function("resumed")
        index, _, listed = map(b.graph.add_parameter, (INT, INT, pieces))
        made, adder = b.emit(GET_ITEM, listed, index), Adder(b, self.active)
        for place, queue in enumerate(self.shadowed):
            real = b.graph.add_parameter(self.holders[queue].type)
            own, offset = get(b, made, f"shadow{place}"), get(b, made, f"offset{place}")
            with each(b, b.emit(LENGTH, own), REMAINDER) as at:
                item, share = (
                    b.emit(GET_ITEM, own, at),
                    b.emit(GET_ITEM, real, b.emit(op.ADD, offset, at)),
                )
                b.emit(SET_ITEM, own, at, adder.add(self.slots[queue], item, share))
        for seed in _parts(b, made, "seed"):
            add_into(b, seed, b.graph.add_parameter(seed.type), seed)
        floats = self._call_reverse(b, get(b, made, "tape"), {})
        return b.graph, _give(
            b, _named("total", _parts(b, made, "total")) | _named("float", floats)
        )

    def reverse_split(self, b: Builder, kept: list[Node], adjoint: Adjoint) -> list[Node]:
        (pieces, owners, held, *common), adder = kept, Adder(b, self.privates.wanted)
        piece, record = self._reverse_piece(pieces.type)
        queues = (
            self.sweep.restore(self.shadows[i]) for i in (*self.shadowed, *self.active_totals)
        )
        operands = [constant(0), b.emit(LENGTH, pieces), pieces, *queues, held, owners, constant(1)]
        job = b.emit(PARALLEL, piece.constant(), *operands, attr=self._job(Stage.REVERSE))
        _, results = job.add_result(INT), job.add_result(List(record))
        with _folding(b, results, self._no_floats()) as (made, floats):
            self._add_to_real(adder, self.privates.own, _parts(b, made, "total"))
            floats[:] = _added(b, floats, _parts(b, made, "float"))
        self._add_to_real(adder, self.privates.common, common)
        return floats


def _prepare(sweep: Sweep, node: Apply) -> None:
    if endings(sweep.activity.flow.callee(node)):
        loop = (_Sum if node.attr.is_sum else _Taped)(sweep, node)
        if not (obstacle := loop.obstacle()):
            loop.mirror()
            sweep.pullbacks[node] = loop.reverse
            return
        node.attr.retract(obstacle)
    node.op, node.attr, call = CALL, None, control.RULES[CALL]
    call.mirror(sweep, node)
    sweep.pullbacks[node] = lambda: call.reverse(sweep, node)


def _mirror(sweep: Sweep, node: Apply) -> None:
    if sweep.touches_shadows(node):
        _prepare(sweep, node)


def _reverse(sweep: Sweep, node: Apply) -> None:
    # As with a call, one that only gives a float stays as it is unless that has an adjoint.
    if node not in sweep.pullbacks:
        _prepare(sweep, node)
    sweep.pullbacks[node]()


RULES = {IN_PIECES: ReverseRule(_mirror, _reverse)}
