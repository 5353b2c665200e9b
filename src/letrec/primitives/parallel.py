"""Loops whose trips threads may share. Only programs for machine code have these."""

from typing import NamedTuple

from letrec.ir.control import callee, require_flow
from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, require
from letrec.ir.types import NONE, Type


class OwnRows(NamedTuple):
    """Each trip writes one index of an axis of an operand, which moves by `step` between trips."""

    operand: int
    axis: int
    step: int


def _parallel(node: Apply) -> Type:
    piece = callee(node)
    require(piece, node, "a graph")
    assert piece
    require_flow(node, node.args[1 : -1 - len(node.attr)], piece.parameters)
    return NONE


PARALLEL = Primitive("parallel", _parallel, effect=~Effect.NONE)
"""`parallel[rows](piece, start, stop, *given, *indices, length)` makes some of a range of trips.

It calls `piece(start, stop, *given)` for neighbouring parts of the range, which have the `length`
unless that is zero. Its first result is the trip that it has reached. If a piece gives a new
record, the second is a list of those. Of what is older, a piece writes just the `OwnRows` in the
attribute, and the `indices` are theirs in trip 0.
"""
