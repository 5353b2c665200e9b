"""Keeps a gradient within the tape's limit, by running its loops in *segments* under checkpoints.

That costs time to compile. So a program that can start again is first compiled as it is, with a
watch on its memory, and gets segments once that has turned out too small. One that may have an
effect before its loops end cannot, and its outermost loops have them from the start.

A loop becomes a function that makes so many trips, and a driver. The driver doubles the trips
until they have taped a quarter of the limit, which tells it how long a segment may be. From then on
each is a checkpoint. If those pile up, the segments grow, so memory follows the root of the trips.

So where a segment ends depends on the threads and on earlier calls, and must not change any bit.
"""

from collections.abc import Container, Mapping, Sequence
from itertools import takewhile

import numpy as np

from letrec.analysis.moves import Path
from letrec.analysis.repetition import jumps_out, loops_around
from letrec.analysis.restarts import effects_of
from letrec.autodiff.flags import Flags
from letrec.autodiff.leaves import is_float, leaves, map_leaves, read_leaf
from letrec.autodiff.long_loops import (
    LongLoops,
    is_scalar,
    last_chances,
    pieces_of_round,
    tapes_little,
    write_as_loop,
)
from letrec.autodiff.orders import first_order
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner, outlined
from letrec.ir.control import (
    BRIEF,
    CALL,
    EXIT,
    IF,
    LOOP,
    REPEAT,
    UNREACHABLE,
    callee,
)
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import functions, nodes_in, subtree
from letrec.ir.types import FLOAT, INT, NONE, Heap, Record, Scalar, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.host import turn_of
from letrec.primitives.idioms import get, items
from letrec.primitives.memory import HEAP_BYTES, IN_ROUND, TAPE_LIMIT, WATCH_TAPE, Watch
from letrec.primitives.parallel import grain_of
from letrec.primitives.replay import CHECKPOINT
from letrec.primitives.scalar import (
    ADD,
    AND,
    CAST,
    EQUAL,
    GREATER,
    INVERT,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    SELECT,
    SUBTRACT,
)

_MEASURING, _SAVING, _TAPING = map(constant, range(3))
"""The states of a driver. It goes back to the tape if a checkpoint takes more than it spares."""
_MOST_TRIPS = constant(2**40)
_FIRST_SCALAR_TRIPS = 256
"""So that a short inner loop is one call of its segment."""


def bound_tapes(
    entry: Graph,
    *,
    is_native: bool = False,
    is_tight: bool = False,
    shared: Container[tuple[Heap, str]] = (),
) -> dict[Apply, str]:
    """Gives the loops that it cuts. The `shared` fields are those whose writes Python sees."""
    for node in [node for node in nodes_in(functions(entry)) if node.op is IN_ROUND]:
        _settle_round(node)
    found = LongLoops(entry)
    recursions = found.tail_recursions()
    if is_tight and recursions:
        for function in recursions:
            write_as_loop(function)
        found = LongLoops(entry)
    outer, loops = found.outermost(), found.at_any_depth()
    loops = {loop: home for loop, home in loops.items() if Flags(loop).are_repeatable}
    if not is_tight and (growing := {*loops, *nodes_in(recursions)}):
        if (ends := last_chances(entry, growing, effects_of(entry, shared))) is not None:
            for end in ends:
                Builder.ahead_of(end).emit(WATCH_TAPE, attr=Watch.END)
            watch = Watch.HEAP if recursions or not growing.isdisjoint(outer) else Watch.TRIPS
            Builder(entry, entry.body.first).emit(WATCH_TAPE, attr=watch)
            return {}
        # Unless the limit is the default, the call starts again before it has any effect.
        Builder(entry, entry.body.first).emit(WATCH_TAPE, attr=Watch.SETTING)
        ready = first_order(entry)[1] if is_native else set()
        loops = {x: home for x, home in loops.items() if x in outer and home in ready}
        loops = {x: home for x, home in loops.items() if not tapes_little(x)}
    for loop, home in loops.items():
        _Segments(loop, home).replace_loop(loop not in outer)
    return dict.fromkeys(loops, "runs in segments if its tape would pass `tape_limit`")


def _settle_round(node: Apply) -> None:
    """Only now is it known how many trips the lanes take at once."""
    calls = (pieces_of_round(loop) for loop in loops_around(node))
    grain = max([2, *(grain_of(piece) for x in calls if x and (piece := callee(x)))])
    b, (left, wanted) = Builder.ahead_of(node), node.args
    trips = b.apply(MAXIMUM, b.apply(AND, wanted, -grain), grain)
    node.op, node.args = MINIMUM, [left, trips]


class _Floats:
    """Those that a loop is given, in an object from which each trip reads them.

    Their adjoints then make one running sum in its shadow, as they do in a loop without segments.
    """

    def __init__(self, given: Sequence[Node]) -> None:
        self._names: dict[Node, dict[Path, str]] = {}
        fields: dict[str, Type] = {}
        for value in given:
            for path, leaf in leaves(value.type).items():
                if is_float(leaf):
                    self._names.setdefault(value, {})[path] = name = f"float{len(fields)}"
                    is_narrow = isinstance(leaf, Scalar) and leaf.dtype == np.float32
                    fields[name] = FLOAT if is_narrow else leaf
        self.types = [Record("given", fields)] if fields else []

    def new(self, b: Builder, type_: Record) -> Node:
        pairs = ((x, *pair) for x, names in self._names.items() for pair in names.items())
        parts = (_cast(b, read_leaf(b, x, path), type_.fields[name]) for x, path, name in pairs)
        return b.emit(NEW_RECORD, *parts, type=type_)

    def read(self, body: Graph, record: Node, copies: Mapping[Node, Node]) -> None:
        nodes, b, found = list(body.walk()), Builder(body, body.body.first), dict[Node, Node]()
        for value, names in self._names.items():

            def again(path: Path, leaf: Node, names: dict[Path, str] = names) -> Node:
                return _cast(b, get(b, record, names[path]), leaf.type)

            found[copies[value]] = map_leaves(b, copies[value], names, again)
        for node in nodes:
            node.args = [found.get(arg, arg) for arg in node.args]


def _cast(b: Builder, value: Node, type_: Type) -> Node:
    return value if value.type is type_ else b.emit(CAST, value, type=type_)


class _Segments:
    """A segment gives a number for the way by which it ended, and the values of every way.

    Way 0 is to go on with the loop, and each of the others is one of its jumps.
    """

    def __init__(self, loop: Apply, home: Graph) -> None:
        self.loop, self.name = loop, f"{home.name}.segment"
        inside = list(subtree(loop))
        own = {v for n in inside for v in (n, *n.results)} | {
            parameter for n in inside for region in n.regions for parameter in region.parameters
        }
        used = (arg for node in inside[1:] for arg in node.args if arg.graph and arg not in own)
        self.given = list(dict.fromkeys(used))
        self.floats = _Floats(self.given)
        leaving = [*(n for n in inside if n.op is EXIT and n.attr is loop), *jumps_out(loop)]
        self.ways: dict[tuple[object, object], Apply] = {(j.op, j.attr): j for j in leaving}
        variables = [parameter.type for parameter in loop.regions[0].parameters]
        self.types = [
            variables,
            *([v.type for v in self._receivers(j, home)] for j in self.ways.values()),
        ]
        self.result_type = Tuple([INT, *(type_ for way in self.types for type_ in way)])

    @staticmethod
    def _receivers(jump: Apply, home: Graph) -> Sequence[Node]:
        if jump.op is REPEAT:
            return jump.attr.regions[0].parameters  # type: ignore[no-any-return]
        return jump.attr.results if jump.op is EXIT else [null(home.result_type)]

    def _give(self, b: Builder, way: int, values: Sequence[Node]) -> None:
        ways = [
            values if at == way else list(map(null, each)) for at, each in enumerate(self.types)
        ]
        b.ret(b.emit(MAKE_TUPLE, constant(way), *(value for each in ways for value in each)))

    def _segment(self) -> Graph:
        """`(trips, *given, floats, *variables)`."""
        loop, function, cloner = self.loop, outlined(self.name, self.loop), Cloner()
        function.result_type, trips = self.result_type, function.add_parameter(INT, "trips")
        cloner.values = {x: function.add_parameter(x.type, x.name) for x in self.given}
        records = list(map(function.add_parameter, self.floats.types))
        cloner.copy_nodes([loop], function)
        copy = function.body.first
        assert copy
        (body,), ways = copy.regions, [(op, cloner.values.get(to, to)) for op, to in self.ways]  # type: ignore[call-overload]
        copy.args = [*map(function.add_parameter, self.types[0]), trips]
        variables, left = list(body.parameters), body.add_parameter(INT, "left")
        for jump in [node for node in body.walk() if node.op.terminates]:
            assert jump.graph
            b = Builder(jump.graph, jump, jump.position)
            if jump.op is REPEAT and jump.attr is copy:
                jump.args.append(b.apply(SUBTRACT, left, 1))
            elif (jump.op, jump.attr) in ways:
                self._give(b, ways.index((jump.op, jump.attr)) + 1, jump.args)
                jump.graph.body.remove(jump)
        self._pause(copy, variables, left)
        for record in records:
            self.floats.read(body, record, cloner.values)
        copy.results, copy.attr = [], BRIEF if pieces_of_round(loop) else turn_of(loop)
        Builder(function).emit(UNREACHABLE)
        return function

    def _pause(self, loop: Apply, variables: Sequence[Node], left: Node) -> None:
        """If it can, it leaves by the loop's own test: a second exit would go on the tape."""
        (body,) = loop.regions
        branch = next(node for node in body.body if node.regions or node.op.terminates)
        head = takewhile(lambda node: node is not branch, body.body)
        is_test = branch.op is IF and not any(Effect.WRITE in node.op.effect for node in head)
        stay = [
            any(n.op.terminates and n.attr in (loop, branch) for n in x.walk())
            for x in branch.regions
        ]
        if is_test and stay.count(True) == 1 and loop.attr is not BRIEF:
            b, leaving = Builder.ahead_of(branch), branch.regions[stay[0]]
            goes_on = branch.args[0] if stay[0] else b.emit(INVERT, branch.args[0])
            has_trips = b.emit(AND, goes_on, b.apply(GREATER, left, 0))
            branch.args = [has_trips if stay[0] else b.emit(INVERT, has_trips)]
            b = Builder(leaving, leaving.body.first, loop.position)
        else:
            b = Builder(body, body.body.first, loop.position)
            goes_on = b.apply(EQUAL, left, 0)
        with b.when(goes_on):
            self._give(b, 0, variables)

    def replace_loop(self, is_inner: bool) -> None:
        loop, position, before = self.loop, self.loop.position, Builder.ahead_of(self.loop)
        segment, logs = Flags(loop).logging(before, self._segment())
        start, is_light = before.emit(HEAP_BYTES), is_scalar(loop) and not pieces_of_round(loop)
        is_light &= all(node.op is not LOOP for node in loop.regions[0].walk())
        given = [*self.given, *(self.floats.new(before, type_) for type_ in self.floats.types)]
        loop.args += [
            constant(_FIRST_SCALAR_TRIPS if is_light and is_inner else 1),
            _MEASURING,
            constant(0),
        ]
        loop.regions, loop.attr = [], BRIEF if loop.attr is BRIEF else None
        b = Builder(loop.add_region(), position=position)
        types = [*self.types[0], INT, INT, INT]
        *variables, trips, state, taped = list[Node](map(b.graph.add_parameter, types))
        args, earlier = [segment.constant(), trips, *given, *variables], b.emit(HEAP_BYTES)
        saves = b.emit(EQUAL, state, _SAVING)
        (result,) = b.branch(
            saves,
            lambda: [b.emit(CHECKPOINT, *args, *logs)],
            lambda: [b.emit(CALL, *args, *(null(each.type) for each in logs))],
        )
        way, *rest = items(b, result)
        values = [[rest.pop(0) for _ in types] for types in self.types]
        for number, jump in enumerate(self.ways.values(), 1):
            with b.when(b.apply(EQUAL, way, number)):
                b.emit(jump.op, *values[number], attr=jump.attr, type=NONE)

        def exceeds(size: Node, times: int, bound: Node) -> Node:
            return b.emit(GREATER, b.apply(MULTIPLY, size, times), bound)

        now, measures = b.emit(HEAP_BYTES), b.emit(EQUAL, state, _MEASURING)
        used, added = b.emit(SUBTRACT, now, start), b.emit(SUBTRACT, now, earlier)
        limit = b.emit(TAPE_LIMIT)
        # `taped` is what the tape of so many trips takes.
        taped = b.emit(SELECT, measures, used, taped)
        is_piled = b.emit(
            AND, exceeds(used, 1, limit), exceeds(used, 1, b.apply(MULTIPLY, taped, 3))
        )
        doubles = b.emit(SELECT, saves, is_piled, b.emit(GREATER, _MOST_TRIPS, trips))
        is_waste = b.emit(AND, saves, exceeds(added, 1, b.emit(ADD, taped, limit)))
        is_measured = b.emit(AND, measures, exceeds(used, 4, limit))
        state = b.emit(SELECT, is_measured, _SAVING, state)
        trips = b.emit(SELECT, doubles, b.emit(ADD, trips, trips), trips)
        taped = b.emit(SELECT, b.emit(AND, saves, doubles), b.emit(ADD, taped, taped), taped)
        b.repeat(loop, [*values[0], trips, b.emit(SELECT, is_waste, _TAPING, state), taped])
