"""The blocks of a loop that only fills rows. The loop follows them, for the trips that are left."""

from collections.abc import Sequence

from letrec.analysis.loops import CountedLoop
from letrec.analysis.moves import whole
from letrec.analysis.rounding import Rounding
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Graph, Node
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.vectorize.blocks.claims import (
    BLOCKED,
    REFUSED,
    WORK,
    calls_at_points,
    claim,
    reached_by,
)
from letrec.vectorize.blocks.courses import Course
from letrec.vectorize.blocks.sizes import FIRST, BlockWidener
from letrec.vectorize.blocks.trips import outline
from letrec.vectorize.blocks.work import Work, require_points
from letrec.vectorize.items.functions import GIVEN_UP
from letrec.vectorize.items.limits import FitVariation, Unfit
from letrec.vectorize.items.variation import Variation


def run_in_blocks(entry: Graph, loop: Apply) -> str | None:
    """For the loop of a `vmap`. Gives the verdict, unless there was nothing to gain."""
    counted = CountedLoop.of(loop)
    if not counted or len(loop.args) > 1 or any(x.op.effect for x in counted.head):
        return None
    calls, has_arrays = calls_at_points(loop), any(x.op in WORK for x in reached_by(loop))
    try:
        require_points(loop, () if has_arrays else calls)
        trip, free = outline(counted)
        variation = FitVariation(trip, [whole(trip.parameters[0])], trip.parameters[0])
        work, fewest = Work(variation, loop), FIRST + 1
        exact = work.is_exact(Rounding(entry), reached_by(loop))
        if calls and not has_arrays:
            work.require_common_walk()
            fewest = work.fewest
        else:
            # Copies of arrays keep items off the lanes, so only blocks give them a vector `sin`.
            work.nodes += [x for x in work.steps if getattr(x.op, "libm", None) and not exact]
            if not work.is_enough:
                return None
        w, widener = Builder.ahead_of(loop), BlockWidener(work, exact, is_asked=True)
    except Unfit as unfit:
        return f"{'run item by item' if has_arrays else REFUSED}: {unfit}"
    ends = counted.start, Course(loop).hoisted(w, counted.limit)
    loop.args = [write_blocks(w, ends, widener, free, loop.attr, fewest)]
    claim(reached_by(loop))
    return verdict_of(variation)


def verdict_of(variation: Variation) -> str:
    lines = sorted({x.position.line for x in variation.singly if x.position and x.regions})
    where = f", but item by item at line {', '.join(map(str, lines))}" if lines else ""
    return BLOCKED + where


def write_blocks(
    w: Builder,
    ends: Sequence[Node],
    widener: BlockWidener,
    given: Sequence[Node],
    attr: str | None,
    fewest: int,
) -> Node:
    """The blocks between two `ends`, unless they have too few items. Gives how far they got."""
    origin, limit = ends
    with w.block() as done:
        total = w.emit(op.SUBTRACT, limit, origin)
        w.exit_if(w.apply(op.LESS, total, fewest), done, [origin])
        count = widener.first_size(w, total)
        (_, state), first = widener.call(w, origin, given, count), w.emit(op.ADD, origin, count)
        w.exit_if(idioms.get(w, state, GIVEN_UP), done, [origin])
        size, reached = widener.best_size(w, state, count), idioms.variable(w, limit)
        is_over = w.emit(op.OR, w.emit(op.EQUAL, first, limit), w.apply(op.LESS, size, FIRST))
        w.exit_if(is_over, done, [first])
        # The last block takes what is left, unless that is more than half of one.
        left = w.emit(op.ADD, w.emit(op.SUBTRACT, limit, first), w.apply(op.FLOOR_DIVIDE, size, 2))
        blocks = w.apply(op.MAXIMUM, w.emit(op.FLOOR_DIVIDE, left, size), 1)
        with idioms.each(w, blocks, attr) as index:
            start = w.emit(op.ADD, first, w.emit(op.MULTIPLY, index, size))
            is_last = w.emit(op.EQUAL, w.apply(op.ADD, index, 1), blocks)
            count = w.emit(op.SELECT, is_last, w.emit(op.SUBTRACT, limit, start), size)
            has_given_up = idioms.get(w, widener.call(w, start, given, count)[1], GIVEN_UP)
            # Threads can share only a loop that runs to its end.
            if widener.may_spin:
                w.exit_if(has_given_up, done, [start])
            end = w.emit(op.SELECT, has_given_up, start, limit)
            idioms.assign(w, reached, w.emit(op.MINIMUM, idioms.get(w, reached), end))
        w.exit(done, [idioms.get(w, reached)])
    return done.results[0]
