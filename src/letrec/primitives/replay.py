"""Requests to run a function again, without its effects on the world happening again.

A *journal* is a list of what Python answered to each call that the first run made of it.
"""

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.control import CALL, callee, require_flow
from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, require
from letrec.ir.types import NEVER, Array, List, Tuple, Type
from letrec.primitives.parallel import IN_PIECES

ANSWER = Array(np.uint8, 1)
"""An item of a journal. It is pickled, so that a pullback can take it to another program."""


@dataclass(frozen=True)
class Recording:
    """Which parameters are differentiated, and whether others may run before the last replay."""

    indices: tuple[int, ...]
    lasting: bool
    borrows: bool = False
    """Whether the caller sees to it that read-only arrays do not change, so they need no copy."""


def _replay(node: Apply) -> Type:
    function, journal = callee(node), node.args[-1].type
    require(function and isinstance(journal, List) and journal.item is ANSWER, node, "a journal")
    assert function
    require_flow(node, node.args[1:-1], function.parameters)
    return function.result_type


def _record(node: Apply) -> Type:
    result = _replay(node)
    return NEVER if result is NEVER else Tuple([result, Tuple(v.type for v in node.args[1:-1])])


RECORD = Primitive("record", _record, effect=~Effect.NONE)
"""`record[recording](function, *args, journal)` gives `(result, the arguments as they were)`.

It calls the function as a derivative would, on copies of the differentiated parts that it writes.
"""
REPLAY = Primitive("replay", _replay, effect=~Effect.NONE)
"""`replay(function, *args, journal)` gives the recorded result again, and changes nothing."""
CHECKPOINT = Primitive("checkpoint", CALL.typing, effect=~Effect.NONE)
"""`checkpoint(function, *args)`: a call that reverse mode repeats, rather than keep its tape."""
CALLS = frozenset({CALL, CHECKPOINT, IN_PIECES})
