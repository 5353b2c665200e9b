"""What keeps the tape of a gradient within `letrec.tape_limit`. The interpreter has no limit."""

from enum import Enum, auto

import numpy as np

from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import INT, NONE

_IN_ORDER = Effect.READ | Effect.WRITE
LEAST_FOR_TRIPS = 16 << 20


class Watch(Enum):
    HEAP = auto()
    """When its heap passes the limit."""
    TRIPS = auto()
    """The same, but not below `LEAST_FOR_TRIPS`, since it keeps only a few trips of a sum."""
    END = auto()
    """No longer, since an effect may follow."""
    SETTING = auto()
    """At once, unless the limit is the default."""

    def __repr__(self) -> str:
        return self.name.lower()


HEAP_BYTES = Primitive("heap_bytes", lambda node: INT, lambda node, *_: np.int64(0), _IN_ORDER)
"""`heap_bytes(*tapes)` leaves out the room on those, which would hide what a short loop adds."""
TAPE_LIMIT = Primitive("tape_limit", lambda node: INT, lambda node: np.int64(1), _IN_ORDER)
IN_ROUND = Primitive("in_round", lambda node: INT, lambda node, left, wanted: left)
"""`in_round(left, wanted)`: the trips to make at once. That is all, until `segment` settles it."""
WATCH_TAPE = Primitive("watch_tape", lambda node: NONE, lambda node: None, Effect.RAISE)
"""`watch_tape[Watch]()` says when a program that keeps its whole tape ends with `TapeOverflow`."""
