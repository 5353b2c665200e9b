"""The intrinsics of `library/scipy/implicit.py`."""

import math

from letrec.dataclass import dataclass
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.ir.builder import constant
from letrec.ir.control import CALL
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, Tuple
from letrec.library import intrinsics
from letrec.library.registry import takes_unions
from letrec.primitives.derivative import (
    ANCHOR,
    CARRIER,
    DIRECTION,
    FROZEN,
    JVP,
    VARIES,
    CustomCall,
    Probe,
)
from letrec.semantics.derivatives import jvp, make_derivative
from letrec.semantics.derivatives.invocations import Differentiated
from letrec.semantics.derivatives.leaves import bundle


@dataclass(frozen=True)
class _Carrier(Wrapper):
    name = "carrier"

    def write(self, e: Caller, args: list[Node]) -> Node:
        return e.apply(args[0], args[1:], ())


class _Frozen(_Carrier):
    name = "frozen"

    def inner_order(self, order: float) -> float:
        return 0


@dataclass(frozen=True)
class _Probed(Differentiated):
    name = "probed"

    def write(self, e: Caller, args: list[Node]) -> Node:
        return bundle(e, e.pack([e.apply(args[0], args[1:], ())]), constant(None))


def _order(e: Caller) -> int:
    specialization, order = e.specialization, math.ceil(e.specialization.order)
    specialization.assumptions.append(lambda: math.ceil(specialization.order) == order)
    return order


@rule(intrinsics.derivative_order)
def _derivative_order(e: Caller) -> Node:
    return constant(_order(e))


@rule(intrinsics.varies)
@takes_unions
def _varies(e: Caller, *values: Node) -> Node:
    if not _order(e):
        return constant(False)
    return e.emit(VARIES, e.pack(map(e.allocated, values)))


@rule(intrinsics.anchor)
@takes_unions
def _anchor(e: Caller, *values: Node) -> Node:
    return e.emit(ANCHOR, e.pack(map(e.allocated, values)))


@rule(intrinsics.surroundings)
def _surroundings(e: Caller, function: Node) -> Node:
    return bundle(e, e.globals, function)


@rule(intrinsics.frozen_call)
@takes_unions
def _frozen(e: Caller, function: Node, *args: Node) -> Node:
    if not _order(e):
        return e.apply(function, args, ())
    callee, operands = e.specialize(_Frozen(), [function, *map(e.allocated, args)])
    attr, type_ = CustomCall("frozen", len(operands) - 1, 0), callee.graph.result_type
    return e.unless_raised(e.emit(FROZEN, *operands, attr=attr, type=e.lattice.canonical(type_)))


@rule(intrinsics.carrier_call)
@takes_unions
def _carrier(e: Caller, function: Node, *args: Node) -> Node:
    callee, operands = e.specialize(_Carrier(), [function, *map(e.allocated, args)])
    type_ = e.lattice.canonical(callee.graph.result_type)
    return e.unless_raised(e.emit(CARRIER, *operands, type=type_))


@rule(intrinsics.value_and_tangent)
def _value_and_tangent(e: Caller, function: Node, x: Node, tangent: Node) -> Node:
    return jvp(e, function, e.pack([x]), e.pack([tangent]))


@rule(intrinsics.value_and_gradient)
def _value_and_gradient(e: Caller, function: Node, x: Node) -> Node:
    return e.call(make_derivative("grad", True, e, function), x)


@rule(intrinsics.direction)
@takes_unions
def _direction(e: Caller, value: Node) -> Node:
    return e.emit(DIRECTION, value)


@rule(intrinsics.nudged)
def _nudged(e: Caller, around: Node) -> Node:
    return e.emit(DIRECTION, around, attr=intrinsics.NUDGE)


@rule(intrinsics.call_in)
def _call_in(e: Caller, around: Node, *args: Node) -> Node:
    outside, function = e.unpack(around)
    callee, (graph, _, *operands) = e.specialize(_Carrier(), [function, *args])
    type_ = e.lattice.canonical(callee.graph.result_type)
    return e.unless_raised(e.emit(CALL, graph, outside, *operands, type=type_))


@rule(intrinsics.probe)
def _probe(e: Caller, function: Node, around: Node, primals: Node, tangents: Node) -> Node:
    # What the function can raise here, it has raised in the solve itself, near enough.
    handler, e.handler = e.handler, None
    callee, operands = e.specialize(_Probed(), [function, *e.unpack(primals)])
    e.handler = handler
    given = [*e.unpack(around), *e.unpack(tangents)]
    given = [e.coerce(t, value.type) for t, value in zip(given, operands[1:], strict=True)]
    result = e.lattice.canonical(callee.graph.result_type)
    type_ = Tuple([result, result.items[0]]) if isinstance(result, Tuple) else NEVER
    node = e.emit(JVP, *operands, *given, attr=Probe(range(len(given))), type=type_)
    pair, tangent = e.unpack(node)
    return e.pack([*e.unpack(e.unpack(pair)[0]), *e.unpack(tangent)])
