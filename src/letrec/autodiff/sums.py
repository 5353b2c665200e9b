"""The loops that leave just one sum, whose gradient needs no tape of the whole loop.

All terms of a sum have one cotangent. So a trip can be reversed as it ends, with a cotangent of
one, and the reverse sweep only scales the total. The pieces then stand for the derivative of the
sum, and the replay adds the terms in order for its value.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from letrec.analysis.moves import receivers
from letrec.autodiff.leaves import is_float, leaves, map_leaves, read_leaf
from letrec.ir.builder import Builder, null
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.primitive import Effect
from letrec.ir.types import FLOAT
from letrec.parallel.memory import TripMemory
from letrec.parallel.outlining import LoopCopy
from letrec.parallel.slices import BINDERS, OVERFLOW_TESTS, SerialSlice, SliceRun
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.heap import APPEND
from letrec.primitives.scalar import ADD, CAST, SELECT, STOP_GRADIENT, SUBTRACT, WITH_SLOPE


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


def the_sum(slice_: SerialSlice, replay: SliceRun, memory: TripMemory) -> Node | None:
    """The one float with a derivative that goes round. Its terms do not depend on it."""
    if memory.in_order or slice_.tails or any(node.op is LOOP for node in slice_.nodes):
        return None
    trip, serial, is_constant = slice_.trip, slice_.serial, _constants(slice_)
    totals = [x for x in trip.carried if not is_constant(x)]
    passed = (leaf for x in (*trip.carried, *replay.handed) for leaf in leaves(x.type).values())
    if len(totals) != 1 or not all(map(is_float, passed)):
        return None
    if any(len(leaves(member)) > 1 for member in totals[0].type.members):
        return None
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
                    return None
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
            return None
    for node in trip.nodes:
        pairs = zip(node.args, receivers(node), strict=True) if node.op in BINDERS else ()
        if any((x in sums) != (to in sums) for x, to in pairs):
            return None
    if not {x for x in trip.carried if x in sums} <= {*totals}:
        return None
    return totals[0]


def _is_conversion(node: Apply) -> bool:
    return node.op is RETAG or (node.op is CAST and is_float(node.type))


def _unconverted(term: Node, serial: set[Node]) -> Node:
    """Each arm of a branch on the total's class has a conversion of its own."""
    while term in serial and isinstance(term, Apply) and _is_conversion(term) and leaves(term.type):
        term = term.args[0]
    return term


def write_sum(
    b: Builder,
    slice_: SerialSlice,
    replay: SliceRun,
    ends: Sequence[Node],
    queues: Sequence[Node],
    total: Node,
) -> Node:
    """The trips between two `ends`, and the sum of their terms. What they queue is constant."""
    trip, (start, stop) = slice_.trip, ends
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
    return _as_float(b, copy.carried[trip.carried.index(total)])  # type: ignore[arg-type]


def _as_float(b: Builder, total: Node) -> Node:
    """The float that it holds, or zero."""
    found = (read_leaf(b, total, path) for path in leaves(total.type))
    return reduce(partial(b.emit, ADD), (b.emit(CAST, leaf, type=FLOAT) for leaf in found))


def _with_floats(b: Builder, value: Node, change: Callable[[Node], Node]) -> Node:
    def changed(leaf: Node) -> Node:
        made = change(leaf)
        return made if made.type is leaf.type else b.emit(CAST, made, type=leaf.type)

    return map_leaves(b, value, leaves(value.type), lambda _, leaf: changed(leaf))


def with_slope(b: Builder, total: Node, before: Node, terms: Node) -> Node:
    """The replay gives only the value. A term that needs no queue would else count twice."""
    slope = b.emit(ADD, _as_float(b, before), terms)

    def changed(leaf: Node) -> Node:
        return b.emit(WITH_SLOPE, b.emit(STOP_GRADIENT, leaf), b.emit(CAST, slope, type=leaf.type))

    return _with_floats(b, total, changed)
