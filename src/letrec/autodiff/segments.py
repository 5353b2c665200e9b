"""Keeps a gradient within the tape's limit, by running its loops in *segments* under checkpoints.

That costs time to compile. So a program that can start again is first compiled as it is, with a
watch on its memory, and gets segments once that has turned out too small. One with effects cannot,
and has them from the start.

A loop becomes a function that makes so many trips, and a driver. The driver doubles the trips
until they have taped a quarter of the limit, which tells it how long a segment may be. From then on
each is a checkpoint. If those pile up, the segments grow, so memory follows the root of the trips.
"""

from collections.abc import Iterator, Sequence

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.loops import CountedLoop
from letrec.analysis.repetition import jumps_out
from letrec.analysis.restarts import has_effects
from letrec.autodiff.leaves import is_float
from letrec.autodiff.orders import first_order
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.components import reachable
from letrec.ir.control import (
    BLOCK,
    BRIEF,
    CALL,
    EXIT,
    IF,
    LOOP,
    REPEAT,
    RETURN,
    UNREACHABLE,
    callee,
    holds_strips,
    outside_loops,
)
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import functions, named_graph, subtree
from letrec.ir.types import INT, NONE, Tuple
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.array import EXTENT, LOAD, STORE
from letrec.primitives.derivative import GRADIENT
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    SET_FIELD,
    SET_ITEM,
    TRY_EXTEND,
    field_of,
    is_volatile,
)
from letrec.primitives.host import turn_of
from letrec.primitives.idioms import items
from letrec.primitives.memory import HEAP_BYTES, IN_SEGMENT, TAPE_LIMIT, WATCH_TAPE
from letrec.primitives.replay import CHECKPOINT
from letrec.primitives.scalar import (
    ADD,
    AND,
    EQUAL,
    GREATER,
    MINIMUM,
    MULTIPLY,
    SELECT,
    SUBTRACT,
    Elementwise,
)
from letrec.primitives.sharing import IS_INTERRUPTED

_MEASURING, _SAVING, _TAPING = map(constant, range(3))
"""The states of a driver. It goes back to the tape if a checkpoint takes more than it spares."""
_FEW_TRIPS = 100
_ONLY_LOOKING = {IF, BLOCK, EXIT, REPEAT, RETURN, CHECK, MAKE_TUPLE, TUPLE_GET, RETAG, HAS_TAG}
_ONLY_LOOKING |= {LOAD, EXTENT, GET_FIELD, GET_ITEM, LENGTH}
_WRITING_ONE = {STORE, SET_FIELD, SET_ITEM, APPEND}


def bound_tapes(
    entry: Graph, *, is_native: bool = False, is_tight: bool = False, writes_back: bool = True
) -> dict[Apply, str]:
    """Gives the loops that it cuts. `writes_back` is for a call that changes outside objects."""
    requests = [node for f in functions(entry) for node in f.walk() if node.op is GRADIENT]
    roots = list(filter(None, map(callee, requests)))
    recursive = {f for g in call_groups(entry) if is_recursive(g) for f in g} if roots else set()

    def onward(function: Graph) -> Iterator[Graph]:
        called = (callee(node) for node in _outermost(function) if node.op is CALL)
        return (each for each in called if each and each not in recursive)

    homes = reachable([root for root in roots if root not in recursive], onward)
    loops = [
        (node, f)
        for f in homes
        for node in _outermost(f)
        if node.op is LOOP
        and (node.attr is not BRIEF or _trips_at_once(node))
        and not _listens(node)
    ]
    may_restart = bool(loops) and not (is_tight or writes_back or has_effects(entry))
    if not (is_tight or may_restart):
        loops = [(loop, function) for loop, function in loops if not _tapes_little(loop)]
    ready = first_order(entry)[1] if loops and is_native and not may_restart else set()
    cut = [(loop, function) for loop, function in loops if is_tight or function in ready]
    for loop, function in cut:
        _Segments(loop, function).replace_loop()
    if len(cut) < len(loops):
        Builder(entry, entry.body.first).emit(WATCH_TAPE, attr=may_restart)
    return {loop: "runs in segments if its tape would pass `tape_limit`" for loop, _ in cut}


def _outermost(region: Graph) -> Iterator[Apply]:
    """The nodes outside loops. A loop across lanes counts as its strips and its remainder."""
    for node in outside_loops(region):
        yield from _outermost(node.regions[0]) if holds_strips(node) else [node]


def _trips_at_once(loop: Apply) -> Apply | None:
    """Of a loop that goes round once for all the pieces that threads share."""
    nodes = loop.regions[0].walk() if loop.attr is BRIEF else ()
    return next((node for node in nodes if node.op is IN_SEGMENT), None)


def _listens(loop: Apply) -> bool:
    """Whether a flag or a signal may end it, which would not happen at the same trip again."""
    own = list(subtree(loop))
    called = functions(*filter(None, (named_graph(arg) for node in own for arg in node.args)))
    nodes = (*own, *(node for function in called for node in function.walk()))
    # A checkpoint puts back what the loop itself writes.
    written = {field_of(node) for node in nodes if node.op.has(Role.WRITTEN)}
    reads = (node for node in nodes if node.op in (GET_FIELD, GET_ITEM, LENGTH))
    has_flag = any(is_volatile(node) and field_of(node) not in written for node in reads)
    waits = has_flag and any(turn.waits for turn in filter(None, map(turn_of, nodes)))
    return waits or any(node.op is IS_INTERRUPTED for node in nodes)


def _tapes_little(loop: Apply) -> bool:
    """Whether it makes a few trips of scalar code, or only builds a list, which stays anyway."""
    nodes = list(loop.regions[0].walk())
    ops = {node.op for node in nodes if not isinstance(node.op, Elementwise)} - _ONLY_LOOKING
    computes = any(isinstance(n.op, Elementwise) and is_float(n.type) for n in nodes)
    if ops - {LOOP, NEW_LIST, TRY_EXTEND} == {APPEND} and not computes:
        return True
    trips = counted.most_trips if (counted := CountedLoop.of(loop)) else None
    return trips is not None and trips <= _FEW_TRIPS and ops <= _WRITING_ONE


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
        """`(trips, *given, *variables)`."""
        loop, function, cloner = self.loop, Graph(self.name, self.loop.position), Cloner()
        function.result_type, trips = self.result_type, function.add_parameter(INT, "trips")
        cloner.values = {x: function.add_parameter(x.type, x.name) for x in self.given}
        cloner.copy_nodes([loop], function)
        copy = function.body.first
        assert copy
        (body,), ways = copy.regions, [(op, cloner.values.get(to, to)) for op, to in self.ways]  # type: ignore[call-overload]
        copy.args = [*map(function.add_parameter, self.types[0]), trips]
        variables, left = list(body.parameters), body.add_parameter(INT, "left")
        if made := _trips_at_once(copy):
            made.op, made.args = MINIMUM, [*made.args, left]
        for jump in [node for node in body.walk() if node.op.terminates]:
            assert jump.graph
            b = Builder(jump.graph, jump, jump.position)
            if jump.op is REPEAT and jump.attr is copy:
                jump.args.append(b.apply(SUBTRACT, left, made or 1))
            elif (jump.op, jump.attr) in ways:
                self._give(b, ways.index((jump.op, jump.attr)) + 1, jump.args)
                jump.graph.body.remove(jump)
        b = Builder(body, body.body.first, loop.position)
        with b.when(b.apply(EQUAL, left, 0)):
            self._give(b, 0, variables)
        copy.results, copy.attr = [], BRIEF if made else turn_of(loop)
        Builder(function).emit(UNREACHABLE)
        return function

    def replace_loop(self) -> None:
        loop, segment, position = self.loop, self._segment().constant(), self.loop.position
        assert loop.graph
        before = Builder(loop.graph, loop, position)
        start, limit = before.emit(HEAP_BYTES), before.emit(TAPE_LIMIT)
        loop.args += [constant(1), _MEASURING, constant(0)]
        loop.regions, loop.attr = [], BRIEF if loop.attr is BRIEF else None
        b = Builder(loop.add_region(), position=position)
        types = [*self.types[0], INT, INT, INT]
        *variables, trips, state, taped = list[Node](map(b.graph.add_parameter, types))
        args, earlier = [segment, trips, *self.given, *variables], b.emit(HEAP_BYTES)
        saves = b.emit(EQUAL, state, _SAVING)
        (result,) = b.branch(
            saves, lambda: [b.emit(CHECKPOINT, *args)], lambda: [b.emit(CALL, *args)]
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
        # `taped` is what the tape of so many trips takes.
        taped = b.emit(SELECT, measures, used, taped)
        is_piled = b.emit(
            AND, exceeds(used, 1, limit), exceeds(used, 1, b.apply(MULTIPLY, taped, 3))
        )
        doubles = b.emit(SELECT, saves, is_piled, b.emit(GREATER, constant(2**40), trips))
        is_waste = b.emit(AND, saves, exceeds(added, 1, b.emit(ADD, taped, limit)))
        state = b.emit(SELECT, b.emit(AND, measures, exceeds(used, 4, limit)), _SAVING, state)
        trips = b.emit(SELECT, doubles, b.emit(ADD, trips, trips), trips)
        taped = b.emit(SELECT, b.emit(AND, saves, doubles), b.emit(ADD, taped, taped), taped)
        b.repeat(loop, [*values[0], trips, b.emit(SELECT, is_waste, _TAPING, state), taped])
