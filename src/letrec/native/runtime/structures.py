"""The memory layouts that generated code and the runtime share, and how a routine joins it."""

from collections import defaultdict
from collections.abc import Callable
from enum import IntEnum
from functools import partial

from letrec.native.assembly import I1, I8, I16, I32, I64, PTR, Field, Region, Routine
from letrec.native.jit.loader import Shared

CORE = "core"
SHARED: defaultdict[str, list[Routine]] = defaultdict(list)
"""What each part of the runtime exports."""


def shared(
    result: str,
    *parameters: str,
    attributes: str = "",
    context: bool = True,
    is_detour: bool = False,
    part: str = CORE,
) -> Callable[[Callable[..., None]], Routine]:
    """Makes a routine of the runtime from a Python function that writes its body.

    One that `is_detour` from a fast path saves the registers itself, so that its callers need not.
    A `part` other than the core is compiled when a program first calls it. The core cannot.
    """

    def define(body: Callable[..., None]) -> Routine:
        name = f"letrec.{body.__name__}"
        convention = "preserve_mostcc" if is_detour else "ccc"
        library = Shared(body.__module__.rpartition(".")[0], "image", (part,))
        address = None if part == CORE else partial(library.address, name)
        SHARED[part].append(
            Routine(name, result, parameters, attributes, body, True, context, address, convention)
        )
        return SHARED[part][-1]

    return define


class _Structure:
    """Lays fields out one after another, aligned, and by default in whole words."""

    def __init__(self, start: int, region: Region, end: int | None = None) -> None:
        self.size = start
        self._region, self._end = region, end

    def field(self, type_: str, size: int = 8) -> Field:
        self.size += -self.size % min(size, 8) + size
        assert self._end is None or self.size <= self._end, "the room for this field is used up"
        return Field(self.size - size, type_, self._region)

    def room(self, size: int) -> "_Structure":
        """A part that the host, which calls the program, lays out for itself."""
        start = self.field(I64, size).offset
        return _Structure(start, self._region, start + size)


POINTER, INTEGER = Field(0, PTR), Field(0, I64)

# Every block of the heap starts with a count and a header that says how to free it.
COUNT = Field(0, I64, Region.HEADER)
LINK = Field(0, PTR, Region.HEADER)
"""In place of the count, the next dead or free block."""
HEADER = Field(8, I64, Region.HEADER)
BLOCK_SIZE = Field(8, I16, Region.HEADER)
"""In bytes, or zero for a block larger than `SMALL`."""
FLAGS = Field(10, I8, Region.HEADER)
KIND = Field(11, I8, Region.HEADER)
REFERENCE_COUNT = Field(12, I32, Region.HEADER)
"""How many counted references lead the fields of a record, or each item of a list."""
PAYLOAD = 16
SMALL = 4096
YOUNG = 3 << 61
"""`ONE` in a piece of a loop that threads share. It is above every other count."""


class Kind(IntEnum):
    RECORD = 0
    LIST = 1
    TAPE = 2


IS_TRACKED = 4
"""Added to the kind of an object that the cycle collector knows."""
STALE, LOCAL = -1, 2**63 - 1
"""The stamps of what is older than any epoch, and of what the host does not share."""
OF_SNAPSHOT = 1
"""In place of its counterpart in the host, in an object that goes out as a copy."""


def header(kind: Kind = Kind.RECORD, references: int = 0, is_tracked: bool = False) -> int:
    """A header, but for the size."""
    return (kind | IS_TRACKED * is_tracked) << 24 | references << 32


# The owner of an array: a record without references, which for a native array holds the elements.
_buffer = _Structure(PAYLOAD, Region.FIELD)
HOST_ARRAY = _buffer.field(PTR)
"""The array that this one came from or has gone out as, if any."""
DISPLACEMENT = _buffer.field(I64)
"""Once there is a `HOST_ARRAY`, how far its memory lies from the native elements."""
BUFFER_END = DISPLACEMENT
"""Until then, the offset at which the elements end."""
ELEMENTS = _buffer.size
READ_ONLY, IS_BUFFER, IS_SHADOW, IS_SEEN = 1, 2, 4, 8
"""The `FLAGS`. The last two are for `rereading`."""
BUFFER_HEADER = IS_BUFFER << 16
GUARDED = Field(PAYLOAD, PTR, Region.FIELD)
"""A read-only view of a writable array has an owner with one reference: that array's owner."""

_list = _Structure(PAYLOAD, Region.FIELD)
STORAGE = _list.field(PTR)
"""The block that holds the contents of a list or a tape, from its `PAYLOAD` on."""
LENGTH = _list.field(I64)
CAPACITY = _list.field(I64)
ITEM_SIZE = _list.field(I64)
LIST_SIZE = _list.size

# Plain words grow up from the start of a tape's storage and references down from its end.
_tape = _Structure(STORAGE.offset + 8, Region.FIELD)
PLAIN_TOP = _tape.field(PTR)
REFERENCE_TOP = _tape.field(PTR)
TAPE_END = _tape.field(PTR)
TAPE_SIZE = _tape.size

PAYLOAD_OWNERS = Field(PAYLOAD, PTR, Region.FIELD)
"""Of an exception: null, or a record of the owners of its payload."""
SITE = Field(PAYLOAD + 8, I64, Region.FIELD)
"""Of an exception: where it was made. Its payload follows, a word for each value."""

# The context: all the state of one call. The first part is zeroed when the call ends.
_context = _Structure(0, Region.CONTEXT)
FUEL = _context.field(I64)
"""Work that may be done before the next poll."""
STACK_LIMIT = _context.field(PTR)
"""Recursion polls below this: `WARM_FLOOR` at first, and in the end `STACK_FLOOR`."""
LIVE = _context.field(I64)
WENT_DEEP = _context.field(I1, 2)
EXCEPTION = _context.field(PTR)
FAULT = _context.field(PTR)
"""What the debug allocator has found."""
SURVIVING_WEIGHT = _context.field(I64)
GIVEN_BACK = _context.field(I64)
"""Bytes that the call has returned to the C library."""
GROWTH = _context.field(I64)
"""Bytes that it has taken from there since it last asked for huge pages."""
TAPE_OF_TRIP = _context.field(I64)
"""While the caller makes forward pieces alone, the most that a loop in a trip has for its limit."""
CEILING = _context.field(I64)
"""The size of the heap at which the call gives up its tape, or zero."""
TAPE_SITE = _context.field(I64)
"""One more than the site of the loop that last grew a tape, or zero."""
ROOM = _context.field(I64)
"""Once a call with a tape is large, the size of heap for which the machine has memory."""
ROOM_ASKED_AT = _context.field(I64)
LENDS_ARRAYS = _context.field(I1, 1)
"""Whether the host may get to keep an array while the call goes on."""
IS_IN_CHUNK = _context.field(I1, 1)
"""Whether the code at work is one chunk of a task, and so may be on any thread."""
FAILURE = _context.field(I8, 1)
"""What the runtime itself has run out of."""
HOST_POLL = _context.field(PTR)
"""The routine with which whoever made the call gets a say, whenever the program polls."""
POLLS = _context.field(I64)
TASKS = _context.field(I64)
"""How many kernels and products have been large enough to share."""
BLAS_CALLS = _context.field(I64)
JOB = _context.field(PTR)
"""The parallel loop of which a piece is running, or null."""
PIECE = _context.field(I64)
IS_IN_HOST = _context.field(I1, 1)
ERRAND, ERRAND_ARGUMENT = _context.field(PTR), _context.field(PTR)
"""What an aide waits for the caller's thread to run."""
CLEAR = _context.field(PTR)
"""Once the call has woken workers, a routine that lets them help to zero a large block."""
JOBS_SHARED = _context.field(I64)
HOST_PER_CALL = _context.room(272)
PER_CALL_SIZE = _context.size

# The second part is zeroed whenever the heap is dropped. Its lists are empty between calls.
CHUNK_TOP = _context.field(PTR)
CHUNK_END = _context.field(PTR)
LARGE_BYTES = _context.field(I64)
"""In large blocks other than chunks."""
CHUNK_BYTES = _context.field(I64)
TRACKED = _context.field(PTR, LIST_SIZE)
"""The objects that may be on a cycle."""
FREE_LISTS = _context.field(PTR, 8 * (SMALL // 16 + 1))
HOST_PER_HEAP = _context.room(8 * LIST_SIZE)
PER_HEAP_SIZE = _context.size

ONE = _context.field(I64)
"""The count of a new object. Those with a lower one are other threads' too, and are not counted."""
AIDES = _context.field(PTR)
"""The contexts in which workers run pieces of this one's loops. Each is null until it is needed."""
AIDE_COUNT = _context.field(I64)
NUMBER = _context.field(I64)
"""Of a worker, from 1 on. It is zero for a caller."""
IS_AIDE = _context.field(I1, 1)
POOLED_SIZES = _context.field(I64)
"""The largest block that goes to a free list."""
ALLOCATOR = _context.field(I64)
NEXT_CONTEXT = _context.field(PTR)
STACK_ASKED = _context.field(I64)
STACK_BOTTOM = _context.field(PTR)
KEPT_BOTTOM = _context.field(PTR)
"""Where the stack ends between calls."""
STACK_FLOOR = _context.field(PTR)
WARM_FLOOR = _context.field(PTR)
STACK_TOP = _context.field(PTR)
THREAD_STACK = _context.field(PTR)
LARGE_BLOCKS = _context.field(PTR)
QUARANTINE = _context.field(PTR)
QUARANTINED_BYTES = _context.field(I64)
SPARE_BYTES = _context.field(I64)
SPARE_TAPE_SIZE = _context.field(I64)
SPARE_BLOCKS = _context.field(PTR, 8 * 256)
JUMP_BUFFER_SIZE = 512
JUMP_BUFFER = _context.field(PTR, JUMP_BUFFER_SIZE)
COLLECT = _context.field(PTR)
"""The cycle collector, set by each program that has tracked types."""
HOST_KEPT = _context.room(224)
CONTEXT_SIZE = _context.size
