"""Writing the two slices of a loop: the function for a piece, and the replay that follows it."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from letrec.analysis.moves import receivers
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner, outlined
from letrec.ir.control import LOOP, REMAINDER, REPEAT, UNREACHABLE
from letrec.ir.nodes import Apply, Body, Graph, Node, Parameter
from letrec.ir.traversal import definitions, producer
from letrec.ir.types import INT, NONE, List, Record
from letrec.parallel.memory import Route, TripMemory
from letrec.parallel.slices import BINDERS, SerialSlice, SliceRun
from letrec.parallel.trips import SharedTrip
from letrec.primitives.aggregate import TUPLE_GET
from letrec.primitives.heap import APPEND, GET_ITEM, LENGTH, NEW_LIST, NEW_RECORD
from letrec.primitives.idioms import advance, get, unless_null, variable
from letrec.primitives.parallel import PARALLEL, PIECE, QUEUE, QUEUE_ROOM, ParallelJob, RowsOfTrip
from letrec.primitives.scalar import ADD, LESS, MULTIPLY, SUBTRACT

_STOP = "stop"


def counters_at(b: Builder, trip: SharedTrip, number: Node) -> dict[Node, Node]:
    """The variables that count, when the loop's own counter has this value."""
    done, first = b.emit(SUBTRACT, number, trip.counted.start), trip.loop.args
    found: dict[Node, Node] = {
        x: b.emit(ADD, start, b.apply(MULTIPLY, done, trip.steps[x]))
        for x, start in zip(trip.body.parameters, first, strict=True)
        if x in trip.steps
    }
    return found | {trip.counted.counter: number}


class LoopCopy:
    """The trips from `start` to `stop`, at the end of a graph. Its results are its variables."""

    def __init__(
        self, b: Builder, trip: SharedTrip, start: Node, stop: Node, carried: Sequence[Node]
    ) -> None:
        first = counters_at(b, trip, start) | dict(zip(trip.carried, carried, strict=True))
        cloner = Cloner()
        cloner.copy_nodes([trip.loop], b.graph)
        self.trip, self.values = trip, cloner.values
        self.loop, branch = self.node(trip.loop), self.node(trip.counted.branch)
        self.loop.args, self.loop.results = [first[x] for x in trip.body.parameters], []
        assert branch.graph
        counter, ending = self.values[trip.counted.counter], branch.regions[1]
        branch.args = [Builder(branch.graph, branch, b.position).emit(LESS, counter, stop)]
        ending.body = Body(ending)
        Builder(ending, position=b.position).exit(self.loop, self.loop.regions[0].parameters)
        self.carried = [self.loop.results[trip.body.parameters.index(x)] for x in trip.carried]
        for jump in map(self.node, trip.jumps.get(trip.loop, ())):
            jump.args = self.following(Builder.ahead_of(jump), jump.args)

    def node(self, original: Apply) -> Apply:
        return self.values[original]  # type: ignore[return-value]

    def following(self, b: Builder, given: Sequence[Node]) -> list[Node]:
        """What a `repeat` passes, with counters that depend on neither slice."""
        steps, pairs = self.trip.steps, zip(self.trip.body.parameters, given, strict=True)
        return [b.apply(ADD, self.values[x], steps[x]) if x in steps else v for x, v in pairs]

    def after(self, original: Node) -> Builder:
        """A builder for just after a value is defined."""
        value = self.values[original]
        assert value.graph
        source = producer(value)
        place = source.next if source else value.graph.body.first
        return Builder(value.graph, place, (source or self.loop).position)

    def remove(self, original: Apply) -> None:
        if (node := self.node(original)).graph:
            node.graph.body.remove(node)

    def pass_only(self, binder: Apply, is_wanted: Callable[[Node], bool]) -> None:
        """Has a jump, loop or block bind its other receivers to nothing."""
        node = self.node(binder)
        pairs = zip(node.args, receivers(binder), strict=True)
        node.args = [x if is_wanted(to) else null(to.type) for x, to in pairs]


def close_over(function: Graph) -> list[Node]:
    """Makes parameters of the values that a new function takes from another, and gives those."""
    own, found = set(definitions(function)), dict[Node, Parameter]()
    for node in function.walk():
        for index, arg in enumerate(node.args):
            if arg.graph and arg not in own:
                if arg not in found:
                    found[arg] = function.add_parameter(arg.type, arg.name)
                node.args[index] = found[arg]
    return list(found)


def start_piece(trip: SharedTrip) -> tuple[Builder, Node, Node]:
    b = Builder(outlined(f"{trip.home.name}.trips", trip.loop), position=trip.loop.position)
    return b, b.graph.add_parameter(INT, "start"), b.graph.add_parameter(INT, "stop")


def _piece(slice_: SerialSlice, replay: SliceRun, result: Record | None) -> Graph:
    b, start, stop = start_piece(slice_.trip)
    types = list(result.fields.values())[1:] if result else []
    queues = [b.emit(NEW_LIST, attr=QUEUE_ROOM, type=type_) for type_ in types]
    write_trips(b, slice_, replay, [start, stop], queues)
    b.ret(made := b.emit(NEW_RECORD, stop, *queues, type=result) if result else constant(None))
    b.graph.result_type = made.type
    return b.graph


def write_trips(
    b: Builder, slice_: SerialSlice, replay: SliceRun, ends: Sequence[Node], queues: Sequence[Node]
) -> None:
    """All but the serial slice of the trips between two `ends`."""
    trip, serial = slice_.trip, slice_.serial
    copy = LoopCopy(b, trip, ends[0], ends[1], [null(x.type) for x in trip.carried])
    for value, queue in zip(replay.handed, queues, strict=True):
        copy.after(value).emit(APPEND, queue, copy.values[value])
    for node in trip.nodes:
        if node in serial:
            copy.remove(node)
        elif node.op in BINDERS:
            copy.pass_only(node, lambda receiver: receiver not in serial)
    for region in dict.fromkeys(_region(copy, tail) for tail in slice_.tails):
        if not region.terminator:
            end = Builder(region, position=b.position)
            end.repeat(copy.loop, copy.following(end, [null(x.type) for x in trip.body.parameters]))


def _region(copy: LoopCopy, original: Apply) -> Graph:
    """The copy of the region that holds a node."""
    region = original.graph
    assert region and region.owner
    return copy.node(region.owner).regions[region.owner.regions.index(region)]


def write_replay(
    b: Builder,
    replay: SliceRun,
    ends: Sequence[Node],
    carried: Sequence[Node],
    queues: Sequence[Node],
) -> list[Node]:
    """The serial slice of the trips between two `ends`. Gives what is carried after them."""
    trip, cursors = replay.trip, [variable(b, constant(0)) for _ in queues]
    copy, taken = LoopCopy(b, trip, ends[0], ends[1], carried), dict[Node, Node]()
    for value, queue, cursor in zip(replay.handed, queues, cursors, strict=True):
        here = copy.after(value)
        taken[copy.values[value]] = here.emit(GET_ITEM, queue, advance(here, cursor, 1))
    for node in trip.nodes:
        if node not in replay.kept and node is not trip.counted.branch:
            region = copy.node(node).graph
            if (
                node.graph
                and node.graph.owner
                and (node.graph.owner in replay.kept or node.graph is trip.body)
            ):
                copy.remove(node)
                if node.op.terminates and region:
                    Builder(region).emit(UNREACHABLE)
        elif node.op in BINDERS:
            copy.pass_only(node, replay.bound.__contains__)
    for node in (copy.loop, *copy.loop.regions[0].walk()):
        node.args = [taken.get(arg, arg) for arg in node.args]
        node.attr = REMAINDER if node.op is LOOP else node.attr
    return list(copy.carried)


def _in_trip_zero(b: Builder, trip: SharedTrip, index: Node) -> Node:
    known = counters_at(b, trip, constant(0))

    def again(value: Node) -> Node:
        if value not in known and value in trip.own:
            assert isinstance(value, Apply)
            args = list(map(again, value.args))
            known[value] = b.emit(value.op, *args, attr=value.attr, type=value.type)
        return known.get(value, value)

    return again(index)


def _follow(b: Builder, value: Node, route: Route) -> Node:
    if not route:
        return value
    step, *rest = route
    if isinstance(step, int):
        return _follow(b, b.emit(TUPLE_GET, value, attr=step), tuple(rest))
    return unless_null(b, value, lambda: [_follow(b, get(b, value, step), tuple(rest))])[0]


def tests_of_rows(
    b: Builder, trip: SharedTrip, memory: TripMemory, given: list[Node]
) -> tuple[tuple[RowsOfTrip, ...], list[Node]]:
    """The rows of a job, and its operands `held` and `indices`."""
    written = [(x, rows) for x, rows in memory.rows.items() if x in given]

    def total(*terms: Node) -> Node:
        return reduce(partial(b.emit, ADD), (_in_trip_zero(b, trip, x) for x in terms))

    return tuple(RowsOfTrip(given.index(x), rows.axis, rows.step) for x, rows in written), [
        *(_follow(b, root, route) for root, route in memory.held if written),
        *(x for _, rows in written for x in (total(rows.index, *rows.offsets), total(rows.width))),
    ]


def outline(slice_: SerialSlice, replay: SliceRun, memory: TripMemory) -> None:
    """The loop keeps its head and its end, and goes round once for each wave of pieces."""
    trip, counted = slice_.trip, slice_.trip.counted
    queues = {f"{QUEUE}{i}": List(value.type) for i, value in enumerate(replay.handed)}
    result = Record(PIECE, {_STOP: INT, **queues}) if slice_.serial else None
    piece = _piece(slice_, replay, result)
    given = close_over(piece)

    b = Builder(wave := Graph(), position=trip.loop.position)
    rows, tests = tests_of_rows(b, trip, memory, given)
    operands = *trip.ends, *given, *tests, constant(0)
    node = b.emit(PARALLEL, piece.constant(), *operands, attr=ParallelJob(rows))
    reached, carried = node.add_result(INT, "reached"), list[Node](trip.carried)
    if result:
        pieces = node.add_result(List(result), "pieces")
        with b.loop([constant(0), counted.counter, *carried]) as loop:
            (index, start, *carried), loop.attr = list[Node](b.graph.parameters), REMAINDER
            b.branch(
                b.emit(LESS, index, b.emit(LENGTH, pieces)), tuple, lambda: b.exit(loop, carried)
            )
            made = b.emit(GET_ITEM, pieces, index)
            stop, *lists = (get(b, made, name) for name in result.fields)
            following = write_replay(b, replay, [start, stop], carried, lists)
            b.repeat(loop, [b.apply(ADD, index, 1), stop, *following])
        carried = list(loop.results)
    end_trip(b, trip, reached, carried)
    replace_trip(trip, wave)


def end_trip(b: Builder, trip: SharedTrip, reached: Node, carried: Sequence[Node]) -> None:
    values = counters_at(b, trip, reached) | dict(zip(trip.carried, carried, strict=True))
    b.emit(REPEAT, *map(values.__getitem__, trip.body.parameters), attr=trip.loop, type=NONE)


def replace_trip(trip: SharedTrip, nodes: Graph) -> None:
    """Puts the nodes of a graph in place of all that follows the loop's test."""
    branch, body = trip.counted.branch, trip.body.body
    while branch.next:
        body.remove(branch.next)
    stay, branch.results = branch.regions[0], []
    stay.body = Body(stay)
    Builder(stay, position=branch.position).exit(branch)
    for node in nodes.body:
        nodes.body.remove(node)
        body.insert(node)
