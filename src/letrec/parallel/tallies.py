"""Integers that only count, and so would take years to overflow.

The replay finds an overflow after later trips have been made. So where those write what Python can
see, its integers must be *tallies*: made of small steps, or the sums of such tallies within a trip.
"""

from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.moves import Holder, leaves_in
from letrec.ir.components import reachable
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.traversal import definitions, producer
from letrec.ir.types import Scalar, Type
from letrec.parallel.slices import OVERFLOW_TESTS, SerialSlice
from letrec.primitives import scalar as op

_SMALL = 256
_STEPS = op.ADD, op.SUBTRACT, op.ADD_OVERFLOWS, op.SUBTRACT_OVERFLOWS
_CHOICES = op.SELECT, op.MINIMUM, op.MAXIMUM, op.CAST


def _is_integer(type_: Type) -> bool:
    return isinstance(type_, Scalar) and not type_.is_float


def _is_small(value: Holder) -> bool:
    if isinstance(value, Constant):
        return value.value is NULL or abs(int(value.value)) <= _SMALL
    if not (isinstance(value, Node) and isinstance(value.type, Scalar)):
        return False
    if isinstance(value, Apply) and value.op in (op.CAST, op.REMAINDER):
        return _is_integer(value.args[-1].type) and _is_small(value.args[-1])
    return value.type.dtype.itemsize == 1


def may_overflow(slice_: SerialSlice) -> Apply | None:
    """A test of the serial slice that a run could fail."""
    trip, serial, flow = slice_.trip, slice_.serial, FlowGraph(_is_integer)
    steps = [(node, trip.home) for node in (trip.loop, *trip.nodes)]
    steps += [(node, function) for function in trip.callees for node in function.walk()]
    passing = {node for node, function in steps if flow.follow(node, function)}
    own = trip.own.union(*map(definitions, trip.callees)).difference(trip.steps)

    def parts(value: Holder) -> list[Holder]:
        is_plain = isinstance(value, Apply) and value.op in (*_STEPS, *_CHOICES)
        operands = value.args if isinstance(value, Apply) and is_plain else [value]
        found = flow.sources(at for at, _ in leaves_in(operands))
        is_done = _is_small(value) and not (isinstance(value, Apply) and value.op in _STEPS)
        return [] if is_done else [holder for holder, _ in found]

    def counts(value: Holder) -> bool:
        if isinstance(value, Apply) and value.op in _STEPS and value in own:
            large = [arg for arg in value.args if not _is_small(arg)]
            return len(large) < 2 or sum(arg in serial for arg in large) == 1
        if _is_small(value) or isinstance(value, Graph):
            return True
        if not isinstance(value, Node) or value not in own:
            return False
        if isinstance(value, Apply):
            is_choice = value.op in _CHOICES and all(_is_integer(x.type) for x in value.args)
            return is_choice or value in passing
        source = producer(value)
        return not (source and source.op.roles)

    tests = (node for node in slice_.nodes if node.op in OVERFLOW_TESTS)
    risky = (
        test
        for test in tests
        if test.op not in _STEPS or not all(map(counts, reachable(list[Holder]([test]), parts)))
    )
    return next(risky, None)
