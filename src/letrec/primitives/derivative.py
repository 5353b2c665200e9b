"""The request for a derivative, and the tape that its expansion keeps residuals on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from letrec.ir.control import callee, require_flow
from letrec.ir.nodes import NULL, Apply
from letrec.ir.primitive import Effect, Primitive, require
from letrec.ir.types import BOOL, NONE, Array, Heap, Opaque, Tuple, Type

TAPE = Opaque("tape")
CLAIMS = Opaque("claims")


@dataclass(frozen=True, eq=False)
class Channel:
    """Pairs a `tape.push` with the `tape.pop` that takes its values back."""

    def __repr__(self) -> str:
        return ""


def _gradient(node: Apply) -> Type:
    function = callee(node)
    require(function and isinstance(function.result_type, Tuple), node, "a graph giving a pair")
    assert function
    require_flow(node, node.args[1:], function.parameters)
    return Tuple([function.result_type, Tuple(function.parameters[i].type for i in node.attr)])


def _on_tape(node: Apply) -> Type:
    require(node.args[0].type is TAPE and isinstance(node.attr, Channel), node, "a tape")
    return NONE


def _claim(node: Apply) -> Type:
    claims, value = (arg.type for arg in node.args)
    require(claims is CLAIMS and isinstance(value, Array | Heap), node, "an array or heap object")
    return NONE


def _run_claim(node: Apply, claims: list[tuple[int, int, bool]], value: Any) -> None:
    if not isinstance(value, np.ndarray):
        if value is not NULL:
            claims.append((id(value), id(value) + 1, node.attr))
    elif value.size:
        claims.append((*byte_bounds(value), node.attr))


def _run_exclusive(node: Apply, claims: list[tuple[int, int, bool]]) -> np.bool_:
    any_end = written_end = 0
    for start, end, written in sorted(claims):
        if start < (any_end if written else written_end):
            return np.False_
        any_end = max(any_end, end)
        written_end = max(written_end, end) if written else written_end
    return np.True_


GRADIENT = Primitive("gradient", _gradient, effect=~Effect.NONE)
"""`gradient[indices](function, *args)` gives `((value, aux), gradients)`.

The function returns `(value, aux)`, where the value is a scalar or a union of scalars. There is
one gradient for each index, with the type of that argument. Differentiation expands this node.
"""

NEW_TAPE = Primitive("tape.new", lambda node: TAPE, lambda node: [], Effect.ALLOCATE)
PUSH = Primitive(
    "tape.push", _on_tape, lambda node, tape, *values: tape.append(values), Effect.WRITE
)
"""`tape.push[channel](tape, *values)`."""
TAKE = Primitive("tape.pop", _on_tape, lambda node, tape: tape.pop(), Effect.READ | Effect.WRITE)
"""`tape.pop[channel](tape)` has as its results the values of the latest push not yet popped."""

NEW_CLAIMS = Primitive("claims.new", lambda node: CLAIMS, lambda node: [], Effect.ALLOCATE)
"""An empty set of memory ranges, with which a gradient finds shared parts of its arguments."""
CLAIM = Primitive("claims.add", _claim, _run_claim, Effect.WRITE)
"""`claims.add[written](claims, value)` notes the memory of an array or object, unless `NULL`."""
EXCLUSIVE = Primitive("claims.exclusive", lambda node: BOOL, _run_exclusive, Effect.READ)
"""Whether no written range meets another range."""

NO_DERIVATIVE = Primitive("no_derivative", lambda node: node.args[0].type, lambda node, x: x)
"""`no_derivative[what](float)`: the same float. Differentiation refuses an active one."""
