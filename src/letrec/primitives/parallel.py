"""Loops whose trips threads may share. Only programs for machine code have these."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from letrec.dataclass import dataclass
from letrec.ir.control import (
    CALL,
    LOOP,
    REMAINDER,
    callee,
    holds_strips,
    outside_loops,
    require_flow,
)
from letrec.ir.nodes import Apply, Graph
from letrec.ir.primitive import Effect, Primitive, require
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import NONE, Type, Vector

_FEWEST_FOR_LANES = 16
PIECE, QUEUE = "piece", "queue"
"""The class of the record that a piece gives, and how the names of its queues start."""
QUEUE_ROOM = 250
"""The items that a new queue has room for. Growing to that would show in a short loop."""


class RowsOfTrip(NamedTuple):
    """Each trip writes a block of indices on an axis of an operand, `step` blocks from the last."""

    operand: int
    axis: int
    step: int


class Stage(IntEnum):
    """Pieces run once, or are the two sweeps of a gradient."""

    WHOLE = 0
    FORWARD = 1
    REVERSE = 2


@dataclass(frozen=True)
class ParallelJob:
    rows: tuple[RowsOfTrip, ...] = ()
    """Those that need a test."""
    stage: Stage = Stage.WHOLE
    may_share: bool = True
    in_turn: bool = False
    """Whether each piece starts after the one before, so that all may add to one array."""
    cut_together: int = 0
    """If a piece may take checkpoints, the trips that share one, as lanes do. The caller then tries
    the first piece by itself."""

    def __repr__(self) -> str:
        return self.stage.name.lower() if self.stage else ""


@dataclass(frozen=True, eq=False)
class Pieces:
    given: range
    """The places of those parameters of the piece."""
    written: frozenset[int]
    totals: tuple[int, ...]
    """The arrays that trips only add to."""
    by_rows: frozenset[int]
    """The parameters that are arrays of which no two trips read the same element."""
    rows: tuple[RowsOfTrip, ...]
    is_sum: bool
    is_in_loop: bool
    """Whether one gradient may run it many times, as in a loop or a checkpoint."""
    may_be_long: bool
    """Whether to allow for far more work than the estimate."""
    retract: Callable[[str], None]
    """Reports why the trips stay in order after all."""

    def __repr__(self) -> str:
        return ""


def grain_of(piece: Graph) -> int:
    """The fewest trips for a piece. With fewer than its lanes want, it would round otherwise."""
    # Strips that are never given up have no loop around them and their remainder.
    has_strips = any(holds_strips(x) or x.attr is REMAINDER for x in outside_loops(piece))
    lanes = [node.type.lanes for node in piece.walk() if isinstance(node.type, Vector)]
    return max(_FEWEST_FOR_LANES, *lanes) if has_strips and lanes else 1


def loops_of_pieces(entry: Graph) -> set[Apply]:
    """The loops whose ranges depend on how threads have shared the work."""
    pieces = (callee(node) for node in nodes_in(functions(entry)) if node.op is PARALLEL)
    return {node for piece in pieces if piece for node in outside_loops(piece) if node.op is LOOP}


def _parallel(node: Apply) -> Type:
    piece = callee(node)
    require(piece, node, "a graph")
    assert piece
    require_flow(node, node.args[1 : 1 + len(piece.parameters)], piece.parameters)
    return NONE


PARALLEL = Primitive("parallel", _parallel, effect=~Effect.NONE)
"""`parallel[job](piece, start, stop, *given, *held, *indices, length)` makes some of the trips.

It calls `piece(start, stop, *given)` for neighbouring parts of the range, which have the `length`
unless that is zero. Its first result is the trip that it has reached. If a piece gives a new
record, the second is a list of those. Of what is older, a piece writes just rows of its own,
unless the job is `in_turn`. The `indices` have a pair for each of the job's: its first index in
trip 0, and how many a trip has. `held` are the other arrays that it reads.

In a gradient, a list of *owners* goes ahead of the length. The forward job makes all the trips, or
none if rows may meet. It notes there who made each record, and nothing may keep a part of one. The
reverse job is first given the list of those records, and uses them up, one for each of its trips.
What they refer to must live until then.
"""

IN_PIECES = Primitive("in_pieces", CALL.typing, effect=~Effect.NONE)
"""`in_pieces[how](piece, start, stop, *queues, *given, *held, *indices, work)` is a call.

Parts of the range could as well be called apart, since all they write is their own rows, the totals
and the ends of the queues. `work` is an estimate for one trip. If the piece gives a sum, that is
only there for its derivatives.
"""
