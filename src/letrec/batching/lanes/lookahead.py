"""Rewriting a loop so that its call takes results that were worked out a strip at a time."""

from letrec.batching.lanes.sites import CallSite
from letrec.batching.lanes.variation import number_in
from letrec.batching.lanes.widening import ROWS, PointWidener
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.control import CALL, EXIT, RAISE, RETURN, UNREACHABLE
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array, Tuple
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import MAKE_TUPLE, RETAG
from letrec.primitives.array import LOAD, SLICE, STORE, ZEROS
from letrec.primitives.failure import CHECK
from letrec.primitives.kernel import element_type
from letrec.vectorize.axis.stacks import stack_type

STRIP = 256
"""Lanes at a time: the arrays of a walk then stay in the cache."""
FIRST_ALONE = 16
"""Trips that run as written, so that a short loop pays nothing for looking ahead."""
SHORTEST_STRIP = 32
"""A loop that may end unseen looks only as far ahead as it has come, so at most half is wasted."""


def look_ahead(site: CallSite, widener: PointWidener) -> None:
    call, loop = site.call, site.loop
    number = number_in(call.type)
    assert loop.graph and number
    w = Builder(loop.graph, loop, call.position)
    state = widener.open(w)
    parts = number.items if isinstance(number, Tuple) else [number]
    strips = [idioms.variable(w, null(stack_type(part))) for part in parts]
    alone, first = (SHORTEST_STRIP,) * 2 if site.may_end_unseen else (FIRST_ALONE, STRIP)
    place, end, reach = (idioms.variable(w, constant(start)) for start in (-alone, 0, first))

    w = Builder(site.body, call, call.position)
    with w.when(w.emit(op.EQUAL, idioms.get(w, place), idioms.get(w, end))):
        args, count = _coming_arguments(w, site, idioms.get(w, reach))
        idioms.assign(
            w, reach, w.apply(op.MINIMUM, w.apply(op.MULTIPLY, idioms.get(w, reach), 2), STRIP)
        )
        results, is_done = widener.call(w, state, args, count)
        for strip, vector in zip(strips, results, strict=True):
            idioms.assign(w, strip, vector)
        idioms.assign(w, place, constant(0))
        # No place is ever -1 again, so a loop that has given up does not try twice.
        idioms.assign(w, end, w.emit(op.SELECT, is_done, count, constant(-1)))
    index = idioms.advance(w, place, 1)
    is_ready = w.emit(
        op.AND, w.apply(op.GREATER_EQUAL, index, 0), w.emit(op.LESS, index, idioms.get(w, end))
    )

    def take() -> list[Node]:
        loaded = [w.emit(LOAD, idioms.get(w, strip), index) for strip in strips]
        cast = [w.emit(op.CAST, x, type=part) for x, part in zip(loaded, parts, strict=True)]
        found = (
            w.emit(MAKE_TUPLE, *cast, attr=number.kind) if isinstance(number, Tuple) else cast[0]
        )
        return [found if number is call.type else w.emit(RETAG, found, type=call.type)]

    (result,) = w.branch(is_ready, take, lambda: [w.emit(CALL, *call.args)])
    site.body.body.remove(call)
    for node in site.body.walk():
        node.args = [result if arg is call else arg for arg in node.args]


def _coming_arguments(w: Builder, site: CallSite, most: Node) -> tuple[list[Node], Node]:
    """The arguments of this trip and the next ones, as far as they are sure, and their count."""
    # A row is told by its index.
    noted = [
        a.args[1] if isinstance(a, Apply) and isinstance(a.type, Array) else a for a in site.varying
    ]
    vectors = [
        w.emit(ZEROS, most, type=Array(element_type(value.type).dtype, 1)) for value in noted
    ]
    with w.loop([*site.variables, constant(0)]) as ahead:
        *variables, lane = w.graph.parameters
        with w.when(w.emit(op.EQUAL, lane, most)):
            w.exit(ahead, [lane])
        cloner = Cloner()
        cloner.values.update(zip(site.variables, variables, strict=True))
        cloner.copy_nodes(site.course, w.graph)
        _stop_instead(ahead, lane)
        for column, value in zip(vectors, noted, strict=True):
            w.emit(STORE, column, lane, cloner.values.get(value, value))
        following = map(site.next_value, site.variables)
        w.repeat(ahead, [*(cloner.values.get(v, v) for v in following), w.apply(op.ADD, lane, 1)])

    (count,) = ahead.results
    wide: dict[Node, Node] = {}
    for arg, column in zip(site.varying, vectors, strict=True):
        wide[arg] = filled = w.emit(SLICE, column, constant(0), count, constant(1), attr=0)
        if isinstance(arg, Apply) and isinstance(arg.type, Array):
            wide[arg] = w.emit(MAKE_TUPLE, arg.args[0], filled, attr=ROWS)
    return [wide.get(arg, arg) for arg in site.call.args[1:]], count


def _stop_instead(ahead: Apply, lane: Node) -> None:
    """Where a trip would raise or leave its loop, looking ahead ends."""
    nodes = list(ahead.regions[0].walk())
    own = {ahead, *nodes}
    for node in nodes:
        assert node.graph
        w = Builder(node.graph, node, node.position)
        if node.op is CHECK:
            with w.when(w.emit(op.INVERT, node.args[0])):
                w.exit(ahead, [lane])
        elif node.op in (RAISE, RETURN, UNREACHABLE) or (
            node.op.terminates and node.attr not in own
        ):
            w.emit(EXIT, lane, attr=ahead)
        else:
            continue
        node.graph.body.remove(node)
