"""Finds the loops whose trips threads can share in both sweeps of a gradient.

As in `parallel/`, a function makes a piece of the trips and queues what has to keep its order. Here
it is called by an `in_pieces` node, for which reverse mode has a rule. The replay that follows is
differentiated like any other code, and sends its cotangents back through the queues.

Unless it leaves one sum, the loop goes round once for each *round* of trips. Those do not depend on
the memory in use, so segments, which end only between rounds, change no bit.
"""

from collections.abc import Callable, Container
from contextlib import suppress
from functools import partial

from letrec.analysis.moves import all_leaves
from letrec.analysis.repetition import repeated_nodes
from letrec.autodiff.orders import first_order
from letrec.autodiff.sums import the_sum, with_slope, write_sum
from letrec.errors import Position
from letrec.ir.builder import Builder, constant
from letrec.ir.control import BRIEF
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import FLOAT, INT, STR, Array, List, Scalar
from letrec.parallel import called
from letrec.parallel.estimates import Estimate
from letrec.parallel.memory import TripMemory
from letrec.parallel.outlining import (
    close_over,
    end_trip,
    replace_trip,
    start_piece,
    tests_of_rows,
    write_replay,
    write_trips,
)
from letrec.parallel.rows import RowFinder
from letrec.parallel.selection import Selection
from letrec.parallel.slices import SerialSlice, SliceRun
from letrec.parallel.trips import SharedTrip, Unshareable
from letrec.primitives.array import SCATTER
from letrec.primitives.derivative import REQUESTS, Keeping
from letrec.primitives.heap import NEW_LIST
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.memory import IN_ROUND
from letrec.primitives.parallel import IN_PIECES, QUEUE_ROOM, Pieces
from letrec.primitives.replay import CHECKPOINT
from letrec.primitives.scalar import ADD, CAST, DIVIDE, MAXIMUM, MINIMUM, SUBTRACT

_LEAST_FOR_AN_ARRAY = 1000
"""The cost of a trip that repays copying an array from its piece, and the cotangent back."""
_TAPE_OF_ROUND, _ROUNDS_IF_UNSURE, _LEAST_WORK_OF_ROUND = float(32 << 20), 32.0, 500_000.0


def find_pieces(
    entry: Graph, only: Container[Position | None] | None, verdicts: dict[Apply, str]
) -> dict[Apply, str]:
    """A `vmap` of a derivative waits for its blocks. The pass then runs again, `only` for those."""
    roots, homes = first_order(entry, CHECKPOINT)
    nodes = list(nodes_in(functions(entry)))
    saving = functions(*(f for node in nodes if node.op is CHECKPOINT for f in called(node)))
    in_loops = {node for root in roots for node in repeated_nodes(root)}.union(nodes_in(saving))
    lasting = functions(*(f for n in nodes if isinstance(n.attr, Keeping) for f in called(n)))
    selection, taken = Selection(entry, verdicts), set[Position | None]()

    def plan(trip: SharedTrip) -> Callable[[], None]:
        if any(node.op is SCATTER and node.attr for node in trip.home.walk()):
            raise Unshareable("its products are batched instead")
        ops = {node.op for node in trip.all_nodes}
        if OWN_ROW in ops and not ops.isdisjoint(REQUESTS):
            raise Unshareable("under a gradient, it has a `vmap` that waits for a derivative")
        if trip.loop.position in taken:
            raise Unshareable("it only makes the trips that blocks have left")
        slice_, replay, memory = selection.slices(trip, in_turn=True)
        if memory.totals:
            with suppress(Unshareable):  # with queues, threads share the forward sweep too
                _require_copies((queued := selection.slices(trip))[1], selection)
                slice_, replay, memory = queued
        writes = memory.rows or memory.filled or memory.totals
        total = None if writes else the_sum(slice_, replay, memory)
        if not total and trip.home in lasting:
            raise Unshareable("a pullback keeps its tape")
        if not total:
            _require_copies(replay, selection)
        if memory.filled:
            taken.add(trip.loop.position)
        how = partial(
            Pieces,
            is_sum=bool(total),
            is_in_loop=trip.loop in in_loops,
            retract=partial(selection.retract, trip.loop),
        )
        is_repeated = trip.loop in selection.repeated
        return partial(_rewrite, slice_, replay, memory, total, how, is_repeated)

    return selection.transform(homes, plan, lambda loop: only is None or loop.position in only)


def _require_copies(replay: SliceRun, selection: Selection) -> None:
    """What a piece makes stays its own until it is reversed, so the replay gets copies."""
    trip, arrays = replay.trip, 0.0
    for value in replay.handed:
        for leaf in all_leaves(value.type).values():
            if not (isinstance(leaf, Scalar | Array) or leaf is STR):
                at = value if isinstance(value, Apply) else None
                raise Unshareable("under a gradient, the trips must leave no lists or objects", at)
            arrays += selection.costs.frequency(value, trip) * isinstance(leaf, Array)
    if selection.costs.of(trip.nodes, trip) < arrays * _LEAST_FOR_AN_ARRAY:
        raise Unshareable("a trip does too little for the arrays that it leaves")


def _piece(slice_: SerialSlice, replay: SliceRun, total: Node | None) -> Graph:
    """`(start, stop, *queues)`."""
    b, *ends = start_piece(slice_.trip)
    queues = [b.graph.add_parameter(List(value.type), "queue") for value in replay.handed]
    if total:
        result = write_sum(b, slice_, replay, ends, queues, total)
    else:
        write_trips(b, slice_, replay, ends, queues)
        result = constant(None)
    b.ret(result)
    b.graph.result_type = result.type
    return b.graph


def _round(b: Builder, trip: SharedTrip, estimate: Estimate, may_be_long: bool) -> Node:
    """Its trips. If they may tape far more than it seems, there are many rounds all the same."""
    trips = b.apply(DIVIDE, _TAPE_OF_ROUND, estimate.tape)
    if may_be_long:
        whole = b.emit(CAST, b.emit(SUBTRACT, trip.counted.limit, trip.counted.start), type=FLOAT)
        least = b.apply(DIVIDE, _LEAST_WORK_OF_ROUND, estimate.work)
        part = b.emit(MAXIMUM, b.apply(DIVIDE, whole, _ROUNDS_IF_UNSURE), least)
        trips = b.emit(MINIMUM, trips, part)
    return b.emit(CAST, trips, type=INT)


def _rewrite(
    slice_: SerialSlice,
    replay: SliceRun,
    memory: TripMemory,
    total: Node | None,
    how: Callable[..., Pieces],
    is_repeated: bool,
) -> None:
    trip, piece = slice_.trip, _piece(slice_, replay, total)
    b, start, stop = Builder(Graph(), position=trip.loop.position), *trip.ends
    queues = [b.emit(NEW_LIST, attr=QUEUE_ROOM, type=queue.type) for queue in piece.parameters[2:]]
    given, finder, estimate = close_over(piece), RowFinder(trip), Estimate(b, trip)
    may_be_long = estimate.is_guess and not is_repeated
    if not total:
        left, wanted = b.emit(SUBTRACT, stop, start), _round(b, trip, estimate, may_be_long)
        stop = b.emit(ADD, start, b.emit(IN_ROUND, left, wanted))
    rows, tests = tests_of_rows(b, trip, memory, given)
    for value in (*tests, estimate.work):
        piece.add_parameter(value.type)
    args, written = [start, stop, *queues, *given], {*memory.rows, *memory.filled}

    def is_read_by_rows(value: Node) -> bool:
        found = finder.rows_of(value)
        return not found.may_wrap if found else finder.is_cut_like(value, memory.filled)

    places = range(len(args) - len(given), len(args))
    attr = how(
        given=places,
        written=frozenset(i for i in places if args[i] in written),
        totals=tuple(i for i in places if args[i] in memory.totals),
        by_rows=frozenset(i for i in places if is_read_by_rows(args[i])),
        rows=rows,
        may_be_long=may_be_long,
    )
    slope = b.emit(IN_PIECES, piece.constant(), *args, *tests, estimate.work, attr=attr)
    carried = write_replay(b, replay, [start, stop], trip.carried, queues)
    if total:
        place = trip.carried.index(total)  # type: ignore[arg-type]
        carried[place] = with_slope(b, carried[place], total, slope)
    end_trip(b, trip, stop, carried)
    replace_trip(trip, b.graph)
    trip.loop.attr = BRIEF
