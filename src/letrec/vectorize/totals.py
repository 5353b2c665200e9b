"""The slope of a running sum, for a strip that is yet to be reversed.

The value takes its terms in order. Its slope need not, and so the serial phase has no reverse.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Apply, Node
from letrec.primitives import scalar as op
from letrec.primitives.lanes import SUM_LANES
from letrec.vectorize.buffers import LaneBuffers
from letrec.vectorize.phases import Phases


def _plain_sums(phases: Phases) -> Iterator[tuple[int, Apply, Node]]:
    """The variables that only take one term in each trip: the place, the step and the term."""
    body, users = phases.body, defaultdict[Node, list[Apply]](list)
    for node in body.nodes:
        for arg in node.args:
            users[arg].append(node)
    again, *others = body.jumps[body.loop]
    pairs = enumerate(zip(body.graph.parameters, again.args, strict=True))
    for place, (total, step) in () if others or phases.may_leave else pairs:
        if isinstance(step, Apply) and users[total] == [step] and users[step] == [again]:
            is_first = step.args[0] is total
            is_sum = step.op is op.ADD or (step.op is op.SUBTRACT and is_first)
            if is_sum and op.kind_of(step) == "f" and step.args[is_first] in phases.handed:
                yield place, step, step.args[is_first]


def slope_by_lanes(
    b: Builder,
    phases: Phases,
    buffers: LaneBuffers,
    fresh: Node,
    before: Sequence[Node],
    after: list[Node],
) -> None:
    """Changes the variables `after` a strip, in which the `fresh` lanes have made their trips."""
    for place, step, term in _plain_sums(phases):
        terms = buffers.vector((term, 0))
        share = b.emit(SUM_LANES, b.emit(op.SELECT, fresh, terms, null(terms.type)))
        slope = b.emit(step.op, before[place], share)
        after[place] = b.emit(op.WITH_SLOPE, b.emit(op.STOP_GRADIENT, after[place]), slope)
