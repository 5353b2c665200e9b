"""Finds the sums over independent trips whose gradient needs no tape of the whole loop.

All terms of a sum have one cotangent. So a trip can be reversed as it ends, with a cotangent of
one, and the reverse sweep only scales the total. The loop becomes a `summed` node, which stands
for the derivative of the sum, and a replay that adds the terms in order for its value.
"""

from collections.abc import Callable
from functools import partial, reduce

from letrec.analysis.moves import receivers
from letrec.analysis.repetition import repeated_nodes
from letrec.autodiff.leaves import is_float, leaves, map_leaves, read_leaf
from letrec.autodiff.orders import first_order
from letrec.ir.builder import Builder, null
from letrec.ir.control import BRIEF, LOOP
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect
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
from letrec.primitives.parallel import QUEUE_ROOM, SUMMED, Summed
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


def _constants(slice_: SerialSlice) -> Callable[[Node], bool]:
    """Tells what has no derivative, such as the rounding errors that `sum` carries."""
    trip, serial, sloped = slice_.trip, slice_.serial, set[Node]()

    def is_constant(value: Node) -> bool:
        if isinstance(value, Constant) or not leaves(value.type) or value.is_call(STOP_GRADIENT):
            return True
        return value in serial and value not in sloped

    size = -1
    while size < (size := len(sloped)):
        for node in (trip.loop, *trip.nodes):
            if node.op in BINDERS:
                pairs = zip(node.args, receivers(node), strict=True)
                sloped.update(to for x, to in pairs if not is_constant(x))
            elif not all(map(is_constant, node.args)):
                sloped.update([node], node.results)
    return is_constant


def _the_sum(slice_: SerialSlice, replay: SliceRun) -> Node:
    """The one float with a derivative that goes round. Its terms do not depend on it."""
    trip, serial, is_constant = slice_.trip, slice_.serial, _constants(slice_)
    totals = [x for x in trip.carried if not is_constant(x)]
    passed = (leaf for x in (*trip.carried, *replay.handed) for leaf in leaves(x.type).values())
    if len(totals) != 1 or not all(map(is_float, passed)):
        raise Unshareable(_NO_SUM)
    if any(len(leaves(member)) > 1 for member in totals[0].type.members):
        raise Unshareable(_NO_SUM)
    # Each value of the sum, as an earlier one and the terms since.
    sums: dict[Node, tuple[object, ...]] = {totals[0]: (totals[0],)}
    for node in trip.nodes:
        if not (places := [index for index, arg in enumerate(node.args) if arg in sums]):
            continue
        others = [_unconverted(arg, serial) for arg in node.args if arg not in sums]
        terms = sums[node.args[places[0]]]
        is_step = len(places) == 1 and (node.op is ADD or (node.op is SUBTRACT and places == [0]))
        if node.op in BINDERS:
            for place in places:
                to, terms = receivers(node)[place], sums[node.args[place]]
                if node not in serial:
                    sums[to] = (to,)
                elif sums.setdefault(to, terms) != terms:  # a piece may take another way here
                    raise Unshareable(_NO_SUM, node)
        elif node.op is TUPLE_GET:  # a float may have a flag beside it, for its class
            sums.update({node: terms} if leaves(node.type) else {})
        elif is_step and is_constant(others[0]):
            sums[node] = terms
        elif is_step and others[0] not in serial:
            sums[node] = *terms, node.op, others[0]
        elif node.op is SELECT and places == [1, 2] and others[0] not in serial:
            sums[node] = (node,)
        elif _is_conversion(node) or (
            node.op is MAKE_TUPLE and len(leaves(node.type)) == len(places) == 1
        ):
            sums[node] = terms
        elif node.op not in (HAS_TAG, STOP_GRADIENT, *OVERFLOW_TESTS):
            raise Unshareable(_NO_SUM, node)
    for node in trip.nodes:
        pairs = zip(node.args, receivers(node), strict=True) if node.op in BINDERS else ()
        if any((x in sums) != (to in sums) for x, to in pairs):
            raise Unshareable(_NO_SUM, node)
    if not {x for x in trip.carried if x in sums} <= {*totals}:
        raise Unshareable(_NO_SUM)
    return totals[0]


def _is_conversion(node: Apply) -> bool:
    return node.op is RETAG or (node.op is CAST and is_float(node.type))


def _unconverted(term: Node, serial: set[Node]) -> Node:
    """Each arm of a branch on the total's class has a conversion of its own."""
    while term in serial and isinstance(term, Apply) and _is_conversion(term) and leaves(term.type):
        term = term.args[0]
    return term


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
    b.ret(_as_float(b, copy.carried[trip.carried.index(total)]))  # type: ignore[arg-type]
    b.graph.result_type = FLOAT
    return b.graph


def _as_float(b: Builder, total: Node) -> Node:
    """The float that it holds, or zero."""
    found = (read_leaf(b, total, path) for path in leaves(total.type))
    return reduce(partial(b.emit, ADD), (b.emit(CAST, leaf, type=FLOAT) for leaf in found))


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
    queues = [b.emit(NEW_LIST, attr=QUEUE_ROOM, type=queue.type) for queue in piece.parameters[2:]]
    ends = trip.counted.counter, trip.counted.limit
    args, finder = [*ends, *queues, *close_over(piece)], RowFinder(trip)
    rows = ((index, finder.rows_of(x)) for index, x in enumerate(args))
    by_rows = frozenset(index for index, found in rows if found and not found.may_wrap)
    slope = b.emit(
        SUMMED, piece.constant(), *args, attr=Summed(len(queues), by_rows, cost, retract)
    )
    slope = b.emit(ADD, _as_float(b, total), slope)
    carried = write_replay(b, replay, ends, trip.carried, queues)
    place = trip.carried.index(total)  # type: ignore[arg-type]

    def with_slope(leaf: Node) -> Node:
        """The replay gives only the value. A term that needs no queue would else count twice."""
        return b.emit(WITH_SLOPE, b.emit(STOP_GRADIENT, leaf), b.emit(CAST, slope, type=leaf.type))

    carried[place] = _with_floats(b, carried[place], with_slope)
    end_trip(b, trip, ends[1], carried)
    replace_trip(trip, b.graph)
    trip.loop.attr = BRIEF
