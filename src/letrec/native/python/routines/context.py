"""What the boundary keeps in the context of a call, in the room that the runtime leaves it."""

from letrec.native.assembly import I1, I8, I64, PTR
from letrec.native.runtime.structures import HOST_KEPT, HOST_PER_CALL, HOST_PER_HEAP, LIST_SIZE

# Zeroed when the call ends.
_call = HOST_PER_CALL
PROGRAM = _call.field(PTR)
ARGUMENTS = _call.field(PTR)
RESULT = _call.field(PTR)
ANSWER = _call.field(PTR)
"""The Python object that the call returns."""
MAY_CYCLE = _call.field(I1, 2)
"""Whether the arguments may have cycles that the collector does not know."""
IN_SNAPSHOT = _call.field(I1, 2)
THREAD_STATE = _call.field(PTR)
"""Set while the GIL is released."""
NEXT_SIGNAL_CHECK = _call.field(I64)
DEADLINE = _call.field(I64)
"""When quick code gives way, by the monotonic clock: never if zero, and at once if negative."""
ERROR_CLASS = _call.field(PTR)
ERROR_TEXT = _call.field(PTR)
MEMO = _call.field(PTR)
MEMO_COUNT = _call.field(I64)
MEMO_MASK = _call.field(I64)
IMAGE = _call.field(PTR)
"""The image of a snapshot, while it is being made."""
UNTIE_CREDIT = _call.field(I64)
PENDING = _call.field(PTR)
"""An exception from a signal handler that is yet to be raised."""
WRITE_BACK = _call.field(PTR)
STOP_SHARING = _call.field(PTR)
"""The routines that end a call which takes turns. The fields that follow are for such a one."""
EPOCH = _call.field(I64)
FLOOR = _call.field(I64)
"""The latest epoch that began outside all derivatives."""
NEXT_TURN = _call.field(I64)
DEBT = _call.field(I64)
"""Nanoseconds by which that is put off, to pay for what this epoch has had to convert."""
SURVIVING_LINKS = _call.field(I64)
REFUSAL = _call.field(PTR)
"""While an object is read again, the message for a value of another type."""
PAUSES = _call.field(I64)
"""The replays in progress, during which it takes no turn."""
PINNING = _call.field(I8, 1)
LEASE = _call.field(I8, 1)
"""Polls until a reader gives up the GIL that it has taken."""
IS_DUE = _call.field(I1, 1)
IS_MIXED = _call.field(I1, 1)
"""Whether other threads may have run between two reads of this epoch."""
IS_ENDING = _call.field(I1, 1)
HOLDS_LOCK = _call.field(I1, 1)
HAS_PAUSED_COLLECTOR = _call.field(I1, 1)
DEFERS_SIGNALS = _call.field(I1, 1)
WAS_PASSED_OVER = _call.field(I1, 1)
STATE = _call.field(I8, 1)
"""This and the fields that follow are for a call that keeps its heap: see `keeping.py`."""
HELD_BY_RUN = _call.field(I64)
"""Once the program has run, one more than the length that `HELD` had then."""
KEPT_HEAP = _call.field(PTR)
READERS = _call.field(PTR)
READER = _call.field(PTR)
"""The one that was run last."""

# Lists that are empty between calls.
_heap = HOST_PER_HEAP
HELD = _heap.field(PTR, LIST_SIZE)
"""Python references that conversions rely on."""
TIED = _heap.field(PTR, LIST_SIZE)
"""Python references that last as long as a native object."""
QUEUE = _heap.field(PTR, LIST_SIZE)
"""Objects that have crossed the boundary and are still to be filled in."""
STAND_INS = _heap.field(PTR, LIST_SIZE)
"""Dicts, sets and deques that are to be filled in after that."""
OWNED = _heap.field(PTR, LIST_SIZE)
"""Native objects that last until the call ends."""
WRITTEN = _heap.field(PTR, LIST_SIZE)
WRITTEN_TABLES = _heap.field(PTR, LIST_SIZE)
"""What the next turn has to write back: by itself, and with the help of Python code."""
LINKED = _heap.field(PTR, LIST_SIZE)
"""Objects that are on both sides, and may be met again."""

_kept = HOST_KEPT
MAX_LOCKS, LOCK_SIZE = 8, 24
IMAGE_CHUNK = _kept.field(PTR)
IMAGE_USED = _kept.field(I64)
LOCKS = _kept.field(PTR, MAX_LOCKS * LOCK_SIZE)
"""The random generators whose locks the call holds."""
LOCK_COUNT = _kept.field(I64)
UNLOCK = _kept.field(PTR)
"""While it holds any, the routine that releases them."""
