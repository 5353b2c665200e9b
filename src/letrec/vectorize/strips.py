"""Rewriting a loop to make its trips a *strip* at a time, for as long as it can.

The loop as it was written stays. It makes the trips that no strip has made: all of them if they are
few or the arrays overlap, the last few, and those of a strip that was given up. So it is what
raises any exception, after just the writes that come before.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from letrec.analysis.buffers import has_distinct_elements
from letrec.ir.builder import Builder, constant
from letrec.ir.control import LOOP, REMAINDER, REPEAT, UNREACHABLE
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import INT, NONE, Vector
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import OVERLAPS
from letrec.primitives.failure import CHECK
from letrec.primitives.idioms import copy_array, store_array
from letrec.primitives.lanes import RAMP
from letrec.vectorize.buffers import LaneBuffers
from letrec.vectorize.layouts import are_distinct, is_dense
from letrec.vectorize.plans import StripPlan
from letrec.vectorize.serial import SerialPhase
from letrec.vectorize.totals import slope_by_lanes
from letrec.vectorize.widening import ParallelPhase

_ALL = 2**63 - 1
_FIRST_PAUSE = 2
"""If the first strip fails, that is most often at the edge of a stencil."""


def make_strips(plan: StripPlan, is_piece: bool, is_final: bool) -> None:
    """The loop's node goes round once for each run of strips, and holds the scalar loop.

    Where a piece of a parallel loop starts must not decide which of its trips round as lanes do.
    """
    body = plan.trip.body
    outer, counted = body.loop, body.counted
    outer.regions = []
    b = Builder(outer.add_region(), position=outer.position)
    variables = [b.graph.add_parameter(x.type, x.name) for x in body.graph.parameters]
    pause = b.graph.add_parameter(INT)
    outer.args.append(constant(_FIRST_PAUSE))
    with b.block() as strips:
        _Strips(plan, b, strips).write(
            variables, pause, is_piece and plan.rounds_otherwise, is_final
        )
    *reached, stop, pause = strips.results  # type: ignore[assignment]

    jumps = [node for node in body.graph.walk() if node.op is REPEAT and node.attr is outer]
    scalar, outer.attr = b.emit(LOOP, *reached, attr=outer.attr or REMAINDER, type=NONE), None
    scalar.regions, body.graph.owner = [body.graph], scalar
    for jump in jumps:
        jump.attr = scalar
    b.emit(UNREACHABLE)
    if plan.may_give_up:
        b = Builder(body.graph, counted.branch, counted.branch.position)
        counted.branch.args = [
            b.emit(op.LESS, counted.counter, b.emit(op.MINIMUM, counted.limit, stop))
        ]
        last = counted.branch.regions[1]
        with b.inside(last, last.body.first), b.when(counted.test):
            b.repeat(outer, [*body.graph.parameters, pause])


class _Strips:
    """`done` gives the loop's variables, where strips may start again, and the next such pause."""

    def __init__(self, plan: StripPlan, builder: Builder, done: Apply) -> None:
        self._plan, self._b, self._done = plan, builder, done
        self._trip, self._body = plan.trip, plan.trip.body
        self._place = self._body.graph.parameters.index(self._body.counted.counter)  # type: ignore[arg-type]

    def write(self, first: Sequence[Node], pause: Node, keeps_step: bool, is_final: bool) -> None:
        b, plan, lanes = self._b, self._plan, self._plan.lanes
        self._prepare(first, pause)
        buffers = LaneBuffers(b, lanes)
        with b.loop(first) as loop:
            loop.attr = self._body.loop.attr
            variables = list(b.graph.parameters)
            counter = variables[self._place]
            left = b.emit(op.SUBTRACT, self._trip.limit, counter)
            is_over = b.apply(op.LESS, left, 1 if plan.overlaps else lanes)
            b.exit_if(is_over, self._done, [*variables, constant(_ALL), pause])
            # The last strip starts early, and drops what it finds for the trips that are done.
            count = b.apply(op.MINIMUM, left, lanes) if plan.overlaps else constant(lanes)
            done = b.apply(op.SUBTRACT, lanes, count)

            starts = self._moved(variables, b.emit(op.NEGATIVE, done))
            saved = self._save(starts) if plan.may_give_up else {}
            with b.block() as strip:
                give_up = partial(b.exit, strip)
                widener = ParallelPhase(plan, b, buffers, give_up)
                widener.write(starts, self._fresh(done))
                if self._trip.phases.kept:
                    drops = plan.memory.written and self._trip.phases.can_be_dropped
                    serial = SerialPhase(self._trip.phases, b, buffers, give_up if drops else None)
                    following = serial.write(variables, self._place, done, count)
                    if not is_final:
                        phases, fresh = self._trip.phases, self._fresh(done)
                        slope_by_lanes(b, phases, buffers, fresh, variables, following)
                else:
                    following = self._moved(variables, count)
                widener.commit()
                b.repeat(loop, following)
            for view, copy in saved.items():
                store_array(b, view, copy)
            if keeps_step:  # strips resume only where a piece could start
                past = b.emit(op.SUBTRACT, counter, first[self._place])
                past = b.apply(op.REMAINDER, past, plan.fewest_trips)
                length = b.apply(op.SUBTRACT, plan.fewest_trips, past)
            else:  # strips that fail at once are tried ever more rarely
                is_first = b.emit(op.EQUAL, counter, first[self._place])
                length = b.emit(op.SELECT, is_first, pause, constant(lanes))
            stop = b.emit(op.ADD, counter, b.emit(op.MINIMUM, length, left))
            b.exit(self._done, [*variables, stop, b.apply(op.MULTIPLY, length, 2)])
        b.emit(UNREACHABLE)

    def _save(self, starts: Sequence[Node]) -> dict[Node, Node]:
        values = dict[Node, Node](zip(self._body.graph.parameters, starts, strict=True))
        views = self._plan.memory.sweeps.within_reach(self._b, lambda x: values.get(x, x))
        return {view: copy_array(self._b, view) for view in views}

    def _moved(self, variables: Sequence[Node], trips: Node) -> list[Node]:
        """The loop's variables, with the counters so many trips further."""
        b, steps = self._b, map(self._body.steps.get, self._body.graph.parameters)
        return [
            b.emit(op.ADD, variable, b.apply(op.MULTIPLY, trips, step)) if step else variable
            for variable, step in zip(variables, steps, strict=True)
        ]

    def _fresh(self, done: Node) -> Node:
        """The mask of the lanes whose trips are yet to be made."""
        b, lanes = self._b, self._plan.lanes
        if self._plan.is_idempotent or not self._plan.overlaps:
            return constant(True, Vector(np.bool_, lanes))
        places = b.emit(RAMP, b.emit(op.NEGATIVE, done), attr=1, type=Vector(np.int64, lanes))
        return b.apply(op.GREATER_EQUAL, places, 0)

    def _prepare(self, first: Sequence[Node], pause: Node) -> None:
        """Runs the prelude, and leaves all to the scalar loop unless the arrays allow strips."""
        b, trip, memory = self._b, self._trip, self._plan.memory

        def require(test: Node) -> None:
            b.exit_if(b.emit(op.INVERT, test), self._done, [*first, constant(_ALL), pause])

        def require_enough_trips() -> None:
            require(b.emit(op.LESS, first[self._place], trip.limit))
            left = b.emit(op.SUBTRACT, trip.limit, first[self._place])
            require(b.apply(op.GREATER_EQUAL, left, self._plan.fewest_trips))

        if trip.limit.graph is not trip.prelude:
            require_enough_trips()
        for node in trip.prelude.body:
            trip.prelude.body.remove(node)
            if node.op is CHECK:
                require(node.args[0])
            else:
                b.insert(node)
            if trip.limit in (node, *node.results):
                require_enough_trips()
        pairs = memory.apart.get(None, ())
        written = memory.written
        dense = dict.fromkeys(access.args[0] for access in self._plan.dense)
        for array in dict.fromkeys(chain(written, dense, *pairs)):
            require(b.emit(op.INVERT, b.emit(IS_NULL, array)))
        for array in dense:
            require(is_dense(b, array))
        for pair in pairs:
            require(b.emit(op.INVERT, b.emit(OVERLAPS, *pair)))
        for array in written:
            if not has_distinct_elements(array):
                require(are_distinct(b, array))
