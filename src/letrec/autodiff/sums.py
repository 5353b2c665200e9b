"""Finds the sums over independent trips whose gradient needs no tape of the whole loop.

All terms of a sum have one cotangent. So a trip can be reversed as it ends, with a cotangent of
one, and the reverse sweep only scales the total. The loop becomes a `summed` node, which stands
for the derivative of the sum, and a replay that adds the terms in order for its value.
"""

from collections.abc import Callable
from functools import partial

from letrec.analysis.moves import receivers
from letrec.analysis.repetition import repeated_nodes
from letrec.autodiff.leaves import is_float, leaves, map_leaves, read_leaf
from letrec.autodiff.orders import first_order
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import BRIEF, IF, LOOP
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import subtree
from letrec.ir.types import FLOAT, List
from letrec.parallel.costs import Costs
from letrec.parallel.outlining import (
    LoopCopy,
    close_over,
    end_trip,
    replace_trip,
    start_piece,
    write_replay,
)
from letrec.parallel.rows import RowFinder
from letrec.parallel.selection import Selection
from letrec.parallel.slices import BINDERS, OVERFLOW_TESTS, SerialSlice, SliceRun
from letrec.parallel.trips import SharedTrip, Unshareable
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.array import SCATTER
from letrec.primitives.heap import APPEND, NEW_LIST
from letrec.primitives.parallel import SUMMED, Summed
from letrec.primitives.scalar import ADD, CAST, SELECT, STOP_GRADIENT, SUBTRACT, WITH_SLOPE

_FEW_TRIPS = 4
"""Of an inner loop. To guess high would make pieces too short for their private shadows."""
_NO_SUM = "under a gradient, all that the trips leave must be one sum"


def find_sums(entry: Graph) -> dict[Apply, str]:
    """Only a loop that a first-order gradient runs once, since each run costs a copy of shadows."""
    roots, homes = first_order(entry)
    repeated = {node for root in roots for node in repeated_nodes(root)}
    selection = Selection(entry)
    low_costs = Costs(_FEW_TRIPS)

    def plan(trip: SharedTrip) -> Callable[[], None]:
        if trip.loop in repeated:
            raise Unshareable("under a gradient, it is inside another loop")
        if any(node.op is SCATTER and node.attr for node in trip.home.walk()):
            raise Unshareable("its products are batched instead")
        slice_, replay, memory = selection.slices(trip)
        if (
            memory.rows
            or memory.in_order
            or slice_.tails
            or any(n.op is LOOP for n in slice_.nodes)
        ):
            raise Unshareable(_NO_SUM, next(iter(memory.in_order), None))
        total, cost = _the_sum(slice_, replay), low_costs.of(trip.nodes, trip)
        return partial(_rewrite, slice_, replay, total, cost, partial(selection.retract, trip.loop))

    return selection.transform(homes, plan)


def _the_sum(slice_: SerialSlice, replay: SliceRun) -> Node:
    """The one float that goes round. Whatever it holds, a trip adds the same terms to it."""
    trip, serial = slice_.trip, slice_.serial
    totals = [x for x in trip.carried if leaves(x.type)]
    passed = (leaf for x in (*totals, *replay.handed) for leaf in leaves(x.type).values())
    if len(totals) != 1 or not all(map(is_float, passed)):
        raise Unshareable(_NO_SUM)
    if any(len(leaves(member)) > 1 for member in totals[0].type.members):
        raise Unshareable(_NO_SUM)
    sums, tags, terms = set[Node](totals), set[Node](), dict[Apply, tuple[object, Node]]()
    for node in trip.nodes:
        if not (places := [index for index, arg in enumerate(node.args) if arg in sums]):
            continue
        others = [arg for arg in node.args if arg not in sums]
        is_step = node.op is ADD or (node.op is SUBTRACT and places == [0])
        is_choice = node.op is SELECT and places == [1, 2] and serial.isdisjoint(others)
        if node.op in BINDERS:
            sums.update(receivers(node)[place] for place in places)
        elif node.op is TUPLE_GET:  # a float may have a flag beside it, for its class
            sums.update([node] if leaves(node.type) else [])
        elif node.op is MAKE_TUPLE and len(leaves(node.type)) == len(places) == 1:
            sums.add(node)
        elif node.op is HAS_TAG:
            tags.add(node)
        elif is_step and len(places) == 1 and serial.isdisjoint(others):
            sums.add(node)
            terms[node] = node.op, others[0]
        elif is_choice or node.op is RETAG or (node.op is CAST and is_float(node.type)):
            sums.add(node)
        elif node.op not in OVERFLOW_TESTS:
            raise Unshareable(_NO_SUM, node)
    for node in trip.nodes:
        pairs = zip(node.args, receivers(node), strict=True) if node.op in BINDERS else ()
        if any((x in sums) != (to in sums) for x, to in pairs):
            raise Unshareable(_NO_SUM, node)
        touches = any(not sums.isdisjoint((*step.args, *step.results)) for step in subtree(node))
        if node.regions and node in serial and touches:
            # Such as `sum` has, for a total that starts as the int 0.
            arms = [[terms[n] for n in arm.walk() if n in terms] for arm in node.regions]
            if node.op is not IF or node.args[0] not in tags or arms[0] != arms[1]:
                raise Unshareable(_NO_SUM, node)
    if not {x for x in trip.carried if x in sums} <= {*totals}:
        raise Unshareable(_NO_SUM)
    return totals[0]


def _piece(slice_: SerialSlice, replay: SliceRun, total: Node) -> Graph:
    """`(start, stop, *queues)` gives the sum of its trips' terms. What it queues is constant."""
    trip = slice_.trip
    b, start, stop = start_piece(trip)
    queues = [b.graph.add_parameter(List(value.type), "queue") for value in replay.handed]
    zero: Node = null(next(filter(leaves, total.type.members)))
    zero = zero if zero.type is total.type else b.emit(RETAG, zero, type=total.type)
    first = dict[Node, Node](zip(trip.body.parameters, trip.loop.args, strict=True)) | {total: zero}
    copy = LoopCopy(b, trip, start, stop, [first[x] for x in trip.carried])
    for value, queue in zip(replay.handed, queues, strict=True):
        here = copy.after(value)
        here.emit(
            APPEND, queue, _with_floats(here, copy.values[value], partial(here.emit, STOP_GRADIENT))
        )
    for node in slice_.nodes:
        if Effect.RAISE in node.op.effect:
            copy.remove(node)
    last, result = copy.carried[trip.carried.index(total)], constant(0.0)  # type: ignore[arg-type]
    for path in leaves(total.type):
        result = b.emit(ADD, result, b.emit(CAST, read_leaf(b, last, path), type=FLOAT))  # type: ignore[assignment]
    b.ret(result)
    b.graph.result_type = result.type
    return b.graph


def _with_floats(b: Builder, value: Node, change: Callable[[Node], Node]) -> Node:
    def changed(leaf: Node) -> Node:
        made = change(leaf)
        return made if made.type is leaf.type else b.emit(CAST, made, type=leaf.type)

    return map_leaves(b, value, leaves(value.type), lambda _, leaf: changed(leaf))


def _rewrite(
    slice_: SerialSlice, replay: SliceRun, total: Node, cost: float, retract: Callable[[str], None]
) -> None:
    trip, piece = slice_.trip, _piece(slice_, replay, total)
    b = Builder(Graph(), position=trip.loop.position)
    queues = [b.emit(NEW_LIST, type=queue.type) for queue in piece.parameters[2:]]
    ends = trip.counted.counter, trip.counted.limit
    args, finder = [*ends, *queues, *close_over(piece)], RowFinder(trip)
    rows = ((index, finder.rows_of(x)) for index, x in enumerate(args))
    by_rows = frozenset(index for index, found in rows if found and not found.may_wrap)
    slope = b.emit(
        SUMMED, piece.constant(), *args, attr=Summed(len(queues), by_rows, cost, retract)
    )
    # The slope has every term, so those that need no queue must be constant in the replay too.
    constants = {x: b.emit(STOP_GRADIENT, x) for x in trip.given if is_float(x.type)}
    carried = write_replay(b, replay, ends, trip.carried, queues, constants)
    place = trip.carried.index(total)  # type: ignore[arg-type]

    def with_slope(leaf: Node) -> Node:
        return b.emit(WITH_SLOPE, leaf, b.emit(ADD, leaf, b.emit(CAST, slope, type=leaf.type)))

    carried[place] = _with_floats(b, carried[place], with_slope)
    end_trip(b, trip, ends[1], carried)
    replace_trip(trip, b.graph)
    trip.loop.attr = BRIEF
